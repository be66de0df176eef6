package podnet

import (
	"bytes"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// gateway is the address of a node's end of the tunnel. No pod gets the first of a range.
func (p Peer) gateway() net.IP { return p.Range.Addr().AsSlice() }

// mac follows from the range, so that nodes need not tell each other theirs.
func (p Peer) mac() net.HardwareAddr { return append(net.HardwareAddr{0x0e, 0xd7}, p.gateway()...) }

func (p Peer) ip() net.IP { return net.ParseIP(p.Address).To4() }

func single(ip net.IP) *net.IPNet { return &net.IPNet{IP: ip, Mask: net.CIDRMask(32, 32)} }

// whole repeats a listing that the kernel says changed while it was read.
func whole[T any](list func() ([]T, error)) ([]T, error) {
	for range 10 {
		if items, err := list(); !errors.Is(err, netlink.ErrDumpInterrupted) {
			return items, err
		}
	}
	return list()
}

func addresses(link netlink.Link) ([]netlink.Addr, error) {
	return whole(func() ([]netlink.Addr, error) { return netlink.AddrList(link, netlink.FAMILY_V4) })
}

// findLink returns nil if there is none of the name.
func findLink(name string) (netlink.Link, error) {
	link, err := netlink.LinkByName(name)
	if _, missing := errors.AsType[netlink.LinkNotFoundError](err); missing {
		return nil, nil
	}
	return link, err
}

func deleteLink(name string) error {
	link, err := findLink(name)
	if link == nil {
		return err
	}
	return netlink.LinkDel(link)
}

// carrierMTU returns the least among the links that have the address. A mesh's tunnel is one of them.
func carrierMTU(ip net.IP) (int, error) {
	all, err := addresses(nil)
	if err != nil {
		return 0, err
	}
	var sizes []int
	for _, address := range all {
		if address.IP.Equal(ip) {
			link, err := netlink.LinkByIndex(address.LinkIndex)
			if err != nil {
				return 0, err
			}
			sizes = append(sizes, link.Attrs().MTU)
		}
	}
	if len(sizes) == 0 {
		return 0, fmt.Errorf("no network interface has the node's address %s; give the host the address of its own by which the others reach it", ip)
	}
	return slices.Min(sizes), nil
}

func (k *keeper) keepTunnel(self Peer) (netlink.Link, error) {
	mtu, err := carrierMTU(self.ip())
	if err != nil {
		return nil, err
	}
	mtu -= overhead
	link, err := k.makeTunnel(self, mtu)
	if err != nil {
		return nil, err
	}
	attrs := link.Attrs()
	if attrs.MTU != mtu {
		attrs.MTU, err = mtu, netlink.LinkSetMTU(link, mtu)
	}
	// udev may give a new device an address of its own choice.
	if err == nil && !bytes.Equal(attrs.HardwareAddr, self.mac()) {
		err = netlink.LinkSetHardwareAddr(link, self.mac())
	}
	if err == nil && attrs.Flags&net.FlagUp == 0 {
		err = netlink.LinkSetUp(link)
	}
	if err != nil {
		return nil, err
	}
	return link, keepAddress(link, netlink.Addr{IPNet: single(self.gateway()), Label: tunnelName})
}

// makeTunnel binds the device to no link, so that peers are reached by any route.
func (k *keeper) makeTunnel(self Peer, mtu int) (netlink.Link, error) {
	link, err := findLink(tunnelName)
	if err != nil {
		return nil, err
	}
	if have, ok := link.(*netlink.Vxlan); ok && have.VxlanId == vni && have.Port == Port && have.SrcAddr.Equal(self.ip()) {
		return link, nil
	}
	if err := deleteLink(tunnelName); err != nil {
		return nil, err
	}
	attrs := netlink.NewLinkAttrs()
	attrs.Name, attrs.MTU, attrs.HardwareAddr = tunnelName, mtu, self.mac()
	if err := netlink.LinkAdd(&netlink.Vxlan{LinkAttrs: attrs, VxlanId: vni, Port: Port, SrcAddr: self.ip()}); err != nil {
		return nil, err
	}
	k.log.Printf("made %s from %s", tunnelName, self.Address)
	return netlink.LinkByName(tunnelName)
}

// keepAddress makes want, which may lack an address, the only one of its label on a link.
func keepAddress(link netlink.Link, want netlink.Addr) error {
	have, err := addresses(link)
	if err != nil {
		return err
	}
	held := want.IPNet == nil
	for _, address := range have {
		switch {
		case want.IPNet != nil && address.Equal(want):
			held = true
		case address.Label == want.Label:
			if err := netlink.AddrDel(link, &address); err != nil {
				return err
			}
		}
	}
	if held {
		return nil
	}
	return netlink.AddrAdd(link, &want)
}

// holdDNS gives the address the scope of the host, so that it is never the source of other traffic.
func holdDNS(address netip.Addr) error {
	loopback, err := netlink.LinkByName("lo")
	if err != nil {
		return err
	}
	want := netlink.Addr{Label: dnsLabel, Scope: unix.RT_SCOPE_HOST}
	if address.IsValid() {
		want.IPNet = single(address.AsSlice())
	}
	return keepAddress(loopback, want)
}
