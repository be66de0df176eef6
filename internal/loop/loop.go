// Package loop runs one operation: observe, plan, journal, do, until nothing is left.
package loop

import (
	"context"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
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
	return Outcome{}, ctx.Err()
}
