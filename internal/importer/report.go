package importer

import (
	"cmp"
	"slices"

	"github.com/drover/drover/internal/manifest"
)

// An Outcome says what became of a field.
type Outcome string

// The outcomes that are reported.
const (
	// Dropped fields have no part in the manifest.
	Dropped Outcome = "dropped"
	// Changed fields are there with another value or meaning.
	Changed Outcome = "changed"
	// Placeholder marks something that the user must supply before applying.
	Placeholder Outcome = "to do"
	// Warning is one that validate gives too.
	Warning Outcome = "warning"
)

// A Note says what became of a field of the input, and why.
type Note struct {
	manifest.Fault
	Outcome Outcome
}

// String gives FILE:LINE:COLUMN: PATH: OUTCOME: MESSAGE.
func (n Note) String() string {
	n.Message = string(n.Outcome) + ": " + n.Message
	return n.Fault.String()
}

// A report holds each note and fault once, although a field may be read for many pools.
type report struct {
	notes  []Note
	faults manifest.Faults
	noted  map[Note]bool
	// refused holds places, since one fault in a field brings others in its wake.
	refused map[manifest.Fault]bool
}

func newReport() *report { return &report{noted: map[Note]bool{}, refused: map[manifest.Fault]bool{}} }

func (r *report) note(note Note) {
	if !r.noted[note] {
		r.noted[note], r.notes = true, append(r.notes, note)
	}
}

// retract takes back the notes that a field was changed, when it is dropped after all.
func (r *report) retract(place manifest.Fault) {
	r.notes = slices.DeleteFunc(r.notes, func(note Note) bool {
		note.Message = ""
		return note.Outcome == Changed && note.Fault == place
	})
}

func (r *report) refuse(fault manifest.Fault) {
	const mostFaults = 100
	place := fault
	if place.Message = ""; !r.refused[place] && len(r.faults) < mostFaults {
		r.refused[place], r.faults = true, append(r.faults, fault)
	}
}

func (r *report) err() error {
	if len(r.faults) == 0 {
		return nil
	}
	slices.SortStableFunc(r.faults, byPlace)
	return r.faults
}

func (r *report) sortedNotes() []Note {
	slices.SortStableFunc(r.notes, func(a, b Note) int { return byPlace(a.Fault, b.Fault) })
	return r.notes
}

func byPlace(a, b manifest.Fault) int {
	return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line), cmp.Compare(a.Column, b.Column))
}
