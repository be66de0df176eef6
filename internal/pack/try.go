package pack

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/drover/drover/internal/model"
)

// Port renders one of a role's ports.
func (r *Role) Port(name string, scope *Scope) (int, error) {
	text, err := r.Ports.ByName[name].Render(scope)
	if err != nil {
		return 0, err
	}
	port, err := strconv.ParseUint(strings.TrimSpace(text), 10, 16)
	if err != nil {
		return 0, r.Ports.ByName[name].refuse("the port %s is not a number from 0 to 65535", name)
	}
	return int(port), nil
}

// Word renders a word of a command line, which everyone on a machine can read.
func (t *Template) Word(scope *Scope) (string, error) {
	word, err := t.Render(scope)
	if strings.Contains(word, markPrefix) {
		return "", t.refuse("would put a secret on a command line; put it in a file, or in env")
	}
	return word, err
}

// StandIn returns a scope that holds no real node, but has all that the package's templates name.
func (p *Package) StandIn(peers int) *Scope {
	scope := &Scope{Cluster: "cluster", Version: p.Software.Versions[0], Roles: map[string][]Node{}, Links: map[string]Link{}, Ports: map[string]int{}}
	for i := 1; i <= peers; i++ {
		scope.Peers = append(scope.Peers, Node{Name: fmt.Sprintf("node-%d", i), Pool: "node", Address: fmt.Sprintf("192.0.2.%d", i), ID: i, Joined: true})
	}
	scope.Node, scope.Leader = scope.Peers[0], scope.Peers[0]
	scope.Leaders = map[string]Node{}
	for _, name := range p.Roles.Names {
		scope.Roles[name], scope.Leaders[name] = scope.Peers, scope.Leader
	}
	for name := range p.Links {
		scope.Links[name] = p.StandInLink(name)
	}
	values := p.Settings.Resolve()
	for name, setting := range p.Settings.Properties {
		if _, set := values[name]; setting.Secret {
			values[name] = SecretMark(name)
		} else if !set && slices.Contains(p.Settings.Required, name) {
			values[name] = "1"
		}
	}
	scope.Settings, scope.Extra = p.Settings.Typed(values)
	return scope
}

// StandInLink takes the place of a cluster that has yet to serve.
func (p *Package) StandInLink(name string) Link {
	link := Link{Cluster: name, Kind: p.Links[name].Kind, Endpoints: map[string][]string{}, Folder: model.LinkFolder(name)}
	for _, t := range p.templates {
		for _, use := range t.uses {
			if at := slices.Index(use.fields, "Endpoints"); at >= 0 && at+1 < len(use.fields) {
				link.Endpoints[use.fields[at+1]] = []string{name + ".invalid:1"}
			}
		}
	}
	return link
}

// tryTemplates finds the faults that show only when a template runs.
func (r *reader) tryTemplates() {
	p := r.pkg
	p.templates = r.templates
	for _, t := range p.templates {
		r.checkUses(t)
	}
	// One peer is what a template sees when Drover asks whether its change needs a restart.
	for _, peers := range []int{1, defaultCount} {
		scope := p.StandIn(peers)
		for _, role := range p.Roles.All {
			if len(r.problems) == 0 {
				clear(scope.Ports)
				r.tryRole(role, scope)
			}
		}
	}
	scope := p.StandIn(1)
	scope.Endpoints = map[string][]string{}
	for name := range p.Endpoints {
		scope.Endpoints[name] = []string{"192.0.2.1:1"}
	}
	for _, name := range sortedKeys(p.Env) {
		r.note(p.Env[name].Render(scope))
	}
}

func (r *reader) note(_ string, err error) {
	if problems, ok := errors.AsType[Problems](err); ok {
		r.problems = append(r.problems, problems...)
	}
}

func (r *reader) tryRole(role *Role, scope *Scope) {
	for _, name := range role.Ports.Names {
		port, err := role.Port(name, scope)
		scope.Ports[name] = port
		r.note("", err)
	}
	for _, word := range role.Run.Words {
		r.note(word.Word(scope))
	}
	templates := slices.Collect(maps.Values(role.Env))
	for _, file := range role.Files {
		templates = append(templates, file.Text)
	}
	for _, probe := range []*Probe{role.Probes.Ready, role.Probes.Health, role.Probes.Leader, role.Probes.Version} {
		if probe != nil && probe.Send != nil {
			templates = append(templates, probe.Send)
		}
	}
	for _, t := range templates {
		r.note(t.Render(scope))
	}
}

// checkUses refuses the names that are not declared, even in a branch that the defaults do not take.
func (r *reader) checkUses(t *Template) {
	p := r.pkg
	declared := map[string][]string{"Settings": sortedKeys(p.Settings.Properties), "Links": sortedKeys(p.Links), "Roles": p.Roles.Names, "Leaders": p.Roles.Names, "Ports": nil}
	for _, role := range p.Roles.All {
		declared["Ports"] = append(declared["Ports"], role.Ports.Names...)
	}
	if len(p.Links) == 0 {
		declared["Endpoints"] = sortedKeys(p.Endpoints) // Within a link, the same word means the link's.
	}
	for _, use := range t.uses {
		if names, known := declared[use.fields[0]]; known && len(use.fields) > 1 && !slices.Contains(names, use.fields[1]) {
			line := 1 + strings.Count(t.text[:use.offset], "\n")
			r.problems = append(r.problems, t.at(line, fmt.Sprintf(".%s has no %q; %s", use.fields[0], use.fields[1], model.Suggest(use.fields[1], names))))
		}
	}
}
