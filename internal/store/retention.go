package store

import (
	"context"
	"slices"
)

// keptOperations is how many of a cluster's newest operations outlast their events. The last of a
// cluster that is gone is also how a search for orphans knows whose its machines were.
const keptOperations = 100

// PruneOperations drops the finished operations that nothing tells of or waits for any more.
func (s *Store) PruneOperations(ctx context.Context) error {
	// Other writers get their turn between batches.
	const batch = 500
	old, err := list(ctx, s.Reader, scanValue[string], `SELECT id
		FROM (SELECT id, phase, row_number() OVER (PARTITION BY cluster_id ORDER BY seq DESC) AS place FROM operation) o
		WHERE place > $1 AND phase = 'ended' AND NOT EXISTS (SELECT 1 FROM event WHERE operation = o.id)
		AND id NOT IN (SELECT operation FROM rollout_target WHERE state = 'running')`, keptOperations)
	if err != nil {
		return err
	}
	for ids := range slices.Chunk(old, batch) {
		err := s.Update(ctx, func(tx *Tx) error { return tx.exec(ctx, `DELETE FROM operation WHERE id`+inList(1), toJSON(ids)) })
		if err != nil {
			return err
		}
	}
	return nil
}
