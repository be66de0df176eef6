//go:build e2e

package lab

import (
	"context"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/drover/drover/api"
)

// A Proxy stands between this computer and a host's sshd. Any goroutine may use it.
type Proxy struct {
	// Address is a port on loopback.
	Address string

	host  *Host
	delay time.Duration
	// allowance is how many more bytes reach the host before a cut, or zero for no cut.
	allowance         atomic.Int64
	connections, cuts atomic.Int64
}

// Proxy puts the host a round trip away, at any bandwidth. KnownHosts trusts it as the host.
func (h *Host) Proxy(roundTrip time.Duration) *Proxy {
	h.lab.T.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	h.lab.must(err)
	p := &Proxy{Address: listener.Addr().String(), host: h, delay: roundTrip / 2}
	h.lab.trust(p.Address, h.Key)
	ctx, cancel := context.WithCancel(context.Background())
	var all sync.WaitGroup
	all.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			p.connections.Add(1)
			all.Go(func() { p.serve(ctx, client) })
		}
	})
	h.lab.proxies = append(h.lab.proxies, func() {
		cancel()
		listener.Close()
		all.Wait()
	})
	return p
}

// Entry describes the host, as reached through the proxy, for a provider.
func (p *Proxy) Entry() api.Host {
	entry := p.host.Entry()
	entry.Address, entry.ClusterAddress = p.Address, p.host.ClusterAddress
	return entry
}

// CutAfter breaks, once, the connection that carries the last of so many more bytes to the host.
func (p *Proxy) CutAfter(bytes int64) { p.allowance.Store(bytes) }

// Cuts counts the connections that CutAfter has broken.
func (p *Proxy) Cuts() int { return int(p.cuts.Load()) }

// Connections counts those that have been made.
func (p *Proxy) Connections() int { return int(p.connections.Load()) }

func (p *Proxy) serve(ctx context.Context, client net.Conn) {
	defer client.Close()
	time.Sleep(2 * p.delay) // TCP's own handshake.
	server, err := new(net.Dialer).DialContext(ctx, "tcp", net.JoinHostPort(p.host.Address, "22"))
	if err != nil {
		return
	}
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	context.AfterFunc(ctx, func() {
		client.Close()
		server.Close()
	})
	var both sync.WaitGroup
	both.Go(func() { p.carry(server, client, p.spend); hangUp() })
	both.Go(func() { p.carry(client, server, func(n int) (int, bool) { return n, true }); hangUp() })
	both.Wait()
}

// spend returns how many of n bytes may pass, and whether any may follow.
func (p *Proxy) spend(n int) (int, bool) {
	for {
		left := p.allowance.Load()
		if left <= 0 {
			return n, true
		}
		if !p.allowance.CompareAndSwap(left, max(left-int64(n), 0)) {
			continue
		}
		if left > int64(n) {
			return n, true
		}
		p.cuts.Add(1)
		return int(left), false
	}
}

// carry delays each piece without holding up the next.
func (p *Proxy) carry(to, from net.Conn, admit func(int) (int, bool)) {
	type piece struct {
		data []byte
		due  time.Time
	}
	inFlight := make(chan piece, 1024)
	go func() {
		defer close(inFlight)
		buffer := make([]byte, 64<<10)
		for more := true; more; {
			n, err := from.Read(buffer)
			if err != nil {
				return
			}
			n, more = admit(n)
			inFlight <- piece{append([]byte(nil), buffer[:n]...), time.Now().Add(p.delay)}
		}
	}()
	for next := range inFlight {
		time.Sleep(time.Until(next.due))
		if _, err := to.Write(next.data); err != nil {
			from.Close()
		}
	}
}
