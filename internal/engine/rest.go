package engine

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/caller"
	"github.com/drover/drover/internal/engine/world"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/plan"
	"github.com/drover/drover/internal/store"
	"github.com/drover/drover/internal/together"
)

// A restingJournal brings a cluster to rest before it records that an operation has failed or
// paused. So whoever waits for the end waits for that too, and a crash in between is resumed.
type restingJournal struct {
	*store.Journal
	world *world.World
	now   func() time.Time
}

func (j restingJournal) Save(ctx context.Context, serial int64, record model.Record, events []api.Event) error {
	operation := record.Operation
	if operation == nil || operation.State != api.OperationFailed && operation.State != api.OperationPaused || !j.world.Rests() {
		return j.Journal.Save(ctx, serial, record, events)
	}
	if err := j.Check(ctx, serial); err != nil {
		return err
	}
	if err := together.Contain(func() error { return j.world.Rest(ctx, viewOf(record)) }); err != nil {
		// Followers stop reading at the last event, which is the end.
		events = slices.Insert(slices.Clone(events), max(len(events)-1, 0), plan.Event(record, api.EventNote, unrested(err), j.now()))
	}
	return j.Journal.Save(ctx, serial, record, events)
}

func unrested(cause error) string {
	return "work that it began in the cluster may still be going on: " + api.AsError(cause).Message
}

// bringToRest is for a cluster whose operation was ended from outside. It leaves alone one that
// is gone or has a new operation, which fences it and finds whatever is going on.
func (e *Engine) bringToRest(ctx context.Context, name string) error {
	var record model.Record
	var epoch int64
	err := e.store.Update(ctx, func(tx *store.Tx) (err error) {
		if record, err = tx.Record(ctx, name); err == nil {
			epoch, err = tx.ClaimIdle(ctx, record)
		}
		return err
	})
	kind, known := e.drivers[record.Cluster.Target.Spec.Kind]
	if err == nil && known {
		machines := world.New(e.shared, kind, record.Cluster.ID, name, world.Owner{Epoch: epoch})
		defer machines.Close()
		err = together.Contain(func() error { return machines.Rest(ctx, viewOf(record)) })
	}
	if errors.Is(err, model.ErrFenced) || !known && api.HasCode(err, api.CodeNotFound) {
		return nil
	}
	return err
}

// failCrashed is the queue's Fail. It runs inside a transaction, which bringToRest's waits for.
func (e *Engine) failCrashed(record model.Record, cause *api.Error, now time.Time) (model.Record, []api.Event) {
	e.resting.Go(func() {
		ctx := caller.In(context.Background(), record.Cluster.Project)
		if err := e.bringToRest(ctx, record.Cluster.Name); err != nil {
			note := plan.Event(record, api.EventNote, unrested(err), e.now())
			_ = e.store.Update(ctx, func(tx *store.Tx) error { return tx.AddEvents(ctx, []api.Event{note}) })
		}
	})
	failed, events := plan.Fail(record, cause, now)
	return concealFailure(context.Background(), e.logger, failed, events)
}
