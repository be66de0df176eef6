package keys

import (
	"context"
	"crypto/rand"
	"strings"

	"github.com/drover/drover/internal/driver"
)

const passwordPrefix = "password/"

// Password returns one that exists, and fails with api.CodeNotFound for one that was never generated.
func (r *Ring) Password(ctx context.Context, password driver.Password) (string, error) {
	return r.password(ctx, password, nil)
}

// EnsurePassword is Password, but generates one that is missing. Only an operation may call it.
func (r *Ring) EnsurePassword(ctx context.Context, password driver.Password) (string, error) {
	return r.password(ctx, password, func() ([]byte, error) { return []byte(rand.Text()), nil })
}

func (r *Ring) password(ctx context.Context, password driver.Password, create func() ([]byte, error)) (string, error) {
	if password.Ref == "" {
		value, err := r.store.ClusterSecret(ctx, r.clusterID, passwordPrefix+password.Name, create)
		return string(value), err
	}
	value, err := r.Secret(ctx, password.Ref)
	// The line's end that an editor or echo leaves in a file is no part of the password.
	return strings.TrimRight(string(value), "\r\n"), err
}

// Passwords returns those that were generated for the cluster, by name.
func (r *Ring) Passwords(ctx context.Context) (map[string][]byte, error) {
	return r.secretsUnder(ctx, passwordPrefix)
}
