package store

import (
	"context"
	"database/sql"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

// A DueBackup is a cluster's scheduled backup whose time has come.
type DueBackup struct {
	Project, Cluster, ClusterID string
	Due                         time.Time
	Every                       time.Duration
	Failures                    int
	Failure                     string
	// Taker is set by TakeBackup.
	Taker string
}

// scheduleBackups follows a change of spec. The first backup is due at once, and a change ends the
// pause after a failure, since it may be the cure.
func (t *Tx) scheduleBackups(ctx context.Context, cluster *model.Cluster) error {
	backups := cluster.Target.Spec.Backups
	if backups == nil || backups.Every.Or(0) == 0 {
		return t.exec(ctx, `DELETE FROM backup_schedule WHERE cluster_id = $1`, cluster.ID)
	}
	return t.exec(ctx, `INSERT INTO backup_schedule (cluster_id, every, due, wake) VALUES ($1, $2, $3, 0)
		ON CONFLICT (cluster_id) DO UPDATE SET every = excluded.every, due = backup_schedule.due - backup_schedule.every + excluded.every,
		wake = CASE WHEN backup_schedule.taker = '' THEN 0 ELSE backup_schedule.wake END`,
		cluster.ID, backups.Every.Or(0).Milliseconds(), t.store.now().UnixMilli())
}

const selectDue = `SELECT c.project, c.name, c.id, s.due, s.every, s.failures, s.failure FROM backup_schedule s JOIN cluster c ON c.id = s.cluster_id
	WHERE s.due <= $1 AND s.wake <= $1 AND NOT EXISTS (SELECT 1 FROM frozen f WHERE f.cluster_id = c.id)
	AND NOT EXISTS (SELECT 1 FROM setting WHERE name = 'restored')`

// DueBackups lists those of all projects that nobody is taking, longest overdue first.
func (r Reader) DueBackups(ctx context.Context, now time.Time, limit int) ([]DueBackup, error) {
	return list(ctx, r, scanDue, selectDue+` ORDER BY s.due LIMIT $2`, now.UnixMilli(), limit)
}

func scanDue(rows *sql.Rows) (due DueBackup, err error) {
	var at, every int64
	err = rows.Scan(&due.Project, &due.Cluster, &due.ClusterID, &at, &every, &due.Failures, &due.Failure)
	due.Due, due.Every = time.UnixMilli(at), time.Duration(every)*time.Millisecond
	return due, err
}

// TakeBackup keeps others from a cluster's due backup until a time. It reports false if none is due any more.
func (s *Store) TakeBackup(ctx context.Context, clusterID string, now, until time.Time) (due DueBackup, taken bool, err error) {
	err = s.Update(ctx, func(tx *Tx) (err error) {
		if due, taken, err = first(ctx, tx.Reader, scanDue, selectDue+` AND c.id = $2`, now.UnixMilli(), clusterID); err != nil || !taken {
			return err
		}
		due.Taker = NewID()
		return tx.exec(ctx, `UPDATE backup_schedule SET taker = $1, wake = $2 WHERE cluster_id = $3`, due.Taker, until.UnixMilli(), clusterID)
	})
	return due, taken && err == nil, err
}

// KeepTaking extends TakeBackup. Like all that follows that, it fails with model.ErrFenced once another has taken it.
func (t *Tx) KeepTaking(ctx context.Context, due DueBackup, until time.Time) error {
	return t.asTaker(ctx, due, `wake = $3`, until.UnixMilli())
}

// PutOffBackup leaves the backup due, with due's failures, for an attempt after a time.
func (t *Tx) PutOffBackup(ctx context.Context, due DueBackup, until time.Time) error {
	if err := t.uncount(ctx, due.ClusterID); err != nil {
		return err
	}
	return t.asTaker(ctx, due, `taker = '', wake = $3, failures = $4, failure = $5`, until.UnixMilli(), due.Failures, due.Failure)
}

// FinishBackup moves on to the first due time after now. Those that were missed are not made up for.
func (t *Tx) FinishBackup(ctx context.Context, due DueBackup, now time.Time) error {
	if err := t.uncount(ctx, due.ClusterID); err != nil {
		return err
	}
	return t.asTaker(ctx, due, `taker = '', wake = 0, failures = 0, failure = '',
		due = CASE WHEN due > $3 THEN due ELSE due + (($3 - due) / every + 1) * every END`, now.UnixMilli())
}

func (t *Tx) asTaker(ctx context.Context, due DueBackup, set string, args ...any) error {
	held, err := t.change(ctx, `UPDATE backup_schedule SET `+set+` WHERE cluster_id = $1 AND taker = $2`, append([]any{due.ClusterID, due.Taker}, args...)...)
	if err == nil && !held {
		err = model.ErrFenced
	}
	return err
}

// A BackupAge says how old a cluster's newest backup is.
type BackupAge struct {
	Project, Cluster string
	// Every is zero, and so is Due, for a cluster without a schedule.
	Every time.Duration
	// Stopped clusters are not backed up.
	Stopped bool
	api.BackupStatus
}

const selectAges = `SELECT c.project, c.name, EXISTS (SELECT 1 FROM standing WHERE cluster_id = c.id AND stopped),
	coalesce(s.every, 0), coalesce(s.due, 0), coalesce(s.failures, 0), coalesce(s.failure, ''),
	coalesce((SELECT max(b.created) FROM backup b WHERE b.project = c.project AND b.cluster = c.name), 0)
	FROM cluster c LEFT JOIN backup_schedule s ON s.cluster_id = c.id WHERE `

// BackupAges lists the clusters of all projects that have a backup or a schedule.
func (r Reader) BackupAges(ctx context.Context) ([]BackupAge, error) {
	return list(ctx, r, scanAge, selectAges+`s.cluster_id IS NOT NULL OR EXISTS (SELECT 1 FROM backup b WHERE b.project = c.project AND b.cluster = c.name)`)
}

// BackupStatus returns nil for a cluster without a schedule.
func (r Reader) BackupStatus(ctx context.Context, clusterID string) (*api.BackupStatus, error) {
	age, found, err := first(ctx, r, scanAge, selectAges+`s.cluster_id = $1`, clusterID)
	if !found {
		return nil, err
	}
	return &age.BackupStatus, nil
}

func scanAge(rows *sql.Rows) (age BackupAge, err error) {
	var every, due, last int64
	err = rows.Scan(&age.Project, &age.Cluster, &age.Stopped, &every, &due, &age.Failures, &age.Failure, &last)
	if age.Every = time.Duration(every) * time.Millisecond; due > 0 {
		age.Due = time.UnixMilli(due).UTC()
	}
	if last > 0 {
		age.Last = time.UnixMilli(last).UTC()
	}
	return age, err
}
