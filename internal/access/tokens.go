package access

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/caller"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/store"
)

const (
	// tokenPrefix tells a token from an ID token, and lets scanners find one that has leaked.
	tokenPrefix     = "drv_"
	defaultLifetime = api.Duration("90d")
	longestLifetime = 3650 * 24 * time.Hour
	longestName     = 128
)

// hashOf needs no salt and no slow function, since a secret has 260 random bits.
func hashOf(secret string) string {
	sum := sha256.Sum256([]byte(secret))
	return hex.EncodeToString(sum[:])
}

func identityOf(token api.Token) api.Identity {
	identity := api.Identity{Name: token.Name, Token: token.ID, Expires: token.Expires}
	if token.Project == "" {
		identity.Role = token.Role
	} else {
		identity.Projects = map[string]api.Role{token.Project: token.Role}
	}
	return identity
}

func (g *Gate) checkAlive(token api.Token) error {
	switch {
	case !token.Revoked.IsZero():
		return unauthenticated("the token was revoked at %s", token.Revoked.Format(time.RFC3339))
	case !g.Now().Before(token.Expires):
		return unauthenticated("the token expired at %s", token.Expires.Format(time.RFC3339))
	}
	return nil
}

// projectsWhere lists the single projects in which the identity has at least a role.
func projectsWhere(identity api.Identity, role api.Role) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(identity.Projects)), func(project string) bool { return !identity.Projects[project].Includes(role) })
}

// administered returns the project that an admin means by naming one, or none. Empty stands for all.
func administered(identity api.Identity, named string) (string, error) {
	own := projectsWhere(identity, api.RoleAdmin)
	if named == "" && identity.Role != api.RoleAdmin {
		switch len(own) {
		case 0:
			return "", lacks(identity, "PROJECT", api.RoleAdmin)
		case 1:
			return own[0], nil
		}
		return "", api.Errorf(api.CodeInvalid, "name a project with --project: %s", strings.Join(own, ", "))
	}
	if err := require(identity, named, api.RoleAdmin); err != nil || named == "" {
		return "", err
	}
	return named, checkProjectName(named)
}

func scopeOf(identity api.Identity, request api.TokenRequest) (string, error) {
	project, err := administered(identity, request.Project)
	switch {
	case err != nil:
		return "", err
	case request.AllProjects && request.Project != "":
		return "", api.Errorf(api.CodeInvalid, "a token holds either in one project or in all")
	case request.AllProjects:
		return "", require(identity, "", api.RoleAdmin)
	case request.Role != api.RoleAdmin:
		return cmp.Or(project, api.DefaultProject), nil
	}
	return project, nil
}

// A colon is kept for the names of those who have no token, so that none can be passed off as theirs.
func isTokenName(name string) bool {
	return name != "" && len(name) <= longestName && !strings.ContainsFunc(name, func(char rune) bool {
		return !unicode.IsLetter(char) && !unicode.IsDigit(char) && !strings.ContainsRune("._-@+", char)
	})
}

func (g *Gate) draftToken(ctx context.Context, request api.TokenRequest) (api.Token, error) {
	project, err := scopeOf(caller.Identity(ctx), request)
	if err != nil {
		return api.Token{}, err
	}
	lifetime, err := cmp.Or(request.Lifetime, defaultLifetime).Parse()
	switch {
	case !isTokenName(request.Name):
		return api.Token{}, api.Errorf(api.CodeInvalid, "a token's name has 1 to %d letters, digits and any of . _ - @ +", longestName)
	case !slices.Contains(api.Roles(), request.Role) && request.Role != api.RoleAlerter:
		return api.Token{}, unknownRole(request.Role)
	case err != nil:
		return api.Token{}, api.Errorf(api.CodeInvalid, "the token's lifetime: %v", err)
	case lifetime <= 0 || lifetime > longestLifetime:
		return api.Token{}, api.Errorf(api.CodeInvalid, "a token must expire, within 3650d; %s will not do", request.Lifetime)
	}
	now := g.moment()
	return api.Token{
		ID: store.NewID(), Name: request.Name, Role: request.Role, Project: project,
		Created: now, By: caller.Of(ctx).Name, Expires: now.Add(lifetime),
	}, nil
}

func unknownRole(role api.Role) error {
	var roles []string
	for _, known := range api.Roles() {
		roles = append(roles, string(known))
	}
	return api.Errorf(api.CodeInvalid, "%q is no role; %s", role, model.Suggest(string(role), roles))
}

func (g *Gate) moment() time.Time { return g.Now().UTC().Truncate(time.Millisecond) }

// CreateToken implements api.Tenancy.
func (g *Gate) CreateToken(ctx context.Context, request api.TokenRequest) (api.IssuedToken, error) {
	token, err := g.draftToken(ctx, request)
	if err != nil {
		return api.IssuedToken{}, err
	}
	issued := api.IssuedToken{Token: token, Secret: tokenPrefix + strings.ToLower(rand.Text()+rand.Text())}
	err = g.change(ctx, tokenEntry("create-token", token), func(tx *store.Tx) error {
		_, err := tx.Project(ctx, cmp.Or(token.Project, api.DefaultProject))
		if issued.NewProject = api.HasCode(err, api.CodeNotFound) && caller.Identity(ctx).Role == api.RoleAdmin; issued.NewProject {
			if err = tx.PutProject(ctx, api.Project{Name: token.Project, Created: token.Created}); err == nil {
				err = tx.Audit(ctx, api.AuditEntry{Project: token.Project, Action: "create-project"})
			}
		}
		if err != nil {
			return err
		}
		return tx.AddToken(ctx, token, hashOf(issued.Secret))
	})
	if err != nil {
		return api.IssuedToken{}, err
	}
	return issued, nil
}

func tokenEntry(action string, token api.Token) api.AuditEntry {
	return api.AuditEntry{Project: token.Project, Action: action, Target: "tokens/" + token.ID, Detail: describe(identityOf(token))}
}

// Tokens implements api.Tenancy.
func (g *Gate) Tokens(ctx context.Context, project string) ([]api.Token, error) {
	project, err := administered(caller.Identity(ctx), project)
	if err != nil {
		return nil, err
	}
	tokens, err := g.Store.Tokens(ctx)
	return slices.DeleteFunc(tokens, func(token api.Token) bool { return project != "" && token.Project != project }), err
}

// RevokeToken implements api.Tenancy. A token that the caller may not revoke does not exist.
func (g *Gate) RevokeToken(ctx context.Context, id string) (token api.Token, err error) {
	var found bool
	if isTokenName(id) {
		if token, found, err = g.Store.Token(ctx, id); err != nil {
			return api.Token{}, err
		}
	}
	if !found || require(caller.Identity(ctx), token.Project, api.RoleAdmin) != nil {
		return api.Token{}, api.Errorf(api.CodeNotFound, "there is no token with that ID").WithRemedy("drover token list shows them.")
	}
	if token.Revoked.IsZero() {
		token.Revoked = g.moment()
	}
	return token, g.change(ctx, tokenEntry("revoke-token", token), func(tx *store.Tx) error { return tx.UpdateToken(ctx, token) })
}
