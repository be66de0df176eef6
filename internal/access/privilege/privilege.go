// Package privilege says whether a caller may use what is the server's own: its computer, its
// files, its place in the network and its credentials.
package privilege

import (
	"context"
	"net/http"
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/caller"
	"github.com/drover/drover/internal/store"
)

// A Set is what one caller may use. Each check returns nil, or an *api.Error with
// api.CodeForbidden that says what an admin would type to allow it. None contacts anything.
type Set struct {
	// remote is set for anyone who calls through a server.
	all, remote bool
	// confined is set for an admin who is held to the allowances.
	confined bool
	project  string
	allowed  api.Allowances
}

// Of returns that of the context's caller in the context's project: everything for an admin or
// Drover itself, and otherwise what the project is allowed.
func Of(ctx context.Context, db store.Reader) (Set, error) {
	who := caller.Of(ctx)
	if who.Can(api.RoleAdmin) && !who.Confined {
		return Set{all: true, remote: who.Role != ""}, nil
	}
	project, err := db.Project(ctx, caller.Project(ctx))
	return Set{remote: true, confined: who.Confined, project: project.Name, allowed: project.Allow}, err
}

// All reports whether nothing is withheld.
func (s Set) All() bool { return s.all }

// OwnProviders are the kinds of provider that run programs on the server's computer.
func OwnProviders() []string { return []string{api.LocalProvider, api.SandboxProvider, "exec"} }

// Provider checks a kind of provider.
func (s Set) Provider(kind string) error {
	return s.unless(!slices.Contains(OwnProviders(), kind) || slices.Contains(s.allowed.Providers, kind),
		"use the "+kind+" provider, which runs on the server", "--allow-provider "+kind)
}

// Path checks a file or folder on the server, by its name alone: an admin who allows a folder
// vouches for the links in it.
func (s Set) Path(path string) error {
	// Cleaning would hide a step back out of a link.
	plain := filepath.IsAbs(path) && !slices.Contains(strings.Split(path, "/"), "..")
	within := func(folder string) bool {
		return strings.HasPrefix(filepath.Clean(path)+"/", strings.TrimSuffix(filepath.Clean(folder), "/")+"/")
	}
	if !plain && !s.all {
		return api.Errorf(api.CodeForbidden, "only an admin may name a path that is relative or has ..").WithRemedy("Write the whole path on the server.")
	}
	return s.unless(slices.ContainsFunc(s.allowed.Paths, within), "name a path on the server", "--allow-path "+pasteable(path, "FOLDER"))
}

// Address checks each HOST:PORT that the server would call, and refuses them together.
func (s Set) Address(addresses ...string) error {
	const mostShown = 20
	var refused, patterns []string
	for _, address := range addresses {
		if s.all || matchesAny(s.allowed.Addresses, address) || slices.Contains(refused, address) {
			continue
		}
		if len(refused) == mostShown {
			return s.unless(false, "have the server call "+refused[0]+" and many more", "--allow-address NETWORK")
		}
		refused, patterns = append(refused, address), append(patterns, patternOf(address))
	}
	return s.unless(refused == nil, "have the server call "+strings.Join(refused, ", "), "--allow-address "+strings.Join(patterns, ","))
}

// URL checks one that the server would call. Call it with NoRedirects.
func (s Set) URL(text string) error { return s.Address(addressOf(text)) }

// Source checks the URL of software, which the server would download and run to check its version.
func (s Set) Source(text string) error {
	address := addressOf(text)
	return s.unless(matchesAny(s.allowed.Sources, address), "have the server fetch and run software from "+address, "--allow-source "+patternOf(address))
}

// SSH checks the use of the server's ssh-agent, keys and SSH settings.
func (s Set) SSH() error {
	return s.unless(s.allowed.SSH, "use the server's own ssh-agent and SSH settings", "--allow-ssh")
}

// Cloud checks the use of the server's cloud credentials.
func (s Set) Cloud() error {
	return s.unless(s.allowed.Cloud, "use the server's own cloud credentials", "--allow-cloud")
}

func (s Set) unless(allowed bool, act, flag string) error {
	if s.all || allowed {
		return nil
	}
	admin := "an admin"
	if s.confined {
		admin += " of all projects"
	}
	return api.Errorf(api.CodeForbidden, "only %s may %s", admin, act).
		WithRemedy("An admin can allow it: drover project change %s %s", s.project, flag)
}

// NoRedirects is an http.Client's CheckRedirect, which keeps it to the URL that was checked.
func NoRedirects(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }

// addressOf returns a URL's HOST:PORT, and so none of its credentials.
func addressOf(text string) string {
	parsed, err := url.Parse(text)
	switch {
	case err != nil || parsed.Host == "":
		return "a malformed URL"
	case parsed.Port() != "":
		return parsed.Host
	case parsed.Scheme == "https":
		return strings.TrimSuffix(parsed.Host, ":") + ":443"
	}
	return strings.TrimSuffix(parsed.Host, ":") + ":80"
}
