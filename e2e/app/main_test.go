//go:build e2e

// Package app_test runs the real drover on packages: the built-in ones under their real clients,
// and one that only reports on its hooks.
package app_test

import (
	"os"
	"testing"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/e2e/harness"
	"github.com/drover/drover/e2e/ledger"
)

func TestMain(m *testing.M) { os.Exit(harness.Main(m)) }

// newCluster creates three nodes of a package.
func newCluster(h *harness.Home, pkg, version string, config map[string]string) *harness.Cluster {
	h.T.Helper()
	c := &harness.Cluster{Home: h, Name: "app", Spec: api.Spec{
		Kind: "app", Package: new(api.ParsePackageRef(pkg)), Version: version, Source: &api.Source{Kind: api.SourceRegistry},
		Config: config, Update: api.Update{Settle: "300ms"}, Pools: map[string]api.Pool{"main": {Count: 3}},
	}}
	h.Fetch(c.Spec)
	c.Apply()
	c.RequireAtRest()
	return c
}

func newLedger(c *harness.Cluster, client ledger.Client) *ledger.Ledger {
	return ledger.New(c, client, 5*time.Millisecond)
}
