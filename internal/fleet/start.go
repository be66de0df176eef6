package fleet

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/fault"
	"github.com/drover/drover/internal/fleet/course"
	"github.com/drover/drover/internal/fleet/outbox"
	"github.com/drover/drover/internal/fleet/window"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/store"
	"github.com/drover/drover/internal/together"
)

// draft returns a rollout that has not been stored, and its targets.
func (s *Service) draft(ctx context.Context, o *order) (model.Rollout, []model.RolloutTarget, error) {
	targets, err := s.targets(ctx, o)
	if err != nil {
		return model.Rollout{}, nil, err
	}
	if len(targets) == 0 {
		return model.Rollout{}, nil, invalid("select", "matches no cluster").
			WithRemedy("A name must match whole, and all the fields of an entry must hold. drover status lists the clusters.")
	}
	return s.newRollout(o, course.Lay(o.Spec.Waves, targets), len(targets)), targets, nil
}

func (s *Service) newRollout(o *order, waves []model.Wave, targets int) model.Rollout {
	spec := o.Spec
	rollout := model.Rollout{
		ID: store.NewID(), Name: spec.Name, Project: o.project, Wide: course.Wide(spec.Select, o.project),
		Change: o.summary(), By: o.Caller.Name, Allow: spec.Allow, Created: s.now(), Waves: waves,
		IgnoresWindows: spec.Windows == api.WindowsIgnore, Budget: course.Budget(spec.FailureBudget, targets), Notifies: len(spec.Notify) > 0,
	}
	if start, _ := time.Parse(time.RFC3339, spec.Start); start.After(rollout.Created) {
		rollout.Scheduled = start
	}
	return rollout
}

// PlanRollout implements api.Fleet.
func (s *Service) PlanRollout(ctx context.Context, spec api.RolloutSpec) (api.RolloutPlan, error) {
	o, err := s.accept(ctx, spec)
	if err != nil {
		return api.RolloutPlan{}, err
	}
	rollout, targets, err := s.draft(ctx, o)
	if err != nil {
		return api.RolloutPlan{}, err
	}
	plan := api.RolloutPlan{
		Name: rollout.Name, Change: rollout.Change, Waves: course.Describe(&rollout, s.now()).Waves,
		Outcomes: map[api.Prospect]int{api.ProspectChange: 0, api.ProspectThere: 0, api.ProspectConsent: 0, api.ProspectCannot: 0},
	}
	plan.Targets, err = s.foresee(ctx, o, &rollout, targets)
	for _, target := range plan.Targets {
		plan.Outcomes[target.Outcome]++
	}
	return plan, err
}

func (s *Service) foresee(ctx context.Context, o *order, rollout *model.Rollout, targets []model.RolloutTarget) ([]api.PlannedTarget, error) {
	planned := make([]api.PlannedTarget, len(targets))
	faults := together.Each(targets, parallelClusters, func(i int, target model.RolloutTarget) error {
		planned[i] = api.PlannedTarget{Cluster: target.Cluster, Project: target.Project, Wave: target.Wave, Outcome: api.ProspectCannot}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		return s.foreseeOne(o.acting(ctx, target.Project), o, rollout, &planned[i])
	})
	for i, err := range faults {
		if err != nil && ctx.Err() == nil {
			planned[i].Reason = course.Sentence(relative(planned[i].Cluster, fault.Conceal(ctx, s.logger, err)))
		}
	}
	return planned, ctx.Err()
}

// foreseeOne fails with why the cluster cannot take the change.
func (s *Service) foreseeOne(ctx context.Context, o *order, rollout *model.Rollout, planned *api.PlannedTarget) error {
	record, err := s.store.Record(ctx, planned.Cluster)
	if err != nil {
		return err
	}
	if reason := course.Unfit(record); reason != "" {
		return api.Errorf(api.CodeInvalid, "%s, so it would be skipped", reason)
	}
	calendar, err := s.store.Calendar(ctx)
	if err != nil {
		return err
	}
	if schedule := window.For(record.Cluster.Target.Spec, calendar); schedule.Bound() && !rollout.IgnoresWindows {
		planned.Window = new(schedule.Next(slices.MaxFunc([]time.Time{rollout.Created, rollout.Scheduled}, time.Time.Compare)))
	}
	if o.Spec.Change.Task() == api.TaskBackup {
		if err = s.engine.CanBackUp(record.Cluster.Target.Spec.Kind); err == nil {
			planned.Outcome = api.ProspectChange
		}
		return err
	}
	whole, err := s.engine.Plan(ctx, api.Request{Commands: []api.Command{o.command(planned.Cluster)}})
	if err != nil {
		return err
	}
	plan := whole.Clusters[max(slices.IndexFunc(whole.Clusters, func(p api.ClusterPlan) bool { return p.Name == planned.Cluster }), 0)]
	planned.Changes, planned.Steps, planned.Risks = plan.Changes, len(plan.Steps), plan.Risks
	switch missing := o.missing(plan); {
	case missing != nil:
		planned.Outcome, planned.Risks, planned.Reason = api.ProspectConsent, missing, unaccepted(plan, missing).Message
	case plan.Action == api.PlanNone:
		planned.Outcome = api.ProspectThere
	default:
		planned.Outcome = api.ProspectChange
	}
	if held, _ := s.store.Held(ctx, planned.Cluster); planned.Reason == "" && held {
		planned.Reason = "it is on hold, and would wait"
	} else if planned.Reason == "" && record.Operation != nil {
		planned.Reason = "it has an unfinished operation, and would wait"
	}
	return nil
}

// relative words an error from the engine for one who knows which cluster it is about.
func relative(cluster string, err error) *api.Error {
	cause := api.AsError(err)
	if len(cause.Problems) == 0 {
		return cause
	}
	var parts []string
	for _, problem := range cause.Problems {
		path := strings.TrimPrefix(strings.TrimPrefix(problem.Path, "clusters."+cluster), ".")
		parts = append(parts, strings.TrimPrefix(path+": "+problem.Message, ": "))
	}
	cause.Message, cause.Problems = strings.Join(parts, "; "), nil
	return cause
}

func unaccepted(plan api.ClusterPlan, missing []api.Risk) *api.Error {
	parts, names := make([]string, len(missing)), make([]string, len(missing))
	for i, risk := range missing {
		parts[i], names[i] = string(risk), string(risk)
		if at := slices.IndexFunc(plan.Reasons, func(r api.RiskReason) bool { return r.Risk == risk }); at >= 0 {
			parts[i] += " (" + plan.Reasons[at].Reason + ")"
		}
	}
	return api.Errorf(api.CodeConsent, "the rollout does not allow %s", strings.Join(parts, ", ")).
		WithRemedy("To accept that, start a rollout with allow: [%s].", strings.Join(names, ", "))
}

// checkFit plans targets until one can take the change, and fails if none can.
func (s *Service) checkFit(ctx context.Context, o *order, rollout *model.Rollout, targets []model.RolloutTarget) error {
	var blocked, withheld *api.PlannedTarget
	there := false
	for size, rest := 1, targets; len(rest) > 0; size = parallelClusters {
		size = min(size, len(rest))
		planned, err := s.foresee(ctx, o, rollout, rest[:size])
		if err != nil {
			return err
		}
		for _, target := range slices.Backward(planned) {
			switch target.Outcome {
			case api.ProspectChange:
				return nil
			case api.ProspectThere:
				there = true
			case api.ProspectConsent:
				withheld = &target
			case api.ProspectCannot:
				blocked = &target
			}
		}
		rest = rest[size:]
	}
	if withheld != nil {
		return api.Errorf(api.CodeConsent, "nothing was started, since no target can change without consent\n%s: %s", withheld.Cluster, withheld.Reason).
			WithRemedy("To accept that, add to the file: allow: [%s]", withheld.Risks[0])
	}
	if there {
		return nil
	}
	return invalid("change", fmt.Sprintf("fits none of the %d selected; %s: %s", len(targets), blocked.Cluster, blocked.Reason)).
		WithRemedy("To see each one's reason, add --dry-run.")
}

// StartRollout implements api.Fleet.
func (s *Service) StartRollout(ctx context.Context, spec api.RolloutSpec) (api.Rollout, error) {
	o, err := s.accept(ctx, spec)
	if err != nil {
		return api.Rollout{}, err
	}
	if err := s.store.CheckMayAct(ctx, ""); err != nil {
		return api.Rollout{}, err
	}
	rollout, found, err := s.store.RolloutNamed(ctx, spec.Name)
	var targets []model.RolloutTarget
	if err == nil && (!found || rollout.Outcome != "") {
		if rollout, targets, err = s.draft(ctx, o); err == nil {
			err = s.checkFit(ctx, o, &rollout, targets)
		}
	}
	if err != nil {
		return api.Rollout{}, err
	}
	var id string
	err = s.update(ctx, func(tx *store.Tx) (err error) {
		id, err = s.open(ctx, tx, o, model.Clone(rollout), targets)
		return err
	})
	return s.afterSteering(ctx, id, err)
}

// open stores a rollout, unless the same is under way, and returns the ID of the one to follow.
func (s *Service) open(ctx context.Context, tx *store.Tx, o *order, rollout model.Rollout, targets []model.RolloutTarget) (string, error) {
	stored, secrets, err := o.sealed(ctx, tx)
	if err != nil {
		return "", err
	}
	present, found, err := tx.RolloutNamed(ctx, rollout.Name)
	if err != nil {
		return "", err
	}
	if found && (present.Outcome == "" || targets == nil) {
		return present.ID, s.rejoin(ctx, tx, present, stored)
	}
	if err := tx.AddRollout(ctx, rollout, stored, secrets); err != nil {
		return "", err
	}
	for i, hook := range stored.Spec.Notify {
		receiver := model.Receiver{ID: fmt.Sprintf("%s-%d", rollout.ID, i), Rollout: rollout.ID, URL: hook.URL, Address: stored.Addresses[webhookPath(i)]}
		if hook.Secret != nil {
			receiver.Secret = hook.Secret.Ref
		}
		if err := tx.PutReceiver(ctx, receiver); err != nil {
			return "", err
		}
	}
	turn := &course.Turn{Rollout: rollout, Now: s.now()}
	turn.Open(targets)
	if err := save(ctx, tx, turn); err != nil {
		return "", err
	}
	return rollout.ID, s.prune(ctx, tx)
}

// prune drops the project's rollouts that ended long ago, but for the newest few.
func (s *Service) prune(ctx context.Context, tx *store.Tx) error {
	// Dropping more than are added is enough, and keeps the transaction short.
	const keptNewest, keptFor, mostAtOnce = 20, 30 * 24 * time.Hour, 2
	all, err := tx.Rollouts(ctx)
	old := slices.DeleteFunc(all[min(len(all), keptNewest):], func(r model.Rollout) bool {
		return r.Outcome == "" || s.now().Sub(r.Finished) < keptFor
	})
	for _, rollout := range old[max(len(old)-mostAtOnce, 0):] {
		if err == nil {
			err = tx.DropRollout(ctx, rollout.ID)
		}
	}
	return err
}

// rejoin fails unless a rollout that is under way has the same spec.
func (s *Service) rejoin(ctx context.Context, tx *store.Tx, present model.Rollout, asked store.RolloutOrder) error {
	stored, err := tx.RolloutOrder(ctx, present.ID)
	if err == nil {
		err = sealAddresses(ctx, tx, &stored)
	}
	if err != nil {
		return err
	}
	same := model.Digest(stored.Spec) == model.Digest(asked.Spec) && maps.Equal(stored.Addresses, asked.Addresses)
	if !same || stored.Undoes != "" || !visible(ctx, present) {
		return invalid("rollout", "another rollout with this name is unfinished, and was started from a different file").
			WithRemedy("Give this one another name, or first: drover rollout cancel %s", present.Name)
	}
	return outbox.Hurry(ctx, tx, present.ID, s.now())
}
