//go:build e2e

// Package dns_test keeps balancers' names with the real drover, in BIND and in an emulator of Route 53.
package dns_test

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/e2e/harness"
	"github.com/drover/drover/internal/testenv/moto"
)

const (
	name = "coord." + zone
	note = "_drover." + name
)

func TestMain(m *testing.M) {
	moto.Confine()
	os.Exit(harness.Main(m))
}

// namedEtcd returns one member behind balancers with a name. It has yet to be applied.
func namedEtcd(t *testing.T, balancers int, dns *api.DNS) *harness.Cluster {
	t.Helper()
	c := &harness.Cluster{Home: harness.New(t), Name: "coord", Spec: api.Spec{
		Kind: "etcd", Version: "3.6.17", Update: api.Update{Settle: "100ms"},
		Pools:     map[string]api.Pool{"main": {Count: 1}, "edge": {Count: balancers, Roles: []string{api.BalancerRole}}},
		Balancers: map[string]api.Balancer{"front": {Pool: "edge", Port: 2379, Target: api.BalancerTarget{Name: "client"}, DNS: dns}},
	}}
	c.Setenv("TSIG_KEY", newKey())
	c.Fetch(c.Spec)
	return c
}

// inBind is namedEtcd in a BIND of its own. Changes to the settings go into the next apply.
func inBind(t *testing.T, balancers int) (*harness.Cluster, *bind, *api.DNS) {
	t.Helper()
	server := startBind(t)
	dns := server.settings(name)
	c := namedEtcd(t, balancers, dns)
	c.Setenv("TSIG_KEY", server.key+"\n")
	return c, server, dns
}

func addressesOf(c *harness.Cluster, nodes ...string) string {
	c.T.Helper()
	var addresses []string
	for _, node := range c.Status().Nodes {
		if slices.Contains(nodes, node.Name) {
			addresses = append(addresses, node.Address)
		}
	}
	harness.Equal(c.Home, "nodes found", len(addresses), len(nodes))
	slices.Sort(addresses)
	return strings.Join(addresses, " ")
}

// requireOrder fails unless the plan has these steps in this order, among others.
func requireOrder(t *testing.T, plan api.ClusterPlan, want ...string) {
	t.Helper()
	var titles []string
	for _, step := range plan.Steps {
		if title := step.Action + " " + step.Node + step.Resource; slices.Contains(want, title) {
			titles = append(titles, title)
		}
	}
	if !slices.Equal(titles, want) {
		t.Fatalf("the plan has %q, want %q", titles, want)
	}
}
