package store

import (
	"context"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

// Receivers lists a rollout's webhooks.
func (r Reader) Receivers(ctx context.Context, rollout string) ([]model.Receiver, error) {
	return list(ctx, r, scanJSON[model.Receiver], `SELECT data FROM receiver WHERE rollout = $1 ORDER BY id`, rollout)
}

// Receiver returns one, or the zero one if it is gone.
func (r Reader) Receiver(ctx context.Context, id string) (model.Receiver, error) {
	receiver, _, err := first(ctx, r, scanJSON[model.Receiver], `SELECT data FROM receiver WHERE id = $1`, id)
	return receiver, err
}

// DueReceivers lists those of all projects to which it is time to send.
func (r Reader) DueReceivers(ctx context.Context, now time.Time) ([]model.Receiver, error) {
	return list(ctx, r, scanJSON[model.Receiver], `SELECT data FROM receiver WHERE due > 0 AND due <= $1 ORDER BY due`, now.UnixMilli())
}

// PutReceiver stores one.
func (t *Tx) PutReceiver(ctx context.Context, receiver model.Receiver) error {
	return t.exec(ctx, `INSERT INTO receiver VALUES ($1, $2, $3, $4) ON CONFLICT (id) DO UPDATE SET due = excluded.due, data = excluded.data`,
		receiver.ID, receiver.Rollout, millisOrZero(receiver.Due), toJSON(receiver))
}

// Deliveries lists a receiver's after so many. A limit of zero means all.
func (r Reader) Deliveries(ctx context.Context, receiver string, after, limit int) ([]api.Delivery, error) {
	return list(ctx, r, scanJSON[api.Delivery], `SELECT data FROM delivery WHERE receiver = $1 AND number > $2 ORDER BY number LIMIT $3`,
		receiver, after, orAll(limit))
}

// PutDeliveries stores those of a receiver that come after so many.
func (t *Tx) PutDeliveries(ctx context.Context, receiver string, after int, deliveries []api.Delivery) error {
	return putRows(ctx, t, `INSERT INTO delivery`, `ON CONFLICT (receiver, number) DO UPDATE SET data = excluded.data`,
		deliveries, func(delivery api.Delivery) []any {
			after++
			return []any{receiver, after, toJSON(delivery)}
		})
}
