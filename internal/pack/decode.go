package pack

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

const (
	maxManifestBytes = 1 << 20
	// maxValues bounds what aliases can expand to. A long text counts as several.
	maxValues     = 50_000
	bytesPerValue = 64
)

type place struct{ line, column int }

// A reader turns a package's files into a Package, and collects what is wrong with them.
type reader struct {
	// These count a file again for each use.
	templateBytes, fileBytes int

	pkg *Package
	// places says where each dotted path is written.
	places    map[string]place
	templates []*Template
	values    int
	problems  Problems
}

// failf reports a problem at a path, or at the nearest one above it that is written.
func (r *reader) failf(path, format string, args ...any) {
	at, known := r.places[path]
	for above := path; !known && above != ""; at, known = r.places[above] {
		above = above[:max(strings.LastIndexByte(above, '.'), 0)]
	}
	message := fmt.Sprintf(format, args...)
	if path != "" {
		message = path + ": " + message
	}
	r.problems = append(r.problems, Problem{File: ManifestName, Line: at.line, Column: at.column, Message: message})
}

// decodeManifest reports whether enough was read to check the rest.
func (r *reader) decodeManifest() bool {
	text := r.pkg.Content[ManifestName].Data
	if len(text) > maxManifestBytes {
		r.failf("", "is larger than %d MiB; move long texts to files of their own", maxManifestBytes>>20)
		return false
	}
	var document yaml.Node
	loader, err := yaml.NewLoader(bytes.NewReader(text))
	if err == nil {
		err = loader.Load(&document)
	}
	if syntax, ok := errors.AsType[*yaml.LoadError](err); ok {
		r.places[""] = place{syntax.Mark.Line, syntax.Mark.Column}
		r.failf("", "not valid YAML: %s; a value that begins with {{ needs quotes", syntax.Message)
		return false
	}
	switch {
	case errors.Is(err, io.EOF) || err == nil && len(document.Content) == 0:
		r.failf("", "is empty")
	case err != nil:
		r.failf("", "not valid YAML: %v", err)
	default:
		r.decode("", document.Content[0], reflect.ValueOf(r.pkg).Elem())
		return r.values <= maxValues && document.Content[0].Kind == yaml.MappingNode
	}
	return false
}

func (r *reader) decode(path string, node *yaml.Node, into reflect.Value) {
	if r.values > maxValues {
		return
	}
	if node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	if r.values += 1 + len(node.Value)/bytesPerValue; r.values > maxValues {
		r.failf(path, "the file is too large once its aliases are expanded")
		return
	}
	if into.Kind() == reflect.Pointer {
		into.Set(reflect.New(into.Type().Elem()))
		into = into.Elem()
	}
	if r.decodeSpecial(path, node, into) {
		return
	}
	switch into.Kind() {
	case reflect.Struct:
		r.decodeStruct(path, node, into)
	case reflect.Map:
		r.decodeMap(path, node, into)
	case reflect.Slice:
		r.decodeList(path, node, into)
	default:
		r.decodeScalar(path, node, into)
	}
}

// decodeSpecial handles the types that have a form of their own, or a short one.
func (r *reader) decodeSpecial(path string, node *yaml.Node, into reflect.Value) bool {
	scalar := node.Kind == yaml.ScalarNode
	switch value := into.Addr().Interface().(type) {
	case *Template:
		r.decodeTemplate(path, node, value)
	case *regexp.Regexp:
		if r.expect(path, node, yaml.ScalarNode) {
			if err := value.UnmarshalText([]byte(node.Value)); err != nil {
				r.failf(path, "%v", err)
			}
		}
	case *Command:
		if scalar {
			value.Script = node.Value
		} else {
			r.decode(path, node, reflect.ValueOf(&value.Words).Elem())
		}
	case *Hook:
		value.Run = node.Value
		return scalar
	case *Probe:
		value.Run = node.Value
		return scalar
	case *File:
		if scalar {
			r.decode(path, node, reflect.ValueOf(&value.Text).Elem())
		}
		return scalar
	case interface{ entries() (*[]string, any) }:
		names, byName := value.entries()
		*names = r.decodeMap(path, node, reflect.ValueOf(byName).Elem())
	default:
		return false
	}
	return true
}

func (o *Ordered[T]) entries() (*[]string, any) { return &o.Names, &o.ByName }

func (r *reader) decodeTemplate(path string, node *yaml.Node, into *Template) {
	if node.Kind == yaml.MappingNode && len(node.Content) > 0 && node.Content[0].Kind == yaml.MappingNode {
		r.failf(path, "a value that begins with {{ needs quotes around it")
		return
	}
	if !r.expect(path, node, yaml.ScalarNode) {
		return
	}
	*into = Template{text: node.Value, file: ManifestName, line: node.Line, column: node.Column}
	if into.multiline = node.Style&yaml.LiteralStyle != 0; into.multiline {
		into.line, into.column = node.Line+1, 1
	}
	r.parse(into)
}

func (r *reader) expect(path string, node *yaml.Node, kind yaml.Kind) bool {
	if node.Kind == kind {
		return true
	}
	if node.ShortTag() != "!!null" {
		r.failf(path, "must be %s", map[yaml.Kind]string{
			yaml.ScalarNode: "a single value", yaml.SequenceNode: "a list, such as [a, b]", yaml.MappingNode: "a mapping, such as {name: value}",
		}[kind])
	}
	return false
}

// pairs visits a mapping's entries, and returns their keys in order.
func (r *reader) pairs(path string, node *yaml.Node, visit func(key, path string, value *yaml.Node)) []string {
	if !r.expect(path, node, yaml.MappingNode) {
		return nil
	}
	var keys []string
	seen := map[string]bool{}
	for pair := range slices.Chunk(node.Content, 2) {
		key := pair[0].Value
		inner := strings.TrimPrefix(path+"."+key, ".")
		r.places[inner] = place{pair[0].Line, pair[0].Column}
		if seen[key] {
			r.failf(inner, "is given twice; remove one")
			continue
		}
		seen[key], keys = true, append(keys, key)
		visit(key, inner, pair[1])
	}
	return keys
}

func (r *reader) decodeStruct(path string, node *yaml.Node, into reflect.Value) {
	fields := map[string][]int{}
	for _, field := range reflect.VisibleFields(into.Type()) {
		if name := field.Tag.Get("yaml"); name != "" && !field.Anonymous {
			fields[name] = field.Index
		}
	}
	r.pairs(path, node, func(key, path string, value *yaml.Node) {
		if index, known := fields[key]; known {
			r.decode(path, value, into.FieldByIndex(index))
		} else {
			r.failf(path, "unknown field; %s", model.Suggest(key, sortedKeys(fields)))
		}
	})
}

func (r *reader) decodeMap(path string, node *yaml.Node, into reflect.Value) []string {
	into.Set(reflect.MakeMap(into.Type()))
	return r.pairs(path, node, func(key, path string, value *yaml.Node) {
		element := reflect.New(into.Type().Elem()).Elem()
		r.decode(path, value, element)
		into.SetMapIndex(reflect.ValueOf(key).Convert(into.Type().Key()), element)
	})
}

func (r *reader) decodeList(path string, node *yaml.Node, into reflect.Value) {
	if !r.expect(path, node, yaml.SequenceNode) {
		return
	}
	into.Set(reflect.MakeSlice(into.Type(), len(node.Content), len(node.Content)))
	for i, item := range node.Content {
		inner := path + "." + strconv.Itoa(i)
		r.places[inner] = place{item.Line, item.Column}
		r.decode(inner, item, into.Index(i))
	}
}

func (r *reader) decodeScalar(path string, node *yaml.Node, into reflect.Value) {
	if !r.expect(path, node, yaml.ScalarNode) {
		return
	}
	var err error
	switch value := into.Addr().Interface().(type) {
	case *bool:
		*value, err = parseBool(node.Value)
	case *int:
		if *value, err = strconv.Atoi(node.Value); err != nil || *value < 0 {
			err = fmt.Errorf("%q is not a whole number of zero or more", node.Value)
		}
	case *float64:
		*value, err = parseNumber(node.Value)
	case *api.Duration:
		*value = api.Duration(node.Value)
		_, err = value.Parse()
	default:
		into.SetString(node.Value)
	}
	if err != nil {
		r.failf(path, "%v", err)
	}
}
