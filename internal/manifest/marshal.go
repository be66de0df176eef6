package manifest

import (
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"

	"github.com/drover/drover/api"
)

// Marshal writes YAML that Load reads back the same. It never writes a secret's value: one that
// names neither a file nor a variable is given a variable, named after its path.
func Marshal(manifest api.Manifest) ([]byte, error) {
	w := writer{catalog: catalog{}}
	root := w.write(reflect.ValueOf(manifest), "")
	if w.err != nil {
		return nil, w.err
	}
	data, err := yaml.Dump(root, yaml.WithIndent(2), yaml.WithLineWidth(-1), yaml.WithCompactSeqIndent(false),
		yaml.WithQuotePreference(yaml.QuoteDouble))
	if err != nil {
		return nil, fmt.Errorf("writing the manifest %s: %w", manifest.Name, err)
	}
	return data, nil
}

// A writer turns api types into YAML nodes, and keeps its first error.
type writer struct {
	catalog catalog
	err     error
}

func (w *writer) write(value reflect.Value, path string) *yaml.Node {
	switch value.Kind() {
	case reflect.Pointer:
		if value.IsNil() {
			return &yaml.Node{Kind: yaml.ScalarNode, Value: "null"}
		}
		return w.write(value.Elem(), path)
	case reflect.Struct:
		return w.structure(value, path)
	case reflect.Map:
		mapping := &yaml.Node{Kind: yaml.MappingNode}
		for _, key := range sortedKeys(value) {
			mapping.Content = append(mapping.Content, w.text(key.String(), path), w.write(value.MapIndex(key), join(path, key.String())))
		}
		return mapping
	case reflect.Slice:
		list := &yaml.Node{Kind: yaml.SequenceNode}
		if value.Type().Elem().Kind() == reflect.String {
			list.Style = yaml.FlowStyle
		}
		for i := range value.Len() {
			list.Content = append(list.Content, w.write(value.Index(i), join(path, strconv.Itoa(i))))
		}
		return list
	case reflect.String:
		return w.text(value.String(), path)
	default:
		return &yaml.Node{Kind: yaml.ScalarNode, Value: fmt.Sprint(value.Interface())}
	}
}

func (w *writer) structure(value reflect.Value, path string) *yaml.Node {
	if source, ok := reflect.TypeAssert[api.Source](value); ok && source.URL == "" && source.Path == "" {
		return w.text(string(source.Kind), path)
	}
	if target, ok := reflect.TypeAssert[api.BalancerTarget](value); ok && target.Name != "" {
		return w.text(target.Name, path)
	}
	if link, ok := reflect.TypeAssert[api.Link](value); ok && link.User == "" {
		return w.text(link.Cluster, path)
	}
	if secret, ok := reflect.TypeAssert[api.Secret](value); ok && secret.File == "" && secret.Env == "" {
		value = reflect.ValueOf(api.Secret{Env: variableFor(path)})
	}
	mapping := &yaml.Node{Kind: yaml.MappingNode}
	for _, f := range w.catalog.fields(value.Type()) {
		inner := value.FieldByIndex(f.index)
		collection := inner.Kind() == reflect.Map || inner.Kind() == reflect.Slice
		if empty := inner.IsZero() || collection && inner.Len() == 0; f.required && !leftToAutoscale(value, f) || !empty {
			mapping.Content = append(mapping.Content, w.text(f.name, path), w.write(inner, join(path, f.name)))
		}
	}
	return mapping
}

// text also quotes what only other YAML readers take for something else, such as no and 02:00.
func (w *writer) text(text, path string) *yaml.Node {
	if !utf8.ValidString(text) && w.err == nil {
		w.err = api.Errorf(api.CodeInvalid, "%s holds bytes that are not UTF-8, which a manifest cannot hold", printable(path))
	}
	scalar := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: text}
	_, notBool := parseBool(text)
	unusual := func(r rune) bool { return !isAlphanumeric(r) && !strings.ContainsRune("-_./%", r) }
	if notBool == nil || strings.ContainsFunc(text, unusual) {
		scalar.Style = yaml.DoubleQuotedStyle
	}
	return scalar
}

// variableFor turns clusters.coord.tls.ca.key into SECRET_COORD_TLS_CA_KEY.
func variableFor(path string) string {
	_, path, _ = strings.Cut(path, ".")
	return "SECRET_" + strings.Map(func(r rune) rune {
		if isAlphanumeric(r) {
			return unicode.ToUpper(r)
		}
		return '_'
	}, path)
}

func isAlphanumeric(r rune) bool {
	return r < utf8.RuneSelf && (unicode.IsLetter(r) || unicode.IsDigit(r))
}
