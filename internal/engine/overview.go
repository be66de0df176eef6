package engine

import (
	"context"
	"maps"
	"slices"

	"github.com/drover/drover/api"
)

// mostFlagged bounds the clusters that an overview names as needing attention.
const mostFlagged = 8

var _ api.Surveyor = (*Engine)(nil)

// Overview implements api.Surveyor.
func (e *Engine) Overview(ctx context.Context, query api.OverviewQuery) (overview api.Overview, err error) {
	size, err := pageSize(query.Page)
	if err != nil {
		return overview, err
	}
	query.Limit = size + 1
	census, err := e.store.Census(ctx, query, mostFlagged)
	if err != nil {
		return overview, err
	}
	if len(census.Selected) > size {
		census.Selected, overview.Next = census.Selected[:size], census.Selected[size-1]
	}
	byName, err := e.store.Records(ctx, slices.Concat(census.Attention, census.Selected))
	if err != nil {
		return overview, err
	}
	ids := clusterIDs(slices.Collect(maps.Values(byName)))
	conditions, err := e.store.Conditions(ctx, ids)
	if err != nil {
		return overview, err
	}
	failures, err := e.store.ClusterFailures(ctx, ids)
	briefs := func(names []string) []api.Brief {
		list := []api.Brief{}
		for _, name := range names {
			if record, exists := byName[name]; exists {
				status := e.unobserved(record, conditions[record.Cluster.ID])
				status.Failure = failures[record.Cluster.ID]
				list = append(list, api.Brief{Status: status, Package: census.Alike[name].Package, Concern: census.Alike[name].Concern})
			}
		}
		return list
	}
	overview.Counts, overview.Attention, overview.Clusters = census.Counts, briefs(census.Attention), briefs(census.Selected)
	return overview, err
}
