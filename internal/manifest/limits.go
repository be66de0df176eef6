package manifest

import (
	"bytes"
	"fmt"
)

// Limits on all that one call of Load reads.
const (
	maxBytes  = 16 << 20
	maxDepth  = 64
	maxValues = 2_000_000
	// maxExpandedBytes bounds what aliases of one long text can grow to.
	maxExpandedBytes = 4 * maxBytes
	maxSecretBytes   = 1 << 20
	maxFaults        = 20_000
)

// A size is an amount of data, with aliases expanded. Keys count as bytes, not as values.
type size struct{ values, bytes int }

// A budget counts what has been read against the limits.
type budget struct{ used size }

// An overLimit ends all reading at once.
type overLimit struct{ Fault }

func (e overLimit) Error() string { return e.String() }

func (b *budget) spend(at place, more size) error {
	b.used.values += more.values
	b.used.bytes += more.bytes
	switch {
	case b.used.values > maxValues:
		return tooManyValues(at)
	case b.used.bytes > maxExpandedBytes:
		return overLimit{at.fault("", fmt.Sprintf(
			"holds more than %d MiB of text once aliases are expanded; split it into several manifests", maxExpandedBytes>>20))}
	default:
		return nil
	}
}

// screen refuses a file that has too many values by its punctuation alone, because the YAML
// parser builds a whole document before anything can count it.
func screen(f *file, text []byte) error {
	count := func(marks ...string) (n int) {
		for _, mark := range marks {
			n += bytes.Count(text, []byte(mark))
		}
		return n
	}
	if len(text) > maxValues && max(count(","), count(": ", ":\n", ":\r", "- ", "-\n", "-\r", "? ", "?\n")) > maxValues {
		return tooManyValues(place{f, 1, 1})
	}
	return nil
}

func tooManyValues(at place) error {
	return overLimit{at.fault("", fmt.Sprintf(
		"holds more than %d million values once aliases are expanded; split it into several manifests", maxValues/1_000_000))}
}

func tooDeep(at place) error {
	return overLimit{at.fault("", fmt.Sprintf("is nested more than %d levels deep; no manifest needs that", maxDepth))}
}
