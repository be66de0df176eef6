//go:build e2e

// Package recovery_test backs up, restores, moves and rekeys the real drover under real etcd, and
// runs its scheduled backups into a real S3 store.
package recovery_test

import (
	"os"
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/e2e/etcd/etcdclient"
	"github.com/drover/drover/e2e/harness"
)

const (
	usual  = "3.6.17"
	newest = "3.7.4"
)

func TestMain(m *testing.M) { os.Exit(harness.Main(m)) }

func spec(version string, members int) api.Spec {
	return api.Spec{
		Kind: "etcd", Version: version, Source: &api.Source{Kind: api.SourceRegistry},
		Update: api.Update{Settle: "0s"}, Pools: map[string]api.Pool{"main": {Count: members}},
	}
}

// described returns a cluster that has yet to be applied, in a home of its own.
func described(t *testing.T, members int) *harness.Cluster {
	t.Helper()
	c := &harness.Cluster{Home: harness.New(t), Name: "coord", Spec: spec(usual, members), Spontaneous: etcdclient.Spontaneous}
	c.Fetch(c.Spec)
	return c
}

func requireUnharmed(c *harness.Cluster, pids map[string]int) {
	c.T.Helper()
	etcdclient.RequireVoters(c, c.RequireAtRest().Nodes)
	c.RequireNothingToDo()
	c.RequireUntouched(pids)
}
