package manifest

import (
	"fmt"
	"iter"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/drover/drover/api"
)

// Check makes the checks of Load on a manifest that came by another way. The problems include
// warnings, and their paths start at the manifest's top.
func Check(manifest api.Manifest, options Options) []api.Problem {
	var problems []api.Problem
	failures := 0
	newChecker(options).run(manifest, &pathSet{}, func(problem api.Problem) bool {
		problems = append(problems, problem)
		if !problem.Warning {
			failures++
		}
		return failures < maxFaults
	})
	return problems
}

// A checker finds the values in manifests that have the right shape and are still wrong.
type checker struct {
	options Options
	catalog catalog
	// timeZones remembers which names exist, as each look-up reads a file.
	timeZones map[string]bool
	// badZones counts the faults in them, of which only the first get a suggestion.
	badZones int

	// These belong to the manifest being checked.
	providers map[string]api.Provider
	// hostsUsed counts, by provider, the nodes of the pools checked so far.
	hostsUsed map[string]int
	faulted   *pathSet
	yield     func(api.Problem) bool
	stopped   bool
}

func newChecker(options Options) *checker {
	return &checker{options: options, catalog: catalog{}, timeZones: map[string]bool{}}
}

// run yields the problems outside the paths that are already at fault, until yield says to stop.
func (c *checker) run(manifest api.Manifest, faulted *pathSet, yield func(api.Problem) bool) {
	c.providers, c.faulted, c.yield = manifest.Providers, faulted, yield
	c.hostsUsed = map[string]int{}
	if manifest.APIVersion != api.Version {
		c.failf("apiVersion", "%s", wrongAPIVersion(manifest.APIVersion))
	}
	c.label("name", manifest.Name, maxLabel)
	if manifest.Clusters == nil {
		c.failf("clusters", "%s", noClusters)
	}
	if len(manifest.Clusters) > api.MaxClusters {
		c.failf("clusters", "%s", tooManyClusters(len(manifest.Clusters)))
		return
	}
	for name, provider := range inOrder(manifest.Providers) {
		c.provider(join("providers", name), name, provider)
	}
	for name, spec := range inOrder(manifest.Clusters) {
		if c.stopped {
			return
		}
		c.label(join("clusters", name), name, maxLabel)
		c.cluster(join("clusters", name), spec)
	}
	c.dnsNames(manifest)
	c.links(manifest)
}

func (c *checker) report(problem api.Problem) {
	if !c.stopped {
		c.stopped = !c.yield(problem)
	}
}

// failf reports a value, and so stands for any further problem in it.
func (c *checker) failf(path, format string, args ...any) {
	if !c.stopped && !c.faulted.covers(path) {
		c.faulted.add(path)
		c.report(api.Problem{Path: path, Message: printable(fmt.Sprintf(format, args...))})
	}
}

// rejectf reports a name or a total, which leaves what is under its path to be checked.
func (c *checker) rejectf(path, format string, args ...any) {
	if !c.stopped && !c.faulted.covers(path) {
		c.report(api.Problem{Path: path, Message: printable(fmt.Sprintf(format, args...))})
	}
}

func (c *checker) label(path, name string, longest int) {
	if problem := labelProblem(name, longest); problem != "" {
		c.rejectf(path, "%s", problem)
	}
}

func (c *checker) oneOf(path, what, value string, choices []string) {
	if !slices.Contains(choices, value) {
		c.failf(path, "unknown %s %q; %s", what, clip(value), suggest(value, choices))
	}
}

func (c *checker) lacking(path, what, kind string, built []string) {
	c.failf(path, "this release does not have the %s %s; it has %s", what, kind, strings.Join(built, ", "))
}

func (c *checker) cluster(path string, spec api.Spec) {
	if c.options.lacksKind(spec.Kind) {
		c.lacking(path+".kind", "cluster kind", spec.Kind, c.options.kinds())
		return
	}
	rules, known := c.options.Kinds[spec.Kind]
	if !known {
		c.oneOf(path+".kind", "kind", spec.Kind, c.options.kinds())
	}
	c.values(path, reflect.ValueOf(&spec))
	c.spec(path, spec)
	c.packageRef(path+".package", spec)
	c.backups(path+".backups", spec)
	if known {
		c.kubernetesFields(path, spec)
	}
	fits := c.pools(path+".pools", spec.Pools)
	c.reach(path, spec)
	c.firewall(path, spec)
	c.mesh(path, spec)
	if !fits || !known || c.faulted.touches(path+".package") {
		return
	}
	spec, _ = withCounts(spec, api.Pool.FirstCount)
	_, problems := rules.Complete(spec)
	if !slices.ContainsFunc(problems, func(problem api.Problem) bool { return !problem.Warning }) {
		c.extremes(path, rules, spec)
	}
	for _, problem := range problems {
		problem.Path = printable(strings.TrimSuffix(path+"."+problem.Path, "."))
		if !c.faulted.touches(problem.Path) {
			c.report(problem)
		}
	}
}

// values makes the checks that follow from a value's type, wherever it is.
func (c *checker) values(path string, root reflect.Value) {
	c.catalog.walk(root, path, func(path string, value reflect.Value) {
		var err error
		switch t := value.Type(); {
		case is[api.Duration](t):
			_, err = api.Duration(clip(value.String())).Parse()
		case is[api.Share](t):
			_, err = api.Share(clip(value.String())).Of(1)
		case is[api.Secret](t):
			c.secret(path, asSecret(value))
		case t.Kind() == reflect.Pointer && value.IsNil():
			c.failf(path, "has no value; give one or remove it")
		case t.Kind() == reflect.String && strings.ContainsRune(value.String(), 0):
			c.failf(path, "holds a NUL character, which no program can be given; remove it")
		}
		if err != nil {
			c.failf(path, "%v", err)
		}
	})
}

// secret quotes nothing, since a usual slip is to put the value where its name belongs.
func (c *checker) secret(path string, secret *api.Secret) {
	given := secret.Value != nil || secret.Ref != ""
	switch {
	case c.faulted.touches(path):
	case secret.File != "" && secret.Env != "":
		c.failf(path, "has both file and env; keep one")
	case secret.File == "" && secret.Env == "" && !given:
		c.failf(path, "needs {file: PATH} or {env: NAME}")
	case secret.Env != "" && !variableForm.MatchString(secret.Env):
		c.failf(path+".env", "is not the name of a variable; write the name alone, such as CA_KEY, with no $")
	case strings.Contains(secret.File, "\n") || strings.Contains(secret.File, "-----BEGIN"):
		c.failf(path+".file", "must name a file, not hold its content")
	}
}

// inOrder ranges over a map by its sorted keys.
func inOrder[V any](mapping map[string]V) iter.Seq2[string, V] {
	return func(yield func(string, V) bool) {
		if len(mapping) == 0 {
			return
		}
		for _, key := range slices.Sorted(maps.Keys(mapping)) {
			if !yield(key, mapping[key]) {
				return
			}
		}
	}
}
