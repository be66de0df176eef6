//go:build e2e

package lab

import (
	"context"
	"net"
	"net/netip"
	"runtime"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// Dial connects to a machine's public or private address from the bridge, whose namespace can be
// given a route without changing this computer's.
func (m *Metal) Dial(ctx context.Context, address string) (conn net.Conn, err error) {
	target, err := netip.ParseAddrPort(address)
	if err != nil {
		return nil, err
	}
	namespace, err := m.lab.network.Bridge(ctx)
	if err != nil {
		return nil, err
	}
	defer namespace.Close()
	done := make(chan struct{})
	go func() {
		defer close(done)
		runtime.LockOSThread() // It is never unlocked, so the thread ends with this goroutine.
		if err = unix.Setns(int(namespace.Fd()), unix.CLONE_NEWNET); err == nil {
			conn, err = dialOnBridge(ctx, target)
		}
	}()
	<-done
	return conn, err
}

func dialOnBridge(ctx context.Context, target netip.AddrPort) (net.Conn, error) {
	bridge, err := netlink.LinkByName("bridge")
	if err != nil {
		return nil, err
	}
	route := &netlink.Route{LinkIndex: bridge.Attrs().Index, Dst: netlink.NewIPNet(target.Addr().AsSlice()), Scope: netlink.SCOPE_LINK}
	if err := netlink.RouteReplace(route); err != nil {
		return nil, err
	}
	return new(net.Dialer).DialContext(ctx, "tcp", target.String())
}
