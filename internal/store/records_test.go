package store

import (
	"errors"
	"testing"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/loop"
	"github.com/drover/drover/internal/model"
)

var _ loop.Journal = (*Journal)(nil)

func is(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got %v, want %v", err, want)
	}
}

func TestRecordsAreSelected(t *testing.T) {
	ctx, s := t.Context(), open(t, newHome(t))
	b, a := save(t, s, newRecord("b")), newRecord("a")
	a.Cluster.Manifest, a.Operation = "other", nil
	save(t, s, a)
	b.Operation.Interrupted = true
	equal(t, ok(s.AllRecords(ctx)), []model.Record{a, b})
	equal(t, ok(s.Owned(ctx, "shop")), []model.Record{b})
	equal(t, ok(s.Records(ctx, []string{"a", "none"})), map[string]model.Record{"a": a})
	equal(t, len(ok(s.Records(ctx, nil))), 0)

	save(t, s, model.Record{Cluster: b.Cluster})
	equal(t, ok(s.Record(ctx, "b")), b)
}

func TestFailedUpdateStoresNothing(t *testing.T) {
	ctx, s := t.Context(), open(t, newHome(t))
	is(t, s.Update(ctx, func(tx *Tx) error {
		must(t, tx.Save(ctx, newRecord("coord"), []api.Event{{Cluster: "coord"}}))
		ok(tx.Record(ctx, "coord"))
		return model.ErrRetargeted
	}), model.ErrRetargeted)
	equal(t, len(ok(s.AllRecords(ctx)))+len(ok(s.Operations(ctx, "", 0)))+len(ok(s.Events(ctx, api.EventQuery{}))), 0)
}

func TestOneClusterANameAndOneOperationACluster(t *testing.T) {
	ctx, s := t.Context(), open(t, newHome(t))
	record := save(t, s, newRecord("coord"))
	refused(t, trySave(t, s, newRecord("coord")), api.CodeStale, "another cluster")
	next := model.Record{Cluster: record.Cluster, Operation: newRecord("coord").Operation}
	refused(t, trySave(t, s, next), api.CodeStale)
	save(t, s, in(api.OperationFailed, record))
	refused(t, trySave(t, s, record), api.CodeStale)
	save(t, s, next)
	save(t, s, newRecord("other"))
	operations := ok(s.Operations(ctx, "coord", 0))
	equal(t, []string{operations[0].ID, operations[1].ID}, []string{next.Operation.ID, record.Operation.ID})
	equal(t, ok(s.Operations(ctx, "", 1))[0].Cluster, "other")
}

func TestRevisionsFollowTheTarget(t *testing.T) {
	ctx, now := t.Context(), time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC)
	s := open(t, newHome(t))
	s.now = func() time.Time { return now }
	record := save(t, s, newRecord("coord"))
	old := record.Cluster.Target
	record.Cluster.Converged = &old
	target := &record.Cluster.Target
	target.Revision, target.Cause, target.Spec.Version = 2, "rollback", "3.5.37"
	save(t, s, save(t, s, record))
	equal(t, ok(s.Revisions(ctx, record.Cluster.ID)), []api.Revision{
		{Number: 2, Created: now, Cause: "rollback", Spec: target.Spec},
		{Number: 1, Created: now, Cause: "apply", Converged: true, Spec: old.Spec},
	})
}

func TestJournalIsFenced(t *testing.T) {
	for name, fence := range map[string]func(*testing.T, *Store, model.Record){
		"another job":  func(t *testing.T, s *Store, r model.Record) { claim(t, s, r, "other", 2) },
		"second claim": func(t *testing.T, s *Store, r model.Record) { ok(s.Claim(t.Context(), r.Operation.ID, 1)) },
		"canceled":     func(t *testing.T, s *Store, r model.Record) { save(t, s, in(api.OperationCanceled, r)) },
		"abandoned":    func(t *testing.T, s *Store, r model.Record) { forget(t, s, r) },
		"released": func(t *testing.T, s *Store, _ model.Record) {
			must(t, s.Update(t.Context(), func(tx *Tx) error { return tx.Release(t.Context(), "owner") }))
		},
	} {
		t.Run(name, func(t *testing.T) {
			ctx, s := t.Context(), open(t, newHome(t))
			record := save(t, s, newRecord("coord"))
			journal := claim(t, s, record, "owner", 1)
			equal(t, ok(journal.Load(ctx)), record)
			fence(t, s, record)
			before := ok(s.AllRecords(ctx))
			_, err := journal.Load(ctx)
			is(t, err, model.ErrFenced)
			is(t, journal.Check(ctx, 1), model.ErrFenced)
			record.Cluster.State.Bootstrapped = true
			is(t, journal.Save(ctx, 1, record, nil), model.ErrFenced)
			equal(t, ok(s.AllRecords(ctx)), before)
		})
	}
}

func TestJournalSeesANewTarget(t *testing.T) {
	ctx, s := t.Context(), open(t, newHome(t))
	record := save(t, s, newRecord("coord"))
	journal := claim(t, s, record, "owner", 1)
	stale := in(api.OperationSucceeded, record)
	record.Cluster.Target.Serial++
	save(t, s, record)
	is(t, journal.Check(ctx, 1), model.ErrRetargeted)
	is(t, journal.Save(ctx, 1, stale, nil), model.ErrRetargeted)
	equal(t, journal.Over(), false)
	must(t, journal.Save(ctx, 2, ok(journal.Load(ctx)), nil))
}

func TestPausedOperationHasNoJob(t *testing.T) {
	ctx, s := t.Context(), open(t, newHome(t))
	record := save(t, s, newRecord("coord"))
	journal := claim(t, s, record, "owner", 1)
	paused := in(api.OperationPaused, record)
	must(t, journal.Save(ctx, 1, paused, nil))
	equal(t, ok(s.Record(ctx, "coord")), paused)
	save(t, s, record)
	is(t, journal.Check(ctx, 1), model.ErrFenced)
	for _, job := range []int64{0, 1} {
		_, err := s.Claim(ctx, record.Operation.ID, job)
		is(t, err, model.ErrFenced)
	}
}

func TestEpochGrowsWhateverTheClockAndTheDatabaseDo(t *testing.T) {
	home, now := sqliteHome(t), time.Now()
	epoch := int64(0)
	claimAt := func(at time.Time) {
		s := open(t, home)
		s.now = func() time.Time { return at }
		record := ok(s.Record(t.Context(), "coord"))
		if record.Operation == nil {
			record.Operation = newRecord("coord").Operation
		}
		next := claim(t, s, save(t, s, record), "owner", 1).Tenure().Epoch
		if next <= epoch {
			t.Fatalf("epoch %d follows %d", next, epoch)
		}
		epoch = next
		must(t, s.Close())
	}
	s := open(t, home)
	s.now = func() time.Time { return now }
	save(t, s, in(api.OperationSucceeded, newRecord("coord")))
	must(t, s.Close())
	claimAt(now)
	claimAt(now)
	claimAt(now.Add(-time.Hour))
	goBackToCopy(t, home)
	must(t, open(t, home).Update(t.Context(), func(tx *Tx) error { return tx.EndAwaiting(t.Context()) }))
	claimAt(now.Add(time.Second))
}

func TestDeletedClusterLeavesItsOperationsAndBackups(t *testing.T) {
	ctx, s := t.Context(), open(t, newHome(t))
	record := newRecord("coord")
	record.Cluster.Target.Delete = true
	id := save(t, s, record).Cluster.ID
	equal(t, ok(s.Pin(ctx, id, "etcd", "first")), "first")
	equal(t, ok(s.Pin(ctx, id, "etcd", "second")), "first")
	equal(t, ok(s.Pins(ctx, id)), map[string]string{"etcd": "first"})
	for _, nodes := range [][]string{{"b", "a"}, {"c"}, {"a", "b", "a"}} {
		must(t, s.Publish(ctx, id, nodes))
	}
	equal(t, ok(s.Published(ctx, id)), [][]string{{"a", "b"}, {"c"}})
	older := Backup{Backup: api.Backup{ID: "older", Cluster: "coord"}, Manifest: "shop", Spec: &record.Cluster.Target.Spec}
	newer := Backup{Backup: api.Backup{ID: "newer", Cluster: "coord", Created: time.Now()}}
	must(t, errors.Join(addBackup(ctx, s, newer), addBackup(ctx, s, older)))

	must(t, claim(t, s, record, "owner", 1).Save(ctx, 1, in(api.OperationSucceeded, record), nil))
	equal(t, len(ok(s.AllRecords(ctx)))+len(ok(s.Revisions(ctx, id)))+len(ok(s.Pins(ctx, id)))+len(ok(s.Published(ctx, id))), 0)
	_, err := s.Pin(ctx, id, "etcd", "late")
	refused(t, err, api.CodeNotFound)
	equal(t, ok(s.Operation(ctx, record.Operation.ID)).State, api.OperationSucceeded)
	equal(t, ok(s.Backups(ctx, "coord")), []Backup{newer, older})
	equal(t, len(ok(s.Backups(ctx, "other"))), 0)
	save(t, s, newRecord("coord"))
}

func TestForgetCancels(t *testing.T) {
	s := open(t, newHome(t))
	record := save(t, s, newRecord("coord"))
	forget(t, s, record)
	equal(t, ok(s.Operation(t.Context(), record.Operation.ID)).State, api.OperationCanceled)
	equal(t, ok(s.Events(t.Context(), api.EventQuery{}))[0].Type, api.EventEnded)
}

func TestInterruptedFollowsTheLease(t *testing.T) {
	s := open(t, newHome(t))
	record := save(t, s, newRecord("coord"))
	lease := ok(s.TakeLease())
	claim(t, s, record, lease.ID, 1)
	must(t, s.Update(t.Context(), func(tx *Tx) error { return tx.SweepLeases(t.Context()) }))
	equal(t, ok(s.Operation(t.Context(), record.Operation.ID)).Interrupted, false)
	lease.Drop()
	equal(t, ok(s.Operation(t.Context(), record.Operation.ID)).Interrupted, true)
}

func TestEventQueries(t *testing.T) {
	ctx, home := t.Context(), newHome(t)
	s := open(t, home)
	s.keptEvents = 4
	ids := func(query api.EventQuery) (ids []int64) {
		for _, event := range ok(s.Events(ctx, query)) {
			ids = append(ids, event.ID)
		}
		return ids
	}
	a, b := api.Event{Cluster: "a", Operation: "x"}, api.Event{Cluster: "b", Operation: "y"}
	save(t, s, newRecord("a"), a, a, b, a, b)
	equal(t, ids(api.EventQuery{}), []int64{2, 3, 4, 5})
	equal(t, ids(api.EventQuery{Cluster: "a"}), []int64{2, 4})
	equal(t, ids(api.EventQuery{Cluster: "b", Operations: []string{"y", "z"}, After: 3}), []int64{5})
	equal(t, ids(api.EventQuery{Limit: 2}), []int64{2, 3})
	equal(t, ids(api.EventQuery{Limit: 2, Latest: true}), []int64{4, 5})
	equal(t, ids(api.EventQuery{After: 5, Wait: time.Millisecond}), nil)

	waited := make(chan []int64)
	go func() { waited <- ids(api.EventQuery{After: 5, Wait: time.Minute}) }()
	save(t, open(t, home), newRecord("b"), b)
	equal(t, <-waited, []int64{6})
}
