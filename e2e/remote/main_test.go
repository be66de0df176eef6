//go:build e2e

// Package remote_test runs the real drover's commands through a real server, on real etcd, and
// throws generated requests at the API.
package remote_test

import (
	"os"
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/e2e/harness"
)

func TestMain(m *testing.M) { os.Exit(harness.Main(m)) }

func smallSpec(members int) api.Spec {
	return api.Spec{
		Kind: "etcd", Version: "3.6.17", Source: &api.Source{Kind: api.SourceRegistry}, Labels: map[string]string{"env": "prod"},
		Update: api.Update{Settle: "0s"}, Pools: map[string]api.Pool{"main": {Count: members}},
	}
}

// served returns a cluster that has yet to be applied. Its commands have a home of their
// own, as on another computer.
func served(t *testing.T, members int) (*harness.Cluster, *harness.Server) {
	t.Helper()
	c := &harness.Cluster{Home: harness.New(t), Name: "coord", Spec: smallSpec(members)}
	server := c.StartServer()
	c.Setenv("DROVER_HOME", c.Path("laptop"))
	t.Cleanup(func() { c.Setenv("DROVER_HOME", c.Dir) })
	c.Fetch(c.Spec)
	return c, server
}

// requireThinClient fails if a command has kept more than clients' files.
func requireThinClient(c *harness.Cluster) {
	c.T.Helper()
	entries, _ := os.ReadDir(c.Path("laptop"))
	for _, entry := range entries {
		harness.Equal(c.Home, "what the command keeps", entry.Name(), "clients")
	}
}
