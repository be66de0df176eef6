package app

import (
	"context"
	"crypto/tls"
	"io"
	"strings"
	"sync"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/driver"
	"github.com/drover/drover/internal/model"
)

// credentialsLife is how long one administrator's certificate is used before another is asked for.
const credentialsLife = 10 * time.Minute

// A session keeps no connection, only the credentials that its probes and hooks need.
type session struct {
	driver  *Driver
	network driver.Network

	mu sync.Mutex
	// secrets holds values by their marks.
	secrets map[string]string
	// config was issued at that time, for the trust with that digest.
	config *tls.Config
	issued time.Time
	trust  string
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
	if trust := model.Digest([]model.Trust{view.State.Trust, view.Target.Trust}); s.trust != trust || time.Since(s.issued) >= credentialsLife {
		config, err := s.network.TLS(ctx, view)
		if err != nil {
			return nil, err
		}
		s.config, s.trust, s.issued = config, trust, time.Now()
	}
	return s.config.Clone(), nil
}

func sessionOf(from driver.Session) (*session, error) {
	s, ok := from.(*session)
	if !ok {
		return nil, api.Errorf(api.CodeInternal, "a package's hooks need a session of its driver")
	}
	return s, nil
}
