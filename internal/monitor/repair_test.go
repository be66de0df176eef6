package monitor

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/daemon/settings"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/plan"
	"github.com/drover/drover/internal/sim/farm"
	"github.com/drover/drover/internal/store"
)

func (r *rig) hang(cluster, node string) {
	r.farm.Age(cluster, node, time.Hour)
	r.farm.Hang(cluster, node)
}

func TestDefaults(t *testing.T) {
	target := &model.Target{Providers: map[string]api.Provider{"rack": {Kind: "ssh"}, "cloud": {Kind: "hetzner"}}}
	if rack, cloud := policyOf(target, "rack"), policyOf(target, "cloud"); rack != (policy{modeRestart, 10 * time.Minute}) || cloud.mode != modeReplace {
		t.Fatalf("on hosts %+v, on a cloud %+v", rack, cloud)
	}
}

func TestADeadMemberIsStartedOnceItsTimeHasCome(t *testing.T) {
	r := newRig(t, Options{})
	r.create(farm.Spec(3), "c")
	r.farm.Crash("c", "main-2")
	r.pass(time.Minute)
	r.told("c", "main-2 is not running; it will be started at", 1)
	r.restartMonitor(Options{})
	r.pass(8 * time.Minute)
	equal(r, "operations too soon", len(r.operations("c")), 1)
	r.pass(2 * time.Minute)
	equal(r, "its type", r.did("c", "repair: start main-2").Type, "repair")
	r.told("c", "main-2 is not running, so it is started", 1)
	equal(r, "starts", r.farm.Counts().Starts, 4)
	equal(r, "health", r.stored("c").Health, api.Healthy)
}

func TestAShortAfterIsHonouredSoon(t *testing.T) {
	r := newRig(t, Options{})
	r.create(repairing(3, modeRestart, "2s"), "c")
	r.hang("c", "main-3")
	r.pass(quickestProbe)
	r.pass(2 * time.Second)
	r.did("c", "repair: restart main-3")
	equal(r, "starts", r.farm.Counts().Starts, 4)
}

func TestADestroyedMachineIsReplacedInItsZone(t *testing.T) {
	r := newRig(t, Options{})
	spec := repairing(3, modeReplace, "")
	r.create(spec, "c")
	// By hand, the new node would go to this empty zone.
	spec.Pools = map[string]api.Pool{"main": {Count: 3, Zones: []string{"d", "a", "b", "c"}}}
	r.create(spec, "c")
	r.farm.Destroy("c", "main-2")
	r.breakAndWait()
	r.did("c", "repair: replace main-2")
	equal(r, "nodes", r.nodes(), "main-1@a main-3@c main-4@b")
}

func TestTheSickestGoesFirst(t *testing.T) {
	r := newRig(t, Options{})
	r.create(repairing(5, modeReplace, ""), "c")
	r.hang("c", "main-1")
	r.farm.Destroy("c", "main-5")
	r.breakAndWait()
	first := r.awaitWaitFor("main-1")
	equal(r, "the first repair", first.Cause, "repair: replace main-5")
	r.eventually("the second joins the first", func() bool {
		r.pass(time.Second)
		return r.operations("c")[0].State == api.OperationSucceeded
	})
	r.told("c", "joined by: repair: restart main-1", 1)
}

// heals lets the monitor work until the cluster is well.
func (r *rig) heals(cluster string) {
	r.Helper()
	r.breakAndWait()
	r.eventually(cluster+" is well", func() bool {
		r.pass(time.Second)
		status := r.status(cluster)
		return status.State == api.Ready && status.Health == api.Healthy
	})
}

func TestTwoLostMachinesAreBothReplaced(t *testing.T) {
	r := newRig(t, Options{})
	r.create(repairing(5, modeReplace, ""), "c")
	r.farm.Destroy("c", "main-1")
	r.farm.Destroy("c", "main-2")
	r.heals("c")
	equal(r, "nodes", r.nodes(), "main-3@c main-4@a main-5@b main-6@a main-7@b")
}

func TestADeadMemberIsStartedSoThatALostOneCanBeReplaced(t *testing.T) {
	r := newRig(t, Options{})
	r.create(repairing(3, modeReplace, ""), "c")
	r.farm.Destroy("c", "main-1")
	r.farm.Crash("c", "main-2")
	r.heals("c")
	equal(r, "nodes", r.nodes(), "main-2@b main-3@c main-4@a")
}

func TestAStuckNodeIsGivenTimeWhileAnotherComesUp(t *testing.T) {
	now := time.Now()
	target := model.Target{Spec: repairing(2, modeReplace, "2s")}
	for _, test := range []struct {
		other plan.Ailment
		stuck time.Duration
		want  api.Verb
	}{
		{plan.Well, 3 * time.Second, api.VerbRestart},
		{plan.Recovering, 3 * time.Second, ""},
		{plan.Changing, 3 * time.Second, ""},
		{plan.Recovering, restartPatience, api.VerbRestart},
	} {
		found := plan.Diagnosis{Nodes: []plan.NodeDiagnosis{
			{Node: model.Node{Name: "main-1"}, Ailment: test.other}, {Node: model.Node{Name: "main-2"}, Ailment: plan.Stuck},
		}}
		got := triage{
			record: model.Record{Cluster: model.Cluster{Target: target, Converged: &target}}, diagnosis: found, now: now,
			condition: store.Condition{Observation: observation(store.Observation{}, found, now.Add(-test.stuck))},
		}.decide()
		if got.verb != test.want {
			t.Errorf("after %s, while the other %s: got %q, want %q", test.stuck, test.other, got.verb, test.want)
		}
	}
}

func TestARestartThatDoesNotHelpIsFollowedByAReplacement(t *testing.T) {
	r := newRig(t, Options{})
	r.create(repairing(3, modeReplace, "1s"), "c")
	r.hang("c", "main-2")
	r.pass(time.Minute)
	// As if a restart had left it as it was.
	record, err := r.engine.Store().Record(r.ctx, "c")
	r.must(err)
	r.must(r.engine.Store().Update(r.ctx, func(tx *store.Tx) error {
		return tx.AddIntervention(r.ctx, store.Intervention{ClusterID: record.Cluster.ID, Node: "main-2", Verb: api.VerbRestart, Began: r.clock.Now()})
	}))
	r.pass(restartPatience / 4)
	r.told("c", "main-2 runs and does not serve; it will be replaced at", 1)
	r.pass(restartPatience)
	r.did("c", "repair: replace main-2")
}

// A soldOut provider makes no machine while it is set to.
type soldOut struct {
	*farm.Farm
	refuses *atomic.Bool
}

func (s soldOut) Ensure(ctx context.Context, machine model.Machine) (model.Location, error) {
	if s.refuses.Load() {
		return model.Location{}, api.Errorf(api.CodeFailed, "no capacity")
	}
	return s.Farm.Ensure(ctx, machine)
}

func TestAFailedReplacementIsTakenUpAgain(t *testing.T) {
	r, refuses := newRig(t, Options{}), new(atomic.Bool)
	r.options.Providers[api.LocalProvider] = soldOut{r.farm, refuses}
	r.create(repairing(3, modeReplace, ""), "c")
	refuses.Store(true)
	r.farm.Destroy("c", "main-1")
	r.breakAndWait()
	r.await("c", api.OperationFailed)
	refuses.Store(false)
	r.breakAndWait()
	r.did("c", "repair: start main-4")
	equal(r, "nodes", r.nodes(), "main-2@b main-3@c main-4@a")
	equal(r, "the state", r.status("c").State, api.Ready)
}

func TestRefusals(t *testing.T) {
	pausing := repairing(3, modeReplace, "")
	pausing.Update.OnFailure = api.OnFailurePause
	for name, test := range map[string]struct {
		spec   api.Spec
		harm   func(*rig)
		reason string
	}{
		"off":          {repairing(3, modeOff, ""), func(r *rig) { r.farm.Crash("c", "main-1") }, "repair.mode is off"},
		"restart only": {farm.Spec(3), func(r *rig) { r.farm.Destroy("c", "main-1") }, "repair.mode is restart"},
		"lost quorum": {repairing(3, modeReplace, ""), func(r *rig) {
			r.farm.Destroy("c", "main-1")
			r.farm.Destroy("c", "main-2")
		}, "too many members are lost"},
		"silent quorum": {repairing(3, modeReplace, ""), func(r *rig) {
			r.farm.Cut("c", "main-1", true)
			r.farm.Cut("c", "main-2", true)
		}, "has no quorum"},
		"a risk": {repairing(3, modeReplace, ""), func(r *rig) {
			record, err := r.engine.Store().Record(r.ctx, "c")
			r.must(err)
			r.must(r.engine.Store().Publish(r.ctx, record.Cluster.ID, []string{"main-1"}))
			r.farm.Destroy("c", "main-1")
		}, "risks outage"},
		"paused": {pausing, func(r *rig) {
			broken := pausing
			broken.Config = map[string]string{farm.Broken: "yes"}
			r.submit("c", broken)
			r.await("c", api.OperationPaused)
		}, "is paused"},
		"canceled": {repairing(3, modeReplace, ""), func(r *rig) {
			r.farm.Destroy("c", "main-1")
			r.command(api.Command{Verb: api.VerbRestart, Cluster: "c"})
			_, err := r.engine.Cancel(r.ctx, r.awaitWaitFor("main-1").ID)
			r.must(err)
		}, "left unfinished"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, Options{})
			r.create(test.spec, "c")
			test.harm(r)
			r.refuses("c", test.reason)
		})
	}
}

func TestDeadMembersAreStartedWithoutAQuorum(t *testing.T) {
	r := newRig(t, Options{})
	r.create(farm.Spec(3), "c")
	r.farm.Crash("c", "main-1")
	r.farm.Crash("c", "main-2")
	r.breakAndWait()
	r.did("c", "repair: start main-1")
}

func TestWhatRestsOrIsGoingIsLeftAlone(t *testing.T) {
	r := newRig(t, Options{})
	r.create(repairing(3, modeReplace, ""), "out", "stopped", "deleting")
	r.command(api.Command{Verb: api.VerbNodeOut, Cluster: "out", Node: "main-1"})
	r.command(api.Command{Verb: api.VerbStop, Cluster: "stopped"})
	for _, name := range []string{"out", "stopped"} {
		r.succeeds(name)
		r.farm.Destroy(name, "main-1")
	}
	r.farm.Cut("deleting", "main-1", true)
	r.command(api.Command{Verb: api.VerbDestroy, Cluster: "deleting"})
	_, err := r.engine.Cancel(r.ctx, r.await("deleting", api.OperationWaiting).ID)
	r.must(err)
	r.pass(time.Hour)
	r.pass(time.Hour)
	equal(r, "operations", len(r.operations("")), 6)
	r.told("", "repair", 0)
}

func TestAHoldStopsRepairUntilItEnds(t *testing.T) {
	r := newRig(t, Options{})
	r.create(repairing(3, modeReplace, ""), "timed", "open")
	for name, span := range map[string]api.Duration{"timed": "4h", "open": ""} {
		_, err := r.engine.Hold(r.ctx, name, api.HoldRequest{For: span, Reason: "looking"})
		r.must(err)
		r.farm.Destroy(name, "main-1")
		r.refuses(name, "the cluster is on hold")
		equal(r, "the reason in status", r.status(name).Hold.Reason, "looking")
	}
	r.pass(4 * time.Hour)
	r.told("timed", "the hold has run out", 1)
	r.did("timed", "repair: replace main-1")
	equal(r, "operations on hold", len(r.operations("open")), 1)
	r.must(r.engine.Unhold(r.ctx, "open"))
	r.must(r.engine.Unhold(r.ctx, "open"))
	r.told("open", "the hold was lifted", 1)
	r.pass(time.Minute)
	r.did("open", "repair: replace main-1")

	for _, bad := range []api.HoldRequest{{For: "soon"}, {For: "0s"}, {For: "-1h"}, {Reason: "two\nlines"}} {
		_, err := r.engine.Hold(r.ctx, "open", bad)
		equal(r, fmt.Sprintf("%+v is invalid", bad), api.HasCode(err, api.CodeInvalid), true)
	}
}

func TestRepairCuresAWaitingOperationAndLeavesItTheUsers(t *testing.T) {
	r := newRig(t, Options{})
	spec := repairing(3, modeReplace, "")
	r.create(spec, "c")
	r.farm.Cut("c", "main-2", true)
	spec.Version = "1.1.0"
	r.submit("c", spec)
	waiting := r.awaitWaitFor("main-2")
	r.must(r.engine.Store().Update(r.ctx, func(tx *store.Tx) error {
		record, err := tx.Record(r.ctx, "c")
		if err != nil {
			return err
		}
		record.Operation.Grant.Resources, record.Operation.By = []string{"delete a topic"}, "alice"
		return tx.Save(r.ctx, record, nil)
	}))
	r.farm.Destroy("c", "main-2")
	r.awaitWaitFor("main-2")
	r.breakAndWait()
	ended := r.succeeds("c")
	equal(r, "the operation", fmt.Sprint(ended.ID, ended.Cause, ended.Type, ended.By), fmt.Sprint(waiting.ID, waiting.Cause, waiting.Type, "alice"))
	equal(r, "its grant", fmt.Sprint(ended.Grant.Destroy, ended.Grant.Resources, ended.Grant.Waived), "[main-2] [delete a topic] []")
	r.told("c", "joined by: repair: replace main-2", 1)
	for _, node := range r.status("c").Nodes {
		equal(r, "the version of "+node.Name, node.Members[0].Version, "1.1.0")
	}
}

func TestOneClustersRepairsAreLimitedAcrossRestarts(t *testing.T) {
	r := newRig(t, Options{})
	r.create(repairing(3, modeReplace, "0s"), "c")
	for i := range clusterReplacements {
		node := fmt.Sprint("main-", i+1)
		r.farm.Destroy("c", node)
		r.pass(time.Minute)
		r.did("c", "repair: replace "+node)
		r.restartMonitor(Options{})
	}
	r.farm.Destroy("c", "main-4")
	r.refuses("c", "as many repairs as it may in an hour")
	r.pass(time.Hour)
	r.did("c", "repair: replace main-4")
}

func TestTheFleetsRepairsAreLimitedAcrossReplicas(t *testing.T) {
	options := Options{Monitor: settings.Monitor{RepairLimit: 1}}
	r := newRig(t, options)
	r.create(repairing(3, modeRestart, "0s"), "a", "b")
	other := *r
	other.start(options)
	r.farm.Crash("a", "main-1")
	r.farm.Crash("b", "main-2")
	// Neither serves, so each takes every cluster for its own.
	other.monitor.list(r.ctx)
	r.clock.Skip(time.Minute)
	other.monitor.dispatch(r.ctx)
	r.pass(0)
	other.monitor.checks.Wait()
	r.pass(time.Minute)
	r.told("", "began: repair", 1)
	r.succeeds("a")
	r.succeeds("b")
	r.pass(fleetSpan)
	r.told("", "began: repair", 2)
}

func TestRepairPausesWhileAZoneIsDown(t *testing.T) {
	r := newRig(t, Options{})
	r.create(repairing(3, modeReplace, "0s"), "a", "b")
	r.farm.Destroy("a", "main-2")
	r.farm.Destroy("b", "main-2")
	// The first to be checked must not be repaired for want of news of the other.
	for range 60 {
		r.pass(time.Second)
	}
	r.refuses("a", "every node in zone b is down")
	r.refuses("b", "every node in zone b is down")
	r.command(api.Command{Verb: api.VerbReplace, Cluster: "a", Node: "main-2"})
	r.succeeds("a")
	r.pass(time.Minute)
	r.did("b", "repair: replace main-2")
}

func TestRepairPausesWhileAFifthOfALargeFleetIsDown(t *testing.T) {
	r := newRig(t, Options{})
	names, spec := numbered(smallFleet+3), repairing(1, modeOff, "")
	r.create(spec, names[1:]...)
	r.create(repairing(3, modeReplace, "0s"), names[0])
	for _, name := range names[:9] {
		r.farm.Cut(name, "main-1", true)
	}
	for range 6 {
		r.pass(10 * time.Second)
	}
	r.refuses(names[0], "a fifth or more of the fleet")
	for _, name := range names[1:9] {
		r.farm.Cut(name, "main-1", false)
	}
	r.pass(time.Minute)
	r.pass(time.Minute)
	equal(r, "the repair", r.operations(names[0])[0].Cause, "repair: replace main-1")
}

func TestNodesThatWaitForABrokenOneAreNoOutage(t *testing.T) {
	r := newRig(t, Options{})
	r.create(farm.Spec(3), "c")
	record, err := r.engine.Store().Record(r.ctx, "c")
	r.must(err)
	var found plan.Diagnosis
	for i, ailment := range []plan.Ailment{plan.Dead, plan.Recovering, plan.Recovering} {
		found.Nodes = append(found.Nodes, plan.NodeDiagnosis{Node: model.Node{Name: fmt.Sprint("main-", i+1), Zone: "a"}, Ailment: ailment})
	}
	r.must(r.engine.Store().Update(r.ctx, func(tx *store.Tx) error {
		return tx.Observe(r.ctx, record.Cluster.ID, observation(store.Observation{}, found, r.clock.Now()))
	}))
	zones, err := r.engine.Store().ZoneTallies(r.ctx)
	r.must(err)
	equal(r, "the nodes that count as down", zones[0].Down, 1)
	r.must(outage(zones, api.DefaultProject))
}

func TestWhatCountsAsAnOutage(t *testing.T) {
	zone := func(name string, nodes, down int, cluster string) store.ZoneTally {
		return store.ZoneTally{Project: "p", Zone: name, Nodes: nodes, Down: down, OneCluster: cluster}
	}
	for name, test := range map[string]struct {
		zones []store.ZoneTally
		want  bool
	}{
		"one of three, each in a zone": {[]store.ZoneTally{zone("a", 1, 1, "x"), zone("b", 1, 0, ""), zone("c", 1, 0, "")}, false},
		"three of one cluster":         {[]store.ZoneTally{zone("", 7, 3, "x")}, false},
		"one each of two clusters":     {[]store.ZoneTally{zone("", 6, 2, "")}, false},
		"a fifth":                      {[]store.ZoneTally{zone("", 15, 3, "")}, true},
		"less than a fifth":            {[]store.ZoneTally{zone("", 16, 3, "")}, false},
		"a fifth over zones":           {[]store.ZoneTally{zone("a", 5, 2, "x"), zone("b", 5, 1, "y")}, true},
		"a zone":                       {[]store.ZoneTally{zone("a", 2, 2, "x"), zone("b", 50, 0, "")}, true},
		"another project's zone":       {[]store.ZoneTally{{Project: "q", Zone: "a", Nodes: 2, Down: 2}, zone("a", 50, 1, "x")}, false},
	} {
		if err := outage(test.zones, "p"); (err != nil) != test.want {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestAHostIsReplacedInItsZoneAndWipedWhenItReturns(t *testing.T) {
	r := newRig(t, Options{})
	var hosts []api.Host
	for i, zone := range []string{"a", "b", "c", "a", "b"} {
		hosts = append(hosts, api.Host{Address: fmt.Sprint("127.0.0.", i+1), Zone: zone})
	}
	r.providers = map[string]api.Provider{"rack": api.Provider{Kind: api.SSHProvider}.WithHosts(hosts...)}
	spec := repairing(3, modeReplace, "")
	spec.Pools = map[string]api.Pool{"main": {Count: 3, Provider: "rack"}}
	r.create(spec, "c")
	r.farm.Cut("c", "main-2", true)
	r.breakAndWait()
	r.did("c", "repair: replace main-2")
	equal(r, "nodes", r.nodes(), "main-1@a main-3@c main-4@b")

	r.pass(time.Minute)
	r.farm.Cut("c", "main-2", false)
	r.pass(time.Minute)
	r.did("c", "repair: wipe replaced hosts")
	equal(r, "machines", r.farm.Counts().Machines, 3)

	r.farm.Cut("c", "main-3", true)
	r.refuses("c", "no spare host in its zone")
}

func TestAKeptClusterIsPurgedWhenItsTimeEnds(t *testing.T) {
	r := newRig(t, Options{})
	names := []string{"kept", "held", "recovered"}
	r.create(farm.Spec(3), names...)
	for _, name := range names {
		r.command(api.Command{Verb: api.VerbDestroy, Cluster: name, Keep: "7d"})
		r.succeeds(name)
	}
	_, err := r.engine.Hold(r.ctx, "held", api.HoldRequest{})
	r.must(err)
	r.pass(6 * day)
	equal(r, "machines before then", r.farm.Counts().Machines, 9)
	r.command(api.Command{Verb: api.VerbRecover, Cluster: "recovered"})
	r.succeeds("recovered")
	r.pass(day)
	r.did("kept", "purge")
	left, err := r.engine.Names(r.ctx)
	r.must(err)
	if _, kept := left["kept"]; kept || r.farm.Counts().Machines != 6 || slices.ContainsFunc(r.operations("held"), func(o model.Operation) bool { return o.Cause == "purge" }) {
		t.Fatalf("left: %v", left)
	}
}

func TestARestoredDatabaseOnlyWatches(t *testing.T) {
	r := newRig(t, Options{})
	r.create(repairing(3, modeReplace, ""), "c")
	r.must(r.engine.Store().Update(r.ctx, func(tx *store.Tx) error { return tx.AwaitTakeover(r.ctx, store.OriginBackup) }))
	r.farm.Destroy("c", "main-1")
	r.breakAndWait()
	equal(r, "health", r.stored("c").Health, api.Degraded)
	equal(r, "operations", len(r.operations("c")), 1)
}
