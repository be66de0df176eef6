package world

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/engine/backups"
	"github.com/drover/drover/internal/model"
)

// Backup copies the data of a cluster that has just been observed. It needs no epoch.
func (w *World) Backup(ctx context.Context, view *model.View, cause string) (api.Backup, error) {
	kind, err := backups.Of(view.Target.Spec.Kind, w.driver)
	if err != nil {
		return api.Backup{}, err
	}
	record, err := w.shared.Store.Record(ctx, view.Name)
	if err != nil {
		return api.Backup{}, err
	}
	backup, err := w.shared.Shelf.Add(ctx, record.Cluster, kind, cause, func(to io.Writer) error {
		// A backup takes as long as its size needs, so only a stall ends it.
		stalled := api.Errorf(api.CodeUnavailable, "the backup of %s got no data for %s", view.Name, stepLimit)
		ctx, cancel := context.WithCancelCause(ctx)
		defer cancel(nil)
		timer := time.AfterFunc(stepLimit, func() { cancel(stalled) })
		defer timer.Stop()
		err := kind.Backup(ctx, w.session, view, watchedWriter{to, timer})
		if err != nil && errors.Is(context.Cause(ctx), stalled) {
			return stalled
		}
		return err
	})
	if err != nil {
		return api.Backup{}, w.redactError(ctx, view, err)
	}
	return backup, nil
}

// A watchedWriter puts off a timer with each write.
type watchedWriter struct {
	to    io.Writer
	timer *time.Timer
}

func (w watchedWriter) Write(p []byte) (int, error) {
	defer w.timer.Reset(stepLimit)
	return w.to.Write(p)
}
