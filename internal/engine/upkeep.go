package engine

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/caller"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/plan"
	"github.com/drover/drover/internal/store"
)

var _ api.Care = (*Engine)(nil)

func upkeepVerb(task api.UpkeepTask) (api.Verb, error) {
	switch task {
	case api.UpkeepCertificates:
		return api.VerbRotateCertificates, nil
	case api.UpkeepAgent:
		return api.VerbStart, nil // Any operation replaces the agents that it reaches.
	case api.UpkeepDefragment:
		return api.VerbDefragment, nil
	default:
		tasks := []string{string(api.UpkeepCertificates), string(api.UpkeepAgent), string(api.UpkeepDefragment)}
		return "", api.Errorf(api.CodeInvalid, "%q is not a task of maintenance; %s", task, model.Suggest(string(task), tasks))
	}
}

// SetUpkeep implements api.Care.
func (e *Engine) SetUpkeep(ctx context.Context, cluster string, request api.UpkeepRequest) (api.Upkeep, error) {
	if err := checkUpkeepRequest(request); err != nil {
		return api.Upkeep{}, err
	}
	record, err := e.record(ctx, cluster)
	if err != nil {
		return api.Upkeep{}, err
	}
	wanted := api.Upkeep{State: request.State, Task: request.Task, Reason: request.Reason, NotBefore: request.NotBefore, By: caller.Of(ctx).Name, Announced: true}
	if request.State == api.UpkeepUnplanned {
		return e.StartUpkeep(ctx, record, wanted, nil)
	}
	if request.State == api.UpkeepNone {
		wanted = api.Upkeep{State: api.UpkeepNone}
	}
	err = e.store.Update(ctx, func(tx *store.Tx) error {
		record, err := tx.Record(ctx, cluster)
		if err != nil {
			return err
		}
		condition, err := tx.Condition(ctx, record.Cluster.ID)
		if err != nil {
			return err
		}
		if id := condition.Upkeep.Operation; id != "" {
			return api.Errorf(api.CodeBusy, "maintenance of %s is under way in operation %s", cluster, id).WithRemedy("Wait for it: drover operation watch %s", id)
		}
		if request.State != api.UpkeepNone {
			wanted.LastFailure = condition.Upkeep.LastFailure
		}
		return NoteUpkeep(ctx, tx, record, condition.Upkeep, wanted)
	})
	return wanted, err
}

func checkUpkeepRequest(request api.UpkeepRequest) error {
	states := []string{string(api.UpkeepPending), string(api.UpkeepUnplanned), string(api.UpkeepActionNeeded), string(api.UpkeepNone)}
	switch state := request.State; {
	case !slices.Contains(states, string(state)):
		return api.Errorf(api.CodeInvalid, "%q is not a state that maintenance can be given; %s", state, model.Suggest(string(state), states))
	case state == api.UpkeepActionNeeded && request.Reason == "":
		return api.Errorf(api.CodeInvalid, "a reason must say what the cluster's user has to do")
	case !request.NotBefore.IsZero() && state != api.UpkeepPending:
		return api.Errorf(api.CodeInvalid, "only maintenance that is announced can have a time before which it does not begin")
	case state == api.UpkeepPending || state == api.UpkeepUnplanned || request.Task != "":
		if _, err := upkeepVerb(request.Task); err != nil {
			return err
		}
	}
	return checkReason(request.Reason)
}

// UpkeepObstacle says what the cluster's user must do before any upkeep can begin, if anything.
func UpkeepObstacle(record model.Record) *api.Error {
	name, target := record.Cluster.Name, &record.Cluster.Target
	switch {
	case target.Delete || !target.KeepUntil.IsZero():
		return api.Errorf(api.CodeBusy, "%s has been destroyed", name)
	case target.Stopped:
		return api.Errorf(api.CodeBusy, "%s is stopped", name).WithRemedy("Start it: drover start %s", name)
	case record.Operation != nil && record.Operation.State == api.OperationPaused:
		return api.Errorf(api.CodeBusy, "operation %s is paused after a failure", record.Operation.ID).WithRemedy("Correct the manifest, retry it, or run drover rollback %s.", name)
	case plan.Abandoned(record):
		return api.Errorf(api.CodeBusy, "the last change of %s was left unfinished, and would go on", name).WithRemedy("Apply its manifest, or run drover rollback %s.", name)
	}
	return nil
}

// StartUpkeep begins a task now. It counts as planned if it was pending. Only certificates
// are renewed on hold, or by joining another operation. Within may be nil.
func (e *Engine) StartUpkeep(ctx context.Context, record model.Record, wanted api.Upkeep, within func(context.Context, *store.Tx, store.Condition) error) (api.Upkeep, error) {
	name, renews := record.Cluster.Name, wanted.Task == api.UpkeepCertificates
	verb, err := upkeepVerb(wanted.Task)
	if err != nil {
		return wanted, err
	}
	if obstacle := UpkeepObstacle(record); obstacle != nil {
		return wanted, obstacle
	}
	if err := (Terms{Alone: !renews}).admit(record); err != nil {
		return wanted, err
	}
	begun := wanted
	_, err = e.Intervene(ctx, Intervention{
		Record: record, Verb: verb, Type: string(wanted.Task), Cause: "maintenance: " + string(wanted.Task), Upkeep: true,
		Within: func(ctx context.Context, tx *store.Tx, operation api.Operation) error {
			condition, err := tx.Condition(ctx, record.Cluster.ID)
			if err == nil && within != nil {
				err = within(ctx, tx, condition)
			}
			if err != nil {
				return err
			}
			if condition.Hold != nil && !renews {
				return api.Errorf(api.CodeBusy, "%s is on hold", name).WithRemedy("Lift that first: drover unhold %s", name)
			}
			before := condition.Upkeep
			begun = wanted
			begun.Operation, begun.NotBefore, begun.LastFailure = operation.ID, time.Time{}, before.LastFailure
			if wanted.Announced && before.State == api.UpkeepPending && before.Task == wanted.Task {
				begun.State, begun.Reason = api.UpkeepPlanned, cmp.Or(wanted.Reason, before.Reason)
			}
			if before.Announced && before.Task != wanted.Task {
				return nil // What an admin has announced stands.
			}
			return NoteUpkeep(ctx, tx, record, before, begun)
		},
	})
	return begun, err
}

// NoteUpkeep stores a change in a cluster's upkeep with its event.
func NoteUpkeep(ctx context.Context, tx *store.Tx, record model.Record, before, after api.Upkeep) error {
	if model.Digest(before) == model.Digest(after) {
		return nil
	}
	if err := tx.SetUpkeep(ctx, record.Cluster.ID, after); err != nil {
		return err
	}
	message := upkeepSentence(after)
	if failure := after.LastFailure; failure != nil && model.Digest(failure) != model.Digest(before.LastFailure) {
		message = fmt.Sprintf("maintenance (%s) could not begin: %s", failure.Task, failure.Error.Message)
	}
	return tx.AddEvents(ctx, []api.Event{{Cluster: record.Cluster.Name, Type: api.EventUpkeep, Message: message}})
}

func upkeepSentence(upkeep api.Upkeep) string {
	text := "maintenance"
	if upkeep.Task != "" {
		text += " (" + string(upkeep.Task) + ")"
	}
	switch upkeep.State {
	case api.UpkeepNone:
		return "no maintenance is pending"
	case api.UpkeepPending:
		text += " is pending"
	case api.UpkeepPlanned, api.UpkeepUnplanned:
		text = string(upkeep.State) + " " + text + " is under way"
	case api.UpkeepActionNeeded:
		text += " needs the user's action"
	}
	if upkeep.Reason != "" {
		text += ": " + upkeep.Reason
	}
	return text
}

// annotate adds to a live status, and to its explanation, what the monitor has stored.
func (e *Engine) annotate(ctx context.Context, record model.Record, status *api.Status, why *api.Why) error {
	condition, err := e.store.Condition(ctx, record.Cluster.ID)
	condition.Annotate(status)
	if repair := status.Repair; repair != nil {
		why.Waits = append(slices.Clip(why.Waits), api.Wait{Node: repair.Node, For: "for repair", Reason: repair.Message, Remedy: repair.Remedy})
	}
	if hold := status.Hold; hold != nil {
		why.Summary += " It is on hold, so nothing repairs it or rolls out to it."
	}
	if upkeep := condition.Upkeep; upkeep.State == api.UpkeepActionNeeded {
		why.Waits = append(slices.Clip(why.Waits), api.Wait{For: "for its user", Reason: upkeepSentence(upkeep)})
	}
	return err
}
