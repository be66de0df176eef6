// Package console serves Drover's web pages. Each is rendered from calls to the API's own handler,
// made as whoever is signed in, so the console can do nothing that the API would refuse.
package console

import (
	"cmp"
	"log/slog"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/sync/singleflight"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/access"
	"github.com/drover/drover/internal/manifest"
)

const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"form-action 'self'; base-uri 'none'; frame-ancestors 'none'"

// Options configure a console. API and Gate are required.
type Options struct {
	// API is a handler that stands behind Gate.
	API  http.Handler
	Gate *access.Gate
	// Pass lets in the owner of a home, and is required if Gate is a local one.
	Pass      *Pass
	Manifests manifest.Options
	Logger    *slog.Logger
	// Closing ends the streams of live pages.
	Closing <-chan struct{}
	// Routed is told of each request once it has been answered.
	Routed func(*http.Request)
}

// A Console is an http.Handler.
type Console struct {
	Options
	mux       *http.ServeMux
	origins   *http.CrossOriginProtection
	views     views
	refreshes singleflight.Group
}

// New does no I/O, and parses no template.
func New(options Options) *Console {
	options.Logger = cmp.Or(options.Logger, slog.New(slog.DiscardHandler))
	c := &Console{Options: options, mux: http.NewServeMux(), origins: http.NewCrossOriginProtection(), views: newViews()}
	for pattern, show := range pages() {
		method, path, _ := strings.Cut(pattern, " ")
		c.mux.Handle(pattern, c.signedIn(show))
		c.mux.Handle(method+" /projects/{project}"+path, c.signedIn(show))
	}
	c.mux.Handle("POST /logout", c.signedIn((*visit).signOut))
	c.mux.Handle("POST /theme", c.signedIn((*visit).setTheme))
	c.mux.Handle("GET /login", c.open((*visit).loginPage))
	c.mux.Handle("POST /login", c.open((*visit).signInByToken))
	c.mux.Handle("GET /login/oidc", c.open((*visit).beginOIDC))
	c.mux.Handle("GET /login/callback", c.open((*visit).finishOIDC))
	c.mux.HandleFunc("GET /assets/{name}", c.serveAsset)
	c.mux.Handle(anyPath, c.open(func(*visit) (page, error) {
		return page{}, api.Errorf(api.CodeNotFound, "there is no page at this address")
	}))
	return c
}

const anyPath = "/"

// pages are each also served below /projects/NAME.
func pages() map[string]handler {
	return map[string]handler{
		"GET /{$}":                          (*visit).fleet,
		"GET /clusters":                     (*visit).fleet,
		"GET /clusters/{cluster}":           (*visit).cluster,
		"GET /clusters/{cluster}/logs":      (*visit).logs,
		"GET /clusters/{cluster}/events":    (*visit).events,
		"GET /clusters/{cluster}/revisions": (*visit).revisions,
		"GET /clusters/{cluster}/backups":   (*visit).backups,
		"POST /clusters/{cluster}/backups":  (*visit).takeBackup,
		"GET /clusters/{cluster}/{verb}":    (*visit).command,
		"POST /clusters/{cluster}/{verb}":   (*visit).command,
		"GET /change":                       (*visit).openEditor,
		"POST /change":                      (*visit).change,
		"GET /packages":                     (*visit).packages,
		"GET /packages/{package}":           (*visit).packageForm,
		"POST /packages/{package}":          (*visit).packageForm,
		"GET /operations":                   (*visit).operations,
		"GET /operations/{id}":              (*visit).operation,
		"POST /operations/{id}/cancel":      (*visit).cancelOperation,
		"POST /operations/{id}/retry":       (*visit).retryOperation,
		"GET /rollouts":                     (*visit).rollouts,
		"GET /rollouts/{rollout}":           (*visit).rollout,
		"POST /rollouts/{rollout}/{verb}":   (*visit).steer,
		"GET /admin":                        (*visit).tokens,
		"GET /admin/tokens":                 (*visit).tokens,
		"POST /admin/tokens":                (*visit).createToken,
		"POST /admin/tokens/{id}/revoke":    (*visit).revokeToken,
		"GET /admin/audit":                  (*visit).audit,
		"GET /admin/usage":                  (*visit).usage,
	}
}

func (c *Console) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	for name, value := range map[string]string{
		"Content-Security-Policy": policy, "X-Content-Type-Options": "nosniff", "X-Frame-Options": "DENY", "Referrer-Policy": "same-origin",
		"Cross-Origin-Resource-Policy": "same-origin", "Cross-Origin-Opener-Policy": "same-origin", "Cache-Control": "no-store",
	} {
		w.Header().Set(name, value)
	}
	switch {
	case c.Pass != nil && !namesLoopback(r.Host):
		// A site whose name has been pointed at this computer would otherwise count as the console's own.
		http.Error(w, "This console answers only at 127.0.0.1 and localhost.", http.StatusForbidden)
	case c.origins.Check(r) != nil:
		http.Error(w, "Nothing was done: the request came from another site.", http.StatusForbidden)
	default:
		c.mux.ServeHTTP(w, r)
	}
}

// Beside returns a handler that leaves to the API its own paths, and those that nobody has unless a browser asks.
func (c *Console) Beside(rest http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		first, _, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
		if slices.Contains([]string{"v1", "metrics", "healthz", "readyz", "openapi.json"}, first) {
			rest.ServeHTTP(w, r)
		} else if _, pattern := c.mux.Handler(r); pattern == anyPath && !strings.Contains(r.Header.Get("Accept"), "text/html") {
			rest.ServeHTTP(w, r)
		} else {
			c.ServeHTTP(w, r)
		}
	})
}
