package mesh

import (
	"errors"
	"net/netip"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// Each peer has two routes in the mesh's table: one into the tunnel, and behind it a bar that holds
// when the tunnel is down or deleted. Both pass for the kernel's own, as do the rules, since
// systemd-networkd removes any others that it does not know.
const (
	table        = 0x4452
	tunnelMetric = 1
	barMetric    = 2
)

// A peer that has left stays barred for a while, since what members last sent it may be sent again.
// One that was silent never closed its connections, and TCP tries for a quarter of an hour.
const (
	afterLeaving = 30 * time.Second
	afterSilence = 16 * time.Minute
)

func (k *keeper) noteDepartures(next layout, now time.Time) {
	if next.digest == k.want.digest {
		return
	}
	for _, p := range k.want.peers {
		if k.barred[p.address] = now.Add(afterLeaving); k.silent(k.contacts[p.key], now) {
			k.barred[p.address] = now.Add(afterSilence)
		}
	}
	for _, p := range next.peers {
		delete(k.barred, p.address)
	}
}

// carried returns the addresses whose traffic must take the tunnel.
func (l layout) carried() map[netip.Addr]bool {
	addresses := make(map[netip.Addr]bool, len(l.peers))
	for _, p := range l.peers {
		if l.Carries {
			addresses[p.address] = true
		}
	}
	return addresses
}

// barPlainWays keeps the bars and the rules, and returns the routes into the tunnel.
func (k *keeper) barPlainWays(now time.Time) (tunnelled []netlink.Route, err error) {
	routes, err := listRoutes()
	if err != nil {
		return nil, err
	}
	missing := k.want.carried()
	for _, route := range routes {
		address := addressOf(route.Dst.IP)
		switch {
		case route.Type != unix.RTN_UNREACHABLE:
			tunnelled = append(tunnelled, route)
		case missing[address]:
			delete(missing, address)
		case k.want.Carries && k.barred[address].IsZero():
			k.barred[address] = now.Add(afterLeaving) // It left under an earlier keeper.
		case !k.want.Carries || now.After(k.barred[address]):
			delete(k.barred, address)
			err = errors.Join(err, removeRoute(route))
		}
	}
	for address := range missing {
		err = errors.Join(err, netlink.RouteReplace(&netlink.Route{
			Table: table, Protocol: unix.RTPROT_KERNEL, Dst: single(address), Type: unix.RTN_UNREACHABLE, Priority: barMetric,
		}))
	}
	return tunnelled, errors.Join(err, keepRules(k.want.rules()))
}

func (k *keeper) routeInto(link netlink.Link, have []netlink.Route) (err error) {
	missing, index := k.want.carried(), link.Attrs().Index
	for _, route := range have {
		if address := addressOf(route.Dst.IP); !missing[address] {
			err = errors.Join(err, removeRoute(route))
		} else if route.LinkIndex == index {
			delete(missing, address)
		}
	}
	for address := range missing {
		route := netlink.Route{Table: table, Protocol: unix.RTPROT_KERNEL, Dst: single(address), LinkIndex: index, Priority: tunnelMetric}
		if address.Is4() == k.want.self.Is4() {
			route.Src = k.want.self.AsSlice()
		}
		err = errors.Join(err, netlink.RouteReplace(&route))
	}
	return err
}

func listRoutes() ([]netlink.Route, error) {
	return whole(func() ([]netlink.Route, error) {
		return netlink.RouteListFiltered(netlink.FAMILY_ALL, &netlink.Route{Table: table}, netlink.RT_FILTER_TABLE)
	})
}

// removeRoute names it by less than a listing does, whose flags the kernel would refuse.
func removeRoute(route netlink.Route) error {
	err := netlink.RouteDel(&netlink.Route{Table: table, Dst: route.Dst, Type: route.Type, Priority: route.Priority, Scope: route.Scope})
	if errors.Is(err, unix.ESRCH) {
		return nil
	}
	return err
}

func clearRoutes() error {
	routes, err := listRoutes()
	for _, route := range routes {
		err = errors.Join(err, removeRoute(route))
	}
	return err
}
