package course

import (
	"regexp"
	"slices"
	"strings"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/fleet/window"
	"github.com/drover/drover/internal/model"
)

// A Selection matches clusters.
type Selection struct{ include, exclude []selector }

// A selector's expression is nil where anything will do.
type selector struct {
	api.Selector
	name, project, version, provider, zone *regexp.Regexp
}

// Select compiles a selection that has been checked, for a rollout of the given project.
func Select(selection api.Selection, project string) Selection {
	var s Selection
	for _, entry := range selection.Include {
		if entry.Project == "" {
			entry.Project = regexp.QuoteMeta(project)
		}
		s.include = append(s.include, compile(entry))
	}
	for _, entry := range selection.Exclude {
		s.exclude = append(s.exclude, compile(entry))
	}
	return s
}

// Wide reports whether a selection may reach beyond its rollout's own project.
func Wide(selection api.Selection, project string) bool {
	return slices.ContainsFunc(selection.Include, func(entry api.Selector) bool { return entry.Project != "" && entry.Project != project })
}

// leadingV finds a version that is written as a manifest may write it.
var leadingV = regexp.MustCompile(`^v[0-9]`)

func compile(entry api.Selector) selector {
	whole := func(expression string) *regexp.Regexp {
		if expression == "" {
			return nil
		}
		compiled := regexp.MustCompile(expression)
		compiled.Longest()
		return compiled
	}
	if leadingV.MatchString(entry.Version) {
		entry.Version = entry.Version[1:]
	}
	return selector{entry, whole(entry.Name), whole(entry.Project), whole(entry.Version), whole(entry.Provider), whole(entry.Zone)}
}

// fits reports whether the expression matches all of any of the texts.
func fits(expression *regexp.Regexp, texts ...string) bool {
	return expression == nil || slices.ContainsFunc(texts, func(text string) bool {
		at := expression.FindStringIndex(text)
		return at != nil && at[0] == 0 && at[1] == len(text)
	})
}

// Reaches reports whether any cluster of the project could match.
func (s Selection) Reaches(project string) bool {
	return slices.ContainsFunc(s.include, func(entry selector) bool { return fits(entry.project, project) })
}

// Matches reports whether the cluster is selected.
func (s Selection) Matches(cluster *model.Cluster) bool {
	matches := func(entry selector) bool { return entry.matches(cluster) }
	return slices.ContainsFunc(s.include, matches) && !slices.ContainsFunc(s.exclude, matches)
}

func (s selector) matches(cluster *model.Cluster) bool {
	target, spec := &cluster.Target, &cluster.Target.Spec
	var providers, zones []string
	for _, node := range target.Nodes {
		providers, zones = append(providers, node.Provider, target.Providers[node.Provider].Kind), append(zones, node.Zone)
	}
	minor := spec.Version[:max(strings.LastIndexByte(spec.Version, '.'), 0)]
	return (s.Kind == "" || s.Kind == spec.Kind) && window.HasLabels(spec.Labels, s.Labels) &&
		fits(s.name, cluster.Name) && fits(s.project, cluster.Project) && fits(s.version, spec.Version, minor) &&
		fits(s.provider, providers...) && fits(s.zone, zones...)
}
