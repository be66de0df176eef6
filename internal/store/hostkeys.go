package store

import (
	"context"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/caller"
)

// HostKey returns the key that is pinned for a host, or the zero one.
func (r Reader) HostKey(ctx context.Context, host string) (api.HostKey, error) {
	key, _, err := first(ctx, r, scanJSON[api.HostKey], `SELECT data FROM host_key WHERE project = $1 AND host = $2`, caller.Project(ctx), host)
	return key, err
}

// HostKeys lists the pinned keys by host.
func (r Reader) HostKeys(ctx context.Context) ([]api.HostKey, error) {
	return list(ctx, r, scanJSON[api.HostKey], `SELECT data FROM host_key WHERE project = $1 ORDER BY host`, caller.Project(ctx))
}

// CheckHostKey fails if another key is pinned for the host.
func (r Reader) CheckHostKey(ctx context.Context, key api.HostKey) error {
	pinned, err := r.HostKey(ctx, key.Host)
	if err != nil || pinned.Key == "" || pinned.Key == key.Key {
		return err
	}
	return api.Errorf(api.CodeInvalid, "the key %s cannot be accepted for %s, since %s is pinned for it", key.Fingerprint, key.Host, pinned.Fingerprint).
		WithRemedy("If you know why its key has changed: drover host forget-key '%s'", key.Host)
}

// PinHostKey stores a host's key. It never replaces another.
func (t *Tx) PinHostKey(ctx context.Context, key api.HostKey) error {
	if err := t.CheckHostKey(ctx, key); err != nil {
		return err
	}
	t.copyDue = true
	return t.exec(ctx, `INSERT INTO host_key VALUES ($1, $2, $3) ON CONFLICT DO NOTHING`, caller.Project(ctx), key.Host, toJSON(key))
}

// ForgetHostKey drops a host's pin, if it has one.
func (t *Tx) ForgetHostKey(ctx context.Context, host string) error {
	t.copyDue = true
	return t.exec(ctx, `DELETE FROM host_key WHERE project = $1 AND host = $2`, caller.Project(ctx), host)
}
