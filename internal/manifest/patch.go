package manifest

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/drover/drover/api"
)

// A Patch is a JSON merge patch (RFC 7386) of a spec, with its values read as a manifest's are.
// Lists, sources and secrets are replaced whole.
type Patch struct{ edits []edit }

// An edit sets one field.
type edit struct {
	keys []string
	// value is a pointer to what the field becomes. With none, the field is removed, or with
	// ensure it becomes an empty map if it is absent.
	value  reflect.Value
	ensure bool
}

// ParsePatch reads a patch that came over the API. Its error is an *api.Error whose problems'
// paths start at the spec.
func ParsePatch(text string) (Patch, error) {
	var faults report
	f := &file{name: "patch", dir: "/", data: []byte(text)}
	if len(text) > maxBytes || !json.Valid(f.data) || !strings.HasPrefix(strings.TrimSpace(text), "{") {
		return Patch{}, api.Errorf(api.CodeInvalid, `a patch is a JSON object of the fields to change, such as {"version": "3.7.4"}`)
	}
	documents, err := parse([]*file{f}, &faults)
	if err != nil {
		return Patch{}, api.Errorf(api.CodeInvalid, "the patch cannot be read: %v", err)
	}
	p := patcher{decoder: decoder{catalog: catalog{}, faults: &faults, faulted: &pathSet{}, providers: &node{}}, sent: true}
	for _, document := range documents {
		p.read(entry{at: document.at, value: document}, "", nil, reflect.TypeFor[api.Spec]())
	}
	if len(faults.faults) == 0 {
		return Patch{p.edits}, nil
	}
	invalid := api.Errorf(api.CodeInvalid, "the patch is not valid")
	for _, fault := range faults.sorted() {
		invalid.Problems = append(invalid.Problems, api.Problem{Path: fault.Path, Message: fault.Message})
	}
	return Patch{}, invalid
}

// A patcher turns a tree into edits.
type patcher struct {
	decoder
	// sent is set for a patch that a client has sent, whose secrets hold their values.
	sent  bool
	edits []edit
}

func (p *patcher) read(e entry, path string, keys []string, t reflect.Type) {
	inner := t
	if t.Kind() == reflect.Pointer {
		inner = t.Elem()
	}
	whole := is[api.Source](inner) || is[api.Secret](inner) || is[api.BalancerTarget](inner) || is[api.PackageRef](inner)
	switch {
	case e.value.shape == shapeNull:
		p.edits = append(p.edits, edit{keys: keys})
	case whole || e.value.shape != shapeMap || inner.Kind() != reflect.Struct && inner.Kind() != reflect.Map:
		p.leaf(e, path, keys, field{typ: t})
	case len(e.value.entries) == 0 && len(keys) > 0:
		p.edits = append(p.edits, edit{keys: keys, ensure: true})
	case inner.Kind() == reflect.Map:
		for _, child := range e.value.entries {
			p.read(child, join(path, child.key), append(slices.Clip(keys), child.key), inner.Elem())
		}
	default:
		p.members(e, path, keys, p.catalog.fields(inner))
	}
}

func (p *patcher) members(e entry, path string, keys []string, fields []field) {
	for _, child := range e.value.entries {
		at := slices.IndexFunc(fields, func(f field) bool { return f.name == child.key })
		childPath, childKeys := join(path, child.key), append(slices.Clip(keys), child.key)
		switch {
		case at < 0:
			p.failf(child.at, childPath, "unknown field; %s", suggest(child.key, names(fields)))
		case child.value.shape == shapeScalar:
			p.leaf(child, childPath, childKeys, fields[at])
		default:
			p.read(child, childPath, childKeys, fields[at].typ)
		}
	}
}

func (p *patcher) leaf(e entry, path string, keys []string, f field) {
	value := reflect.New(f.typ)
	hidden := map[string]*node{}
	if p.sent {
		e.value = withoutSecretValues(e.value, path, f.typ, hidden)
	}
	if f.name == "" {
		p.decode(e, path, value.Elem())
	} else {
		p.field(e, path, f, value.Elem())
	}
	p.catalog.walk(value, path, func(path string, inner reflect.Value) {
		if secret, sent := asSecret(inner), hidden[path]; secret != nil && sent != nil {
			var err error
			secret.Ref = sent.textOf("ref")
			if secret.Value, err = base64.StdEncoding.DecodeString(sent.textOf("value")); err != nil {
				p.failf(e.at, path+".value", "is not base64")
			}
			if len(secret.Value) == 0 {
				secret.Value = nil
			}
		}
	})
	p.edits = append(p.edits, edit{keys: keys, value: value})
}

// withoutSecretValues takes from a secret, or a list of them, what no file may hold, and notes it by path.
func withoutSecretValues(n *node, path string, t reflect.Type, hidden map[string]*node) *node {
	stripped := &node{shape: n.shape, text: n.text, at: n.at}
	switch {
	case is[*api.Secret](t) && n.shape == shapeMap:
		hidden[path] = n
		stripped.entries = slices.DeleteFunc(slices.Clone(n.entries), func(e entry) bool { return e.key == "value" || e.key == "ref" })
	case is[[]*api.Secret](t) && n.shape == shapeList:
		for i, e := range n.entries {
			e.value = withoutSecretValues(e.value, indexed(path, i), t.Elem(), hidden)
			stripped.entries = append(stripped.entries, e)
		}
	default:
		return n
	}
	return stripped
}

// Secrets returns the patch's by path. Changing one changes the patch.
func (p Patch) Secrets() map[string]*api.Secret {
	found, types := map[string]*api.Secret{}, catalog{}
	for _, e := range p.edits {
		if e.value.IsValid() {
			types.walk(e.value, strings.Join(e.keys, "."), func(path string, value reflect.Value) {
				if secret := asSecret(value); secret != nil {
					found[path] = secret
				}
			})
		}
	}
	return found
}

// Overlaps reports whether two patches touch the same field.
func (p Patch) Overlaps(other Patch) bool {
	return slices.ContainsFunc(p.edits, func(a edit) bool {
		return slices.ContainsFunc(other.edits, func(b edit) bool {
			shared := min(len(a.keys), len(b.keys))
			return slices.Equal(a.keys[:shared], b.keys[:shared])
		})
	})
}

// Summary says what the patch sets, and shows no secret.
func (p Patch) Summary() string {
	parts := make([]string, len(p.edits))
	for i, e := range p.edits {
		parts[i] = strings.Join(e.keys, ".")
		switch {
		case e.ensure:
		case !e.value.IsValid():
			parts[i] = "no " + parts[i]
		case is[*api.PackageRef](e.value.Elem().Type()) && !e.value.Elem().IsNil():
			parts[i] += " " + clip(fmt.Sprint(e.value.Elem().Interface()))
		case e.value.Elem().Kind() == reflect.String:
			parts[i] += " " + clip(e.value.Elem().String())
		case e.value.Elem().Kind() == reflect.Bool || e.value.Elem().CanInt():
			parts[i] += " " + string(encode(e.value.Interface()))
		}
	}
	return printable(strings.Join(parts, ", "))
}

// Amendment returns the patch as a rollout carries it.
func (p Patch) Amendment() api.Amendment {
	whole := object{}
	for _, e := range p.edits {
		whole.set(e.keys, e, true)
	}
	return api.Amendment(whole)
}

// String returns the patch as JSON, with the values that its secrets have.
func (p Patch) String() string { return string(encode(p.Amendment())) }

// Apply returns the patched spec, which has yet to be checked.
func (p Patch) Apply(spec api.Spec) (api.Spec, error) {
	whole := objectOf(encode(spec))
	for _, e := range p.edits {
		whole.set(e.keys, e, false)
	}
	var patched api.Spec
	if err := json.Unmarshal(encode(whole), &patched); err != nil {
		return spec, api.Errorf(api.CodeInvalid, "the patch does not fit a spec: %v", err)
	}
	return patched, nil
}

// An object is one level of JSON.
type object map[string]json.RawMessage

// objectOf is empty for what is no object.
func objectOf(data json.RawMessage) object {
	var parsed object
	if json.Unmarshal(data, &parsed) != nil || parsed == nil {
		return object{}
	}
	return parsed
}

// set carries out an edit, or in a patch writes it down.
func (o object) set(keys []string, e edit, inPatch bool) {
	key, removes := keys[0], !e.value.IsValid() && !e.ensure
	switch {
	case removes && !inPatch && (len(keys) == 1 || o[key] == nil):
		delete(o, key)
	case len(keys) > 1:
		inner := objectOf(o[key])
		inner.set(keys[1:], e, inPatch)
		o[key] = encode(inner)
	case removes:
		o[key] = json.RawMessage("null")
	case e.ensure:
		o[key] = encode(objectOf(o[key]))
	default:
		o[key] = encode(e.value.Interface())
	}
}

func encode[T any](value T) json.RawMessage {
	data, _ := json.Marshal(value) // Specs are plain data.
	return data
}

func indexed(path string, i int) string { return path + "." + strconv.Itoa(i) }
