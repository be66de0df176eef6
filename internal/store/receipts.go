package store

import (
	"context"
	"database/sql"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/caller"
)

// ReceiptLifetime is how long an idempotency key holds.
const ReceiptLifetime = 24 * time.Hour

// A Receipt is the answer to a change, kept under the context's caller and an idempotency key.
type Receipt struct {
	api.Receipt
	// Request is a digest of what was asked.
	Request string
}

// Receipt finds none that has expired.
func (r Reader) Receipt(ctx context.Context, key string) (receipt Receipt, found bool, err error) {
	return first(ctx, r, func(rows *sql.Rows) (receipt Receipt, err error) {
		err = rows.Scan(&receipt.Request, fromJSON(&receipt.Receipt))
		return receipt, err
	}, `SELECT request, data FROM receipt WHERE project = $1 AND name = $2 AND expires > $3`,
		caller.Project(ctx), digestOf(caller.Of(ctx).Name, key), r.store.now().UnixMilli())
}

// AddReceipt fails with api.CodeBusy if the key has one. It drops those that have expired.
func (t *Tx) AddReceipt(ctx context.Context, key string, receipt Receipt) error {
	now := t.store.now()
	if err := t.exec(ctx, `DELETE FROM receipt WHERE expires <= $1`, now.UnixMilli()); err != nil {
		return err
	}
	added, err := t.change(ctx, `INSERT INTO receipt VALUES ($1, $2, $3, $4, $5) ON CONFLICT DO NOTHING`,
		caller.Project(ctx), digestOf(caller.Of(ctx).Name, key), receipt.Request, now.Add(ReceiptLifetime).UnixMilli(), toJSON(receipt.Receipt))
	if err == nil && !added {
		return api.Errorf(api.CodeBusy, "another request has just used this idempotency key").WithRemedy("Send it again for that one's answer.")
	}
	return err
}
