// Package artifact fetches, verifies and caches the software that members run.
package artifact

// A Package says how one piece of software is obtained from each source.
type Package struct {
	Name string
}
