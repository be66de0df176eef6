package manifest

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"
	"go.yaml.in/yaml/v4/plugin/loaderlimits"
)

// A yamlReader turns the parser's nodes into a tree, with aliases and merge keys resolved.
type yamlReader struct {
	*builder
	file    *file
	anchors map[*yaml.Node]anchored
}

// An anchored value is read once, and its size is spent again by each alias.
type anchored struct {
	value *node
	size  size
}

// readYAML returns the documents up to the first syntax error, which it reports.
// It fails only at a limit.
func readYAML(b *builder, f *file, text []byte) (documents []*node, complete bool, err error) {
	// The parser knows only the directive for 1.1. The two differ in scalars' types, which do not count here.
	for _, end := range []string{"\n---", "\r\n---"} {
		text = bytes.ReplaceAll(text, []byte("%YAML 1.2"+end), []byte("%YAML 1.1"+end))
	}
	deep := false
	limits := loaderlimits.New(loaderlimits.DepthFunc(func(depth int, _ *yaml.DepthContext) error {
		if deep = depth > maxDepth; deep {
			return errors.New("too deep")
		}
		return nil
	}))
	loader, err := yaml.NewLoader(bytes.NewReader(text), yaml.WithPlugin(limits))
	if err != nil {
		return nil, false, err
	}
	for {
		var parsed yaml.Node
		if err := loader.Load(&parsed); errors.Is(err, io.EOF) {
			return documents, true, nil
		} else if err != nil {
			at, message := explainSyntax(f, text, err)
			if deep {
				return nil, false, tooDeep(at)
			}
			b.faults.add(at.fault("", message))
			return documents, false, nil
		}
		reader := yamlReader{builder: b, file: f, anchors: map[*yaml.Node]anchored{}}
		document, err := reader.read(parsed.Content[0])
		if err != nil {
			return nil, false, err
		}
		documents = append(documents, document)
	}
}

// explainSyntax places a parser's error and adds the usual way out. It never quotes the line,
// which may hold a secret.
func explainSyntax(f *file, text []byte, err error) (place, string) {
	syntax, ok := errors.AsType[*yaml.LoadError](err)
	if !ok {
		return place{f, 1, 1}, "not valid YAML: " + err.Error()
	}
	at := place{f, max(syntax.Mark.Line, 1), max(syntax.Mark.Column, 1)}
	message := "not valid YAML: " + syntax.Message
	if from := syntax.ContextMark.Line; syntax.ContextMsg != "" && from > 0 && from != at.line {
		message += " (" + syntax.ContextMsg + " from line " + strconv.Itoa(from) + ")"
	}
	// The parser may notice only on the line after the slip.
	line, above := lineOf(text, at.line), lineOf(text, at.line-1)
	switch {
	case strings.HasPrefix(line, "```"):
		message += "; remove the Markdown fence"
	case strings.ContainsRune(above+line, '\u00a0'):
		message += "; replace the no-break space (U+00A0) on this line or the one above with a plain space"
	case strings.HasPrefix(strings.TrimSpace(above), "//") || strings.HasPrefix(strings.TrimSpace(line), "//"):
		message += "; a comment starts with #, not //"
	case strings.Contains(line[:len(line)-len(strings.TrimLeft(line, " \t"))], "\t"):
		message += "; indent with spaces, not tabs"
	case strings.Contains(message, "unknown anchor"):
		message += "; define it earlier in the same document, or quote a value that starts with *"
	case strings.Contains(message, "mapping values are not allowed"):
		message += `; check the indentation and the line above, and quote a value that holds ": "`
	case strings.Contains(message, "cannot start any token"):
		message += "; quote the value"
	case strings.Contains(message, "expected key"):
		message += "; check the indentation"
	}
	return at, message
}

func lineOf(text []byte, number int) string {
	for line := range bytes.Lines(text) {
		if number--; number == 0 {
			return string(line)
		}
	}
	return ""
}

func (r *yamlReader) place(parsed *yaml.Node) place { return place{r.file, parsed.Line, parsed.Column} }

func (r *yamlReader) faulty(parsed *yaml.Node, format string, args ...any) (*node, error) {
	if !r.faults.full() {
		r.faults.addf(r.place(parsed), r.path(), format, args...)
	}
	return r.begin(shapeFaulty, "", r.place(parsed))
}

func (r *yamlReader) read(parsed *yaml.Node) (*node, error) {
	if parsed.Kind == yaml.AliasNode {
		return r.alias(parsed)
	}
	before := r.used
	value, err := r.value(parsed)
	if parsed.Anchor != "" {
		r.anchors[parsed] = anchored{value, size{r.used.values - before.values, r.used.bytes - before.bytes}}
	}
	return value, err
}

func (r *yamlReader) alias(parsed *yaml.Node) (*node, error) {
	target, done := r.anchors[parsed.Alias]
	switch {
	case !done && parsed.Alias.Kind == yaml.ScalarNode: // The anchor is on a key.
		return r.value(parsed.Alias)
	case !done:
		return r.faulty(parsed, "*%s refers to a value that holds it, or that is at fault", clip(parsed.Value))
	case len(r.keys)+target.value.depth > maxDepth:
		return nil, tooDeep(r.place(parsed))
	default:
		return target.value, r.spend(r.place(parsed), target.size)
	}
}

func (r *yamlReader) value(parsed *yaml.Node) (*node, error) {
	plainTags := []string{"!!str", "!!int", "!!float", "!!bool", "!!null", "!!timestamp", "!!seq", "!!map"}
	switch {
	case parsed.Style&yaml.TaggedStyle != 0 && !slices.Contains(plainTags, parsed.Tag):
		return r.faulty(parsed, "YAML tags are not supported; quote a value that starts with !")
	case parsed.Kind == yaml.MappingNode:
		return r.mapping(parsed)
	case parsed.Kind == yaml.SequenceNode:
		return r.list(parsed)
	case parsed.Tag == "!!null":
		return r.begin(shapeNull, "", r.place(parsed))
	default:
		return r.begin(shapeScalar, parsed.Value, r.place(parsed))
	}
}

func (r *yamlReader) list(parsed *yaml.Node) (*node, error) {
	list, err := r.begin(shapeList, "", r.place(parsed))
	if err != nil {
		return nil, err
	}
	for i, item := range parsed.Content {
		value, err := r.child(strconv.Itoa(i), func() (*node, error) { return r.read(item) })
		if err != nil {
			return nil, err
		}
		list.add(entry{at: r.place(item), value: value})
	}
	return list, nil
}

func (r *yamlReader) mapping(parsed *yaml.Node) (*node, error) {
	mapping, err := r.begin(shapeMap, "", r.place(parsed))
	if err != nil {
		return nil, err
	}
	var merge entry
	for pair := range slices.Chunk(parsed.Content, 2) {
		key, e := pair[0], entry{at: r.place(pair[0])}
		if key.Kind == yaml.AliasNode {
			key = key.Alias
		}
		if key.Kind != yaml.ScalarNode {
			return r.faulty(pair[0], "a key must be text, not a map or a list; is this a template that was not filled in?")
		}
		e.key = key.Value
		if e.value, err = r.child(e.key, func() (*node, error) { return r.read(pair[1]) }); err != nil {
			return nil, err
		}
		switch {
		case key.Tag != "!!merge":
			err = r.put(mapping, e)
		case merge.value != nil:
			r.faults.addf(e.at, join(r.path(), e.key),
				"duplicate key, on line %d and on line %d; merge several maps with <<: [*a, *b]", merge.at.line, e.at.line)
		default:
			merge = e
		}
		if err != nil {
			return nil, err
		}
	}
	if merge.value != nil {
		r.merge(mapping, merge)
	}
	return mapping, nil
}

// merge adds the entries that the map lacks. Of several sources the first wins.
func (r *yamlReader) merge(mapping *node, merge entry) {
	sources := []entry{merge}
	if merge.value.shape == shapeList {
		sources = merge.value.entries
	}
	for _, source := range sources {
		if source.value.shape != shapeMap {
			if source.value.shape != shapeFaulty {
				r.faults.addf(source.at, join(r.path(), merge.key), "only maps can be merged, as in <<: *defaults")
			}
			continue
		}
		for _, e := range source.value.entries {
			if _, overridden := mapping.find(e.key); !overridden {
				mapping.add(e)
			}
		}
	}
}
