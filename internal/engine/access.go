package engine

import (
	"context"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/driver"
	"github.com/drover/drover/internal/engine/keys"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/pki"
)

// clientName is the common name of the certificates that people are given.
const clientName = "drover-client"

// Access implements api.Service.
func (e *Engine) Access(ctx context.Context, cluster, user string) (api.Access, error) {
	record, err := e.record(ctx, cluster)
	if err != nil {
		return api.Access{}, err
	}
	return e.access(ctx, record, user)
}

func (e *Engine) ring(cluster model.Cluster) *keys.Ring {
	return keys.NewRing(e.store, cluster.ID, cluster.Name, e.now)
}

func (e *Engine) access(ctx context.Context, record model.Record, user string) (api.Access, error) {
	cluster := record.Cluster
	kind, err := e.driver(cluster.Target.Spec.Kind)
	if err != nil {
		return api.Access{}, err
	}
	identity, err := identify(kind, viewOf(record), user)
	if err != nil {
		return api.Access{}, err
	}
	credentials, err := e.credentials(ctx, record, user, identity)
	if api.HasCode(err, api.CodeNotFound) {
		return api.Access{}, notServing(cluster.Name)
	}
	if err != nil {
		return api.Access{}, err
	}
	view, err := e.observe(ctx, kind, record, false)
	if err != nil {
		return api.Access{}, err
	}
	access, nodes := kind.Access(view, credentials)
	if len(nodes) == 0 {
		return api.Access{}, notServing(cluster.Name)
	}
	// Without the note a later plan may miss a warning, which is less harm than no access now.
	_ = e.store.Publish(ctx, cluster.ID, nodes)
	return access, nil
}

// A notReady error comes of a cluster's state, and is no failure of the service.
type notReady struct{ error }

func (n notReady) Unwrap() error { return n.error }

// OfCluster marks it for the server.
func (notReady) OfCluster() {}

// ofCluster marks the failure of a call to a cluster's machines, if it may pass.
func ofCluster(err error) error {
	if api.HasCode(err, api.CodeUnavailable) {
		return notReady{err}
	}
	return err
}

func notServing(cluster string) error {
	return notReady{api.Errorf(api.CodeUnavailable, "%s has no members for clients to reach", cluster).WithRemedy("To see why: drover why %s", cluster)}
}

// identify gives the administrator's identity for no user.
func identify(kind driver.Driver, view *model.View, user string) (driver.Identity, error) {
	if administered, ok := kind.(driver.Administered); ok && user == "" {
		return administered.Administrator(), nil
	}
	if user == "" {
		return driver.Identity{CommonName: clientName}, nil
	}
	users, ok := kind.(driver.Users)
	if !ok {
		return driver.Identity{}, api.Errorf(api.CodeInvalid, "Drover keeps no users for %s clusters", view.Target.Spec.Kind).WithRemedy("Leave out --user.")
	}
	return users.Identify(view, user)
}

func (e *Engine) credentials(ctx context.Context, record model.Record, user string, identity driver.Identity) (driver.Credentials, error) {
	ring, view := e.ring(record.Cluster), viewOf(record)
	cas, err := ring.Certificates(ctx, keys.Present(view).Trusted)
	credentials := driver.Credentials{CAs: cas, User: user}
	if err == nil {
		credentials.Secrets, err = e.blanks(ctx, record)
	}
	if err == nil && identity.CommonName != "" {
		var leaf pki.Leaf
		leaf, err = ring.Client(ctx, view, "", identity)
		credentials.Cert, credentials.Key = leaf.Cert, leaf.Key
	}
	if err != nil || identity.Password == (driver.Password{}) {
		return credentials, err
	}
	credentials.Password, err = ring.Password(ctx, identity.Password)
	if api.HasCode(err, api.CodeNotFound) {
		err = notReady{api.Errorf(api.CodeUnavailable, "the user %s of %s has no password yet", user, view.Name).WithRemedy("To see why: drover why %s", view.Name)}
	}
	return credentials, err
}
