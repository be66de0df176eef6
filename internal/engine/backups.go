package engine

import (
	"context"
	"io"
	"log/slog"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/engine/backups"
	"github.com/drover/drover/internal/model"
)

// CreateBackup implements api.Service. It only reads the cluster, so no operation holds it up.
func (e *Engine) CreateBackup(ctx context.Context, cluster string) (api.Backup, error) {
	record, err := e.record(ctx, cluster)
	if err != nil {
		return api.Backup{}, err
	}
	backup, err := e.takeBackup(ctx, record, backups.CauseCreate)
	return backup, ofCluster(err)
}

// RunBackups takes this replica's share of the scheduled backups until ctx ends.
func (e *Engine) RunBackups(ctx context.Context, logger *slog.Logger) error {
	return backups.Schedule{Shelf: e.shared.Shelf, Take: e.takeBackup, Mine: e.Mine, Logger: logger}.Run(ctx)
}

// describeBackups adds the schedule to a status.
func (e *Engine) describeBackups(ctx context.Context, cluster model.Cluster, status *api.Status) (err error) {
	if cluster.Target.Spec.Backups == nil {
		return nil
	}
	if status.Backups, err = e.store.BackupStatus(ctx, cluster.ID); status.Backups != nil && status.Backups.Failures > 0 {
		status.Warnings = append(status.Warnings, "its scheduled backups are failing: "+status.Backups.Failure)
	}
	return err
}

func (e *Engine) takeBackup(ctx context.Context, record model.Record, cause string) (api.Backup, error) {
	// A restored database would file the data with a spec and keys that may no longer be its own.
	if err := e.store.CheckMayAct(ctx, record.Cluster.ID); err != nil {
		return api.Backup{}, err
	}
	kind, err := e.driver(record.Cluster.Target.Spec.Kind)
	if err != nil {
		return api.Backup{}, err
	}
	if _, err := backups.Of(record.Cluster.Target.Spec.Kind, kind); err != nil {
		return api.Backup{}, err
	}
	reader, view := e.reader(kind, record.Cluster), viewOf(record)
	defer reader.Close()
	if view.Facts, err = reader.Observe(ctx, view); err != nil {
		return api.Backup{}, err
	}
	return reader.Backup(ctx, view, cause)
}

// Backups implements api.Service.
func (e *Engine) Backups(ctx context.Context, cluster string) ([]api.Backup, error) {
	list, err := e.shared.Shelf.List(ctx, cluster)
	if err == nil && len(list) == 0 && cluster != "" {
		err = e.everExisted(ctx, cluster)
	}
	return list, err
}

// ImportBackup implements api.Service.
func (e *Engine) ImportBackup(ctx context.Context, cluster string, data io.Reader) (api.Backup, error) {
	like, err := e.importTarget(ctx, cluster)
	if err != nil {
		return api.Backup{}, err
	}
	kind, err := e.driver(like.Target.Spec.Kind)
	if err != nil {
		return api.Backup{}, err
	}
	reader, err := backups.Of(like.Target.Spec.Kind, kind)
	if err != nil {
		return api.Backup{}, err
	}
	return e.shared.Shelf.Add(ctx, like, reader, backups.CauseImport, func(to io.Writer) error {
		if _, err := io.Copy(to, data); err != nil {
			return api.Errorf(api.CodeFailed, "the file to import cannot be read: %v", err)
		}
		return nil
	})
}

// importTarget returns the cluster with that name, or a destroyed one as its last backup shows it.
func (e *Engine) importTarget(ctx context.Context, name string) (model.Cluster, error) {
	record, missing := e.record(ctx, name)
	if !api.HasCode(missing, api.CodeNotFound) {
		return record.Cluster, missing
	}
	earlier, err := e.store.Backups(ctx, name)
	if err != nil {
		return model.Cluster{}, err
	}
	if name == "" || len(earlier) == 0 || earlier[0].Spec == nil {
		return model.Cluster{}, api.AsError(missing).WithRemedy("To restore a file into a new cluster, apply its manifest first, and then import.")
	}
	last := earlier[0]
	return model.Cluster{Name: name, Manifest: last.Manifest, Target: model.Target{Spec: *last.Spec, Providers: last.Providers}}, nil
}

// DeleteBackup implements api.Service.
func (e *Engine) DeleteBackup(ctx context.Context, id string) error {
	return e.shared.Shelf.Delete(ctx, id)
}
