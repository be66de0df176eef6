package store

import (
	"context"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/caller"
	"github.com/drover/drover/internal/model"
)

// A Backup is an api.Backup with what a restore into a new cluster needs.
type Backup struct {
	api.Backup
	Manifest  string                  `json:"manifest,omitempty"`
	Providers map[string]api.Provider `json:"providers,omitempty"`
	// Spec is nil for a file imported under a name that no cluster had.
	Spec *api.Spec `json:"spec,omitempty"`
	// Keys names the stored secrets without which the data cannot be read.
	Keys map[string]string `json:"keys,omitempty"`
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

// AddBackup records a backup whose file is complete. It keeps the secrets of its spec alive.
func (s *Store) AddBackup(ctx context.Context, backup Backup) error {
	return s.AddBackupWithKeys(ctx, backup, nil)
}

// AddBackupWithKeys is AddBackup, and also keeps the keys of the backup's data, by name.
func (s *Store) AddBackupWithKeys(ctx context.Context, backup Backup, keys map[string][]byte) error {
	return s.Update(ctx, func(tx *Tx) error {
		backup.Keys = map[string]string{}
		for name, value := range keys {
			ref, err := tx.PutSecret(ctx, value)
			if err != nil {
				return err
			}
			backup.Keys[name] = ref
			if err := tx.exec(ctx, `INSERT INTO secret_use VALUES ($1, $2) ON CONFLICT DO NOTHING`, backup.ID, ref); err != nil {
				return err
			}
		}
		if err := tx.useSecrets(ctx, backup.ID, backup.Spec); err != nil {
			return err
		}
		if err := tx.holdSecrets(ctx, backup.ID, ProviderSecrets(backup.Providers, model.State{})); err != nil {
			return err
		}
		tx.copyDue = true
		return tx.exec(ctx, `INSERT INTO backup (id, project, cluster, created, data) VALUES ($1, $2, $3, $4, $5)`,
			backup.ID, caller.Project(ctx), backup.Cluster, backup.Created.UnixMilli(), toJSON(backup))
	})
}

// DeleteBackup forgets a backup. The caller removes its file.
func (s *Store) DeleteBackup(ctx context.Context, id string) error {
	return s.Update(ctx, func(tx *Tx) error {
		deleted, err := tx.change(ctx, `DELETE FROM backup WHERE project = $1 AND id = $2`, caller.Project(ctx), id)
		if err != nil {
			return err
		}
		if !deleted {
			return noBackup(id)
		}
		tx.copyDue = true
		return tx.releaseSecrets(ctx, id)
	})
}

func noBackup(id string) error {
	return api.Errorf(api.CodeNotFound, "there is no backup %q", id).WithRemedy("drover backup list CLUSTER shows them.")
}
