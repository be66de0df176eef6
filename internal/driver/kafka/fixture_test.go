package kafka

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/plan"
)

// separate has controllers 1 to 3, and brokers from 4 on in three zones.
func separate(brokers int) api.Spec {
	return api.Spec{Kind: "kafka", Version: "4.2.2", Pools: map[string]api.Pool{
		"control": {Count: 3, Roles: []string{Controller}},
		"data":    {Count: brokers, Roles: []string{Broker}, Zones: []string{"a", "b", "c"}},
	}}
}

func combined(count int) api.Spec {
	return api.Spec{Kind: "kafka", Version: "4.2.2", Pools: map[string]api.Pool{"main": {Count: count}}}
}

func editPool(spec api.Spec, name string, edit func(*api.Pool)) api.Spec {
	spec = model.Clone(spec)
	pool := spec.Pools[name]
	edit(&pool)
	spec.Pools[name] = pool
	return spec
}

func withVolumes(spec api.Spec, names ...string) api.Spec {
	return editPool(spec, "data", func(pool *api.Pool) {
		pool.Volumes = map[string]api.Volume{}
		for _, name := range names {
			pool.Volumes[name] = api.Volume{}
		}
	})
}

// A paper cluster is one on which every step succeeds.
type paper struct {
	t      *testing.T
	record model.Record
	facts  model.Facts
	layout *layout
	// told holds the controllers that each member was last started with.
	told map[model.MemberID]string
	// turns counts the steps of each drain, since a real one outlasts other work.
	turns map[model.MemberID]int
}

func newPaper(t *testing.T, spec api.Spec) *paper {
	t.Helper()
	p := blankPaper(t)
	p.reach(file(spec))
	return p
}

func blankPaper(t *testing.T) *paper {
	p := &paper{t: t, record: model.Record{Cluster: model.Cluster{ID: "c1", Name: "events"}}, layout: newLayout()}
	p.told, p.turns = map[model.MemberID]string{}, map[model.MemberID]int{}
	p.facts = model.Facts{
		Machines: map[string]model.MachineFacts{}, Members: map[model.MemberID]model.MemberFacts{}, Resources: map[string]string{},
		Values: map[string]string{levelValue: "29"},
		Groups: map[string]model.Group{Controller: {Seats: map[model.MemberID]model.Seat{}}, Broker: {Seats: map[model.MemberID]model.Seat{}}},
	}
	return p
}

func file(spec api.Spec) plan.Ask { return plan.Ask{File: &spec, Manifest: "shop"} }

func command(verb api.Verb, node string) plan.Ask {
	return plan.Ask{Command: &api.Command{Verb: verb, Cluster: "events", Node: node}}
}

func newLayout() *layout {
	return &layout{metadata: &kmsg.MetadataResponse{}, minInSync: map[string]int{}, moving: map[partitionID]reassignment{}}
}

// add gives the layout a topic whose replicas are all in sync.
func (l *layout) add(name string, minInSync int, partitions ...[]int32) *layout {
	topic := kmsg.MetadataResponseTopic{Topic: &name}
	for i, replicas := range partitions {
		topic.Partitions = append(topic.Partitions, kmsg.MetadataResponseTopicPartition{
			Partition: int32(i), Leader: replicas[0], Replicas: replicas, ISR: replicas,
		})
	}
	l.metadata.Topics, l.minInSync[name] = append(l.metadata.Topics, topic), minInSync
	return l
}

func (p *paper) view() *model.View {
	cluster := p.record.Cluster
	view := &model.View{ID: cluster.ID, Name: cluster.Name, Target: cluster.Target, State: cluster.State, Facts: p.facts}
	v := survey{view: view, nodes: map[int32]model.Node{}}
	for _, node := range existingNodes(view) {
		v.nodes[idOf(node)] = node
	}
	view.Facts.Guards = p.layout.guards(v.member)
	view.Facts.Values[brokersValue] = strconv.Itoa(countRole(view.Target.Spec.Pools, Broker))
	noteCopies(&view.Facts, p.layout.copies())
	return view
}

func (p *paper) try(ask plan.Ask) (plan.Proposal, error) {
	return plan.Propose(New(), p.record, p.view().Facts, ask)
}

func (p *paper) propose(ask plan.Ask) plan.Proposal {
	p.t.Helper()
	proposal, err := p.try(ask)
	must(p.t, err)
	return proposal
}

func (p *paper) reach(ask plan.Ask) {
	p.t.Helper()
	p.runUntil(ask, func(model.Step) bool { return false })
}

// runUntil accepts the ask and takes steps, up to the first batch that has one which passes the test.
func (p *paper) runUntil(ask plan.Ask, stop func(model.Step) bool) {
	p.t.Helper()
	var err error
	p.record, _, err = plan.Accept(p.record, p.propose(ask), "op", time.Time{})
	must(p.t, err)
	for range 500 {
		view := p.view()
		plan.Learn(view)
		decision, err := plan.Next(New(), view, nil)
		must(p.t, err)
		if p.record.Cluster.State = view.State; slices.ContainsFunc(decision.Steps, stop) {
			return
		}
		if decision.Done() {
			plan.Reach(&p.record, time.Time{})
			p.record.Operation = nil
			return
		}
		if len(decision.Steps) == 0 {
			p.t.Fatalf("it waits: %+v", decision.Waits)
		}
		for _, step := range decision.Steps {
			plan.Intend(view, step)
			ordinal := view.State.Machines[step.Node].Node.Ordinal
			plan.Complete(view, decision.Goal, step, model.Location{Address: fmt.Sprintf("127.9.0.%d", ordinal)})
			p.effect(view, decision.Goal, step)
		}
		plan.Tidy(&view.State)
		p.record.Cluster.State = view.State
	}
	p.t.Fatal("it never comes to rest")
}

func (p *paper) effect(view *model.View, goal *model.Goal, step model.Step) {
	at := slices.IndexFunc(goal.Members, func(m model.Member) bool { return m.ID == step.Member })
	member := p.facts.Members[step.Member]
	switch step.Action {
	case model.CreateMachine:
		p.facts.Machines[step.Node] = model.MachineFacts{Reachable: true}
	case model.Stage:
		member.Process.Staged = goal.Members[at].Bundle.Digests().Whole
	case model.Start, model.Restart:
		p.boot(view, step.Member)
		process := &member.Process
		process.State, process.HasData, process.Restart, process.BundleVersion = model.ProcessRunning, true, step.Digest, step.Version
		process.Live, member.Health, member.Version = goal.Members[at].Bundle.Digests().Live, model.Healthy, step.Version
		for _, role := range goal.Members[at].Roles {
			if role == Broker || slices.Contains(view.State.Founders, step.Member) {
				p.facts.Groups[role].Seats[step.Member] = model.Seated
			}
		}
		group := p.facts.Groups[Controller]
		group.Leader = cmp.Or(group.Leader, step.Member)
		p.facts.Groups[Controller] = group
	case model.Promote:
		p.facts.Groups[step.Role].Seats[step.Member] = model.Seated
	case model.Leave:
		if step.Role == Controller {
			p.checkLeaving(view, step.Member)
		}
		delete(p.facts.Groups[step.Role].Seats, step.Member)
	case model.Drain:
		p.turns[step.Member]++
		member.Empty = p.turns[step.Member] > 10
	case model.Stop:
		member.Process.State, member.Health = model.ProcessStopped, model.HealthUnknown
	default:
	}
	if at >= 0 {
		p.facts.Members[step.Member] = member
	}
}

// story tells a plan batch by batch, without making machines and staging.
func story(proposal plan.Proposal) string {
	var text strings.Builder
	last := api.Step{}
	for _, step := range proposal.Plan.Steps {
		if step.Action == string(model.Stage) || step.Action == string(model.CreateMachine) {
			continue
		}
		if step.Batch != last.Batch || step.Action != last.Action {
			text.WriteString("; " + step.Action)
		}
		text.WriteString(" " + cmp.Or(step.Node, step.Resource))
		last = step
	}
	return strings.TrimPrefix(text.String(), "; ")
}

func (p *paper) wantStory(ask plan.Ask, want string) plan.Proposal {
	p.t.Helper()
	proposal := p.propose(ask)
	if got := story(proposal); got != want {
		p.t.Errorf("\n got %s\nwant %s", got, want)
	}
	return proposal
}

func (p *paper) goal() model.Goal {
	p.t.Helper()
	view := p.view()
	goal, err := New().Goal(view, model.Pass{Nodes: view.Target.Nodes, Trust: view.State.Trust})
	must(p.t, err)
	return goal
}

func (p *paper) bundle(node string) model.Bundle {
	members := p.goal().Members
	return members[slices.IndexFunc(members, func(m model.Member) bool { return m.ID.Node() == node })].Bundle
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantText(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if absent, not := strings.CutPrefix(part, "!"); strings.Contains(text, absent) == not {
			t.Errorf("want %q of:\n%s", part, text)
		}
	}
}
