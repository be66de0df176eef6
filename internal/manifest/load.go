// Package manifest reads, checks and writes manifests.
package manifest

import (
	"errors"
	"io"
	"slices"

	"github.com/drover/drover/api"
)

// Loaded is what a path held.
type Loaded struct {
	// Manifests are in the order in which their names first appear. Their specs are as written,
	// with no defaults filled in, but for paths being absolute and versions having no v.
	Manifests []api.Manifest
	Warnings  []Fault

	// outlines, by manifest, find a path in whichever document holds it.
	outlines map[string]*node
}

// Load reads a file, the manifests in a folder, or stdin for "-", and checks them without the
// network and without reading secrets. Bad input gives Faults.
func Load(path string, stdin io.Reader, options Options) (*Loaded, error) {
	files, err := readFiles(path, stdin)
	if err != nil {
		return nil, err
	}
	return loadFiles(files, options)
}

func loadFiles(files []*file, options Options) (*Loaded, error) {
	var faults, warnings report
	documents, err := parse(files, &faults)
	var drafts []*draft
	if err == nil {
		drafts, err = assemble(documents, options, &faults)
	}
	if limit, ok := errors.AsType[overLimit](err); ok {
		return nil, Faults{limit.Fault}
	} else if err != nil {
		return nil, err
	}

	loaded := &Loaded{outlines: map[string]*node{}}
	checks := newChecker(options)
	for _, draft := range drafts {
		draft.readPackages(options, &faults, &warnings)
		checks.run(draft.manifest, &draft.faulted, func(problem api.Problem) bool {
			to := &faults
			if problem.Warning {
				to = &warnings
			}
			to.add(draft.outline.locate(problem.Path).fault(problem.Path, problem.Message))
			return !faults.full()
		})
		loaded.Manifests = append(loaded.Manifests, draft.manifest)
		loaded.outlines[draft.manifest.Name] = draft.outline
	}
	loaded.cyclesAcross(&faults)
	if err := faults.err(); err != nil {
		return nil, err
	}
	loaded.Warnings = warnings.sorted()
	return loaded, nil
}

// Locate places a problem of the named manifest on its field's line, or on the nearest one above
// it that the files have. The problem's path starts at the manifest's top, as in clusters.coord.version.
func (l *Loaded) Locate(manifest string, problem api.Problem) Fault {
	outline, ok := l.outlines[manifest]
	if !ok {
		return Fault{Path: problem.Path, Message: problem.Message}
	}
	fault := outline.locate(problem.Path).fault(problem.Path, "")
	fault.Message = problem.Message
	return fault
}

// parse returns the documents that are not empty.
func parse(files []*file, faults *report) ([]*node, error) {
	var all []*node
	b := &builder{faults: faults}
	for _, f := range files {
		documents, complete, err := parseFile(b, f)
		if err != nil {
			return nil, err
		}
		if len(documents) == 0 && complete {
			faults.addf(place{f, 1, 1}, "", "holds no manifest; one starts with apiVersion: %s", api.Version)
		}
		all = append(all, documents...)
	}
	return all, nil
}

// parseFile also reports whether it could read to the file's end.
func parseFile(b *builder, f *file) (documents []*node, complete bool, err error) {
	text, complete := f.text(b.faults)
	if !complete {
		return nil, false, nil
	}
	f.data = nil
	switch err = screen(f, text); {
	case err != nil:
	case isJSON(text):
		documents, err = readJSON(b, f, text)
	default:
		documents, complete, err = readYAML(b, f, text)
	}
	return slices.DeleteFunc(documents, func(n *node) bool { return n.shape == shapeNull }), complete, err
}
