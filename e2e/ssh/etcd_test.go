//go:build e2e

package ssh_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/e2e/etcd/etcdclient"
	"github.com/drover/drover/e2e/harness"
	"github.com/drover/drover/e2e/lab"
)

// The releases of etcd under test, and a setting that both know.
const (
	usual, newest = "3.6.17", "3.7.4"
	setting       = "snapshot-count"
)

func etcdSpec(version string) api.Spec {
	return api.Spec{
		Kind: "etcd", Version: version, Source: &api.Source{Kind: api.SourceRegistry},
		Update: api.Update{Settle: "0s"}, Pools: map[string]api.Pool{"main": {Count: 1}},
	}
}

// newRig has an etcd cluster that has yet to be given hosts.
func newRig(t *testing.T) *rig {
	t.Helper()
	r := newRigFor(t, "coord", etcdSpec(usual))
	r.Spontaneous = etcdclient.Spontaneous
	return r
}

// create puts a member on each host, and starts traffic.
func (r *rig) create(hosts ...*lab.Host) *etcdclient.Traffic {
	r.T.Helper()
	r.use(hosts...)
	r.Apply()
	return etcdclient.StartTraffic(r.Cluster)
}

// requireConverged also asks etcd and the hosts: the voters must be exactly the nodes, each
// running with the spec's settings.
func (r *rig) requireConverged() {
	r.T.Helper()
	nodes := r.RequireAtRest().Nodes
	for _, node := range nodes {
		args := r.processFile(node, "cmdline")
		for name, value := range r.Spec.Config {
			if !slices.Contains(args, "--"+name+"="+value) {
				r.T.Fatalf("%s does not run with %s=%s: %q", node.Name, name, value, args)
			}
		}
	}
	etcdclient.RequireVoters(r.Cluster, nodes)
	r.RequireNothingToDo()
}

// requireOn fails unless the nodes are on exactly these hosts.
func (r *rig) requireOn(hosts ...*lab.Host) {
	r.T.Helper()
	var got, want []string
	for _, node := range r.Status().Nodes {
		got = append(got, node.Host)
	}
	for _, host := range hosts {
		want = append(want, host.Address)
	}
	slices.Sort(got)
	if slices.Sort(want); !slices.Equal(got, want) {
		r.T.Fatalf("the nodes are on %v, want %v", got, want)
	}
}

func (r *rig) leader() api.NodeStatus {
	r.T.Helper()
	return r.Find("leads", func(node api.NodeStatus) bool { return node.Members[0].Leader })
}

func (r *rig) awaitHealthy() {
	r.T.Helper()
	harness.Eventually(r.T, func() error {
		if health := r.Status().Health; health != api.Healthy {
			return fmt.Errorf("%s is %s", r.Name, health)
		}
		return nil
	})
}

// waitsFor matches a line of progress that names a wait and holds the text.
func waitsFor(text string) string { return `(?i)waiting.*` + text }
