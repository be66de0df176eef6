package server

import (
	"context"
	"crypto/rand"
	"maps"
	"math"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/access"
	"github.com/drover/drover/internal/caller"
)

// A guard lets requests through to the routes, and reads no body. With no gate it lets all
// through, to the first project alone.
type guard struct{ gate *access.Gate }

// front sends a request that needs a token to closed once it has shown one, and any other to open.
func (g guard) front(open, closed http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		who := caller.Caller{Correlation: correlationOf(r)}
		who.Address, _, _ = net.SplitHostPort(r.RemoteAddr)
		w.Header().Set(api.CorrelationHeader, who.Correlation)
		r = r.WithContext(caller.As(r.Context(), who))
		switch first, _, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/"); {
		case first != "v1" && first != "metrics":
			if g.gate == nil || !tooSoon(w, g.gate.PaceVisitor(who.Address)) {
				open.ServeHTTP(w, r)
			}
		case g.gate == nil:
			closed.ServeHTTP(w, r)
		default:
			g.identify(w, r, closed)
		}
	})
}

// correlationOf takes the caller's own ID if it is harmless in a log.
func correlationOf(r *http.Request) string {
	const longest, length = 64, 16
	given := r.Header.Get(api.CorrelationHeader)
	if given != "" && len(given) <= longest && strings.Trim(strings.ToLower(given), "abcdefghijklmnopqrstuvwxyz0123456789-") == "" {
		return given
	}
	return strings.ToLower(rand.Text()[:length])
}

func bearerOf(r *http.Request) string {
	scheme, credential, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return ""
	}
	return strings.TrimSpace(credential)
}

func (g guard) identify(w http.ResponseWriter, r *http.Request, next http.Handler) {
	w.Header().Set("Cache-Control", "no-store")
	ctx, credential := r.Context(), bearerOf(r)
	identity, err := g.gate.Authenticate(ctx, credential)
	who := caller.Of(ctx)
	who.Name, who.Token = identity.Name, identity.Token
	if err != nil {
		g.turnAway(caller.As(ctx, who), w, r, err)
		return
	}
	if tooSoon(w, g.gate.Pace(identity)) {
		return
	}
	if !g.gate.IsLocal() {
		// Without a role a caller would pass for Drover itself. A project's route sets the one held there.
		if who.Role = identity.Role; who.Role == "" {
			who.Role = api.RoleViewer
		}
	}
	ctx, end := g.gate.While(caller.Identified(caller.As(ctx, who), identity), identity)
	defer end()
	next.ServeHTTP(w, r.WithContext(ctx))
}

// turnAway answers a request with no valid token.
func (g guard) turnAway(ctx context.Context, w http.ResponseWriter, r *http.Request, cause error) {
	if tooSoon(w, g.gate.PaceStranger(caller.Of(ctx).Address)) {
		return
	}
	if api.HasCode(cause, api.CodeUnauthenticated) && g.gate.RecordsStranger() {
		_ = g.gate.Record(ctx, api.AuditEntry{ // It logs its failure.
			Action: "authenticate", Target: r.Method + " " + r.URL.Path, Detail: api.AsError(cause).Message,
			Outcome: api.OutcomeRefused, Status: http.StatusUnauthorized,
		})
	}
	refuse(w, cause)
}

func refuse(w http.ResponseWriter, cause error) {
	if api.HasCode(cause, api.CodeUnauthenticated) {
		w.Header().Set("WWW-Authenticate", `Bearer realm="drover"`)
	}
	writeError(w, cause)
}

// tooSoon answers a request that must wait.
func tooSoon(w http.ResponseWriter, wait time.Duration) bool {
	if wait <= 0 {
		return false
	}
	seconds := strconv.Itoa(int(math.Ceil(wait.Seconds())))
	w.Header().Set("Retry-After", seconds)
	writeError(w, api.Errorf(api.CodeRateLimited, "too many requests").WithRemedy("Try again in %s s. The server's --rate-limit sets how many it takes.", seconds))
	return true
}

// A mounted route is ready to serve.
type mounted struct {
	http.Handler
	// upload is set if its body is not JSON.
	upload bool
}

// route serves an endpoint to those who have its role, and audits what they do there.
func (g guard) route(e endpoint, mount func() mounted) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if g.gate == nil {
			if project := r.PathValue("project"); project != "" && project != api.DefaultProject {
				writeError(w, api.Errorf(api.CodeNotFound, "there is no such project; the only one is %q", api.DefaultProject))
				return
			}
			mount().ServeHTTP(w, r)
			return
		}
		ctx, err := g.enter(r, e)
		witness := newWitness(ctx, g.gate, w, r, e)
		defer witness.finish()
		if err != nil {
			writeError(witness, err)
			return
		}
		if e.endless {
			done, err := g.gate.OpenStream(caller.Identity(ctx))
			if err != nil {
				w.Header().Set("Retry-After", "1")
				writeError(witness, err)
				return
			}
			defer done()
		}
		handler := mount()
		r = r.WithContext(witness.ctx)
		if limit := g.gate.BodyLimit(handler.upload); limit > 0 {
			if witness.limit(r, limit); r.ContentLength > limit {
				writeProblem(witness, tooLarge(limit))
				return
			}
		}
		handler.ServeHTTP(witness, r)
	})
}

func (g guard) enter(r *http.Request, e endpoint) (context.Context, error) {
	switch {
	case e.anyScope:
		return g.gate.EnterAny(r.Context(), e.role)
	case strings.Contains(e.fullPath(), projectPath):
		return g.gate.Enter(r.Context(), r.PathValue("project"), e.role)
	}
	return g.gate.EnterAll(r.Context(), e.role)
}

func tooLarge(limit int64) *problem {
	return newProblem(http.StatusRequestEntityTooLarge, api.Errorf(api.CodeInvalid, "the request's body is over the limit of %d MiB", limit>>20).
		WithRemedy("Send less at once. The server's --max-body and --max-upload set the limits."))
}

// metrics serves a handler that shows each caller only what caller.Sees.
func metrics(handler http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		switch identity := caller.Identity(r.Context()); {
		case identity.Role == "" && len(identity.Projects) == 0:
			writeError(w, api.Errorf(api.CodeForbidden, "%s has no role", identity.Name))
		case identity.Role == api.RoleAlerter || slices.Contains(slices.Collect(maps.Values(identity.Projects)), api.RoleAlerter):
			writeError(w, api.Errorf(api.CodeForbidden, "%s may only send alerts", identity.Name))
		case handler == nil:
			writeError(w, api.Errorf(api.CodeNotFound, "only a server has metrics"))
		default:
			handler.ServeHTTP(w, r)
		}
	}
}
