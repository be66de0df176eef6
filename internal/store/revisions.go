package store

import (
	"context"
	"database/sql"
	"strconv"

	"github.com/drover/drover/internal/model"
)

// saveRevision renders a revision's settings when it is new, and again when an operation on it
// stops, since new machines have no addresses until it has run.
func (t *Tx) saveRevision(ctx context.Context, cluster *model.Cluster, stopped bool) error {
	if target := &cluster.Target; target.Revision > 0 && (!t.unchanged(revisionKey, strconv.Itoa(target.Revision)) || stopped) {
		added, err := t.change(ctx, `INSERT INTO revision (cluster_id, number, created, cause, data) VALUES ($1, $2, $3, $4, $5) ON CONFLICT DO NOTHING`,
			cluster.ID, target.Revision, t.store.now().UnixMilli(), target.Cause, toJSON(target.Spec))
		if err == nil && added && (target.Revision > 1 || target.Spec.Backups != nil) {
			err = t.scheduleBackups(ctx, cluster)
		}
		if err == nil && (added || stopped) {
			err = t.saveSettings(ctx, cluster)
		}
		if err != nil {
			return err
		}
	}
	if cluster.Converged == nil || t.unchanged(convergedKey, strconv.Itoa(cluster.Converged.Revision)) {
		return nil
	}
	return t.exec(ctx, `UPDATE revision SET converged = TRUE WHERE cluster_id = $1 AND number = $2 AND NOT converged`,
		cluster.ID, cluster.Converged.Revision)
}

func (t *Tx) saveSettings(ctx context.Context, cluster *model.Cluster) error {
	if t.store.settings == nil {
		return nil
	}
	settings := t.store.settings(cluster)
	if len(settings) == 0 {
		return nil
	}
	return t.exec(ctx, `INSERT INTO revision_settings VALUES ($1, $2, $3) ON CONFLICT (cluster_id, number) DO UPDATE SET data = excluded.data`,
		cluster.ID, cluster.Target.Revision, toJSON(settings))
}

// RevisionSettings returns a cluster's by revision, and then by node.
func (r Reader) RevisionSettings(ctx context.Context, clusterID string) (map[int]map[string]string, error) {
	all := map[int]map[string]string{}
	_, err := list(ctx, r, func(rows *sql.Rows) (number int, err error) {
		var settings map[string]string
		err = rows.Scan(&number, fromJSON(&settings))
		all[number] = settings
		return number, err
	}, `SELECT number, data FROM revision_settings WHERE cluster_id = $1`, clusterID)
	return all, err
}
