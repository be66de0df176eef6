package monitor

import (
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

func TestANodeThatARestoreWaitsForIsNotReplaced(t *testing.T) {
	r := newRig(t, Options{})
	r.create(repairing(3, modeReplace, ""), "c")
	backup, err := r.engine.CreateBackup(r.ctx, "c")
	r.must(err)
	restore := api.Request{Commands: []api.Command{{Verb: api.VerbRestore, Cluster: "c", Backup: backup.ID}}}
	accepted, err := r.engine.Submit(r.ctx, api.Submission{Request: restore, Allow: []string{"data-loss"}, Detach: true})
	r.must(err)
	r.farm.Cut("c", "main-3", true)
	ended := make(chan error, 1)
	go func() { ended <- r.engine.RunUntilIdle(r.ctx, []string{accepted.Operations[0].ID}) }()
	r.await("c", api.OperationWaiting)
	r.breakAndWait()
	r.pass(time.Hour)
	r.told("c", "a backup is being restored", 1)
	r.farm.Cut("c", "main-3", false)
	r.must(<-ended)
	r.succeeds("c")
	equal(r, "operations", len(r.operations("c")), 2)
	equal(r, "the nodes", r.status("c").Nodes[2].Name, "main-3")

	r.farm.Destroy("c", "main-3")
	r.breakAndWait()
	r.did("c", "repair: replace main-3")
}

func TestRepairWaitsUntilARestoreHasEnded(t *testing.T) {
	founded := model.Cluster{Converged: &model.Target{}}
	founded.Target.Restore.Generation, founded.State.Generation, founded.State.Bootstrapped = 1, 1, true
	for name, operation := range map[string]*model.Operation{"under way": {}, "canceled": nil} {
		why, _ := triage{record: model.Record{Cluster: founded, Operation: operation}}.clusterObstacle(policy{mode: modeReplace})
		if !strings.Contains(why, "restore") {
			t.Errorf("once the founders have the backup, a restore that is %s gives %q", name, why)
		}
	}
}
