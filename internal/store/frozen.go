package store

import (
	"context"
	"database/sql"

	"github.com/drover/drover/api"
)

// An Origin says where a database that awaits takeover came from.
type Origin string

// The origins of a restored database.
const (
	// OriginBackup is a file from drover admin backup.
	OriginBackup Origin = "backup"
	// OriginLastGood is the home's own last good copy, put back by hand.
	OriginLastGood Origin = "last-good"
	// These are a database that PostgreSQL is taking the place of, or has. It is never taken over.
	originMoving Origin = "moving"
	originMoved  Origin = "moved"
)

// Restored returns nothing unless the database awaits takeover.
func (r Reader) Restored(ctx context.Context) (Origin, error) {
	origin, _, err := first(ctx, r, scanValue[Origin], `SELECT value FROM setting WHERE name = 'restored'`)
	return origin, err
}

// AwaitsTakeover reports whether the database was restored and has not been taken over since.
// Until it is, nothing may act on any machine.
func (r Reader) AwaitsTakeover(ctx context.Context) (bool, error) {
	origin, err := r.Restored(ctx)
	return origin != "", err
}

// Frozen returns, by cluster ID and for all projects, why the last takeover left clusters alone.
func (r Reader) Frozen(ctx context.Context) (map[string]string, error) {
	frozen := map[string]string{}
	_, err := list(ctx, r, func(rows *sql.Rows) (id string, err error) {
		var reason string
		err = rows.Scan(&id, &reason)
		frozen[id] = reason
		return id, err
	}, `SELECT cluster_id, reason FROM frozen`)
	return frozen, err
}

// CheckMayAct fails with api.CodeBusy while the database awaits takeover, or the cluster is
// frozen. The ID is empty for a cluster that does not exist yet.
func (r Reader) CheckMayAct(ctx context.Context, clusterID string) error {
	reason, found, err := first(ctx, r, scanValue[string], `SELECT '' AS reason FROM setting WHERE name = 'restored'
		UNION ALL SELECT c.name || ' has not been taken over since the database was restored: ' || f.reason
		FROM frozen f JOIN cluster c ON c.id = f.cluster_id WHERE f.cluster_id = $1 ORDER BY reason`, clusterID)
	switch {
	case err != nil || !found:
		return err
	case reason == "":
		reason = "Drover's database was restored from a backup, and changes nothing until it has read what the machines know"
	}
	return api.Errorf(api.CodeBusy, "%s", reason).
		WithRemedy("An admin runs drover admin takeover --dry-run to see what would be taken over, and then drover admin takeover.")
}

// AwaitTakeover keeps the database from acting on machines, and its operations from being run.
func (t *Tx) AwaitTakeover(ctx context.Context, origin Origin) error {
	return awaitTakeover(context.WithoutCancel(ctx), t.SQL(), origin)
}

func awaitTakeover(ctx context.Context, tx *sql.Tx, origin Origin) error {
	// A copy of a database that awaits takeover keeps the origin of that.
	if _, err := tx.ExecContext(ctx, `INSERT INTO setting VALUES ('restored', $1) ON CONFLICT DO NOTHING`, string(origin)); err != nil {
		return err
	}
	for _, statement := range []string{
		`UPDATE operation SET phase = 'paused', owner = '', job = 0 WHERE phase = 'active'`,
		// An upload that was under way may have become a backup since.
		`DELETE FROM secret_use WHERE holder IN (SELECT id FROM backup_litter WHERE NOT doomed)`,
		`DELETE FROM backup_litter WHERE NOT doomed`,
	} {
		if _, err := tx.ExecContext(ctx, statement); err != nil {
			return err
		}
	}
	return nil
}

// EndAwaiting lets the database act on all clusters but the frozen ones.
func (t *Tx) EndAwaiting(ctx context.Context) error {
	t.copyDue = true
	return t.exec(ctx, `DELETE FROM setting WHERE name = 'restored' AND value IN ($1, $2)`, string(OriginBackup), string(OriginLastGood))
}

// Freeze keeps everything from acting on a stored cluster.
func (t *Tx) Freeze(ctx context.Context, clusterID, reason string) error {
	return t.exec(ctx, `INSERT INTO frozen VALUES ($1, $2) ON CONFLICT (cluster_id) DO UPDATE SET reason = excluded.reason`, clusterID, reason)
}

// Thaw undoes Freeze.
func (t *Tx) Thaw(ctx context.Context, clusterID string) error {
	return t.exec(ctx, `DELETE FROM frozen WHERE cluster_id = $1`, clusterID)
}
