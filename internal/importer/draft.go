package importer

import (
	"cmp"
	"maps"
	"strings"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/manifest"
	"github.com/drover/drover/internal/model"
)

// A draft is the manifest as it is being made.
type draft struct {
	options  manifest.Options
	manifest api.Manifest
	report   *report
	// origins are by path in the manifest.
	origins map[string]origin
}

// An origin is where part of the manifest came from.
type origin struct {
	from *field
	// withdraw, if set, takes it out again. The checks know what each kind refuses, so an
	// optional part is put in first and withdrawn if they object.
	withdraw func()
}

func newDraft(options manifest.Options) *draft {
	return &draft{
		options: options, report: newReport(), origins: map[string]origin{},
		manifest: api.Manifest{APIVersion: api.Version, Providers: map[string]api.Provider{}, Clusters: map[string]api.Spec{}},
	}
}

func (d *draft) trace(path string, from *field) { d.origins[path] = origin{from: from} }

// An entry is one value of a map, with its origin.
type entry struct {
	key, value string
	from       *field
}

func entriesOf(mapping *field) (entries []entry) {
	for _, pair := range mapping.pairs() {
		entries = append(entries, entry{pair.key(), pair.text(), pair})
	}
	return entries
}

// offer makes a map of entries that the manifest can do without. A later one overrides an earlier.
func (d *draft) offer(path string, entries []entry) map[string]string {
	if len(entries) == 0 {
		return nil
	}
	offered := map[string]string{}
	for _, e := range entries {
		at := path + "." + e.key
		if earlier, set := offered[e.key]; set && earlier != e.value {
			d.origins[at].from.note(Dropped, "the value at line %d overrides it", e.from.value.Fault("").Line)
		}
		offered[e.key] = e.value
		d.origins[at] = origin{e.from, func() { delete(offered, e.key) }}
	}
	return offered
}

// claimCluster returns a cluster's path in the manifest.
func (d *draft) claimCluster(name string, from *field) string {
	label := labelFor(name, from)
	path := "clusters." + label
	if first, taken := d.origins[path]; taken {
		from.refuse("the cluster %s is also at %s; import one of them, or rename one", label, placeOf(first.from))
	}
	d.trace(path, from)
	d.manifest.Name = cmp.Or(d.manifest.Name, label)
	return path
}

// version raises one that is too old, or unknown, to the oldest that is supported.
func (d *draft) version(kind, text string, from *field) string {
	oldest := d.options.Oldest(kind)
	floor, _ := model.ParseVersion(oldest)
	switch version, err := model.ParseVersion(strings.TrimPrefix(text, "v")); {
	case err != nil:
		from.change("it names no version, so the cluster gets %s %s, the oldest supported", kind, oldest)
	case version.Series().Compare(floor.Series()) < 0:
		from.change("%s %s is too old, and was raised to %s, the oldest supported", kind, version, oldest)
	default:
		return version.String()
	}
	return oldest
}

// check withdraws what the manifest's checks refuse, and reports what is left at its origin.
func (d *draft) check() {
	for withdrew := true; withdrew; {
		withdrew = false
		problems := manifest.Check(d.manifest, d.options)
		for _, problem := range problems {
			if path, found := d.originOf(problem.Path); !problem.Warning && found.withdraw != nil {
				found.withdraw()
				d.report.retract(found.from.value.Fault(""))
				found.from.note(Dropped, "%s", problem.Message)
				d.trace(path, found.from)
				withdrew = true
			}
		}
		if !withdrew {
			d.place(problems)
		}
	}
}

// tidy removes the nodes' own settings of which the checks have left nothing.
func (d *draft) tidy() {
	for _, spec := range d.manifest.Clusters {
		for _, pool := range spec.Pools {
			maps.DeleteFunc(pool.Nodes, func(_ string, own api.Tuning) bool { return len(own.Config) == 0 })
		}
	}
}

func (d *draft) place(problems []api.Problem) {
	for _, problem := range problems {
		_, found := d.originOf(problem.Path)
		fault := manifest.Fault{Path: problem.Path, Message: problem.Message}
		if found.from != nil {
			fault = found.from.value.Fault("as " + problem.Path + ": " + problem.Message)
		}
		if problem.Warning {
			d.report.note(Note{Fault: fault, Outcome: Warning})
		} else {
			d.report.refuse(fault)
		}
	}
}

// originOf returns that of a path, or of the nearest above it that has one.
func (d *draft) originOf(path string) (string, origin) {
	for {
		found, ok := d.origins[path]
		end := strings.LastIndexByte(path, '.')
		if ok || end < 0 {
			return path, found
		}
		path = path[:end]
	}
}
