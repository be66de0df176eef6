package pack

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

const (
	lower   = "abcdefghijklmnopqrstuvwxyz"
	letters = lower + "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
	digits  = "0123456789"
)

func madeOf(text, alphabet string) bool { return text != "" && strings.Trim(text, alphabet) == "" }

// check looks at all that decoding could not, and fills in defaults.
func (r *reader) check() {
	p := r.pkg
	if p.APIVersion != api.Version {
		r.failf("apiVersion", "must be %s", api.Version)
	}
	r.label("name", p.Name)
	r.fullVersion("version", p.Version)
	r.software()
	for name, artifact := range p.Artifacts.All {
		r.artifact("artifacts."+name, name, artifact)
	}
	r.settings()
	for name := range p.Links {
		r.label("links."+name, name)
	}
	if len(p.Roles.Names) == 0 {
		r.failf("roles", "is required; a role says which process to run")
		return
	}
	for name, role := range p.Roles.All {
		r.role("roles."+name, name, role)
	}
	r.backups()
	for _, name := range sortedKeys(p.Endpoints) {
		p.Endpoints[name] = r.endpoint("endpoints."+name, name, p.Endpoints[name])
	}
	r.variables("env", p.Env)
	for _, name := range sortedKeys(p.Actions) {
		p.Actions[name] = r.action("actions."+name, name, p.Actions[name])
	}
}

func (r *reader) label(path, name string) {
	const longest = 40
	switch {
	case name == "":
		r.failf(path, "is required")
	case !madeOf(name, lower+digits+"-") || !madeOf(name[:1], lower) || strings.HasSuffix(name, "-") || len(name) > longest:
		r.failf(path, "%q is not a name; use up to %d lower-case letters, digits and dashes, beginning with a letter", name, longest)
	}
}

func (r *reader) fullVersion(path, text string) {
	if version, err := model.ParseVersion(text); err != nil || version.Patch < 0 || version.String() != text {
		r.failf(path, "%q is not a version; write MAJOR.MINOR.PATCH, such as 1.0.0", text)
	}
}

func oneOf[T ~string](r *reader, path string, value T, choices ...T) {
	if value == "" || slices.Contains(choices, value) {
		return
	}
	names := make([]string, len(choices))
	for i, choice := range choices {
		names[i] = string(choice)
	}
	r.failf(path, "%q is not known here; %s", value, model.Suggest(string(value), names))
}

func (r *reader) limit(path string, span api.Duration, longest time.Duration) {
	if parsed, err := span.Parse(); err == nil && (parsed == 0 || parsed > longest) {
		r.failf(path, "must be more than zero and at most %s", longest)
	}
}

func (r *reader) software() {
	software := &r.pkg.Software
	for i, version := range software.Versions {
		r.fullVersion("software.versions."+strconv.Itoa(i), version)
	}
	if len(software.Versions) == 0 {
		r.failf("software.versions", "is required; list the versions that the package can run, such as [1.0.0]")
	}
	for i, path := range software.Upgrades {
		for field, text := range map[string]string{"from": path.From, "to": path.To} {
			if _, err := model.ParseVersion(text); err != nil {
				r.failf("software.upgrades."+strconv.Itoa(i)+"."+field, "%v", err)
			}
		}
	}
}

func (r *reader) settings() {
	schema, spelled := r.pkg.Settings, map[string]string{}
	oneOf(r, "settings.type", schema.Type, "object")
	for _, name := range sortedKeys(schema.Properties) {
		path, setting := "settings.properties."+name, schema.Properties[name]
		oneOf(r, path+".type", setting.Type, String, Integer, Number, Boolean)
		oneOf(r, path+".change", setting.Change, ChangeRestart, ChangeReload, ChangeNever)
		switch other := spelled[Variable(name)]; {
		case !isSettingName(name):
			r.failf(path, "the name of a setting has only letters, digits, dots, dashes and underscores")
		case other != "":
			r.failf(path, "would reach hooks in the same variable as %s; rename one", other)
		case setting.Secret && (setting.Default != nil || len(setting.Enum) > 0 || setting.Type != "" && setting.Type != String):
			r.failf(path, "a secret is a string with no default and no enum; Drover generates one that is not given")
		case setting.Default != nil:
			if err := setting.Check(*setting.Default); err != nil {
				r.failf(path+".default", "%v", err)
			}
		}
		spelled[Variable(name)] = name
	}
	for i, name := range schema.Required {
		oneOf(r, "settings.required."+strconv.Itoa(i), name, sortedKeys(schema.Properties)...)
	}
}

func (r *reader) variables(path string, env map[string]*Template) {
	for name := range env {
		if !madeOf(name, letters+digits+"_") || madeOf(name[:1], digits) {
			r.failf(path+"."+name, "is not the name of an environment variable")
		}
	}
}

func (r *reader) backups() {
	p := r.pkg
	backs, restores := p.RoleWith(Backup), p.RoleWith(Restore)
	for name, role := range p.Roles.All {
		if role.Hooks[Backup] != nil && name != backs {
			r.failf("roles."+name+".hooks.backup", "the role %s has one already, and a backup is one file", backs)
		}
	}
	if backs != "" && restores == "" {
		r.failf("roles."+backs+".hooks.backup", "needs a restore hook, or its backups could not be used")
	}
}

// roleNamed fills in the first role for none. It returns nil for one that does not exist.
func (r *reader) roleNamed(path string, name *string) *Role {
	if *name == "" {
		*name = r.pkg.Roles.Names[0]
	}
	oneOf(r, path, *name, r.pkg.Roles.Names...)
	return r.pkg.Roles.ByName[*name]
}

func (r *reader) endpoint(path, name string, endpoint Endpoint) Endpoint {
	r.label(path, name)
	if endpoint.Port == "" {
		endpoint.Port = name
	}
	if endpoint.Scheme != "" && !madeOf(endpoint.Scheme, lower+digits+"+.-") {
		r.failf(path+".scheme", "%q is not a scheme, such as https", endpoint.Scheme)
	}
	if role := r.roleNamed(path+".role", &endpoint.Role); role != nil {
		oneOf(r, path+".port", endpoint.Port, role.Ports.Names...)
		if endpoint.Leader && role.Probes.Leader == nil {
			r.failf(path+".leader", "needs a leader probe in the role %s", endpoint.Role)
		}
	}
	return endpoint
}

func (r *reader) action(path, name string, action Action) Action {
	r.label(path, name)
	if role := r.roleNamed(path+".role", &action.Role); role != nil {
		r.script(path, role, &action.Hook, OnOne, OnLeader, OnAll)
	}
	for param := range action.Params {
		r.label(path+".params."+param, param)
	}
	return action
}
