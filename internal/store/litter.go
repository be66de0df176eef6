package store

import (
	"context"
	"database/sql"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/caller"
)

// Litter is a file outside the home that is no backup: its upload was not finished, or it was deleted.
type Litter struct {
	Project string
	Backup  Backup
}

// AddLitter notes that a backup's file is to be removed after a time, unless the backup is added first.
func (t *Tx) AddLitter(ctx context.Context, backup Backup, after time.Time) error {
	place := &api.Spec{Backups: backup.Place}
	if err := t.useSecrets(ctx, backup.ID, place); err != nil {
		return err
	}
	return t.exec(ctx, `INSERT INTO backup_litter (id, project, wake, data) VALUES ($1, $2, $3, $4) ON CONFLICT (id) DO UPDATE SET wake = excluded.wake`,
		backup.ID, caller.Project(ctx), after.UnixMilli(), toJSON(Backup{Backup: backup.Backup, Place: backup.Place}))
}

// TakeLitter returns some of all projects' whose time has come, and keeps it from others until a
// later one. From then on it can no longer become a backup.
func (s *Store) TakeLitter(ctx context.Context, now, until time.Time) (taken []Litter, err error) {
	const query = `SELECT project, data FROM backup_litter WHERE wake <= $1 ORDER BY wake LIMIT 16`
	scan := func(rows *sql.Rows) (litter Litter, err error) {
		err = rows.Scan(&litter.Project, fromJSON(&litter.Backup))
		return litter, err
	}
	if taken, err = list(ctx, s.Reader, scan, query, now.UnixMilli()); err != nil || len(taken) == 0 {
		return nil, err
	}
	err = s.Update(ctx, func(tx *Tx) (err error) {
		if taken, err = list(ctx, tx.Reader, scan, query, now.UnixMilli()); err != nil {
			return err
		}
		for _, litter := range taken {
			if err := tx.exec(ctx, `UPDATE backup_litter SET wake = $1, doomed = TRUE WHERE id = $2`, until.UnixMilli(), litter.Backup.ID); err != nil {
				return err
			}
		}
		return nil
	})
	return taken, err
}

// DropLitter forgets a file that has been removed.
func (s *Store) DropLitter(ctx context.Context, id string) error {
	return s.Update(ctx, func(tx *Tx) error {
		if dropped, err := tx.change(ctx, `DELETE FROM backup_litter WHERE id = $1`, id); err != nil || !dropped {
			return err
		}
		return tx.releaseSecrets(ctx, id)
	})
}

// redeemLitter is for a backup whose upload has finished.
func (t *Tx) redeemLitter(ctx context.Context, id string) error {
	redeemed, err := t.change(ctx, `DELETE FROM backup_litter WHERE id = $1 AND NOT doomed`, id)
	if err == nil && !redeemed {
		err = api.Errorf(api.CodeUnavailable, "the backup was given up while it was being stored").WithRemedy("Take another.")
	}
	return err
}
