package manifest

import (
	"fmt"
	"strings"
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
