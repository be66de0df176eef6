package sandbox

import (
	"errors"
	"fmt"
	"iter"
	"net"
	"net/netip"
	"path/filepath"
	"slices"
)

// The last bytes of addresses.
const (
	computerNumber = 1
	firstHost      = 2
	lastHost       = 253
	gatewayNumber  = 254
)

const subnetBits = 23

// A subnet is a network's block of addresses: two /24s, in which a host has the same number.
type subnet struct{ netip.Prefix }

func (s subnet) first(number byte) netip.Prefix  { return s.address(0, number) }
func (s subnet) second(number byte) netip.Prefix { return s.address(1, number) }

func (s subnet) address(half, number byte) netip.Prefix {
	base := s.Addr().As4()
	return netip.PrefixFrom(netip.AddrFrom4([4]byte{base[0], base[1], base[2] + half, number}), 24)
}

// hardwareAddress is the same at each boot, so that what neighbours have learned stays true.
func (s subnet) hardwareAddress(number byte) net.HardwareAddr {
	return append(net.HardwareAddr{0x02, 0xd0}, s.first(number).Addr().AsSlice()...)
}

// uplink names the link in this computer's namespace. Since the kernel refuses a name twice,
// making that link is how a subnet is claimed against other homes.
func (s subnet) uplink() string { return fmt.Sprintf("drover%x", s.Addr().AsSlice()[:3]) }

// freeSubnets yields those that overlap nothing in use, beginning at an offset in each range.
// The ranges avoid the usual ones of Docker, pods and services.
func freeSubnets(used []netip.Prefix, offset int) iter.Seq[subnet] {
	return func(yield func(subnet) bool) {
		for _, text := range []string{"10.192.0.0/11", "172.24.0.0/13", "198.18.0.0/15"} {
			within := netip.MustParsePrefix(text)
			base, count := within.Addr().As4(), 1<<(subnetBits-within.Bits())
			for step := range count {
				third := (offset + step) % count * 2
				start := netip.AddrFrom4([4]byte{base[0], base[1] + byte(third>>8), byte(third), 0})
				candidate := subnet{netip.PrefixFrom(start, subnetBits)}
				if !slices.ContainsFunc(used, candidate.Overlaps) && !yield(candidate) {
					return
				}
			}
		}
	}
}

// A lease is a network's subnet, and the last number given out in it.
type lease struct {
	Subnet subnet `json:"subnet"`
	Last   byte   `json:"last"`
}

// takeNumber counts on from the last, so that a removed host's address is not soon given again.
func (n Network) takeNumber() (subnet, byte, error) {
	path := filepath.Join(n.Dir, subnetFile)
	var lease lease
	if err := readJSON(path, &lease); err != nil {
		return subnet{}, 0, err
	}
	taken, err := n.takenNumbers()
	if err != nil {
		return subnet{}, 0, err
	}
	for range lastHost {
		if lease.Last++; lease.Last < firstHost || lease.Last > lastHost {
			lease.Last = firstHost
		}
		if !taken[lease.Last] {
			return lease.Subnet, lease.Last, writeJSON(path, lease)
		}
	}
	return subnet{}, 0, fmt.Errorf("all %d addresses for hosts in %s are taken", len(taken), lease.Subnet)
}

func (n Network) takenNumbers() (map[byte]bool, error) {
	ids, err := n.List()
	if err != nil {
		return nil, err
	}
	taken := map[byte]bool{}
	for _, id := range ids {
		switch host, err := n.Host(id); {
		case err == nil:
			taken[host.record.Number] = true
		case !errors.Is(err, ErrNoHost):
			return nil, err
		}
	}
	return taken, nil
}
