package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/caller"
	"github.com/drover/drover/internal/sim/farm"
	"github.com/drover/drover/internal/store"
)

const (
	good = "change: {config: {size: 1.30}}\n"
	bad  = "change: {config: {" + farm.Broken + ": yes}}\n"
)

func TestWavesGoInOrderAndTheOldManifestUndoesNothing(t *testing.T) {
	r := newRig(t, 6)
	r.serve()
	r.start("up", good+"waves: [{size: 1, soak: 10m}, {size: 34%, approval: true}, {size: rest, parallel: 3}]")
	shown := r.await("up", api.RolloutWaiting, api.ObstacleSoak, "succeeded pending pending pending pending pending")
	r.expect(shown.Estimate.Or(0) > 9*time.Minute, "the estimate is %q", shown.Estimate)
	_, err := r.SteerRollout(r.ctx, "up", api.RolloutApprove, api.Steering{})
	r.refused(err, api.CodeInvalid, "not waiting for approval")

	r.clock.Skip(10 * time.Minute)
	r.await("up", api.RolloutWaiting, api.ObstacleApproval, "succeeded pending pending pending pending pending")
	r.steer("up", api.RolloutApprove, api.Steering{})
	r.await("up", api.RolloutSucceeded, "", "succeeded succeeded succeeded succeeded succeeded succeeded")
	for i, wave := range []int{1, 2, 2, 3, 3, 3} {
		r.expect(r.target("up", i).Wave == wave && len(r.runs("up", i)) == 1, "%+v", r.target("up", i))
	}
	r.expect(!r.runs("up", 2)[0].Created.Before(r.runs("up", 1)[0].Finished), "wave 2 ran two at once")

	for _, plan := range r.apply(r.ctx, r.file).Clusters {
		r.expect(plan.Action == api.PlanNone && len(plan.Overrides) == 1, "the old manifest plans %+v", plan)
	}
	r.expect(r.spec(5).Config["size"] == "1.30", "the setting is %q", r.spec(5).Config["size"])
}

func TestABadChangeStopsAtTheFirstCluster(t *testing.T) {
	r := newRig(t, 4)
	r.serve()
	r.start("bad", bad+"waves: [{size: 1}, {size: rest, parallel: 3}]")
	r.await("bad", api.RolloutPaused, api.ObstacleBudget, "failed pending pending pending")
	r.expect(r.spec(0).Config[farm.Broken] == "", "the change was not undone")

	r.start("bad", bad+"waves: [{size: 1}, {size: rest, parallel: 3}]")
	r.expect(r.show("bad").State == api.RolloutPaused, "starting it again went past the budget")
	_, err := r.StartRollout(r.ctx, r.load("bad", good))
	r.refused(err, api.CodeInvalid, "drover rollout cancel bad")

	r.steer("bad", api.RolloutResume, api.Steering{})
	shown := r.await("bad", api.RolloutPaused, api.ObstacleBudget, "failed failed pending pending")
	r.expect(len(shown.Failures) == 1 && slices.Equal(shown.Failures[0].Clusters, []string{name(0), name(1)}), "the failures are %+v", shown.Failures)
	r.steer("bad", api.RolloutCancel, api.Steering{})
	r.await("bad", api.RolloutCanceled, "", "failed failed canceled canceled")
	r.expect(len(r.runs("bad", 2))+len(r.runs("bad", 3)) == 0, "it reached further")
}

func TestACanaryThatWasSkippedProvesNothing(t *testing.T) {
	r := newRig(t, 4)
	r.start("bad", bad+"waves: [{size: 1}, {size: rest, parallel: 3}]")
	r.do(0, api.VerbDestroy, "")
	r.serve()
	r.await("bad", api.RolloutPaused, api.ObstacleBudget, "skipped failed pending pending")
}

func TestTheRealCanaryGetsTheSoakOfOneThatWasSkipped(t *testing.T) {
	r := newRig(t, 4)
	r.start("up", good+"waves: [{size: 1, soak: 1h}, {size: rest, parallel: 3, soak: 10m}]")
	r.do(0, api.VerbStop, "")
	r.serve()
	shown := r.await("up", api.RolloutWaiting, api.ObstacleSoak, "skipped succeeded pending pending")
	r.expect(strings.Contains(shown.Reason, "for 1h"), "%s", shown.Reason)
	r.clock.Skip(time.Hour)
	shown = r.await("up", api.RolloutWaiting, api.ObstacleSoak, "skipped succeeded succeeded succeeded")
	r.expect(strings.Contains(shown.Reason, "for 10m"), "%s", shown.Reason)
	r.clock.Skip(10 * time.Minute)
	r.await("up", api.RolloutSucceeded, "", "skipped succeeded succeeded succeeded")
}

func TestAnApprovalAndAGateHoldThoughTheirWaveIsCanceled(t *testing.T) {
	r := newRig(t, 2)
	var open atomic.Bool
	gate := r.listen(func(w http.ResponseWriter, _ *http.Request) {
		if !open.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	})
	r.serve()
	r.start("up", good+"waves: [{size: 1, approval: true, gate: {url: '"+gate+"'}}, {size: rest}]")
	shown := r.steer("up", api.RolloutCancel, api.Steering{Clusters: []string{name(0)}})
	r.expect(shown.WaitsFor == api.ObstacleApproval, "%+v", shown)
	r.steer("up", api.RolloutApprove, api.Steering{})
	r.await("up", api.RolloutWaiting, api.ObstacleGate, "canceled pending")
	open.Store(true)
	r.await("up", api.RolloutSucceeded, "", "canceled succeeded")
}

func TestFailuresWithinTheBudgetFailItAtTheEndAndCanBeRetried(t *testing.T) {
	r := newRig(t, 4, func(i int, spec *api.Spec) {
		if i == 1 || i == 2 {
			single(spec)
		}
	})
	r.serve()
	r.start("up", good+"failureBudget: 50%")
	r.await("up", api.RolloutFailed, "", "succeeded failed failed succeeded")
	r.expect(r.target("up", 1).Error.Code == api.CodeConsent && len(r.runs("up", 1)) == 0, "%+v", r.target("up", 1))

	r.do(1, api.VerbEdit, `{"pools": {"main": {"count": 3}}}`)
	r.steer("up", api.RolloutRetry, api.Steering{Clusters: []string{name(1)}})
	r.await("up", api.RolloutFailed, "", "succeeded succeeded failed succeeded")
	_, err := r.SteerRollout(r.ctx, "up", api.RolloutRetry, api.Steering{Clusters: []string{name(0)}})
	r.refused(err, api.CodeInvalid, "only a target that failed")

	r.start("newer", "change: {config: {size: 2}}\nallow: [outage:"+name(2)+"]\nselect: {include: [{name: c-00002}]}")
	r.await("newer", api.RolloutSucceeded, "", "succeeded")
	r.steer("up", api.RolloutRetry, api.Steering{})
	r.await("up", api.RolloutSucceeded, "", "succeeded succeeded skipped succeeded")
	r.expect(r.spec(2).Config["size"] == "2", "a retry took back a newer rollout's change")
}

func TestADryRunGroupsTheOutcomesAndChangesNothing(t *testing.T) {
	r := newRig(t, 5, func(i int, spec *api.Spec) {
		switch i {
		case 0:
			spec.Config = map[string]string{"size": "1.30"}
		case 2:
			single(spec)
		case 4:
			spec.Maintenance = &api.Maintenance{Zone: "Asia/Tokyo", Windows: []api.Window{{Days: []string{"sun"}, Start: "03:00", Duration: "1h"}}}
		}
	})
	r.do(3, api.VerbStop, "")
	r.clock.Set("2027-01-04T00:00:00Z")
	starts := r.farm.Counts().Starts
	plan, err := r.PlanRollout(r.ctx, r.load("up", good+"waves: [{size: 1}, {size: 2}]"))
	r.must(err)
	var got []string
	for _, target := range plan.Targets {
		got = append(got, fmt.Sprint(target.Cluster, " ", target.Wave, " ", target.Outcome))
	}
	want := []string{"c-00001 1 will-change", "c-00002 2 needs-consent", "c-00004 2 will-change", "c-00000 3 already-there", "c-00003 3 cannot"}
	r.expect(slices.Equal(got, want), "got %q", got)
	r.expect(plan.Targets[2].Window.Local == "2027-01-10T03:00:00+09:00" && strings.Contains(plan.Targets[4].Reason, "stopped"), "%+v", plan.Targets)
	rollouts, _ := r.Rollouts(r.ctx)
	r.expect(len(rollouts) == 0 && r.farm.Counts().Starts == starts, "a dry run did something")
}

func TestWhatCannotWorkIsRefusedBeforeAnythingStarts(t *testing.T) {
	r := newRig(t, 2, func(_ int, spec *api.Spec) { single(spec) })
	for text, words := range map[string]string{
		good + "select: {include: [{name: c}]}":                              "matches no cluster",
		good + "select: {include: [{}], exclude: [{kind: sim}]}":             "matches no cluster",
		"change: {pools: {main: {provider: nowhere}}}":                       "fits none of the 2",
		"change: {kind: etcd}":                                               "cannot change",
		"change: {task: finalize}":                                           "has no finalize",
		"change: {maintenance: {windows: [{start: '25:00', duration: 1h}]}}": "not a time of day",
	} {
		_, err := r.StartRollout(r.ctx, r.load("up", text))
		r.refused(err, api.CodeInvalid, words)
	}
	_, err := r.StartRollout(r.ctx, r.load("up", good))
	r.refused(err, api.CodeConsent, "allow: [outage]")
	spec := r.load("up", good)
	spec.Select.Include[0].Name, spec.Waves = "(", []api.WaveSpec{{Size: "101%"}}
	_, err = r.StartRollout(r.ctx, spec)
	r.refused(err, api.CodeInvalid, "select.include.0.name")
	r.refused(err, api.CodeInvalid, "waves.0.size")
	rollouts, _ := r.Rollouts(r.ctx)
	r.expect(len(rollouts) == 0, "%+v", rollouts)
}

func TestATargetWaitsItsTurnAndIsPlannedAfresh(t *testing.T) {
	r := newRig(t, 6, func(_ int, spec *api.Spec) { spec.Labels = map[string]string{"env": "prod"} })
	r.start("up", good+"waves: [{size: rest}]\nselect: {include: [{labels: {env: prod}}]}")
	r.hold(0, true)
	r.farm.Cut(name(1), "main-1", true)
	_, err := r.submit(api.Command{Verb: api.VerbEdit, Cluster: name(1), Patch: `{"config": {"mine": 1}}`})
	r.must(err)
	r.do(2, api.VerbStop, "")
	r.do(3, api.VerbDestroy, "")
	r.do(4, api.VerbEdit, `{"labels": null}`)
	r.serve()
	r.await("up", api.RolloutWaiting, api.ObstacleTargets, "waiting waiting skipped skipped skipped succeeded")
	r.expect(r.target("up", 0).WaitsFor == api.ObstacleHold && r.target("up", 1).WaitsFor == api.ObstacleBusy, "%+v", r.list("up"))

	r.hold(0, false)
	r.farm.Cut(name(1), "main-1", false)
	r.await("up", api.RolloutSucceeded, "", "succeeded succeeded skipped skipped skipped succeeded")
	r.expect(reflect.DeepEqual(r.spec(1).Config, map[string]string{"mine": "1", "size": "1.30"}), "%v", r.spec(1).Config)
}

func TestAnotherRolloutHasAClusterUntilItsSoakIsOver(t *testing.T) {
	r := newRig(t, 1)
	r.serve()
	r.start("first", good+"waves: [{size: 1, soak: 1h}]")
	r.await("first", api.RolloutWaiting, api.ObstacleSoak, "succeeded")
	r.start("second", "change: {task: restart}")
	shown := r.await("second", api.RolloutWaiting, api.ObstacleTargets, "waiting")
	r.expect(strings.Contains(shown.Reason, "the rollout first has it"), "%s", shown.Reason)
	r.clock.Skip(time.Hour)
	r.await("second", api.RolloutSucceeded, "", "succeeded")
}

func TestSicknessInASoakCountsAgainstTheBudget(t *testing.T) {
	r := newRig(t, 2)
	r.serve()
	r.start("up", good+"waves: [{size: 1, soak: 10m}]")
	r.await("up", api.RolloutWaiting, api.ObstacleSoak, "succeeded pending")
	r.farm.Hang(name(0), "main-2")
	r.clock.Skip(time.Minute)
	r.await("up", api.RolloutPaused, api.ObstacleBudget, "failed pending")
	r.expect(strings.Contains(r.target("up", 0).Reason, "during the soak"), "%+v", r.target("up", 0))

	r.do(0, api.VerbRestart, "")
	r.steer("up", api.RolloutRetry, api.Steering{})
	r.await("up", api.RolloutWaiting, api.ObstacleSoak, "succeeded pending")
	r.clock.Skip(10 * time.Minute)
	r.await("up", api.RolloutSucceeded, "", "succeeded succeeded")
}

func TestPausingAndCanceling(t *testing.T) {
	r := newRig(t, 5)
	r.farm.Cut(name(0), "main-1", true)
	r.farm.Cut(name(2), "main-1", true)
	r.serve()
	r.start("up", good+"waves: [{size: rest}]")
	r.await("up", api.RolloutRunning, "", "running pending pending pending pending")
	r.steer("up", api.RolloutPause, api.Steering{})
	r.farm.Cut(name(0), "main-1", false)
	r.await("up", api.RolloutPaused, api.ObstaclePause, "succeeded pending pending pending pending")

	r.steer("up", api.RolloutCancel, api.Steering{Clusters: []string{name(1)}})
	r.steer("up", api.RolloutResume, api.Steering{})
	r.await("up", api.RolloutRunning, "", "succeeded canceled running pending pending")
	r.until("the target says what it waits for", func() bool { return strings.HasPrefix(r.target("up", 2).Reason, "waiting") })
	r.steer("up", api.RolloutCancel, api.Steering{})
	r.clock.Skip(time.Minute)
	r.await("up", api.RolloutCanceled, "", "succeeded canceled canceled canceled canceled")
	r.expect(r.runs("up", 2)[0].State == api.OperationCanceled, "a stuck operation was left running")
	r.steer("up", api.RolloutCancel, api.Steering{})
}

func TestACanceledTargetThatIsGettingOnFinishes(t *testing.T) {
	r := newRig(t, 2, func(_ int, spec *api.Spec) { spec.Update.Settle = "300ms" })
	r.serve()
	r.start("up", good)
	r.await("up", api.RolloutRunning, "", "running pending")
	r.steer("up", api.RolloutCancel, api.Steering{})
	r.await("up", api.RolloutCanceled, "", "succeeded canceled")
}

func TestRollbackGoesInReverseAndKeepsWhatUsersChangedSince(t *testing.T) {
	r := newRig(t, 4, func(_ int, spec *api.Spec) { spec.Config = map[string]string{"size": "1"} })
	r.serve()
	r.start("up", "change: {config: {size: 2, extra: 1}, labels: {new: yes}}\nwaves: [{size: 1}, {size: 2}, {size: rest, approval: true}]")
	r.await("up", api.RolloutWaiting, api.ObstacleApproval, "succeeded succeeded succeeded pending")
	r.do(1, api.VerbEdit, `{"config": {"size": 7, "mine": 1}}`)

	undo := r.steer("up", api.RolloutRollback, api.Steering{})
	r.await(undo.Name, api.RolloutSucceeded, "", "succeeded succeeded succeeded")
	r.await("up", api.RolloutCanceled, "", "succeeded succeeded succeeded canceled")
	for i := range 2 {
		r.expect(!r.runs(undo.Name, i)[0].Created.Before(r.runs(undo.Name, i+1)[0].Finished), "%s went back before %s", name(i), name(i+1))
	}
	r.expect(reflect.DeepEqual(r.spec(0), r.spec(3)) && reflect.DeepEqual(r.spec(2), r.spec(3)), "%+v", r.spec(0))
	r.expect(reflect.DeepEqual(r.spec(1).Config, map[string]string{"size": "7", "mine": "1"}), "%v", r.spec(1).Config)
	_, err := r.SteerRollout(r.ctx, undo.Name, api.RolloutRollback, api.Steering{})
	r.refused(err, api.CodeInvalid, "itself a rollback")
}

func TestRollbackMendsAClusterThatPausedOnItsFailure(t *testing.T) {
	r := newRig(t, 2, func(_ int, spec *api.Spec) { spec.Update.OnFailure = api.OnFailurePause })
	r.serve()
	r.start("bad", bad)
	r.await("bad", api.RolloutPaused, api.ObstacleBudget, "failed pending")
	r.await(r.steer("bad", api.RolloutRollback, api.Steering{}).Name, api.RolloutSucceeded, "", "succeeded")
	status, err := r.real.Status(r.ctx, name(0))
	r.expect(err == nil && status.Health == api.Healthy && status.Operation == nil, "%+v %v", status, err)
}

func TestAfterARestartRunningTargetsGoFirstThenRetriesThenPending(t *testing.T) {
	r := newRig(t, 3, func(i int, spec *api.Spec) {
		if i == 0 {
			single(spec)
		}
	})
	r.farm.Cut(name(1), "main-1", true)
	r.start("up", good+"waves: [{size: rest}]\nfailureBudget: 1")
	stop := r.background(func(ctx context.Context) error { return r.RunOne(ctx, "up") })
	r.await("up", api.RolloutRunning, "", "failed running pending")
	r.do(0, api.VerbEdit, `{"pools": {"main": {"count": 3}}}`)
	stop()
	r.steer("up", api.RolloutRetry, api.Steering{})
	r.must(r.real.Close())

	r.farm.Cut(name(1), "main-1", false)
	r.open()
	r.expect(r.show("up").Interrupted, "it is not shown as interrupted")
	r.must(r.RunOne(r.ctx, "up"))
	r.await("up", api.RolloutSucceeded, "", "succeeded succeeded succeeded")
	running, retried, pending := r.runs("up", 1), r.runs("up", 0), r.runs("up", 2)
	r.expect(len(running)+len(retried)+len(pending) == 3 && !retried[0].Created.Before(running[0].Finished) && !pending[0].Created.Before(retried[0].Finished),
		"%+v\n%+v\n%+v", running, retried, pending)
}

func TestOnlyAnAdminOfAllProjectsSpansThem(t *testing.T) {
	r := newRig(t, 1)
	r.must(r.store.Update(r.ctx, func(tx *store.Tx) error {
		return errors.Join(tx.PutProject(r.ctx, api.Project{Name: api.DefaultProject}), tx.PutProject(r.ctx, api.Project{Name: "other"}))
	}))
	r.apply(caller.In(r.ctx, "other"), farm.Manifest("c", 1))
	as := func(role api.Role) context.Context {
		identity := api.Identity{Name: "ann", Projects: map[string]api.Role{api.DefaultProject: role}}
		return caller.As(caller.Identified(r.ctx, identity), caller.Caller{Name: "ann", Role: role})
	}
	wide := r.load("all", good+"select: {include: [{project: '.*'}]}")
	_, err := r.StartRollout(as(api.RoleAdmin), wide)
	r.refused(err, api.CodeForbidden, "admin of all projects")
	_, err = r.StartRollout(as(api.RoleOperator), r.load("hook", good+"notify: [{webhook: 'http://127.0.0.1:9/'}]"))
	r.refused(err, api.CodeForbidden, "notify.0.webhook")
	_, err = r.StartRollout(as(api.RoleOperator), r.load("gate", good+"waves: [{size: 1, gate: {url: 'http://127.0.0.1:9/'}}]"))
	r.refused(err, api.CodeForbidden, "waves.0.gate")

	r.serve()
	_, err = r.StartRollout(r.ctx, wide)
	r.must(err)
	r.await("all", api.RolloutSucceeded, "", "succeeded succeeded")
	_, err = r.Rollout(as(api.RoleAdmin), "all")
	r.refused(err, api.CodeNotFound, "no rollout")
	_, err = r.RolloutTargets(r.ctx, "all", api.TargetQuery{Cluster: name(0)})
	r.refused(err, api.CodeInvalid, "several projects")
}

func TestARolloutActsWithItsStartersPrivileges(t *testing.T) {
	r := newRig(t, 2)
	allow := func(paths ...string) {
		r.must(r.store.Update(r.ctx, func(tx *store.Tx) error {
			return tx.PutProject(r.ctx, api.Project{Name: api.DefaultProject, Allow: api.Allowances{Providers: []string{api.LocalProvider}, Paths: paths}})
		}))
	}
	folder := t.TempDir()
	allow(folder)
	_, err := r.StartRollout(caller.As(r.ctx, caller.Caller{Name: "ann", Role: api.RoleOperator}),
		r.load("grow", "change: {backups: {folder: "+folder+"}}\nwaves: [{size: 1}, {size: rest, approval: true}]"))
	r.must(err)
	r.serve()
	r.await("grow", api.RolloutWaiting, api.ObstacleApproval, "succeeded pending")
	r.expect(r.runs("grow", 0)[0].By == "ann", "%+v", r.runs("grow", 0))
	allow()
	r.steer("grow", api.RolloutApprove, api.Steering{})
	r.await("grow", api.RolloutPaused, api.ObstacleBudget, "succeeded failed")
	r.expect(r.target("grow", 1).Error.Code == api.CodeForbidden, "%+v", r.target("grow", 1))
}

func TestNothingStartsWhileTheDatabaseAwaitsTakeover(t *testing.T) {
	r := newRig(t, 1)
	r.start("up", good)
	r.must(r.store.Update(r.ctx, func(tx *store.Tx) error { return tx.AwaitTakeover(r.ctx, store.OriginBackup) }))
	_, err := r.StartRollout(r.ctx, r.load("other", good))
	r.refused(err, api.CodeBusy, "restored")
	moved, err := r.newRunner(r.show("up").ID, false).turn(r.ctx)
	r.expect(!moved && err == nil && r.target("up", 0).State == api.RolloutPending, "moved: %v, %v", moved, err)
	r.must(r.store.Update(r.ctx, func(tx *store.Tx) error { return tx.EndAwaiting(r.ctx) }))
	r.serve()
	r.await("up", api.RolloutSucceeded, "", "succeeded")
}

func TestOldRolloutsAreDroppedButNoUnfinishedOne(t *testing.T) {
	const kept = 20
	r := newRig(t, 1)
	r.start("unfinished", good)
	var first string
	end := func(i int) {
		rollout := r.start(fmt.Sprint("r", i), good)
		r.steer(rollout.Name, api.RolloutCancel, api.Steering{})
		first = cmp.Or(first, rollout.ID)
	}
	listed := func() int {
		all, err := r.Rollouts(r.ctx)
		r.must(err)
		return len(all)
	}
	for i := range kept + 1 {
		end(i)
	}
	r.expect(listed() == kept+2, "a recent rollout was dropped")
	r.clock.Skip(31 * 24 * time.Hour)
	end(kept + 1)
	targets, err := r.store.Targets(r.ctx, first, "", 0, 0)
	r.expect(listed() == kept+1 && len(targets) == 0 && err == nil, "%d are left, and of the first %v, %v", listed(), targets, err)
	r.expect(len(r.list("unfinished"))+len(r.list("r2")) == 2, "those that stay have lost their targets")
}

func TestAnEditIsCheckedAsAManifestIs(t *testing.T) {
	r := newRig(t, 1, func(_ int, spec *api.Spec) { spec.Protect = true })
	for patch, words := range map[string]string{
		`[]`:                                 "JSON object",
		`{"cofnig": {}}`:                     `did you mean "config"`,
		`{"pools": {"main": {"count": -1}}}`: "pools.main.count",
		`{"protect": false}`:                 "only a manifest",
		`{"version": null}`:                  "version",
		`{"tls": {"trust": [{"ref": "x"}]}}`: "has no value",
	} {
		_, err := r.submit(api.Command{Verb: api.VerbEdit, Cluster: name(0), Patch: patch})
		r.refused(err, api.CodeInvalid, words)
	}
	version := r.spec(0).Version
	accepted, err := r.submit(api.Command{Verb: api.VerbEdit, Cluster: name(0), Patch: `{"version": "` + version[:strings.LastIndex(version, ".")] + `"}`})
	r.expect(err == nil && len(accepted.Operations) == 0, "its own minor plans %+v, %v", accepted.Plan, err)
}
