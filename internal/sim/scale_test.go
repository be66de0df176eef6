package sim

import (
	"fmt"
	"testing"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/plan"
)

// settled returns a stream cluster at rest, made directly because simulating thousands of nodes
// would take far longer than planning for them. Each broker shares partitions with its neighbours,
// which are in the other two zones.
func settled(tb testing.TB, brokers int, parallel api.Share) (model.Record, model.Facts) {
	spec := api.Spec{Kind: "stream", Version: "1.0.0", Update: api.Update{MaxParallel: parallel}, Pools: map[string]api.Pool{
		"control": {Count: 3, Roles: []string{controller}},
		"data":    {Count: brokers, Roles: []string{broker}, Zones: []string{"a", "b", "c"}},
	}}
	proposal, err := plan.Propose(Stream{}, model.Record{Cluster: model.Cluster{Name: "c"}}, model.Facts{}, file(spec))
	if err != nil {
		tb.Fatal(err)
	}
	target := proposal.Target
	goal, _ := Stream{}.Goal(&model.View{Target: target}, model.Pass{Nodes: target.Nodes})
	state := model.State{
		Machines: map[string]model.Machine{}, Members: map[model.MemberID]model.MemberMarks{}, Bootstrapped: true, Trust: target.Trust,
	}
	seats := map[string]map[model.MemberID]model.Seat{controller: {}, broker: {}}
	facts := model.Facts{Machines: map[string]model.MachineFacts{}, Members: map[model.MemberID]model.MemberFacts{}}
	for i, member := range goal.Members {
		node, digests := target.Nodes[i], member.Bundle.Digests()
		state.Founders = append(state.Founders, member.ID)
		state.Machines[node.Name] = model.Machine{Node: node, Created: true}.Through(target.Providers)
		state.Members[member.ID] = model.MemberMarks{HadData: true, Joined: true, Given: digests.Restart}
		facts.Machines[node.Name] = model.MachineFacts{Reachable: true}
		facts.Members[member.ID] = model.MemberFacts{Health: model.Healthy, Process: model.Process{
			State: model.ProcessRunning, HasData: true, Staged: digests.Whole, Restart: digests.Restart, Live: digests.Live, BundleVersion: spec.Version,
		}}
		seats[member.Roles[0]][member.ID] = model.Seated
		if i >= 5 {
			replicas := []model.MemberID{goal.Members[i-2].ID, goal.Members[i-1].ID, member.ID}
			facts.Guards = append(facts.Guards, model.Guard{Name: "topic orders", Members: replicas, Need: minInSync})
		}
	}
	facts.Groups = map[string]model.Group{controller: {Seats: seats[controller]}, broker: {Seats: seats[broker]}}
	return model.Record{Cluster: model.Cluster{Name: "c", Lifecycle: api.Ready, Target: target, Converged: &target, State: state}}, facts
}

func planRestart(tb testing.TB, record model.Record, facts model.Facts) api.ClusterPlan {
	proposal, err := plan.Propose(Stream{}, record, facts, command(api.VerbRestart, ""))
	if err != nil {
		tb.Fatal(err)
	}
	return proposal.Plan
}

func TestBrokersRollRackByRack(t *testing.T) {
	for parallel, want := range map[api.Share]int{"": 4, "1": 60, "10%": 13} {
		c := New(1, Stream{}, controller)
		trial := trial{T: t}
		trial.succeed(c, file(api.Spec{
			Kind: "stream", Version: "1.0.0", Config: map[string]string{"topic.orders": "3"}, Update: api.Update{MaxParallel: parallel, Settle: "0s"},
			Pools: map[string]api.Pool{
				"control": {Count: 1, Roles: []string{controller}},
				"data":    {Count: 60, Roles: []string{broker}, Zones: []string{"a", "b", "c"}},
			},
		}))
		c.Calm()
		batches := map[int]bool{}
		for _, step := range trial.succeed(c, command(api.VerbRestart, "")).Steps {
			if step.Action == "restart" && step.Node != "control-1" {
				batches[step.Batch] = true
			}
		}
		if len(batches) != want || len(c.Violations()) > 0 {
			t.Errorf("maxParallel %q: %d batches, want %d; violations: %v", parallel, len(batches), want, c.Violations())
		}
	}
}

// BenchmarkPlanRestart plans for 500 and 5,000 nodes by turns, and reports the ratio.
func BenchmarkPlanRestart(b *testing.B) {
	sizes := []int{500, api.MaxNodes}
	var records [2]model.Record
	var facts [2]model.Facts
	var spent [2]time.Duration
	for i, nodes := range sizes {
		records[i], facts[i] = settled(b, nodes-3, "10%")
	}
	for b.Loop() {
		for i, nodes := range sizes {
			start := time.Now()
			if steps := len(planRestart(b, records[i], facts[i]).Steps); steps != 2*nodes {
				b.Fatalf("%d steps for %d nodes", steps, nodes)
			}
			spent[i] += time.Since(start)
		}
	}
	for i, nodes := range sizes {
		b.ReportMetric(spent[i].Seconds()*1000/float64(b.N), fmt.Sprintf("ms/%d-nodes", nodes))
	}
	b.ReportMetric(float64(spent[1])/float64(spent[0]), "ratio")
	b.ReportMetric(15, "ratio-allowed")
}
