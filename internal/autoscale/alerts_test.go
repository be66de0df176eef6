package autoscale

import (
	"context"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/caller"
	"github.com/drover/drover/internal/sim/farm"
	"github.com/drover/drover/internal/store"
)

func TestARepeatedAlertAddsOneNode(t *testing.T) {
	r := started(t, 9)
	busy := r.fire("Busy", "add-node")
	for range 4 {
		r.restart()
		r.pass(0)
		equal(r, "the outcome", r.send(busy), api.AlertRepeated)
		r.pass(2 * believed)
	}
	r.has(4)
	r.toldOnce("autoscale: adding a node to main, because alert Busy is firing")
	r.toldOnce("not acting again on alert Busy")
	shown := r.scaling()
	equal(r, "the bounds and the count", [3]int{shown.Min, shown.Count, shown.Max}, [3]int{3, 4, 9})
	equal(r, "the last decision", shown.Last.Action, api.AddNode)
	tallies, err := r.engine.Store().ScalingTallies(r.ctx)
	r.must(err)
	equal(r, "tallies", len(tallies), 2)
}

func TestAFlappingAlertAddsOneNodeHoweverLongItFlaps(t *testing.T) {
	r := started(t, 9)
	for range 12 {
		busy := r.fire("Busy", "scale-up")
		r.pass(defaultCooldown / 2)
		r.resolve(busy)
		r.pass(defaultCooldown / 2)
	}
	r.has(4)
	r.pass(defaultCooldown)
	r.fire("Busy", "scale-up")
	r.pass(0)
	r.has(5)
}

func TestAnAlertThatComesBackDuringItsChangeAddsNoOtherNode(t *testing.T) {
	r := started(t, 9)
	r.gauge.stall.Lock()
	busy := r.fire("Busy", "add-node")
	r.look(0)
	r.resolve(busy)
	r.look(2 * defaultCooldown)
	busy = alert("Busy", "add-node", firing, r.clock.Now())
	during := r.send(busy)
	r.resolve(busy)
	r.look(2 * defaultCooldown)
	r.gauge.stall.Unlock()
	r.rest()
	equal(r, "the outcome during the change", during, api.AlertRepeated)
	equal(r, "the outcome just after it", r.send(alert("Busy", "add-node", firing, r.clock.Now())), api.AlertRepeated)
	r.pass(2 * defaultCooldown)
	r.has(4)
}

func TestAKoperatorGroupNamesItsImportedPool(t *testing.T) {
	bounded := api.Pool{Autoscale: &api.Autoscale{Min: 3, Max: 5}}
	spec := api.Spec{Pools: map[string]api.Pool{"brokers": bounded, "big-disks": bounded}}
	for group, want := range map[string]string{"default": "brokers", "Big_Disks": "big-disks"} {
		wish, err := wishOf(api.Alert{Annotations: map[string]string{"brokerConfigGroup": group}}, api.AddNode, spec)
		if err != nil || wish.Pool != want {
			t.Errorf("%s gives %q and %v, want %s", group, wish.Pool, err, want)
		}
	}
}

func TestOneAlertOnEveryNodeAddsOneNode(t *testing.T) {
	r := started(t, 9)
	for _, node := range []string{"main-1", "main-2", "main-3"} {
		busy := alert("Busy", "add-node", firing, r.clock.Now())
		busy.Labels["node"] = node
		r.send(busy)
		r.pass(2 * defaultCooldown)
	}
	r.has(4)
}

func TestReplicasDecideOnce(t *testing.T) {
	r := started(t, 9)
	r.fire("Busy", "add-node")
	var replicas sync.WaitGroup
	for range 4 {
		replica := New(r.engine, Options{Now: r.clock.Now})
		replicas.Go(func() {
			defer replica.close()
			replica.round(r.ctx)
		})
	}
	replicas.Wait()
	r.rest()
	r.pass(2 * defaultCooldown)
	r.has(4)
	r.toldOnce("autoscale: adding a node to main, because")
}

func TestBoundsAndCooldown(t *testing.T) {
	r := started(t, 4)
	quiet := r.fire("Quiet", "downScale")
	r.refuses("the pool is at its min of 3")
	r.resolve(quiet)
	first := r.fire("First", "upScale")
	r.pass(0)
	second := r.fire("Second", "add-node")
	r.refuses("may not pass its max of 4")
	r.resolve(second)
	r.fire("Quiet", "remove-node")
	r.refuses("alert First, which asks for more nodes, is still firing")
	r.resolve(first)
	r.refuses("the pool cools down until")
	r.pass(defaultCooldown)
	r.has(3)
	equal(r, "refusals that stand", len(r.scaling().Refused), 0)
}

func TestWhatHoldsAnAlertBack(t *testing.T) {
	for reason, hinder := range map[string]func(*rig) (lift func()){
		"the cluster is on hold": func(r *rig) func() {
			_, err := r.engine.Hold(r.ctx, "c", api.HoldRequest{})
			r.must(err)
			return func() { r.must(r.engine.Unhold(r.ctx, "c")) }
		},
		"main-2 cannot be reached": func(r *rig) func() {
			r.farm.Cut("c", "main-2", true)
			return func() { r.farm.Cut("c", "main-2", false) }
		},
		"is unfinished": func(r *rig) func() {
			r.farm.Cut("c", "main-2", true)
			r.must(r.try(api.Command{Verb: api.VerbRestart}))
			return func() { r.farm.Cut("c", "main-2", false); r.rest() }
		},
		"left half done": func(r *rig) func() {
			r.farm.Cut("c", "main-2", true)
			r.must(r.try(api.Command{Verb: api.VerbEdit, Patch: `{"config": {"a": "b"}}`}))
			_, err := r.engine.Cancel(r.ctx, r.record().Operation.ID)
			r.must(err)
			r.rest()
			r.farm.Cut("c", "main-2", false)
			return func() { r.apply(api.Request{}) }
		},
		"state is stopped": func(r *rig) func() {
			r.must(r.try(api.Command{Verb: api.VerbStop}))
			r.rest()
			return func() { r.must(r.try(api.Command{Verb: api.VerbStart})); r.rest() }
		},
		"restored from a backup": func(r *rig) func() {
			r.update(func(tx *store.Tx) error { return tx.AwaitTakeover(r.ctx, store.OriginBackup) })
			return func() { r.update(func(tx *store.Tx) error { return tx.EndAwaiting(r.ctx) }) }
		},
		"quota": func(r *rig) func() {
			r.limit(3)
			return func() { r.limit(4) }
		},
	} {
		t.Run(reason, func(t *testing.T) {
			r := started(t, 9)
			lift := hinder(r)
			r.fire("Busy", "add-node")
			r.refuses(reason)
			lift()
			r.pass(slowestWeighing)
			r.has(4)
		})
	}
}

func (r *rig) limit(nodes int) {
	r.update(func(tx *store.Tx) error {
		project, err := tx.Project(r.ctx, api.DefaultProject)
		if err != nil {
			return err
		}
		project.Quota.Nodes = &nodes
		return tx.PutProject(r.ctx, project)
	})
}

func TestAnAlertThatEndsOrGoesStaleWhileHeldDoesNothing(t *testing.T) {
	r := started(t, 9)
	_, err := r.engine.Hold(r.ctx, "c", api.HoldRequest{})
	r.must(err)
	r.fire("Stale", "add-node")
	r.pass(fresh)
	r.resolve(r.fire("Over", "add-node"))
	r.must(r.engine.Unhold(r.ctx, "c"))
	r.pass(slowestWeighing)
	r.has(3)
}

func TestItAcceptsNoRisk(t *testing.T) {
	r := newRig(t, 9)
	r.edit(func(pool *api.Pool) { pool.Count = 4 })
	r.apply(api.Request{})
	r.gauge.set(func() { r.gauge.lastCopy = "main-4" })
	r.fire("Quiet", "remove-node")
	r.refuses("only a person can accept that c risks data-loss")
}

func TestAChangeThatFailsIsTriedAgainAfterTheCooldown(t *testing.T) {
	r := newRig(t, 9)
	var refusals atomic.Int32
	r.cloud.Around = func(_ context.Context, call farm.Call, do func() error) error {
		if call.Method == "Ensure" && refusals.Load() > 0 {
			return api.Errorf(api.CodeInvalid, "the type is sold out")
		}
		return do()
	}
	r.providers = map[string]api.Provider{"cloud": {Kind: api.HetznerProvider, Token: &api.Secret{Env: "TOKEN", Value: []byte("secret")}}}
	r.edit(func(pool *api.Pool) { pool.Provider = "cloud" })
	r.apply(api.Request{})
	for failures, nodes := range []int{4, 5, 6, 6} {
		busy := r.fire("Busy", "add-node")
		for try := range mostTries + 1 {
			refusals.Store(int32(failures - try))
			before := r.record().Cluster.Target.Serial
			r.pass(0)
			equal(r, "whether it tried", r.record().Cluster.Target.Serial != before, try <= failures && try < mostTries)
			before = r.record().Cluster.Target.Serial
			r.pass(0)
			r.pass(0)
			equal(r, "the target within the cool-down", r.record().Cluster.Target.Serial, before)
			r.clock.Skip(defaultCooldown)
		}
		r.has(nodes)
		r.resolve(busy)
		r.pass(defaultCooldown)
	}
}

func TestAVolumeGrowsUpToItsMost(t *testing.T) {
	r := newRig(t, 3)
	r.providers = map[string]api.Provider{"cloud": {Kind: api.HetznerProvider, Token: &api.Secret{Env: "TOKEN", Value: []byte("secret")}}}
	r.edit(func(pool *api.Pool) {
		pool.Provider, pool.Volumes, pool.Autoscale.VolumeMax = "cloud", map[string]api.Volume{"data": {Size: "40Gi"}}, "65Gi"
	})
	r.apply(api.Request{})
	size := func() api.Size { return r.record().Cluster.Target.Spec.Pools["main"].Volumes["data"].Size }
	for _, step := range []struct{ by, want api.Size }{{"", "50Gi"}, {"10G", "60Gi"}, {"1Ti", "65Gi"}} {
		full := alert("Full", "resizePvc", firing, r.clock.Now())
		full.Annotations["incrementBy"] = string(step.by)
		r.send(full)
		r.pass(0)
		equal(r, "the size", size(), step.want)
		equal(r, "a node's disk", api.SizeOf(r.cloud.Servers("c")["main-1"].Shape.Disks["data"].GiB), step.want)
		r.resolve(full)
		r.pass(defaultCooldown)
	}
	r.fire("Full", "grow-volume")
	r.refuses("it is at its volumeMax of 65Gi")

	r.spec.Labels = map[string]string{"team": "a"}
	r.apply(api.Request{})
	r.apply(api.Request{Overwrite: true})
	r.must(r.try(api.Command{Verb: api.VerbRollback, Revision: 1}))
	equal(r, "the size after applies and a rollback", size(), "65Gi")
}

func TestAlertsThatCannotBeActedOn(t *testing.T) {
	r := started(t, 9)
	for reason, labels := range map[string]map[string]string{
		`"explode" is no action`:            {"drover_action": "explode"},
		`there is no cluster "other"`:       {"cluster": "other"},
		"no label or annotation named clus": {"cluster": ""},
		`did you mean "main"`:               {"pool": "mian"},
		`about the project "shop"`:          {"project": "shop"},
		"no autoscale.volumeMax":            {"drover_action": "grow-volume"},
	} {
		bad := alert("Bad", "add-node", firing, time.Time{})
		for name, value := range labels {
			bad.Labels[name] = value
		}
		if _, err := r.scaler.SendAlerts(r.ctx, "", api.AlertGroup{Alerts: []api.Alert{bad}}); !api.HasCode(err, api.CodeInvalid) || !strings.Contains(err.Error(), reason) {
			t.Errorf("got %v, want %q", err, reason)
		}
		equal(r, "its outcome beside a good one", r.send(bad, alert("Good", "add-node", resolved, time.Time{})), api.AlertRejected)
	}
	good := api.AlertGroup{Alerts: []api.Alert{alert("Busy", "add-node", firing, r.clock.Now())}}
	_, err := r.scaler.SendAlerts(caller.In(r.ctx, "shop"), "", good)
	equal(r, "another project has no such cluster", api.HasCode(err, api.CodeInvalid), true)
	_, err = r.scaler.SendAlerts(r.ctx, "", api.AlertGroup{})
	equal(r, "an empty group is invalid", api.HasCode(err, api.CodeInvalid), true)
	equal(r, "an alert with no action", r.send(alert("Other", "", firing, r.clock.Now())), api.AlertIgnored)
	r.pass(0)
	r.has(3)
}
