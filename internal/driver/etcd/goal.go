package etcd

import (
	"slices"
	"strconv"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

// The IDs of the driver's tasks, which are also their kinds.
const (
	backupTask         = model.BackupResource
	downgradeTask      = "downgrade"
	clusterVersionTask = "cluster-version"
	compactTask        = "compact"
	disarmTask         = "space-alarm"
)

// Goal returns the next pass: one member on each node, at the next version on the way to the target's.
func (*Driver) Goal(view *model.View, pass model.Pass) (model.Goal, error) {
	target, err := model.ParseVersion(view.Target.Spec.Version)
	if err != nil {
		return model.Goal{}, api.Errorf(api.CodeInvalid, "%v", err)
	}
	next, err := nextLeg(view, pass.Nodes, target)
	if err != nil {
		return model.Goal{}, err
	}
	goal := model.Goal{
		Roles:     []model.Role{{Name: Role, Quorum: true, Admit: true, HandOver: true}},
		Resources: append(next.tasks, upkeep(view)...),
		Marks:     next.marks,
		Hold:      next.hold && anyDue(view, next.tasks, model.Before),
		Floor:     next.floor,
		Chores:    []string{model.ChoreDefragment, model.ChoreCompact},
	}
	for _, node := range pass.Nodes {
		goal.Members = append(goal.Members, model.Member{
			ID:     memberOf(node.Name),
			Roles:  []string{Role},
			Bundle: bundle(view, node, pass.Trust, next.version),
			Chores: []string{model.ChoreDefragment},
		})
	}
	return goal, nil
}

func task(id string, phase model.Phase, digest, reason string) model.Resource {
	return model.Resource{ID: id, Kind: id, Digest: digest, Phase: phase, Reason: reason, Task: true}
}

// anyDue reports whether a task of the phase has yet to be done. A hold that outlasted its tasks
// would keep a corrected bundle from a member that the change has broken.
func anyDue(view *model.View, tasks []model.Resource, phase model.Phase) bool {
	return slices.ContainsFunc(tasks, func(task model.Resource) bool {
		digest, seen := view.Facts.Resources[task.ID]
		if !seen {
			digest = view.State.Resources[task.ID].Digest
		}
		return task.Phase == phase && digest != task.Digest
	})
}

// upkeep returns the tasks around a defragmentation. They stay in every goal once done: a task
// that was dropped would be forgotten, and history compacted again unasked.
func upkeep(view *model.View) []model.Resource {
	var tasks []model.Resource
	add := func(chore, id string, phase model.Phase, reason string) {
		digest := strconv.Itoa(view.Target.Chores[chore])
		if atRest(view) || restoring(view) {
			digest = view.State.Resources[id].Digest
		}
		if view.Target.Chores[chore] > 0 && digest != "" {
			tasks = append(tasks, task(id, phase, digest, reason))
		}
	}
	add(model.ChoreCompact, compactTask, model.Before, "drop the history of old values")
	add(model.ChoreDefragment, disarmTask, model.After, "clear the alarm for a full database, if it is raised")
	return tasks
}

// atRest reports whether the target has no member running, so that no task could be done.
func atRest(view *model.View) bool { return view.Target.Stopped || view.Target.Delete }
