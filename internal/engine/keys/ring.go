// Package keys finds a cluster's CAs and secrets, issues its certificates, and keeps them out of text.
package keys

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/driver"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/pki"
	"github.com/drover/drover/internal/store"
)

// adminName is the superuser of software that reads a user's name from its certificate, so that
// Drover keeps working after someone turns authentication on.
const adminName = "root"

// A Ring holds one cluster's keys. It is safe for concurrent use.
type Ring struct {
	store           *store.Store
	clusterID, name string
	now             func() time.Time

	mu  sync.Mutex
	cas map[model.Authority]*pki.CA
	// clients holds the last configuration for each purpose and identity.
	clients map[string]clientConfig
}

type clientConfig struct {
	signer  model.Authority
	roots   []model.Authority
	renewAt time.Time
	config  *tls.Config
}

// NewRing does no I/O.
func NewRing(db *store.Store, clusterID, name string, now func() time.Time) *Ring {
	return &Ring{store: db, clusterID: clusterID, name: name, now: now, cas: map[model.Authority]*pki.CA{}, clients: map[string]clientConfig{}}
}

// CA returns a CA that exists, and fails with api.CodeNotFound for one that was never generated.
func (r *Ring) CA(ctx context.Context, authority model.Authority) (*pki.CA, error) {
	return r.find(ctx, authority, nil)
}

// EnsureCA is CA, but generates one that is missing. Only an operation may call it.
func (r *Ring) EnsureCA(ctx context.Context, authority model.Authority) (*pki.CA, error) {
	return r.find(ctx, authority, func() ([]byte, error) {
		ca, err := pki.NewCA(r.commonName(authority), r.now(), rand.Reader)
		if err != nil {
			return nil, err
		}
		return ca.Marshal()
	})
}

func (r *Ring) commonName(authority model.Authority) string {
	if authority.Purpose != "" {
		return fmt.Sprintf("Drover %s CA %s", r.clusterID, purposeName(authority))
	}
	return fmt.Sprintf("Drover %s CA %d", r.clusterID, authority.Generation)
}

const purposePrefix = "ca/"

// purposeName tells a separate CA from those for other purposes, and from its own forerunners.
func purposeName(authority model.Authority) string {
	if authority.Generation == 0 {
		return authority.Purpose + "-" + model.Digest(authority.CertRef)[:8]
	}
	return authority.Purpose + "-" + strconv.Itoa(authority.Generation)
}

func (r *Ring) find(ctx context.Context, authority model.Authority, create func() ([]byte, error)) (*pki.CA, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if ca, ok := r.cas[authority]; ok {
		return ca, nil
	}
	ca, err := r.load(ctx, authority, create)
	if err != nil {
		return nil, fmt.Errorf("reading the CA of %s: %w", r.name, err)
	}
	r.cas[authority] = ca
	return ca, nil
}

func (r *Ring) load(ctx context.Context, authority model.Authority, create func() ([]byte, error)) (*pki.CA, error) {
	if name := "ca-" + strconv.Itoa(authority.Generation); authority.Generation > 0 || authority.Purpose != "" {
		if authority.Purpose != "" {
			name = purposePrefix + purposeName(authority)
		}
		data, err := r.store.ClusterSecret(ctx, r.clusterID, name, create)
		if err != nil {
			return nil, err
		}
		return pki.Unmarshal(data)
	}
	if authority.CertRef == "" {
		return nil, api.Errorf(api.CodeNotFound, "it has none yet")
	}
	cert, err := r.store.Secret(ctx, authority.CertRef)
	if err != nil {
		return nil, err
	}
	key, err := r.store.Secret(ctx, authority.KeyRef)
	if err != nil {
		return nil, err
	}
	return pki.ParseCA(cert, key)
}

// Secret returns one of the user's secrets.
func (r *Ring) Secret(ctx context.Context, ref string) ([]byte, error) {
	return r.store.Secret(ctx, ref)
}

// Present returns the trust that a cluster's members have: the state's, or the target's while
// the first members are being made.
func Present(view *model.View) model.Trust {
	if view.State.Trust.Newest() == (model.Authority{}) {
		return view.Target.Trust
	}
	return view.State.Trust
}

// Existing returns the CAs in the view's state and target that have been generated or given.
func (r *Ring) Existing(ctx context.Context, view *model.View) ([]model.Authority, error) {
	return r.existing(ctx, view, "")
}

func (r *Ring) existing(ctx context.Context, view *model.View, purpose string) ([]model.Authority, error) {
	var found []model.Authority
	for _, authority := range slices.Concat(view.State.Trust.For(purpose).Trusted, view.Target.Trust.For(purpose).Trusted) {
		if slices.Contains(found, authority) {
			continue
		}
		if _, err := r.CA(ctx, authority); err == nil {
			found = append(found, authority)
		} else if !api.HasCode(err, api.CodeNotFound) {
			return nil, err
		}
	}
	return found, nil
}

// Certificates returns those of the CAs, which must exist, in PEM.
func (r *Ring) Certificates(ctx context.Context, authorities []model.Authority) ([]byte, error) {
	var bundle []byte
	for _, authority := range authorities {
		ca, err := r.CA(ctx, authority)
		if err != nil {
			return nil, err
		}
		bundle = append(bundle, ca.CertPEM()...)
	}
	return bundle, nil
}

// Client issues a certificate that the cluster's members accept, now and after a rotation under way.
func (r *Ring) Client(ctx context.Context, view *model.View, purpose string, identity driver.Identity) (pki.Leaf, error) {
	ca, err := r.CA(ctx, Present(view).For(purpose).Newest())
	if err != nil {
		return pki.Leaf{}, err
	}
	request := pki.Request{CommonName: identity.CommonName, Groups: identity.Groups, Lifetime: identity.Lifetime, Client: true}
	return ca.Issue(request, r.now(), rand.Reader)
}

// Admin returns an administrator's configuration.
func (r *Ring) Admin(ctx context.Context, view *model.View) (*tls.Config, error) {
	return r.TLS(ctx, view, "", driver.Identity{CommonName: adminName})
}

// TLS returns a client's configuration, and the same one while the trust is the same.
func (r *Ring) TLS(ctx context.Context, view *model.View, purpose string, identity driver.Identity) (*tls.Config, error) {
	roots, err := r.existing(ctx, view, purpose)
	if err != nil {
		return nil, err
	}
	signer, who := Present(view).Newest(), purpose+" "+model.Digest(identity)
	r.mu.Lock()
	last := r.clients[who]
	r.mu.Unlock()
	if last.config != nil && last.signer == signer && slices.Equal(last.roots, roots) && r.now().Before(last.renewAt) {
		return last.config, nil
	}
	leaf, err := r.Client(ctx, view, purpose, identity)
	if err != nil {
		return nil, err
	}
	pair, err := tls.X509KeyPair(leaf.Cert, leaf.Key)
	if err != nil {
		return nil, err
	}
	bundle, err := r.Certificates(ctx, roots)
	if err != nil {
		return nil, err
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12, Certificates: []tls.Certificate{pair}, RootCAs: x509.NewCertPool()}
	config.RootCAs.AppendCertsFromPEM(bundle)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.clients[who] = clientConfig{signer, roots, leaf.RenewAt, config}
	return config, nil
}
