package engine

import "context"

// Seed implements cloud.Ledger. It is one of the cluster's own secrets, so Drover's backups and the
// rotation of its key cover it, and a takeover can log in to a cluster that is newer than the backup.
func (l *Ledger) Seed(ctx context.Context, clusterID string, create bool) ([]byte, error) {
	return l.store.RecoverableSecret(ctx, clusterID, "machines/seed", create)
}
