package engine

import (
	"context"
	"strings"
	"time"
	"unicode"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/caller"
	"github.com/drover/drover/internal/store"
)

// Held reports whether a cluster is on hold.
func (e *Engine) Held(ctx context.Context, cluster string) (bool, error) {
	return e.store.Held(ctx, cluster)
}

// Hold implements api.Care.
func (e *Engine) Hold(ctx context.Context, cluster string, request api.HoldRequest) (api.Hold, error) {
	if err := checkReason(request.Reason); err != nil {
		return api.Hold{}, err
	}
	hold := api.Hold{Since: e.now().UTC(), By: caller.Of(ctx).Name, Reason: request.Reason}
	message := "on hold until it is lifted"
	if request.For != "" {
		span, err := request.For.Parse()
		if err != nil {
			return api.Hold{}, api.Errorf(api.CodeInvalid, "--for: %v", err)
		}
		if span == 0 {
			return api.Hold{}, api.Errorf(api.CodeInvalid, "--for: a hold of no length holds nothing").WithRemedy("Leave --for out to hold until drover unhold.")
		}
		hold.Until = hold.Since.Add(span)
		message = "on hold until " + hold.Until.Format(time.RFC3339)
	}
	if hold.Reason != "" {
		message += ": " + hold.Reason
	}
	return hold, e.setHold(ctx, cluster, &hold, message)
}

// Unhold implements api.Care.
func (e *Engine) Unhold(ctx context.Context, cluster string) error {
	return e.setHold(ctx, cluster, nil, "the hold was lifted")
}

func (e *Engine) setHold(ctx context.Context, cluster string, hold *api.Hold, message string) error {
	if _, err := e.record(ctx, cluster); err != nil {
		return err
	}
	return e.store.Update(ctx, func(tx *store.Tx) error {
		record, err := tx.Record(ctx, cluster)
		if err != nil {
			return err
		}
		if before, err := tx.Hold(ctx, record.Cluster.ID); err != nil || before == nil && hold == nil {
			return err
		}
		if err := tx.SetHold(ctx, record.Cluster.ID, hold); err != nil {
			return err
		}
		return tx.AddEvents(ctx, []api.Event{{Cluster: cluster, Type: api.EventHold, Message: message}})
	})
}

// checkReason keeps what others will read on their terminals to one short line.
func checkReason(reason string) error {
	const longest = 500
	if len(reason) > longest || strings.ContainsFunc(reason, unicode.IsControl) {
		return api.Errorf(api.CodeInvalid, "a reason must be one line of at most %d bytes", longest)
	}
	return nil
}
