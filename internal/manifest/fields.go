package manifest

import (
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/drover/drover/api"
)

// A form is the value of a field's manifest tag.
type form string

const (
	// formHidden fields cannot be written in a manifest.
	formHidden form = "-"
	// formPath fields are paths on this computer, and are made absolute.
	formPath form = "path"
	// formVersion fields lose a leading v.
	formVersion form = "version"
)

// A field is what the tags of an api type say about one of its fields. The reader, the writer,
// the schema and the reference all work from these.
type field struct {
	name  string
	index []int
	typ   reflect.Type
	doc   string
	form  form
	// required is set unless JSON leaves the field out when it is empty.
	required bool
}

// A catalog remembers the fields of the types that it was asked about.
type catalog map[reflect.Type][]field

func (c catalog) fields(t reflect.Type) []field {
	fields, known := c[t]
	if known {
		return fields
	}
	for _, f := range reflect.VisibleFields(t) {
		name, flags, _ := strings.Cut(f.Tag.Get("json"), ",")
		form := form(f.Tag.Get("manifest"))
		if name != "" && name != "-" && form != formHidden {
			fields = append(fields, field{
				name: name, index: f.Index, typ: f.Type, doc: f.Tag.Get("doc"), form: form,
				required: !strings.Contains(flags, "omit"),
			})
		}
	}
	c[t] = fields
	return fields
}

// walk visits a value and all that a manifest can set in it, in a fixed order. A map's key is
// visited before its value, under the same path.
func (c catalog) walk(value reflect.Value, path string, visit func(path string, value reflect.Value)) {
	visit(path, value)
	switch value.Kind() {
	case reflect.Pointer:
		if !value.IsNil() {
			c.walk(value.Elem(), path, visit)
		}
	case reflect.Struct:
		for _, f := range c.fields(value.Type()) {
			if inner := value.FieldByIndex(f.index); !inner.IsZero() {
				c.walk(inner, join(path, f.name), visit)
			}
		}
	case reflect.Map:
		for _, key := range sortedKeys(value) {
			inner := join(path, key.String())
			visit(inner, key)
			c.walk(value.MapIndex(key), inner, visit)
		}
	case reflect.Slice:
		for i := range value.Len() {
			c.walk(value.Index(i), join(path, strconv.Itoa(i)), visit)
		}
	default:
	}
}

func sortedKeys(mapping reflect.Value) []reflect.Value {
	keys := mapping.MapKeys()
	slices.SortFunc(keys, func(a, b reflect.Value) int { return strings.Compare(a.String(), b.String()) })
	return keys
}

func is[T any](t reflect.Type) bool { return t == reflect.TypeFor[T]() }

// asSecret returns the secret that a visited value is, or nil.
func asSecret(value reflect.Value) *api.Secret {
	if !is[api.Secret](value.Type()) {
		return nil
	}
	secret, _ := reflect.TypeAssert[*api.Secret](value.Addr())
	return secret
}
