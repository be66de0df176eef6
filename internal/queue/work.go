package queue

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"strings"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/caller"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/store"
)

// retryRest follows a crash, or a failure to use the database.
const retryRest = 250 * time.Millisecond

// A run is one call of Options.Work.
type run struct {
	journal *store.Journal
	cancel  context.CancelCauseFunc
	changed chan struct{}
	// serial is the last that the watcher saw.
	serial int64
}

// work runs a job's operation, again after each crash, for as long as it is the job's.
func (q *Queue) work(args jobArgs, job int64) {
	if q.enter(job) {
		for q.attempt(&args, job) {
			if !q.rest(retryRest) {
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

func (q *Queue) full() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return len(q.runs) >= q.options.MaxRunning
}

func (q *Queue) setRun(job int64, run *run) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.runs[job] = run
}

// rest reports false if the queue closes first.
func (q *Queue) rest(span time.Duration) bool {
	select {
	case <-time.After(span):
		return true
	case <-q.ctx.Done():
		return false
	}
}

// attempt claims the operation and works it once. It reports whether to try again.
func (q *Queue) attempt(args *jobArgs, job int64) bool {
	// The term comes first, so that the claim is made within it.
	term := q.runner.lease.Term()
	if !term.Held() {
		return true
	}
	journal, err := q.claim(args, job)
	if errors.Is(err, model.ErrFenced) {
		return false
	}
	q.setTrouble(job, err)
	if err != nil {
		return true
	}
	cause := q.call(journal, term)
	switch {
	case journal.Over() || q.ctx.Err() != nil:
		return false
	case !term.Held():
		return true
	}
	again := false
	err = q.db.Update(q.ctx, func(tx *store.Tx) error {
		tenures, err := tx.Tenures(q.ctx, []string{args.Operation})
		switch {
		case err != nil || len(tenures) == 0 || tenures[0].Job != job:
		case errors.Is(cause, ErrYield):
			err = q.runner.enqueue(q.ctx, tx, []store.Tenure{{Operation: args.Operation}})
		default:
			again, err = q.crashed(tx, tenures[0], api.AsError(cause), maxCrashes)
		}
		return err
	})
	q.setTrouble(job, err)
	return again || err != nil
}

func (q *Queue) claim(args *jobArgs, job int64) (*store.Journal, error) {
	if !args.Suspect {
		return q.db.Claim(q.ctx, args.Operation, job)
	}
	journal, err := q.claimOnTrial(args.Operation, job)
	args.Suspect = err != nil
	return journal, err
}

// call returns why the work stopped, which matters only if the operation is not over.
func (q *Queue) call(journal *store.Journal, term *store.Term) (cause error) {
	claim := journal.Tenure()
	ctx, cancel := context.WithCancelCause(caller.In(q.ctx, claim.Project))
	defer cancel(nil)
	held := func() error {
		if !term.Held() {
			cancel(api.Errorf(api.CodeUnavailable, "this process has lost its lease"))
		}
		return ctx.Err()
	}
	defer context.AfterFunc(term.Context(), func() { _ = held() })()
	changed := make(chan struct{}, 1)
	q.setRun(claim.Job, &run{journal: journal, cancel: cancel, changed: changed, serial: claim.Serial})
	defer q.setRun(claim.Job, nil)
	defer func() {
		if value := recover(); value != nil {
			// One that came from another goroutine brings that one's stack.
			what, origin, _ := strings.Cut(fmt.Sprint(value), "\n\n")
			stack := origin + string(debug.Stack())
			cause = &api.Error{Code: api.CodeInternal, Message: "panic: " + what, Log: stack}
			q.options.Logger.Error("an operation panicked", "operation", claim.Operation, "panic", what, "stack", stack)
		}
	}()
	err := q.options.Work(ctx, Job{
		Operation: claim.Operation, Cluster: claim.Cluster, ClusterID: claim.ClusterID,
		Epoch: claim.Epoch, Journal: journal, Changed: changed,
		First: claim.Claims == 0, Contested: claim.Claims > 0 && q.db.OnPostgres(),
		Held: held, Crowded: func() bool { return q.full() && q.runner.backlog(ctx) },
	})
	if err == nil {
		return api.Errorf(api.CodeInternal, "its work returned before it had ended")
	}
	return err
}
