package store

import (
	"context"
	"slices"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/caller"
	"github.com/drover/drover/internal/model"
)

// A Backup is an api.Backup with what a restore into a new cluster needs.
type Backup struct {
	api.Backup
	// ClusterID tells apart clusters that had one name. An older Drover's backups have none.
	ClusterID string                  `json:"clusterId,omitempty"`
	Manifest  string                  `json:"manifest,omitempty"`
	Providers map[string]api.Provider `json:"providers,omitempty"`
	// Spec is nil for a file imported under a name that no cluster had.
	Spec *api.Spec `json:"spec,omitempty"`
	// Keys names the stored secrets without which the data cannot be read.
	Keys map[string]string `json:"keys,omitempty"`
	// Place has the folder or the bucket that holds the file. It is nil for the home.
	Place *api.Backups `json:"place,omitempty"`
}

// Backup fails with api.CodeNotFound if there is none.
func (r Reader) Backup(ctx context.Context, id string) (Backup, error) {
	backup, found, err := first(ctx, r, scanJSON[Backup], `SELECT data FROM backup WHERE project = $1 AND id = $2`, caller.Project(ctx), id)
	if err == nil && !found {
		err = noBackup(id)
	}
	return backup, err
}

// Backups lists those of a cluster name, or of all if it is empty, newest first.
func (r Reader) Backups(ctx context.Context, cluster string) ([]Backup, error) {
	return list(ctx, r, scanJSON[Backup],
		`SELECT data FROM backup WHERE project = $1 AND $2 IN ('', cluster) ORDER BY created DESC, seq DESC`, caller.Project(ctx), cluster)
}

// HasBackup reports whether any project has one with this ID.
func (r Reader) HasBackup(ctx context.Context, id string) (bool, error) {
	_, found, err := first(ctx, r, scanValue[int], `SELECT 1 FROM backup WHERE id = $1`, id)
	return found, err
}

// KeptInHome is HasBackup for one that has no other place.
func (r Reader) KeptInHome(ctx context.Context, id string) (bool, error) {
	backup, found, err := first(ctx, r, scanJSON[Backup], `SELECT data FROM backup WHERE id = $1`, id)
	return found && backup.Place == nil, err
}

// RestoredFrom lists the clusters whose last restore, finished or not, is from the backup.
func (r Reader) RestoredFrom(ctx context.Context, id string) ([]model.Cluster, error) {
	clusters, err := list(ctx, r, scanJSON[model.Cluster], `SELECT data FROM cluster WHERE project = $1 AND data LIKE $2`, caller.Project(ctx), "%"+id+"%")
	return slices.DeleteFunc(clusters, func(cluster model.Cluster) bool { return cluster.Target.Restore.Backup.ID != id }), err
}

// AddBackup records a backup whose file is complete, with the keys of its data, by name. It keeps
// the secrets of its spec alive. A backup with a Place must have been litter until now.
func (t *Tx) AddBackup(ctx context.Context, backup Backup, keys map[string][]byte) error {
	if backup.Place != nil {
		if err := t.redeemLitter(ctx, backup.ID); err != nil {
			return err
		}
	}
	backup.Keys = map[string]string{}
	for name, value := range keys {
		ref, err := t.PutSecret(ctx, value)
		if err != nil {
			return err
		}
		backup.Keys[name] = ref
		if err := t.exec(ctx, `INSERT INTO secret_use VALUES ($1, $2) ON CONFLICT DO NOTHING`, backup.ID, ref); err != nil {
			return err
		}
	}
	if err := t.usePackage(ctx, backup.ID, backup.Spec); err != nil {
		return err
	}
	if err := t.useSecrets(ctx, backup.ID, backup.Spec); err != nil {
		return err
	}
	if err := t.holdSecrets(ctx, backup.ID, ProviderSecrets(backup.Providers, model.State{})); err != nil {
		return err
	}
	t.copyDue = true
	return t.exec(ctx, `INSERT INTO backup (id, project, cluster, created, data) VALUES ($1, $2, $3, $4, $5)`,
		backup.ID, caller.Project(ctx), backup.Cluster, backup.Created.UnixMilli(), toJSON(backup))
}

// DeleteBackup forgets a backup. The caller removes its file.
func (s *Store) DeleteBackup(ctx context.Context, id string) error {
	return s.Update(ctx, func(tx *Tx) error { return tx.DeleteBackup(ctx, id, s.now()) })
}

// DeleteBackup is Store.DeleteBackup. A file outside the home becomes litter from the time given.
func (t *Tx) DeleteBackup(ctx context.Context, id string, sweep time.Time) error {
	backup, err := t.Backup(ctx, id)
	if err != nil {
		return err
	}
	t.copyDue = true
	if err := t.exec(ctx, `DELETE FROM backup WHERE id = $1`, id); err != nil {
		return err
	}
	if err := t.releasePackages(ctx, id); err != nil {
		return err
	}
	if err := t.releaseSecrets(ctx, id); err != nil || backup.Place == nil {
		return err
	}
	backup.Created = t.store.now() // Litter is as old as its removal.
	return t.AddLitter(ctx, backup, sweep)
}

func noBackup(id string) error {
	return api.Errorf(api.CodeNotFound, "there is no backup %q", id).WithRemedy("drover backup list CLUSTER shows them.")
}
