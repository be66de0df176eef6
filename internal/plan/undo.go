package plan

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

// Recover decides what follows a failed change: an undo, a pause, or the operation's end.
func Recover(rules model.Rules, record *model.Record, facts model.Facts, failure Failure, now time.Time) api.Event {
	cluster, operation, cause := &record.Cluster, record.Operation, *failure.Error
	if failure.Member != "" {
		update(&cluster.State, failure.Member, func(marks *model.MemberMarks) { marks.Failed = true })
	}
	end := func(state api.OperationState, remedy string) api.Event {
		cause.Remedy = strings.TrimSpace(cause.Remedy + "\n" + remedy)
		return End(record, state, &cause, now)
	}
	resume := fmt.Sprintf("Apply a corrected manifest, go back with drover rollback %s, or try again with drover operation retry %s.", cluster.Name, operation.ID)
	switch {
	case operation.Undoing:
		cause.Message = fmt.Sprintf("%s; undoing that failed too: %s", operation.Error.Message, cause.Message)
		operation.Undoing = false
		operation.File = nil
		return end(api.OperationPaused, "Mend the cause, then run drover operation retry "+operation.ID+"."+acquit(cluster, failure.Member))
	case !undoable(cluster) && unchanged(cluster):
		return end(api.OperationFailed, "Mend the cause and run the command again."+acquit(cluster, failure.Member))
	case !undoable(cluster) && cluster.Converged != nil:
		return end(api.OperationFailed, "Mend the cause and run the command again.")
	case !undoable(cluster):
		return end(api.OperationFailed, "Mend the cause and run the command again. What was made is on record, so drover destroy "+cluster.Name+" would remove it.")
	case cluster.Target.Spec.Update.OnFailure == api.OnFailurePause:
		return end(api.OperationPaused, resume)
	}
	view := model.View{ID: cluster.ID, Name: cluster.Name, Target: undoTarget(cluster, facts), State: cloneState(cluster.State), Facts: facts}
	steps, obstacle := tryUndo(rules, &view)
	if obstacle != "" {
		cause.Message += "; it was not undone, because " + obstacle
		return end(api.OperationPaused, resume)
	}
	cluster.Target, cluster.State = view.Target, view.State
	operation.Grant.Destroy = slices.Concat(operation.Grant.Destroy, nodeNames(leavingNodes(&view)))
	operation.Undoing, operation.Error, operation.Revision = true, &cause, view.Target.Revision
	operation.State, operation.Running, operation.Waits, operation.Steps = api.OperationRunning, nil, nil, operation.Step+steps
	return Event(*record, api.EventUndoing, fmt.Sprintf("%s; going back to the spec of revision %d", cause.Message, cluster.Converged.Revision), now)
}

// unchanged reports whether members are to run what the cluster has already run well.
func unchanged(cluster *model.Cluster) bool {
	good := cluster.Converged
	return good != nil && good.Restore.Generation == cluster.Target.Restore.Generation && sameSpec(good.Spec, cluster.Target.Spec)
}

// acquit ends the trial of a member that failed on a spec known to be good. The fault is its own,
// and must not condemn the next change. It returns the way out.
func acquit(cluster *model.Cluster, id model.MemberID) string {
	if id == "" {
		return ""
	}
	update(&cluster.State, id, func(marks *model.MemberMarks) { marks.Trial = 0 })
	return fmt.Sprintf(" If %[2]s is beyond mending: drover replace %[1]s %[2]s", cluster.Name, id.Node())
}

func undoable(cluster *model.Cluster) bool {
	target, good := &cluster.Target, cluster.Converged
	return good != nil && !target.Delete && !target.Stopped &&
		good.Restore.Generation == target.Restore.Generation && !sameSpec(good.Spec, target.Spec)
}

// tryUndo returns how many steps the undo takes, or what forbids it.
func tryUndo(rules model.Rules, view *model.View) (steps int, obstacle string) {
	a, err := newAim(rules, view)
	if err != nil {
		return 0, err.Error()
	}
	if a.goal.Floor != "" {
		return 0, a.goal.Floor
	}
	// An undo gives up no data. What the change made that may hold some is left alone, undeclared.
	for id, resource := range dropped(&view.State, &a.goal) {
		if resource.DeleteRisk != "" {
			delete(view.State.Resources, id)
		}
	}
	prospect, err := Forecast(rules, *view)
	if err != nil {
		return 0, err.Error()
	}
	for _, step := range slices.Concat(prospect.Batches...) {
		if step.Risk != "" {
			return 0, fmt.Sprintf("that would %s, which is a risk of %s", resourceKey(step), step.Risk)
		}
	}
	return prospect.Steps(), ""
}

// undoTarget returns the last spec that converged, on the nodes that hold data now.
func undoTarget(cluster *model.Cluster, facts model.Facts) model.Target {
	target, good := model.Clone(cluster.Target), cluster.Converged
	target.Serial++
	target.Revision++
	target.Cause = fmt.Sprintf("undo of revision %d", cluster.Target.Revision)
	target.FormerPools = copyOf(target.FormerPools)
	maps.Copy(target.FormerPools, target.Spec.Pools)
	target.Spec, target.Overrides = model.Clone(good.Spec), slices.Clone(good.Overrides)
	// Only an apply that succeeds lifts protection, and one may have set it since.
	target.Spec.Protect = good.Spec.Protect || cluster.Applied != nil && cluster.Applied.Protect
	followCA(&target)
	target.Links = linksFor(target.Spec, target.Links, good.Links)

	known := slices.Concat(target.Nodes, leavingNodes(&model.View{Target: target, State: cluster.State}))
	target.Nodes = undoNodes(cluster, known, holders(&cluster.State, facts))
	for _, stray := range cluster.State.Strays {
		known = append(known, stray.Node)
	}
	refill(&target, good, known)
	counts := map[string]int{}
	for _, node := range target.Nodes {
		counts[node.Pool]++
	}
	for name := range target.Spec.Pools {
		counts[name] += 0
	}
	for name, size := range counts {
		pool := target.Pool(name)
		// Nodes that a command added stay, and so does its hold on their number.
		if path := "pools." + name + ".count"; size != pool.Count && slices.Contains(cluster.Target.Overrides, path) {
			target.Overrides = append(target.Overrides, path)
		}
		pool.Count = size
		target.Spec.Pools[name] = stretched(pool)
	}
	tidyNames(&target, known)
	return target
}

// refill puts a new node where an old one went first for want of a spare host, if its successor
// goes too. Otherwise the undo would leave the cluster smaller than it was.
func refill(target, good *model.Target, known []model.Node) {
	hosts := newRoster(target.Providers)
	for _, old := range good.Nodes {
		pool := good.Spec.Pools[old.Pool]
		free := onHost(known, old.Host) && !onHost(target.Nodes, old.Host) && !slices.Contains(target.Forsaken, old.Name)
		if !free || len(target.Nodes) >= len(good.Nodes) || !hosts.keeps(&old, pool, model.Machine{}) {
			continue
		}
		size := 0
		for _, node := range target.Nodes {
			if node.Pool == old.Pool {
				size++
			}
		}
		if size < pool.Count {
			node := newNode(target, old.Pool, old.Zone)
			node.Host = old.Host
			target.Nodes = append(target.Nodes, node)
		}
	}
	giveSlots(target.Nodes, known)
}

func onHost(nodes []model.Node, host string) bool {
	return host != "" && slices.ContainsFunc(nodes, func(node model.Node) bool { return node.Host == host })
}

// undoNodes keeps every node that holds data, and newcomers only to make up for nodes that went.
func undoNodes(cluster *model.Cluster, known []model.Node, holds map[string]bool) []model.Node {
	good, replaced := cluster.Converged, setOf(cluster.Target.Replaced)
	wasThere, size := nodeSet(good.Nodes), map[string]int{}
	var kept, newcomers []model.Node
	for _, node := range known {
		switch {
		case replaced[node.Name] || cluster.State.Machines[node.Name].Leaving:
		case wasThere[node.Name] || holds[node.Name]:
			kept = append(kept, node)
			size[node.Pool]++
		default:
			newcomers = append(newcomers, node)
		}
	}
	for _, node := range newcomers {
		if pool := good.Spec.Pools[node.Pool]; size[node.Pool] < pool.Count && fits(node, pool) && !onHost(kept, node.Host) {
			kept = append(kept, node)
			size[node.Pool]++
		}
	}
	slices.SortFunc(kept, byOrdinal)
	return kept
}

// holders returns the nodes whose members may hold data of their own. A learner has only a copy.
func holders(state *model.State, facts model.Facts) map[string]bool {
	learners, holds := map[model.MemberID]bool{}, map[string]bool{}
	for _, group := range facts.Groups {
		for id, seat := range group.Seats {
			learners[id] = learners[id] || seat == model.Learner
		}
	}
	for id, marks := range state.Members {
		if marks.Joined || marks.HadData && !learners[id] {
			holds[id.Node()] = true
		}
	}
	return holds
}
