package plan

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

// stack is a kind whose nodes run a runtime, a worker that needs it, and a resolver that needs a permit.
type stack struct{ inPlace bool }

func (stack) Complete(spec api.Spec) (api.Spec, []api.Problem) { return spec, nil }

func (s stack) Goal(view *model.View, pass model.Pass) (model.Goal, error) {
	goal := model.Goal{
		Roles: []model.Role{
			{Name: "runtime", Needs: &model.Needs{}},
			{Name: "worker", DrainToRestart: true, DrainToRemove: true, Registers: true, Keep: 1, Needs: &model.Needs{Roles: []string{"runtime"}}},
			{Name: "resolver", Needs: &model.Needs{Resources: []string{"permit"}}},
		},
		Resources: []model.Resource{{ID: "permit", Digest: "1", Phase: model.Before}},
	}
	for _, node := range pass.Nodes {
		for _, role := range goal.Roles {
			member := model.Member{ID: model.NewMemberID(node.Name, role.Name), Roles: []string{role.Name}, Memory: 10}
			if role.Name == "worker" {
				member.InPlace = s.inPlace
				member.Bundle = model.Bundle{Version: view.Target.Spec.Version, Run: model.Run{Listen: []string{"host:10250"}, Root: true}}
			}
			goal.Members = append(goal.Members, member)
		}
	}
	return goal, nil
}

// A rig is a cluster on which each plan is taken to have run.
type rig struct {
	*testing.T
	rules  model.Rules
	record model.Record
	facts  model.Facts
}

func newRig(t *testing.T, rules model.Rules) *rig {
	return &rig{T: t, rules: rules, record: model.Record{Cluster: model.Cluster{ID: "id", Name: "c"}}}
}

func (r *rig) run(ask Ask) Proposal {
	r.Helper()
	proposal, err := Propose(r.rules, r.record, r.facts, ask)
	if err != nil {
		r.Fatal(err)
	}
	if r.record, _, err = Accept(r.record, proposal, "op", time.Time{}); err != nil {
		r.Fatal(err)
	}
	prospect, err := Forecast(r.rules, viewOf(r.record.Cluster, r.facts))
	if err != nil || prospect.stuck != "" {
		r.Fatal(err, prospect.stuck)
	}
	r.record.Cluster.State, r.facts = prospect.end.State, prospect.end.Facts
	Reach(&r.record, time.Time{})
	r.record.Operation = nil
	return proposal
}

func (r *rig) expect(proposal Proposal, want string) {
	r.Helper()
	var got []string
	for _, step := range proposal.Plan.Steps {
		if step.Action != string(model.Stage) {
			got = append(got, step.Action+" "+step.Member+step.Resource)
		}
	}
	if text := strings.Join(got, ", "); text != want {
		r.Errorf("steps: %s\nwant:  %s", text, want)
	}
}

func (r *rig) observe(id model.MemberID, edit func(*model.MemberFacts)) {
	facts := r.facts.Members[id]
	edit(&facts)
	r.facts.Members[id] = facts
}

func nodes(version string, count int) Ask { return Ask{File: specOf(version, api.Pool{Count: count})} }

func TestMembersStartAfterWhatTheyNeed(t *testing.T) {
	r := newRig(t, stack{})
	r.expect(r.run(nodes("1.0.0", 1)), "create , start runtime, start worker, ensure permit, start resolver")
	r.run(Ask{Command: &api.Command{Verb: api.VerbStop}})
	r.expect(r.run(Ask{Command: &api.Command{Verb: api.VerbStart}}), "start runtime, start resolver, start worker")
}

func TestARestartInPlaceNeedsNoDrainAndNoConsent(t *testing.T) {
	for inPlace, want := range map[bool]string{true: "restart worker", false: "drain worker, restart worker, resume worker"} {
		r := newRig(t, stack{inPlace})
		r.run(nodes("1.0.0", 1))
		upgrade := r.run(nodes("1.0.1", 1))
		r.expect(upgrade, want)
		if slices.Contains(upgrade.Plan.Risks, api.RiskOutage) == inPlace {
			t.Errorf("in place: %v, risks: %v", inPlace, upgrade.Plan.Risks)
		}
	}
}

func TestANodeIsDrainedBeforeAnythingOnItStops(t *testing.T) {
	r := newRig(t, stack{inPlace: true})
	r.run(nodes("1.0.0", 2))
	r.expect(r.run(Ask{Command: &api.Command{Verb: api.VerbNodeOut, Node: "main-2.invalid"}}), "drain worker, stop resolver, stop worker, stop runtime")
	r.run(Ask{Command: &api.Command{Verb: api.VerbNodeIn, Node: "main-2"}})
	r.expect(r.run(nodes("1.0.0", 1)), "drain worker, stop resolver, stop worker, leave worker, stop runtime, delete ")
}

func TestAPlanSaysWhatDrainsDiscard(t *testing.T) {
	r := newRig(t, stack{})
	r.run(nodes("1.0.0", 5))
	for _, node := range r.record.Cluster.Target.Nodes {
		r.observe(model.NewMemberID(node.Name, "worker"), func(f *model.MemberFacts) { f.Scratch = "the cache" })
	}
	warnings := r.run(nodes("1.0.1", 5)).Plan.Warnings
	if len(warnings) != 4 || warnings[0] != "the drain of main-1 discards the cache" || warnings[3] != "draining 2 more nodes discards such data too" {
		t.Errorf("the warnings are %q", warnings)
	}
}

func TestALastCopyNeedsConsentAndAnObstacleIsNamed(t *testing.T) {
	r := newRig(t, stack{})
	r.run(nodes("1.0.0", 2))
	before, facts := r.record, cloneFacts(r.facts)
	r.observe("main-2/worker", func(f *model.MemberFacts) { f.LastCopy, f.Obstacle = "the volume db", "the budget web allows nothing" })
	proposal, err := Propose(r.rules, r.record, r.facts, nodes("1.0.0", 1))
	if err != nil {
		t.Fatal(err)
	}
	wantReasons := []api.RiskReason{{Risk: api.RiskDataLoss, Reason: "give up the data of main-2: the volume db"}}
	if !slices.Equal(proposal.Plan.Reasons, wantReasons) || !slices.Contains(proposal.Plan.Warnings, "the drain of main-2 will wait: the budget web allows nothing") {
		t.Errorf("reasons %v, warnings %v", proposal.Plan.Reasons, proposal.Plan.Warnings)
	}

	// A volume that appears after the plan was approved stops the removal.
	harmless, _ := Propose(r.rules, before, facts, nodes("1.0.0", 1))
	record, _, _ := Accept(before, harmless, "op", time.Time{})
	view := viewOf(record.Cluster, r.facts)
	decision, err := Next(r.rules, &view, &record.Operation.Grant)
	if err != nil || len(decision.Steps) > 0 || !strings.Contains(decision.Waits[0].Remedy, "--allow data-loss:c") {
		t.Errorf("steps %v, waits %v, error %v", decision.Steps, decision.Waits, err)
	}
}

func onHosts(pools map[string]api.Pool, hosts ...api.Host) Ask {
	return Ask{
		File:      &api.Spec{Kind: "stack", Version: "1.0.0", Pools: pools},
		Providers: map[string]api.Provider{"rack": api.Provider{Kind: api.SSHProvider}.WithHosts(hosts...)},
	}
}

func TestPoolsChooseHostsThatNobodyElseNeeds(t *testing.T) {
	fast := map[string]string{"disk": "nvme"}
	ask := onHosts(map[string]api.Pool{"any": {Count: 1, Provider: "rack"}, "fast": {Count: 1, Provider: "rack", Hosts: fast}},
		api.Host{Address: "Theirs:22", Labels: fast}, api.Host{Address: "quick", Labels: fast}, api.Host{Address: "slow"})
	ask.Taken = map[string]string{"theirs": "other"}
	r := newRig(t, stack{})
	proposal := r.run(ask)
	if steps := proposal.Plan.Steps; steps[0].Host != "slow" || steps[1].Host != "quick" {
		t.Errorf("%+v", steps[:2])
	}
	demand := proposal.Demands[0]
	if !slices.Equal(demand.Ports, []int{10250}) || demand.Memory != 30 || !demand.Root || len(demand.Machine.Provider.AllHosts()) != 1 {
		t.Errorf("%+v", demand)
	}
	ask.File.Pools["fast"] = api.Pool{Count: 2, Provider: "rack", Hosts: fast}
	if _, err := Propose(r.rules, r.record, r.facts, ask); err == nil || !strings.Contains(err.Error(), "only 1 for it, as others belong to the cluster other") {
		t.Errorf("got %v", err)
	}
}

func TestANewLoginReachesTheMachinesAndShowsNoSecret(t *testing.T) {
	r := newRig(t, stack{})
	ask := onHosts(map[string]api.Pool{"main": {Count: 1, Provider: "rack"}}, api.Host{Address: "one"})
	r.run(ask)
	rack := ask.Providers["rack"]
	rack.Key = &api.Secret{Ref: "new-key"}
	ask.Providers["rack"] = rack
	changed := r.run(ask).Plan
	if want := []api.Change{{Path: "providers.rack", To: "new settings"}}; !slices.Equal(changed.Changes, want) || len(changed.Steps) > 0 {
		t.Errorf("%+v", changed)
	}
	if key := r.record.Cluster.State.Machines["main-1"].Provider.Key; key == nil || key.Ref != "new-key" {
		t.Errorf("the machine is reached with %v", key)
	}
}

func TestASlotIsGivenAgainOnlyOnceItsNodeHasGone(t *testing.T) {
	r := newRig(t, stack{})
	r.run(nodes("1.0.0", 2))
	var slots []int
	for _, node := range []string{"main-1", "main-2"} {
		target := r.run(Ask{Command: &api.Command{Verb: api.VerbReplace, Node: node}}).Target
		slots = append(slots, target.Nodes[1].Slot)
	}
	if !slices.Equal(slots, []int{3, 1}) {
		t.Errorf("slots %v, want 3 and 1", slots)
	}
}

func TestRetiringTheLastAddressIsAnOutageUnlessABalancerStands(t *testing.T) {
	spec := specOf("1.0.0", api.Pool{Count: 1})
	spec.Pools["edge"] = api.Pool{Count: 1, Roles: []string{api.BalancerRole}}
	spec.Balancers = map[string]api.Balancer{"api": {Pool: "edge", Port: 1, Target: api.BalancerTarget{Name: "api"}}}
	r := newRig(t, plain{})
	r.run(Ask{File: spec})
	replaced := r.run(Ask{Command: &api.Command{Verb: api.VerbReplace, Node: "edge-1"}, Published: [][]string{{"edge-1"}}}).Plan
	if len(replaced.Risks) > 0 || len(replaced.Warnings) != 1 {
		t.Errorf("replacing the balancer: risks %v, warnings %v", replaced.Risks, replaced.Warnings)
	}
	bare := *spec
	bare.Balancers = nil
	if dropped := r.run(Ask{File: &bare, Published: [][]string{{"edge-2"}}}).Plan; !slices.Equal(dropped.Risks, []api.Risk{api.RiskOutage}) {
		t.Errorf("dropping the balancer: risks %v", dropped.Risks)
	}
}
