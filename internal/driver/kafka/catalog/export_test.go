package catalog

import "time"

// Impatient returns a catalog that looks for its own changes only briefly.
func (c Catalog) Impatient() Catalog {
	c.patience = 25 * time.Millisecond
	return c
}

// The tables, for comparing with a real broker's.
var (
	LiveSince      = liveSince
	TopicKeys      = topicKeys
	DefaultThreads = defaultThreads
	SameValue      = sameValue
)
