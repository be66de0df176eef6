package podnet

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
)

// firewallWarning names another's chain that drops forwarded packets by default, as Docker's and
// ufw's do. No table can overrule it. It is only a warning, since its rules may let pods through
// in a way that cannot be told from here.
func firewallWarning() string {
	conn, err := nftables.New()
	if err != nil {
		return ""
	}
	chains, _ := conn.ListChains() // What cannot be read gives no warning.
	for _, chain := range chains {
		if dropsForwarded(chain) && !namesDevices(conn, chains, chain.Table) {
			return fmt.Sprintf("the firewall's chain %s in table %s drops forwarded packets, which cuts pods off; "+
				"make it accept all from and to the devices %s*", chain.Name, chain.Table.Name, Name)
		}
	}
	return ""
}

func dropsForwarded(chain *nftables.Chain) bool {
	family := chain.Table.Family
	return (family == nftables.TableFamilyIPv4 || family == nftables.TableFamilyINet) &&
		chain.Hooknum != nil && *chain.Hooknum == *nftables.ChainHookForward && chain.Policy != nil && *chain.Policy == nftables.ChainPolicyDrop
}

// namesDevices reports whether a rule of the table matches on the network's devices.
func namesDevices(conn *nftables.Conn, chains []*nftables.Chain, table *nftables.Table) bool {
	for _, chain := range chains {
		if chain.Table.Name != table.Name || chain.Table.Family != table.Family {
			continue
		}
		rules, _ := conn.GetRules(table, chain) // One that cannot be read names nothing.
		for _, rule := range rules {
			if slices.ContainsFunc(rule.Exprs, func(part expr.Any) bool {
				match, ok := part.(*expr.Cmp)
				return ok && bytes.HasPrefix(match.Data, []byte(Name))
			}) {
				return true
			}
		}
	}
	return false
}
