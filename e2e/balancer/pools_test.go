//go:build e2e

package balancer_test

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/e2e/harness"
	"github.com/drover/drover/internal/testenv"
)

const statusPort = 10280

// answer serves an address, telling each caller its name and the first line that it was sent.
func answer(t *testing.T, name, address string) net.Listener {
	t.Helper()
	listener, err := net.Listen("tcp", address)
	harness.Must(t, err)
	testenv.Serve(t, listener, func(conn net.Conn) {
		reader := bufio.NewReader(conn)
		first, _ := reader.ReadString('\n')
		if strings.HasPrefix(first, "PROXY") {
			_, _ = reader.ReadString('\n')
		}
		fmt.Fprint(conn, name, " ", first)
	})
	return listener
}

// ask calls from an address on loopback, and returns who answered and the first line that they got.
func ask(from, address string) (name, first string, err error) {
	dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(from)}, Timeout: retryLimit}
	conn, err := dialer.Dial("tcp", address)
	if err != nil {
		return "", "", err
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(retryLimit))
	fmt.Fprintln(conn, "hello")
	line, err := bufio.NewReader(conn).ReadString('\n')
	name, first, _ = strings.Cut(strings.TrimSpace(line), " ")
	return name, first, err
}

// places returns the backend that each of many clients gets.
func places(t *testing.T, address string) map[string]string {
	t.Helper()
	found := map[string]string{}
	for i := 1; i <= 40; i++ {
		client := fmt.Sprintf("127.77.%d.%d", i, i)
		name, _, err := ask(client, address)
		harness.Must(t, err)
		found[client] = name
	}
	return found
}

func backendsIn(places map[string]string) []string {
	return slices.Compact(slices.Sorted(maps.Values(places)))
}

// handsOver fails for a worker that had no table to take over, until it has given up waiting for
// one. Only then does it pass on its own.
func handsOver(status string) error {
	const waits = 10
	conn, err := net.Dial("tcp", status)
	if err != nil {
		return err
	}
	defer conn.Close()
	fmt.Fprintln(conn, "show info")
	info, err := io.ReadAll(conn)
	_, rest, _ := strings.Cut(string(info), "Uptime_sec:")
	var seconds int
	if _, _ = fmt.Sscan(rest, &seconds); seconds <= waits {
		return errors.Join(fmt.Errorf("the worker is %d s old", seconds), err)
	}
	return nil
}

func TestProxyProtocolAndStickiness(t *testing.T) {
	c := balancedEtcd(t, 1)
	c.Spec.Pools["app"] = edge(2) // Its nodes only lend their addresses to the test's own servers.
	toApp := func(port int) api.BalancerTarget { return api.BalancerTarget{Pools: []string{"app"}, Port: port} }
	c.Spec.Balancers = map[string]api.Balancer{
		"told":   {Pool: "edge", Port: 8001, Target: toApp(7001), ProxyProtocol: true},
		"sticky": {Pool: "edge", Port: 8002, Target: toApp(7002), Sticky: true},
	}
	applied(c)
	c.Run("status", c.Name).Says("balancer told on edge-1 has no healthy backend")

	first := answer(t, "app-1", addressOf(c, "app-1", 7002))
	answer(t, "app-2", addressOf(c, "app-2", 7002))
	answer(t, "app-1", addressOf(c, "app-1", 7001))
	allUp := func() error {
		if warnings := c.Status().Warnings; len(warnings) > 0 {
			return fmt.Errorf("%q", warnings)
		}
		return nil
	}
	harness.Eventually(t, allUp)
	_, header, err := ask("127.77.0.9", addressOf(c, "edge-1", 8001))
	harness.Must(t, err)
	harness.Equal(c.Home, "the header "+header, strings.HasPrefix(header, "PROXY TCP4 127.77.0.9 "+c.Node("edge-1").Address+" "), true)

	sticky := addressOf(c, "edge-1", 8002)
	before := places(t, sticky)
	harness.Equal(c.Home, "backends in use", len(backendsIn(before)), 2)
	harness.Eventually(t, func() error { return handsOver(addressOf(c, "edge-1", statusPort)) })
	c.Resize("app", 4)
	applied(c)
	answer(t, "app-3", addressOf(c, "app-3", 7002))
	answer(t, "app-4", addressOf(c, "app-4", 7002))
	newcomer := 0
	harness.Eventually(t, func() error {
		newcomer++
		if name, _, err := ask(fmt.Sprintf("127.78.%d.%d", newcomer/200, newcomer%200+1), sticky); name != "app-4" {
			return fmt.Errorf("a new client got %q: %w", name, err)
		}
		return nil
	})
	if after := places(t, sticky); !maps.Equal(after, before) {
		t.Fatalf("clients moved in a reload, from %v to %v", before, after)
	}

	// No client is refused, even before the checks have noticed.
	harness.Must(t, first.Close())
	harness.Equal(c.Home, "clients left on a dead backend", slices.Contains(backendsIn(places(t, sticky)), "app-1"), false)
}
