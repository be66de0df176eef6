package sandbox

import (
	"bytes"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// An island is a subnet that a host's Spec asked for. It shares the bridge, and this computer has
// an address in it. Its hosts reach those of any other only through the gateway, which stands for
// the internet between two providers: it passes WireGuard's packets and nothing else.

// CheckIsland says why hosts cannot have addresses in a subnet.
func (n Network) CheckIsland(island netip.Prefix) error {
	routes, err := allRoutes()
	if err != nil {
		return err
	}
	for _, route := range routes {
		used, err := netip.ParsePrefix(route.Dst.String())
		if err != nil || used.Bits() < 8 || !used.Overlaps(island) {
			continue
		}
		link, err := netlink.LinkByIndex(route.LinkIndex)
		if err != nil || !bytes.Equal(link.Attrs().HardwareAddr, n.mark()) {
			return fmt.Errorf("this computer already has a route to %s", used)
		}
	}
	return nil
}

// openIsland joins this computer and the gateway to the host's island, if it has one.
func (h *Host) openIsland(bridge *os.File) error {
	island := subnet{h.record.Spec.Island}
	if !island.IsValid() {
		return nil
	}
	if island.Overlaps(h.record.Subnet.Prefix) {
		return fmt.Errorf("the other sandbox hosts have addresses in %s", h.record.Subnet)
	}
	if err := h.network.CheckIsland(island.Prefix); err != nil {
		return err
	}
	err := inNamespace(bridge, unix.CLONE_NEWNET, func() error {
		// A redirect would tell hosts that they are neighbours after all.
		for _, link := range []string{"all", bridgeName} {
			if err := os.WriteFile("/proc/sys/net/ipv4/conf/"+link+"/send_redirects", []byte("0"), 0o644); err != nil {
				return err
			}
		}
		if err := passOnlyWireGuard(); err != nil {
			return fmt.Errorf("cannot keep the subnets apart, which needs nftables in the kernel: %w", err)
		}
		return configure(bridgeName, island.first(gatewayNumber))
	})
	if err != nil {
		return err
	}
	return configure(h.record.Subnet.uplink(), island.first(computerNumber))
}

// passOnlyWireGuard knows its messages by their first four bytes, so it need not be told the port.
func passOnlyWireGuard() error {
	const udpHeader, kinds = 8, 4
	conn, err := nftables.New()
	if err != nil {
		return err
	}
	table := conn.AddTable(&nftables.Table{Name: "islands", Family: nftables.TableFamilyIPv4})
	chain := conn.AddChain(&nftables.Chain{
		Name: "between", Table: table, Type: nftables.ChainTypeFilter, Hooknum: nftables.ChainHookForward,
		Priority: nftables.ChainPriorityFilter, Policy: new(nftables.ChainPolicyDrop),
	})
	conn.FlushChain(chain)
	for kind := range byte(kinds) {
		conn.AddRule(&nftables.Rule{Table: table, Chain: chain, Exprs: []expr.Any{
			&expr.Meta{Key: expr.MetaKeyL4PROTO, Register: 1},
			&expr.Cmp{Register: 1, Op: expr.CmpOpEq, Data: []byte{unix.IPPROTO_UDP}},
			&expr.Payload{DestRegister: 1, Base: expr.PayloadBaseTransportHeader, Offset: udpHeader, Len: 4},
			&expr.Cmp{Register: 1, Op: expr.CmpOpEq, Data: []byte{kind + 1, 0, 0, 0}},
			&expr.Verdict{Kind: expr.VerdictAccept},
		}})
	}
	return conn.Flush()
}

// closeIslands gives up those that have no host left, so that another home can have them.
func (n Network) closeIslands(ids []string) error {
	var block subnet
	var kept []netip.Prefix
	for _, id := range ids {
		if host, err := n.Host(id); err == nil {
			block, kept = host.record.Subnet, append(kept, host.record.Subnet.Prefix, host.record.Spec.Island)
		}
	}
	if !block.IsValid() {
		return nil
	}
	link, err := netlink.LinkByName(block.uplink())
	if err != nil || !bytes.Equal(link.Attrs().HardwareAddr, n.mark()) {
		return nil // The network is down, and holds no address.
	}
	held, _ := netlink.AddrList(link, netlink.FAMILY_V4) // What is missed goes with the link.
	for _, address := range held {
		own, _ := netip.AddrFromSlice(address.IP.To4())
		if !slices.ContainsFunc(kept, func(used netip.Prefix) bool { return used.Contains(own) }) {
			err = errors.Join(err, netlink.AddrDel(link, &address))
		}
	}
	return err
}
