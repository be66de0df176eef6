//go:build e2e

// Package compat_test holds each build to what earlier ones offered and stored.
package compat_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/drover/drover/e2e/harness"
)

var update = flag.Bool("update", false, "add what is new to the lists in testdata; nothing is ever taken off them")

func TestMain(m *testing.M) { os.Exit(harness.Main(m)) }

// A surface is a set of promises, each a line that stays true when something is added.
type surface map[string]bool

func (s surface) add(words ...string) { s[strings.Join(words, " ")] = true }

func (s surface) lacks(promised []string) []string {
	return slices.DeleteFunc(slices.Clone(promised), func(line string) bool { return s[line] })
}

// requireKept fails if a promise in the named list is gone, or a new one is not yet on it.
func (s surface) requireKept(t *testing.T, name string) {
	path := filepath.Join("testdata", name+".txt")
	content, _ := os.ReadFile(path)
	promised := strings.FieldsFunc(string(content), func(r rune) bool { return r == '\n' })
	for _, lost := range s.lacks(promised) {
		t.Errorf("programs may rely on this, and it is gone: %s", lost)
	}
	all := maps.Clone(s)
	for _, line := range promised {
		all[line] = true
	}
	if *update {
		harness.Must(t, os.WriteFile(path, []byte(strings.Join(slices.Sorted(maps.Keys(all)), "\n")+"\n"), 0o644))
	} else if len(all) > len(promised) {
		t.Errorf("%d things are not yet in %s; run make docs", len(all)-len(promised), path)
	}
}

// A schema is the part of JSON Schema that promises something.
type schema struct {
	Ref                  string `json:"$ref"`
	Type                 json.RawMessage
	Enum                 []json.RawMessage
	Required             []string
	Properties           map[string]*schema
	Items                *schema
	AdditionalProperties json.RawMessage
	OneOf, AnyOf, AllOf  []*schema
	Defs                 map[string]*schema `json:"$defs"`
}

func (s surface) addSchema(path string, of *schema) {
	if of == nil {
		return
	}
	if of.Ref != "" {
		s.add(path, "is", of.Ref[strings.LastIndex(of.Ref, "/")+1:])
	}
	for _, kind := range strings.FieldsFunc(string(of.Type), func(r rune) bool { return r < 'a' || r > 'z' }) {
		s.add(path, "is", kind)
	}
	for _, value := range of.Enum {
		s.add(path, "may be", string(value))
	}
	for name, property := range of.Properties {
		s.add(path+"."+name, "exists")
		if !slices.Contains(of.Required, name) {
			s.add(path+"."+name, "is optional")
		}
		s.addSchema(path+"."+name, property)
	}
	var values schema
	if json.Unmarshal(of.AdditionalProperties, &values) == nil {
		s.addSchema(path+".*", &values)
	}
	s.addSchema(path+"[]", of.Items)
	for _, form := range slices.Concat(of.OneOf, of.AnyOf, of.AllOf) {
		s.addSchema(path, form)
	}
	for name, definition := range of.Defs {
		s.addSchema(name, definition)
	}
}

func TestShortManifestSchemaLosesNothing(t *testing.T) {
	var root schema
	harness.New(t).Run("schema").Decode(&root)
	now := surface{}
	now.addSchema("manifest", &root)
	now.requireKept(t, "manifest")
}

type bodies struct {
	Content map[string]struct{ Schema *schema }
}

type openAPI struct {
	Paths map[string]map[string]struct {
		OperationID string
		Parameters  []struct {
			Name, In string
			Required bool
			Schema   *schema
		}
		RequestBody bodies
		Responses   map[string]bodies
	}
	Components struct{ Schemas map[string]*schema }
}

func TestShortOpenAPILosesNothing(t *testing.T) {
	response, err := http.Get(harness.New(t).StartServer().URL + "/openapi.json")
	harness.Must(t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	harness.Must(t, err)
	var document openAPI
	harness.Must(t, json.Unmarshal(text, &document))

	now := surface{}
	now.addSchema("", &schema{Defs: document.Components.Schemas})
	for path, methods := range document.Paths {
		for method, route := range methods {
			name := route.OperationID
			now.add(name, "is", strings.ToUpper(method), path)
			for _, parameter := range route.Parameters {
				at := fmt.Sprint(name, " ", parameter.In, " ", parameter.Name)
				if now.addSchema(at, parameter.Schema); !parameter.Required {
					now.add(at, "is optional")
				}
			}
			route.Responses["request"] = route.RequestBody
			for status, body := range route.Responses {
				for form, content := range body.Content {
					now.addSchema(fmt.Sprint(name, " ", status, " ", form), content.Schema)
				}
			}
		}
	}
	now.requireKept(t, "openapi")
}

// The commands and flags are those that a shell would complete.
func TestShortCommandsLoseNothing(t *testing.T) {
	h, now := harness.New(t), surface{}
	complete := func(words ...string) (choices []string) {
		for line := range strings.Lines(h.Run(append([]string{"__complete"}, words...)...).Stdout) {
			if choice, _, described := strings.Cut(line, "\t"); described {
				choices = append(choices, choice)
			}
		}
		return choices
	}
	var visit func(command ...string)
	visit = func(command ...string) {
		for _, flag := range complete(append(command, "-")...) {
			now.add(slices.Concat([]string{"drover"}, command, []string{flag})...)
		}
		for _, child := range complete(append(command, "")...) {
			if child != "help" && !strings.HasPrefix(child, "-") {
				visit(append(slices.Clone(command), child)...)
			}
		}
	}
	visit()
	now.requireKept(t, "commands")
}

func TestShortALossIsSeenAndAnAdditionIsNot(t *testing.T) {
	of := func(text string) surface {
		var root schema
		harness.Must(t, json.Unmarshal([]byte(text), &root))
		found := surface{}
		found.addSchema("x", &root)
		return found
	}
	promised := slices.Collect(maps.Keys(of(`{"properties": {"a": {"type": "string", "enum": ["p"]}}}`)))
	for text, breaks := range map[string]bool{
		`{"properties": {"a": {"type": ["string", "null"], "enum": ["p", "q"]}, "b": {}}}`: false,
		`{"properties": {"b": {"type": "string", "enum": ["p"]}}}`:                         true,
		`{"properties": {"a": {"type": "integer", "enum": ["p"]}}}`:                        true,
		`{"properties": {"a": {"type": "string", "enum": ["q"]}}}`:                         true,
		`{"properties": {"a": {"type": "string", "enum": ["p"]}}, "required": ["a"]}`:      true,
	} {
		if lost := of(text).lacks(promised); len(lost) > 0 != breaks {
			t.Errorf("%s loses %q", text, lost)
		}
	}
}
