package engine

import (
	"cmp"
	"context"
	"slices"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/store"
	"github.com/drover/drover/internal/together"
)

// mostSuggested bounds the names that are searched for one like a name that is not found.
const mostSuggested = 200

func pageSize(page api.Page) (int, error) {
	if page.Limit < 0 || page.Limit > api.MaxPageSize {
		return 0, api.Errorf(api.CodeInvalid, "a page holds from 1 to %d items, and not %d", api.MaxPageSize, page.Limit)
	}
	return cmp.Or(page.Limit, api.DefaultPageSize), nil
}

func clusterIDs(records []model.Record) []string {
	ids := make([]string, len(records))
	for i, record := range records {
		ids[i] = record.Cluster.ID
	}
	return ids
}

// ClusterPage implements api.Resources.
func (e *Engine) ClusterPage(ctx context.Context, query api.ClusterQuery) (page api.ClusterList, err error) {
	if query.Limit, err = pageSize(query.Page); err != nil {
		return page, err
	}
	records, next, err := e.store.ClusterPage(ctx, query)
	if err != nil {
		return page, err
	}
	conditions, err := e.store.Conditions(ctx, clusterIDs(records))
	if err != nil {
		return page, err
	}
	page = api.ClusterList{Clusters: make([]api.Status, len(records)), Next: next}
	for i, record := range records {
		page.Clusters[i] = e.unobserved(record, conditions[record.Cluster.ID])
	}
	return page, e.addFailures(ctx, records, page.Clusters)
}

// addFailures completes the status of each record.
func (e *Engine) addFailures(ctx context.Context, records []model.Record, list []api.Status) error {
	failures, err := e.store.ClusterFailures(ctx, clusterIDs(records))
	for i, record := range records {
		list[i].Failure = failures[record.Cluster.ID]
	}
	if err != nil {
		return err
	}
	return e.addScaling(ctx, records, list)
}

// unobserved describes a cluster by what is stored.
func (e *Engine) unobserved(record model.Record, condition store.Condition) api.Status {
	cluster, status := &record.Cluster, storedStatus(record)
	condition.Describe(&status)
	for _, node := range cluster.Target.Nodes {
		location := cluster.State.Machines[node.Name].Location
		shown := api.NodeStatus{
			Name: node.Name, Pool: node.Pool, Zone: node.Zone, Provider: node.Provider, Host: node.Host, Address: location.Address, Folder: location.Folder,
			State: "unknown", Config: "unknown", Out: slices.Contains(cluster.Target.Out, node.Name), Members: []api.MemberStatus{},
		}
		status.Nodes = append(status.Nodes, shown)
	}
	seen := make(map[string]store.NodeHealth, len(condition.Nodes))
	for _, node := range condition.Nodes {
		seen[node.Name] = node
	}
	for i := range status.Nodes {
		switch node, health := &status.Nodes[i], seen[status.Nodes[i].Name]; {
		case health.Drifted:
			node.State, node.Config = string(health.State), "out-of-sync"
		case health.State == store.NodeHealthy:
			node.State, node.Config = string(health.State), "in-sync"
		case health.State != "":
			node.State = string(health.State)
		}
	}
	if kind, ok := e.drivers[status.Kind]; ok {
		_ = together.Contain(func() error { // Without them there is only less to say.
			status.Endpoints = kind.Endpoints(viewOf(record))
			return nil
		})
	}
	return status
}

// OperationPage implements api.Resources.
func (e *Engine) OperationPage(ctx context.Context, query api.OperationQuery) (page api.OperationList, err error) {
	size, err := pageSize(query.Page)
	if err != nil {
		return page, err
	}
	query.Limit = size + 1
	stored, err := e.store.OperationPage(ctx, query)
	if err == nil && len(stored) == 0 && query.Cluster != "" {
		err = e.everExisted(ctx, query.Cluster)
	}
	if len(stored) > size {
		stored, page.Next = stored[:size], stored[size-1].ID
	}
	page.Operations = make([]api.Operation, len(stored))
	for i, operation := range stored {
		page.Operations[i] = operation.Operation
	}
	return page, err
}

// ManifestPage implements api.Resources.
func (e *Engine) ManifestPage(ctx context.Context, query api.Page) (page api.ManifestList, err error) {
	size, err := pageSize(query)
	if err != nil {
		return page, err
	}
	names, err := e.store.ManifestNames(ctx, query.After, size+1)
	if err != nil {
		return page, err
	}
	if len(names) > size {
		names, page.Next = names[:size], names[size-1]
	}
	page.Manifests, err = e.store.Manifests(ctx, names)
	return page, err
}

// ManifestStatus implements api.Resources.
func (e *Engine) ManifestStatus(ctx context.Context, name string) (api.ManifestStatus, error) {
	found, err := e.store.Manifests(ctx, []string{name})
	if err != nil {
		return api.ManifestStatus{}, err
	}
	if len(found) == 0 {
		return api.ManifestStatus{}, e.noSuchManifest(ctx, name)
	}
	return found[0], nil
}

// EventSpan returns the IDs of the first and the last event that are kept.
func (e *Engine) EventSpan(ctx context.Context) (first, last int64, err error) {
	span, err := e.store.EventSpan(ctx)
	return span.First, span.Last, err
}
