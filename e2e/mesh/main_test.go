//go:build e2e && linux

// Package mesh_test runs the real drover on clusters whose nodes are joined by a WireGuard mesh,
// and watches the wire between them.
package mesh_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/e2e/harness"
	"github.com/drover/drover/internal/sandbox"
	"github.com/drover/drover/internal/testenv"
)

func TestMain(m *testing.M) { os.Exit(harness.Main(m)) }

func etcdSpec(network string) api.Spec {
	return api.Spec{
		Kind: "etcd", Version: "3.6.17", Source: &api.Source{Kind: api.SourceRegistry}, Network: network,
		Update: api.Update{Settle: "0s"},
	}
}

// onIslands returns a cluster whose providers east and west are sandbox networks of their own.
func onIslands(t *testing.T, name string, spec api.Spec) *harness.Cluster {
	t.Helper()
	testenv.Need(t, sandbox.Privileged(), "sandbox hosts need root")
	c := &harness.Cluster{Home: harness.New(t), Name: name, Spec: spec}
	second, third := 128+rand.IntN(64), 2*rand.IntN(128) // Runs side by side must not share a subnet.
	c.Providers = map[string]api.Provider{
		"east": {Kind: api.SandboxProvider, Subnet: fmt.Sprintf("10.%d.%d.0/24", second, third)},
		"west": {Kind: api.SandboxProvider, Subnet: fmt.Sprintf("10.%d.%d.0/24", second, third+1)},
	}
	c.Fetch(c.Spec)
	return c
}

// hostOf returns the sandbox host of a node.
func hostOf(c *harness.Cluster, node string) *sandbox.Host {
	c.T.Helper()
	network, address := networkOf(c), c.Node(node).Address
	ids, err := network.List()
	harness.Must(c.T, err)
	for _, id := range ids {
		if host, err := network.Host(id); err == nil && host.Address().String() == address {
			return host
		}
	}
	c.T.Fatalf("no sandbox host has the address %s", address)
	return nil
}

func networkOf(c *harness.Cluster) sandbox.Network {
	return sandbox.Network{Dir: c.Path("home", "sandbox")}
}

// processes returns the PID of each member, by NODE/MEMBER.
func processes(c *harness.Cluster) map[string]int {
	c.T.Helper()
	pids := map[string]int{}
	for _, node := range c.Status().Nodes {
		for _, member := range node.Members {
			pids[node.Name+"/"+member.Name] = member.PID
		}
	}
	return pids
}

// requireSame fails unless each member that ran before, on a node that is still there, still runs.
func requireSame(c *harness.Cluster, before map[string]int) {
	c.T.Helper()
	for member, pid := range processes(c) {
		// These end by themselves when a busy computer makes them miss a renewal of their lease.
		leased := strings.HasSuffix(member, "/controller-manager") || strings.HasSuffix(member, "/scheduler")
		if was, ran := before[member]; ran && was != pid && !leased {
			c.T.Fatalf("%s was restarted", member)
		}
	}
}

func awaitHealth(c *harness.Cluster, health api.Health, warning string) {
	c.T.Helper()
	harness.Eventually(c.T, func() error {
		if status := c.Status(); status.Health != health || !strings.Contains(strings.Join(status.Warnings, "\n"), warning) {
			return fmt.Errorf("%s is %s, with the warnings %q", c.Name, status.Health, status.Warnings)
		}
		return nil
	})
}
