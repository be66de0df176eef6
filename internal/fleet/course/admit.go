package course

import (
	"fmt"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/fleet/window"
	"github.com/drover/drover/internal/model"
)

const reasonGone = "the cluster is gone"

// A Sight is what is known of a target's cluster when its turn comes.
type Sight struct {
	// Record is the zero one if no cluster has the name.
	Record   model.Record
	Calendar api.Calendar
	Held     bool
	// Selected is unset if the rollout's selection no longer matches it.
	Selected bool
	// Rival names a rollout that has the cluster, and Successor one that has changed it since this one failed to.
	Rival, Successor string
}

// A Verdict says why a target cannot start. The zero one lets it.
type Verdict struct {
	// Skip is set if it never will, and otherwise WaitsFor is.
	Skip     bool
	WaitsFor api.Obstacle
	Reason   string
	Window   *api.Opening
}

// Go reports whether the target may start.
func (v Verdict) Go() bool { return !v.Skip && v.WaitsFor == "" }

// Judge decides whether a target may start now.
func Judge(r *model.Rollout, target model.RolloutTarget, sight Sight, now time.Time) Verdict {
	cluster, operation := &sight.Record.Cluster, sight.Record.Operation
	skip := func(reason string) Verdict { return Verdict{Skip: true, Reason: reason} }
	switch {
	case cluster.ID != target.ClusterID:
		return skip(reasonGone)
	case Unfit(sight.Record) != "":
		return skip(Unfit(sight.Record))
	case operation != nil && !Resumes(target, operation):
		return Verdict{WaitsFor: api.ObstacleBusy, Reason: fmt.Sprintf("its operation %s (%s) is %s", operation.ID, operation.Cause, operation.State)}
	case !sight.Selected && !target.Touched:
		return skip("it no longer matches the selection")
	case sight.Successor != "":
		return skip("the rollout " + sight.Successor + " has changed it since")
	case sight.Held:
		return Verdict{WaitsFor: api.ObstacleHold, Reason: "it is on hold"}
	case sight.Rival != "":
		return Verdict{WaitsFor: api.ObstacleBusy, Reason: "the rollout " + sight.Rival + " has it"}
	case r.IgnoresWindows || target.Urgent:
		return Verdict{}
	}
	opening := window.For(cluster.Target.Spec, sight.Calendar).Next(now)
	if opening.OpenAt(now) {
		return Verdict{}
	}
	reason := fmt.Sprintf("its window opens at %s in %s (%s)", opening.Local, opening.Zone, opening.Opens.Format(time.RFC3339))
	if opening.Blackout != "" {
		reason += ", after a blackout " + opening.Blackout
	}
	return Verdict{WaitsFor: api.ObstacleWindow, Reason: reason, Window: &opening}
}

// Unfit says why a cluster takes no rollout, if it takes none.
func Unfit(record model.Record) string {
	switch target := &record.Cluster.Target; {
	case target.Delete || !target.KeepUntil.IsZero():
		return reasonGone
	case target.Stopped:
		return "the cluster is stopped"
	case record.Cluster.Converged == nil && record.Operation == nil:
		return "the cluster's creation never finished"
	}
	return ""
}

// Resumes reports whether an operation is the one that the target left paused, and so its own to join.
func Resumes(target model.RolloutTarget, operation *model.Operation) bool {
	return operation != nil && operation.ID == target.Operation && operation.State == api.OperationPaused
}

// Has reports whether a rollout keeps others from one of its targets: while that runs, and while it soaks.
func Has(r *model.Rollout, target model.RolloutTarget) bool {
	return target.State == api.RolloutRunning ||
		r.Outcome == "" && target.Touched && target.Wave == r.Wave+1 && obstacle(r) == api.ObstacleSoak
}

// Defer skips a target or has it wait, as the verdict says. The longer it has waited and the larger
// the rollout, the less often it is looked at, but never after its window opens.
func (t *Turn) Defer(target model.RolloutTarget, verdict Verdict) {
	const (
		perTarget     = 5 * time.Millisecond
		soonest       = 250 * time.Millisecond
		whileBusy     = 10 * time.Second
		whileShut     = 10 * time.Minute
		shareOfWaited = 4
	)
	if verdict.Skip {
		t.move(target, api.RolloutSkipped, verdict.Reason)
		return
	}
	if target.WaitsFor != verdict.WaitsFor {
		target.WaitingSince = t.Now
	}
	if awaited := target.Window; awaited != nil && target.State == api.RolloutWaiting && !awaited.Closes.IsZero() && !t.Now.Before(awaited.Closes) {
		target.MissedWindows++
	}
	rest := max(t.Now.Sub(target.WaitingSince)/shareOfWaited, soonest)
	crowd := time.Duration(t.Rollout.Waves[target.Wave-1].Counts.Waiting) * perTarget
	target.WaitsFor, target.Window, target.Due = verdict.WaitsFor, verdict.Window, t.Now.Add(max(min(rest, whileBusy), crowd))
	if verdict.Window != nil {
		target.Due = t.Now.Add(min(max(min(rest, whileShut), crowd), verdict.Window.Opens.Sub(t.Now)))
	}
	if target.MissedWindows > 0 {
		verdict.Reason += fmt.Sprintf("; it has missed %d", target.MissedWindows)
	}
	t.move(target, api.RolloutWaiting, verdict.Reason)
}

// Sickness says why a cluster fails a soak, if it does. What others do to it is not the change's fault.
func Sickness(status api.Status) *api.Error {
	if status.Health == api.Healthy || excuses(status.Operation) || status.State == api.Stopped || status.State == api.Deleting || status.State == api.Deleted {
		return nil
	}
	sick := api.Errorf(api.CodeFailed, "its health was %s during the soak", status.Health).
		WithRemedy("To see why: drover status %s", status.Name)
	out := false
	for _, node := range status.Nodes {
		out = out || node.Out
		for _, member := range node.Members {
			if !node.Out && member.Health != string(api.Healthy) {
				return sick
			}
		}
	}
	if out {
		return nil
	}
	return sick
}

// excuses reports whether an operation may have taken a member down by plan. A repair is itself a
// sign of sickness, and so is upkeep that cannot get on.
func excuses(operation *api.Operation) bool {
	return operation != nil && operation.Type != "repair" && (!operation.Upkeep || operation.State == api.OperationRunning)
}
