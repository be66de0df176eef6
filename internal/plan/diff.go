package plan

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

// A field is a leaf of a spec: a scalar, a list, a source, a secret or an empty map.
type field struct {
	// keys are its path's parts, which may themselves hold dots.
	keys   []string
	value  json.RawMessage
	secret bool
}

// fields is a spec by dotted path.
type fields map[string]field

func flatten(spec api.Spec) fields {
	flat, secrets := fields{}, spec.Secrets()
	var walk func(keys []string, value json.RawMessage)
	walk = func(keys []string, value json.RawMessage) {
		path := strings.Join(keys, ".")
		secret := secrets[path] != nil || secrets[path+".0"] != nil
		var children map[string]json.RawMessage
		if secret || path == "source" || path == "package" || value[0] != '{' || json.Unmarshal(value, &children) != nil || len(children) == 0 {
			flat[path] = field{keys: keys, value: value, secret: secret}
			return
		}
		for key, child := range children {
			walk(append(slices.Clip(keys), key), child)
		}
	}
	walk(nil, marshal(spec))
	return flat
}

// spec is the reverse of flatten.
func (f fields) spec() (api.Spec, error) {
	var spec api.Spec
	leaves := make([]field, 0, len(f))
	for _, leaf := range f {
		leaves = append(leaves, leaf)
	}
	err := json.Unmarshal(nest(leaves, 0), &spec)
	return spec, err
}

func nest(leaves []field, depth int) json.RawMessage {
	children := map[string][]field{}
	for _, leaf := range leaves {
		if depth < len(leaf.keys) {
			children[leaf.keys[depth]] = append(children[leaf.keys[depth]], leaf)
		}
	}
	if len(children) == 0 {
		return leaves[0].value
	}
	object := make(map[string]json.RawMessage, len(children))
	for key, group := range children {
		object[key] = nest(group, depth+1)
	}
	return marshal(object)
}

func marshal[T any](value T) json.RawMessage {
	data, _ := json.Marshal(value) // Specs are plain data.
	return data
}

// meaning flattens a spec without where its secrets and its package were read from, which changes nothing.
func meaning(spec api.Spec) fields {
	if len(spec.Secrets()) > 0 {
		spec = model.Clone(spec)
		for _, secret := range spec.Secrets() {
			*secret = api.Secret{Ref: secret.Ref}
		}
	}
	if ref := spec.Package; ref != nil {
		spec.Package = &api.PackageRef{Name: ref.Name, Version: ref.Version, Digest: ref.Digest}
	}
	return flatten(spec)
}

func (f fields) same(other fields, path string) bool {
	return bytes.Equal(f[path].value, other[path].value)
}

func (f field) String() string {
	var text string
	var ref api.PackageRef
	switch {
	case f.value == nil:
		return ""
	case f.secret:
		return "(secret)"
	case slices.Equal(f.keys, []string{"package"}) && json.Unmarshal(f.value, &ref) == nil:
		return ref.String()
	case json.Unmarshal(f.value, &text) == nil && text != "":
		return text
	}
	return string(f.value)
}

// differing returns the sorted paths at which two flattened specs differ.
func differing(from, to fields) []string {
	paths := map[string]bool{}
	for _, side := range []fields{from, to} {
		for path := range side {
			if !from.same(to, path) {
				paths[path] = true
			}
		}
	}
	return sortedKeys(paths)
}

// Diff lists the fields that differ between two specs.
func Diff(from, to api.Spec) []api.Change {
	before, after := meaning(from), meaning(to)
	paths := differing(before, after)
	changes := []api.Change{}
	for _, path := range paths {
		change := describeChange(path, before, after)
		if change.From == `""` && from.Kind == "" {
			change.From = ""
		}
		// An empty map is worth a line only when nothing else speaks of what it is part of.
		if (change.From == "{}" || change.To == "{}") && saysMore(paths, path) {
			continue
		}
		changes = append(changes, change)
	}
	return changes
}

func describeChange(path string, before, after fields) api.Change {
	change := api.Change{Path: path, From: before[path].String(), To: after[path].String()}
	if before[path].secret && after[path].secret {
		change.To = "(another secret)"
	}
	return change
}

// saysMore reports whether another path is inside this one, or adds or drops its whole pool.
func saysMore(paths []string, path string) bool {
	pool, _, inPool := strings.Cut(path, ".volumes.")
	return slices.ContainsFunc(paths, func(other string) bool {
		return strings.HasPrefix(other, path+".") || inPool && other == pool+".count" && strings.HasSuffix(path, ".volumes.data")
	})
}

func sameSpec(a, b api.Spec) bool { return len(differing(meaning(a), meaning(b))) == 0 }
