package keys

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"strings"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/pki"
)

const keyPrefix = "key/"

// keyFolder holds the keys of the data that came from a backup, or of the first data for none.
func keyFolder(backup string) string { return keyPrefix + backup + "/" }

// EnsureKey returns a key, which is generated if no backup has it. Only an operation may call it.
func (r *Ring) EnsureKey(ctx context.Context, view *model.View, key model.Key) ([]byte, error) {
	return r.store.ClusterSecret(ctx, r.clusterID, keyFolder(key.Backup)+key.Name, func() ([]byte, error) {
		if key.Backup == "" {
			return generateKey(key.Kind)
		}
		backup, err := r.store.Backup(ctx, key.Backup)
		if err != nil {
			return nil, err
		}
		if ref := backup.Keys[key.Name]; ref != "" {
			return r.store.Secret(ctx, ref)
		}
		// An imported file brings no keys. It can only be read if it came from this cluster.
		record, err := r.store.Record(ctx, view.Name)
		if key.Backup = ""; err == nil && record.Cluster.Converged != nil && record.Cluster.Converged.Restore.Backup.ID != backup.ID {
			key.Backup = record.Cluster.Converged.Restore.Backup.ID
		}
		if err != nil {
			return nil, err
		}
		return r.EnsureKey(ctx, view, key)
	})
}

func generateKey(kind model.KeyKind) ([]byte, error) {
	switch kind {
	case model.SigningKey:
		return pki.NewSigningKey(rand.Reader)
	case model.CipherKey:
		key := make([]byte, 32)
		_, _ = rand.Read(key) // It never fails.
		return base64.StdEncoding.AppendEncode(nil, key), nil
	}
	return nil, api.Errorf(api.CodeInternal, "%q is not a kind of key", kind)
}

// DataKeys returns, by name, the keys of the data that the cluster now holds.
func (r *Ring) DataKeys(ctx context.Context, cluster model.Cluster) (map[string][]byte, error) {
	restore := cluster.Target.Restore
	if restore.Generation != cluster.State.Generation && cluster.Converged != nil {
		restore = cluster.Converged.Restore
	}
	return r.secretsUnder(ctx, keyFolder(restore.Backup.ID))
}

// secretsUnder returns the cluster's own secrets whose names have a prefix, by the rest of the name.
func (r *Ring) secretsUnder(ctx context.Context, prefix string) (map[string][]byte, error) {
	names, err := r.store.ClusterSecretNames(ctx, r.clusterID)
	if err != nil {
		return nil, err
	}
	found := map[string][]byte{}
	for _, name := range names {
		if short, ok := strings.CutPrefix(name, prefix); ok {
			if found[short], err = r.store.ClusterSecret(ctx, r.clusterID, name, nil); err != nil {
				return nil, err
			}
		}
	}
	return found, nil
}

// PurposeCAs returns the separate CAs that have been generated, by a name that holds the purpose.
func (r *Ring) PurposeCAs(ctx context.Context) (map[string][]byte, error) {
	return r.secretsUnder(ctx, purposePrefix)
}
