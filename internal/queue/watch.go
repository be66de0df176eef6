package queue

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/store"
)

const (
	// watchEvery is how soon a death, a cancellation or a new target in another process is noticed.
	watchEvery = 100 * time.Millisecond
	// slowestWatch bounds the rest after a slow query.
	slowestWatch = time.Second
	sweepEvery   = time.Minute
	// lostAfter is how long a job of this process may fail to start before it is replaced.
	lostAfter = 10 * time.Second
)

// A watcher follows, with one query, the operations that this process runs or waits for.
type watcher struct {
	*Queue
	runner                *runner
	started               bool
	nextSweep, nextSearch time.Time
	// unstarted says since when each of this process's jobs has been seen without a worker.
	unstarted map[int64]time.Time
}

func (w *watcher) watch() {
	// The first sweep keeps out of the way of the first job.
	w.nextSweep = time.Now().Add(watchEvery)
	for {
		took, err := w.turn()
		w.setTrouble(watchTrouble, err)
		// However often it is nudged, watching takes a tenth of the time.
		if !w.rest(min(10*took, slowestWatch)) {
			return
		}
		select {
		case <-w.nudge:
		case <-time.After(watchEvery):
		case <-w.ctx.Done():
			return
		}
	}
}

// turn returns how long its query took, so that thousands of operations are polled less often.
func (w *watcher) turn() (time.Duration, error) {
	if err := w.runner.lease.Outdated(); err != nil {
		return 0, err // The lease will never be renewed, so whoever waits must be told.
	}
	if !w.started {
		// River's context is not the queue's, since it must stop last.
		if err := w.runner.client.Start(context.Background()); err != nil {
			return 0, w.db.Explain(err)
		}
		w.started = true
	}
	// These are read before the database, so that it is at least as new as they are.
	w.mu.Lock()
	asked, runs := maps.Clone(w.asked), maps.Clone(w.runs)
	w.mu.Unlock()
	began := time.Now()
	tenures, err := w.read(asked, runs)
	took := time.Since(began)
	if err != nil {
		return 0, err
	}
	tell(runs, tenures)
	w.dropFinished(asked, tenures)
	lost, err := w.lost(runs)
	if err == nil {
		err = w.reap(append(lost, w.orphans(tenures)...))
	}
	if err != nil {
		return took, err
	}
	if time.Now().Before(w.nextSweep) || !w.runner.lease.MayJudge() {
		return took, nil
	}
	w.nextSweep = time.Now().Add(sweepEvery)
	return took, w.runner.sweep(w.ctx)
}

func (w *watcher) read(asked map[string]uint64, runs map[int64]*run) (map[string]store.Tenure, error) {
	ids := slices.Collect(maps.Keys(asked))
	for _, run := range runs {
		if run != nil && asked[run.journal.Tenure().Operation] == 0 {
			ids = append(ids, run.journal.Tenure().Operation)
		}
	}
	if len(ids) == 0 {
		return nil, nil
	}
	tenures, err := w.db.Tenures(w.ctx, ids)
	byID := make(map[string]store.Tenure, len(tenures))
	for _, tenure := range tenures {
		byID[tenure.Operation] = tenure
	}
	return byID, err
}

// tell stops the runs that were fenced, and wakes those whose target changed.
func tell(runs map[int64]*run, tenures map[string]store.Tenure) {
	for _, run := range runs {
		if run == nil || run.journal.Over() {
			continue
		}
		claim := run.journal.Tenure()
		switch now := tenures[claim.Operation]; {
		case now.Job != claim.Job || now.Epoch != claim.Epoch:
			run.cancel(model.ErrFenced)
		case now.Serial != run.serial:
			run.serial = now.Serial
			signal(run.changed)
		}
	}
}

// dropFinished stops following what has ended or paused, unless it was asked for again meanwhile.
func (w *watcher) dropFinished(asked map[string]uint64, tenures map[string]store.Tenure) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for id, call := range asked {
		if _, active := tenures[id]; !active && w.asked[id] == call {
			delete(w.asked, id)
			if len(w.asked) == 0 {
				close(w.idle)
			}
		}
	}
}

// orphans returns those that nobody runs. In a server they are left to the patrol.
func (w *watcher) orphans(tenures map[string]store.Tenure) (orphans []store.Tenure) {
	for _, tenure := range tenures {
		if tenure.Orphaned && !w.Serving() && w.runner.mayTakeFrom(tenure.Owner) {
			orphans = append(orphans, tenure)
		}
	}
	return orphans
}

// lost returns the operations of this process whose jobs River has failed to start despite room.
func (w *watcher) lost(runs map[int64]*run) (lost []store.Tenure, err error) {
	if len(runs) >= w.options.MaxRunning {
		w.unstarted = nil
		return nil, nil
	}
	if time.Now().Before(w.nextSearch) {
		return nil, nil
	}
	tenures, err := w.db.TenuresOf(w.ctx, w.runner.lease.ID, w.options.MaxRunning)
	if err != nil {
		return nil, err
	}
	unstarted := map[int64]time.Time{}
	for _, tenure := range tenures {
		if _, working := runs[tenure.Job]; working {
			continue
		}
		unstarted[tenure.Job] = cmp.Or(w.unstarted[tenure.Job], time.Now())
		if time.Since(unstarted[tenure.Job]) > w.lostAfter {
			lost = append(lost, tenure)
		}
	}
	w.unstarted, w.nextSearch = unstarted, time.Now().Add(w.lostAfter/4)
	return lost, nil
}

// reap adopts the operations that still have the same jobs. Only an owner's death is a crash.
func (w *watcher) reap(seen []store.Tenure) error {
	if len(seen) == 0 {
		return nil
	}
	jobs := make(map[string]int64, len(seen))
	for _, tenure := range seen {
		jobs[tenure.Operation] = tenure.Job
	}
	err := w.db.Update(w.ctx, func(tx *store.Tx) error {
		tenures, err := tx.Tenures(w.ctx, slices.Collect(maps.Keys(jobs)))
		if err != nil {
			return err
		}
		var adopted []store.Tenure
		for _, tenure := range tenures {
			own := tenure.Owner == w.runner.lease.ID
			adopt := tenure.Job == jobs[tenure.Operation] && (own || tenure.Orphaned && w.runner.mayTakeFrom(tenure.Owner))
			if adopt && !own && tenure.Stage != store.StageQueued {
				if adopt, err = w.crashed(tx, tenure, errDied(), maxCrashes); err != nil {
					return err
				}
			}
			if adopt {
				adopted = append(adopted, tenure)
			}
		}
		return w.runner.enqueue(w.ctx, tx, adopted)
	})
	if err == nil {
		w.runner.wake()
		w.nextSweep = time.Now().Add(watchEvery)
	}
	return err
}
