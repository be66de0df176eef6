// Package outbox stores notifications with the change that they tell of, and sends them afterwards.
package outbox

import (
	"context"
	"log/slog"
	"net/http"
	"net/url"
	"sync"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/store"
)

const (
	pollEvery = 100 * time.Millisecond
	// mostAtOnce bounds the receivers that are being called.
	mostAtOnce = 64
)

// Add queues notifications for each of a rollout's webhooks.
func Add(ctx context.Context, tx *store.Tx, rollout string, notices []api.Notification, now time.Time) error {
	if len(notices) == 0 {
		return nil
	}
	receivers, err := tx.Receivers(ctx, rollout)
	if err != nil {
		return err
	}
	for _, receiver := range receivers {
		deliveries, origin := make([]api.Delivery, len(notices)), Origin(receiver.URL)
		for i, notice := range notices {
			deliveries[i] = api.Delivery{Notification: notice, Webhook: origin, State: api.DeliveryPending}
		}
		if err := tx.PutDeliveries(ctx, receiver.ID, receiver.Queued, deliveries); err != nil {
			return err
		}
		if receiver.Queued += len(notices); receiver.Due.IsZero() {
			receiver.Due = now
		}
		if err := tx.PutReceiver(ctx, receiver); err != nil {
			return err
		}
	}
	return nil
}

// Hurry has a rollout's pending notifications tried now, whenever they were due.
func Hurry(ctx context.Context, tx *store.Tx, rollout string, now time.Time) error {
	receivers, err := tx.Receivers(ctx, rollout)
	for _, receiver := range receivers {
		if err == nil && receiver.Due.After(now) {
			receiver.Due = now
			err = tx.PutReceiver(ctx, receiver)
		}
	}
	return err
}

// Origin is as much of a URL as may be shown, since a path or a query may hold a token.
func Origin(address string) string {
	parsed, err := url.Parse(address)
	if err != nil {
		return ""
	}
	return parsed.Scheme + "://" + parsed.Host
}

// Whole returns the URL that is sealed under a ref. Without a ref it was stored whole.
func Whole(ctx context.Context, db *store.Store, stored, ref string) (string, error) {
	if ref == "" {
		return stored, nil
	}
	address, err := db.Secret(ctx, ref)
	return string(address), err
}

// A Sender delivers notifications: each receiver's in order, at least once. Any number may share a store.
type Sender struct {
	Store  *store.Store
	Client *http.Client
	Now    func() time.Time
	Logger *slog.Logger
	// Mine picks the receivers that it serves.
	Mine func(model.Receiver) bool
}

// Run sends until ctx ends.
func (s Sender) Run(ctx context.Context) {
	var sending sync.WaitGroup
	defer sending.Wait()
	var busy sync.Map
	slots := make(chan struct{}, mostAtOnce)
	for {
		for _, receiver := range s.due(ctx) {
			if len(slots) == cap(slots) || !s.Mine(receiver) {
				continue
			}
			if _, taken := busy.LoadOrStore(receiver.ID, true); taken {
				continue
			}
			slots <- struct{}{}
			sending.Go(func() {
				defer func() { busy.Delete(receiver.ID); <-slots }()
				if err := s.serve(ctx, receiver.ID); err != nil && ctx.Err() == nil {
					s.Logger.WarnContext(ctx, "notifications cannot be sent", "webhook", Origin(receiver.URL), "error", err)
				}
			})
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(pollEvery):
		}
	}
}

// due is empty while the database cannot be read, and while it is a restored one that tells of the past.
func (s Sender) due(ctx context.Context) []model.Receiver {
	receivers, err := s.Store.DueReceivers(ctx, s.Now())
	if err != nil || len(receivers) == 0 {
		return nil
	}
	if restored, err := s.Store.AwaitsTakeover(ctx); err != nil || restored {
		return nil
	}
	return receivers
}
