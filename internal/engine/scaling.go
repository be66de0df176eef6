package engine

import (
	"context"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/driver"
	"github.com/drover/drover/internal/engine/world"
	"github.com/drover/drover/internal/model"
)

// A Meter reads one cluster's load, and keeps its connection until it is closed.
type Meter struct {
	driver.Gauge
	// View is the cluster as it was when the meter was opened.
	View  *model.View
	world *world.World
}

// Meter does no I/O. It returns nil for a kind that cannot tell its load.
func (e *Engine) Meter(record model.Record) (*Meter, error) {
	kind, err := e.driver(record.Cluster.Target.Spec.Kind)
	if err != nil {
		return nil, err
	}
	m := &Meter{View: viewOf(record)}
	m.world = world.New(e.shared, kind, m.View.ID, m.View.Name, world.Owner{})
	if m.Gauge = m.world.Gauge(m.View); m.Gauge == nil {
		m.Close()
		return nil, nil
	}
	return m, nil
}

// Close ends the connection, if there is a meter.
func (m *Meter) Close() {
	if m != nil {
		m.world.Close()
	}
}

// addScaling says in the status of each record where its pools that autoscale stand.
func (e *Engine) addScaling(ctx context.Context, records []model.Record, list []api.Status) error {
	for i := range records {
		var err error
		if list[i].Autoscale, err = e.store.PoolScalings(ctx, &records[i].Cluster); err != nil {
			return err
		}
	}
	return nil
}
