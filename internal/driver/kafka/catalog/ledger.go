package catalog

import (
	"slices"
	"strings"

	"github.com/drover/drover/internal/model"
)

// A ledger is a resource's Parts. It tells what Drover set, and must take back once it is no
// longer declared, from what others set, which is left alone. An entry is VERB, KEY and VALUE.
type ledger []string

// The verbs of a ledger.
const (
	// verbSet is for what is declared now.
	verbSet = "set"
	// verbHad is for what was declared when the resource was last ensured to the end.
	verbHad = "had"
	// verbTried is for what an unfinished step may or may not have written.
	verbTried = "tried"
	// verbNote is for facts about the step, which a new ledger does not inherit.
	verbNote = "note"
)

// newLedger lists what is declared, and carries on what the stored resource may have left behind.
func newLedger(stored model.Resource, declared map[string]string) ledger {
	var next ledger
	for key, value := range declared {
		next = next.with(verbSet, key, value)
	}
	finished := stored.Digest != ""
	for _, entry := range stored.Parts {
		switch verb, key, value := splitEntry(entry); {
		case verb == verbSet && finished:
			next = next.with(verbHad, key, "")
		case verb == verbSet && !slices.Contains(next, entry):
			next = next.with(verbTried, key, value)
		case !finished && (verb == verbHad || verb == verbTried):
			next = next.with(verb, key, value)
		}
	}
	return next
}

// with returns the ledger with one more entry, in order.
func (l ledger) with(verb, key, value string) ledger {
	entry := verb + "\t" + key + "\t" + value
	at, found := slices.BinarySearch(l, entry)
	if found {
		return l
	}
	return slices.Insert(slices.Clip(l), at, entry)
}

// lookup returns the value of the first entry with the verb and key.
func (l ledger) lookup(verb, key string) (string, bool) {
	for _, entry := range l {
		if v, k, value := splitEntry(entry); v == verb && k == key {
			return value, true
		}
	}
	return "", false
}

// former returns the keys that were declared or tried before, and are not declared now.
func (l ledger) former() []string {
	var keys []string
	for _, entry := range l {
		verb, key, _ := splitEntry(entry)
		if _, still := l.lookup(verbSet, key); !still && verb != verbNote && !slices.Contains(keys, key) {
			keys = append(keys, key)
		}
	}
	return keys
}

// wrote reports whether a key's present value is Drover's. After a value was rejected, the one
// that somebody else had set is still theirs.
func (l ledger) wrote(key, present string) bool {
	return slices.ContainsFunc(l, func(entry string) bool {
		verb, k, value := splitEntry(entry)
		return k == key && (verb == verbHad || verb == verbTried && sameValue(value, present))
	})
}

func splitEntry(entry string) (verb, key, value string) {
	verb, rest, _ := strings.Cut(entry, "\t")
	key, value, _ = strings.Cut(rest, "\t")
	return verb, key, value
}
