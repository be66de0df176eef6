package kubernetes

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/driver/kubernetes/node"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/plan"
)

// A rig takes a cluster through the real planner, within each plan's grant, in a world where steps just work.
type rig struct {
	t      *testing.T
	spec   api.Spec
	record model.Record
	facts  model.Facts
	// bundles are what each member runs, and done the steps since the last plan.
	bundles map[model.MemberID]model.Bundle
	done    []model.Step
	// until, if set, ends a run before the first batch with a step that it picks.
	until func(model.Step) bool
}

func pool(count int, roles ...string) api.Pool {
	return api.Pool{Count: count, Roles: roles, Provider: api.SandboxProvider}
}

func specOf(version string, control, workers int) api.Spec {
	spec := api.Spec{Kind: "kubernetes", Version: version, Config: map[string]string{}, Kubernetes: &api.Kubernetes{},
		Pools: map[string]api.Pool{"control": pool(control, node.ControlPlane)}}
	if workers > 0 {
		spec.Pools["work"] = pool(workers, node.Worker)
	}
	return spec
}

func balance(spec *api.Spec, port int) {
	spec.Pools["edge"] = pool(1, api.BalancerRole)
	spec.Balancers = map[string]api.Balancer{"api": {Pool: "edge", Port: port, Target: api.BalancerTarget{Name: apiTarget}}}
}

func newRig(t *testing.T, spec api.Spec) *rig {
	return &rig{
		t: t, spec: spec, record: model.Record{Cluster: model.Cluster{ID: "c1", Name: "apps"}}, bundles: map[model.MemberID]model.Bundle{},
		facts: model.Facts{Machines: map[string]model.MachineFacts{}, Members: map[model.MemberID]model.MemberFacts{}, Groups: map[string]model.Group{}},
	}
}

func created(t *testing.T, spec api.Spec) *rig {
	t.Helper()
	r := newRig(t, spec)
	r.apply()
	return r
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v %v", err, api.AsError(err).Problems)
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s:\n got %v\nwant %v", what, got, want)
	}
}

func (r *rig) view() *model.View {
	cluster := r.record.Cluster
	return &model.View{ID: cluster.ID, Name: cluster.Name, Target: cluster.Target, State: cluster.State, Facts: r.facts}
}

func (r *rig) file() plan.Ask {
	spec := model.Clone(r.spec)
	return plan.Ask{File: &spec, Providers: map[string]api.Provider{api.SandboxProvider: {Kind: api.SandboxProvider}}}
}

// refusal returns why the spec cannot be planned.
func (r *rig) refusal() string {
	r.t.Helper()
	_, err := plan.Propose(New(), r.record, r.facts, r.file())
	if !api.HasCode(err, api.CodeInvalid) {
		r.t.Fatalf("the plan gave %v, want a refusal", err)
	}
	return fmt.Sprint(err, api.AsError(err).Problems)
}

func (r *rig) apply() api.ClusterPlan {
	r.t.Helper()
	return r.ask(r.file())
}

func (r *rig) command(verb api.Verb, node string) api.ClusterPlan {
	r.t.Helper()
	return r.ask(plan.Ask{Command: &api.Command{Verb: verb, Node: node}})
}

func (r *rig) ask(ask plan.Ask) api.ClusterPlan {
	r.t.Helper()
	proposal, err := plan.Propose(New(), r.record, r.facts, ask)
	must(r.t, err)
	r.record, _, err = plan.Accept(r.record, proposal, "op", time.Time{})
	must(r.t, err)
	if r.done = nil; r.record.Operation != nil {
		r.run()
	}
	return proposal.Plan
}

func (r *rig) run() {
	r.t.Helper()
	view := r.view()
	defer func() { r.record.Cluster.State, r.until = view.State, nil }()
	for range 2000 {
		plan.Learn(view)
		decision, err := plan.Next(New(), view, &r.record.Operation.Grant)
		must(r.t, err)
		switch {
		case decision.Done():
			plan.Reach(&r.record, time.Time{})
			r.record.Operation = nil
			return
		case len(decision.Steps) == 0:
			r.t.Fatalf("after %s it waits: %+v", r.story(), decision.Waits)
		}
		for _, step := range decision.Steps {
			plan.Intend(view, step)
		}
		if r.until != nil && slices.ContainsFunc(decision.Steps, r.until) {
			return
		}
		for _, step := range decision.Steps {
			r.do(view, decision.Goal, step)
		}
		plan.Tidy(&view.State)
	}
	r.t.Fatal("it does not come to an end")
}

func (r *rig) do(view *model.View, goal *model.Goal, step model.Step) {
	r.t.Helper()
	r.done = append(r.done, step)
	location := model.Location{
		Address: fmt.Sprintf("192.0.2.%d", view.State.Machines[step.Node].Node.Ordinal), Folder: "/var/lib/drover", Traits: model.Traits{Root: true},
	}
	switch group := r.group(step.Role); step.Action {
	case model.CreateMachine:
		r.facts.Machines[step.Node] = model.MachineFacts{Reachable: true}
	case model.DeleteMachine:
		maps.DeleteFunc(r.facts.Members, func(id model.MemberID, _ model.MemberFacts) bool { return id.Node() == step.Node })
	case model.Admit:
		group.Seats[step.Member] = model.Learner
	case model.Promote:
		group.Seats[step.Member] = model.Seated
	case model.Leave:
		delete(group.Seats, step.Member)
	default:
		if at := slices.IndexFunc(goal.Members, func(m model.Member) bool { return m.ID == step.Member }); at >= 0 {
			r.doOnMember(view, step, goal.Members[at].Bundle)
		}
	}
	plan.Complete(view, goal, step, location)
}

func (r *rig) group(role string) model.Group {
	if _, known := r.facts.Groups[role]; !known && role != "" {
		r.facts.Groups[role] = model.Group{Seats: map[model.MemberID]model.Seat{}}
	}
	return r.facts.Groups[role]
}

func (r *rig) doOnMember(view *model.View, step model.Step, bundle model.Bundle) {
	r.t.Helper()
	id, digests := step.Member, bundle.Digests()
	facts := r.facts.Members[id]
	switch process := &facts.Process; step.Action {
	case model.Stage:
		process.Staged = digests.Whole
	case model.Start, model.Restart:
		_, err := New().Boot(view, id)
		must(r.t, err)
		if !step.AsIs {
			process.Live, r.bundles[id] = digests.Live, bundle
		}
		process.State, process.HasData, process.Restart, process.BundleVersion = model.ProcessRunning, true, step.Digest, step.Version
		facts.Health, facts.Version = model.Healthy, step.Version
		if id.Name() == node.Kubelet || id.Name() == "etcd" && slices.Contains(view.State.Founders, id) {
			r.group(id.Name()).Seats[id] = model.Seated
		}
	case model.Reload:
		running := r.bundles[id]
		process.Live, running.Live = digests.Live, bundle.Live
		r.bundles[id] = running
	case model.Stop:
		process.State, facts.Health = model.ProcessStopped, model.HealthUnknown
	case model.SetAside:
		facts = model.MemberFacts{Process: model.Process{State: model.ProcessAbsent, Staged: process.Staged}}
	default:
		facts.Cordoned, facts.Drained, facts.Empty = step.Action == model.Drain, step.Action == model.Drain, step.Final
	}
	r.facts.Members[id] = facts
	r.checkSkew()
}

// checkSkew fails if anything of Kubernetes runs ahead of the oldest API server, or API servers are two minors apart.
func (r *rig) checkSkew() {
	r.t.Helper()
	for server, oldest := range r.facts.Members {
		if server.Name() != apiServer || oldest.Health != model.Healthy {
			continue
		}
		for id, facts := range r.facts.Members {
			mine, limit := parseVersion(facts.Version), parseVersion(oldest.Version)
			follows := slices.Contains([]string{controllerManager, scheduler, node.Kubelet, node.KubeProxy}, id.Name())
			if facts.Health == model.Healthy && (follows && mine.Minor > limit.Minor || id.Name() == apiServer && mine.Minor > limit.Minor+1) {
				r.t.Fatalf("%s runs %s while %s runs %s", id, mine, server, limit)
			}
		}
	}
}

// story tells the steps with any of the actions, or else all. Steps of one kind in a row are told once, with their number.
func (r *rig) story(actions ...model.Action) string {
	var lines []string
	var counts []int
	for _, step := range r.done {
		if len(actions) > 0 && !slices.Contains(actions, step.Action) {
			continue
		}
		what := step.Member.Name() + step.Resource.Kind
		if step.Action == model.CreateMachine || step.Action == model.DeleteMachine {
			what = step.Node
		}
		line := strings.TrimSpace(fmt.Sprintf("%s %s", step.Action, what))
		if step.Version != "" && parseVersion(step.Version).Minor >= oldestMinor {
			line += "@" + step.Version
		}
		if len(lines) == 0 || lines[len(lines)-1] != line {
			lines, counts = append(lines, line), append(counts, 0)
		}
		counts[len(counts)-1]++
	}
	for i, count := range counts {
		if count > 1 {
			lines[i] += fmt.Sprintf(" x%d", count)
		}
	}
	return strings.Join(lines, ", ")
}

func ensures(kind string) func(model.Step) bool {
	return func(step model.Step) bool { return step.Action == model.EnsureResource && step.Resource.Kind == kind }
}

func risks(p api.ClusterPlan) string { return fmt.Sprint(p.Risks) }

func (r *rig) flag(id model.MemberID, name string) string {
	for _, word := range r.bundles[id].Run.Command {
		if value, found := strings.CutPrefix(word, "--"+name+"="); found {
			return value
		}
	}
	return ""
}

// presents reports whether every API server's certificate has the name.
func (r *rig) presents(name string) bool {
	for id, facts := range r.facts.Members {
		if id.Name() == apiServer && facts.Health == model.Healthy && !slices.Contains(r.bundles[id].Live[0].Certificate.Names, name) {
			return false
		}
	}
	return true
}

func (r *rig) published() string { return publishedEndpoint(r.view()).address }
