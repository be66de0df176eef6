// Package loop runs one operation: observe, plan, journal, do, until nothing is left.
package loop

import (
	"context"
	"errors"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/plan"
)

// A Journal stores one operation's record under its owner's epoch.
type Journal interface {
	// Load returns a copy that the caller may change. It fails with model.ErrFenced if the
	// operation has a newer owner or has ended.
	Load(ctx context.Context) (model.Record, error)
	// Save stores the record and its events in one transaction. It fails as Load does, or with
	// model.ErrRetargeted if the stored target's serial is not the one given.
	Save(ctx context.Context, serial int64, record model.Record, events []api.Event) error
}

// A World is one cluster's machines and software.
type World interface {
	// Observe looks at the view's machines. It fails with model.ErrFenced if one has a newer epoch.
	Observe(ctx context.Context, view *model.View) (model.Facts, error)
	// Do runs steps side by side and returns a result for each. The goal holds the bundles of
	// the steps' members. It is never given a step that acts on marks alone.
	Do(ctx context.Context, view *model.View, goal *model.Goal, steps []model.Step) []Result
}

// Neighbours are the clusters that one is linked with.
type Neighbours interface {
	// Restrain may take steps out of a decision, add waits to it, or fail it. It fails with
	// model.ErrRetargeted if it has changed the target.
	Restrain(ctx context.Context, view *model.View, decision *plan.Decision) error
}

// A Result is a step's outcome.
//
// model.NotYet and api.CodeUnavailable make the operation wait and repeat the step. An error with
// no code is repeated a few times. Any other fails the change.
type Result struct {
	Err error
	// Location answers model.CreateMachine.
	Location model.Location
}

// A Loop runs one operation. It keeps only timers in memory, so a new one can take over at any point.
type Loop struct {
	Rules   model.Rules
	Journal Journal
	World   World
	Now     func() time.Time
	// Neighbours may be nil.
	Neighbours Neighbours

	watches  map[model.MemberID]watch
	setbacks map[stepKey]setback
	// announced holds the waits that have had their event.
	announced map[string]bool
	// shared holds the nodes that are known to have several members.
	shared map[string]bool
	// moved is when a step last began or ended.
	moved time.Time
	// settled is when the next member will have settled, if one is settling.
	settled time.Time
}

// An Outcome says what follows a turn.
type Outcome struct {
	// Over is set once the operation has ended or paused.
	Over bool
	// Rest is how long to wait before the next turn, unless the target changes first.
	Rest time.Duration
}

// Turn observes once and does the next batch of steps. After model.ErrFenced the caller must
// stop; after any other error it may go on.
func (l *Loop) Turn(ctx context.Context) (Outcome, error) {
	record, err := l.Journal.Load(ctx)
	if err != nil {
		return Outcome{}, err
	}
	if l.setbacks == nil {
		l.setbacks, l.announced, l.shared, l.moved = map[stepKey]setback{}, map[string]bool{}, map[string]bool{}, l.Now()
	}
	cluster := record.Cluster
	t := &turn{Loop: l, record: record, serial: cluster.Target.Serial, stored: plan.Snapshot(record)}
	t.view = model.View{ID: cluster.ID, Name: cluster.Name, Target: cluster.Target, State: cluster.State}
	if t.view.Facts, err = l.World.Observe(ctx, &t.view); err != nil {
		return Outcome{}, err
	}
	l.watch(&t.view)
	plan.Learn(&t.view)
	outcome, err := t.run(ctx)
	if errors.Is(err, model.ErrRetargeted) {
		clear(l.setbacks)
		return Outcome{}, nil // Every step can be repeated, so what was not stored is not lost.
	}
	return outcome, err
}
