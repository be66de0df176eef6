package plan

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

// Accept returns the record with the proposal's target and grant, and the events to store with
// it. The record is the latest, read in the transaction that stores the result. An unfinished
// operation is joined; otherwise one is begun with the given ID, if there is work to do. It fails
// with model.ErrRetargeted if the proposal no longer fits, and must then be made again.
func Accept(record model.Record, proposal Proposal, operationID string, now time.Time) (model.Record, []api.Event, error) {
	cluster := &record.Cluster
	if cluster.Target.Serial+1 != proposal.Target.Serial {
		return record, nil, model.ErrRetargeted
	}
	for _, node := range proposal.Target.Nodes {
		if machine, recorded := cluster.State.Machines[node.Name]; machine.Leaving || recorded && machine.Node.Host != node.Host {
			return record, nil, model.ErrRetargeted
		}
	}
	if record.Operation != nil && record.Operation.State.Ended() {
		record.Operation = nil
	}
	if proposal.Plan.Action == api.PlanNone {
		recordFile(cluster, proposal)
		return record, nil, nil
	}
	if cluster.Manifest == "" {
		cluster.Manifest = proposal.manifest
	}
	if proposal.Target.Life != cluster.Target.Life {
		cluster.Converged, cluster.Applied = nil, nil
	}
	if record.Operation != nil && withdraws(cluster, &proposal.Target) {
		operation := *record.Operation
		operation.Withdrawals++
		record.Operation = &operation
	}
	switch previous := cluster.Target; {
	case !proposal.Target.Delete:
		cluster.Reprieve = nil
	case !previous.Delete:
		cluster.Reprieve = &previous
	}
	before := cluster.Lifecycle
	cluster.Target = proposal.Target
	cluster.Lifecycle = workingLifecycle(cluster)
	cluster.State.Machines = reachedThrough(cluster.State.Machines, proposal.Target.Providers)
	cluster.State.Strays = reachedThrough(cluster.State.Strays, proposal.Target.Providers)
	cluster.State.Grounds = groundsThrough(cluster.State.Grounds, proposal.Target.Providers)

	message := "began: " + proposal.cause
	operation := model.Operation{Operation: api.Operation{ID: operationID, Cluster: cluster.Name, Created: now}, Before: before}
	if record.Operation != nil {
		operation, message = *record.Operation, "joined by: "+proposal.cause
	}
	join(&operation, proposal)
	record.Operation = &operation
	events := []api.Event{Event(record, api.EventAccepted, message, now)}
	if proposal.abandons {
		return record, append(events, End(&record, api.OperationSucceeded, nil, now)), nil
	}
	return record, events, nil
}

func reachedThrough(machines map[string]model.Machine, providers map[string]api.Provider) map[string]model.Machine {
	machines = maps.Clone(machines)
	for name, machine := range machines {
		machines[name] = machine.Through(providers)
	}
	return machines
}

// withdraws reports whether the next target takes back something that the present one asks for.
func withdraws(cluster *model.Cluster, next *model.Target) bool {
	present := &cluster.Target
	if next.Delete != present.Delete || next.Stopped != present.Stopped {
		return true
	}
	if cluster.Converged == nil {
		return false
	}
	was, asked, now := meaning(cluster.Converged.Spec), meaning(present.Spec), meaning(next.Spec)
	return slices.ContainsFunc(differing(was, asked), func(path string) bool {
		// The fields under update say how a change rolls, and are no part of what it asks for.
		return was.same(now, path) && !strings.HasPrefix(path, "update.")
	})
}

func join(operation *model.Operation, proposal Proposal) {
	switch {
	case proposal.file != nil:
		operation.File = proposal.file
	case proposal.dropsFile:
		operation.File = nil
	}
	// A cure that leaves the spec alone helps an undo along. Anything else takes its place.
	if !operation.Undoing || proposal.file != nil || proposal.dropsFile || operation.Revision != proposal.Target.Revision {
		if operation.Undoing && proposal.file == nil {
			operation.File = nil
		}
		operation.Undoing, operation.Error, operation.Goal = false, nil, proposal.Target.Spec
	}
	if operation.State != api.OperationRunning && operation.State != api.OperationWaiting {
		operation.State = api.OperationPending
	}
	operation.Cause, operation.Revision, operation.Grant = proposal.cause, proposal.Target.Revision, proposal.Grant
	operation.Steps, operation.Waits = operation.Step+len(proposal.Plan.Steps), nil
	for _, open := range operation.Running {
		// A step that is taken up again keeps its number.
		if slices.ContainsFunc(proposal.Plan.Steps, func(step api.Step) bool {
			return step.Batch == 1 && step.Action == open.Action && step.Node == open.Node && step.Resource == open.Resource
		}) {
			operation.Steps--
		}
	}
}

// recordFile notes a file that asks for nothing new as the last applied.
func recordFile(cluster *model.Cluster, proposal Proposal) {
	if proposal.file == nil {
		return
	}
	cluster.Applied = proposal.file
	cluster.Target.Spec, cluster.Target.Overrides = proposal.Target.Spec, proposal.Target.Overrides
	if cluster.Converged != nil && cluster.Converged.Revision == cluster.Target.Revision {
		converged := *cluster.Converged
		converged.Overrides = proposal.Target.Overrides
		cluster.Converged = &converged
	}
}

func workingLifecycle(cluster *model.Cluster) api.Lifecycle {
	switch {
	case cluster.Target.Delete || !cluster.Target.KeepUntil.IsZero():
		return api.Deleting
	case cluster.Converged == nil:
		return api.Creating
	}
	return api.Updating
}

// Event returns an event of the record's operation.
func Event(record model.Record, kind api.EventType, message string, now time.Time) api.Event {
	return api.Event{Time: now, Cluster: record.Cluster.Name, Operation: record.Operation.ID, Type: kind, Message: message}
}
