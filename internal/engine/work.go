package engine

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/engine/world"
	"github.com/drover/drover/internal/loop"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/plan"
	"github.com/drover/drover/internal/queue"
	"github.com/drover/drover/internal/store"
)

const (
	firstBackoff = 50 * time.Millisecond
	lastBackoff  = 2 * time.Second
	// patience is how long turns may fail before somebody is told.
	patience = 3 * time.Second
	// yieldAfter is how long an operation may only wait while others queue for its place.
	yieldAfter = time.Minute
)

// A worker runs one claim of an operation.
type worker struct {
	*Engine
	job     queue.Job
	journal loop.Journal
	// failingSince is zero after a turn that went well, and faultySince leaves out outages.
	failingSince, faultySince time.Time
	backoff                   time.Duration
	// steps is the journal's progress as last seen.
	steps int64
}

// work is the queue's Work. The queue contains its panics.
func (e *Engine) work(ctx context.Context, job queue.Job) error {
	w := &worker{Engine: e, job: job, journal: job.Journal}
	defer e.troubles.set(job.Operation, nil)
	record, err := job.Journal.Load(ctx)
	for err != nil {
		if !w.recover(ctx, err) {
			return nil
		}
		record, err = job.Journal.Load(ctx)
	}
	if job.First && e.queueDelay != nil {
		e.queueDelay(max(e.now().Sub(record.Operation.Created), 0))
	}
	kind, err := e.driver(record.Cluster.Target.Spec.Kind)
	if err != nil {
		return w.fail(ctx, api.AsError(err))
	}
	machines := world.New(e.shared, kind, job.ClusterID, job.Cluster, world.Owner{
		Epoch: job.Epoch,
		Held:  job.Held,
		Note:  func(message string) { w.note(ctx, message) },
		Superseded: func(ctx context.Context, serial int64) bool {
			return errors.Is(job.Journal.Check(ctx, serial), model.ErrRetargeted)
		},
	})
	defer machines.Close()
	ctx, span, journal := e.report(ctx, restingJournal{job.Journal, machines, e.now}, record)
	defer span.End()
	recorded := &recording{Journal: journal, World: machines, sealer: job.Journal}
	w.journal = discreetJournal{recorded, e.logger}
	wary := &waryWorld{World: discreetWorld{recorded, e.logger, job.Operation}}
	if job.Contested {
		wary.wait = store.LeaseSpan
	}
	return w.run(ctx, &loop.Loop{Rules: kind, Journal: w.journal, World: wary, Neighbours: newAccountGate(e, newLinkGate(w)), Now: e.now})
}

func (w *worker) run(ctx context.Context, turns *loop.Loop) error {
	for moved := w.now(); ; {
		outcome, err := turns.Turn(ctx)
		if err != nil {
			if !w.recover(ctx, err) {
				return nil
			}
			continue
		}
		w.failingSince, w.faultySince, w.backoff = time.Time{}, time.Time{}, 0
		w.troubles.set(w.job.Operation, nil)
		if outcome.Over || !w.rest(ctx, outcome.Rest) {
			return nil
		}
		if steps := w.job.Journal.Progress(); steps != w.steps {
			moved, w.steps = w.now(), steps
		}
		if w.now().Sub(moved) >= w.yieldAfter && w.job.Crowded() {
			return queue.ErrYield
		}
	}
}

// rest ends early when the target changes, and reports false if the work must stop.
func (w *worker) rest(ctx context.Context, span time.Duration) bool {
	select {
	case <-time.After(span):
	case <-w.job.Changed:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// recover deals with a turn's error, and reports whether to go on.
func (w *worker) recover(ctx context.Context, err error) bool {
	if ctx.Err() != nil {
		return false
	}
	if errors.Is(err, model.ErrRetargeted) {
		return true
	}
	if w.failingSince.IsZero() {
		w.failingSince = w.now()
	}
	outage := api.HasCode(err, api.CodeUnavailable)
	if outage || w.faultySince.IsZero() {
		w.faultySince = w.now()
	}
	lasting := w.now().Sub(w.failingSince) >= patience
	switch {
	case errors.Is(err, model.ErrFenced):
		// If the store has a newer owner too, this fails in the same way. If it has none, no
		// turn could ever get past the machine.
		err = w.fail(ctx, api.Errorf(api.CodeFailed, "a machine of %s has been claimed under a later epoch than this home knows", w.job.Cluster).
			WithRemedy("Another copy of this home has changed the cluster, or the clock was set back. Use only the newest copy, check the clock, and run: drover operation retry %s", w.job.Operation))
	case w.now().Sub(w.faultySince) >= patience:
		err = w.fail(ctx, api.AsError(err))
	}
	if err == nil || errors.Is(err, model.ErrFenced) {
		return false
	}
	if lasting {
		w.troubles.set(w.job.Operation, err)
	}
	w.backoff = min(max(2*w.backoff, firstBackoff), lastBackoff)
	return w.rest(ctx, w.backoff)
}

// fail ends the operation for a reason outside the loop.
func (w *worker) fail(ctx context.Context, cause *api.Error) error {
	record, err := w.job.Journal.Load(ctx)
	if err != nil {
		return err
	}
	serial := record.Cluster.Target.Serial
	record, events := plan.Fail(record, cause, w.now())
	return w.journal.Save(ctx, serial, record, events)
}

// note is only for show, so its failure stops nothing.
func (w *worker) note(ctx context.Context, message string) {
	event := api.Event{Cluster: w.job.Cluster, Operation: w.job.Operation, Type: api.EventNote, Message: message}
	_ = w.queue.Update(ctx, func(tx *queue.Tx) error { return tx.AddEvents(ctx, []api.Event{event}) })
}

// troubles holds why operations of this process can neither go on nor record their end.
type troubles struct {
	mu          sync.Mutex
	byOperation map[string]error
	// queueSince is when the queue was first seen in its present trouble.
	queueSince time.Time
}

func (t *troubles) set(operation string, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if err == nil {
		delete(t.byOperation, operation)
		return
	}
	if t.byOperation == nil {
		t.byOperation = map[string]error{}
	}
	t.byOperation[operation] = err
}

// lasting returns a trouble that has held up one of the operations for longer than patience.
func (t *troubles) lasting(operations []string, ofQueue error, now time.Time) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case ofQueue == nil:
		t.queueSince = time.Time{}
	case t.queueSince.IsZero():
		t.queueSince = now
	case len(operations) > 0 && now.Sub(t.queueSince) >= patience:
		return ofQueue
	}
	for _, operation := range operations {
		if err := t.byOperation[operation]; err != nil {
			return err
		}
	}
	return nil
}
