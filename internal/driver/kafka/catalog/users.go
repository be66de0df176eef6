package catalog

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/driver"
	"github.com/drover/drover/internal/model"
)

// PrincipalRules is every node's ssl.principal.mapping.rules. A certificate whose subject is a
// common name alone is User:NAME, as over SCRAM; any other keeps its whole subject. Grants also
// need authorizer.class.name on every node, whether or not users are declared.
const PrincipalRules = `RULE:^CN=([^,]+)$/$1/,DEFAULT`

const (
	principalPrefix = "User:"
	// anonymous is the principal of every client of a plaintext or tls listener.
	anonymous = "ANONYMOUS"
	// scramPart is in a user's ledger, beside its principals, while it has SCRAM credentials.
	scramPart = "scram"
)

// Identify says what a declared user's credentials are made from.
func Identify(spec api.Spec, user string) (driver.Identity, error) {
	users := declared(spec).Users
	found, ok := users[user]
	if !ok {
		return driver.Identity{}, api.Errorf(api.CodeNotFound, "no user %q is declared; %s", user, model.Suggest(user, sortedKeys(users)))
	}
	var identity driver.Identity
	if found.Principal == "" {
		identity.CommonName = user
	}
	if hasListener(spec, api.SecuritySCRAM) {
		identity.Password = passwordOf(user, found)
	}
	// The zero value would stand for the administrator.
	if identity.CommonName == "" && identity.Password == (driver.Password{}) {
		return identity, api.Errorf(api.CodeInvalid, "user %s brings its own certificate, for %s, so Drover has no credentials for it", user, found.Principal).
			WithRemedy("Run drover env without --user for the addresses and the CA.")
	}
	return identity, nil
}

func passwordOf(name string, user api.User) driver.Password {
	if user.Password != nil {
		return driver.Password{Ref: user.Password.Ref}
	}
	return driver.Password{Name: "kafka-user-" + name}
}

func hasListener(spec api.Spec, security api.Security) bool {
	listeners := declared(spec).Listeners
	for _, listener := range listeners {
		if cmp.Or(listener.Security, api.SecurityMTLS) == security {
			return true
		}
	}
	return len(listeners) == 0 && security == api.SecurityMTLS
}

// principalOf returns what PrincipalRules make of a certificate's subject.
func principalOf(subject string) string {
	subject = strings.TrimPrefix(subject, principalPrefix)
	if name, ok := strings.CutPrefix(subject, "CN="); ok && name != "" && !strings.Contains(name, ",") {
		subject = name
	}
	return principalPrefix + subject
}

// principalsOf returns who a user is on the spec's listeners.
func principalsOf(spec api.Spec, name string, user api.User) []string {
	switch own := principalPrefix + name; {
	case user.Principal == "":
		return []string{own}
	case hasListener(spec, api.SecuritySCRAM):
		return slices.Compact([]string{principalOf(user.Principal), own})
	}
	return []string{principalOf(user.Principal)}
}

// reserved reports whether Drover or a node goes by a name, so that no user may.
func reserved(spec api.Spec, name string) bool {
	if name == "root" || name == wildcard || strings.HasPrefix(name, "drover-") || strings.HasPrefix(name, "drover ") {
		return true
	}
	for pool := range spec.Pools {
		if number, ok := strings.CutPrefix(name, pool+"-"); ok && digits.MatchString(number) {
			return true
		}
	}
	return false
}

var digits = regexp.MustCompile(`^[0-9]+$`)

func userResources(view *model.View, early model.Phase) []model.Resource {
	spec := view.Target.Spec
	users, scram := declared(spec).Users, hasListener(spec, api.SecuritySCRAM)
	var resources []model.Resource
	for _, name := range sortedKeys(users) {
		user, id := users[name], idOf(kindUser, name)
		owned, rules, reason := map[string]string{}, []string{}, count(len(user.Grants), "grant")
		for _, principal := range principalsOf(spec, name, user) {
			owned[principal] = ""
		}
		for _, entry := range wantedACLs(spec, name, user) {
			rules = append(rules, entry.String())
		}
		var password driver.Password
		if scram {
			owned[scramPart], password, reason = "", passwordOf(name, user), reason+" and a password"
		}
		digest := model.Digest([][]string{sortedKeys(owned), rules, {password.Ref, password.Name}})
		parts, phase := newLedger(view.State.Resources[id], owned), early
		if slices.Contains(parts.former(), scramPart) {
			phase = model.Between // The password serves until its listener has gone.
		}
		resources = append(resources, model.Resource{
			ID: id, Kind: kindUser, Digest: digest, Phase: phase, Parts: parts, Reason: reasonFor(view, id, digest, reason),
		})
	}
	return resources
}

func (c Catalog) observeUsers(ctx context.Context, view *model.View, found *findings) {
	spec := view.Target.Spec
	users := declared(spec).Users
	if len(users) == 0 {
		return
	}
	if hasListener(spec, api.SecuritySCRAM) {
		holders, err := c.readPasswordHolders(ctx)
		for name := range users {
			if err == nil && !holders[name] {
				found.drift[idOf(kindUser, name)] = "it has no password"
			}
		}
	}
	live, err := c.readACLs(ctx, nil)
	if err != nil {
		return
	}
	for name, user := range users {
		var present []acl
		for _, principal := range principalsOf(spec, name, user) {
			present = append(present, live[principal]...)
		}
		if how := aclDifference(present, wantedACLs(spec, name, user)); how != "" {
			found.drift[idOf(kindUser, name)] = how
		}
	}
}

func aclDifference(present, wanted []acl) string {
	if missing := without(wanted, present); len(missing) > 0 {
		return fmt.Sprintf("it lacks the ACL %q", missing[0])
	}
	if extra := without(present, wanted); len(extra) > 0 {
		return fmt.Sprintf("it has the undeclared ACL %q", extra[0])
	}
	return ""
}

func (c Catalog) ensureUser(ctx context.Context, view *model.View, name string, parts ledger) error {
	spec := view.Target.Spec
	user, ok := declared(spec).Users[name]
	if !ok {
		return api.Errorf(api.CodeInternal, "user %s is not declared", name)
	}
	if err := c.setACLs(ctx, name, principalsOf(spec, name, user), wantedACLs(spec, name, user)); err != nil {
		return err
	}
	if hasListener(spec, api.SecuritySCRAM) {
		if err := c.setPassword(ctx, name, passwordOf(name, user)); err != nil {
			return err
		}
	}
	return c.deleteUser(ctx, view, name, parts)
}

// deleteUser takes back what a user had and no longer has.
func (c Catalog) deleteUser(ctx context.Context, view *model.View, name string, parts ledger) error {
	former := map[string]bool{}
	for _, part := range parts.former() {
		former[part] = true
	}
	if former[scramPart] {
		if err := c.removePassword(ctx, name); err != nil {
			return err
		}
	}
	// A principal may have passed to another user, as when one is renamed.
	spec := view.Target.Spec
	for other, user := range declared(spec).Users {
		for _, principal := range principalsOf(spec, other, user) {
			delete(former, principal)
		}
	}
	delete(former, scramPart)
	return c.setACLs(ctx, name, slices.Sorted(maps.Keys(former)), nil)
}
