//go:build e2e

package harness

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/drover/drover/api"
)

// A Cluster is the only one of a manifest that has its name. Tests edit Spec and apply it.
type Cluster struct {
	*Home
	Name string
	Spec api.Spec
	// Spontaneous, if set, picks the planned steps that the software may finish by itself before their turn.
	Spontaneous func(api.Step) bool
}

// An Outcome is the JSON answer of a command that changes clusters.
type Outcome struct {
	Plan       api.Plan
	Operations []api.Operation
	LeftBehind []api.Status
	Error      *api.Error
}

// Manifest writes a manifest, and returns its path from Root.
func (h *Home) Manifest(name string, clusters map[string]api.Spec) string {
	h.T.Helper()
	text, err := json.MarshalIndent(api.Manifest{APIVersion: api.Version, Name: name, Providers: h.Providers, Clusters: clusters}, "", "  ")
	Must(h.T, err)
	h.Write(name+".json", text)
	return name + ".json"
}

// Fetch puts a spec's software into the cache, and returns it.
func (h *Home) Fetch(spec api.Spec) []api.Artifact {
	h.T.Helper()
	defer func(usual time.Duration) { h.Patience = usual }(h.Patience)
	h.Patience = FetchPatience
	file := h.Manifest("software", map[string]api.Spec{"software": spec})
	return JSON[struct{ Artifacts []api.Artifact }](h, "artifact", "fetch", "-f", file).Artifacts
}

// File writes the manifest as Spec now is, and returns its path from Root.
func (c *Cluster) File() string {
	c.T.Helper()
	return c.Manifest(c.Name, map[string]api.Spec{c.Name: c.Spec})
}

// Applying returns the arguments that apply Spec.
func (c *Cluster) Applying(flags ...string) []string {
	c.T.Helper()
	return append([]string{"apply", "-f", c.File(), "--yes"}, flags...)
}

// Apply applies Spec, which must succeed.
func (c *Cluster) Apply(flags ...string) Result {
	c.T.Helper()
	return c.Run(c.Applying(flags...)...)
}

// Doing returns the arguments of a command such as "node out" on the cluster.
func (c *Cluster) Doing(command string, args ...string) []string {
	return slices.Concat(strings.Fields(command), []string{c.Name}, args, []string{"--yes"})
}

// Do runs a command on the cluster, which must succeed.
func (c *Cluster) Do(command string, args ...string) Result {
	c.T.Helper()
	return c.Run(c.Doing(command, args...)...)
}

// Set gives a setting of the software a value in Spec.
func (c *Cluster) Set(name, value string) {
	config := map[string]string{}
	maps.Copy(config, c.Spec.Config)
	config[name] = value
	c.Spec.Config = config
}

// Resize sets a pool's count in Spec.
func (c *Cluster) Resize(pool string, count int) {
	resized := c.Spec.Pools[pool]
	resized.Count = count
	c.Spec.Pools[pool] = resized
}

// Plan returns the plan of Spec.
func (c *Cluster) Plan() api.ClusterPlan {
	c.T.Helper()
	return JSON[api.Plan](c.Home, "plan", "-f", c.File()).Clusters[0]
}

// Status returns the live state.
func (c *Cluster) Status() api.Status {
	c.T.Helper()
	return JSON[api.Status](c.Home, "status", c.Name)
}

// Env returns the settings of a client.
func (c *Cluster) Env() map[string]string {
	c.T.Helper()
	return JSON[map[string]string](c.Home, "env", c.Name)
}

// Operations returns the cluster's, newest first.
func (c *Cluster) Operations() []api.Operation {
	c.T.Helper()
	all := JSON[struct{ Operations []api.Operation }](c.Home, "operation", "list").Operations
	return slices.DeleteFunc(all, func(operation api.Operation) bool { return operation.Cluster != c.Name })
}

// Steps returns those that an operation has begun, in order.
func (c *Cluster) Steps(operation string) []api.Progress {
	c.T.Helper()
	var steps []api.Progress
	for _, event := range JSON[struct{ Events []api.Event }](c.Home, "events", c.Name).Events {
		if event.Operation == operation && event.Type == api.EventStepStarted {
			steps = append(steps, *event.Step)
		}
	}
	return steps
}

// Node returns a node's live state.
func (c *Cluster) Node(name string) api.NodeStatus {
	c.T.Helper()
	return c.Find("is called "+name, func(node api.NodeStatus) bool { return node.Name == name })
}

// Find returns the first node that matches, and waits if there is none yet.
func (c *Cluster) Find(what string, matches func(api.NodeStatus) bool) (found api.NodeStatus) {
	c.T.Helper()
	Eventually(c.T, func() error {
		nodes := c.Status().Nodes
		at := slices.IndexFunc(nodes, func(node api.NodeStatus) bool { return len(node.Members) > 0 && matches(node) })
		if at < 0 {
			return fmt.Errorf("no node of %s %s", c.Name, what)
		}
		found = nodes[at]
		return nil
	})
	return found
}

// PIDs returns, by node, the process of its first member, if that runs.
func (c *Cluster) PIDs() map[string]int {
	c.T.Helper()
	pids := map[string]int{}
	for _, node := range c.Status().Nodes {
		if len(node.Members) > 0 && node.Members[0].PID != 0 {
			pids[node.Name] = node.Members[0].PID
		}
	}
	return pids
}
