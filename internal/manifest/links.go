package manifest

import (
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/drover/drover/api"
)

// linkName reads a link that is only the name of its cluster.
func (d *decoder) linkName(e entry, path string, target reflect.Value) {
	if e.value.shape != shapeScalar || e.value.text == "" {
		d.failf(e.at, path, "a link is the name of a cluster, or {cluster: NAME, user: USER}")
		return
	}
	target.Set(reflect.ValueOf(api.Link{Cluster: e.value.text}))
}

// links checks what needs no knowledge of other manifests.
func (c *checker) links(manifest api.Manifest) {
	outline := OutlineOf(manifest)
	for name, spec := range inOrder(manifest.Clusters) {
		for key, link := range inOrder(spec.Links) {
			path := LinkPath(name, key)
			c.label(path, key, maxLabel)
			if !c.faulted.touches(path) {
				c.label(path, link.Cluster, maxLabel)
			}
		}
	}
	for _, problem := range CycleProblems(outline, manifest.Clusters) {
		c.rejectf(problem.Path, "%s", problem.Message)
	}
}

// cyclesAcross finds those that run through several manifests.
func (l *Loaded) cyclesAcross(faults *report) {
	if len(l.Manifests) < 2 || faults.err() != nil {
		return
	}
	outline := api.Outline{}
	for _, manifest := range l.Manifests {
		maps.Copy(outline, OutlineOf(manifest))
	}
	for _, manifest := range l.Manifests {
		for _, problem := range CycleProblems(outline, manifest.Clusters) {
			faults.add(l.Locate(manifest.Name, problem))
		}
	}
}

// LinkPath returns that of a cluster's link, from the manifest's top.
func LinkPath(cluster, link string) string { return join(join("clusters", cluster)+".links", link) }

// OutlineOf returns a manifest's.
func OutlineOf(manifest api.Manifest) api.Outline {
	outline := make(api.Outline, len(manifest.Clusters))
	for name, spec := range manifest.Clusters {
		outline[name] = spec.Producers()
	}
	return outline
}

// CycleProblems reports cycles in the outline, each at one link of one of the specs, until no
// cluster of theirs is on another.
func CycleProblems(outline api.Outline, specs map[string]api.Spec) []api.Problem {
	walk := cycleWalk{outline: outline, specs: specs, depth: map[string]int{}}
	for name, spec := range inOrder(specs) {
		if len(spec.Links) > 0 {
			walk.visit(name)
		}
	}
	return walk.problems
}

// A cycleWalk follows links depth first.
type cycleWalk struct {
	outline api.Outline
	specs   map[string]api.Spec
	trail   []string
	// depth holds a cluster's place on the trail from 1, and -1 once all its links were followed.
	depth    map[string]int
	problems []api.Problem
}

func (w *cycleWalk) visit(name string) {
	if depth := w.depth[name]; depth != 0 {
		if depth > 0 && len(w.problems) < maxFaults {
			w.report(w.trail[depth-1:])
		}
		return
	}
	w.trail = append(w.trail, name)
	w.depth[name] = len(w.trail)
	for _, producer := range w.outline[name] {
		w.visit(producer)
	}
	w.trail, w.depth[name] = w.trail[:len(w.trail)-1], -1
}

func (w *cycleWalk) report(cycle []string) {
	const shown = 8
	at := slices.IndexFunc(cycle, func(name string) bool { return len(w.specs[name].Links) > 0 })
	if at < 0 {
		return
	}
	round := slices.Concat(cycle[at:], cycle[:at+1])
	consumer, producer := round[0], round[1]
	if len(round) > shown {
		round = append(round[:shown-2], "...", consumer)
	}
	message := "the links form a cycle, so none of the clusters could be created first: " + strings.Join(round, " -> ") + "; remove one"
	if consumer == producer {
		message = "a cluster cannot link to itself; name another, or remove the link"
	}
	for key, link := range inOrder(w.specs[consumer].Links) {
		if link.Cluster == producer {
			w.problems = append(w.problems, api.Problem{Path: LinkPath(consumer, key), Message: message})
		}
	}
}
