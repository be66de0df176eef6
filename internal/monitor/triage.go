package monitor

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/plan"
	"github.com/drover/drover/internal/store"
)

// restartPatience is the least time that a restart gets before anything more is tried.
const restartPatience = time.Minute

// A triage decides, without I/O, what to do about a cluster's broken nodes.
type triage struct {
	record    model.Record
	diagnosis plan.Diagnosis
	condition store.Condition
	// past is the cluster's, newest first.
	past []store.Intervention
	// advancing holds the nodes that have got further since the last look.
	advancing map[string]bool
	now       time.Time
}

// A measure is something to do about a cluster, in words too.
type measure struct {
	verb api.Verb
	node string
	// trouble is a sentence, and done completes "so it is".
	trouble, done string
}

func (m measure) say(words, remedy string) *api.RepairStatus {
	return &api.RepairStatus{Node: m.node, Message: m.trouble + words, Remedy: remedy}
}

// A verdict is on one node.
type verdict struct {
	// measure has no verb unless it is to be taken now.
	measure
	// status says why not. It is nil if the last word stands.
	status *api.RepairStatus
	// due, if set, is when the time for a repair comes.
	due       time.Time
	downSince time.Time
}

// decide returns the verdict on the sickest node that can be helped now, or else on the one
// whose time comes first, or else on the sickest. Some node must be down.
func (t triage) decide() verdict {
	stored := byName(t.condition.Nodes)
	down := slices.DeleteFunc(slices.Clone(t.diagnosis.Nodes), func(node plan.NodeDiagnosis) bool { return !stored[node.Name].State.Down() })
	slices.SortStableFunc(down, func(a, b plan.NodeDiagnosis) int {
		return cmp.Or(cmp.Compare(b.Ailment, a.Ailment), stored[a.Name].DownSince.Compare(stored[b.Name].DownSince))
	})
	var best verdict
	for i, node := range down {
		since := stored[node.Name].DownSince
		next := t.judge(node, since)
		if next.downSince = since; next.verb != "" {
			return next
		}
		if i == 0 || !next.due.IsZero() && (best.due.IsZero() || next.due.Before(best.due)) {
			best = next
		}
	}
	return best
}

func (t triage) judge(node plan.NodeDiagnosis, since time.Time) verdict {
	trouble := node.Name + " " + node.Ailment.String()
	say := measure{node: node.Name, trouble: trouble}.say
	policy := policyOf(&t.record.Cluster.Target, node.Provider)
	if why, remedy := t.clusterObstacle(policy); why != "" {
		return verdict{status: say(", and is not repaired: "+why, remedy)}
	}
	if node.Ailment <= plan.Recovering || node.Ailment == plan.Stuck && t.advancing[node.Name] {
		return verdict{}
	}
	verb, due := cure(node.Ailment), since.Add(t.patience(node, policy))
	if restarted := t.lastRestart(node.Name); verb != api.VerbReplace && !restarted.Before(since.Truncate(time.Millisecond)) {
		if due = restarted.Add(max(policy.after, restartPatience)); policy.mode == modeReplace {
			verb = api.VerbReplace
		}
	}
	if why, remedy := t.nodeObstacle(node, verb, policy); why != "" {
		return verdict{status: say(", and is not repaired: "+why, remedy)}
	}
	done := map[api.Verb]string{api.VerbStart: "started", api.VerbRestart: "restarted", api.VerbReplace: "replaced"}[verb]
	switch {
	case t.record.Operation != nil && (!waitsFor(t.record.Operation, node.Name) || verb == api.VerbStart):
		return verdict{due: due} // An operation starts a dead member by itself.
	case t.now.Before(due):
		return verdict{status: say(fmt.Sprintf("; it will be %s at %s if that lasts", done, moment(due)), ""), due: due}
	}
	return verdict{measure: measure{verb, node.Name, trouble, done}}
}

// patience gives a stuck node longer while another is coming up, since that may be the cause, as
// when a former leader returns and contests the lead.
func (t triage) patience(node plan.NodeDiagnosis, policy policy) time.Duration {
	comingUp := func(other plan.NodeDiagnosis) bool {
		return other.Ailment == plan.Recovering || other.Ailment == plan.Changing
	}
	if node.Ailment == plan.Stuck && slices.ContainsFunc(t.diagnosis.Nodes, comingUp) {
		return max(policy.after, restartPatience)
	}
	return policy.after
}

// cure returns the least that could help. A supervisor has already restarted a member that keeps exiting.
func cure(ailment plan.Ailment) api.Verb {
	switch ailment {
	case plan.Dead:
		return api.VerbStart
	case plan.Stuck:
		return api.VerbRestart
	default:
		return api.VerbReplace
	}
}

func (t triage) lastRestart(node string) time.Time {
	for _, past := range t.past {
		if past.Node == node && past.Verb != api.VerbReplace {
			return past.Began
		}
	}
	return time.Time{}
}

// clusterObstacle says why no node of the cluster may be touched, if so.
func (t triage) clusterObstacle(policy policy) (why, remedy string) {
	cluster, operation := &t.record.Cluster, t.record.Operation
	switch {
	case t.diagnosis.Hopeless != "":
		return "too many members are lost", t.diagnosis.Hopeless
	case policy.mode == modeOff:
		return "repair.mode is off", ""
	case t.condition.Hold != nil:
		return "the cluster is on hold", "To let it be repaired: drover unhold " + cluster.Name
	case restoring(cluster) && operation != nil:
		return "a backup is being restored", ""
	case restoring(cluster):
		return "a restore was left unfinished, and a repair would go on with it", "Apply the manifest, or restore again."
	case operation != nil && operation.State == api.OperationPaused:
		return "operation " + operation.ID + " is paused, and a repair would resume it", "Correct the manifest, retry the operation, or run drover rollback " + cluster.Name
	case plan.Abandoned(t.record):
		return "the last change was left unfinished, and a repair would go on with it", "Apply the manifest, or run drover rollback " + cluster.Name
	}
	return "", ""
}

// restoring holds until every member is back, which is long after the founders have the backup.
func restoring(cluster *model.Cluster) bool {
	wanted := cluster.Target.Restore.Generation
	return wanted != cluster.State.Generation || cluster.Converged != nil && wanted != cluster.Converged.Restore.Generation
}

// nodeObstacle lets dead members start without a quorum, since that can only bring it back.
func (t triage) nodeObstacle(node plan.NodeDiagnosis, verb api.Verb, policy policy) (why, remedy string) {
	byHand := fmt.Sprintf("drover replace %s %s", t.record.Cluster.Name, node.Name)
	switch {
	case verb == api.VerbStart:
	case t.diagnosis.Leaderless:
		return "the cluster has no quorum, so nothing is known to be safe", "Bring a majority of its machines back, or restore a backup."
	case verb != api.VerbReplace:
	case policy.mode != modeReplace:
		return "only a new node could help, and repair.mode is restart", "Set it to replace, or run: " + byHand
	case node.Irreplaceable:
		return "no other member serves that a new one could take its data from", "Bring it back, or restore a backup."
	}
	return "", ""
}

// waitsFor reports whether the node is among what holds an operation up.
func waitsFor(operation *model.Operation, node string) bool {
	inName := func(char rune) bool { return char == '-' || char >= '0' && char <= '9' || char >= 'a' && char <= 'z' }
	return operation.State == api.OperationWaiting && slices.ContainsFunc(operation.Waits, func(wait api.Wait) bool {
		return wait.Node == node || slices.Contains(strings.FieldsFunc(wait.Reason, func(char rune) bool { return !inName(char) }), node)
	})
}
