package store

import (
	"context"
	"slices"
	"time"

	"github.com/drover/drover/internal/model"
)

// Published lists each set of nodes that clients were given.
func (r Reader) Published(ctx context.Context, clusterID string) ([][]string, error) {
	sets, err := list(ctx, r, scanJSON[[]string], `SELECT data FROM published WHERE cluster_id = $1`, clusterID)
	slices.SortFunc(sets, slices.Compare)
	return sets, err
}

// Publish notes a set of nodes. It gives up soon if another process is writing; the caller may ignore its error.
func (s *Store) Publish(ctx context.Context, clusterID string, nodes []string) error {
	const patience = 300 * time.Millisecond
	if len(nodes) == 0 {
		return nil
	}
	set := slices.Compact(slices.Sorted(slices.Values(nodes)))
	digest := model.Digest(set)
	_, known, err := first(ctx, s.Reader, scanValue[int], `SELECT 1 FROM published WHERE cluster_id = $1 AND digest = $2`, clusterID, digest)
	if err != nil || known {
		return err
	}
	return s.update(ctx, patience, func(tx *Tx) error {
		return tx.exec(ctx, `INSERT INTO published SELECT id, $2, $3 FROM cluster WHERE id = $1 ON CONFLICT DO NOTHING`,
			clusterID, digest, toJSON(set))
	})
}
