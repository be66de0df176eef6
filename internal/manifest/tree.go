package manifest

import (
	"strconv"
	"strings"
)

// A shape is what sort of value a node is, in the words of an error.
type shape string

const (
	shapeNull   shape = "nothing"
	shapeScalar shape = "a single value"
	shapeList   shape = "a list"
	shapeMap    shape = "a map"
	// shapeFaulty stands for a value that has been reported already.
	shapeFaulty shape = "a fault"
)

// A node is a value as it was typed, from YAML or JSON. Aliases share one node.
type node struct {
	shape shape
	text  string
	at    place
	// entries are a map's, after merging, or a list's, with no keys.
	entries []entry
	// index finds a large map's entries by key.
	index map[string]int
	// depth counts the levels of maps and lists in it.
	depth int
}

// An entry is at its key, or in a list at its value.
type entry struct {
	key   string
	at    place
	value *node
}

// find looks up a map's key, or a list's index.
func (n *node) find(key string) (entry, bool) {
	if n.shape == shapeList {
		if i, err := strconv.Atoi(key); err == nil && i >= 0 && i < len(n.entries) {
			return n.entries[i], true
		}
		return entry{}, false
	}
	if n.index != nil {
		i, ok := n.index[key]
		return n.entries[i], ok
	}
	for _, e := range n.entries {
		if e.key == key {
			return e, true
		}
	}
	return entry{}, false
}

// textOf returns the text of a map's entry, which is empty unless it is a scalar.
func (n *node) textOf(key string) string {
	if e, ok := n.find(key); ok {
		return e.value.text
	}
	return ""
}

// add appends to a list, or to a map that lacks the key.
func (n *node) add(e entry) {
	const scanned = 12
	n.entries = append(n.entries, e)
	n.depth = max(n.depth, e.value.depth+1)
	if n.shape != shapeMap || len(n.entries) <= scanned {
		return
	}
	if n.index == nil {
		n.index = map[string]int{}
	}
	for i := len(n.index); i < len(n.entries); i++ {
		n.index[n.entries[i].key] = i
	}
}

// locate returns the place of a dotted path, or of the nearest thing above it that exists.
// Keys may hold dots themselves, so the longest one that fits is taken.
func (n *node) locate(path string) place {
	at := n.at
	for end := len(path); end > 0; {
		e, ok := n.find(path[:end])
		if !ok {
			end = strings.LastIndexByte(path[:end], '.')
			continue
		}
		n, at, path = e.value, e.at, strings.TrimPrefix(path[end:], ".")
		end = len(path)
	}
	return at
}

// A builder holds what the readers of YAML and JSON share as they build trees.
type builder struct {
	budget
	faults *report
	// keys lead from the document's top to the value being read.
	keys []string
}

// child reads the value under a key or an index.
func (b *builder) child(key string, read func() (*node, error)) (*node, error) {
	b.keys = append(b.keys, key)
	defer func() { b.keys = b.keys[:len(b.keys)-1] }()
	return read()
}

func (b *builder) path() string {
	path := ""
	for _, key := range b.keys {
		path = join(path, key)
	}
	return path
}

// begin counts a new node, before anything in it is read.
func (b *builder) begin(s shape, text string, at place) (*node, error) {
	n := &node{shape: s, text: text, at: at}
	if s == shapeMap || s == shapeList {
		n.depth = 1
	}
	if len(b.keys)+n.depth > maxDepth {
		return nil, tooDeep(at)
	}
	return n, b.spend(at, size{values: 1, bytes: len(text)})
}

// put adds an entry to a map, unless its key is a duplicate.
func (b *builder) put(n *node, e entry) error {
	if first, ok := n.find(e.key); ok {
		b.duplicate(first.at, e)
	} else {
		n.add(e)
	}
	return b.spend(e.at, size{bytes: len(e.key)})
}

func (b *builder) duplicate(first place, second entry) {
	if !b.faults.full() {
		b.faults.addf(second.at, join(b.path(), second.key),
			"duplicate key, on line %d and on line %d; keep one", first.line, second.at.line)
	}
}
