package admin_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/caller"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/store"
)

func TestATakeoverKeepsWhatIsNewer(t *testing.T) {
	r := newRig(t)
	r.apply("a")
	r.apply("same")
	backup := r.backUp()
	r.apply("a", nodes(5))
	r.apply("a", upgraded)
	r.do(api.Command{Cluster: "a", Verb: api.VerbRotateCA})
	r.apply("a", nodes(4))
	access, err := r.Store().ClusterSecret(r.ctx, r.id(), "ca-2", nil)
	must(t, err)

	r.restore(backup)
	r.frozen("a")
	r.edit("new")
	_, err = r.submit(r.manifest("new"))
	refused(t, err, api.CodeBusy, "restored")

	report := r.takeOver(results{"a": api.TakeoverUpdated, "same": api.TakeoverCurrent})
	says(t, strings.Join(report.Notes, "\n"), "revoked")
	if got := report.Clusters[0]; got.Revision != 4 || len(got.Changes) != 2 || got.Epoch == 0 {
		t.Errorf("a is reported as %+v", got)
	}
	r.settled("a")
	r.settled("same")
	if again, err := r.Store().ClusterSecret(r.ctx, r.id(), "ca-2", nil); err != nil || !slices.Equal(again, access) {
		t.Errorf("the CA that was made after the backup is lost: %v", err)
	}
	if history, err := r.History(r.ctx, "a"); err != nil || len(history) != 4 {
		t.Errorf("the history has %d revisions: %v", len(history), err)
	}
	r.apply("a", nodes(5))
	if got := r.nodes("a"); !slices.Contains(got, "main-6") {
		t.Errorf("a node's number was given again: %v", got)
	}
	r.takeOver(results{})
}

func (r *rig) id() string {
	r.t.Helper()
	record, err := r.Store().Record(r.ctx, "a")
	must(r.t, err)
	return record.Cluster.ID
}

func TestATakeoverFindsAClusterWhoseNodesWereAllReplaced(t *testing.T) {
	r := newRig(t)
	r.apply("a")
	backup := r.backUp()
	for _, node := range r.nodes("a") {
		r.do(api.Command{Cluster: "a", Verb: api.VerbReplace, Node: node})
	}
	r.restore(backup)
	r.takeOver(results{"a": api.TakeoverUpdated})
	if got := r.nodes("a"); !slices.Equal(got, []string{"main-4", "main-5", "main-6"}) {
		t.Errorf("the nodes are %v", got)
	}
	r.settled("a")
}

func TestClustersThatWereMadeAndDestroyedSince(t *testing.T) {
	r := newRig(t)
	for _, name := range []string{"destroyed", "remade", "abandoned"} {
		r.apply(name)
	}
	r.do(api.Command{Cluster: "abandoned", Verb: api.VerbAbandon})
	backup := r.backUp()
	r.do(api.Command{Cluster: "destroyed", Verb: api.VerbDestroy})
	r.do(api.Command{Cluster: "remade", Verb: api.VerbDestroy})
	r.apply("remade", nodes(1))
	r.ctx = caller.In(r.ctx, "later")
	must(t, r.Store().Update(r.ctx, func(tx *store.Tx) error { return tx.PutProject(r.ctx, api.Project{Name: "later"}) }))
	r.apply("made")

	r.restore(backup)
	r.takeOver(results{"destroyed": api.TakeoverGone, "remade": api.TakeoverFound, "made": api.TakeoverFound})
	r.settled("made")
	r.ctx = t.Context()
	r.settled("remade")
	r.frozen("destroyed")
	r.do(api.Command{Cluster: "destroyed", Verb: api.VerbAbandon})
	r.takeOver(results{})
}

func TestSilentMachinesFreezeOnlyTheirCluster(t *testing.T) {
	r := newRig(t)
	for _, name := range []string{"one", "two", "accepted"} {
		r.apply(name)
	}
	backup := r.backUp()
	r.apply("one", upgraded)
	r.apply("two", upgraded)
	cut := func(cut bool) {
		r.farm.Cut("one", "main-1", cut)
		for _, name := range []string{"two", "accepted"} {
			r.farm.Cut(name, "main-1", cut)
			r.farm.Cut(name, "main-2", cut)
		}
	}
	cut(true)
	r.restore(backup)
	_, err := r.TakeOver(r.ctx, api.TakeoverRequest{Accept: []string{"nobody"}})
	refused(t, err, api.CodeNotFound, "nobody")
	report := r.takeOver(results{"one": api.TakeoverUpdated, "two": api.TakeoverFrozen, "accepted": api.TakeoverCurrent}, "accepted")
	says(t, strings.Join(report.Clusters[2].Reasons, "\n"), "main-1", "main-2")
	cut(false)
	r.frozen("two")
	r.apply("one", nodes(5))
	r.takeOver(results{"two": api.TakeoverUpdated})
	r.settled("two")
}

func TestMachinesWithoutRecordsAreOnlyBelievedIfTheyAgree(t *testing.T) {
	r := newRig(t)
	for _, name := range []string{"grown", "retuned", "same", "upgraded"} {
		r.apply(name)
	}
	backup := r.backUp()
	r.apply("grown", nodes(5))
	r.apply("retuned", func(spec *api.Spec) { spec.Config = map[string]string{"other": "setting"} })
	r.apply("upgraded", upgraded)
	r.apply("unknown")
	r.farm.DropRecords()

	r.restore(backup)
	want := results{"grown": api.TakeoverFrozen, "retuned": api.TakeoverFrozen, "same": api.TakeoverCurrent, "upgraded": api.TakeoverFrozen}
	report := r.takeOver(want)
	for i, words := range map[int]string{0: "main-5, which no record describes", 1: "other settings", 3: "runs 1.1.0, which is newer"} {
		says(t, strings.Join(report.Clusters[i].Reasons, "\n"), words)
	}
	says(t, strings.Join(report.Notes, "\n"), "unknown-main-1", "left alone")
	r.settled("same")
	// No consent lets a takeover lead to a removal or a downgrade.
	r.takeOver(results{"grown": api.TakeoverFrozen, "retuned": api.TakeoverCurrent, "upgraded": api.TakeoverFrozen}, "grown", "retuned", "upgraded")
}

// stall begins an upgrade that waits for a machine, and returns its operation.
func (r *rig) stall(name string) string {
	r.t.Helper()
	r.farm.Cut(name, "main-3", true)
	r.edit(name, upgraded)
	id := r.begin(r.manifest(name))
	eventually(r.t, "the operation waits", func() bool { return r.operation(id).State == api.OperationWaiting })
	return id
}

func TestOperationsThatTheBackupHoldsAsUnfinished(t *testing.T) {
	r := newRig(t)
	ids := map[string]string{}
	for _, name := range []string{"finished", "followed", "unfinished"} {
		r.apply(name)
		ids[name] = r.stall(name)
	}
	backup := r.backUp()
	for _, name := range []string{"finished", "followed"} {
		r.farm.Cut(name, "main-3", false)
		r.finish(ids[name])
	}
	r.apply("followed", nodes(5))
	r.restore(backup)
	r.farm.Cut("unfinished", "main-3", false)

	_, err := r.Retry(r.ctx, ids["unfinished"], nil)
	refused(t, err, api.CodeBusy, "restored")
	_, err = r.Cancel(r.ctx, ids["finished"])
	refused(t, err, api.CodeBusy, "restored")
	must(t, r.RunUntilIdle(r.ctx, []string{ids["unfinished"]}))
	if process, _ := r.farm.Process("unfinished", "main-3"); process.BundleVersion != "1.0.0" {
		t.Fatalf("a restored database went on with its operation")
	}

	r.takeOver(results{"finished": api.TakeoverUpdated, "followed": api.TakeoverUpdated, "unfinished": api.TakeoverCurrent})
	for name, want := range map[string]api.OperationState{"finished": api.OperationSucceeded, "followed": api.OperationCanceled, "unfinished": api.OperationPaused} {
		if got := r.operation(ids[name]).State; got != want {
			t.Errorf("the operation of %s is %s, want %s", name, got, want)
		}
	}
	retried, err := r.Retry(r.ctx, ids["unfinished"], nil)
	must(t, err)
	r.finish(retried.ID)
	for name := range ids {
		r.settled(name)
	}
}

func TestAChangeThatWasUnderWayWhenTheDatabaseWasLost(t *testing.T) {
	r := newRig(t)
	r.apply("a")
	backup := r.backUp()
	r.edit("a", upgraded, func(spec *api.Spec) { spec.Update.Settle = "1s" })
	id := r.begin(r.manifest("a"))
	eventually(t, "a member is upgraded", func() bool { return r.farm.Counts().Starts > 3 })
	r.restore(backup)
	r.takeOver(results{"a": api.TakeoverUpdated})
	if r.operation(id).State == api.OperationPaused {
		r.finish(r.begin(r.manifest("a")))
	}
	r.settled("a")
	if starts := r.farm.Counts().Starts; starts != 6 {
		t.Errorf("three members were started %d times for one upgrade", starts)
	}
}

func TestARolloutInTheBackupWaitsForAPerson(t *testing.T) {
	r := newRig(t)
	must(t, r.Store().Update(r.ctx, func(tx *store.Tx) error {
		return tx.AddRollout(r.ctx, model.Rollout{ID: "r1", Name: "fleet-wide", Project: api.DefaultProject}, store.RolloutOrder{}, nil)
	}))
	r.restore(r.backUp())
	says(t, strings.Join(r.takeOver(results{}).Notes, "\n"), "fleet-wide")
	if rollout, err := r.Store().Rollout(r.ctx, "r1"); err != nil || rollout.Paused != api.ObstaclePause {
		t.Errorf("the rollout is %+v: %v", rollout, err)
	}
}

func TestTheLastGoodCopyIsTakenOverByTheNextCommandAlone(t *testing.T) {
	r := newRigOn(t, "")
	r.apply("a")
	r.close()
	old := r.read(filepath.Join(r.home.Folder, "last-good.db"))
	r.open()
	r.apply("a", nodes(5))
	r.close()
	must(t, os.WriteFile(filepath.Join(r.home.Folder, "drover.db"), old, 0o600))
	r.open()

	restart := api.Submission{Request: commanding(api.Command{Cluster: "a", Verb: api.VerbRestart})}
	_, err := r.SubmitOn(r.ctx, restart, engine.Terms{Cause: "repair"})
	refused(t, err, api.CodeBusy, "restored")
	r.finish(r.begin(restart.Request))
	r.settled("a")
}
