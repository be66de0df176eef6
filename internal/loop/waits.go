package loop

import (
	"cmp"
	"errors"
	"maps"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/plan"
)

const (
	// attempts is how often a step may fail for no known cause before the change does.
	attempts = 8
	// A wait gets an event, and makes the operation "waiting", once it has lasted this long.
	notableWait  = time.Second
	notableBrief = 15 * time.Second
	// slowestBoot is the least time that a resize gets while the cloud is at work on it.
	slowestBoot = 5 * time.Minute
	// shownWaits bounds the record when a whole fleet of machines is in trouble.
	shownWaits = 20
)

// A setback is the last answer of a step that must be repeated.
type setback struct {
	reason, remedy string
	unexplained    int
	fatal, notYet  bool
	since          time.Time
}

// setBack notes a step's error, and returns it if it fails the change.
func (t *turn) setBack(step model.Step, err error) *api.Error {
	key, typed := keyOf(step), api.AsError(err)
	next := setback{reason: typed.Message, remedy: typed.Remedy, since: cmp.Or(t.setbacks[key].since, t.Now())}
	_, next.notYet = errors.AsType[*model.NotYet](err)
	switch {
	// A member that was broken already does not condemn the change.
	case next.notYet || typed.Code == api.CodeUnavailable || step.Mends:
	case typed.Code == api.CodeInternal:
		next.unexplained = t.setbacks[key].unexplained + 1
		next.fatal = next.unexplained >= attempts
	default:
		next.fatal = true
	}
	t.setbacks[key] = next
	if !next.fatal {
		return nil
	}
	typed.Message = "could not " + plan.Title(step) + ": " + typed.Message
	return typed
}

// giveUpResize has a machine put back as it was if the cloud refuses its new type, or puts it off
// for too long, since its members are down meanwhile. The change fails once they are back.
func (t *turn) giveUpResize(step model.Step, cause *api.Error) {
	key := keyOf(step)
	last, limit := t.setbacks[key], plan.Timeout(t.view.Target.Spec)
	if last.notYet {
		limit = max(limit, slowestBoot)
	}
	if cause == nil && t.Now().Sub(last.since) < limit {
		return
	}
	if cause == nil {
		cause = api.Errorf(api.CodeFailed, "could not %s within %s: %s", plan.Title(step), limit, last.reason).WithRemedy("%s", last.remedy)
	}
	plan.Refuse(&t.view, step, cause)
	delete(t.setbacks, key)
	t.record.Operation.Steps += 2
	t.endSteps(func(open stepKey) (bool, string) { return open == key, cause.Message })
}

// showWaits puts the planner's waits and the steps' setbacks on the operation.
func (t *turn) showWaits(decision plan.Decision) {
	var waits []plan.Wait
	for _, step := range decision.Steps {
		if setback, ok := t.setbacks[keyOf(step)]; ok {
			waits = append(waits, plan.Wait{Wait: api.Wait{
				Node: step.Node, For: "to " + plan.Title(step), Reason: setback.reason, Remedy: setback.remedy,
			}})
		}
	}
	stuck := len(waits) == len(decision.Steps)
	waits = append(waits, decision.Shown()...)

	operation, now := t.record.Operation, t.Now()
	since := map[string]time.Time{}
	for _, wait := range operation.Waits {
		since[wait.For] = wait.Since
	}
	operation.State, operation.Waits = api.OperationRunning, nil
	current := map[string]bool{}
	for _, wait := range waits[:min(len(waits), shownWaits)] {
		if wait.Since = since[wait.For]; wait.Since.IsZero() {
			wait.Since = now
		}
		operation.Waits, current[wait.For] = append(operation.Waits, wait.Wait), true
		if age := now.Sub(wait.Since); age < notableWait || wait.Brief && age < notableBrief {
			continue
		}
		if stuck {
			operation.State = api.OperationWaiting
		}
		t.announce(wait.Wait)
	}
	maps.DeleteFunc(t.announced, func(key string, _ bool) bool { return !current[key] })
}

func (t *turn) announce(wait api.Wait) {
	if t.announced[wait.For] {
		return
	}
	t.announced[wait.For] = true
	message := "waiting " + wait.For + ": " + wait.Reason
	if wait.Remedy != "" {
		message += ". " + wait.Remedy
	}
	t.events = append(t.events, plan.Event(t.record, api.EventWaiting, message, t.Now()))
}
