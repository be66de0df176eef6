//go:build e2e

package etcd_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/e2e/etcd/etcdclient"
	"github.com/drover/drover/e2e/harness"
)

// A cluster adds what only etcd can tell to the harness's.
type cluster struct{ *harness.Cluster }

// quickSpec does not wait for members to settle, and is otherwise the default.
func quickSpec(members int) api.Spec {
	return api.Spec{
		Kind: "etcd", Version: usual, Source: &api.Source{Kind: api.SourceRegistry},
		Update: api.Update{Settle: "0s"}, Pools: map[string]api.Pool{"main": {Count: members}},
	}
}

func named(home *harness.Home, name string, spec api.Spec) *cluster {
	return &cluster{&harness.Cluster{Home: home, Name: name, Spec: spec, Spontaneous: etcdclient.Spontaneous}}
}

// described returns a cluster that has yet to be applied, in a home of its own.
func described(t *testing.T, members int) *cluster {
	t.Helper()
	c := named(harness.New(t), "coord", quickSpec(members))
	c.program(usual)
	return c
}

// created returns a running cluster in a home of its own.
func created(t *testing.T, members int) *cluster {
	t.Helper()
	c := described(t, members)
	c.Apply()
	return c
}

// program puts a release into the cache, and returns the path of its etcd.
func (c *cluster) program(version string) string {
	c.T.Helper()
	spec := quickSpec(3)
	spec.Version = version
	for _, artifact := range c.Fetch(spec) {
		if artifact.Package == "etcd" {
			return filepath.Join(artifact.Path, "etcd")
		}
	}
	c.T.Fatalf("fetching %s gave no etcd", version)
	return ""
}

// useVersion sets the spec's version, and fetches it.
func (c *cluster) useVersion(version string) {
	c.T.Helper()
	c.program(version)
	c.Spec.Version = version
}

// useScript makes the spec's source a script that says it is the spec's version, and otherwise runs body.
func (c *cluster) useScript(body string) {
	c.T.Helper()
	script := fmt.Sprintf("#!/bin/sh\n[ \"$1\" = --version ] && exec echo 'etcd Version: %s'\n%s\n", c.Spec.Version, body)
	c.Spec.Source = &api.Source{Kind: api.SourcePath, Path: c.Write("script/etcd", []byte(script))}
}

// requireAtRest also asks etcd itself: its voters must be exactly the nodes, each running with
// exactly the spec's value of every setting that tests change.
func (c *cluster) requireAtRest() {
	c.T.Helper()
	nodes := c.RequireAtRest().Nodes
	for _, node := range nodes {
		args := c.Process(node.Members[0].PID).Args
		for name, value := range c.Spec.Config {
			if !slices.Contains(args, "--"+name+"="+value) {
				c.T.Fatalf("%s does not run with %s=%s: %v", node.Name, name, value, args)
			}
		}
		if _, set := c.Spec.Config[setting]; !set && strings.Contains(strings.Join(args, " "), "--"+setting) {
			c.T.Fatalf("%s still runs with %s: %v", node.Name, setting, args)
		}
	}
	etcdclient.RequireVoters(c.Cluster, nodes)
}

// requireConverged also requires that the manifest has nothing more to ask.
func (c *cluster) requireConverged() {
	c.T.Helper()
	c.requireAtRest()
	c.RequireNothingToDo()
}

func (c *cluster) requireNodes(want ...string) {
	c.T.Helper()
	var names []string
	for _, node := range c.Status().Nodes {
		names = append(names, node.Name)
	}
	if !slices.Equal(names, want) {
		c.T.Fatalf("the nodes are %v, want %v", names, want)
	}
}

func (c *cluster) leader() api.NodeStatus {
	c.T.Helper()
	return c.Find("leads", func(node api.NodeStatus) bool { return node.Members[0].Leader })
}

// follower returns a healthy voter that does not lead, and is none of the named.
func (c *cluster) follower(but ...string) api.NodeStatus {
	c.T.Helper()
	return c.Find("follows", func(node api.NodeStatus) bool {
		member := node.Members[0]
		return member.Health == "healthy" && !member.Leader && !member.Learner && !slices.Contains(but, node.Name)
	})
}

func (c *cluster) awaitMember(name, state string) {
	c.T.Helper()
	c.Find("is called "+name+" and is "+state, func(node api.NodeStatus) bool { return node.Name == name && node.Members[0].State == state })
}

func (c *cluster) awaitHealth(want api.Health) {
	c.T.Helper()
	harness.Eventually(c.T, func() error {
		if health := c.Status().Health; health != want {
			return fmt.Errorf("%s is %s, want %s", c.Name, health, want)
		}
		return nil
	})
}

// dataFolder returns etcd's data directory, whether or not it exists.
func (c *cluster) dataFolder(node api.NodeStatus) string {
	c.T.Helper()
	found, err := filepath.Glob(filepath.Join(node.Folder, "members", "*", "volumes", "data"))
	harness.Must(c.T, err)
	harness.Equal(c.Home, "data volumes of "+node.Name, len(found), 1)
	return filepath.Join(found[0], "etcd")
}

// loseData kills a member, and removes its data before its supervisor can start it again.
func (c *cluster) loseData(node api.NodeStatus) {
	c.T.Helper()
	c.T.Logf("removing the data of %s", node.Name)
	c.KillAnd(node, func() { harness.Must(c.T, os.RemoveAll(c.dataFolder(node))) })
}

// A setting that every release knows, and one that each refuses to start with.
const (
	setting = "snapshot-count"

	refusedSetting, refusedValue = "heartbeat-interval", "900"
	// refusal is etcd's reason.
	refusal = "should be at least as 5 times as"
)

// memberChange matches the progress line that begins an action, and gives the node.
func memberChange(action string) string { return `step \d+ of \d+: ` + action + ` (main-\d+) \(` }

// memberChanged matches the progress line that ends an action, and gives the node.
func memberChanged(action string) string { return `step \d+ of \d+: ` + action + ` (main-\d+), done` }
