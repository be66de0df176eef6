package queue

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/caller"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/store"
)

const (
	// maxCrashes without progress fail an operation.
	maxCrashes = 3
	// retryRest follows a crash, or a failure to use the database.
	retryRest = 250 * time.Millisecond
)

// A run is one call of Options.Work.
type run struct {
	journal *store.Journal
	cancel  context.CancelCauseFunc
	changed chan struct{}
	// serial is the last that the watcher saw.
	serial int64
}

// work runs a job's operation, again after each crash, for as long as it is the job's.
func (q *Queue) work(operationID string, job int64) {
	if q.enter(job) {
		for q.attempt(operationID, job) {
			if !q.rest() {
				break
			}
		}
		q.leave(job)
	}
	if q.ctx.Err() != nil {
		// River would complete the job now, and keep Close waiting for the database.
		<-q.released
	}
}

func (q *Queue) enter(job int64) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.ctx.Err() != nil {
		return false
	}
	q.busy.Add(1)
	q.runs[job] = nil
	return true
}

func (q *Queue) leave(job int64) {
	q.mu.Lock()
	defer q.mu.Unlock()
	delete(q.runs, job)
	delete(q.troubles, job)
	q.busy.Done()
	if len(q.runs) == 0 {
		signal(q.nudge)
	}
}

func (q *Queue) setRun(job int64, run *run) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.runs[job] = run
}

// rest reports false if the queue closes first.
func (q *Queue) rest() bool {
	select {
	case <-time.After(retryRest):
		return true
	case <-q.ctx.Done():
		return false
	}
}

// attempt claims the operation and works it once. It reports whether to try again.
func (q *Queue) attempt(operationID string, job int64) bool {
	journal, err := q.db.Claim(q.ctx, operationID, job)
	if errors.Is(err, model.ErrFenced) {
		return false
	}
	q.setTrouble(job, err)
	if err != nil {
		return true
	}
	cause := q.call(journal)
	if journal.Over() || q.ctx.Err() != nil {
		return false
	}
	again := false
	err = q.db.Update(q.ctx, func(tx *store.Tx) error {
		tenures, err := tx.Tenures(q.ctx, []string{operationID})
		if err == nil && len(tenures) > 0 && tenures[0].Job == job {
			again, err = q.crashed(tx, tenures[0], cause)
		}
		return err
	})
	q.setTrouble(job, err)
	return again || err != nil
}

// call returns why the work stopped, which matters only if the operation is not over.
func (q *Queue) call(journal *store.Journal) (cause *api.Error) {
	claim := journal.Tenure()
	ctx, cancel := context.WithCancelCause(caller.In(q.ctx, claim.Project))
	defer cancel(nil)
	changed := make(chan struct{}, 1)
	q.setRun(claim.Job, &run{journal: journal, cancel: cancel, changed: changed, serial: claim.Serial})
	defer q.setRun(claim.Job, nil)
	defer func() {
		if value := recover(); value != nil {
			cause = &api.Error{Code: api.CodeInternal, Message: fmt.Sprintf("panic: %v", value), Log: string(debug.Stack())}
			q.options.Logger.Error("an operation panicked", "operation", claim.Operation, "panic", value, "stack", cause.Log)
		}
	}()
	err := q.options.Work(ctx, Job{
		Operation: claim.Operation, Cluster: claim.Cluster, ClusterID: claim.ClusterID,
		Epoch: claim.Epoch, Journal: journal, Changed: changed,
	})
	if err == nil {
		return api.Errorf(api.CodeInternal, "its work returned before it had ended")
	}
	return api.AsError(err)
}

// crashed counts a crash, and reports whether the operation may go on. If not, it has failed.
func (q *Queue) crashed(tx *store.Tx, tenure store.Tenure, cause *api.Error) (bool, error) {
	ctx, crashes := caller.In(q.ctx, tenure.Project), tenure.Crashes+1
	if err := tx.SetCrashes(ctx, tenure.Operation, crashes); err != nil {
		return false, err
	}
	if crashes < maxCrashes {
		note := api.Event{Cluster: tenure.Cluster, Operation: tenure.Operation, Type: api.EventNote, Message: "resuming: " + cause.Message}
		return true, tx.AddEvents(ctx, []api.Event{note})
	}
	record, err := tx.Record(ctx, tenure.Cluster)
	if err != nil {
		return false, err
	}
	failure := *cause
	failure.Message = fmt.Sprintf("the operation stopped %d times without progress; the last time, %s", crashes, cause.Message)
	if failure.Remedy == "" {
		failure.Remedy = "The cluster was left as it stood. To try again: drover operation retry " + tenure.Operation
	}
	record, events := q.options.Fail(record, &failure, time.Now())
	return false, tx.Save(ctx, record, events)
}
