package engine

import (
	"context"
	"io"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/driver"
	"github.com/drover/drover/internal/engine/world"
	"github.com/drover/drover/internal/fault"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/plan"
	"github.com/drover/drover/internal/together"
)

// Clusters implements api.Service. One that cannot be described is listed with the cause.
func (e *Engine) Clusters(ctx context.Context) ([]api.Status, error) {
	records, err := e.store.AllRecords(ctx)
	if err != nil {
		return nil, err
	}
	list := make([]api.Status, len(records))
	errs := together.Each(records, parallelClusters, func(i int, record model.Record) (err error) {
		list[i], _, err = e.describe(ctx, record)
		return err
	})
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	for i, err := range errs {
		if err != nil {
			list[i] = storedStatus(records[i])
			list[i].Warnings = []string{"it cannot be observed: " + fault.Conceal(ctx, e.logger, err).Error()}
		}
	}
	return list, e.addFailures(ctx, records, list)
}

func storedStatus(record model.Record) api.Status {
	cluster, spec := record.Cluster, record.Cluster.Target.Spec
	status := api.Status{
		Name: cluster.Name, Manifest: cluster.Manifest, Kind: spec.Kind, Version: spec.Version, Labels: spec.Labels,
		Revision: cluster.Target.Revision, State: cluster.Lifecycle, Health: api.UnknownHealth,
		Endpoints: map[string][]string{}, Nodes: []api.NodeStatus{},
		LastRoll: cluster.LastRoll, RecoverableUntil: cluster.Target.KeepUntil,
	}
	if record.Operation != nil {
		status.Operation = &record.Operation.Operation
	}
	return status
}

func (e *Engine) describe(ctx context.Context, record model.Record) (status api.Status, why api.Why, err error) {
	kind, err := e.driver(record.Cluster.Target.Spec.Kind)
	if err != nil {
		return api.Status{}, api.Why{}, err
	}
	reader, view := e.reader(kind, record.Cluster), viewOf(record)
	defer reader.Close()
	err = together.Contain(func() (err error) {
		if view.Facts, err = reader.Observe(ctx, view); err != nil {
			return err
		}
		status, why = plan.Describe(kind, record, view.Facts, e.now())
		status.Endpoints = kind.Endpoints(view)
		reader.Report(ctx, view, &status)
		if err := e.describeSafety(ctx, record.Cluster, &status); err != nil {
			return err
		}
		return e.annotate(ctx, record, &status, &why)
	})
	return status, why, err
}

// Status implements api.Service.
func (e *Engine) Status(ctx context.Context, cluster string) (api.Status, error) {
	record, err := e.record(ctx, cluster)
	if err != nil {
		return api.Status{}, err
	}
	list := make([]api.Status, 1)
	if list[0], _, err = e.describe(ctx, record); err == nil {
		err = e.addFailures(ctx, []model.Record{record}, list)
	}
	return list[0], err
}

// Why implements api.Service.
func (e *Engine) Why(ctx context.Context, cluster string) (api.Why, error) {
	record, err := e.record(ctx, cluster)
	if err != nil {
		return api.Why{}, err
	}
	_, why, err := e.describe(ctx, record)
	if err != nil || why.Operation != nil {
		return why, err
	}
	e.explainEdits(ctx, record, &why)
	last, err := e.store.Operations(ctx, cluster, 1)
	if len(last) > 0 && last[0].State != api.OperationSucceeded {
		why.Operation = &last[0].Operation
	}
	return why, err
}

// Names implements api.Service.
func (e *Engine) Names(ctx context.Context) (map[string][]string, error) {
	records, err := e.store.AllRecords(ctx)
	if err != nil {
		return nil, err
	}
	names := make(map[string][]string, len(records))
	for _, record := range records {
		names[record.Cluster.Name] = world.Nodes(record.Cluster.Target, record.Cluster.State)
	}
	return names, nil
}

// History implements api.Service.
func (e *Engine) History(ctx context.Context, cluster string) ([]api.Revision, error) {
	record, err := e.record(ctx, cluster)
	if err != nil {
		return nil, err
	}
	settings, err := e.store.RevisionSettings(ctx, record.Cluster.ID)
	if err != nil {
		return nil, err
	}
	revisions, err := e.store.Revisions(ctx, record.Cluster.ID)
	for i := range revisions {
		revisions[i].Settings = settings[revisions[i].Number]
		var before api.Spec
		if i+1 < len(revisions) {
			before = revisions[i+1].Spec
		}
		revisions[i].Changes = append([]api.Change{}, plan.Diff(before, revisions[i].Spec)...)
	}
	return revisions, err
}

// settings renders those that are kept with a cluster's revision. They are only for people to
// read, so a driver that panics on them stops nothing.
func (e *Engine) settings(cluster *model.Cluster) (settings map[string]string) {
	if renderer, ok := e.drivers[cluster.Target.Spec.Kind].(driver.Renderer); ok && !cluster.Target.Delete {
		_ = together.Contain(func() error {
			settings = renderer.Settings(viewOf(model.Record{Cluster: *cluster}))
			return nil
		})
	}
	return settings
}

// Logs implements api.Service.
func (e *Engine) Logs(ctx context.Context, query api.LogQuery) (io.ReadCloser, error) {
	record, err := e.record(ctx, query.Cluster)
	if err != nil {
		return nil, err
	}
	kind, err := e.driver(record.Cluster.Target.Spec.Kind)
	if err != nil {
		return nil, err
	}
	reader := e.reader(kind, record.Cluster)
	log, err := reader.Logs(ctx, viewOf(record), query)
	if err != nil {
		reader.Close()
		return nil, ofCluster(err)
	}
	return ownedLog{log, reader}, nil
}

// An ownedLog takes its connection with it.
type ownedLog struct {
	io.ReadCloser
	world *world.World
}

func (l ownedLog) Close() error {
	defer l.world.Close()
	return l.ReadCloser.Close()
}
