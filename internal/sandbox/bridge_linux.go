package sandbox

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/drover/drover/internal/disk"
)

const (
	bridgeName = "bridge"
	// uplinkPort is the far end of the link to this computer.
	uplinkPort = "uplink"
	hostLink   = "eth0"
)

// Bridge opens the network namespace of the bridge. It fails with ErrDown if no keeper holds it.
func (n Network) Bridge(ctx context.Context) (*os.File, error) {
	ids, err := n.List()
	if err != nil {
		return nil, err
	}
	for _, id := range ids {
		answer, err := ask(ctx, filepath.Join(n.Dir, hostsDir, id), verbStatus)
		if errors.Is(err, errNoKeeper) {
			continue
		}
		if err != nil {
			return nil, err
		}
		// It may have exited since it answered.
		if namespace, err := os.Open(namespacePath(answer.Keeper, "net")); err == nil {
			return namespace, nil
		}
	}
	return nil, ErrDown
}

// openBridge is Bridge, but makes a missing one, which lasts until the file is closed unless a
// keeper is started in it. It needs the network's lock.
func (n Network) openBridge(ctx context.Context) (*os.File, error) {
	namespace, err := n.Bridge(ctx)
	if !errors.Is(err, ErrDown) {
		return namespace, err
	}
	err = onOwnThread(func() (err error) {
		if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
			return fmt.Errorf("cannot make a network namespace: %w", err)
		}
		namespace, err = os.Open("/proc/thread-self/ns/net")
		return err
	})
	if err != nil {
		return nil, err
	}
	block, err := n.claimSubnet(namespace)
	if err == nil {
		err = configure(block.uplink(), block.first(computerNumber), block.second(computerNumber))
	}
	if err == nil {
		err = inNamespace(namespace, unix.CLONE_NEWNET, func() error { return makeBridge(block) })
	}
	if err != nil {
		namespace.Close()
		return nil, err
	}
	return namespace, nil
}

// claimSubnet makes the uplink for the subnet that the hosts have, or for a free one if there are none.
func (n Network) claimSubnet(bridge *os.File) (subnet, error) {
	path := filepath.Join(n.Dir, subnetFile)
	var held lease
	if err := readJSON(path, &held); disk.UnlessMissing(err) != nil {
		return subnet{}, err
	}
	// The kernel takes its time over the links of a namespace that has ended.
	if err := n.removeUplink(held.Subnet); err != nil {
		return subnet{}, err
	}
	used, err := usedPrefixes()
	if err != nil {
		return subnet{}, err
	}
	taken, err := n.takenNumbers()
	if err != nil {
		return subnet{}, err
	}
	if len(taken) > 0 {
		return held.Subnet, n.reclaim(held.Subnet, used, bridge)
	}
	for candidate := range freeSubnets(used, rand.IntN(1<<16)) {
		switch err := n.addUplink(candidate, bridge); {
		case err == nil:
			return candidate, writeJSON(path, lease{Subnet: candidate})
		case !errors.Is(err, unix.EEXIST):
			return subnet{}, err
		}
	}
	return subnet{}, errors.New("this computer's routes leave no private subnet free")
}

func (n Network) reclaim(block subnet, used []netip.Prefix, bridge *os.File) error {
	if !block.IsValid() {
		return fmt.Errorf("%s is missing", filepath.Join(n.Dir, subnetFile))
	}
	if at := slices.IndexFunc(used, block.Overlaps); at >= 0 {
		return fmt.Errorf("the hosts have addresses in %s, but this computer now has another route to %s", block, used[at])
	}
	return n.addUplink(block, bridge)
}

// usedPrefixes lists where this computer has routes, in any table. Those as wide as a default
// route, or the halves of one that a VPN adds, do not count.
func usedPrefixes() (used []netip.Prefix, err error) {
	routes, err := allRoutes()
	for _, route := range routes {
		if prefix, err := netip.ParsePrefix(route.Dst.String()); err == nil && prefix.Bits() >= 8 {
			used = append(used, prefix)
		}
	}
	return used, err
}

func allRoutes() (routes []netlink.Route, err error) {
	for err = netlink.ErrDumpInterrupted; errors.Is(err, netlink.ErrDumpInterrupted); {
		routes, err = netlink.RouteListFiltered(netlink.FAMILY_V4, &netlink.Route{}, netlink.RT_FILTER_TABLE)
	}
	return routes, err
}

// mark is the hardware address of the network's uplink, by which it knows its own.
func (n Network) mark() net.HardwareAddr {
	dir, err := filepath.EvalSymlinks(n.Dir)
	if err != nil {
		dir = n.Dir
	}
	sum := sha256.Sum256([]byte(dir))
	return append(net.HardwareAddr{0x06}, sum[:5]...)
}

func (n Network) addUplink(block subnet, bridge *os.File) error {
	link := netlink.NewVeth(netlink.NewLinkAttrs())
	link.Name, link.HardwareAddr = block.uplink(), n.mark()
	link.PeerName, link.PeerNamespace = uplinkPort, netlink.NsFd(bridge.Fd())
	if err := netlink.LinkAdd(link); err != nil {
		return fmt.Errorf("cannot make the link %s for %s: %w", link.Name, block, err)
	}
	return nil
}

func (n Network) removeUplink(block subnet) error {
	if !block.IsValid() {
		return nil
	}
	return removeLink(block.uplink(), func(link netlink.Link) bool { return bytes.Equal(link.Attrs().HardwareAddr, n.mark()) })
}

func removeLink(name string, ours func(netlink.Link) bool) error {
	link, err := netlink.LinkByName(name)
	if err == nil && ours(link) {
		err = netlink.LinkDel(link)
	}
	if _, missing := errors.AsType[netlink.LinkNotFoundError](err); missing || errors.Is(err, unix.ENODEV) {
		return nil
	}
	return err
}

// makeBridge runs in the bridge's namespace, to which the settings that it writes belong.
func makeBridge(block subnet) error {
	// Neither matters where the kernel lacks it. As a router with no route out, the gateway
	// refuses at once what would otherwise time out.
	_ = os.WriteFile("/proc/sys/net/bridge/bridge-nf-call-iptables", []byte("0"), 0o644)
	_ = os.WriteFile("/proc/sys/net/ipv4/ip_forward", []byte("1"), 0o644)
	bridge := &netlink.Bridge{LinkAttrs: netlink.NewLinkAttrs()}
	bridge.Name, bridge.HardwareAddr = bridgeName, block.hardwareAddress(gatewayNumber)
	if err := netlink.LinkAdd(bridge); err != nil {
		return fmt.Errorf("cannot make a bridge: %w", err)
	}
	if err := configure(bridgeName, block.first(gatewayNumber)); err != nil {
		return err
	}
	return attach(uplinkPort)
}

func attach(name string) error {
	bridge, errBridge := netlink.LinkByName(bridgeName)
	port, errPort := netlink.LinkByName(name)
	if err := errors.Join(errBridge, errPort); err != nil {
		return err
	}
	return errors.Join(netlink.LinkSetMaster(port, bridge), netlink.LinkSetUp(port))
}

// configure gives a link its addresses and brings it up.
func configure(name string, addresses ...netip.Prefix) error {
	link, err := netlink.LinkByName(name)
	if err != nil {
		return fmt.Errorf("link %s: %w", name, err)
	}
	for _, address := range addresses {
		own := &net.IPNet{IP: address.Addr().AsSlice(), Mask: net.CIDRMask(address.Bits(), 32)}
		if err := netlink.AddrReplace(link, &netlink.Addr{IPNet: own}); err != nil {
			return fmt.Errorf("cannot give %s the address %s: %w", name, address, err)
		}
	}
	return netlink.LinkSetUp(link)
}

// plugIn joins the network namespace of a host's first process to the bridge. The keeper runs it.
func (r record) plugIn(first int) error {
	namespace, err := os.Open(namespacePath(first, "net"))
	if err != nil {
		return err
	}
	defer namespace.Close()
	if err := r.unplug(); err != nil {
		return err
	}
	link := netlink.NewVeth(netlink.NewLinkAttrs())
	link.Name, link.PeerName, link.PeerNamespace = r.port(), hostLink, netlink.NsFd(namespace.Fd())
	link.PeerHardwareAddr = r.Subnet.hardwareAddress(r.Number)
	if err := netlink.LinkAdd(link); err != nil {
		return fmt.Errorf("cannot make the host's link: %w", err)
	}
	if err := attach(r.port()); err != nil {
		return err
	}
	addresses := []netip.Prefix{r.home().first(r.Number)}
	if r.Spec.SecondAddress {
		addresses = append(addresses, r.Subnet.second(r.Number))
	}
	return inNamespace(namespace, unix.CLONE_NEWNET, func() error {
		if err := errors.Join(configure("lo"), configure(hostLink, addresses...)); err != nil {
			return err
		}
		return netlink.RouteAdd(&netlink.Route{Gw: r.home().first(gatewayNumber).Addr().AsSlice()})
	})
}

func (r record) unplug() error {
	return removeLink(r.port(), func(netlink.Link) bool { return true })
}
