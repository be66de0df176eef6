package mesh

import (
	"cmp"
	"errors"
	"fmt"
	"log"
	"net"
	"net/netip"
	"os"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
	"golang.zx2c4.com/wireguard/wgctrl"
	"golang.zx2c4.com/wireguard/wgctrl/wgtypes"
)

const (
	// overhead is what WireGuard over IPv6 adds to a packet.
	overhead = 80
	// widestWay is the largest packet that can be counted on between two networks.
	widestWay = 1500
	// leastMTU is the least with which the kernel lets a link have IPv6.
	leastMTU = 1280
)

// A tunnel is the WireGuard device. Once it exists, the kernel's and this process's own are both
// set through wgctrl, so the two differ only in how they are made.
type tunnel struct {
	control *wgctrl.Client
	// own is nil if the kernel has WireGuard.
	own *ownDevice
	// seen is the device as the last keep found it.
	seen *wgtypes.Device
}

func (t *tunnel) keep(want layout) (netlink.Link, error) {
	mtu, err := want.mtu()
	if err != nil {
		return nil, err
	}
	link, err := t.open(mtu)
	if err != nil {
		return nil, err
	}
	if err := t.keepIdentity(want); err != nil {
		return nil, err
	}
	if link.Attrs().MTU != mtu {
		err = netlink.LinkSetMTU(link, mtu)
	}
	if err == nil && link.Attrs().Flags&net.FlagUp == 0 {
		err = netlink.LinkSetUp(link)
	}
	if err == nil && t.own != nil {
		err = t.own.Up()
	}
	if err == nil {
		err = keepAddress(link, want.self)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot bring %s up: %w", Device, err)
	}
	return link, nil
}

// open takes over the device that there is, so that a new keeper ends none of the kernel's sessions.
func (t *tunnel) open(mtu int) (netlink.Link, error) {
	link, err := findLink()
	if err != nil {
		return nil, err
	}
	if t.own != nil && (link == nil || t.own.closed()) {
		t.own.close()
		t.own = nil
	}
	if link == nil {
		attrs := netlink.NewLinkAttrs()
		attrs.Name, attrs.MTU = Device, mtu
		if err := netlink.LinkAdd(&netlink.Wireguard{LinkAttrs: attrs}); err != nil {
			log.Printf("using wireguard-go, since the kernel makes no WireGuard device: %v", err)
		}
		if link, err = findLink(); err != nil {
			return nil, err
		}
	}
	if _, inKernel := link.(*netlink.Wireguard); !inKernel && t.own == nil {
		if t.own, err = newOwnDevice(mtu); err != nil {
			return nil, fmt.Errorf("the kernel has no WireGuard, and no TUN device can be made (%w); load the module wireguard or tun", err)
		}
	}
	// Making the device may have loaded the module, which a client must not predate.
	if t.control == nil {
		if t.control, err = wgctrl.New(); err != nil {
			return nil, err
		}
	}
	return netlink.LinkByName(Device)
}

func (t *tunnel) keepIdentity(want layout) (err error) {
	if t.seen, err = t.control.Device(Device); err != nil {
		return fmt.Errorf("cannot read %s: %w", Device, err)
	}
	if t.seen.PublicKey == want.key.PublicKey() && t.seen.ListenPort == want.Port && t.seen.FirewallMark == mark {
		return nil
	}
	config := wgtypes.Config{PrivateKey: &want.key, FirewallMark: new(mark)}
	if t.seen.ListenPort != want.Port {
		// A device that failed to move to a port would have none.
		trial, err := net.ListenUDP("udp", &net.UDPAddr{Port: want.Port})
		if errors.Is(err, unix.EADDRINUSE) {
			return fmt.Errorf("the UDP port %d is in use; stop the program that has it, or set another as mesh.port", want.Port)
		}
		if err == nil {
			trial.Close()
		}
		config.ListenPort = &want.Port
	}
	if err := t.control.ConfigureDevice(Device, config); err != nil {
		return fmt.Errorf("cannot set up %s: %w", Device, err)
	}
	return nil
}

// mtu also makes sure that the machine has its own address, and no peer's.
func (l layout) mtu() (int, error) {
	links, err := ownAddresses()
	if err != nil {
		return 0, err
	}
	for _, p := range l.peers {
		if link := links[p.address]; link != nil {
			return 0, fmt.Errorf("%s has the address %s, which %s has on this host too; give the providers subnets that do not overlap",
				p.name, p.address, link.Attrs().Name)
		}
	}
	if links[l.self] == nil {
		return 0, fmt.Errorf("no network interface has the node's address %s", l.self)
	}
	return cmp.Or(l.MTU, max(min(links[l.self].Attrs().MTU, widestWay)-overhead, leastMTU)), nil
}

// ownAddresses returns the link of each address that the host has outside the tunnel.
func ownAddresses() (map[netip.Addr]netlink.Link, error) {
	links, errLinks := whole(netlink.LinkList)
	addresses, errAddresses := whole(func() ([]netlink.Addr, error) { return netlink.AddrList(nil, netlink.FAMILY_ALL) })
	found := map[netip.Addr]netlink.Link{}
	for _, address := range addresses {
		at := slices.IndexFunc(links, func(link netlink.Link) bool { return link.Attrs().Index == address.LinkIndex })
		if at >= 0 && links[at].Attrs().Name != Device {
			found[addressOf(address.IP)] = links[at]
		}
	}
	return found, errors.Join(errLinks, errAddresses)
}

// keepAddress puts the node's address on the tunnel too. What is masqueraded on its way in, as a
// pod's packet for another node is, then gets the one source that peers accept.
func keepAddress(link netlink.Link, self netip.Addr) error {
	have, err := whole(func() ([]netlink.Addr, error) { return netlink.AddrList(link, netlink.FAMILY_ALL) })
	held := false
	for _, address := range have {
		if addressOf(address.IP) == self {
			held = true
		} else if address.IP.IsGlobalUnicast() {
			err = errors.Join(err, netlink.AddrDel(link, &address))
		}
	}
	if err != nil || held {
		return err
	}
	return netlink.AddrAdd(link, &netlink.Addr{IPNet: single(self), Flags: unix.IFA_F_NODAD | unix.IFA_F_NOPREFIXROUTE})
}

// findLink returns nil if there is no tunnel.
func findLink() (netlink.Link, error) {
	link, err := netlink.LinkByName(Device)
	if _, missing := errors.AsType[netlink.LinkNotFoundError](err); missing {
		return nil, nil
	}
	return link, err
}

func removeTunnel() error {
	link, err := findLink()
	if link != nil {
		err = netlink.LinkDel(link)
	}
	if os.Remove(controlSocket) == nil {
		_ = os.Remove(controlDir) // It stays if another tunnel uses it.
	}
	return err
}

// whole repeats a listing that the kernel says changed while it was read.
func whole[T any](list func() ([]T, error)) ([]T, error) {
	items, err := list()
	for tries := 0; errors.Is(err, netlink.ErrDumpInterrupted) && tries < 10; tries++ {
		items, err = list()
	}
	return items, err
}

func single(address netip.Addr) *net.IPNet {
	return &net.IPNet{IP: address.AsSlice(), Mask: net.CIDRMask(address.BitLen(), address.BitLen())}
}

func addressOf(ip net.IP) netip.Addr {
	address, _ := netip.AddrFromSlice(ip)
	return address.Unmap()
}
