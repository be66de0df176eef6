package api

import (
	"context"
	"net/http"
)

// A Surveyor sums up a project's clusters from what is stored. The engine and Client implement it.
type Surveyor interface {
	// Overview takes no longer for a large fleet than for a small one, unless the query must search it.
	Overview(ctx context.Context, query OverviewQuery) (Overview, error)
}

// A Concern is why a cluster needs a person.
type Concern string

// The concerns. A cluster has the first that fits.
const (
	ConcernUnavailable Concern = "unavailable"
	// ConcernPaused and ConcernFailed are about its last operation.
	ConcernPaused Concern = "paused"
	ConcernFailed Concern = "failed"
	// ConcernUpkeep is maintenance that cannot go on until its user does something.
	ConcernUpkeep Concern = "action-needed"
	// ConcernWaiting is an operation that stands still.
	ConcernWaiting  Concern = "waiting"
	ConcernDegraded Concern = "degraded"
	// ConcernBackup is a scheduled backup that fails.
	ConcernBackup  Concern = "backup-failing"
	ConcernDrifted Concern = "drifted"
)

// Concerns lists them, the gravest first.
func Concerns() []Concern {
	return []Concern{ConcernUnavailable, ConcernPaused, ConcernFailed, ConcernUpkeep, ConcernWaiting, ConcernDegraded, ConcernBackup, ConcernDrifted}
}

// An OverviewQuery selects the clusters that an overview lists. Its counts are always of all.
type OverviewQuery struct {
	Page
	// Search holds words, each of which is part of the name, the manifest, the kind, the package,
	// the version, or a label as NAME=VALUE.
	Search string
	// Name is a whole one. Kind may also be a package's name.
	Name, Kind, Version string
	// Condition is a Health, or stopped.
	Condition string
	// Only is attention for those with a concern, or busy for those with an operation under way.
	Only string
}

// An Overview is a project's fleet at a glance.
type Overview struct {
	Counts []Headcount `json:"counts"`
	// Attention has the first few of the clusters with a concern, the gravest first.
	Attention []Brief `json:"attention"`
	// Clusters are a page of those that the query selects, by name.
	Clusters []Brief `json:"clusters"`
	// Next, if set, is where the next page begins.
	Next string `json:"next,omitempty"`
}

// A Headcount is the number of clusters that are alike.
type Headcount struct {
	Kind    string `json:"kind"`
	Package string `json:"package,omitempty"`
	Version string `json:"version"`
	// Condition is their Health, or stopped for those that are so on purpose.
	Condition string  `json:"condition"`
	Concern   Concern `json:"concern,omitempty"`
	// Busy is set if each has an operation under way.
	Busy     bool `json:"busy,omitempty"`
	Clusters int  `json:"clusters"`
}

// A Brief is a cluster as it was last observed.
type Brief struct {
	Status
	Package string  `json:"package,omitempty"`
	Concern Concern `json:"concern,omitempty"`
}

var _ Surveyor = (*Client)(nil)

// Overview implements Surveyor.
func (c *Client) Overview(ctx context.Context, query OverviewQuery) (Overview, error) {
	return receive[Overview](ctx, c, newCall(http.MethodGet, "overview").withQuery(query.values(map[string]string{
		"search": query.Search, "name": query.Name, "kind": query.Kind, "version": query.Version, "condition": query.Condition, "only": query.Only,
	})))
}
