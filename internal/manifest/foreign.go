package manifest

import (
	"errors"
	"io"
	"strconv"
)

// A Value is part of a document that need not be a manifest, as it was typed. The zero one is absent.
type Value struct {
	node *node
	at   place
	path string
	key  string
}

// ReadDocuments reads YAML or JSON as Load does, within the same limits, and checks nothing else.
// Each file gives one entry, which is empty if it holds no document.
func ReadDocuments(path string, stdin io.Reader) (map[string][]Value, error) {
	files, err := readFiles(path, stdin)
	if err != nil {
		return nil, err
	}
	var faults report
	found, b := map[string][]Value{}, &builder{faults: &faults}
	for _, f := range files {
		documents, _, err := parseFile(b, f)
		if limit, ok := errors.AsType[overLimit](err); ok {
			return nil, Faults{limit.Fault}
		} else if err != nil {
			return nil, err
		}
		found[f.name] = nil
		for _, document := range documents {
			found[f.name] = append(found[f.name], Value{node: document, at: document.at})
		}
	}
	return found, faults.err()
}

// IsSet reports whether it is there and is not null.
func (v Value) IsSet() bool { return v.node != nil && v.node.shape != shapeNull }

// IsMap reports whether it has keys.
func (v Value) IsMap() bool { return v.node != nil && v.node.shape == shapeMap }

// IsList reports whether it has items.
func (v Value) IsList() bool { return v.node != nil && v.node.shape == shapeList }

// Text is empty unless it is a single value.
func (v Value) Text() string {
	if !v.IsSet() {
		return ""
	}
	return v.node.text
}

// Key is its key in a map, or its index in a list.
func (v Value) Key() string { return v.key }

// Entries returns the values of a map or a list, in order.
func (v Value) Entries() []Value {
	if v.node == nil {
		return nil
	}
	entries := make([]Value, len(v.node.entries))
	for i, e := range v.node.entries {
		if v.IsList() {
			e.key = strconv.Itoa(i)
		}
		entries[i] = Value{node: e.value, at: e.at, path: join(v.path, e.key), key: e.key}
	}
	return entries
}

// Lacking stands for a key that it does not have, or a part of its text, and is at its place.
func (v Value) Lacking(key string) Value { return Value{at: v.at, path: join(v.path, key), key: key} }

// Fault places a message at it.
func (v Value) Fault(message string) Fault { return v.at.fault(v.path, message) }
