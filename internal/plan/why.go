package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/drover/drover/api"
)

// explainStatus says what a cluster waits for. The planner is nil if the cluster has no goal.
func explainStatus(p *planner, status api.Status, hasServed bool) api.Why {
	name, operation := status.Name, status.Operation
	why := api.Why{Cluster: name, Operation: operation, Waits: []api.Wait{}}
	switch {
	case operation != nil && !operation.Interrupted && len(operation.Waits) > 0:
		why.Waits = operation.Waits
	case p != nil && (operation != nil || !p.view.Target.Stopped):
		why.Waits = append(why.Waits, p.presentWaits(operation)...)
	}
	switch {
	case operation != nil:
		why.Summary, why.Remedy = explainOperation(name, operation, len(why.Waits) > 0)
	case status.State == api.Deleted:
		why.Summary, why.Remedy = name+" was destroyed, and its data is being kept.", keptError(name).Remedy
	case status.State == api.Stopped:
		why.Summary, why.Remedy = name+" is stopped.", "Start it: drover start "+name
	case status.State == api.Failed:
		why.Summary = name + " did not reach its spec, and nothing is working on it."
		switch {
		case p == nil:
			why.Remedy = "Finish its deletion: drover destroy " + name
		case hasServed:
			why.Remedy = "Mend the cause, and apply its manifest again."
		default:
			why.Remedy = "Apply a corrected manifest, or remove it with drover destroy " + name + "."
		}
	case status.Health != api.Healthy:
		why.Summary = fmt.Sprintf("%s is %s, and no operation is under way.", name, status.Health)
	case slices.ContainsFunc(status.Nodes, func(node api.NodeStatus) bool { return node.Config != "in-sync" || node.Leaving }):
		why.Summary, why.Remedy = name+" is healthy, with a change that was not finished.", "Apply its manifest to finish it."
	default:
		why.Summary = name + " is healthy, and waits for nothing."
	}
	if operation == nil && why.Remedy == "" {
		why.Remedy = strings.Join(status.Warnings, "\n")
	}
	return why
}

func explainOperation(name string, operation *api.Operation, waits bool) (summary, remedy string) {
	switch {
	case operation.State == api.OperationPaused:
		return fmt.Sprintf("%s is paused after a failure in: %s.", name, operation.Cause), ""
	case operation.Interrupted:
		return fmt.Sprintf("%s has unfinished work (%s) that no process is running.", name, operation.Cause),
			"Resume it: drover operation retry " + operation.ID
	case waits:
		return fmt.Sprintf("%s is waiting in: %s.", name, operation.Cause), ""
	}
	return fmt.Sprintf("%s is at step %d of %d in: %s.", name, operation.Step, operation.Steps, operation.Cause), ""
}

// presentWaits returns what an operation would wait for now, or without one, what ails the members.
func (p *planner) presentWaits(operation *api.Operation) []api.Wait {
	var waits []api.Wait
	if operation != nil {
		for _, wait := range decide(p.view, p.aim, nil).Shown() {
			if at := slices.IndexFunc(operation.Waits, func(old api.Wait) bool { return old.For == wait.For }); at >= 0 {
				wait.Since = operation.Waits[at].Since
			}
			waits = append(waits, wait.Wait)
		}
		return waits
	}
	waits = p.meshTroubles()
	for m := range p.each {
		if m.created && !m.leaving && !m.healthy() && !m.repeatsNeighbour(p.members) {
			waits = append(waits, p.trouble(m).Wait)
		}
	}
	return waits
}
