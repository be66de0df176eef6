package app

import (
	"context"
	"crypto/tls"
	"io"
	"strings"
	"sync"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/driver"
	"github.com/drover/drover/internal/model"
)

// A session keeps no connection, only the credentials that its probes and hooks need.
type session struct {
	driver  *Driver
	network driver.Network

	mu sync.Mutex
	// secrets holds values by their marks.
	secrets map[string]string
	admin   driver.AdminTLS
}

// Open returns a session.
func (d *Driver) Open(network driver.Network) driver.Session {
	return &session{driver: d, network: network, secrets: map[string]string{}}
}

func (*session) Close() error { return nil }

// filler returns what puts the cluster's secrets in place of their marks.
func (s *session) filler(ctx context.Context, c *cluster) (*strings.Replacer, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, blank := range c.blanks {
		if _, known := s.secrets[blank.Mark]; known {
			continue
		}
		passwords, ok := s.network.(driver.Passwords)
		if !ok {
			return nil, api.Errorf(api.CodeInternal, "the network gives no secrets")
		}
		value, err := passwords.Password(ctx, driver.Password{Ref: blank.Ref, Name: blank.Name})
		switch {
		case api.HasCode(err, api.CodeNotFound): // No member has been given it yet.
		case err != nil:
			return nil, err
		default:
			s.secrets[blank.Mark] = value
		}
	}
	return model.Filler(c.blanks, s.secrets), nil
}

// script fills in a hook's secrets, and runs it.
func (s *session) script(ctx context.Context, c *cluster, on *member, hook model.Hook, stdout io.Writer) (model.Outcome, error) {
	hooks, ok := s.network.(driver.Hooks)
	if !ok {
		return model.Outcome{}, api.Errorf(api.CodeInternal, "the network runs no hooks")
	}
	filler, err := s.filler(ctx, c)
	if err != nil {
		return model.Outcome{}, err
	}
	for name, value := range hook.Env {
		hook.Env[name] = filler.Replace(value)
	}
	return hooks.RunHook(ctx, on.id, hook, stdout)
}

func (s *session) tlsConfig(ctx context.Context, view *model.View) (*tls.Config, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	config, err := s.admin.Get(ctx, s.network, view)
	return config.Clone(), err
}

func sessionOf(from driver.Session) (*session, error) {
	s, ok := from.(*session)
	if !ok {
		return nil, api.Errorf(api.CodeInternal, "a package's hooks need a session of its driver")
	}
	return s, nil
}
