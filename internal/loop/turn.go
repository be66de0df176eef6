package loop

import (
	"context"
	"errors"
	"reflect"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/plan"
)

// The loop looks again soon after a step, and less often the longer nothing moves.
const (
	shortestRest = 10 * time.Millisecond
	setbackRest  = 40 * time.Millisecond
	longestRest  = time.Second
	restFraction = 25
)

// A turn is one pass of the loop.
type turn struct {
	*Loop
	record model.Record
	view   model.View
	serial int64
	// stored is the record in the journal, so that a quiet turn writes nothing.
	stored model.Record
	events []api.Event
}

func (t *turn) run(ctx context.Context) (Outcome, error) {
	operation := t.record.Operation
	decision, err := plan.Next(t.Rules, &t.view, &operation.Grant)
	if err == nil {
		err = audit(&t.view, operation.Grant, decision.Steps)
	}
	if err == nil && decision.Failure == nil && t.Neighbours != nil {
		if err := t.Neighbours.Restrain(ctx, &t.view, &decision); err != nil {
			return Outcome{}, err
		}
	}
	switch {
	case err != nil:
		return t.fail(ctx, plan.Failure{Error: api.AsError(err)})
	case decision.Failure != nil:
		return t.fail(ctx, *decision.Failure)
	}
	t.closeSteps(decision)
	if decision.Done() {
		t.record.Cluster.State = t.view.State
		t.events = append(t.events, plan.Reach(&t.record, t.Now()))
		err := t.commit(ctx)
		return Outcome{Over: err == nil}, err
	}
	steps := t.journal(decision)
	t.showWaits(decision)
	if err := t.save(ctx); err != nil || len(steps) == 0 {
		return t.outcome(len(decision.Steps) > 0), err
	}
	return t.do(ctx, decision, steps)
}

// journal records the intent of each step, and returns those that act on the world.
func (t *turn) journal(decision plan.Decision) []model.Step {
	var steps []model.Step
	open := t.openSteps()
	for _, step := range decision.Steps {
		plan.Intend(&t.view, step)
		if step.Action.OnMarks() {
			plan.Complete(&t.view, decision.Goal, step, model.Location{})
			continue
		}
		if !open[keyOf(step)] {
			t.begin(step)
		}
		steps = append(steps, step)
	}
	return steps
}

func (t *turn) do(ctx context.Context, decision plan.Decision, steps []model.Step) (Outcome, error) {
	results := t.World.Do(ctx, &t.view, decision.Goal, steps)
	if err := ctx.Err(); err != nil {
		return Outcome{}, err
	}
	var failure *plan.Failure
	advanced, finished := false, map[stepKey]bool{}
	for i, step := range steps {
		switch err := results[i].Err; {
		case errors.Is(err, model.ErrFenced), errors.Is(err, model.ErrRetargeted):
			return Outcome{}, err
		case err == nil:
			plan.Complete(&t.view, decision.Goal, step, results[i].Location)
			delete(t.setbacks, keyOf(step))
			finished[keyOf(step)] = !observed(step.Action)
			advanced = true
		case step.Action == model.GrowDisks && errors.Is(err, model.ErrInUse):
			plan.GrowIdle(&t.view, step)
			finished[keyOf(step)], advanced = true, true
		default:
			fatal := t.setBack(step, err)
			if step.Action == model.Resize && !step.Mends {
				t.giveUpResize(step, fatal)
			} else if fatal != nil && failure == nil {
				failure = &plan.Failure{Error: fatal}
			}
		}
	}
	plan.Tidy(&t.view.State)
	t.endSteps(func(key stepKey) (bool, string) { return finished[key], "" })
	if failure != nil {
		return t.fail(ctx, *failure)
	}
	t.showWaits(decision)
	return t.outcome(advanced), t.save(ctx)
}

func (t *turn) fail(ctx context.Context, failure plan.Failure) (Outcome, error) {
	t.endSteps(func(key stepKey) (bool, string) {
		culprit := failure.Member != "" && key.node == failure.Member.Node() || t.setbacks[key].fatal
		return culprit, failure.Error.Message
	})
	clear(t.setbacks)
	t.record.Cluster.State = t.view.State
	t.events = append(t.events, plan.Recover(t.Rules, &t.record, t.view.Facts, failure, t.Now()))
	t.moved = t.Now()
	err := t.commit(ctx)
	return Outcome{Over: err == nil && t.record.Operation.State != api.OperationRunning}, err
}

func (t *turn) outcome(advanced bool) Outcome {
	rest := min(t.Now().Sub(t.moved)/restFraction, longestRest)
	switch {
	// A step that keeps succeeding without effect must not spin the loop.
	case advanced && rest < shortestRest:
		return Outcome{}
	case len(t.setbacks) > 0:
		return Outcome{Rest: max(rest, setbackRest)}
	}
	if !t.settled.IsZero() {
		rest = min(rest, t.settled.Sub(t.Now()))
	}
	return Outcome{Rest: max(rest, shortestRest)}
}

func (t *turn) save(ctx context.Context) error {
	t.record.Cluster.State = t.view.State
	return t.commit(ctx)
}

func (t *turn) commit(ctx context.Context) error {
	if len(t.events) == 0 && reflect.DeepEqual(t.record, t.stored) {
		return nil
	}
	err := t.Journal.Save(ctx, t.serial, t.record, t.events)
	t.stored, t.events = plan.Snapshot(t.record), nil
	return err
}
