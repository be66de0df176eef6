package manifest

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/drover/drover/api"
)

// A Fault is a problem at a place in a file. Line and Column count from 1, and are zero if unknown.
type Fault struct {
	File    string `json:"file"`
	Line    int    `json:"line,omitempty"`
	Column  int    `json:"column,omitempty"`
	Path    string `json:"path,omitempty"`
	Message string `json:"message"`
}

// String gives FILE:LINE:COLUMN: PATH: MESSAGE, less the parts that are unknown.
func (f Fault) String() string {
	var parts []string
	if f.File != "" {
		parts = append(parts, f.File)
	}
	if f.Line > 0 {
		parts = []string{fmt.Sprintf("%s:%d:%d", f.File, f.Line, f.Column)}
	}
	if f.Path != "" {
		parts = append(parts, f.Path)
	}
	return strings.Join(append(parts, f.Message), ": ")
}

// Faults is the error for bad input: all that is wrong with it, in file order.
type Faults []Fault

func (f Faults) Error() string {
	lines := make([]string, len(f))
	for i, fault := range f {
		lines[i] = fault.String()
	}
	return strings.Join(lines, "\n")
}

// Unwrap gives the faults the code of bad input.
func (f Faults) Unwrap() error { return &api.Error{Code: api.CodeInvalid, Message: f.Error()} }

// A place is a position in a file.
type place struct {
	file         *file
	line, column int
}

func (p place) String() string { return fmt.Sprintf("%s:%d:%d", p.file.name, p.line, p.column) }

func (p place) fault(path, message string) Fault {
	return Fault{File: p.file.name, Line: p.line, Column: p.column, Path: printable(path), Message: printable(message)}
}

// A report collects faults. One in an anchor is listed once, however many aliases repeat it.
type report struct {
	faults Faults
	seen   map[Fault]bool
	// repeats counts those left out, which take time to find all the same.
	repeats int
}

func (r *report) addf(at place, path, format string, args ...any) {
	r.add(at.fault(path, fmt.Sprintf(format, args...)))
}

func (r *report) add(fault Fault) {
	key := fault
	key.Path = key.Path[strings.LastIndexByte(key.Path, '.')+1:]
	if r.full() || r.seen[key] {
		r.repeats++
		return
	}
	if r.seen == nil {
		r.seen = map[Fault]bool{}
	}
	r.seen[key] = true
	r.faults = append(r.faults, fault)
}

func (r *report) full() bool { return len(r.faults) >= maxFaults || r.repeats >= 10*maxFaults }

// sorted returns the faults in file order, which for a folder is that of the files' names.
func (r *report) sorted() Faults {
	slices.SortStableFunc(r.faults, func(a, b Fault) int {
		return cmp.Or(strings.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line), cmp.Compare(a.Column, b.Column))
	})
	if r.full() {
		return append(r.faults, Fault{Message: "there are too many problems to list them all"})
	}
	return r.faults
}

// err returns the faults, or nil if there are none.
func (r *report) err() error {
	if len(r.faults) == 0 {
		return nil
	}
	return r.sorted()
}

// printable keeps text from a file on one short line, with nothing in it that a terminal obeys.
func printable(text string) string {
	const longest = 1000
	if len(text) > longest {
		text = strings.ToValidUTF8(text[:longest/2]+"…"+text[len(text)-longest/2:], "")
	}
	if strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) }) {
		quoted := strconv.Quote(text)
		return strings.ReplaceAll(quoted[1:len(quoted)-1], `\"`, `"`)
	}
	return text
}

// clip shortens a name or a value that goes into a message or a path.
func clip(text string) string {
	const longest = 200
	if len(text) <= longest {
		return text
	}
	return strings.ToValidUTF8(text[:longest], "") + "…"
}

// join extends a dotted path.
func join(path, key string) string {
	if path == "" {
		return clip(key)
	}
	return path + "." + clip(key)
}
