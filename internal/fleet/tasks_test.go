package fleet

import (
	"maps"
	"slices"
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/driver"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/sim/farm"
)

func TestEachTaskRunsOnce(t *testing.T) {
	r := newRig(t, 2, func(_ int, spec *api.Spec) { spec.Config = map[string]string{farm.TLS: "on"} })
	r.serve()
	for _, task := range []string{"restart", "rotate-certificates", "backup"} {
		r.start(task, "change: {task: "+task+"}")
		r.await(task, api.RolloutSucceeded, "", "succeeded succeeded")
		r.expect(task == "backup" || len(r.runs(task, 1)) == 1, "%s ran %+v", task, r.runs(task, 1))
	}
	backups, err := r.real.Backups(r.ctx, name(1))
	r.expect(err == nil && len(backups) == 1 && backups[0].ID == r.target("backup", 1).Backup, "%+v %v", backups, err)
	_, err = r.SteerRollout(r.ctx, "restart", api.RolloutRollback, api.Steering{})
	r.refused(err, api.CodeInvalid, "cannot be taken back")
}

func TestARebootReachesEachMachineThatCanHaveOne(t *testing.T) {
	r := newRig(t, 2, func(i int, spec *api.Spec) {
		if pool := spec.Pools["main"]; i == 0 {
			pool.Provider = api.SandboxProvider
			spec.Pools = map[string]api.Pool{"main": pool}
		}
	})
	r.serve()
	r.start("boot", "change: {task: reboot}")
	r.await("boot", api.RolloutPaused, api.ObstacleBudget, "succeeded failed")
	record, err := r.store.Record(r.ctx, name(0))
	r.must(err)
	for node, machine := range record.Cluster.State.Machines {
		r.expect(machine.Reboots == 1, "%s had %d reboots", node, machine.Reboots)
	}
	r.expect(len(record.Cluster.State.Machines) == 3 && len(r.runs("boot", 1)) == 0, "%+v", r.list("boot"))
	r.refused(r.target("boot", 1).Error, api.CodeInvalid, "does not reboot")
}

// finalizing is a driver whose upgrades end with a step that cannot be taken back.
type finalizing struct{ driver.Driver }

func (f finalizing) Goal(view *model.View, pass model.Pass) (model.Goal, error) {
	goal, err := f.Driver.Goal(view, pass)
	goal.Chores = append(slices.Clip(goal.Chores), model.ChoreFinalize)
	if version := view.Target.Finalized; version != "" {
		goal.Resources = append(goal.Resources, model.Resource{
			ID: "finalize", Kind: "finalize", Digest: version, Phase: model.After, Task: true, EnsureRisk: api.RiskIrreversible,
		})
	}
	return goal, err
}

func TestFinalizingNeedsConsentAndIsDoneOnce(t *testing.T) {
	r := newRig(t, 2)
	r.must(r.real.Close())
	r.options.Drivers = maps.Clone(r.options.Drivers)
	r.options.Drivers[farm.Kind] = finalizing{r.options.Drivers[farm.Kind]}
	r.open()
	r.serve()
	const finalize = "change: {task: finalize}\nfailureBudget: 1\n"
	_, err := r.StartRollout(r.ctx, r.load("end", finalize))
	r.refused(err, api.CodeConsent, "allow: [irreversible]")

	r.start("one", finalize+"allow: [irreversible:"+name(0)+"]")
	r.await("one", api.RolloutFailed, "", "succeeded failed")
	r.expect(len(r.runs("one", 0)) == 1 && len(r.runs("one", 1)) == 0, "%+v", r.list("one"))
	r.start("all", finalize+"allow: [irreversible]")
	r.await("all", api.RolloutSucceeded, "", "succeeded succeeded")
	r.expect(len(r.runs("all", 0)) == 0 && len(r.runs("all", 1)) == 1, "%+v", r.list("all"))
	for i := range 2 {
		record, err := r.store.Record(r.ctx, name(i))
		r.expect(err == nil && record.Cluster.State.Resources["finalize"].Digest == r.spec(i).Version, "%s is not finalized: %v", name(i), err)
	}
}
