package mesh

import (
	"errors"
	"fmt"
	"net"
	"slices"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

// mark is on the tunnel's own packets. It has none of the bits that kube-proxy and portmap act on.
const mark = 0xd7

const sshPort = 22

// The priorities of the rules. What must stay outside the tunnel jumps over the one that leads in,
// and goes on to the host's own.
const (
	bypassRule = 70 + iota
	tunnelRule
	landingRule
)

// rules are in an order in which they can be added without cutting anything off.
func (l layout) rules() []netlink.Rule {
	family := netlink.FAMILY_V6
	if l.self.Is4() {
		family = netlink.FAMILY_V4
	}
	var rules []netlink.Rule
	add := func(priority int, fill func(*netlink.Rule)) {
		rule := netlink.NewRule()
		rule.Family, rule.Priority, rule.Protocol = family, priority, unix.RTPROT_KERNEL
		if fill(rule); priority == bypassRule {
			rule.Goto = landingRule
		}
		rules = append(rules, *rule)
	}
	add(landingRule, func(rule *netlink.Rule) { rule.Type = nl.FR_ACT_NOP })
	add(bypassRule, func(rule *netlink.Rule) { rule.Mark = mark })
	// SSH stays outside, so that it can mend a broken mesh. Only the host's own, since a pod could choose such a port.
	ssh := func(from, to *netlink.RulePortRange, peer *net.IPNet) {
		add(bypassRule, func(rule *netlink.Rule) {
			rule.IifName, rule.IPProto, rule.Sport, rule.Dport, rule.Dst = "lo", unix.IPPROTO_TCP, from, to, peer
		})
	}
	ssh(onlyPort(sshPort), nil, nil)
	ssh(nil, onlyPort(sshPort), nil)
	// On any other host than its own, an unusual port may be a member's, or be picked for a connection.
	if unusual(l.login) {
		ssh(onlyPort(l.login), nil, nil)
	}
	for _, p := range l.peers {
		if unusual(p.login) && p.address.Is4() == l.self.Is4() {
			ssh(nil, onlyPort(p.login), single(p.address))
		}
	}
	add(tunnelRule, func(rule *netlink.Rule) { rule.Table = table })
	return rules
}

func unusual(login int) bool { return login != 0 && login != sshPort }

func onlyPort(port int) *netlink.RulePortRange {
	return netlink.NewRulePortRange(uint16(port), uint16(port))
}

func describe(rule netlink.Rule) string {
	return fmt.Sprint(rule.Family, rule.Priority, rule.Table, rule.Mark, rule.IPProto, rule.Sport, rule.Dport, rule.Dst)
}

// keepRules makes these the mesh's rules, and touches no other.
func keepRules(want []netlink.Rule) error {
	have, err := listRules()
	if err != nil {
		return err
	}
	held, wanted := ruleSet(have), ruleSet(want)
	for _, rule := range want {
		if !held[describe(rule)] {
			if err := addRule(rule); err != nil {
				return err
			}
		}
	}
	// The one that leads in goes first.
	slices.SortStableFunc(have, func(a, b netlink.Rule) int { return b.Table - a.Table })
	for _, rule := range have {
		if !wanted[describe(rule)] {
			err = errors.Join(err, netlink.RuleDel(&rule))
		}
	}
	return err
}

// addRule reads it back, since a kernel that cannot match ports takes the rule for all traffic.
func addRule(rule netlink.Rule) error {
	if err := netlink.RuleAdd(&rule); err != nil {
		return fmt.Errorf("the kernel refuses a routing rule (%w); the mesh needs policy routing", err)
	}
	have, err := listRules()
	if err == nil && !ruleSet(have)[describe(rule)] {
		return errors.Join(errors.New("the mesh needs Linux 4.17 or newer"), netlink.RuleDel(&rule))
	}
	return err
}

func ruleSet(rules []netlink.Rule) map[string]bool {
	set := make(map[string]bool, len(rules))
	for _, rule := range rules {
		set[describe(rule)] = true
	}
	return set
}

func listRules() ([]netlink.Rule, error) {
	rules, err := whole(func() ([]netlink.Rule, error) { return netlink.RuleList(netlink.FAMILY_ALL) })
	return slices.DeleteFunc(rules, func(rule netlink.Rule) bool {
		return rule.Priority < bypassRule || rule.Priority > landingRule || rule.Protocol != unix.RTPROT_KERNEL || rule.Table != 0 && rule.Table != table
	}), err
}
