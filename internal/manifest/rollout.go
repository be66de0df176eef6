package manifest

import (
	"errors"
	"io"
	"reflect"
	"strings"

	"github.com/drover/drover/api"
)

// A Sheet is a file of one document that is no manifest.
type Sheet struct{ outline *node }

// Locate places a problem on its field's line, or on the nearest one above it that the file has.
func (s Sheet) Locate(problem api.Problem) Fault {
	return s.outline.locate(problem.Path).fault(problem.Path, problem.Message)
}

// readSheet returns a file's only document, and a decoder for it.
func readSheet(path string, stdin io.Reader, what string, options Options) (*node, *decoder, error) {
	files, err := readFiles(path, stdin)
	if err != nil {
		return nil, nil, err
	}
	d := &decoder{options: options, catalog: catalog{}, faults: &report{}, faulted: &pathSet{}, providers: &node{}}
	documents, err := parse(files, d.faults)
	for i, fault := range d.faults.faults {
		d.faults.faults[i].Message = strings.Replace(fault.Message, "holds no manifest", "holds no "+what, 1)
	}
	switch {
	case err != nil:
		return nil, nil, asFaults(err)
	case len(documents) > 1:
		d.faults.addf(documents[1].at, "", "is a second document, and a %s is one; give each a file of its own", what)
	case len(documents) == 1 && documents[0].shape == shapeMap:
		if _, isManifest := documents[0].find("clusters"); !isManifest {
			return documents[0], d, nil
		}
		d.faults.addf(documents[0].at, "", "is a manifest, and not a %s; a manifest goes to drover apply", what)
	case len(documents) == 1 && documents[0].shape != shapeFaulty:
		d.faults.addf(documents[0].at, "", "expected a %s, found %s; one starts with apiVersion: %s", what, documents[0].shape, api.Version)
	}
	return nil, nil, d.faults.sorted()
}

// fill decodes a document but for its extensions, and for what is in a change, which has no one type.
func (d *decoder) fill(document *node, target reflect.Value) {
	rest := &node{shape: shapeMap, at: document.at}
	for _, e := range document.entries {
		if e.key == "change" {
			e.value = &node{shape: shapeMap}
		}
		if !strings.HasPrefix(e.key, extensionPrefix) {
			rest.add(e)
		}
	}
	d.decode(entry{at: document.at, value: rest}, "", target)
}

// checker returns one that reports to the decoder's faults, and passes over what is at fault already.
func (d *decoder) checker(document *node) *checker {
	c := newChecker(d.options)
	c.faulted, c.yield = d.faulted, func(problem api.Problem) bool {
		d.faults.add(Sheet{document}.Locate(problem))
		return !d.faults.full()
	}
	return c
}

// LoadRollout reads and checks a rollout's file, or stdin for "-", with the values of its secrets.
// Bad input gives Faults.
func LoadRollout(path string, stdin io.Reader, options Options, lookupEnv func(string) (string, bool)) (api.RolloutSpec, Sheet, error) {
	var spec api.RolloutSpec
	document, d, err := readSheet(path, stdin, "rollout", options)
	if err != nil {
		return spec, Sheet{}, err
	}
	var patch Patch
	d.fill(document, reflect.ValueOf(&spec).Elem())
	if e, present := document.find("change"); present {
		spec.Change, patch = d.amendment(e)
	}
	c := d.checker(document)
	c.rollout(spec, patch)
	reader := secretReader{lookupEnv: lookupEnv, files: map[string][]byte{}}
	for path, secret := range inOrder(RolloutSecrets(spec, patch)) {
		if d.faulted.touches(path) {
			continue
		}
		if secret.File != "" {
			secret.Value, err = reader.file(secret.File)
		} else {
			secret.Value, err = reader.variable(secret.Env)
		}
		if err != nil {
			c.failf(path, "%v", err)
		}
	}
	if spec.Change == nil {
		spec.Change = patch.Amendment()
	}
	return spec, Sheet{document}, d.faults.err()
}

// amendment reads a change, which is either a task or a patch.
func (d *decoder) amendment(e entry) (api.Amendment, Patch) {
	const path = "change"
	if e.value.shape == shapeFaulty || !d.expect(e, path, shapeMap, "; write the fields to set, as in {version: 3.7.4}, or {task: restart}") {
		d.faulted.add(path)
		return nil, Patch{}
	}
	if task, isTask := e.value.find("task"); isTask {
		if len(e.value.entries) > 1 {
			d.failf(task.at, path+".task", "%s", taskOrPatch)
		}
		return api.Amendment{"task": encode(task.value.text)}, Patch{}
	}
	p := patcher{decoder: *d}
	p.read(e, path, nil, reflect.TypeFor[api.Spec]())
	return nil, Patch{p.edits}
}

// RolloutSecrets returns those of a rollout and of its patch, by path. Changing one changes them.
func RolloutSecrets(spec api.RolloutSpec, patch Patch) map[string]*api.Secret {
	found := map[string]*api.Secret{}
	for path, secret := range patch.Secrets() {
		found["change."+path] = secret
	}
	for i, hook := range spec.Notify {
		if hook.Secret != nil {
			found[indexed("notify", i)+".secret"] = hook.Secret
		}
	}
	for i, wave := range spec.Waves {
		if wave.Gate != nil && wave.Gate.Token != nil {
			found[indexed("waves", i)+".gate.token"] = wave.Gate.Token
		}
	}
	return found
}

// LoadCalendar reads and checks a file of default windows and blackouts. Bad input gives Faults.
func LoadCalendar(path string, stdin io.Reader) (api.Calendar, error) {
	var calendar api.Calendar
	document, d, err := readSheet(path, stdin, "calendar", Options{})
	if err != nil {
		return calendar, err
	}
	d.fill(document, reflect.ValueOf(&calendar).Elem())
	d.checker(document).calendar(calendar)
	return calendar, d.faults.err()
}

func asFaults(err error) error {
	if limit, ok := errors.AsType[overLimit](err); ok {
		return Faults{limit.Fault}
	}
	return err
}
