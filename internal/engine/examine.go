package engine

import (
	"context"
	"time"

	"github.com/drover/drover/internal/engine/world"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/plan"
	"github.com/drover/drover/internal/together"
)

// An Examination is the outcome of a full observation.
type Examination struct {
	plan.Diagnosis
	AgentOutdated bool
	// SignerExpires is when the CA does that signs members' certificates. It is zero without one.
	SignerExpires time.Time
	// Lookout can tell cheaply whether this still holds. It is nil if no member serves.
	Lookout *Lookout
}

// Examine observes a cluster through all of its machines' agents, and keeps no connection.
func (e *Engine) Examine(ctx context.Context, record model.Record) (found Examination, err error) {
	kind, err := e.driver(record.Cluster.Target.Spec.Kind)
	if err != nil {
		return found, err
	}
	view := viewOf(record)
	open := func(view *model.View) *world.World {
		return world.New(e.shared, kind, view.ID, view.Name, world.Owner{})
	}
	reader := open(view)
	defer reader.Close()
	err = together.Contain(func() (err error) {
		if view.Facts, err = reader.Observe(ctx, view); err != nil {
			return err
		}
		found = Examination{Diagnosis: plan.Diagnose(kind, record, view.Facts), AgentOutdated: reader.AgentOutdated()}
		if !found.Expire.IsZero() {
			found.SignerExpires, _ = reader.SignerExpires(ctx, view) // A renewal would say why it cannot be read.
		}
		if baseline := world.NewBaseline(view.Facts); baseline != nil {
			found.Lookout = &Lookout{open: open, baseline: baseline}
		}
		return nil
	})
	return found, err
}

// A Lookout watches a cluster through one of its agents. It is not safe for concurrent use.
type Lookout struct {
	open     func(*model.View) *world.World
	baseline *world.Baseline
	// world is nil while there is no connection.
	world *world.World
}

// Unchanged reports whether the cluster looks as it did when it was examined, under the same
// target. It keeps its connection until HangUp.
func (l *Lookout) Unchanged(ctx context.Context, record model.Record) (same bool) {
	view := viewOf(record)
	_ = together.Contain(func() error { // A full observation would show the cause.
		if l.world == nil {
			l.world = l.open(view)
		}
		same = l.world.Probe(ctx, view, l.baseline)
		return nil
	})
	return same
}

// HangUp ends the connection. The next probe makes another.
func (l *Lookout) HangUp() {
	if l != nil && l.world != nil {
		l.world.Close()
		l.world = nil
	}
}
