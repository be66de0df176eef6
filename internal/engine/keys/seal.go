package keys

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/pki"
	"github.com/drover/drover/internal/store"
)

// A Sealed spec names its secrets and holds none.
type Sealed struct {
	Spec api.Spec
	// Values are to be stored if the spec is accepted.
	Values [][]byte
}

// Seal checks a spec's secrets and replaces each by its ref. It stores nothing. A secret may
// come as a ref alone if the cluster's present spec has it. Problems' paths are relative to the spec.
func Seal(ctx context.Context, db *store.Store, spec, present api.Spec, now time.Time) (Sealed, error) {
	if len(spec.Secrets()) == 0 {
		return Sealed{Spec: spec}, nil
	}
	sealed := Sealed{Spec: model.Clone(spec)}
	secrets := sealed.Spec.Secrets()
	paths := slices.Sorted(maps.Keys(secrets))
	var problems []api.Problem
	for _, path := range paths {
		secret := secrets[path]
		if len(secret.Value) > 0 {
			continue
		}
		if !refersTo(present, path, secret.Ref) {
			problems = append(problems, api.Problem{Path: path, Message: "has no value; its file or variable is empty, or the caller did not read it"})
			continue
		}
		var err error
		if secret.Value, err = db.Secret(ctx, secret.Ref); err != nil {
			return Sealed{}, err
		}
	}
	if problems == nil && sealed.Spec.TLS != nil {
		problems = checkTLS(sealed.Spec.TLS, now)
	}
	if problems != nil {
		return Sealed{}, &api.Error{Code: api.CodeInvalid, Message: "its secrets cannot be used", Problems: problems}
	}
	for _, path := range paths {
		secret := secrets[path]
		ref, err := db.SecretRef(ctx, secret.Value)
		if err != nil {
			return Sealed{}, err
		}
		sealed.Values = append(sealed.Values, secret.Value)
		secret.Ref, secret.Value = ref, nil
	}
	return sealed, nil
}

// refersTo keeps a secret to its own part of the spec. Moved to a password, say, a bucket's key
// could be read back with the cluster's credentials.
func refersTo(spec api.Spec, path, ref string) bool {
	part, _, _ := strings.Cut(path, ".")
	for held, secret := range spec.Secrets() {
		if ref != "" && secret.Ref == ref && strings.HasPrefix(held, part+".") {
			return true
		}
	}
	return false
}

// checkTLS also cuts each trusted bundle down to its certificates: members get it as it is
// stored, and the user's file may hold a key too.
func checkTLS(config *api.TLS, now time.Time) []api.Problem {
	var problems []api.Problem
	note := func(path string, err error) {
		problems = append(problems, api.Problem{Path: path, Message: strings.ReplaceAll(err.Error(), "\n", ". ")})
	}
	if own := config.CA; own != nil && own.Cert != nil && own.Key != nil {
		ca, err := pki.ParseCA(own.Cert.Value, own.Key.Value)
		if err == nil {
			err = ca.Check(now)
		}
		if err != nil {
			note("tls.ca", err)
		}
	}
	for i, secret := range config.Trust {
		if secret == nil {
			continue
		}
		certs, err := pki.ParseTrust(secret.Value)
		if err != nil {
			note("tls.trust."+strconv.Itoa(i), err)
			continue
		}
		secret.Value = pki.EncodeCertificates(certs)
	}
	return problems
}
