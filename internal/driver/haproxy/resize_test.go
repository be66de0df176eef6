package haproxy_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/driver/etcd"
	"github.com/drover/drover/internal/driver/haproxy"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/plan"
)

// A cloudSite takes etcd through the real planner and publisher, in a cloud where steps just work.
type cloudSite struct {
	*site
	record model.Record
	// lends makes public addresses translated, and new at each boot.
	lends bool
	boots int
	// answered says when the name last gave each address.
	answered map[string]time.Time
}

func newCloudSite(t *testing.T, lends bool) *cloudSite {
	s := &cloudSite{
		site:   &site{t: t, front: haproxy.Front(etcd.New()), now: time.Unix(1_800_000_000, 0)},
		record: model.Record{Cluster: model.Cluster{ID: "id", Name: "c"}}, lends: lends, answered: map[string]time.Time{},
	}
	s.view = &model.View{ID: "id", Name: "c", Facts: model.Facts{
		Machines: map[string]model.MachineFacts{}, Members: map[model.MemberID]model.MemberFacts{},
		Groups: map[string]model.Group{etcd.Role: {Seats: map[model.MemberID]model.Seat{}}},
	}}
	s.crash()
	return s
}

func typed(spec api.Spec, pool, machineType string) api.Spec {
	spec = model.Clone(spec)
	for name, described := range spec.Pools {
		if described.Provider = "cloud"; name == pool {
			described.Machine = &api.Machine{Type: machineType}
		}
		spec.Pools[name] = described
	}
	return spec
}

func (s *cloudSite) propose(spec api.Spec, published ...[]string) plan.Proposal {
	s.t.Helper()
	proposal, err := plan.Propose(s.front, s.record, s.view.Facts, plan.Ask{
		File: &spec, Published: published, Providers: map[string]api.Provider{"cloud": {Kind: api.EC2Provider}},
		Abilities: func(api.Provider, [][2]string) model.Abilities { return model.Abilities{Resize: true, Power: true} },
	})
	if err != nil {
		s.t.Fatal(err)
	}
	return proposal
}

// apply takes a second a turn, and stays within the plan's grant.
func (s *cloudSite) apply(spec api.Spec) {
	s.t.Helper()
	var err error
	s.record, _, err = plan.Accept(s.record, s.propose(spec), "op", time.Time{})
	same(s.t, "accepting", err, nil)
	s.view.Target, s.view.State = s.record.Cluster.Target, s.record.Cluster.State
	var decision plan.Decision
	for range 1000 {
		s.look()
		plan.Learn(s.view)
		if decision, err = plan.Next(s.front, s.view, &s.record.Operation.Grant); err != nil {
			s.t.Fatal(err)
		}
		if decision.Done() {
			s.record.Cluster.State = s.view.State
			plan.Reach(&s.record, time.Time{})
			s.record.Operation = nil
			return
		}
		for _, step := range decision.Steps {
			plan.Intend(s.view, step)
			s.do(decision.Goal, step)
		}
		plan.Tidy(&s.view.State)
		s.now = s.now.Add(time.Second)
	}
	s.t.Fatalf("it does not end: %+v %+v", decision.Steps, decision.Waits)
}

func (s *cloudSite) look() {
	s.view.Facts.Resources, s.view.Facts.Values = map[string]string{}, map[string]string{}
	for id, facts := range s.view.Facts.Members {
		facts.Cordoned, facts.Drained, facts.Empty = false, false, false
		s.view.Facts.Members[id] = facts
	}
	s.publisher.Observe(s.t.Context(), s.view)
	for address := range strings.FieldsSeq(s.answer()) {
		s.answered[address] = s.now
	}
}

func (s *cloudSite) do(goal *model.Goal, step model.Step) {
	machine := s.view.State.Machines[step.Node]
	location := machine.Location
	switch at := slices.IndexFunc(goal.Members, func(m model.Member) bool { return m.ID == step.Member }); {
	case s.publisher.Owns(step):
		err := s.publisher.Do(s.t.Context(), s.view, step)
		if errors.As(err, new(*model.NotYet)) {
			return
		}
		same(s.t, plan.Title(step), err, nil)
	case step.Action == model.CreateMachine || step.Action == model.Resize && s.lends:
		s.boots++
		location = model.Location{Address: fmt.Sprint("10.0.0.", machine.Node.Ordinal), Public: fmt.Sprint("192.0.2.", s.boots), Translated: s.lends}
		s.view.Facts.Machines[step.Node] = model.MachineFacts{Reachable: true}
	case at >= 0:
		s.doOnMember(step, goal.Members[at].Bundle.Digests())
	}
	plan.Complete(s.view, goal, step, location)
}

func (s *cloudSite) doOnMember(step model.Step, digests model.Digests) {
	facts := s.view.Facts.Members[step.Member]
	switch process := &facts.Process; step.Action {
	case model.Stage:
		process.Staged = digests.Whole
	case model.Start, model.Restart:
		process.State, process.HasData, process.Restart, process.Live = model.ProcessRunning, true, step.Digest, digests.Live
		process.BundleVersion, facts.Version, facts.Health = step.Version, step.Version, model.Healthy
		if step.Member.Name() == etcd.Role {
			s.view.Facts.Groups[etcd.Role].Seats[step.Member] = model.Seated
		}
	case model.Reload:
		process.Live = digests.Live
	case model.Stop:
		process.State, facts.Health = model.ProcessStopped, model.HealthUnknown
		address := s.view.State.Machines[step.Node].Location.Outward()
		if since := s.now.Sub(s.answered[address]); since < api.DefaultTTL {
			s.t.Errorf("%s stops %s after the name gave its address", step.Node, since)
		}
	default:
	}
	s.view.Facts.Members[step.Member] = facts
}

func TestAResizeWaitsOutTheTTL(t *testing.T) {
	for lends, want := range map[bool]int{false: 2, true: 4} {
		t.Run(fmt.Sprint("new addresses: ", lends), func(t *testing.T) {
			spec := balancedSpec("etcd")
			front := spec.Balancers["front"]
			front.DNS = &api.DNS{Name: "api.example.com", Zone: "example.com", Route53: &api.Route53{}}
			spec.Balancers["front"], spec.Pools["edge"] = front, api.Pool{Count: 2, Roles: []string{haproxy.Role}}
			s := newCloudSite(t, lends)
			s.apply(typed(spec, "edge", "small"))
			same(t, "risks", len(s.propose(typed(spec, "edge", "large"), []string{"api.example.com"}).Plan.Risks), 0)
			s.apply(typed(spec, "edge", "large"))
			var addresses []string
			for _, node := range []string{"edge-1", "edge-2"} {
				same(t, "the type", s.view.State.Machines[node].Confirmed().Type, "large")
				addresses = append(addresses, s.view.State.Machines[node].Location.Public)
			}
			slices.Sort(addresses)
			same(t, "the answer", strings.Fields(s.answer()), addresses)
			same(t, "addresses ever given", len(s.answered), want)
		})
	}
}

func TestAResizeThatTakesEveryGivenAddressNeedsConsent(t *testing.T) {
	for lends, want := range map[bool]string{false: "[]", true: "[outage]"} {
		s, large := newCloudSite(t, lends), typed(plainSpec("etcd"), "main", "large")
		s.apply(typed(plainSpec("etcd"), "main", "small"))
		same(t, "before env gave any", fmt.Sprint(s.propose(large).Plan.Risks), "[]")
		same(t, "after that", fmt.Sprint(s.propose(large, []string{"main-1", "main-2", "main-3"}).Plan.Risks), want)
		s.apply(large)
	}
}

func TestThePlanShowsTheRestartThatANewAddressTakes(t *testing.T) {
	spec := typed(plainSpec("etcd"), "main", "small")
	s := newCloudSite(t, true)
	s.apply(spec)
	s.view.Facts.Machines["main-2"] = model.MachineFacts{Reachable: true, Readdressed: true}
	var steps []string
	for _, step := range s.propose(spec).Plan.Steps {
		steps = append(steps, step.Action+" "+step.Node)
	}
	same(t, fmt.Sprint(steps), steps[len(steps)-1], "restart main-2")
}
