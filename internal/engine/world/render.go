package world

import (
	"bytes"
	"context"
	"crypto/rand"
	"slices"
	"time"

	"github.com/drover/drover/internal/host"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/pki"
)

// render fills in files, and notes their certificates' times in the bundle.
func (b batch) render(ctx context.Context, files []model.File, bundle *host.Bundle) (map[string][]byte, error) {
	rendered := make(map[string][]byte, len(files))
	for _, file := range files {
		if file.Certificate == nil {
			content, err := b.content(ctx, file)
			if err != nil {
				return nil, err
			}
			rendered[file.Path] = content
			continue
		}
		leaf, err := b.issue(ctx, file.Certificate)
		if err != nil {
			return nil, err
		}
		rendered[file.Certificate.KeyPath] = leaf.Key
		rendered[file.Path] = slices.Concat(rendered[file.Path], leaf.Cert)
		bundle.Renew, bundle.Expire = earlier(bundle.Renew, leaf.RenewAt), earlier(bundle.Expire, leaf.NotAfter)
	}
	return rendered, nil
}

func (b batch) content(ctx context.Context, file model.File) ([]byte, error) {
	content := []byte(file.Text)
	switch {
	case file.Key != nil:
		key, err := b.ring.EnsureKey(ctx, b.view, *file.Key)
		if len(content) == 0 {
			return key, err
		}
		return bytes.ReplaceAll(content, []byte(model.KeyField), key), err
	case file.Signer != nil:
		ca, err := b.ring.EnsureCA(ctx, *file.Signer)
		if err != nil {
			return nil, err
		}
		return ca.OwnPEM(), nil
	case file.CAKey != nil:
		ca, err := b.ring.EnsureCA(ctx, *file.CAKey)
		if err != nil {
			return nil, err
		}
		return ca.KeyPEM()
	}
	for _, authority := range file.Trust {
		ca, err := b.ring.EnsureCA(ctx, authority)
		if err != nil {
			return nil, err
		}
		content = append(content, ca.CertPEM()...)
	}
	for _, ref := range file.Secrets {
		value, err := b.ring.Secret(ctx, ref)
		if err != nil {
			return nil, err
		}
		if len(content) > 0 && !bytes.HasSuffix(content, []byte("\n")) {
			content = append(content, '\n')
		}
		content = append(content, value...)
	}
	return content, nil
}

func (b batch) issue(ctx context.Context, want *model.Certificate) (pki.Leaf, error) {
	ca, err := b.ring.EnsureCA(ctx, want.Signer)
	if err != nil {
		return pki.Leaf{}, err
	}
	return ca.Issue(pki.Request{
		CommonName: want.CommonName, Groups: want.Groups, Names: want.Names, Server: want.Server, Client: want.Client,
		Lifetime: b.shared.CertificateLifetime,
	}, b.shared.Now(), rand.Reader)
}

// earlier takes the zero time for none.
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || b.Before(a) {
		return b
	}
	return a
}
