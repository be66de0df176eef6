package console

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/manifest"
	"github.com/drover/drover/internal/model"
)

// An editor holds a manifest's text, and all that is known of it.
type editor struct {
	Text      string
	Overwrite bool
	// Editing names the manifest whose live specs the text began as. Alone is set if that is a cluster with no owner.
	Editing string
	Alone   bool
	Faults  []fault
	// Unlisted counts the faults beyond those.
	Unlisted int
	Secrets  []secretField
	// Sealed carries the values of secrets from one form to the next, encrypted.
	Sealed string
	review
	given map[string]string
}

// A fault is shown with the line that it is on.
type fault struct {
	manifest.Fault
	Source  string
	Warning bool
}

// A secretField asks for a value that the command line would read from a file or a variable.
type secretField struct {
	Path, Origin         string
	Long, Stored, Filled bool
}

// FaultLines lists the lines that the editor marks.
func (e *editor) FaultLines() string {
	var lines []string
	for _, f := range e.Faults {
		if !f.Warning {
			lines = append(lines, strconv.Itoa(f.Line))
		}
	}
	return strings.Join(lines, " ")
}

func (e *editor) page() page {
	title := "Change"
	if e.Editing != "" {
		title = "Edit " + e.Editing
	}
	return page{view: "change", Title: title, Section: "change", Data: e, status: statusOf(e.Refusal)}
}

func (v *visit) openEditor() (page, error) {
	name := v.field("cluster")
	if name == "" {
		return new(editor).page(), nil
	}
	cluster, _, err := v.client.Cluster(v.ctx, name)
	if err != nil {
		return page{}, err
	}
	// The text has the live values, so a field that is edited back to the file's must win too.
	e := &editor{Editing: cmp.Or(cluster.Manifest, name), Alone: cluster.Manifest == "", Overwrite: true}
	live, _, err := v.liveManifest(e.Editing, e.Alone)
	if err != nil {
		return page{}, err
	}
	text, err := manifest.Marshal(live)
	e.Text = string(text)
	return e.page(), err
}

// liveManifest returns the stored specs, with their ETag. A cluster that is alone gets a manifest of its name.
func (v *visit) liveManifest(name string, alone bool) (api.Manifest, string, error) {
	if !alone {
		return v.client.Manifest(v.ctx, name)
	}
	cluster, etag, err := v.client.Cluster(v.ctx, name)
	return api.Manifest{APIVersion: api.Version, Name: name, Providers: cluster.Providers, Clusters: map[string]api.Spec{name: cluster.Spec}}, etag, err
}

// typed returns a text area's value with the line ends that it had before the browser sent it.
func (v *visit) typed(name string) string {
	return strings.ReplaceAll(v.r.PostFormValue(name), "\r\n", "\n")
}

func (v *visit) change() (page, error) {
	e := &editor{
		Text: v.typed("manifest"), Overwrite: v.field("overwrite") != "", Editing: v.field("editing"), Alone: v.field("alone") != "",
		given: map[string]string{},
	}
	sealed, _ := base64.RawURLEncoding.DecodeString(v.field("sealed"))
	earlier, _ := unseal[map[string]string](v.secret, "secrets", sealed)
	maps.Copy(e.given, earlier)
	for name := range v.r.PostForm {
		if path, is := strings.CutPrefix(name, "secret:"); is && v.field(name) != "" {
			e.given[path] = v.typed(name)
		}
	}
	return v.planText(e)
}

// planText takes an editor's text as far as it can go.
func (v *visit) planText(e *editor) (page, error) {
	if len(e.given) > 0 {
		e.Sealed = base64.RawURLEncoding.EncodeToString(seal(v.secret, "secrets", e.given))
	}
	loaded, err := manifest.LoadPasted(e.Text, v.Manifests)
	if faults, bad := errors.AsType[manifest.Faults](err); bad {
		e.addFaults(false, faults...)
		return e.page(), nil
	} else if err != nil {
		return page{}, err
	}
	e.addFaults(true, loaded.Warnings...)
	p, err := v.proposalOf(e, loaded.Manifests)
	if e.Refusal = mendable(err); err == nil {
		var next string
		if e.review, next, err = v.consider(p); next != "" {
			return page{redirect: next}, nil
		}
	}
	if e.Refusal == nil {
		return e.page(), err
	}
	for _, problem := range e.Refusal.Problems {
		if rest, ofSpec := strings.CutPrefix(problem.Path, "spec"); ofSpec {
			problem.Path = "clusters." + e.Editing + rest
		}
		e.addFaults(problem.Warning, loaded.Locate(loaded.Manifests[0].Name, problem))
	}
	e.Refusal.Problems = nil
	return e.page(), nil
}

func (e *editor) addFaults(warning bool, faults ...manifest.Fault) {
	const longest, listed = 200, 100
	for _, found := range faults {
		// Room is kept for what stops the plan.
		if len(e.Faults) >= listed || warning && len(e.Faults) >= listed/2 {
			e.Unlisted++
			continue
		}
		shown, line := fault{Fault: found, Warning: warning}, 0
		for text := range strings.Lines(e.Text) {
			if line++; line == found.Line {
				shown.Source = strings.ToValidUTF8(strings.TrimSpace(text[:min(len(text), longest)]), "")
				break
			}
		}
		e.Faults = append(e.Faults, shown)
	}
}

func (v *visit) proposalOf(e *editor, manifests []api.Manifest) (p proposal, err error) {
	if len(manifests) != 1 {
		return p, api.Errorf(api.CodeInvalid, "this is %s, and the console takes one at a time", count(len(manifests), "manifest")).
			WithRemedy("Plan each by itself, or use: drover apply -f FILE")
	}
	file := manifests[0]
	alone := e.Alone && file.Name == e.Editing
	if _, kept := file.Clusters[file.Name]; alone && (!kept || len(file.Clusters) > 1) {
		return p, api.Errorf(api.CodeInvalid, "no manifest owns %s, so this text must hold that cluster and no other", file.Name)
	}
	live, etag, err := v.liveManifest(file.Name, alone)
	if err != nil && !api.HasCode(err, api.CodeNotFound) {
		return p, err
	}
	if err := e.fillSecrets(file, live); err != nil {
		return p, err
	}
	p.request, p.against = api.Request{Manifest: &file, Overwrite: e.Overwrite}, etag
	// Only a PUT can keep a provider's stored secrets, or change a cluster that has no owner.
	if keepsLogins := keepLogins(file, live); alone || keepsLogins {
		p.keyless = !alone
		p.put = func(options api.ChangeOptions) (api.Receipt, error) {
			if !options.DryRun {
				options.IfMatch = etag
			}
			if alone {
				keys, _ := v.trustedKeys()
				return v.client.PutCluster(v.ctx, api.Cluster{Name: file.Name, Spec: file.Clusters[file.Name], Providers: file.Providers, HostKeys: keys}, options)
			}
			options.Overwrite = e.Overwrite
			return v.client.PutManifest(v.ctx, file, options)
		}
	}
	return p, nil
}

// fillSecrets gives each secret the value from the form, or else has it keep the stored one.
// The server never looks for the file or the variable that it names.
func (e *editor) fillSecrets(file, live api.Manifest) error {
	wanted, stored := manifest.SecretsOf(file), manifest.SecretsOf(live)
	missing := api.Errorf(api.CodeInvalid, "some secrets have no value yet").WithRemedy("The console reads no file and no variable. Fill them in, and plan again.")
	for _, path := range slices.Sorted(maps.Keys(wanted)) {
		s, kept := wanted[path], stored[path]
		field := secretField{Path: path, Origin: cmp.Or(s.File, s.Env), Stored: kept != nil, Filled: e.given[path] != ""}
		field.Long = s.File != "" || strings.Contains(path, ".tls.") || strings.Contains(path, ".addons.") || strings.HasSuffix(path, ".key")
		switch e.Secrets = append(e.Secrets, field); {
		case field.Filled:
			s.Value = []byte(e.given[path])
		case field.Stored:
			*s = *kept
		default:
			missing.Problems = append(missing.Problems, api.Problem{Path: path, Message: "needs its value, under Secrets"})
		}
	}
	if missing.Problems != nil {
		return missing
	}
	return nil
}

// keepLogins gives each provider that is otherwise unchanged what a manifest's text cannot say,
// and reports whether any relies on a stored secret.
func keepLogins(file, live api.Manifest) (keeps bool) {
	for name, provider := range file.Providers {
		stored, completed := live.Providers[name], model.Clone(provider)
		completed.KnownKeys, completed.Isolated = stored.KnownKeys, stored.Isolated
		// Both are plain data.
		before, _ := json.Marshal(stored)
		if after, _ := json.Marshal(completed); string(before) == string(after) {
			file.Providers[name] = completed
		}
		for _, s := range provider.Secrets() {
			keeps = keeps || s.Ref != ""
		}
	}
	return keeps
}
