package engine

import (
	"context"
	"crypto/rand"
)

// Seed implements cloud.Ledger. It is one of the cluster's own secrets, so Drover's backups and the
// rotation of its key cover it.
func (l *Ledger) Seed(ctx context.Context, clusterID string, create bool) ([]byte, error) {
	const name = "machines/seed"
	if !create {
		return l.store.ClusterSecret(ctx, clusterID, name, nil)
	}
	return l.store.ClusterSecret(ctx, clusterID, name, func() ([]byte, error) {
		seed := make([]byte, 32)
		_, err := rand.Read(seed)
		return seed, err
	})
}
