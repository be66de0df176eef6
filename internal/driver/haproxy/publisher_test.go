package haproxy_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/libdns/libdns"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/dns"
	"github.com/drover/drover/internal/driver"
	"github.com/drover/drover/internal/driver/haproxy"
	"github.com/drover/drover/internal/model"
)

const nameID = "dns/api.example.com"

// A site is a cluster with two balancers behind a name, its zone in memory, and a clock.
type site struct {
	t         *testing.T
	front     driver.Driver
	view      *model.View
	publisher *haproxy.Publisher
	now       time.Time

	records []libdns.RR
	// history has each answer that the zone has given in turn.
	history []string
	lagging bool
}

func (s *site) SetRecords(_ context.Context, _ string, records []libdns.Record) ([]libdns.Record, error) {
	s.records = slices.DeleteFunc(s.records, func(held libdns.RR) bool {
		return slices.ContainsFunc(records, func(r libdns.Record) bool { return r.RR().Name == held.Name && r.RR().Type == held.Type })
	})
	for _, record := range records {
		s.records = append(s.records, record.RR())
	}
	s.history = slices.Compact(append(s.history, s.answer()))
	return records, nil
}

func (s *site) DeleteRecords(_ context.Context, _ string, records []libdns.Record) ([]libdns.Record, error) {
	s.records = slices.DeleteFunc(s.records, func(held libdns.RR) bool {
		return slices.ContainsFunc(records, func(r libdns.Record) bool { return r.RR().Name == held.Name && r.RR().Data == held.Data })
	})
	return records, nil
}

func (s *site) Lookup(_ context.Context, _, name string, _ bool, types ...string) ([]libdns.RR, error) {
	return slices.DeleteFunc(slices.Clone(s.records), func(r libdns.RR) bool { return r.Name != name || !slices.Contains(types, r.Type) }), nil
}

func (s *site) InSync(context.Context) (bool, error) { return !s.lagging, nil }

func (s *site) answer() string {
	var addresses []string
	for _, record := range s.records {
		if record.Type != "TXT" {
			addresses = append(addresses, record.Data)
		}
	}
	return strings.Join(addresses, " ")
}

func newSite(t *testing.T, kind string) *site {
	t.Helper()
	spec := balancedSpec(kind)
	front := spec.Balancers["front"]
	front.DNS = &api.DNS{Name: "api.example.com", Zone: "example.com", Route53: &api.Route53{}}
	spec.Balancers["front"], spec.Pools["edge"] = front, api.Pool{Count: 2, Roles: []string{haproxy.Role}}
	s := &site{t: t, front: haproxy.Front(kinds()[kind]), now: time.Unix(1_800_000_000, 0)}
	s.view = serving(t, s.front, spec)
	s.view.Facts.Members = map[model.MemberID]model.MemberFacts{}
	s.crash()
	s.set(model.ProcessRunning, "edge-1", "edge-2")
	s.publish()
	return s
}

// crash forgets all that is neither stored nor in the zone.
func (s *site) crash() {
	s.publisher = &haproxy.Publisher{
		Open: func(context.Context, api.DNS) (dns.Service, error) { return s, nil }, Now: func() time.Time { return s.now },
	}
}

func (s *site) set(state model.ProcessState, nodes ...string) {
	for _, node := range nodes {
		s.view.Facts.Members[haproxy.MemberOf(node)] = model.MemberFacts{Process: model.Process{State: state}, Health: model.Healthy}
	}
}

// observe returns the name's resource as the goal then has it.
func (s *site) observe() model.Resource {
	s.view.Facts.Resources, s.view.Facts.Values = map[string]string{}, map[string]string{}
	for id, facts := range s.view.Facts.Members {
		s.view.Facts.Members[id] = model.MemberFacts{Process: facts.Process, Health: facts.Health}
	}
	s.publisher.Observe(s.t.Context(), s.view)
	resources := goalOf(s.t, s.front, s.view).Resources
	return resources[slices.IndexFunc(resources, func(r model.Resource) bool { return r.ID == nameID })]
}

// publish takes the listeners for proven, and ensures the name.
func (s *site) publish() {
	s.t.Helper()
	for _, resource := range goalOf(s.t, s.front, s.view).Resources {
		if resource.Kind == haproxy.ListenerKind {
			s.view.State.Resources[resource.ID] = resource
		}
	}
	resource := s.observe()
	same(s.t, "ensuring", s.publisher.Do(s.t.Context(), s.view, model.Step{Action: model.EnsureResource, Resource: resource}), nil)
	s.view.State.Resources[nameID] = resource
}

// drain returns why edge-1 may not stop yet, and checks that an observation agrees.
func (s *site) drain() string {
	s.t.Helper()
	err := s.publisher.Do(s.t.Context(), s.view, model.Step{Action: model.Drain, Node: "edge-1", Member: haproxy.MemberOf("edge-1")})
	if err != nil && !errors.As(err, new(*model.NotYet)) {
		s.t.Fatal(err)
	}
	s.observe()
	same(s.t, "drained", s.view.Facts.Members[haproxy.MemberOf("edge-1")].Drained, err == nil)
	return strings.TrimSuffix(fmt.Sprint(err), "<nil>")
}

func (s *site) move(node string, location model.Location) {
	machine := s.view.State.Machines[node]
	location.Address = machine.Location.Address
	machine.Location = location
	s.view.State.Machines[node] = machine
}

func (s *site) bundle(id model.MemberID) model.Bundle {
	members := goalOf(s.t, s.front, s.view).Members
	return members[slices.IndexFunc(members, func(m model.Member) bool { return m.ID == id })].Bundle
}

func TestClientsAreGivenTheName(t *testing.T) {
	for kind, variable := range map[string]string{"etcd": "ETCDCTL_ENDPOINTS", "kafka": "KAFKA_BOOTSTRAP_SERVERS"} {
		s := newSite(t, kind)
		access, given := s.front.Access(s.view, driver.Credentials{})
		same(t, variable, strings.TrimPrefix(access.Variables[variable], "https://"), "api.example.com:7000")
		same(t, "what must stay", given, []string{"api.example.com"})
		bundle := s.bundle(model.NewMemberID("main-1", kind))
		same(t, "in a certificate", slices.ContainsFunc(slices.Concat(bundle.Files, bundle.Live), func(file model.File) bool {
			return file.Certificate != nil && slices.Contains(file.Certificate.Names, "api.example.com")
		}), true)
	}
}

func TestTheTTLRunsFromWhenEveryServerHasTheChange(t *testing.T) {
	s := newSite(t, "etcd")
	s.lagging = true
	same(t, "waits for the servers", strings.Contains(s.drain(), "has yet to reach all"), true)
	same(t, "the answer", s.answer(), "10.0.0.5")
	s.now, s.lagging = s.now.Add(time.Hour), false
	s.crash()
	same(t, "the whole TTL is left", strings.Contains(s.drain(), "edge-1 serves for 1m2s more"), true)
	s.now = s.now.Add(time.Minute)
	s.crash()
	same(t, "a crash does not begin it again", strings.Contains(s.drain(), "serves for 2s more"), true)
	s.now = s.now.Add(2 * time.Second)
	same(t, "at the end", s.drain(), "")
}

func TestADeadBalancerIsWithdrawnAtOnceUnlessItIsTheLast(t *testing.T) {
	s := newSite(t, "etcd")
	s.set(model.ProcessUnknown, "edge-2")
	same(t, "the phase", s.observe().Phase, model.AtOnce)
	s.publish()
	s.set(model.ProcessDead, "edge-1")
	s.publish()
	s.set(model.ProcessRunning, "edge-1", "edge-2")
	same(t, "the phase of its return", s.observe().Phase, model.Between)
	s.publish()
	same(t, "the answers", s.history, []string{"10.0.0.4 10.0.0.5", "10.0.0.4", "10.0.0.4 10.0.0.5"})
}

func TestAWithdrawnBalancerComesBackIfTheOtherDies(t *testing.T) {
	s := newSite(t, "etcd")
	s.drain()
	s.set(model.ProcessDead, "edge-2")
	s.publish()
	same(t, "the answer", s.answer(), "10.0.0.4")
	s.now = s.now.Add(time.Hour)
	s.set(model.ProcessRunning, "edge-2")
	s.observe()
	same(t, "drained", s.view.Facts.Members[haproxy.MemberOf("edge-1")].Drained, false)
	same(t, "it waits anew", strings.Contains(s.drain(), "1m2s more"), true)
}

func TestInACloudTheOutwardAddressIsServedAndFollowed(t *testing.T) {
	s := newSite(t, "etcd")
	s.move("edge-1", model.Location{Public: "192.0.2.1"})
	s.move("edge-2", model.Location{Public: "192.0.2.2", Translated: true})
	s.publish()
	same(t, "the answer", s.answer(), "192.0.2.1 192.0.2.2")
	same(t, "the endpoints", s.front.Endpoints(s.view)["balancer/front"], []string{"192.0.2.1:7000", "192.0.2.2:7000"})
	for node, binds := range map[string]string{"edge-1": "bind ipv4@10.0.0.4:7000,ipv4@192.0.2.1:7000\n", "edge-2": "bind ipv4@10.0.0.5:7000\n"} {
		same(t, binds, strings.Contains(s.bundle(haproxy.MemberOf(node)).Live[0].Text, binds), true)
	}
	same(t, "certified", slices.Contains(haproxy.Names(s.view), "192.0.2.2"), true)

	s.history = nil
	s.move("edge-2", model.Location{Public: "2001:db8::2", Translated: true})
	s.publish()
	s.move("edge-2", model.Location{Public: "192.0.2.3", Translated: true})
	s.publish()
	same(t, "the new comes before the old goes", s.history[:2], []string{"192.0.2.1 192.0.2.2 2001:db8::2", "192.0.2.1 2001:db8::2"})
	same(t, "the answer", s.answer(), "192.0.2.1 192.0.2.3")
}
