package mesh

import (
	"context"
	"net"
	"net/netip"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
	"golang.zx2c4.com/wireguard/wgctrl/wgtypes"
)

const (
	// answerTime is how long a peer that lives may take to answer a nudge. WireGuard itself answers
	// within ten seconds, and tries a handshake every five.
	answerTime = 15 * time.Second
	// wayTime is how long each way to a silent peer is tried.
	wayTime     = 7 * time.Second
	nudgeEvery  = time.Second
	discardPort = 9
)

// A contact is what a keeper remembers of a peer.
type contact struct {
	ways []netip.AddrPort
	// way counts those that have been tried, and turned is when the last began.
	way    int
	turned time.Time
	// received is the count of its bytes when it was last heard.
	received      int64
	heard, nudged time.Time
}

// quietTime is how long a peer may say nothing before it is nudged. It grows with the mesh to bound
// the chatter, and stays short enough to keep a NAT's mapping.
func (l layout) quietTime() time.Duration {
	return min(max(time.Duration(len(l.peers))*100*time.Millisecond, 4*time.Second), 20*time.Second)
}

func (k *keeper) silent(c *contact, now time.Time) bool {
	return c == nil || now.Sub(c.heard) > k.want.quietTime()+answerTime
}

// keepPeers touches no peer that is right, so its session and any address that it roamed to stay.
func (k *keeper) keepPeers(now time.Time) error {
	have := make(map[wgtypes.Key]*wgtypes.Peer, len(k.tunnel.seen.Peers))
	for i, p := range k.tunnel.seen.Peers {
		have[p.PublicKey] = &k.tunnel.seen.Peers[i]
	}
	var changes []wgtypes.PeerConfig
	var quiet []netip.Addr
	var silent []string
	contacts := make(map[wgtypes.Key]*contact, len(k.want.peers))
	for _, p := range k.want.peers {
		c, change := k.follow(p, have[p.key], now)
		if contacts[p.key] = c; change != nil {
			changes = append(changes, *change)
		}
		if now.Sub(c.heard) >= k.want.quietTime() && now.Sub(c.nudged) >= nudgeEvery {
			c.nudged, quiet = now, append(quiet, p.address)
		}
		if k.silent(c, now) {
			silent = append(silent, p.name)
		}
		delete(have, p.key)
	}
	for key := range have {
		changes = append(changes, wgtypes.PeerConfig{PublicKey: key, Remove: true})
	}
	if len(changes) > 0 {
		if err := k.tunnel.control.ConfigureDevice(Device, wgtypes.Config{Peers: changes}); err != nil {
			return err
		}
	}
	k.contacts, k.now.Silent = contacts, silent
	return nudge(k.want.self, quiet)
}

// follow returns what is now known of a peer, and the change that its entry needs, if any.
func (k *keeper) follow(p peer, have *wgtypes.Peer, now time.Time) (*contact, *wgtypes.PeerConfig) {
	c := &contact{ways: p.ways, turned: now}
	known := k.contacts[p.key]
	if known != nil {
		*c = *known
	} else if have != nil {
		c.received = have.ReceiveBytes // The kernel counted these before this keeper began.
	}
	if have != nil && have.ReceiveBytes != c.received {
		if c.received = have.ReceiveBytes; c.received > 0 {
			c.heard = now
		}
	}
	switch {
	case !slices.Equal(c.ways, p.ways):
		c.ways, c.way, c.heard = p.ways, 0, time.Time{}
	case have == nil || len(have.AllowedIPs) != 1 || addressOf(have.AllowedIPs[0].IP) != p.address:
	case k.silent(c, now) && now.Sub(c.turned) >= wayTime:
		c.way++
	default:
		return c, nil
	}
	c.turned = now
	return c, &wgtypes.PeerConfig{
		PublicKey: p.key, Endpoint: net.UDPAddrFromAddrPort(c.ways[c.way%len(c.ways)]),
		ReplaceAllowedIPs: true, AllowedIPs: []net.IPNet{*single(p.address)},
	}
}

// nudge sends each a byte through the tunnel, whatever the routes say, so that those that live answer.
func nudge(self netip.Addr, peers []netip.Addr) error {
	if len(peers) == 0 {
		return nil
	}
	inTunnel := net.ListenConfig{Control: func(_, _ string, raw syscall.RawConn) (refusal error) {
		if err := raw.Control(func(fd uintptr) { refusal = unix.BindToDevice(int(fd), Device) }); err != nil {
			return err
		}
		return refusal
	}}
	socket, err := inTunnel.ListenPacket(context.Background(), "udp", netip.AddrPortFrom(self, 0).String())
	if err != nil {
		return err
	}
	defer socket.Close()
	_ = socket.SetWriteDeadline(time.Now().Add(nudgeEvery))
	for _, address := range peers {
		// One that cannot be sent to is soon reported as silent.
		_, _ = socket.WriteTo([]byte{0}, net.UDPAddrFromAddrPort(netip.AddrPortFrom(address, discardPort)))
	}
	return nil
}
