package fleet

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/fault"
	"github.com/drover/drover/internal/fleet/course"
	"github.com/drover/drover/internal/manifest"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/store"
)

// errOvertaken means that something changed between deciding and storing. A later turn decides again.
var errOvertaken = api.Errorf(api.CodeStale, "the target or its cluster has changed meanwhile")

type deferral struct {
	target  model.RolloutTarget
	verdict course.Verdict
}

// fill starts as many targets as there are slots, and sets aside those on the way that cannot start.
func (r *runner) fill(ctx context.Context, rollout *model.Rollout, slots int) (moved bool, err error) {
	const manyWait = 200
	candidates, err := r.candidates(ctx, rollout, slots+r.launches()+r.lookAhead)
	if err != nil {
		return false, err
	}
	var deferrals []deferral
	for _, target := range candidates {
		if slots == 0 {
			break
		}
		if r.busyWith(target) {
			continue
		}
		ctx := r.order.acting(ctx, target.Project)
		sight, err := r.look(ctx, r.store.Reader, target)
		if err != nil {
			return moved, err
		}
		if verdict := course.Judge(rollout, target, sight, r.now()); !verdict.Go() {
			deferrals = append(deferrals, deferral{target, verdict})
			moved = moved || verdict.Skip || target.State == api.RolloutPending
			continue
		}
		slots, moved = slots-1, true
		r.spawn(ctx, target.Position, launching, func() error { return r.launch(ctx, target, sight) })
	}
	if r.lookAhead = 0; len(deferrals) == 0 {
		return moved, nil
	}
	r.lookAhead = manyWait
	return moved, r.amend(ctx, r.id, func(tx *store.Tx, turn *course.Turn) error {
		for _, d := range deferrals {
			if target, err := r.stillIdle(ctx, tx, d.target); err == nil {
				turn.Defer(target, d.verdict)
			} else if !errors.Is(err, errOvertaken) {
				return err
			}
		}
		return nil
	})
}

// candidates lists the present wave's next targets: retries, then those that have waited, then the rest.
func (r *runner) candidates(ctx context.Context, rollout *model.Rollout, limit int) (targets []model.RolloutTarget, err error) {
	counts, wave := rollout.Waves[rollout.Wave].Counts, rollout.Wave+1
	if counts.Waiting > 0 {
		if targets, err = r.store.DueTargets(ctx, r.id, wave, r.now(), limit); err != nil {
			return nil, err
		}
	}
	if counts.Pending > 0 {
		pending, err := r.store.TargetsInWave(ctx, r.id, wave, api.RolloutPending, limit)
		if err != nil {
			return nil, err
		}
		targets = append(targets, pending...)
	}
	first := func(target model.RolloutTarget) int {
		if target.Retry {
			return 0
		}
		return 1
	}
	slices.SortStableFunc(targets, func(a, b model.RolloutTarget) int { return first(a) - first(b) })
	return targets, nil
}

// stillIdle returns a target as it is stored, or errOvertaken if it has had a turn since it was read.
func (r *runner) stillIdle(ctx context.Context, tx *store.Tx, read model.RolloutTarget) (model.RolloutTarget, error) {
	target, err := tx.Target(ctx, r.id, read.Position)
	if err == nil && (!course.Idle(target) || target.Attempts != read.Attempts || target.Retry != read.Retry) {
		err = errOvertaken
	}
	return target, err
}

// look reads all that decides whether a target may start.
func (r *runner) look(ctx context.Context, db store.Reader, target model.RolloutTarget) (sight course.Sight, err error) {
	if sight.Record, err = db.Record(ctx, target.Cluster); api.HasCode(err, api.CodeNotFound) {
		return sight, nil
	} else if err != nil {
		return sight, err
	}
	sight.Selected = r.order.Undoes != "" || r.order.selection.Matches(&sight.Record.Cluster)
	return sight, r.lookAround(ctx, db, target, &sight)
}

// lookAround reads what can change though the cluster's target does not.
func (r *runner) lookAround(ctx context.Context, db store.Reader, target model.RolloutTarget, sight *course.Sight) (err error) {
	if sight.Held, err = db.Held(ctx, target.Cluster); err != nil {
		return err
	}
	if r.order.Spec.Windows != api.WindowsIgnore {
		if sight.Calendar, err = db.Calendar(ctx); err != nil {
			return err
		}
	}
	rivals, err := db.Rivals(ctx, r.id, target, !target.Retry)
	for _, rival := range rivals {
		if course.Has(&rival.Rollout, rival.Target) {
			sight.Rival = rival.Rollout.Name
		} else if target.Retry && rival.Target.To > 0 && rival.Target.Started.After(target.Started) && r.overlaps(ctx, db, rival.Rollout.ID) {
			sight.Successor = rival.Rollout.Name
		}
	}
	return err
}

// overlaps reports whether another rollout changes a field that this one does.
func (r *runner) overlaps(ctx context.Context, db store.Reader, other string) bool {
	stored, err := db.RolloutOrder(ctx, other)
	if err != nil || other == r.order.Undoes {
		return false
	}
	patch, err := manifest.ParsePatch(textOf(stored.Spec.Change))
	return err == nil && patch.Overlaps(r.order.patch)
}

// claim decides again, in the transaction that starts a target. The serial is the one that the
// cluster's target has there if nobody else has changed it since the sight.
func (r *runner) claim(ctx context.Context, tx *store.Tx, turn *course.Turn, read model.RolloutTarget, sight course.Sight, serial int64) (model.RolloutTarget, error) {
	target, err := r.stillIdle(ctx, tx, read)
	if err != nil {
		return target, err
	}
	present, err := tx.Serial(ctx, target.ClusterID)
	if err == nil {
		err = r.lookAround(ctx, tx.Reader, target, &sight)
	}
	if err == nil && (present != serial || !turn.MayStart(target) || !course.Judge(&turn.Rollout, target, sight, turn.Now).Go()) {
		err = errOvertaken
	}
	return target, err
}

// launch starts a target, or stores why it did not.
func (r *runner) launch(ctx context.Context, target model.RolloutTarget, sight course.Sight) error {
	start := r.submit
	if r.order.Spec.Change.Task() == api.TaskBackup {
		start = r.startBackup
	}
	refusal := start(ctx, target, sight)
	if refusal == nil || errors.Is(refusal, errOvertaken) || ctx.Err() != nil {
		return nil
	}
	cause := relative(target.Cluster, fault.Conceal(ctx, r.logger, refusal))
	err := r.amend(ctx, r.id, func(tx *store.Tx, turn *course.Turn) error {
		// A cluster that has changed meanwhile is planned afresh, and not blamed.
		target, err := r.claim(ctx, tx, turn, target, sight, sight.Record.Cluster.Target.Serial)
		switch {
		case err != nil:
		case passing(cause):
			turn.Defer(target, course.Verdict{WaitsFor: api.ObstacleBusy, Reason: course.Sentence(cause)})
		default:
			turn.Fail(target, cause)
		}
		return err
	})
	if errors.Is(err, errOvertaken) {
		return nil
	}
	return err
}

// submit stores a target's operation together with its row.
func (r *runner) submit(ctx context.Context, read model.RolloutTarget, sight course.Sight) error {
	command, serial := r.order.command(read.Cluster), sight.Record.Cluster.Target.Serial
	if r.order.Undoes != "" {
		var err error
		if command.Patch, err = r.undoPatch(ctx, read, sight.Record.Cluster); err != nil {
			return err
		}
	}
	submission := api.Submission{Request: api.Request{Commands: []api.Command{command}}, Allow: r.order.Spec.Allow}
	terms := engine.Terms{Cause: "rollout " + r.order.Spec.Name, Alone: sight.Record.Operation == nil, Upkeep: true}
	terms.Within = func(ctx context.Context, tx *store.Tx, accepted api.Accepted) error {
		plan := accepted.Plan.Clusters[max(slices.IndexFunc(accepted.Plan.Clusters, func(p api.ClusterPlan) bool { return p.Name == read.Cluster }), 0)]
		if missing := r.order.missing(plan); missing != nil {
			return unaccepted(plan, missing)
		}
		at := slices.IndexFunc(accepted.Operations, func(o api.Operation) bool { return o.Cluster == read.Cluster })
		return r.amendIn(ctx, tx, r.id, func(tx *store.Tx, turn *course.Turn) error {
			if at < 0 {
				target, err := r.claim(ctx, tx, turn, read, sight, serial)
				if err == nil {
					turn.Already(target)
				}
				return err
			}
			target, err := r.claim(ctx, tx, turn, read, sight, serial+1)
			if err != nil {
				return err
			}
			if operation := accepted.Operations[at]; operation.Revision != plan.Revision && r.order.Undoes == "" {
				target.From, target.To = plan.Revision, operation.Revision
			}
			turn.Start(target, &accepted.Operations[at], time.Time{})
			return nil
		})
	}
	_, err := r.engine.SubmitOn(ctx, submission, terms)
	if api.HasCode(err, api.CodeConsent) {
		refusal := api.AsError(err).WithRemedy("To accept the risk, start a rollout that lists it under allow.")
		refusal.Message = strings.Replace(refusal.Message, "a risk has not been accepted", "the rollout does not allow a risk", 1)
		return refusal
	}
	return err
}

// undoPatch returns the patch that takes back what a rollout did to a cluster.
func (r *runner) undoPatch(ctx context.Context, target model.RolloutTarget, cluster model.Cluster) (string, error) {
	revisions, err := r.store.Revisions(ctx, cluster.ID)
	if err != nil {
		return "", err
	}
	specs := map[int]api.Spec{}
	for _, revision := range revisions {
		specs[revision.Number] = revision.Spec
	}
	if specs[target.From].Kind == "" || specs[target.To].Kind == "" {
		return "", api.Errorf(api.CodeFailed, "its history no longer has revisions %d and %d", target.From, target.To)
	}
	patch, err := r.opened(ctx, cmp.Or(course.Undoing(specs[target.From], specs[target.To], cluster.Target.Spec), "{}"))
	return patch.String(), err
}
