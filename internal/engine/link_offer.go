package engine

import (
	"bytes"
	"cmp"
	"context"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/driver"
	"github.com/drover/drover/internal/engine/keys"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/pki"
)

// takesInputs reports whether a consumer can use endpoints and credentials. To the other kinds a
// link gives only order and protection.
func takesInputs(spec api.Spec) bool { return spec.Kind == api.AppKind }

// An offer works out what one consumer should hold of its producers, from their records alone.
// It stores nothing.
type offer struct {
	*Engine
	consumer string
	// target is the consumer's, with the spec whose links are wanted.
	target model.Target
	// links are those that differ from the target's, and values are the secrets behind their refs.
	links  map[string]model.Link
	values [][]byte
}

func (e *Engine) offerTo(consumer string, target model.Target) *offer {
	return &offer{Engine: e, consumer: consumer, target: target, links: map[string]model.Link{}}
}

// from adds each link to the producer, unless that has nothing to give for it yet.
func (o *offer) from(ctx context.Context, producer model.Cluster) error {
	for name, wanted := range o.target.Spec.Links {
		if wanted.Cluster != producer.Name {
			continue
		}
		held, kept := o.target.Links[name], len(o.values)
		link, err := o.link(ctx, producer, name, wanted)
		link.Serial = held.Serial
		switch {
		case api.HasCode(err, api.CodeNotFound) || api.HasCode(err, api.CodeUnavailable):
		case err != nil:
			return err
		case held.Pending() || model.Digest(link) != model.Digest(held):
			link.Serial++
			o.links[name] = link
			continue
		}
		o.values = o.values[:kept]
	}
	return nil
}

func (o *offer) link(ctx context.Context, producer model.Cluster, name string, wanted api.Link) (model.Link, error) {
	link := model.Link{Cluster: wanted.Cluster, User: wanted.User, Kind: producer.Target.Spec.Kind}
	kind, err := o.driver(link.Kind)
	if err != nil || !takesInputs(o.target.Spec) {
		return link, err
	}
	producer.State.Trust = lastingTrust(producer)
	record := model.Record{Cluster: producer}
	view := viewOf(record)
	user, identity, err := linkIdentity(kind, view, o.consumer, wanted)
	if err != nil {
		return link, err
	}
	identity.Lifetime = 0 // A short one would lapse between two commands.
	credentials, err := o.credentials(ctx, record, user, identity)
	if err != nil {
		return link, err
	}
	link.Trusted = keys.Present(view).Trusted
	basis := model.Digest([]string{producer.ID, model.Digest(keys.Present(view).Newest()), model.Digest(identity), model.Digest(o.target.Renewals)})
	if link.Certificate, err = o.certificate(ctx, &credentials, o.target.Links[name].Certificate, basis); err != nil {
		return link, err
	}
	access, nodes := kind.Access(view, credentials)
	if len(nodes) == 0 {
		return link, notServing(producer.Name)
	}
	link.Nodes, link.Endpoints = nodes, kind.Endpoints(view)
	secrets, err := o.secretsOf(ctx, producer)
	if err != nil {
		return link, err
	}
	for _, value := range credentials.Secrets {
		if len(value) > 0 {
			secrets = append(secrets, []byte(value), []byte(model.Escape(value))) // A template may have quoted it.
		}
	}
	return link, o.sealAccess(ctx, &link, model.LinkFolder(name), access, secrets)
}

// lastingTrust leaves out a CA that signs nothing and is on its way out, so that no consumer is
// given a certificate from it.
func lastingTrust(producer model.Cluster) model.Trust {
	trust := producer.State.Trust
	trust.Trusted = slices.DeleteFunc(slices.Clone(trust.Trusted), func(authority model.Authority) bool {
		return authority != trust.Signer && !slices.Contains(producer.Target.Trust.Trusted, authority)
	})
	return trust
}

// linkIdentity says as whom a consumer connects. Where a kind has users it is never the administrator.
func linkIdentity(kind driver.Driver, producer *model.View, consumer string, link api.Link) (string, driver.Identity, error) {
	user := cmp.Or(link.User, consumer)
	identity, err := identify(kind, producer, user)
	if link.User == "" && api.HasCode(err, api.CodeInvalid) {
		user = ""
		identity, err = identify(kind, producer, user)
	}
	return user, identity, err
}

// certificate puts the one that the consumer holds in place of a new one, while that is as good.
func (o *offer) certificate(ctx context.Context, credentials *driver.Credentials, held model.LinkCertificate, basis string) (model.LinkCertificate, error) {
	if len(credentials.Cert) == 0 {
		return model.LinkCertificate{}, nil
	}
	var certErr, keyErr error
	if held.Basis == basis && o.now().Before(held.Renew) {
		credentials.Cert, certErr = o.store.Secret(ctx, held.CertRef)
		credentials.Key, keyErr = o.store.Secret(ctx, held.KeyRef)
		return held, cmp.Or(certErr, keyErr)
	}
	chain, err := pki.ParseCertificates(credentials.Cert)
	if err != nil {
		return held, err
	}
	now := o.now().UTC()
	issued := model.LinkCertificate{Basis: basis, Renew: now.Add(chain[0].NotAfter.Sub(now) / 3 * 2), Expire: chain[0].NotAfter}
	issued.CertRef, certErr = o.seal(ctx, credentials.Cert)
	issued.KeyRef, keyErr = o.seal(ctx, credentials.Key)
	return issued, cmp.Or(certErr, keyErr)
}

// secretsOf returns all that a producer may put into its client settings and that must not be shown.
func (o *offer) secretsOf(ctx context.Context, producer model.Cluster) ([][]byte, error) {
	passwords, err := o.ring(producer).Passwords(ctx)
	if err != nil {
		return nil, err
	}
	secrets := slices.Collect(maps.Values(passwords))
	for _, secret := range producer.Target.Spec.Secrets() {
		value, err := o.store.Secret(ctx, secret.Ref)
		if err != nil {
			return nil, err
		}
		secrets = append(secrets, bytes.TrimSpace(value))
	}
	return secrets, nil
}

// sealAccess fills in a link's settings and files, as they are to be found in the folder.
func (o *offer) sealAccess(ctx context.Context, link *model.Link, folder string, access api.Access, secrets [][]byte) (err error) {
	settings, files := maps.Collect(maps.All(access.Variables)), map[string][]byte{}
	for variable, file := range access.FileVariables {
		settings[variable] = path.Join(folder, file)
	}
	for name, content := range access.Files {
		files[name] = bytes.ReplaceAll(content, []byte(api.FolderField), []byte(folder))
	}
	files[model.LinkEnvFile] = shellSettings(settings)
	link.Env, link.SecretEnv, link.Files = map[string]string{}, map[string]string{}, map[string]string{}
	for name, content := range files {
		if link.Files[name], err = o.seal(ctx, content); err != nil {
			return err
		}
	}
	for variable, value := range settings {
		if !slices.ContainsFunc(secrets, func(secret []byte) bool { return strings.Contains(value, string(secret)) }) {
			link.Env[variable] = value
		} else if link.SecretEnv[variable], err = o.seal(ctx, []byte(value)); err != nil {
			return err
		}
	}
	given := slices.Concat(append(slices.Collect(maps.Values(files)), []byte(strings.Join(slices.Collect(maps.Values(settings)), "\n")))...)
	for _, secret := range secrets {
		if !bytes.Contains(given, secret) {
			continue
		}
		ref, err := o.seal(ctx, secret)
		if err != nil {
			return err
		}
		link.Hidden = append(link.Hidden, ref)
	}
	slices.Sort(link.Hidden)
	link.Hidden = slices.Compact(link.Hidden)
	return nil
}

func shellSettings(settings map[string]string) []byte {
	text := []byte("# The client settings of a linked cluster.\n")
	for _, variable := range slices.Sorted(maps.Keys(settings)) {
		text = append(text, "export "+variable+"='"+strings.ReplaceAll(settings[variable], "'", `'\''`)+"'\n"...)
	}
	return text
}

func (o *offer) seal(ctx context.Context, value []byte) (string, error) {
	o.values = append(o.values, value)
	return o.store.SecretRef(ctx, value)
}

// serves reports whether a producer has come up, and is meant to run.
func serves(producer model.Cluster) bool {
	return producer.Converged != nil && !producer.Target.Stopped && !producer.Target.Delete
}

// readLinks gives a consumer's plan what its producers have now. One that is changing will tell
// its consumers itself.
func (p *planning) readLinks(ctx context.Context, c *change) error {
	target := c.record.Cluster.Target
	if c.ask.File != nil {
		target.Spec = *c.ask.File
	}
	if len(target.Spec.Links) == 0 || !needsKey(c) || target.Delete || !p.live {
		return nil
	}
	if c.ask.Command != nil && c.ask.Command.Verb == api.VerbRotateCertificates {
		target.Renewals++
	}
	producers, err := p.store.Records(ctx, target.Spec.Producers())
	if err != nil {
		return err
	}
	offered := p.offerTo(c.name(), target)
	for _, producer := range producers {
		if producer.Operation != nil || !serves(producer.Cluster) {
			continue
		}
		// What is wrong with a link itself is reported at its line, by checkLinks.
		if err := offered.from(ctx, producer.Cluster); err != nil && !api.HasCode(err, api.CodeInvalid) {
			return err
		}
	}
	c.ask.Links, c.secrets = offered.links, append(c.secrets, offered.values...)
	return nil
}
