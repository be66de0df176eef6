package console

import (
	"bytes"
	"cmp"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/manifest"
	"github.com/drover/drover/internal/pack"
	"github.com/drover/drover/internal/pack/archive"
)

func (v *visit) packages() (page, error) {
	entries, err := v.client.Packages(v.ctx)
	// The newest version of each comes first.
	entries = slices.CompactFunc(entries, func(a, b api.CatalogueEntry) bool { return a.Name == b.Name })
	return page{view: "packages", Title: "Packages", Section: "change", Data: entries}, err
}

// A packageView is a form made from a package's schema.
type packageView struct {
	api.CatalogueEntry
	Basics, Settings, Links []*input
	Faulty                  bool
}

// An input is one field of a form.
type input struct {
	Name, Label, Help, Value, Placeholder, Problem string
	// Type is text, number, password or textarea, unless there are Choices.
	Type     string
	Choices  []string
	Required bool
	setting  *pack.Setting
}

const settingPrefix, linkPrefix = "setting:", "link:"

func (v *visit) packageForm() (page, error) {
	entry, err := v.client.Package(v.ctx, v.r.PathValue("package"), api.LatestVersion)
	if err != nil {
		return page{}, err
	}
	files, err := archive.Unpack(bytes.NewReader(entry.Content))
	if err != nil {
		return page{}, err
	}
	loaded, err := pack.Load(files.FS())
	if err != nil {
		return page{}, err
	}
	view := formOf(entry, loaded)
	if v.r.Method == http.MethodPost && v.fill(view) {
		e, err := view.editor()
		if err != nil {
			return page{}, err
		}
		return v.planText(e)
	}
	return page{view: "package", Title: "New " + entry.Name + " cluster", Section: "change", Data: view}, nil
}

func formOf(entry api.CatalogueEntry, loaded *pack.Package) *packageView {
	versions := map[string]int{}
	for _, version := range loaded.Software.Versions {
		versions[version]++
	}
	least := 1.0
	view := &packageView{CatalogueEntry: entry, Basics: []*input{
		{Name: "name", Label: "Cluster name", Type: "text", Required: true, Help: "Lower-case letters, digits and dashes. The manifest gets the same name."},
		{Name: "version", Label: "Version", Type: "text", Required: true, Choices: newestFirst(versions)},
		{Name: "count", Label: "Nodes", Type: "number", Help: "Leave it empty for the package's own layout.", setting: &pack.Setting{Type: pack.Integer, Minimum: &least}},
	}}
	for _, name := range slices.Sorted(maps.Keys(loaded.Settings.Properties)) {
		view.Settings = append(view.Settings, inputOf(name, loaded.Settings))
	}
	for _, name := range slices.Sorted(maps.Keys(loaded.Links)) {
		wanted := loaded.Links[name]
		help := strings.TrimSpace(wanted.Description + " The name of a cluster of " + cmp.Or(wanted.Kind, "any kind") + ".")
		view.Links = append(view.Links, &input{Name: linkPrefix + name, Label: name, Type: "text", Required: !wanted.Optional, Help: help})
	}
	return view
}

func inputOf(name string, schema pack.Schema) *input {
	setting := schema.Properties[name]
	in := &input{Name: settingPrefix + name, Label: cmp.Or(setting.Title, name), Type: "text", Choices: setting.Enum, setting: setting}
	in.Required = slices.Contains(schema.Required, name) && setting.Default == nil
	help := []string{setting.Description}
	if setting.Default != nil {
		in.Placeholder = *setting.Default
	}
	switch {
	case setting.Secret:
		if in.Type = "password"; !in.Required {
			help = append(help, "Leave it empty to have one generated.")
		}
	case setting.Type == pack.Boolean:
		in.Choices = []string{"true", "false"}
	case setting.Type == pack.Integer || setting.Type == pack.Number:
		in.Type = "number"
	case setting.Multiline:
		in.Type = "textarea"
	}
	if setting.Change == pack.ChangeNever {
		help = append(help, "It cannot be changed later.")
	}
	in.Help = strings.TrimSpace(strings.Join(help, " "))
	return in
}

// fill reads the form, and reports whether all of it is good.
func (v *visit) fill(view *packageView) bool {
	for _, in := range slices.Concat(view.Basics, view.Settings, view.Links) {
		if in.Value = v.field(in.Name); in.Value != "" && (in.Type == "textarea" || in.Type == "password") {
			in.Value = v.typed(in.Name)
		}
		if in.Value == "" && in.Required {
			in.Problem = "This is required."
		} else if in.Value != "" && in.setting != nil {
			if err := in.setting.Check(in.Value); err != nil {
				in.Problem = sentence(err.Error())
			}
		}
		view.Faulty = view.Faulty || in.Problem != ""
	}
	// A second manifest of one name would plan the end of the first one's clusters.
	if name := view.Basics[0]; name.Value != "" {
		if _, err := v.client.ManifestStatus(v.ctx, name.Value); err == nil {
			name.Problem, view.Faulty = "A manifest has this name already. Choose another, or edit that one from its cluster's page.", true
		}
	}
	return !view.Faulty
}

// editor writes the form as a manifest, which is then planned like any other.
func (view *packageView) editor() (*editor, error) {
	name, version, nodes := view.Basics[0].Value, view.Basics[1].Value, view.Basics[2].Value
	e := &editor{given: map[string]string{}}
	spec := api.Spec{
		Kind: api.AppKind, Version: version, Package: &api.PackageRef{Name: view.Name, Version: view.Version},
		Config: map[string]string{}, SecretConfig: map[string]*api.Secret{}, Links: map[string]api.Link{},
	}
	if n, err := strconv.Atoi(nodes); err == nil {
		spec.Pools = map[string]api.Pool{"main": {Count: n}}
	}
	for _, in := range slices.Concat(view.Settings, view.Links) {
		switch key := in.Name[strings.IndexByte(in.Name, ':')+1:]; {
		case in.Value == "":
		case in.setting == nil:
			spec.Links[key] = api.Link{Cluster: in.Value}
		case in.setting.Secret:
			spec.SecretConfig[key], e.given["clusters."+name+".secrets."+key] = &api.Secret{}, in.Value
		default:
			spec.Config[key] = in.Value
		}
	}
	text, err := manifest.Marshal(api.Manifest{APIVersion: api.Version, Name: name, Clusters: map[string]api.Spec{name: spec}})
	e.Text = string(text)
	return e, err
}
