package engine

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/fault"
	"github.com/drover/drover/internal/loop"
	"github.com/drover/drover/internal/model"
)

// A discreetWorld conceals Drover's own errors before they become an operation's waits and events.
// Their reference is the operation's ID.
type discreetWorld struct {
	loop.World
	logger    *slog.Logger
	operation string
}

// A concealed error shows only its reference, and still answers errors.Is for its cause.
type concealed struct {
	shown *api.Error
	cause error
}

func (c concealed) Error() string   { return c.shown.Error() }
func (c concealed) Unwrap() []error { return []error{c.shown, c.cause} }

func (w discreetWorld) Do(ctx context.Context, view *model.View, goal *model.Goal, steps []model.Step) []loop.Result {
	results := w.World.Do(ctx, view, goal, steps)
	for i := range results {
		results[i].Err = w.conceal(ctx, results[i].Err)
	}
	return results
}

func (w discreetWorld) conceal(ctx context.Context, err error) error {
	_, notYet := errors.AsType[*model.NotYet](err)
	if err == nil || notYet || ctx.Err() != nil || errors.Is(err, model.ErrFenced) || errors.Is(err, model.ErrRetargeted) {
		return err
	}
	if shown := fault.ConcealAs(ctx, w.logger, w.operation, err); shown.Reference != "" {
		return concealed{shown, err}
	}
	return err
}

// A discreetJournal conceals the errors that come from no step.
type discreetJournal struct {
	loop.Journal
	logger *slog.Logger
}

func (j discreetJournal) Save(ctx context.Context, serial int64, record model.Record, events []api.Event) error {
	record, events = concealFailure(ctx, j.logger, record, events)
	return j.Journal.Save(ctx, serial, record, events)
}

func concealFailure(ctx context.Context, logger *slog.Logger, record model.Record, events []api.Event) (model.Record, []api.Event) {
	if record.Operation == nil || record.Operation.Error == nil {
		return record, events
	}
	operation, whole := *record.Operation, record.Operation.Error
	if operation.Error = fault.ConcealAs(ctx, logger, operation.ID, whole); operation.Error.Reference == whole.Reference {
		return record, events
	}
	record.Operation, events = &operation, slices.Clone(events)
	for i := range events {
		events[i].Message = strings.ReplaceAll(events[i].Message, whole.Message, operation.Error.Message)
	}
	return record, events
}
