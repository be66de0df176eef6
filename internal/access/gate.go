// Package access decides who is calling and what they may do, and keeps the tokens, the projects
// and the audit log.
package access

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"os"
	"os/user"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/caller"
	"github.com/drover/drover/internal/daemon/settings"
	"github.com/drover/drover/internal/store"
)

// recheck is how often the token of a request that stays open is looked at again.
const recheck = 500 * time.Millisecond

// Options configure a server's gate. Only Store is required.
type Options struct {
	Store    *store.Store
	Settings settings.Access
	Logger   *slog.Logger
	Now      func() time.Time
}

// A Gate stands before one database. It is safe for concurrent use.
type Gate struct {
	Options
	// owner is set if there is no server, and names whoever runs the command.
	owner    func() string
	provider *provider
	limits   limits
}

var _ api.Tenancy = (*Gate)(nil)

// New returns the gate of a server. It calls nobody.
func New(options Options) (*Gate, error) {
	given := &options.Settings
	if given.Rate < 0 || given.BodyMiB < 0 || given.UploadMiB < 0 || given.BodyMiB > largestBodyMiB {
		return nil, api.Errorf(api.CodeInvalid, "--rate-limit, --max-body and --max-upload cannot be negative, nor --max-body above %d", largestBodyMiB)
	}
	given.Rate, given.AuditAge = cmp.Or(given.Rate, settings.DefaultRate), cmp.Or(given.AuditAge, settings.DefaultAuditAge)
	given.BodyMiB, given.UploadMiB = cmp.Or(given.BodyMiB, settings.DefaultBodyMiB), cmp.Or(given.UploadMiB, settings.DefaultUploadMiB)
	if given.AuditAge.Or(0) == 0 {
		return nil, api.Errorf(api.CodeInvalid, "--audit-age: %q is not a length of time; write one such as 400d", given.AuditAge)
	}
	options.Logger = cmp.Or(options.Logger, slog.New(slog.DiscardHandler))
	if options.Now == nil {
		options.Now = time.Now
	}
	provider, err := newProvider(given.OIDC, options.Now)
	return &Gate{Options: options, provider: provider, limits: newLimits(given.Rate)}, err
}

// Local returns the gate of a command that opens the database itself. Whoever can do that may do
// everything, so it asks for no token and limits nothing.
func Local(db *store.Store) *Gate {
	return &Gate{
		Options: Options{Store: db, Logger: slog.New(slog.DiscardHandler), Now: time.Now},
		owner: sync.OnceValue(func() string {
			if current, err := user.Current(); err == nil {
				return "local:" + current.Username
			}
			return "local:" + strconv.Itoa(os.Getuid())
		}),
	}
}

// IsLocal reports whether Local made the gate.
func (g *Gate) IsLocal() bool { return g.owner != nil }

// AsOwner returns the context for what a local command does without the API.
func (g *Gate) AsOwner(ctx context.Context) context.Context {
	return caller.As(ctx, caller.Caller{Name: g.owner()})
}

// Authenticate says whom a token or an OIDC ID token stands for, however it was sent. With an
// error, the identity names the holder of one that has ended.
func (g *Gate) Authenticate(ctx context.Context, credential string) (api.Identity, error) {
	switch {
	case g.IsLocal():
		return api.Identity{Name: g.owner(), Role: api.RoleAdmin}, nil
	case credential == "":
		return api.Identity{}, unauthenticated("the request has no token")
	case strings.HasPrefix(credential, tokenPrefix):
		token, found, err := g.Store.TokenByHash(ctx, hashOf(credential))
		if err != nil {
			g.Logger.ErrorContext(ctx, "cannot read the tokens", "error", err)
			return api.Identity{}, api.Errorf(api.CodeUnavailable, "the token cannot be checked, as the store cannot be read")
		}
		if found {
			return identityOf(token), g.checkAlive(token)
		}
	case g.provider != nil && g.provider.claims(credential):
		return g.provider.identify(ctx, credential)
	}
	return api.Identity{}, unauthenticated("the token is not known here")
}

func unauthenticated(format string, args ...any) error {
	return api.Errorf(api.CodeUnauthenticated, format, args...).
		WithRemedy("Set DROVER_TOKEN, or send Authorization: Bearer TOKEN. An admin makes one with: drover token create NAME --role ROLE")
}

// While returns a context that ends, with the refusal as its cause, once the identity's credential
// has expired or been revoked on any replica.
func (g *Gate) While(ctx context.Context, identity api.Identity) (context.Context, func()) {
	if g.IsLocal() {
		return ctx, func() {}
	}
	ctx, end := context.WithCancelCause(ctx)
	// Most requests are over before they need a goroutine.
	timer := time.AfterFunc(recheck, func() {
		for ticks := time.Tick(recheck); ; {
			if err := g.checkAgain(ctx, identity); err != nil {
				end(err)
			}
			select {
			case <-ctx.Done():
				return
			case <-ticks:
			}
		}
	})
	return ctx, func() {
		timer.Stop()
		end(nil)
	}
}

// checkAgain lets a request go on while the store is out of reach, as nothing can be revoked then.
func (g *Gate) checkAgain(ctx context.Context, identity api.Identity) error {
	if !g.Now().Before(identity.Expires) {
		return unauthenticated("the token has expired")
	}
	if identity.Token == "" {
		return nil
	}
	token, found, err := g.Store.Token(ctx, identity.Token)
	if err == nil && (!found || !token.Revoked.IsZero()) {
		return unauthenticated("the token has been revoked")
	}
	return nil
}

// Enter returns the context for work in a project, if the caller has the role there. Those with
// no role in it get the same answer whether it exists or not. The context is good with an error too.
func (g *Gate) Enter(ctx context.Context, project string, needed api.Role) (context.Context, error) {
	identity, who := caller.Identity(ctx), caller.Of(ctx)
	if !g.IsLocal() {
		who.Role = identity.RoleIn(project)
	}
	if err := require(identity, project, needed); err != nil {
		return caller.As(ctx, who), err
	}
	own := who.Role == api.RoleAdmin && identity.Role != api.RoleAdmin
	if project != api.DefaultProject || own {
		found, err := g.project(ctx, project)
		if err != nil {
			return caller.As(ctx, who), err
		}
		who.Confined = own && found.Confine
	}
	return caller.In(caller.As(ctx, who), project), nil
}

// EnterAll is Enter for what concerns the whole server, and so needs the role in all projects.
func (g *Gate) EnterAll(ctx context.Context, needed api.Role) (context.Context, error) {
	return ctx, require(caller.Identity(ctx), "", needed)
}

// EnterAny is Enter for what finds out later which project it concerns. Even those with no role
// may ask what a viewer may, to learn that they have none.
func (g *Gate) EnterAny(ctx context.Context, needed api.Role) (context.Context, error) {
	identity := caller.Identity(ctx)
	if needed == api.RoleViewer || identity.Role.Includes(needed) || len(projectsWhere(identity, needed)) > 0 {
		return ctx, nil
	}
	return ctx, lacks(identity, "PROJECT", needed)
}

func lacks(identity api.Identity, project string, needed api.Role) error {
	return api.Errorf(api.CodeForbidden, "this needs the role %s, and %s", needed, describe(identity)).
		WithRemedy("An admin can %s", granting(identity, project, needed))
}

// granting says how the caller gets a role in a project, or in all if that is empty.
func granting(identity api.Identity, project string, needed api.Role) string {
	scope, rule := "--all-projects", string(needed)
	if project != "" {
		scope, rule = "--project "+project, rule+"@"+project
	}
	if identity.Token == "" {
		return "grant it, by starting the server with: --oidc-role " + rule + ":CLAIM=VALUE"
	}
	return "make a token that has it: drover token create " + identity.Name + " --role " + string(needed) + " " + scope
}

// require checks a role in a project, or in all if that is empty.
func require(identity api.Identity, project string, needed api.Role) error {
	held := identity.RoleIn(project)
	switch {
	case held.Includes(needed):
		return nil
	case project == "":
		return api.Errorf(api.CodeForbidden, "this needs the role %s in all projects, and %s", needed, describe(identity)).
			WithRemedy("An admin can %s", granting(identity, "", needed))
	case held == "":
		remedy := "If you need a role here, an admin can " + granting(identity, "PROJECT", needed)
		if own := projectsWhere(identity, api.RoleViewer); len(own) > 0 {
			remedy = "Set DROVER_PROJECT=" + own[0] + " to work in your own. " + remedy
		}
		return api.Errorf(api.CodeForbidden, "this is not one of your projects: %s", describe(identity)).WithRemedy("%s", remedy)
	case !isProjectName(project):
		project = "PROJECT"
	}
	return lacks(identity, project, needed)
}

// Whoami implements api.Tenancy.
func (g *Gate) Whoami(ctx context.Context) (api.Identity, error) { return caller.Identity(ctx), nil }

func describe(identity api.Identity) string {
	var roles []string
	if identity.Role != "" {
		roles = append(roles, string(identity.Role)+" in all projects")
	}
	for _, project := range slices.Sorted(maps.Keys(identity.Projects)) {
		roles = append(roles, string(identity.Projects[project])+" in "+project)
	}
	if roles == nil {
		return identity.Name + " has no role"
	}
	return identity.Name + " is " + strings.Join(roles, ", ")
}
