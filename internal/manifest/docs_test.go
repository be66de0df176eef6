package manifest

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/driver/etcd"
	"github.com/drover/drover/internal/model"
)

var update = flag.Bool("update", false, "rewrite the field reference in docs/manifest.md")

const (
	manualPath      = "../../docs/manifest.md"
	referenceMarker = "<!-- The rest is generated: go test ./internal/manifest -run Reference -update -->\n"
)

// A reference lists the fields of each type that a manifest reaches, in the order of meeting them.
type reference struct {
	t     *testing.T
	types []reflect.Type
	seen  map[reflect.Type]bool
}

func title(t reflect.Type) string {
	if is[api.Spec](t) {
		return "Cluster"
	}
	return t.Name()
}

func (r *reference) describe(t reflect.Type) string {
	switch {
	case is[api.Duration](t):
		return "duration"
	case is[api.Share](t):
		return "count or percentage"
	}
	switch t.Kind() {
	case reflect.Pointer:
		return r.describe(t.Elem())
	case reflect.Map:
		return "map of " + r.describe(t.Elem())
	case reflect.Slice:
		return "list of " + r.describe(t.Elem())
	case reflect.String:
		return "text"
	case reflect.Bool:
		return "true or false"
	case reflect.Int, reflect.Int32, reflect.Int64:
		return "number"
	case reflect.Struct:
		if !r.seen[t] {
			r.seen[t], r.types = true, append(r.types, t)
		}
		link := fmt.Sprintf("[%s](#%s)", title(t), strings.ToLower(title(t)))
		if is[api.Source](t) {
			return "`release`, `registry` or " + link
		}
		if is[api.BalancerTarget](t) {
			return "a name or " + link
		}
		return link
	default:
		r.t.Errorf("a manifest cannot hold the type %s", t)
		return ""
	}
}

func (r *reference) String() string {
	var text strings.Builder
	r.describe(reflect.TypeFor[api.Manifest]())
	for i := 0; i < len(r.types); i++ {
		fmt.Fprintf(&text, "\n### %s\n\n| Field | Type | Meaning |\n|---|---|---|\n", title(r.types[i]))
		for _, f := range (catalog{}).fields(r.types[i]) {
			if f.doc == "" {
				r.t.Errorf("%s.%s has no doc tag", r.types[i], f.name)
			}
			if f.required {
				f.doc = "**Required.** " + f.doc
			}
			fmt.Fprintf(&text, "| `%s` | %s | %s |\n", f.name, r.describe(f.typ), f.doc)
		}
	}
	return text.String()
}

func readManual(t *testing.T) string {
	t.Helper()
	data, err := os.ReadFile(manualPath)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestReferenceIsCurrent(t *testing.T) {
	manual := readManual(t)
	prose, _, _ := strings.Cut(manual, referenceMarker)
	want := prose + referenceMarker + (&reference{t: t, seen: map[reflect.Type]bool{}}).String()
	if *update {
		wantEqual(t, os.WriteFile(manualPath, []byte(want), 0o644), nil)
	} else if manual != want {
		t.Error("docs/manifest.md is stale; run go test ./internal/manifest -run Reference -update")
	}
}

func TestExamplesAreValidWithoutWarnings(t *testing.T) {
	texts := map[string]string{}
	paths, _ := filepath.Glob("../../examples/etcd*.yaml")
	for _, path := range paths {
		data, err := os.ReadFile(path)
		wantEqual(t, err, nil)
		texts[path] = string(data)
	}
	for i, block := range strings.Split(readManual(t), "```yaml\n")[1:] {
		texts[fmt.Sprint("block ", i+1, " of the manual")], _, _ = strings.Cut(block, "```")
	}
	if len(paths) == 0 || len(texts) == len(paths) {
		t.Fatal("found no examples")
	}
	options := Options{Kinds: map[string]model.Rules{"etcd": etcd.New()}, ProviderKinds: hostOptions().ProviderKinds}
	validate := validatorFor(t, options)
	for name, text := range texts {
		loaded, err := Load("-", strings.NewReader(text), options)
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		if err := validate(text); err != nil || len(loaded.Warnings) > 0 {
			t.Errorf("%s: the schema says %v, and the warnings are %v", name, err, loaded.Warnings)
		}
	}
}
