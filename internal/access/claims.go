package access

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/drover/drover/api"
)

// A mapping gives a role to those whose claim is, or lists, a value.
type mapping struct {
	role api.Role
	// project is empty for all.
	project      string
	claim, value string
}

// parseMapping reads ROLE[@PROJECT]:CLAIM=VALUE. The free text comes last, so it needs no quoting.
func parseMapping(text string) (mapping, error) {
	grant, condition, _ := strings.Cut(text, ":")
	role, project, scoped := strings.Cut(grant, "@")
	claim, value, _ := strings.Cut(condition, "=")
	if !slices.Contains(api.Roles(), api.Role(role)) || scoped && !isProjectName(project) || claim == "" || value == "" {
		return mapping{}, api.Errorf(api.CodeInvalid, "--oidc-role: %q is not ROLE[@PROJECT]:CLAIM=VALUE", text).
			WithRemedy("Write one such as operator@shop:groups=shop-team, or admin:email=alice@example.com.")
	}
	return mapping{api.Role(role), project, claim, value}, nil
}

// claims are those of an ID token that has been verified.
type claims map[string]json.RawMessage

// values returns a claim's one or many. Dots in a name that is not itself a claim lead into objects.
func (c claims) values(name string) []string {
	raw, found := c[name]
	if outer, rest, dotted := strings.Cut(name, "."); !found && dotted {
		var inner claims
		if json.Unmarshal(c[outer], &inner) != nil {
			return nil
		}
		return inner.values(rest)
	}
	// Many providers let people type any address.
	if !found || name == "email" && !slices.Contains(c.values("email_verified"), "true") {
		return nil
	}
	var many []string
	if json.Unmarshal(raw, &many) == nil {
		return many
	}
	var one string
	if json.Unmarshal(raw, &one) != nil {
		one = string(raw)
	}
	return []string{one}
}

func (c claims) identity(subject string, expires time.Time, mappings []mapping) api.Identity {
	identity := api.Identity{
		Name: printable("oidc:" + cmp.Or(append(c.values("email"), subject)...)), Expires: expires.UTC(), Projects: map[string]api.Role{},
	}
	for _, m := range mappings {
		switch {
		case !slices.Contains(c.values(m.claim), m.value):
		case m.project == "" && !identity.Role.Includes(m.role):
			identity.Role = m.role
		case m.project != "" && !identity.Projects[m.project].Includes(m.role):
			identity.Projects[m.project] = m.role
		}
	}
	return identity
}
