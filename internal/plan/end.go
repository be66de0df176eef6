package plan

import (
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

// Cancel ends the record's operation where it stands.
func Cancel(record model.Record, now time.Time) (model.Record, []api.Event) {
	return endCopy(record, api.OperationCanceled, nil, now)
}

// Fail ends the record's operation for a reason outside the loop, such as its crashing too often.
func Fail(record model.Record, cause *api.Error, now time.Time) (model.Record, []api.Event) {
	return endCopy(record, api.OperationFailed, cause, now)
}

func endCopy(record model.Record, state api.OperationState, cause *api.Error, now time.Time) (model.Record, []api.Event) {
	if record.Operation == nil || record.Operation.State.Ended() {
		return record, nil
	}
	operation := *record.Operation
	record.Operation = &operation
	event := End(&record, state, cause, now)
	return record, []api.Event{event}
}

// Reach ends an operation whose target has been reached. If that was an undo's, it has failed.
func Reach(record *model.Record, now time.Time) api.Event {
	cluster, operation := &record.Cluster, record.Operation
	// A stopped cluster has not tried its spec.
	if !cluster.Target.Stopped {
		converged := cluster.Target
		cluster.Converged = &converged
	}
	operation.Steps = operation.Step
	state, cause := api.OperationSucceeded, (*api.Error)(nil)
	if operation.Undoing {
		undone := *operation.Error
		undone.Message += "; the change was undone"
		state, cause = api.OperationFailed, &undone
	} else if operation.File != nil {
		cluster.Applied = operation.File
	}
	if operation.Rolls && !operation.Undoing {
		cluster.LastRoll = now
	}
	event := End(record, state, cause, now)
	cluster.Lifecycle = restingLifecycle(&cluster.Target)
	return event
}

// End ends or pauses the record's operation.
func End(record *model.Record, state api.OperationState, cause *api.Error, now time.Time) api.Event {
	cluster, operation := &record.Cluster, record.Operation
	operation.State, operation.Running, operation.Waits = state, nil, nil
	message := string(state)
	if cause != nil {
		operation.Error, message = cause, message+": "+cause.Message
	}
	if state == api.OperationPaused {
		return Event(*record, api.EventEnded, message, now)
	}
	operation.Finished = now
	withdrawRestore(cluster)
	if cluster.Converged != nil {
		cluster.Target.Finalized = cluster.Converged.Finalized // No later command should inherit it.
	}
	if operation.Upkeep && operation.Before != "" && cluster.Converged != nil {
		// Its failure is not the user's, and neither is the work that it leaves.
		cluster.Lifecycle, cluster.Target.Chores = operation.Before, cluster.Converged.Chores
		return Event(*record, api.EventEnded, message, now)
	}
	cluster.Lifecycle = api.Failed
	if state != api.OperationCanceled {
		return Event(*record, api.EventEnded, message, now)
	}
	spared, ok := reprieved(cluster)
	if ok {
		spared.Serial = cluster.Target.Serial + 1
		cluster.Target, cluster.Reprieve = spared, nil
	}
	if cluster.Converged != nil && (ok || !cluster.Target.Delete && !cluster.Target.Stopped) {
		cluster.Lifecycle = restingLifecycle(&cluster.Target)
	}
	return Event(*record, api.EventEnded, message, now)
}

// reprieved returns the target before a deletion that has yet to touch any of its machines.
func reprieved(cluster *model.Cluster) (model.Target, bool) {
	if !cluster.Target.Delete || cluster.Reprieve == nil {
		return model.Target{}, false
	}
	for _, node := range cluster.Reprieve.Nodes {
		if machine, exists := cluster.State.Machines[node.Name]; !exists || machine.Leaving {
			return model.Target{}, false
		}
	}
	return model.Clone(*cluster.Reprieve), true
}

func restingLifecycle(target *model.Target) api.Lifecycle {
	switch {
	case target.Delete || !target.KeepUntil.IsZero():
		return api.Deleted
	case target.Stopped:
		return api.Stopped
	}
	return api.Ready
}

// withdrawRestore drops a restore that has touched no data, so that no later command carries it out.
func withdrawRestore(cluster *model.Cluster) {
	state, converged := &cluster.State, cluster.Converged
	if converged != nil && converged.Restore.Generation == state.Generation && state.Restoring <= state.Generation &&
		cluster.Target.Restore.Generation != state.Generation {
		cluster.Target.Restore = converged.Restore
	}
}
