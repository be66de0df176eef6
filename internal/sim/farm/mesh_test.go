package farm_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/sim/farm"
	"github.com/drover/drover/internal/testenv"
)

// A spread is the real engine with a cluster on two clouds.
type spread struct {
	testing.TB
	engine   *engine.Engine
	machines *farm.Farm
	manifest *api.Manifest
}

func newSpread(tb testing.TB, network string, nodes int) *spread {
	s := &spread{TB: tb, machines: farm.New()}
	providers := s.machines.Providers()
	providers[api.EC2Provider] = farm.NewCloud(s.machines)
	var err error
	s.engine, err = engine.Open(tb.Context(), engine.Options{
		Home: tb.TempDir(), Cache: tb.TempDir(), Database: testenv.Database(tb), Drivers: s.machines.Drivers(), Providers: providers,
	})
	s.must(err)
	tb.Cleanup(func() { _ = s.engine.Close() })
	spec := farm.Spec(0)
	spec.Network, spec.Pools = network, map[string]api.Pool{"a": {Count: nodes - 1, Provider: "east"}, "b": {Count: 1, Provider: "west"}}
	s.manifest = &api.Manifest{APIVersion: api.Version, Name: "shop", Clusters: map[string]api.Spec{"c": spec}, Providers: map[string]api.Provider{
		"east": {Kind: api.EC2Provider, Region: "eu-west-1"}, "west": {Kind: api.EC2Provider, Region: "us-west-2"},
	}}
	return s
}

func (s *spread) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *spread) do(request api.Request) error {
	accepted, err := s.engine.Submit(s.Context(), api.Submission{Request: request})
	if err != nil {
		return err
	}
	s.must(s.engine.RunUntilIdle(s.Context(), []string{accepted.Operations[0].ID}))
	operation, err := s.engine.Store().Operation(s.Context(), accepted.Operations[0].ID)
	if s.must(err); operation.State != api.OperationSucceeded {
		s.Fatalf("it ended as %s: %v", operation.State, operation.Error)
	}
	return nil
}

func (s *spread) apply() error { return s.do(api.Request{Manifest: new(model.Clone(*s.manifest))}) }

func (s *spread) scale(count int) {
	s.Helper()
	s.manifest.Clusters["c"].Pools["b"] = api.Pool{Count: count, Provider: "west"}
	s.must(s.apply())
}

// grow adds a node, which must start that one alone, and says what that took.
func (s *spread) grow() (took time.Duration, bytes int) {
	s.Helper()
	before, began := s.machines.Counts(), time.Now()
	s.scale(2)
	took, after := time.Since(began), s.machines.Counts()
	if after.Starts != before.Starts+1 {
		s.Fatalf("%d members were started", after.Starts-before.Starts)
	}
	for node, mesh := range s.machines.Meshes("c") {
		if !mesh.Carries || len(mesh.Peers) != after.Machines {
			s.Fatalf("%s has %d of %d peers", node, len(mesh.Peers), after.Machines)
		}
	}
	return took, after.MeshBytes - before.MeshBytes
}

func TestTwoCloudsNeedAMesh(t *testing.T) {
	s := newSpread(t, "", 3)
	refused := func(words ...string) {
		t.Helper()
		err := s.apply()
		for _, word := range words {
			if !api.HasCode(err, api.CodeInvalid) || !strings.Contains(err.Error(), word) {
				t.Fatalf("got %v, want %q", err, word)
			}
		}
	}
	if refused("clusters.c.pools.b.provider", "east and west have no route between them", "network: wireguard"); s.machines.Counts().Machines > 0 {
		t.Error("a machine was made")
	}

	// Networks of the user's own may well be joined.
	own := model.Clone(*s.manifest)
	for name, config := range own.Providers {
		config.Network = "vpc-" + name
		own.Providers[name] = config
	}
	_, err := s.engine.Plan(t.Context(), api.Request{Manifest: &own})
	s.must(err)

	spec := s.manifest.Clusters["c"]
	spec.Network = api.WireGuard
	s.manifest.Clusters["c"] = spec
	s.must(s.apply())
	spec.Network = ""
	s.manifest.Clusters["c"] = spec
	refused("no route between them")
}

func TestTheMeshFollowsMachinesThatComeBackAtOtherAddresses(t *testing.T) {
	s := newSpread(t, api.WireGuard, 3)
	s.must(s.apply())
	before := s.machines.Meshes("c")["a-1"].Peers[2]
	for _, verb := range []api.Verb{api.VerbStop, api.VerbStart} {
		s.must(s.do(api.Request{Commands: []api.Command{{Cluster: "c", Verb: verb}}}))
	}
	record, err := s.engine.Store().Record(t.Context(), "c")
	s.must(err)
	after, public := s.machines.Meshes("c")["a-1"].Peers[2], record.Cluster.State.Machines["b-1"].Location.Public
	if after.Outward != public || after.Outward == before.Outward || after.Key != before.Key {
		t.Errorf("b-1 was %+v, is %+v, and has the public address %s", before, after, public)
	}
}

func TestWhatANewNodeSendsGrowsOnlyWithTheMesh(t *testing.T) {
	bytes := map[int]int{}
	for _, nodes := range []int{20, 200} {
		s := newSpread(t, api.WireGuard, nodes)
		s.must(s.apply())
		_, bytes[nodes] = s.grow()
	}
	if bytes[200] > 12*bytes[20] {
		t.Errorf("a node costs %d bytes among 20, and %d among 200", bytes[20], bytes[200])
	}
}

// BenchmarkAddNode adds one to a mesh of 20 and to one of 200 by turns, from the plan to the end.
func BenchmarkAddNode(b *testing.B) {
	sizes, spreads, spent, bytes := []int{20, 200}, map[int]*spread{}, map[int]time.Duration{}, map[int]int{}
	for _, nodes := range sizes {
		spreads[nodes] = newSpread(b, api.WireGuard, nodes)
		spreads[nodes].must(spreads[nodes].apply())
	}
	for b.Loop() {
		for _, nodes := range sizes {
			took, sent := spreads[nodes].grow()
			spent[nodes], bytes[nodes] = spent[nodes]+took, sent
			spreads[nodes].scale(1)
		}
	}
	for _, nodes := range sizes {
		b.ReportMetric(spent[nodes].Seconds()*1000/float64(b.N), fmt.Sprintf("ms/%d-nodes", nodes))
	}
	b.ReportMetric(float64(spent[200])/float64(spent[20]), "ratio")
	b.ReportMetric(float64(bytes[200])/float64(bytes[20]), "ratio-of-bytes")
	b.ReportMetric(12, "ratio-allowed")
}
