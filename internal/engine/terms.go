package engine

import (
	"context"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/caller"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/store"
)

// Terms are what Drover's own parts add to a submission.
type Terms struct {
	// Cause, if set, is shown as what asked for the operations.
	Cause string
	// Alone refuses, with api.CodeBusy, to join an unfinished operation.
	Alone bool
	// Upkeep marks work that the service's operator wants, and the cluster's user did not ask for.
	Upkeep bool
	// First runs first in the transaction that stores the submission, if Within is set too.
	First func(ctx context.Context, tx *store.Tx) error
	// Within runs last in the transaction that stores the submission, even if that has no
	// operation. If it fails, nothing is stored. It may run more than once.
	Within func(ctx context.Context, tx *store.Tx, accepted api.Accepted) error

	// vet, if set, may refuse a cluster as it stands in that transaction.
	vet func(model.Record) error
}

// SubmitOn is Submit on further terms.
func (e *Engine) SubmitOn(ctx context.Context, submission api.Submission, terms Terms) (api.Accepted, error) {
	return e.submit(ctx, submission, terms, func() ([]*change, error) { return e.changesOf(ctx, submission.Request) })
}

// Store returns the engine's, for the parts that keep their own records beside its own.
func (e *Engine) Store() *store.Store { return e.store }

func (t Terms) begin(ctx context.Context, tx *store.Tx) error {
	if t.First == nil {
		return nil
	}
	return t.First(ctx, tx)
}

// admit checks a cluster as it stands before it takes a new target.
func (t Terms) admit(record model.Record) error {
	if t.vet != nil {
		return t.vet(record)
	}
	if !t.Alone || record.Operation == nil {
		return nil
	}
	return api.Errorf(api.CodeBusy, "%s has an unfinished operation, %s (%s)", record.Cluster.Name, record.Operation.ID, record.Operation.Cause)
}

// sign notes on an operation who asked for it, and for what.
func (t Terms) sign(ctx context.Context, c *change, operation *model.Operation) {
	who := caller.Of(ctx)
	operation.By, operation.Correlation, operation.Trace = who.Name, who.Correlation, traceOf(ctx)
	switch {
	case c.retry != nil:
		operation.Type, operation.Upkeep = c.retry.Type, c.retry.Upkeep
	case c.ask.Command != nil:
		operation.Type, operation.Upkeep = string(c.ask.Command.Verb), t.Upkeep
	default:
		operation.Type, operation.Upkeep = string(c.proposal.Plan.Action), t.Upkeep
	}
}
