package importer

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/drover/drover/internal/manifest"
	"github.com/drover/drover/internal/model"
)

// A field is part of a document, and remembers whether anything was made of it. Whatever is
// never read is reported as dropped, so no field can go missing unsaid.
type field struct {
	value  manifest.Value
	parent *field
	report *report

	entries []*field
	byKey   map[string]*field
	// settled covers all that is in it, and opened says that something in it is settled.
	settled, opened bool
}

func (f *field) isSet() bool { return f.value.IsSet() }

func (f *field) key() string { return f.value.Key() }

func (f *field) children() []*field {
	if f.byKey == nil {
		f.byKey = map[string]*field{}
		for _, value := range f.value.Entries() {
			child := &field{value: value, parent: f, report: f.report}
			f.entries, f.byKey[value.Key()] = append(f.entries, child), child
		}
	}
	return f.entries
}

// get follows keys. What is not there gives a field that is not set.
func (f *field) get(keys ...string) *field {
	for _, key := range keys {
		f.pairs()
		child, found := f.byKey[key]
		if !found {
			child = f.part(key)
		}
		f = child
	}
	return f
}

// part names something that is not a value of its own, such as one line of its text.
func (f *field) part(key string) *field {
	return &field{value: f.value.Lacking(key), parent: f, report: f.report}
}

func (f *field) pairs() []*field {
	if f.isSet() && !f.value.IsMap() {
		f.refuse("must be a map of names to values")
		return nil
	}
	return f.children()
}

func (f *field) items() []*field {
	if f.isSet() && !f.value.IsList() {
		f.refuse("must be a list")
		return nil
	}
	return f.children()
}

// peek reads a single value without counting it as carried over.
func (f *field) peek() string {
	if f.value.IsMap() || f.value.IsList() {
		f.refuse("must be a single value")
	}
	return f.value.Text()
}

func (f *field) text() string {
	f.settle()
	return f.peek()
}

func (f *field) required() string {
	text := f.text()
	if text == "" {
		f.refuse("is required; give it a value")
	}
	return text
}

// number returns zero for a field that is not set.
func (f *field) number() int {
	text := f.text()
	number, err := strconv.ParseInt(text, 10, 32)
	if err != nil && text != "" {
		f.refuse("%q is not a whole number", text)
		return 0
	}
	return int(number)
}

// oneOf returns the value in lower case. The first choice is the default.
func (f *field) oneOf(choices ...string) string {
	text := cmp.Or(strings.ToLower(f.text()), choices[0])
	if !slices.Contains(choices, text) {
		f.refuse("unknown value %q; %s", f.peek(), model.Suggest(text, choices))
	}
	return text
}

func (f *field) flag(fallback bool) bool {
	switch text := f.text(); strings.ToLower(text) {
	case "true", "yes", "on":
		return true
	case "false", "no", "off":
		return false
	case "":
	default:
		f.refuse("%q is neither true nor false", text)
	}
	return fallback
}

func (f *field) settle() {
	if !f.isSet() {
		return
	}
	f.settled = true
	for above := f.parent; above != nil; above = above.parent {
		above.opened = true
	}
}

func (f *field) refuse(format string, args ...any) {
	f.report.refuse(f.value.Fault(fmt.Sprintf(format, args...)))
}

// note reports on a field whether or not it is set.
func (f *field) note(outcome Outcome, format string, args ...any) {
	f.settle()
	f.report.note(Note{Outcome: outcome, Fault: f.value.Fault(fmt.Sprintf(format, args...))})
}

func (f *field) drop(format string, args ...any) {
	if f.isSet() {
		f.note(Dropped, format, args...)
	}
}

func (f *field) change(format string, args ...any) { f.note(Changed, format, args...) }

// sweep reports the largest parts of which nothing was read. Reasons are by the key of the part.
func (f *field) sweep(reasons func(key string) string) {
	switch {
	case f.settled || !f.isSet():
	case f.opened:
		for _, child := range f.children() {
			child.sweep(reasons)
		}
	case len(f.children()) > 0 || f.value.Text() != "":
		f.drop("%s", reasons(f.key()))
	}
}
