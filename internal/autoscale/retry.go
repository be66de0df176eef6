package autoscale

import (
	"context"
	"fmt"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/store"
)

// mostTries bounds the changes that one episode of an alert begins, since each may cost a machine.
const mostTries = 3

// sizeOf words what an alert changes of a pool.
func sizeOf(pool api.Pool, volume string) string {
	return fmt.Sprint(pool.Count, " ", pool.Volumes[volume].Size)
}

// reopen makes alerts pending again whose changes failed and left nothing, so that they are tried
// after the cool-down. A change that a person canceled or joined is theirs.
func (l *look) reopen(ctx context.Context) error {
	for _, key := range sortedKeys(l.scaling.Alerts) {
		alert := l.scaling.Alerts[key]
		if !alert.Answered || alert.Tries >= mostTries || !firedWithin(alert, believed, l.now) ||
			alert.Before != sizeOf(l.pools()[alert.Pool], alert.Volume) {
			continue
		}
		operation, err := l.store.Operation(ctx, alert.Operation)
		if err == nil && operation.State == api.OperationFailed && isOwn(operation.Cause) {
			err = l.store.Update(ctx, func(tx *store.Tx) error { return l.reopenOne(ctx, tx, key, operation.ID) })
		}
		if err != nil && !api.HasCode(err, api.CodeNotFound) {
			return err
		}
	}
	return nil
}

func (l *look) reopenOne(ctx context.Context, tx *store.Tx, key, failed string) error {
	scaling, err := tx.Scaling(ctx, l.listing.ID)
	alert := scaling.Alerts[key]
	if err != nil || !alert.Answered || alert.Operation != failed {
		return err
	}
	alert.Answered, alert.Told = false, false
	scaling.Alerts[key] = alert
	return tx.SetScaling(ctx, l.listing.ID, scaling)
}
