package engine

import (
	"context"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/plan"
	"github.com/drover/drover/internal/queue"
)

// Operations implements api.Service.
func (e *Engine) Operations(ctx context.Context, cluster string) ([]api.Operation, error) {
	stored, err := e.store.Operations(ctx, cluster, 0)
	if err == nil && len(stored) == 0 && cluster != "" {
		_, err = e.record(ctx, cluster)
	}
	if err != nil {
		return nil, err
	}
	list := make([]api.Operation, len(stored))
	for i, operation := range stored {
		list[i] = operation.Operation
	}
	return list, nil
}

// Operation implements api.Service.
func (e *Engine) Operation(ctx context.Context, id string) (api.Operation, error) {
	operation, err := e.operation(ctx, id)
	return operation.Operation, err
}

func (e *Engine) operation(ctx context.Context, id string) (model.Operation, error) {
	const recent = 100
	operation, err := e.store.Operation(ctx, id)
	if !api.HasCode(err, api.CodeNotFound) {
		return operation, err
	}
	others, err := e.store.Operations(ctx, "", recent)
	if err != nil {
		return operation, err
	}
	ids := make([]string, len(others))
	for i, other := range others {
		ids[i] = other.ID
	}
	return operation, api.Errorf(api.CodeNotFound, "there is no operation %q; %s", id, model.Suggest(id, ids))
}

// Cancel implements api.Service. Canceling twice is no error, and calls off what the first left going on.
func (e *Engine) Cancel(ctx context.Context, id string) (api.Operation, error) {
	operation, err := e.operation(ctx, id)
	if err == nil && !operation.State.Ended() {
		err = e.queue.Update(ctx, func(tx *queue.Tx) (err error) {
			if operation, err = tx.Operation(ctx, id); err != nil || operation.State.Ended() {
				return err
			}
			record, err := tx.Record(ctx, operation.Cluster)
			if err != nil {
				return err
			}
			record, events := plan.Cancel(record, e.now())
			operation = *record.Operation
			operation.Interrupted = false
			return tx.Save(ctx, record, events)
		})
	}
	if err != nil {
		return api.Operation{}, err
	}
	if operation.State != api.OperationCanceled {
		return api.Operation{}, api.Errorf(api.CodeInvalid, "operation %s has already %s, so there is nothing to cancel", id, operation.State)
	}
	if err := e.bringToRest(ctx, operation.Cluster); err != nil {
		return api.Operation{}, api.Errorf(api.CodeFailed, "operation %s is canceled, but %s", id, unrested(err)).
			WithRemedy("Once the cluster answers, run again: drover operation cancel %s", id)
	}
	return operation.Operation, nil
}

// Retry implements api.Service.
func (e *Engine) Retry(ctx context.Context, id string, allow []string) (api.Operation, error) {
	accepted, err := submitOnce(ctx, e, "retry "+id, allow, api.Submission{Allow: allow}, func() ([]*change, error) {
		c, err := e.retryOf(ctx, id)
		return []*change{c}, err
	})
	if err != nil {
		return api.Operation{}, err
	}
	if len(accepted.Operations) == 0 {
		return api.Operation{}, api.Errorf(api.CodeInvalid, "%s is already as operation %s would leave it", accepted.Plan.Clusters[0].Name, id)
	}
	return accepted.Operations[0], nil
}

func (e *Engine) retryOf(ctx context.Context, id string) (*change, error) {
	operation, err := e.operation(ctx, id)
	if err != nil {
		return nil, err
	}
	if operation.State == api.OperationSucceeded {
		return nil, api.Errorf(api.CodeInvalid, "operation %s succeeded, so there is nothing to retry", id)
	}
	// The record comes first: should another operation begin after this, its target gives it away.
	record, err := e.record(ctx, operation.Cluster)
	if err != nil {
		return nil, err
	}
	latest, err := e.store.Operations(ctx, operation.Cluster, 1)
	if err != nil {
		return nil, err
	}
	if len(latest) > 0 && latest[0].ID != id {
		return nil, api.Errorf(api.CodeInvalid, "operation %s cannot be retried, since %s has had a later one, %s", id, operation.Cluster, latest[0].ID).
			WithRemedy("Run the command that began it again.")
	}
	return &change{record: record, retry: &operation}, nil
}

// Events implements api.Service. One who waits for operations that this process cannot record,
// as on a full disk, is told so, for no event could say it.
func (e *Engine) Events(ctx context.Context, query api.EventQuery) ([]api.Event, error) {
	const troublePoll = time.Second
	if query.Cluster != "" {
		if err := e.everExisted(ctx, query.Cluster); err != nil {
			return nil, err
		}
	}
	waits, deadline := query.Wait > 0, e.now().Add(query.Wait)
	for {
		left := deadline.Sub(e.now())
		query.Wait = min(left, troublePoll)
		events, err := e.store.Events(ctx, query)
		if err != nil || len(events) > 0 || !waits {
			return events, err
		}
		if err := e.troubles.lasting(query.Operations, e.queue.Trouble(), e.now()); err != nil {
			return nil, err
		}
		if left <= troublePoll {
			return events, nil
		}
	}
}
