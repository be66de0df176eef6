package store

import (
	"context"
	"maps"
	"slices"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

func userSecretName(ref string) string { return "user/" + ref }

func clusterSecretName(clusterID, name string) string { return "cluster/" + clusterID + "/" + name }

// SecretRef returns the name under which PutSecret stores a value. It writes nothing.
func (s *Store) SecretRef(ctx context.Context, value []byte) (string, error) {
	master, err := s.loadKey(ctx)
	if err != nil {
		return "", err
	}
	if master == nil {
		master = s.nextKey()
	}
	return s.ref(ctx, master, value)
}

// PutSecret stores a user's secret and returns its ref. It is kept only if a record saved in the
// same transaction, or before, refers to it.
func (t *Tx) PutSecret(ctx context.Context, value []byte) (string, error) {
	master, err := t.writingKey(ctx)
	if err != nil {
		return "", err
	}
	ref, err := t.ref(ctx, master, value)
	if err != nil {
		return "", err
	}
	sealed, err := master.seal(userSecretName(ref), value)
	if err != nil {
		return "", err
	}
	t.sweepSecrets = true
	return ref, t.exec(ctx, `INSERT INTO user_secret VALUES ($1, $2) ON CONFLICT (ref) DO UPDATE SET data = excluded.data`, ref, sealed)
}

// Secret returns a user's secret by its ref.
func (s *Store) Secret(ctx context.Context, ref string) ([]byte, error) {
	value, found, err := s.readSecret(ctx, userSecretName(ref), `SELECT data FROM user_secret WHERE ref = $1`, ref)
	if err == nil && !found {
		err = secretGone(api.CodeNotFound)
	}
	return value, err
}

// ClusterSecret returns a stored cluster's own secret. If there is none it stores what create
// returns, and all callers get the same value. With a nil create it fails with api.CodeNotFound.
func (s *Store) ClusterSecret(ctx context.Context, clusterID, name string, create func() ([]byte, error)) ([]byte, error) {
	value, found, err := s.clusterSecret(ctx, clusterID, name)
	switch {
	case err != nil || found:
		return value, err
	case create == nil:
		return nil, api.Errorf(api.CodeNotFound, "the cluster has no secret %q yet", name)
	}
	offered, err := create()
	if err != nil {
		return nil, err
	}
	err = s.Update(ctx, func(tx *Tx) (err error) {
		value, err = tx.offerClusterSecret(ctx, clusterID, name, offered)
		return err
	})
	if err != nil {
		return nil, err
	}
	return value, nil
}

// RecoverableSecret is a ClusterSecret that follows from the key and the installation's ID, so a
// database that is older than the cluster arrives at the same. With keep it is stored, and then
// outlives a rotation of the key.
func (s *Store) RecoverableSecret(ctx context.Context, clusterID, name string, keep bool) ([]byte, error) {
	value, found, err := s.clusterSecret(ctx, clusterID, name)
	if err != nil || found {
		return value, err
	}
	installation, err := s.Installation(ctx)
	if err != nil {
		return nil, err
	}
	use := "secret " + installation + " " + clusterID + " " + name
	if keep {
		err = s.Update(ctx, func(tx *Tx) error {
			master, err := tx.writingKey(ctx)
			if err == nil {
				value, err = tx.offerClusterSecret(ctx, clusterID, name, master.derive(use))
			}
			return err
		})
		return value, err
	}
	master, err := s.loadKey(ctx)
	if err != nil || master == nil {
		return s.ClusterSecret(ctx, clusterID, name, nil) // It says what is missing.
	}
	return master.derive(use), nil
}

// ClusterSecretNames lists a cluster's own secrets.
func (r Reader) ClusterSecretNames(ctx context.Context, clusterID string) ([]string, error) {
	return list(ctx, r, scanValue[string], `SELECT name FROM cluster_secret WHERE cluster_id = $1 ORDER BY name`, clusterID)
}

// offerClusterSecret stores a value unless another came first, and returns the one that holds.
func (t *Tx) offerClusterSecret(ctx context.Context, clusterID, name string, value []byte) ([]byte, error) {
	master, err := t.writingKey(ctx)
	if err != nil {
		return nil, err
	}
	sealed, err := master.seal(clusterSecretName(clusterID, name), value)
	if err != nil {
		return nil, err
	}
	err = t.exec(ctx, `INSERT INTO cluster_secret SELECT id, $2, $3 FROM cluster WHERE id = $1 ON CONFLICT DO NOTHING`, clusterID, name, sealed)
	if err != nil {
		return nil, err
	}
	value, found, err := t.clusterSecret(ctx, clusterID, name)
	if err == nil && !found {
		err = clusterGone()
	}
	return value, err
}

func (r Reader) clusterSecret(ctx context.Context, clusterID, name string) ([]byte, bool, error) {
	return r.readSecret(ctx, clusterSecretName(clusterID, name),
		`SELECT data FROM cluster_secret WHERE cluster_id = $1 AND name = $2`, clusterID, name)
}

// readSecret tries twice, since the key may be rotated between reading a secret and reading the key.
func (r Reader) readSecret(ctx context.Context, name, query string, args ...any) ([]byte, bool, error) {
	value, found, err := r.openSecret(ctx, name, query, args...)
	if api.HasCode(err, api.CodeFailed) && r.tx == nil {
		return r.openSecret(ctx, name, query, args...)
	}
	return value, found, err
}

func (r Reader) openSecret(ctx context.Context, name, query string, args ...any) ([]byte, bool, error) {
	sealed, found, err := first(ctx, r, scanValue[[]byte], query, args...)
	if err != nil || !found {
		return nil, false, err
	}
	master, err := r.loadKey(ctx)
	if err != nil || master == nil {
		return nil, false, err
	}
	value, err := master.open(name, sealed)
	if err != nil {
		return nil, false, r.store.damaged("a secret fails its integrity check")
	}
	return value, true, nil
}

// useSecrets keeps a spec's secrets for as long as the holder, and keeps their values out of it.
func (t *Tx) useSecrets(ctx context.Context, holder string, spec *api.Spec) error {
	if spec == nil {
		return nil
	}
	return t.holdSecrets(ctx, holder, spec.Secrets())
}

// ProviderSecrets returns the secrets of a cluster's providers, and the older ones by which its
// machines and strays are reached. Each ref comes once, under its field's path and itself.
func ProviderSecrets(providers map[string]api.Provider, state model.State) map[string]*api.Secret {
	found := map[string]*api.Secret{}
	add := func(name string, provider api.Provider) {
		for path, secret := range provider.Secrets() {
			if key := "providers." + name + "." + path + " " + secret.Ref; found[key] == nil || len(secret.Value) > 0 {
				found[key] = secret
			}
		}
	}
	for name, provider := range providers {
		add(name, provider)
	}
	for _, machines := range []map[string]model.Machine{state.Machines, state.Strays} {
		for _, machine := range machines {
			add(machine.Node.Provider, machine.Provider)
		}
	}
	for name, site := range state.Grounds {
		add(name, site.Provider)
	}
	return found
}

func (t *Tx) holdSecrets(ctx context.Context, holder string, secrets map[string]*api.Secret) error {
	for path, secret := range secrets {
		if len(secret.Value) > 0 {
			return api.Errorf(api.CodeInternal, "the secret %s was about to be stored unencrypted", path)
		}
		if secret.Ref == "" || t.unchanged("secret "+secret.Ref, holder) {
			continue
		}
		added, err := t.change(ctx, `INSERT INTO secret_use VALUES ($1, $2) ON CONFLICT DO NOTHING`, holder, secret.Ref)
		if err != nil {
			return err
		}
		if added {
			t.refs[secret.Ref] = true
		}
	}
	return nil
}

func (t *Tx) releaseSecrets(ctx context.Context, holder string) error {
	released, err := t.change(ctx, `DELETE FROM secret_use WHERE holder = $1`, holder)
	t.sweepSecrets = t.sweepSecrets || released
	return err
}

// settleSecrets ends a transaction with every ref resolving and every user's secret in use.
func (t *Tx) settleSecrets(ctx context.Context) error {
	if len(t.refs) > 0 {
		stored, _, err := first(ctx, t.Reader, scanValue[int], `SELECT count(*) FROM user_secret WHERE ref`+inList(1),
			toJSON(slices.Collect(maps.Keys(t.refs))))
		if err != nil {
			return err
		}
		if stored < len(t.refs) {
			return secretGone(api.CodeStale)
		}
	}
	if !t.sweepSecrets {
		return nil
	}
	return t.exec(ctx, `DELETE FROM user_secret WHERE NOT EXISTS (SELECT 1 FROM secret_use u WHERE u.ref = user_secret.ref)`)
}

func secretGone(code api.Code) error {
	return api.Errorf(code, "a secret that the spec names is not stored").WithRemedy("Apply the manifest again, so that it is read anew.")
}
