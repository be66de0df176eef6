//go:build linux

package main

import (
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/drover/drover/internal/pki"
)

func writeCertificates(members []*member) error {
	ca, err := pki.NewCA("floor", time.Now(), rand.Reader)
	if err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(members[0].folder, "ca.crt"), ca.CertPEM(), 0o600); err != nil {
		return err
	}
	return all(members, func(m *member) error {
		request := pki.Request{CommonName: m.name, Names: []string{m.address, "127.0.0.1"}, Server: true, Client: true}
		leaf, err := ca.Issue(request, time.Now(), rand.Reader)
		if err != nil {
			return err
		}
		return errors.Join(os.WriteFile(m.path(".crt"), leaf.Cert, 0o600), os.WriteFile(m.path(".key"), leaf.Key, 0o600))
	})
}
