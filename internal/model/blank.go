package model

import (
	"encoding/json"
	"strings"
)

// A Blank is a secret that the engine writes in place of a mark in a text.
type Blank struct {
	// Mark stands for the value as it is, and Quoted for the value within a JSON string.
	Mark, Quoted string
	// Ref names a secret of the spec. Without it the value is generated, and kept under Name.
	Ref, Name string
}

// Filler returns what fills in the blanks, whose values are by Mark.
func Filler(blanks []Blank, values map[string]string) *strings.Replacer {
	var pairs []string
	for _, blank := range blanks {
		pairs = append(pairs, blank.Mark, values[blank.Mark], blank.Quoted, Escape(values[blank.Mark]))
	}
	return strings.NewReplacer(pairs...)
}

// Escape returns text as it is written between the quotes of a JSON string.
func Escape(text string) string {
	var quoted strings.Builder
	encoder := json.NewEncoder(&quoted)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(text) // A string always encodes.
	return quoted.String()[1 : quoted.Len()-len("\"\n")]
}
