package store

import (
	"context"
	"database/sql"
)

// Pins returns a cluster's pins by key.
func (r Reader) Pins(ctx context.Context, clusterID string) (map[string]string, error) {
	pairs, err := list(ctx, r, func(rows *sql.Rows) (pair [2]string, err error) {
		err = rows.Scan(&pair[0], &pair[1])
		return pair, err
	}, `SELECT name, value FROM pin WHERE cluster_id = $1`, clusterID)
	pins := make(map[string]string, len(pairs))
	for _, pair := range pairs {
		pins[pair[0]] = pair[1]
	}
	return pins, err
}

// Pin stores value unless the key has one, and returns the one that holds. It fails with
// api.CodeNotFound if the cluster is not stored.
func (s *Store) Pin(ctx context.Context, clusterID, key, value string) (string, error) {
	pinned, found, err := s.pinned(ctx, clusterID, key)
	if err != nil || found {
		return pinned, err
	}
	err = s.Update(ctx, func(tx *Tx) (err error) {
		pinned, err = tx.Pin(ctx, clusterID, key, value)
		return err
	})
	return pinned, err
}

// Pin is Store.Pin for a cluster that has been saved.
func (t *Tx) Pin(ctx context.Context, clusterID, key, value string) (string, error) {
	err := t.exec(ctx, `INSERT INTO pin SELECT id, $2, $3 FROM cluster WHERE id = $1 ON CONFLICT DO NOTHING`, clusterID, key, value)
	if err != nil {
		return "", err
	}
	pinned, found, err := t.pinned(ctx, clusterID, key)
	if err == nil && !found {
		err = clusterGone()
	}
	return pinned, err
}

func (r Reader) pinned(ctx context.Context, clusterID, key string) (string, bool, error) {
	return first(ctx, r, scanValue[string], `SELECT value FROM pin WHERE cluster_id = $1 AND name = $2`, clusterID, key)
}
