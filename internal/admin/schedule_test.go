package admin_test

import (
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/caller"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/engine/backups"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/store"
	"github.com/drover/drover/internal/testenv"
)

// schedule runs replicas that each think all clusters theirs, and returns what moves their clock on.
func (r *rig) schedule(replicas int) (advance func(time.Duration)) {
	var clock testenv.Clock
	ctx, stop := context.WithCancel(r.ctx)
	var running sync.WaitGroup
	for range replicas {
		options := r.options()
		options.Now = clock.Now
		replica, err := engine.Open(r.ctx, options)
		must(r.t, err)
		running.Go(func() {
			if err := replica.RunBackups(ctx, slog.New(slog.DiscardHandler)); err != nil {
				r.t.Error(err)
			}
			_ = replica.Close()
		})
	}
	r.t.Cleanup(func() {
		stop()
		running.Wait()
	})
	return clock.Skip
}

func (r *rig) scheduled() []api.Backup {
	r.t.Helper()
	all, err := r.Backups(r.ctx, "a")
	must(r.t, err)
	return slices.DeleteFunc(all, func(backup api.Backup) bool { return backup.Cause != backups.CauseSchedule })
}

// next lets an hour pass, and waits for its backup.
func (r *rig) next(advance func(time.Duration)) {
	r.t.Helper()
	last := r.scheduled()[0].ID
	advance(time.Hour)
	eventually(r.t, "the next backup is taken", func() bool { return r.scheduled()[0].ID != last })
}

func hourly(keep int, folder string) func(*api.Spec) {
	return func(spec *api.Spec) { spec.Backups = &api.Backups{Every: "1h", Keep: keep, Folder: folder} }
}

func TestReplicasTakeOneBackupEachDueTimeEvenWhileAnOperationWaits(t *testing.T) {
	r := newRig(t)
	r.apply("a")
	starts := r.farm.Counts().Starts
	r.apply("a", hourly(100, ""))
	if r.farm.Counts().Starts != starts {
		t.Error("a schedule restarted members")
	}
	advance := r.schedule(3)
	eventually(t, "the first backup is taken", func() bool { return len(r.scheduled()) > 0 })
	r.stall("a")
	for range 3 {
		r.next(advance)
	}
	ages, err := r.Store().BackupAges(r.ctx)
	must(t, err)
	if got := r.scheduled(); len(got) != 4 || len(ages) != 1 || ages[0].Last.UnixMilli() != got[0].Created.UnixMilli() {
		t.Errorf("four due times gave %+v, with the ages %+v", got, ages)
	}
}

func TestABackupWhoseTakerWasReplacedIsNotRecorded(t *testing.T) {
	r := newRig(t)
	r.apply("a", hourly(1, ""))
	db, now := r.Store(), time.Now()
	take := func(after time.Duration, want bool) store.DueBackup {
		due, taken, err := db.TakeBackup(r.ctx, r.id(), now.Add(after), now.Add(after+time.Minute))
		if err != nil || taken != want {
			t.Fatalf("after %s, taking gives %v: %v", after, taken, err)
		}
		return due
	}
	frozen := take(0, true)
	take(time.Second, false)
	heir := take(2*time.Minute, true)
	for due, want := range map[store.DueBackup]error{frozen: model.ErrFenced, heir: nil} {
		if err := db.Update(r.ctx, func(tx *store.Tx) error { return tx.FinishBackup(r.ctx, due, now) }); (err == nil) != (want == nil) {
			t.Errorf("finishing gives %v, want %v", err, want)
		}
	}
	take(10*time.Minute, false)
	r.restore(r.backUp())
	db = r.Store()
	take(2*time.Hour, false)
}

func TestRetentionInAFolderSparesManualBackupsAndThoseRestored(t *testing.T) {
	r := newRig(t)
	folder := t.TempDir()
	r.apply("a", hourly(2, folder))
	manual, err := r.CreateBackup(r.ctx, "a")
	must(t, err)
	advance := r.schedule(1)
	eventually(t, "the first backup is taken", func() bool { return len(r.scheduled()) > 0 })
	used := r.scheduled()[0]
	r.do(api.Command{Cluster: "a", Verb: api.VerbRestore, Backup: used.ID})
	for range 3 {
		r.next(advance)
	}
	eventually(t, "four files are left, all in the folder", func() bool {
		files, _ := filepath.Glob(filepath.Join(folder, "default", "a", "*", "*"))
		home, _ := os.ReadDir(filepath.Join(r.home.Folder, "backups"))
		return len(files) == 4 && len(home) == 0 && slices.Contains(files, manual.Path) && slices.Contains(files, used.Path)
	})

	elsewhere := caller.In(r.ctx, "other")
	refused(t, r.DeleteBackup(elsewhere, manual.ID), api.CodeNotFound)
	r.do(api.Command{Cluster: "a", Verb: api.VerbDestroy})
	must(t, os.WriteFile(used.Path, []byte("junk"), 0o600))
	_, err = r.submit(commanding(api.Command{Cluster: "a", Verb: api.VerbRestore, Backup: used.ID}))
	refused(t, err, api.CodeFailed, "checksum")
	r.do(api.Command{Cluster: "a", Verb: api.VerbRestore, Backup: manual.ID})
	must(t, r.DeleteBackup(r.ctx, used.ID))
	if _, err := os.Stat(filepath.Dir(used.Path)); err == nil {
		t.Error("a deleted backup's folder is still there")
	}
}

func TestRetentionSparesTheLastBackupOfADestroyedNamesake(t *testing.T) {
	r := newRig(t)
	r.apply("a", hourly(2, ""))
	advance := r.schedule(1)
	eventually(t, "the first backup is taken", func() bool { return len(r.scheduled()) > 0 })
	r.next(advance)
	last := r.scheduled()[0].ID
	r.do(api.Command{Cluster: "a", Verb: api.VerbDestroy})
	r.apply("a", hourly(1, ""))
	eventually(t, "the new cluster is backed up", func() bool { return r.scheduled()[0].ID != last })
	r.next(advance)
	eventually(t, "one of each cluster is left", func() bool {
		left := r.scheduled()
		return len(left) == 2 && left[1].ID == last
	})
}

func TestAFailingScheduleShowsUntilItWorks(t *testing.T) {
	r := newRig(t)
	blocked := filepath.Join(t.TempDir(), "file")
	must(t, os.WriteFile(blocked, nil, 0o600))
	r.apply("a", hourly(1, blocked))
	r.schedule(1)
	eventually(t, "the status shows the failure", func() bool { return r.status("a").Backups.Failures > 0 })
	says(t, strings.Join(r.status("a").Warnings, "\n"), "scheduled backups are failing", blocked)
	r.apply("a", hourly(1, t.TempDir()))
	eventually(t, "the status is clear", func() bool { return r.status("a").Backups.Failures == 0 })
	events, err := r.Events(r.ctx, api.EventQuery{Cluster: "a"})
	must(t, err)
	var story []string
	for _, event := range events {
		story = append(story, event.Message)
	}
	says(t, strings.Join(story, "\n"), "the scheduled backup failed", "work again")
}

func TestBadSchedulesAreRefused(t *testing.T) {
	r := newRig(t)
	key := &api.Secret{Env: "KEY", Value: []byte("key")}
	bucket := func(endpoint, name, prefix string) api.Backups {
		return api.Backups{S3: &api.S3{Endpoint: endpoint, Bucket: name, Prefix: prefix, AccessKey: key, SecretKey: key}}
	}
	for words, given := range map[string]api.Backups{
		"every: is required":       {Keep: 3},
		"every: must be at least":  {Every: "0s"},
		"keep: -1":                 {Every: "1h", Keep: -1},
		"keepFor: must be more":    {Every: "1h", KeepFor: "0s"},
		"absolute":                 {Folder: "here"},
		"both folder and s3":       {Folder: "/a", S3: &api.S3{}},
		"secretKey: is required":   {S3: &api.S3{AccessKey: key}},
		"endpoint: is not an http": bucket("127.0.0.1:1", "good", ""),
		"holds credentials":        bucket("http://a:b@127.0.0.1:1", "good", ""),
		"not a bucket's name":      bucket("http://127.0.0.1:1", "a/b", ""),
		"prefix: must":             bucket("http://127.0.0.1:1", "good", "a/../b"),
	} {
		r.edit("a", func(spec *api.Spec) { spec.Backups = &given })
		_, err := r.Plan(r.ctx, r.manifest("a"))
		refused(t, err, api.CodeInvalid, words)
	}
}
