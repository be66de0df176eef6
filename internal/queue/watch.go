package queue

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/store"
)

const (
	// watchEvery is how soon a death, a cancellation or a new target in another process is noticed.
	watchEvery = 100 * time.Millisecond
	sweepEvery = time.Minute
	// lostAfter is how long a job of this process may fail to start before it is replaced.
	lostAfter = 10 * time.Second
)

// A watcher follows all of a queue's operations with one query, and is its reaper.
type watcher struct {
	*Queue
	runner    *runner
	started   bool
	nextSweep time.Time
	// unstarted says since when each of this process's jobs has been seen without a worker.
	unstarted map[int64]time.Time
}

func (w *watcher) watch() {
	// The first sweep keeps out of the way of the first job.
	w.nextSweep = time.Now().Add(watchEvery)
	for {
		took, err := w.turn()
		w.setTrouble(0, err)
		select {
		case <-w.nudge:
		case <-time.After(max(watchEvery, 10*took)):
		case <-w.ctx.Done():
			return
		}
	}
}

// turn returns how long its query took, so that thousands of operations are polled less often.
func (w *watcher) turn() (time.Duration, error) {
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
	if err := w.reap(w.neglected(tenures, runs)); err != nil {
		return took, err
	}
	if time.Now().Before(w.nextSweep) {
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

// neglected returns the present job of each operation that nobody runs: its owner is gone, or is
// this process and River has lost the job.
func (w *watcher) neglected(tenures map[string]store.Tenure, runs map[int64]*run) map[string]int64 {
	jobs, unstarted := map[string]int64{}, map[int64]time.Time{}
	for id, tenure := range tenures {
		if _, working := runs[tenure.Job]; working {
			continue
		}
		if tenure.Owner != w.runner.lease.ID {
			if tenure.Orphaned {
				jobs[id] = tenure.Job
			}
			continue
		}
		since, seen := w.unstarted[tenure.Job]
		if !seen || len(runs) >= maxRunning {
			since = time.Now()
		}
		unstarted[tenure.Job] = since
		if time.Since(since) > w.lostAfter {
			jobs[id] = tenure.Job
		}
	}
	w.unstarted = unstarted
	return jobs
}

// reap adopts the operations that still have the given jobs. Only an owner's death is a crash.
func (w *watcher) reap(jobs map[string]int64) error {
	if len(jobs) == 0 {
		return nil
	}
	err := w.db.Update(w.ctx, func(tx *store.Tx) error {
		tenures, err := tx.Tenures(w.ctx, slices.Collect(maps.Keys(jobs)))
		if err != nil {
			return err
		}
		var adopted []string
		for _, tenure := range tenures {
			adopt := tenure.Job == jobs[tenure.Operation]
			if adopt && tenure.Owner != "" && tenure.Owner != w.runner.lease.ID {
				if adopt, err = w.crashed(tx, tenure, api.Errorf(api.CodeFailed, "the process that ran it died")); err != nil {
					return err
				}
			}
			if adopt {
				adopted = append(adopted, tenure.Operation)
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
