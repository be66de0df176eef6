package fleet

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/caller"
	"github.com/drover/drover/internal/fleet/course"
	"github.com/drover/drover/internal/fleet/outbox"
	"github.com/drover/drover/internal/fleet/window"
	"github.com/drover/drover/internal/manifest"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/store"
)

// visible keeps a rollout that spans projects from those who see only some.
func visible(ctx context.Context, rollout model.Rollout) bool {
	return !rollout.Wide || caller.SeesAll(ctx)
}

func (s *Service) named(ctx context.Context, name string) (model.Rollout, error) {
	rollout, found, err := s.store.RolloutNamed(ctx, storable(name))
	if err != nil || found && visible(ctx, rollout) {
		return rollout, err
	}
	others, err := s.Rollouts(ctx)
	if err != nil {
		return model.Rollout{}, err
	}
	var names []string
	for _, other := range others {
		names = append(names, other.Name)
	}
	slices.Sort(names)
	return model.Rollout{}, api.Errorf(api.CodeNotFound, "there is no rollout %q; %s", name, model.Suggest(name, slices.Compact(names)))
}

// storable replaces what no name has, and what PostgreSQL would refuse to look for.
func storable(name string) string {
	return strings.ReplaceAll(strings.ToValidUTF8(name, "?"), "\x00", "?")
}

// Rollouts implements api.Fleet.
func (s *Service) Rollouts(ctx context.Context) ([]api.Rollout, error) {
	stored, err := s.store.Rollouts(ctx)
	list := []api.Rollout{}
	for _, rollout := range stored {
		if visible(ctx, rollout) {
			list = append(list, s.outline(rollout))
		}
	}
	return list, err
}

// Rollout implements api.Fleet.
func (s *Service) Rollout(ctx context.Context, name string) (api.Rollout, error) {
	rollout, err := s.named(ctx, name)
	if err != nil {
		return api.Rollout{}, err
	}
	return s.describe(ctx, rollout)
}

func (s *Service) outline(rollout model.Rollout) api.Rollout {
	shown := course.Describe(&rollout, s.now())
	shown.Interrupted = !s.serving.Load() && course.Active(&rollout) && rollout.Attended.Before(s.now())
	return shown
}

func (s *Service) describe(ctx context.Context, rollout model.Rollout) (shown api.Rollout, err error) {
	shown = s.outline(rollout)
	if shown.Counts.Failed > 0 {
		if shown.Failures, err = s.store.TargetFailures(ctx, rollout.ID); err != nil {
			return shown, err
		}
	}
	if shown.WaitsFor == api.ObstacleTargets {
		waiting, err := s.store.TargetsInWave(ctx, rollout.ID, rollout.Wave+1, api.RolloutWaiting, 1)
		if err != nil {
			return shown, err
		}
		for _, target := range waiting {
			shown.Reason, shown.Stalled = target.Cluster+": "+target.Reason, target.WaitsFor != api.ObstacleBusy
			if others := shown.Counts.Waiting - 1; others > 0 {
				shown.Reason += fmt.Sprintf("; %d more wait", others)
			}
		}
	}
	if !rollout.Notifies {
		return shown, nil
	}
	receivers, err := s.store.Receivers(ctx, rollout.ID)
	for _, r := range receivers {
		shown.Receivers = append(shown.Receivers, api.Receiver{
			Webhook: outbox.Origin(r.URL), Pending: r.Queued - r.Ended(), Delivered: r.Delivered, Failed: r.Failed, Error: r.Error,
		})
	}
	return shown, err
}

// RolloutTargets implements api.Fleet.
func (s *Service) RolloutTargets(ctx context.Context, name string, query api.TargetQuery) ([]api.RolloutTarget, error) {
	states := []string{"pending", "waiting", "running", "succeeded", "failed", "canceled", "skipped"}
	if query.State != "" && !slices.Contains(states, string(query.State)) {
		return nil, api.Errorf(api.CodeInvalid, "%q is no state of a target; %s", query.State, model.Suggest(string(query.State), states))
	}
	rollout, err := s.named(ctx, name)
	if err != nil {
		return nil, err
	}
	var stored []model.RolloutTarget
	if query.Cluster == "" {
		stored, err = s.store.Targets(ctx, rollout.ID, query.State, query.After, query.Limit)
	} else {
		stored = make([]model.RolloutTarget, 1)
		stored[0], err = targetNamed(ctx, s.store.Reader, &rollout, query.Cluster)
	}
	if err != nil {
		return nil, err
	}
	list := make([]api.RolloutTarget, 0, len(stored))
	for _, target := range stored {
		if query.State == "" || target.State == query.State {
			list = append(list, s.withWait(ctx, target))
		}
	}
	return list, nil
}

// withWait says what a running target's operation waits for, if it does.
func (s *Service) withWait(ctx context.Context, target model.RolloutTarget) api.RolloutTarget {
	shown := target.RolloutTarget
	shown.Started, shown.Finished = shown.Started.UTC(), shown.Finished.UTC()
	if target.State == api.RolloutRunning && target.Operation != "" {
		operation, err := s.store.Operation(caller.In(ctx, target.Project), target.Operation)
		switch {
		case err != nil:
		case operation.State == api.OperationWaiting && len(operation.Waits) > 0:
			shown.Reason = "waiting " + operation.Waits[0].For + ": " + operation.Waits[0].Reason
		case operation.Undoing:
			shown.Reason = "undoing the change, which failed"
		}
	}
	return shown
}

// targetNamed finds one by NAME or PROJECT/NAME.
func targetNamed(ctx context.Context, db store.Reader, rollout *model.Rollout, name string) (model.RolloutTarget, error) {
	project, cluster, qualified := strings.Cut(name, "/")
	if !qualified {
		cluster = name
	}
	found, err := db.TargetsNamed(ctx, rollout.ID, storable(cluster))
	found = slices.DeleteFunc(found, func(target model.RolloutTarget) bool { return qualified && target.Project != project })
	switch {
	case err != nil:
		return model.RolloutTarget{}, err
	case len(found) == 0:
		return model.RolloutTarget{}, api.Errorf(api.CodeNotFound, "the rollout %s has no target %q", rollout.Name, name).
			WithRemedy("drover rollout show %s lists them.", rollout.Name)
	case slices.ContainsFunc(found, func(target model.RolloutTarget) bool { return target.Project != found[0].Project }):
		return model.RolloutTarget{}, api.Errorf(api.CodeInvalid, "several projects have a target %q", name).
			WithRemedy("Write one as in %s/%s.", found[0].Project, name)
	}
	// One that was made anew before a scheduled start comes before its namesake that is gone.
	return slices.MinFunc(found, func(a, b model.RolloutTarget) int { return a.Position - b.Position }), nil
}

// Deliveries implements api.Fleet.
func (s *Service) Deliveries(ctx context.Context, name string, after, limit int) ([]api.Delivery, error) {
	rollout, err := s.named(ctx, name)
	if err != nil {
		return nil, err
	}
	receivers, err := s.store.Receivers(ctx, rollout.ID)
	all := []api.Delivery{}
	for _, receiver := range receivers {
		deliveries, err := s.store.Deliveries(ctx, receiver.ID, after, limit)
		if err != nil {
			return nil, err
		}
		all = append(all, deliveries...)
	}
	return all, err
}

func calendarOwner(ctx context.Context, everyProject bool) string {
	if everyProject {
		return store.EveryProject
	}
	return caller.Project(ctx)
}

// Calendar implements api.Fleet.
func (s *Service) Calendar(ctx context.Context, everyProject bool) (api.Calendar, error) {
	return s.store.CalendarOf(ctx, calendarOwner(ctx, everyProject))
}

// SetCalendar implements api.Fleet.
func (s *Service) SetCalendar(ctx context.Context, everyProject bool, calendar api.Calendar) (api.Calendar, error) {
	if err := manifest.CheckCalendar(calendar); err != nil {
		return api.Calendar{}, err
	}
	return calendar, s.update(ctx, func(tx *store.Tx) error { return tx.SetCalendar(ctx, calendarOwner(ctx, everyProject), calendar) })
}

// NextWindow implements api.Fleet.
func (s *Service) NextWindow(ctx context.Context, cluster string) (api.Opening, error) {
	record, err := s.store.Record(ctx, cluster)
	if err != nil {
		return api.Opening{}, err
	}
	calendar, err := s.store.Calendar(ctx)
	return window.For(record.Cluster.Target.Spec, calendar).Next(s.now()), err
}
