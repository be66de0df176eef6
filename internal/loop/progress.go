package loop

import (
	"slices"
	"strings"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/plan"
)

// A stepKey is the same for a step and its repeats.
type stepKey struct{ action, node, member, resource string }

func keyOf(step model.Step) stepKey {
	return stepKey{string(step.Action), step.Node, step.Member.Name(), step.Resource.ID}
}

func keyOfProgress(progress api.Progress) stepKey {
	return stepKey{progress.Action, progress.Node, progress.Member, progress.Resource}
}

// title is plan.Title for a step of which only the key is left.
func (t *turn) title(key stepKey) string {
	if key.member != "" && t.shared[key.node] {
		return key.action + " " + string(model.NewMemberID(key.node, key.member))
	}
	return strings.TrimSpace(key.action + " " + key.node + key.resource)
}

// observed reports whether an action is only asked for, and ends when its member comes to rest.
func observed(action model.Action) bool {
	return action == model.Start || action == model.Restart || action == model.Stop || action == model.Reboot
}

func (t *turn) openSteps() map[stepKey]bool {
	open := map[stepKey]bool{}
	for _, progress := range t.record.Operation.Running {
		open[keyOfProgress(progress)] = true
	}
	return open
}

func (t *turn) begin(step model.Step) {
	operation, key := t.record.Operation, keyOf(step)
	if step.Shares {
		t.shared[step.Node] = true
	}
	operation.Step++
	operation.Rolls = operation.Rolls || step.Action == model.Restart || step.Action == model.Resize
	operation.Steps = max(operation.Steps, operation.Step)
	progress := api.Progress{
		Number: operation.Step, Action: key.action, Node: key.node, Member: key.member, Resource: key.resource,
		Reason: step.Reason, Started: t.Now(), Shares: step.Shares,
	}
	operation.Running = append(operation.Running, progress)
	t.stepEvent(api.EventStepStarted, progress, strings.TrimSuffix(plan.Title(step)+": "+step.Reason, ": "))
}

// closeSteps ends the steps that are neither repeated nor waited for.
func (t *turn) closeSteps(decision plan.Decision) {
	repeated, waits := map[stepKey]bool{}, map[model.MemberID]plan.Wait{}
	acted := map[model.MemberID]bool{}
	for _, step := range decision.Steps {
		repeated[keyOf(step)], acted[step.Member] = true, true
	}
	for _, wait := range decision.Waits {
		waits[wait.Member] = wait
	}
	t.endSteps(func(key stepKey) (bool, string) {
		member := model.NewMemberID(key.node, key.member)
		// A drain goes on in the software while the planner attends to something more urgent.
		if _, exists := t.view.State.Members[member]; exists && key.action == string(model.Drain) && !acted[member] {
			return decision.Done(), ""
		}
		wait, troubled := waits[member]
		if !troubled || !observed(model.Action(key.action)) {
			return !repeated[key], ""
		}
		return !repeated[key] && !wait.Brief, wait.Reason
	})
	for key := range t.setbacks {
		if !repeated[key] {
			delete(t.setbacks, key)
		}
	}
}

// endSteps ends each running step that judge says is over, as failed if it gives a problem.
func (t *turn) endSteps(judge func(stepKey) (over bool, problem string)) {
	operation := t.record.Operation
	operation.Running = slices.DeleteFunc(operation.Running, func(progress api.Progress) bool {
		key := keyOfProgress(progress)
		over, problem := judge(key)
		switch {
		case over && problem == "":
			t.stepEvent(api.EventStepDone, progress, t.title(key))
		case over:
			t.stepEvent(api.EventStepFailed, progress, problem)
		}
		return over
	})
}

func (t *turn) stepEvent(kind api.EventType, progress api.Progress, message string) {
	t.moved = t.Now()
	event := plan.Event(t.record, kind, message, t.moved)
	event.Step, event.Steps = &progress, t.record.Operation.Steps
	t.events = append(t.events, event)
}
