//go:build e2e

// Package balancer_test runs real HAProxy: under the real drover in front of etcd and Kafka, and
// by itself where a test must act between Drover's steps.
package balancer_test

import (
	"fmt"
	"os"
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/e2e/harness"
)

const etcdVersion, kafkaVersion = "3.6.17", "4.2.2"

func TestMain(m *testing.M) { os.Exit(harness.Main(m)) }

func named(target string, port int) api.Balancer {
	return api.Balancer{Pool: "edge", Port: port, Target: api.BalancerTarget{Name: target}}
}

func edge(count int) api.Pool { return api.Pool{Count: count, Roles: []string{api.BalancerRole}} }

// balancedEtcd returns a cluster with one balancer node that has yet to be applied.
func balancedEtcd(t *testing.T, members int) *harness.Cluster {
	t.Helper()
	c := &harness.Cluster{Home: harness.New(t), Name: "coord", Spec: api.Spec{
		Kind: "etcd", Version: etcdVersion, Update: api.Update{Settle: "300ms"},
		Pools:     map[string]api.Pool{"main": {Count: members}, "edge": edge(1)},
		Balancers: map[string]api.Balancer{"front": named("client", 2379)},
	}}
	c.Fetch(c.Spec)
	return c
}

// applied applies the spec, which must go as planned and leave nothing to do.
func applied(c *harness.Cluster, flags ...string) {
	c.T.Helper()
	c.AsPlanned(c.Applying(flags...)...)
	status := c.Status()
	harness.Equal(c.Home, "state", status.State, api.Ready)
	harness.Equal(c.Home, "health", status.Health, api.Healthy)
	c.RequireNothingToDo()
}

func addressOf(c *harness.Cluster, node string, port int) string {
	c.T.Helper()
	return fmt.Sprintf("%s:%d", c.Node(node).Address, port)
}

// fetched returns the folder of one of the spec's packages.
func fetched(c *harness.Cluster, name string) string {
	c.T.Helper()
	for _, artifact := range c.Fetch(c.Spec) {
		if artifact.Package == name {
			return artifact.Path
		}
	}
	c.T.Fatalf("%s is not among the spec's software", name)
	return ""
}
