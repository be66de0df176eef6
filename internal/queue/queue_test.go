package queue

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

func TestOperationsRunUnderGrowingEpochs(t *testing.T) {
	home := newSite(t)
	p := start(t, home, end(api.OperationSucceeded))
	epoch := int64(0)
	for range 3 {
		id := p.submit("coord")
		equal(t, p.finish(t, id).State, api.OperationSucceeded)
		job := receive(t, p.jobs)
		equal(t, job.Operation, id)
		equal(t, job.Epoch > epoch, true)
		epoch = job.Epoch
	}
	must(p.Close())
	equal(t, p.count("river_job")+p.count("river_queue")+p.count("river_notification")+p.count("river_leader"), 0)
	equal(t, p.leases(home), 0)
	equal(t, len(p.jobs), 0)
}

func TestDetachedOperationWaitsForARunner(t *testing.T) {
	home := newSite(t)
	p := start(t, home, nil)
	var id string
	must(p.Update(t.Context(), func(tx *Tx) error {
		id = accept(tx, "coord")
		return nil
	}))
	equal(t, p.runner, nil)
	equal(t, p.finish(t, id).Interrupted, true)

	runner := start(t, home, end(api.OperationSucceeded))
	must(runner.Run(t.Context(), []string{id, id, "unknown"}))
	equal(t, runner.finish(t, id).State, api.OperationSucceeded)
}

func TestFailedUpdateEnqueuesNothing(t *testing.T) {
	p := start(t, newSite(t), nil)
	err := p.Update(t.Context(), func(tx *Tx) error {
		tx.Run(accept(tx, "coord"))
		return model.ErrRetargeted
	})
	equal(t, errors.Is(err, model.ErrRetargeted), true)
	equal(t, p.count("river_job")+p.count("operation"), 0)
}

func TestJoinRetargetsAndCancelFences(t *testing.T) {
	home := newSite(t)
	owner, other := start(t, home, nil), start(t, home, nil)
	id := owner.submit("coord")
	job := receive(t, owner.jobs)
	equal(t, other.submit("coord"), id)
	receive(t, job.Changed)
	equal(t, other.tenure(id).Epoch, job.Epoch)

	must(other.Update(t.Context(), func(tx *Tx) error {
		record := ok(tx.Record(t.Context(), "coord"))
		record.Operation.State = api.OperationCanceled
		return tx.Save(t.Context(), record, nil)
	}))
	equal(t, receive(t, owner.stopped), model.ErrFenced)
	equal(t, other.finish(t, id).State, api.OperationCanceled)
	equal(t, len(other.jobs), 0)
}

func TestFollowerTakesOverAfterClose(t *testing.T) {
	home := newSite(t)
	owner, follower := start(t, home, nil), start(t, home, nil)
	id := owner.submit("coord")
	before := receive(t, owner.jobs)
	follower.submit("coord")
	must(owner.Close())
	equal(t, receive(t, follower.jobs).Epoch > before.Epoch, true)
	equal(t, follower.tenure(id).Crashes, 0)
	equal(t, api.HasCode(owner.Run(t.Context(), []string{id}), api.CodeUnavailable), true)
}

func TestPausedOperationIsResumedOnlyOnRequest(t *testing.T) {
	home := newSite(t)
	p := start(t, home, end(api.OperationPaused))
	id := p.submit("coord")
	equal(t, p.finish(t, id).State, api.OperationPaused)
	must(p.Run(t.Context(), []string{id}))
	equal(t, p.finish(t, id).Interrupted, false)

	other := start(t, home, end(api.OperationSucceeded))
	equal(t, other.submit("coord"), id)
	equal(t, other.finish(t, id).State, api.OperationSucceeded)
	equal(t, len(p.jobs), 1)
}

func TestCrashesFailAnOperation(t *testing.T) {
	for words, work := range map[string]func(context.Context, Job) error{
		"panic: boom":  func(context.Context, Job) error { panic("boom") },
		"taken over":   func(context.Context, Job) error { return model.ErrFenced },
		"it had ended": func(context.Context, Job) error { return nil },
	} {
		t.Run(words, func(t *testing.T) {
			t.Parallel()
			p := start(t, newSite(t), work)
			failedWith(t, p.finish(t, p.submit("coord")), words)
			equal(t, len(p.jobs), maxCrashes)
		})
	}
}

func TestProgressForgivesCrashes(t *testing.T) {
	t.Parallel()
	var calls atomic.Int32
	p := start(t, newSite(t), func(ctx context.Context, job Job) error {
		if calls.Add(1) > maxCrashes {
			return end(api.OperationSucceeded)(ctx, job)
		}
		must(job.Journal.Save(ctx, 1, ok(job.Journal.Load(ctx)), []api.Event{{Type: api.EventStepDone}}))
		panic("boom")
	})
	equal(t, p.finish(t, p.submit("coord")).State, api.OperationSucceeded)
}

func TestLostJobIsReplaced(t *testing.T) {
	p := start(t, newSite(t), nil)
	p.lostAfter = watchEvery
	must(p.db.Prepare(t.Context()))
	p.exec(`CREATE TRIGGER lose AFTER INSERT ON river_job WHEN new.id = 1 BEGIN UPDATE river_job SET state = 'running' WHERE id = 1; END`,
		`CREATE FUNCTION lose() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN new.state = 'running'; RETURN new; END $$;
		CREATE TRIGGER lose BEFORE INSERT ON river_job FOR EACH ROW WHEN (new.id = 1) EXECUTE FUNCTION lose()`)
	id := p.submit("coord")
	receive(t, p.jobs)
	equal(t, p.tenure(id).Job > 1, true)
	equal(t, p.tenure(id).Crashes, 0)
}

func TestDatabaseTroubleIsToldAndOutlasted(t *testing.T) {
	p := start(t, newSite(t), end(api.OperationSucceeded))
	must(p.db.Prepare(t.Context()))
	p.exec(`CREATE TRIGGER refuse BEFORE UPDATE OF epoch ON cluster BEGIN SELECT raise(ABORT, 'refused'); END`,
		`ALTER TABLE cluster ADD CONSTRAINT refuse CHECK (epoch = 0)`)
	id := p.submit("coord")
	eventually(t, "the trouble shows", func() bool { return p.Trouble() != nil })
	p.exec(`DROP TRIGGER refuse`, `ALTER TABLE cluster DROP CONSTRAINT refuse`)
	equal(t, p.finish(t, id).State, api.OperationSucceeded)
	equal(t, p.Trouble(), nil)
}

// Nothing may time a job out: no deadline, and no leader, whose rescuer would.
func TestLongOperationIsLeftAlone(t *testing.T) {
	home := newSite(t)
	p, other := start(t, home, nil), start(t, home, end(api.OperationSucceeded))
	id := p.submit("coord")
	job := receive(t, p.jobs)
	ok(p.db.DB().Exec(`UPDATE river_job SET attempted_at = '2001-01-01 00:00:00'`))
	other.finish(t, other.submit("other"))
	must(other.runner.sweep(t.Context()))
	equal(t, p.count(`river_job WHERE state = 'running' AND attempted_at < '2002-01-01'`), 1)
	equal(t, p.count("river_leader"), 0)
	equal(t, p.tenure(id).Epoch, job.Epoch)
}

func TestManyOperationsRunAtOnce(t *testing.T) {
	const count = 600
	p := start(t, newSite(t), nil)
	p.submit(names(count)...)
	seen := map[string]bool{}
	for range count {
		job := receive(t, p.jobs)
		seen[job.Cluster] = true
	}
	equal(t, len(seen), count)
	must(p.Close())
	equal(t, len(p.stopped), count)
	equal(t, p.count(`operation WHERE owner = '' AND crashes = 0`), count)
}
