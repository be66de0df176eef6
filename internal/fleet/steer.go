package fleet

import (
	"context"
	"slices"
	"strings"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/caller"
	"github.com/drover/drover/internal/fleet/course"
	"github.com/drover/drover/internal/fleet/outbox"
	"github.com/drover/drover/internal/manifest"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/store"
)

// SteerRollout implements api.Fleet.
func (s *Service) SteerRollout(ctx context.Context, name string, verb api.RolloutVerb, options api.Steering) (api.Rollout, error) {
	rollout, err := s.named(ctx, name)
	if err != nil {
		return api.Rollout{}, err
	}
	if rollout.Wide && !adminOfAll(ctx) {
		return api.Rollout{}, api.Errorf(api.CodeForbidden, "the rollout %s spans projects, so only an admin of all of them may %s it", name, verb)
	}
	if len(options.Clusters) > 0 && verb != api.RolloutCancel && verb != api.RolloutRetry {
		return api.Rollout{}, api.Errorf(api.CodeInvalid, "%s is for a whole rollout, and takes no clusters", verb)
	}
	if verb == api.RolloutRollback {
		return s.rollBack(ctx, rollout, options)
	}
	err = s.amend(ctx, rollout.ID, func(tx *store.Tx, turn *course.Turn) error { return steer(ctx, tx, turn, verb, options) })
	return s.afterSteering(ctx, rollout.ID, err)
}

func (s *Service) afterSteering(ctx context.Context, id string, err error) (api.Rollout, error) {
	if err != nil {
		return api.Rollout{}, err
	}
	signal(s.steered)
	rollout, err := s.store.Rollout(ctx, id)
	if err != nil {
		return api.Rollout{}, err
	}
	return s.describe(ctx, rollout)
}

func steer(ctx context.Context, tx *store.Tx, turn *course.Turn, verb api.RolloutVerb, options api.Steering) error {
	switch verb {
	case api.RolloutResume:
		turn.Resume()
		return outbox.Hurry(ctx, tx, turn.Rollout.ID, turn.Now)
	case api.RolloutCancel:
		return cancel(ctx, tx, turn, options)
	case api.RolloutRetry:
		return retry(ctx, tx, turn, options)
	case api.RolloutPause:
		err := turn.Unfinished(verb)
		if err == nil {
			turn.Pause()
		}
		return err
	case api.RolloutApprove:
		if err := turn.Unfinished(verb); err != nil {
			return err
		}
		return turn.Approve(options.Wave, caller.Of(ctx).Name)
	default:
		return api.Errorf(api.CodeInvalid, "%q is not something that can be done to a rollout", verb)
	}
}

// chosen returns the named targets, each once, or with no names all those in the given states.
func chosen(ctx context.Context, tx *store.Tx, rollout *model.Rollout, names []string, states ...api.RolloutState) (targets []model.RolloutTarget, err error) {
	seen := map[int]bool{}
	for _, name := range names {
		target, err := targetNamed(ctx, tx.Reader, rollout, name)
		if err != nil {
			return nil, err
		}
		if !seen[target.Position] {
			targets, seen[target.Position] = append(targets, target), true
		}
	}
	if len(names) > 0 {
		return targets, nil
	}
	for _, state := range states {
		some, err := tx.Targets(ctx, rollout.ID, state, 0, 0)
		if err != nil {
			return nil, err
		}
		targets = append(targets, some...)
	}
	return targets, nil
}

// cancel can be repeated, as after a lost reply.
func cancel(ctx context.Context, tx *store.Tx, turn *course.Turn, options api.Steering) error {
	rollout, how, whole := &turn.Rollout, model.CancelGently, len(options.Clusters) == 0
	if options.Now {
		how = model.CancelNow
	}
	if whole && rollout.Cancel == "" {
		if err := turn.Unfinished(api.RolloutCancel); err != nil {
			return err
		}
	}
	targets, err := chosen(ctx, tx, rollout, options.Clusters, api.RolloutPending, api.RolloutWaiting)
	for _, target := range targets {
		if target.State.Ended() && target.State != api.RolloutCanceled {
			return api.Errorf(api.CodeInvalid, "%s has ended as %s, so there is nothing to cancel", target.Cluster, target.State)
		}
		turn.CancelTarget(target, how)
	}
	if whole && rollout.Cancel != model.CancelNow {
		rollout.Cancel = how
	}
	return err
}

func retry(ctx context.Context, tx *store.Tx, turn *course.Turn, options api.Steering) error {
	rollout := &turn.Rollout
	if rollout.Cancel != "" {
		return turn.Unfinished(api.RolloutRetry)
	}
	targets, err := chosen(ctx, tx, rollout, options.Clusters, api.RolloutFailed)
	if err != nil {
		return err
	}
	if len(targets) == 0 {
		return api.Errorf(api.CodeInvalid, "the rollout %s has no failed target, so there is nothing to retry", rollout.Name)
	}
	for _, target := range targets {
		if target.State != api.RolloutFailed && target.State != api.RolloutCanceled {
			return api.Errorf(api.CodeInvalid, "%s is %s, and only a target that failed or was canceled can be retried", target.Cluster, target.State)
		}
	}
	turn.Retry(targets, options.Now)
	return nil
}

// rollBack cancels a rollout, and starts one that takes back what it did.
func (s *Service) rollBack(ctx context.Context, done model.Rollout, options api.Steering) (api.Rollout, error) {
	o, err := s.undoing(ctx, done, options)
	if err != nil {
		return api.Rollout{}, err
	}
	var id string
	err = s.update(ctx, func(tx *store.Tx) error {
		present, found, err := tx.RolloutNamed(ctx, o.Spec.Name)
		if err != nil {
			return err
		}
		if found && present.Outcome == "" {
			id = present.ID
			return checkUndoes(ctx, tx, present, done)
		}
		err = s.amendIn(ctx, tx, done.ID, func(tx *store.Tx, turn *course.Turn) error {
			if turn.Rollout.Outcome != "" {
				return nil
			}
			return cancel(ctx, tx, turn, api.Steering{})
		})
		if err == nil {
			id, err = s.openUndo(ctx, tx, o, done)
		}
		return err
	})
	return s.afterSteering(ctx, id, err)
}

func checkUndoes(ctx context.Context, tx *store.Tx, present, done model.Rollout) error {
	stored, err := tx.RolloutOrder(ctx, present.ID)
	if err != nil || stored.Undoes == done.ID {
		return err
	}
	return api.Errorf(api.CodeInvalid, "another rollout named %s is unfinished", present.Name).
		WithRemedy("Let it end, or first: drover rollout cancel %s", present.Name)
}

// undoing returns the order of a rollback, which acts for whoever asked for that.
func (s *Service) undoing(ctx context.Context, done model.Rollout, options api.Steering) (*order, error) {
	const suffix, longestName = "-rollback", 63
	stored, err := s.store.RolloutOrder(ctx, done.ID)
	if err != nil {
		return nil, err
	}
	spec := stored.Spec
	if task := spec.Change.Task(); task != "" {
		return nil, api.Errorf(api.CodeInvalid, "the rollout %s ran the task %s, which changes no spec and cannot be taken back", done.Name, task)
	}
	if done.Undoes != "" {
		return nil, api.Errorf(api.CodeInvalid, "the rollout %s is itself a rollback", done.Name).
			WithRemedy("To make the change again, start %s from its file.", done.Undoes)
	}
	spec.Name = strings.TrimRight(done.Name[:min(len(done.Name), longestName-len(suffix))], "-") + suffix
	spec.Waves, spec.Start, spec.Allow = nil, "", slices.Concat(spec.Allow, options.Allow)
	if options.Now {
		spec.Windows = api.WindowsIgnore
	}
	patch, err := manifest.CheckRollout(spec, s.engine.ManifestOptions())
	stored.Spec, stored.Caller, stored.Undoes = spec, caller.Of(ctx), done.ID
	return &order{RolloutOrder: stored, project: done.Project, text: patch.String()}, err
}

func (s *Service) openUndo(ctx context.Context, tx *store.Tx, o *order, done model.Rollout) (string, error) {
	all, err := tx.Targets(ctx, done.ID, "", 0, 0)
	if err != nil {
		return "", err
	}
	targets, waves := course.Reverse(&done, all)
	if len(targets) == 0 {
		return "", api.Errorf(api.CodeInvalid, "the rollout %s has changed no cluster, so there is nothing to roll back", done.Name).
			WithRemedy("To stop it: drover rollout cancel %s", done.Name)
	}
	rollout := s.newRollout(o, waves, len(targets))
	rollout.Undoes, rollout.Change = done.Name, "take back "+done.Change
	return s.open(ctx, tx, o, rollout, targets)
}
