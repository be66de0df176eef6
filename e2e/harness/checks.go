//go:build e2e

package harness

import (
	"fmt"
	"maps"
	"slices"

	"github.com/drover/drover/api"
)

// Equal fails unless got is want.
func Equal[Value comparable](h *Home, what string, got, want Value) {
	h.T.Helper()
	if got != want {
		h.T.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

// RequireAtRest fails unless the cluster is ready and healthy on Spec's nodes and version, with
// no work unfinished and nothing left over.
func (c *Cluster) RequireAtRest() api.Status {
	c.T.Helper()
	status := c.Status()
	Equal(c.Home, "state", status.State, api.Ready)
	Equal(c.Home, "health", status.Health, api.Healthy)
	Equal(c.Home, "unfinished operation", status.Operation, nil)
	have, want := map[string]int{}, map[string]int{}
	for name, pool := range c.Spec.Pools {
		want[name] = pool.Count
	}
	for _, node := range status.Nodes {
		have[node.Pool]++
		Equal(c.Home, "config of "+node.Name, node.Config, "in-sync")
		for _, member := range node.Members {
			Equal(c.Home, "health of "+node.Name, member.Health, "healthy")
			Equal(c.Home, "version of "+node.Name, member.Version, c.Spec.Version)
		}
	}
	if !maps.Equal(have, want) {
		c.T.Fatalf("the pools have %v nodes, want %v", have, want)
	}
	c.RequireNoStrays()
	return status
}

// RequireNothingToDo fails unless applying Spec plans nothing, records no operation and restarts nobody.
func (c *Cluster) RequireNothingToDo() {
	c.T.Helper()
	pids, operations := c.PIDs(), len(c.Operations())
	plan := JSON[Outcome](c.Home, c.Applying()...).Plan.Clusters[0]
	if plan.Action != api.PlanNone || len(plan.Steps) > 0 {
		c.T.Fatalf("a second apply has work to do: %+v", plan)
	}
	Equal(c.Home, "operations after a second apply", len(c.Operations()), operations)
	c.RequireUntouched(pids)
}

// RequireUntouched fails unless each of the nodes still runs the same process.
func (c *Cluster) RequireUntouched(pids map[string]int) {
	c.T.Helper()
	now := c.PIDs()
	for node, pid := range pids {
		Equal(c.Home, "the process of "+node+", which must not restart", now[node], pid)
	}
}

// RequireRestarted fails unless each of the nodes runs another process.
func (c *Cluster) RequireRestarted(pids map[string]int) {
	c.T.Helper()
	now := c.PIDs()
	for node, pid := range pids {
		if now[node] == pid || now[node] == 0 {
			c.T.Fatalf("%s ran process %d and runs %d, so it has not restarted", node, pid, now[node])
		}
	}
}

// AsPlanned runs a change that must succeed, and fails unless it takes the steps of its plan,
// batch after batch.
func (c *Cluster) AsPlanned(args ...string) api.ClusterPlan {
	c.T.Helper()
	var outcome Outcome
	c.Run(append(args, "-o", "json")...).Decode(&outcome)
	plan := outcome.Plan.Clusters[0]
	Equal(c.Home, "operations", len(outcome.Operations), 1)
	if err := c.follows(plan.Steps, c.Steps(outcome.Operations[0].ID)); err != nil {
		c.T.Errorf("what ran is not what the plan showed: %v", err)
	}
	return plan
}

func (c *Cluster) follows(shown []api.Step, ran []api.Progress) error {
	for len(shown) > 0 {
		size := 1
		for size < len(shown) && shown[size].Batch == shown[0].Batch {
			size++
		}
		batch := slices.Clone(shown[:size])
		for shown = shown[size:]; len(ran) > 0; ran = ran[1:] {
			at := slices.IndexFunc(batch, func(step api.Step) bool {
				return step.Action == ran[0].Action && step.Node == ran[0].Node && step.Resource == ran[0].Resource
			})
			if at < 0 {
				break
			}
			batch = slices.Delete(batch, at, at+1)
		}
		for _, step := range batch {
			if c.Spontaneous == nil || !c.Spontaneous(step) {
				return fmt.Errorf("%+v did not run in its turn; next came %+v", step, ran[:min(len(ran), 1)])
			}
		}
	}
	if len(ran) > 0 {
		return fmt.Errorf("%+v was not planned", ran[0])
	}
	return nil
}

// Launches returns the nodes that an operation started or restarted, in order.
func (c *Cluster) Launches(operation string) []string {
	c.T.Helper()
	var nodes []string
	for _, step := range c.Steps(operation) {
		if step.Action == "start" || step.Action == "restart" {
			nodes = append(nodes, step.Node)
		}
	}
	return nodes
}

// Except returns the processes of all nodes but the named.
func Except(pids map[string]int, nodes ...string) map[string]int {
	rest := maps.Clone(pids)
	for _, node := range nodes {
		delete(rest, node)
	}
	return rest
}
