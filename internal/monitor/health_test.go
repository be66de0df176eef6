package monitor

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/caller"
	"github.com/drover/drover/internal/daemon/settings"
	"github.com/drover/drover/internal/plan"
	"github.com/drover/drover/internal/sim/farm"
	"github.com/drover/drover/internal/store"
)

func TestASuccessLeavesItsHealthBeforeAnyCheck(t *testing.T) {
	r := newRig(t, Options{})
	r.submit("c", farm.Spec(3))
	r.succeeds("c")
	equal(r, "after a create", r.stored("c").Health, api.Healthy)
	for _, step := range []struct {
		command api.Command
		want    api.Health
	}{
		{api.Command{Verb: api.VerbNodeOut, Node: "main-2"}, api.Degraded},
		{api.Command{Verb: api.VerbStop}, api.Unavailable},
	} {
		step.command.Cluster = "c"
		r.command(step.command)
		r.succeeds("c")
		equal(r, "stored after "+string(step.command.Verb), r.stored("c").Health, step.want)
		equal(r, "live after "+string(step.command.Verb), r.status("c").Health, step.want)
	}
}

func TestOnlyChangesAreWritten(t *testing.T) {
	r := newRig(t, Options{})
	r.create(repairing(3, modeOff, ""), "c")
	quiet := func(what string) {
		story, stored := r.story("c"), fmt.Sprint(r.stored("c").Nodes, r.stored("c").Since)
		for range 2 * fullEvery {
			r.pass(time.Minute)
		}
		equal(r, "the events "+what, r.story("c"), story)
		equal(r, "the condition "+what, fmt.Sprint(r.stored("c").Nodes, r.stored("c").Since), stored)
	}
	quiet("while it is well")
	r.farm.Cut("c", "main-3", true)
	r.pass(time.Minute)
	r.told("c", "health is degraded: main-3 cannot be reached", 1)
	quiet("while it is broken")
	nodes, err := r.engine.Store().NodeTallies(r.ctx)
	r.must(err)
	equal(r, "the tally of zone c", nodes[2], store.NodeTally{Project: api.DefaultProject, Provider: "local", Zone: "c", State: store.NodeUnreachable, Nodes: 1})

	r.farm.Cut("c", "main-3", false)
	r.pass(time.Minute)
	r.told("c", "health is healthy: main-3 is healthy", 1)
	equal(r, "the word on repair", r.stored("c").Repair, nil)
}

func TestAClusterStaysDegradedUntilItsNewNodeServes(t *testing.T) {
	for ailment, want := range map[plan.Ailment]api.Health{plan.Changing: api.Degraded, plan.Well: api.Healthy} {
		found := plan.Diagnosis{Health: api.Healthy, Nodes: []plan.NodeDiagnosis{{Ailment: plan.Well}, {Ailment: ailment}}}
		if got := observation(store.Observation{Health: api.Degraded}, found, time.Now()).Health; got != want {
			t.Errorf("while the new node %s, the cluster is %s", ailment, got)
		}
	}
}

func TestDriftIsFoundAndNotRepaired(t *testing.T) {
	r := newRig(t, Options{})
	r.create(repairing(3, modeReplace, ""), "c")
	r.farm.Drift("c", "main-2")
	for range fullEvery + 1 {
		r.pass(time.Minute)
	}
	r.told("c", "health is healthy, with drift: main-2 does not run what the spec says", 1)
	equal(r, "the live status", r.status("c").Drifted, true)
	equal(r, "operations", len(r.operations("c")), 1)
	tallies, err := r.engine.Store().HealthTallies(r.ctx)
	r.must(err)
	equal(r, "the tally", tallies[0], store.HealthTally{Project: api.DefaultProject, Health: api.Healthy, Drifted: true, Upkeep: api.UpkeepNone, Clusters: 1})
}

func TestProbesUseOneAgentOverCappedConnections(t *testing.T) {
	const clusters, kept = 5, 2
	r := newRig(t, Options{Monitor: settings.Monitor{Connections: kept}})
	r.create(farm.Spec(3), numbered(clusters)...)
	r.eventually("the operations have hung up", func() bool { return r.farm.Counts().Open == 0 })
	for range 2 * fullEvery {
		made, before := r.farm.Counts().Connections, r.monitor.Counts()
		r.pass(time.Minute)
		now := r.monitor.Counts()
		probes, full := int(now.Probes-before.Probes), int(now.Examinations-before.Examinations)
		equal(r, "checks in a minute", probes+full, clusters)
		if most := 3*full + probes - max(int(before.Connections)-full, 0); r.farm.Counts().Connections-made > most || r.farm.Counts().Open > kept {
			t.Fatalf("%d probes and %d full checks made %d connections and left %d", probes, full, r.farm.Counts().Connections-made, r.farm.Counts().Open)
		}
	}
	if counts := r.monitor.Counts(); counts.Examinations > 3*clusters {
		t.Fatalf("in twenty minutes: %+v", counts)
	}
	for _, name := range numbered(clusters) {
		r.command(api.Command{Verb: api.VerbDestroy, Cluster: name})
		r.succeeds(name)
	}
	r.pass(0)
	r.eventually("no connection is left", func() bool { return r.farm.Counts().Open == 0 })
}

func TestAProbeNoticesAnyMember(t *testing.T) {
	r := newRig(t, Options{})
	r.create(repairing(3, modeOff, ""), "lookout", "peer")
	r.pass(time.Minute)
	r.farm.Crash("lookout", "main-1")
	r.farm.Hang("peer", "main-3")
	r.pass(time.Minute)
	equal(r, "with the lookout dead", r.stored("lookout").Health, api.Degraded)
	equal(r, "with a peer hung", r.stored("peer").Health, api.Degraded)
}

func TestChecksAreSpreadEvenly(t *testing.T) {
	const clusters = 6000
	now, listings := time.Now(), make([]store.Listing, clusters)
	for i := range listings {
		listings[i].ID = fmt.Sprint("cluster-", i)
	}
	r := roster{interval: time.Minute, watches: map[string]*watch{}}
	r.update(listings, func(string) bool { return true }, now)
	var perMinute [3]int
	for second := range 180 {
		now = now.Add(time.Second)
		due := r.take(now)
		for _, w := range due {
			r.giveBack(w, w.slot(now, time.Minute))
		}
		if perMinute[second/60] += len(due); second >= 60 && (len(due) < 50 || len(due) > 150) {
			t.Fatalf("second %d has %d checks, want about 100", second, len(due))
		}
	}
	if perMinute[2] != clusters {
		t.Fatalf("checks in each minute: %v", perMinute)
	}
}

func TestReplicasShareTheClustersAndTakeOver(t *testing.T) {
	first := newRig(t, Options{})
	second := *first
	second.start(Options{})
	stopSecond := func() {}
	for _, r := range []*rig{first, &second} {
		ctx, stop := context.WithCancel(r.ctx)
		served := make(chan error, 1)
		go func() { served <- r.engine.Serve(ctx) }()
		t.Cleanup(func() { stop(); r.must(<-served) })
		stopSecond = stop
	}
	first.eventually("both know of both", func() bool { return first.engine.Replicas() == 2 && second.engine.Replicas() == 2 })
	names := numbered(24)
	first.create(farm.Spec(1), names...)
	second.pass(time.Minute)
	a, b := first.monitor.Counts().Examinations, second.monitor.Counts().Examinations
	if a == 0 || b == 0 || a+b != int64(len(names)) {
		t.Fatalf("they examined %d and %d of %d", a, b, len(names))
	}
	stopSecond()
	first.eventually("one is left", func() bool { return first.engine.Replicas() == 1 })
	first.pass(time.Minute)
	equal(first, "what it now watches", len(first.monitor.roster.watches), len(names))
}

func TestEveryProjectIsWatchedAndKeptApart(t *testing.T) {
	r := newRig(t, Options{})
	r.create(repairing(3, modeOff, ""), "same")
	other := *r
	other.ctx = caller.In(r.ctx, "other")
	r.must(r.engine.Store().Update(r.ctx, func(tx *store.Tx) error { return tx.PutProject(r.ctx, api.Project{Name: "other"}) }))
	other.create(repairing(3, modeReplace, ""), "same", "c")
	r.farm.Destroy("c", "main-1")
	r.breakAndWait()
	other.did("c", "repair: replace main-1")
	_, err := r.engine.Hold(other.ctx, "same", api.HoldRequest{})
	r.must(err)
	var held []bool
	for _, ctx := range []context.Context{r.ctx, other.ctx} {
		is, err := r.engine.Held(ctx, "same")
		r.must(err)
		held = append(held, is)
	}
	if story := r.story(""); !slices.Equal(held, []bool{false, true}) || strings.Contains(story, "hold") || strings.Contains(story, "repair") {
		t.Fatalf("held: %v, and the first project's events are\n%s", held, story)
	}
}
