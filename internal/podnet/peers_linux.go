package podnet

import (
	"errors"
	"fmt"
	"net"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// keepPeers gives each peer a forwarding entry, a neighbour and a route, in the order in which
// packets come to need them, and takes all others off the tunnel.
func (k *keeper) keepPeers(tunnel netlink.Link, peers []Peer) error {
	index := tunnel.Attrs().Index
	var entries, neighbours []netlink.Neigh
	var routes []netlink.Route
	for _, peer := range peers {
		neighbour := netlink.Neigh{LinkIndex: index, State: netlink.NUD_PERMANENT, HardwareAddr: peer.mac()}
		entry := neighbour
		entry.Family, entry.Flags, entry.IP = unix.AF_BRIDGE, netlink.NTF_SELF, peer.ip()
		neighbour.Family, neighbour.IP = unix.AF_INET, peer.gateway()
		entries, neighbours = append(entries, entry), append(neighbours, neighbour)
		routes = append(routes, netlink.Route{
			LinkIndex: index, Gw: peer.gateway(), Flags: int(netlink.FLAG_ONLINK),
			Dst: &net.IPNet{IP: peer.gateway(), Mask: net.CIDRMask(peer.Range.Bits(), 32)},
		})
	}
	return errors.Join(
		neighbourTable("forwarding entry", index, unix.AF_BRIDGE).keep(k, entries),
		neighbourTable("neighbour", index, unix.AF_INET).keep(k, neighbours),
		routeTable(tunnel).keep(k, routes),
	)
}

// A table is one of the kernel's, as far as it concerns the tunnel.
type table[T any] struct {
	noun        string
	list        func() ([]T, error)
	describe    func(T) string
	set, remove func(*T) error
}

// keep touches no entry that is right.
func (t table[T]) keep(k *keeper, want []T) error {
	have, err := whole(t.list)
	if err != nil {
		return fmt.Errorf("listing each %s: %w", t.noun, err)
	}
	return errors.Join(t.change(k, "remove", t.remove, t.without(have, want)), t.change(k, "add", t.set, t.without(want, have)))
}

func (t table[T]) without(items, others []T) []T {
	known := make(map[string]bool, len(others))
	for _, item := range others {
		known[t.describe(item)] = true
	}
	var rest []T
	for _, item := range items {
		if !known[t.describe(item)] {
			rest = append(rest, item)
		}
	}
	return rest
}

func (t table[T]) change(k *keeper, verb string, do func(*T) error, items []T) error {
	var failures []error
	for _, item := range items {
		if err := do(&item); err != nil {
			failures = append(failures, fmt.Errorf("cannot %s the %s %s: %w", verb, t.noun, t.describe(item), err))
			continue
		}
		k.log.Printf("%s %s %s", verb, t.noun, t.describe(item))
	}
	return errors.Join(failures...)
}

func neighbourTable(noun string, index, family int) table[netlink.Neigh] {
	return table[netlink.Neigh]{
		noun: noun, set: netlink.NeighSet, remove: netlink.NeighDel,
		list: func() ([]netlink.Neigh, error) {
			all, err := netlink.NeighList(index, family)
			// The kernel's own entries come and go, and setting one of Drover's replaces them.
			return slices.DeleteFunc(all, func(n netlink.Neigh) bool { return n.State&netlink.NUD_PERMANENT == 0 }), err
		},
		describe: func(n netlink.Neigh) string { return fmt.Sprintf("%s at %s", n.IP, n.HardwareAddr) },
	}
}

func routeTable(tunnel netlink.Link) table[netlink.Route] {
	return table[netlink.Route]{
		noun: "route", set: netlink.RouteReplace, remove: netlink.RouteDel,
		list:     func() ([]netlink.Route, error) { return netlink.RouteList(tunnel, netlink.FAMILY_V4) },
		describe: func(r netlink.Route) string { return fmt.Sprintf("%s via %s", r.Dst, r.Gw) },
	}
}
