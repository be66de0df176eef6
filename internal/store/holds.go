package store

import (
	"context"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/caller"
)

// Held reports whether the named cluster is on hold.
func (r Reader) Held(ctx context.Context, cluster string) (bool, error) {
	hold, _, err := first(ctx, r, scanJSON[*api.Hold],
		`SELECT d.data FROM hold d JOIN cluster c ON c.id = d.cluster_id WHERE c.project = $1 AND c.name = $2`, caller.Project(ctx), cluster)
	return hold.Lasts(r.store.now()), err
}

// Hold returns a cluster's, even if its time is over, or nil.
func (r Reader) Hold(ctx context.Context, clusterID string) (*api.Hold, error) {
	hold, _, err := first(ctx, r, scanJSON[*api.Hold], `SELECT data FROM hold WHERE cluster_id = $1`, clusterID)
	return hold, err
}

// SetHold puts a cluster on hold, or with nil lifts that.
func (t *Tx) SetHold(ctx context.Context, clusterID string, hold *api.Hold) error {
	if hold == nil {
		return t.exec(ctx, `DELETE FROM hold WHERE cluster_id = $1`, clusterID)
	}
	return t.exec(ctx, `INSERT INTO hold (cluster_id, data) VALUES ($1, $2) ON CONFLICT (cluster_id) DO UPDATE SET data = excluded.data`,
		clusterID, toJSON(hold))
}
