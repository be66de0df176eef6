package engine

import (
	"context"
	"slices"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/driver"
	"github.com/drover/drover/internal/model"
)

var _ api.Actor = (*Engine)(nil)

// Actions implements api.Actor. A kind without packages has none.
func (e *Engine) Actions(ctx context.Context, cluster string) (api.ActionList, error) {
	list := api.ActionList{Actions: []api.Action{}}
	record, err := e.record(ctx, cluster)
	if err != nil {
		return list, err
	}
	kind, err := e.driver(record.Cluster.Target.Spec.Kind)
	if packaged, ok := kind.(driver.Packaged); ok {
		list.Actions, err = packaged.Actions(record.Cluster.Target.Spec)
	}
	return list, err
}

// RunAction implements api.Actor.
func (e *Engine) RunAction(ctx context.Context, cluster string, call api.ActionCall) (api.ActionResult, error) {
	record, err := e.record(ctx, cluster)
	if err != nil {
		return api.ActionResult{}, err
	}
	kind, err := e.driver(record.Cluster.Target.Spec.Kind)
	if err != nil {
		return api.ActionResult{}, err
	}
	packaged, ok := kind.(driver.Packaged)
	if !ok {
		return api.ActionResult{}, api.Errorf(api.CodeInvalid, "%s is of kind %s, and only packages have actions", cluster, record.Cluster.Target.Spec.Kind)
	}
	if err := e.store.CheckMayAct(ctx, record.Cluster.ID); err != nil {
		return api.ActionResult{}, err
	}
	reader, view := e.reader(kind, record.Cluster), viewOf(record)
	defer reader.Close()
	if view.Facts, err = reader.Observe(ctx, view); err != nil {
		return api.ActionResult{}, err
	}
	result, err := reader.Act(ctx, packaged, view, call)
	return result, ofCluster(err)
}

// blanks returns, by mark, the secrets that a package's client settings may hold.
func (e *Engine) blanks(ctx context.Context, record model.Record) (map[string]string, error) {
	kind, err := e.driver(record.Cluster.Target.Spec.Kind)
	packaged, ok := kind.(driver.Packaged)
	if !ok {
		return nil, err
	}
	values := map[string]string{}
	for _, blank := range packaged.Blanks(viewOf(record)) {
		if values[blank.Mark], err = e.ring(record.Cluster).Password(ctx, driver.Password{Ref: blank.Ref, Name: blank.Name}); err != nil {
			return nil, err
		}
	}
	return values, nil
}

// newestListed returns the newest patch of a series that a spec's package lists, or nothing.
func newestListed(kind driver.Packaged, spec api.Spec, series model.Version) string {
	var patches []model.Version
	if recipes := kind.PackagesOf(spec); len(recipes) > 0 {
		for _, text := range recipes[0].Known {
			if known, _ := model.ParseVersion(text); known.Series() == series {
				patches = append(patches, known)
			}
		}
	}
	if len(patches) == 0 {
		return ""
	}
	return slices.MaxFunc(patches, model.Version.Compare).String()
}
