package console

import (
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"maps"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/caller"
	"github.com/drover/drover/internal/store"
)

const (
	sessionCookie = "drover-session"
	sessionLife   = 12 * time.Hour
)

// A secret is a cookie's value, which only the browser keeps. Each use has a key derived from it,
// so replicas need share none, and a copy of the database signs nobody in.
type secret string

func newSecret() secret { return secret(rand.Text() + rand.Text()) }

func (s secret) derive(use string) []byte {
	mac := hmac.New(sha256.New, []byte(s))
	mac.Write([]byte(use))
	return mac.Sum(nil)
}

func (s secret) digest(use string) string { return base64.RawURLEncoding.EncodeToString(s.derive(use)) }

// name finds the session in the store.
func (s secret) name() string { return s.digest("name") }

// proof shows that a form came from a page of the session.
func (s secret) proof() string { return s.digest("form") }

func (s secret) aead(use string) cipher.AEAD {
	// Neither can fail with a key of 32 bytes.
	block, _ := aes.NewCipher(s.derive("seal " + use))
	aead, _ := cipher.NewGCMWithRandomNonce(block)
	return aead
}

func seal[T any](s secret, use string, value T) []byte {
	text, _ := json.Marshal(value) // It is plain data.
	return s.aead(use).Seal(nil, nil, text, nil)
}

func unseal[T any](s secret, use string, sealed []byte) (value T, whole bool) {
	text, err := s.aead(use).Open(nil, nil, sealed, nil)
	return value, err == nil && json.Unmarshal(text, &value) == nil
}

// A session holds the credential with which the API is called. So it ends when that does.
type session struct {
	Credential string `json:"credential"`
	// Refresh, if set, gets another ID token once this one has expired.
	Refresh string    `json:"refresh,omitempty"`
	Expires time.Time `json:"expires"`
}

func signedOut() error { return api.Errorf(api.CodeUnauthenticated, "you are not signed in") }

// identify finds out who is visiting.
func (v *visit) identify() error {
	s := secret(v.cookie(sessionCookie))
	found, err := v.sessionOf(s)
	if err != nil {
		return err
	}
	client := v.clientFor(found.Credential)
	identity, err := client.Whoami(v.ctx)
	if api.HasCode(err, api.CodeUnauthenticated) && v.Pass == nil {
		_ = v.endSession(s) // It is of no more use, and expires anyway.
	}
	if err != nil {
		return err
	}
	v.secret = s
	v.enter(client, identity)
	return nil
}

func (v *visit) sessionOf(s secret) (session, error) {
	if v.Pass != nil && v.Pass.admits(s, v.r) {
		return session{}, nil
	}
	if v.Pass != nil || s == "" {
		return session{}, signedOut()
	}
	found, err := v.storedSession(v.ctx, s)
	if err == nil && found.Refresh != "" && time.Until(found.Expires) < renewalMargin {
		return v.renewed(s)
	}
	return found, err
}

func (c *Console) storedSession(ctx context.Context, s secret) (session, error) {
	sealed, _, err := c.Gate.Store.Session(ctx, s.name())
	if err != nil {
		return session{}, c.storeDown(ctx, err)
	}
	found, whole := unseal[session](s, "session", sealed)
	if !whole {
		return found, signedOut()
	}
	return found, nil
}

func (c *Console) update(ctx context.Context, change func(*store.Tx) error) error {
	if err := c.Gate.Store.Update(ctx, change); err != nil {
		return c.storeDown(ctx, err)
	}
	return nil
}

// storeDown keeps the cause from a visitor who is not known yet.
func (c *Console) storeDown(ctx context.Context, cause error) error {
	if ctx.Err() == nil {
		c.Logger.ErrorContext(ctx, "cannot reach the console's sessions", "error", cause)
	}
	return api.Errorf(api.CodeUnavailable, "the server cannot reach its database").WithRemedy("Try again in a moment.")
}

func (v *visit) endSession(s secret) error {
	return v.update(v.ctx, func(tx *store.Tx) error { return tx.EndSession(v.ctx, s.name()) })
}

// signIn begins a new session, if the API takes the credential.
func (v *visit) signIn(begun session) error {
	identity, err := v.clientFor(begun.Credential).Whoami(v.ctx)
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(append(slices.Collect(maps.Values(identity.Projects)), identity.Role), func(role api.Role) bool { return role.Includes(api.RoleViewer) }) {
		return api.Errorf(api.CodeForbidden, "%s has no role that may see anything here", identity.Name).
			WithRemedy("Ask an admin for a viewer's token, or for a role by the server's --oidc-role.")
	}
	s, former := newSecret(), secret(v.cookie(sessionCookie))
	begun.Expires = identity.Expires
	who := caller.Caller{Name: identity.Name, Token: identity.Token, Role: identity.Role, Correlation: v.correlation}
	who.Address, _, _ = net.SplitHostPort(v.r.RemoteAddr)
	entry := api.AuditEntry{Action: "sign-in", Target: "console", Outcome: api.OutcomeDone}
	if identity.Role == "" && len(identity.Projects) == 1 {
		for project, role := range identity.Projects {
			entry.Project, who.Role = project, role
		}
	}
	if err := v.Gate.Record(caller.As(v.ctx, who), entry); err != nil {
		return err
	}
	err = v.update(v.ctx, func(tx *store.Tx) error {
		if err := tx.EndSession(v.ctx, former.name()); err != nil {
			return err
		}
		return tx.AddSession(v.ctx, s.name(), seal(s, "session", begun), time.Now().Add(sessionLife))
	})
	if err == nil {
		v.setCookie(sessionCookie, string(s), sessionLife)
	}
	return err
}

func (v *visit) signOut() (page, error) {
	if v.Pass != nil {
		v.Pass.end()
	} else if err := v.endSession(v.secret); err != nil {
		return page{}, err
	}
	v.setCookie(sessionCookie, "", -time.Second)
	return page{redirect: "/login"}, nil
}

func namesLoopback(host string) bool {
	name := (&url.URL{Host: host}).Hostname()
	address, _ := netip.ParseAddr(name)
	return name == "localhost" || address.IsLoopback()
}

// secure reports whether the browser has TLS. A server without it listens on loopback, so any
// other name is that of a proxy.
func (v *visit) secure() bool {
	return v.r.TLS != nil || v.r.Header.Get("X-Forwarded-Proto") == "https" || !namesLoopback(v.r.Host)
}

// cookieName has the prefix that keeps other sites of the domain from setting it.
func (v *visit) cookieName(name string) string {
	switch {
	case name == themeCookie:
		return name
	case v.Pass != nil:
		// Ports share cookies, and each home's console has its own.
		return name + "-" + (&url.URL{Host: v.r.Host}).Port()
	case v.secure():
		return "__Host-" + name
	}
	return name
}

func (v *visit) cookie(name string) string {
	found, err := v.r.Cookie(v.cookieName(name))
	if err != nil {
		return ""
	}
	return found.Value
}

func (v *visit) setCookie(name, value string, life time.Duration) {
	http.SetCookie(v.w, &http.Cookie{
		Name: v.cookieName(name), Value: value, Path: "/", MaxAge: int(life.Seconds()), HttpOnly: true, SameSite: http.SameSiteLaxMode,
		// A proxy that keeps neither the name nor the scheme still passes on the form's origin.
		Secure: v.secure() || strings.HasPrefix(v.r.Header.Get("Origin"), "https:"),
	})
}
