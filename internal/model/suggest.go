package model

import (
	"fmt"
	"slices"
	"strings"
)

// Suggest ends an error about a name that is not among choices: with the nearest one if it is
// close enough to be a slip, and else with the choices.
func Suggest(name string, choices []string) string {
	const shown = 12
	if len(choices) == 0 {
		return "there are none"
	}
	sorted := slices.Sorted(slices.Values(choices))
	nearest, least := "", max(len(name)/3, 1)+1
	for _, choice := range sorted {
		if distance := editDistance(strings.ToLower(name), strings.ToLower(choice), least); distance < least {
			nearest, least = choice, distance
		}
	}
	switch {
	case nearest != "":
		return fmt.Sprintf("did you mean %q?", nearest)
	case len(sorted) > shown:
		return fmt.Sprintf("choose from %s and %d more", strings.Join(sorted[:shown], ", "), len(sorted)-shown)
	default:
		return "choose from " + strings.Join(sorted, ", ")
	}
}

// editDistance counts insertions, deletions, substitutions and swaps of neighbours. It may
// return limit for anything further apart.
func editDistance(a, b string, limit int) int {
	if max(len(a)-len(b), len(b)-len(a)) >= limit {
		return limit
	}
	older, previous, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := 1; i <= len(a); i++ {
		older, previous, row = previous, row, older
		row[0] = i
		for j := 1; j <= len(b); j++ {
			substitute := previous[j-1]
			if a[i-1] != b[j-1] {
				substitute++
			}
			row[j] = min(previous[j]+1, row[j-1]+1, substitute)
			if i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1] {
				row[j] = min(row[j], older[j-2]+1)
			}
		}
	}
	return row[len(b)]
}
