package takeover

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/caller"
	"github.com/drover/drover/internal/plan"
	"github.com/drover/drover/internal/store"
	"github.com/drover/drover/internal/together"
)

// settleAll settles the clusters of one name in turn: the stored one, and then the others, newest first.
func (r *run) settleAll(ctx context.Context, surveys []*survey) error {
	byName := map[string][]*survey{}
	var names []string
	slices.SortStableFunc(surveys, func(a, b *survey) int {
		return cmp.Or(cmp.Compare(fullName(a.kept()), fullName(b.kept())), cmp.Compare(rank(b), rank(a)))
	})
	for _, s := range surveys {
		name := fullName(s.kept())
		names, byName[name] = append(names, name), append(byName[name], s)
	}
	names = slices.Compact(names)
	reports := make([][]api.ClusterTakeover, len(names))
	errs := together.Each(names, parallelClusters, func(i int, name string) (err error) {
		reports[i], err = r.settleNamesakes(caller.In(ctx, byName[name][0].kept().Project), byName[name])
		return err
	})
	r.report.Clusters = append(r.report.Clusters, slices.Concat(reports...)...)
	return cmp.Or(ctx.Err(), cmp.Or(errs...))
}

func rank(s *survey) int64 {
	if s.stored != nil {
		return 1 << 62
	}
	return s.newest.Epoch
}

func (r *run) settleNamesakes(ctx context.Context, surveys []*survey) ([]api.ClusterTakeover, error) {
	// A name is only given again once its cluster has been destroyed.
	var destroyed string
	if first := surveys[0]; len(surveys) > 1 && first.stored != nil && judge(first).gone {
		destroyed, surveys = first.id, surveys[1:]
	}
	holder, err := r.Shared.Store.Record(ctx, surveys[0].kept().Cluster.Name)
	if err != nil && !api.HasCode(err, api.CodeNotFound) {
		return nil, err
	}
	var reports []api.ClusterTakeover
	for i, s := range surveys {
		report := describe(s)
		if id := holder.Cluster.ID; i > 0 || id != "" && id != s.id && id != destroyed {
			report.Result, report.Reasons = api.TakeoverFrozen, []string{"another cluster has its name, so its machines are left alone"}
			report.Remedy = fmt.Sprintf("If the other is no longer yours, run drover destroy %s --abandon, and take over again.", report.Name)
			err = r.spare(ctx, s)
		} else {
			report, err = r.settle(ctx, s, destroyed)
		}
		if err != nil {
			return nil, err
		}
		reports = append(reports, report)
	}
	return reports, nil
}

// settle fences the machines before it believes them, since an earlier Drover may still be writing.
func (r *run) settle(ctx context.Context, s *survey, destroyed string) (api.ClusterTakeover, error) {
	report, epoch := r.assess(s), s.kept().Epoch
	if seen := report.Epoch; !r.request.DryRun && report.Reasons == nil {
		epoch = max(epoch, seen, r.Shared.Now().UnixMilli()) + 1
		r.ask(ctx, s, epoch)
		report = r.assess(s)
		report.Epoch = seen
	}
	a, thaws := adopt(s, r.Shared.Now()), report.Reasons == nil
	if thaws {
		a.dossier.Epoch, report.Notes = epoch, append(report.Notes, a.notes...)
		a.events = append(a.events, api.Event{Cluster: report.Name, Type: api.EventNote, Message: fmt.Sprintf("taken over at revision %d", report.Revision)})
	}
	if destroyed != "" {
		report.Notes = append(report.Notes, "it takes the place of a cluster of that name that was destroyed since")
	}
	if r.request.DryRun {
		return report, nil
	}
	return report, r.Shared.Store.Update(ctx, func(tx *store.Tx) error {
		if destroyed != "" {
			if err := tx.Forget(ctx, destroyed); err != nil {
				return err
			}
		}
		if !awaits(ctx, tx, s) {
			return api.Errorf(api.CodeStale, "%s was taken over or abandoned meanwhile", report.Name).WithRemedy("Run the command again.")
		}
		if thaws || s.stored == nil {
			if err := a.save(ctx, tx); err != nil {
				return err
			}
		}
		if thaws {
			return tx.Thaw(ctx, s.id)
		}
		return tx.Freeze(ctx, s.id, strings.Join(report.Reasons, "; "))
	})
}

// awaits is false if another takeover has let the cluster go on since it was surveyed.
func awaits(ctx context.Context, tx *store.Tx, s *survey) bool {
	if s.stored == nil {
		known, err := tx.EverKnown(ctx, []string{s.id})
		return err == nil && len(known) == 0
	}
	return api.HasCode(tx.CheckMayAct(ctx, s.id), api.CodeBusy)
}

func describe(s *survey) api.ClusterTakeover {
	kept := s.kept()
	report := api.ClusterTakeover{
		Project: kept.Project, Name: kept.Cluster.Name, Result: api.TakeoverCurrent,
		Revision: kept.Cluster.Target.Revision, Nodes: []string{}, Epoch: s.highestEpoch(),
	}
	for _, node := range kept.Cluster.Target.Nodes {
		report.Nodes = append(report.Nodes, node.Name)
	}
	switch {
	case s.stored == nil:
		report.Result = api.TakeoverFound
	case kept != s.stored:
		report.Result, report.Changes = api.TakeoverUpdated, plan.Diff(s.stored.Cluster.Target.Spec, kept.Cluster.Target.Spec)
	}
	return report
}

// assess gives reasons only to a cluster that stays frozen.
func (r *run) assess(s *survey) api.ClusterTakeover {
	report, v := describe(s), judge(s)
	name := report.Name
	if report.Project != api.DefaultProject {
		name = fullName(s.kept())
	}
	report.Notes = v.notes
	switch {
	case len(v.conflicts) > 0:
		report.Result, report.Reasons = api.TakeoverFrozen, slices.Concat(v.conflicts, v.doubts)
		report.Remedy = fmt.Sprintf("Restore a newer backup of Drover, or leave the cluster running unmanaged: drover destroy %s --abandon", report.Name)
	case len(v.doubts) == 0 || r.accepts(s.kept()):
		report.Notes = append(report.Notes, v.doubts...)
	case v.gone:
		report.Result, report.Reasons = api.TakeoverGone, []string{"none of its machines exists any more"}
		report.Remedy = fmt.Sprintf("If it was destroyed: drover destroy %s --abandon\nTo keep it, for a restore of its data: drover admin takeover --accept %s", report.Name, name)
	default:
		report.Result, report.Reasons = api.TakeoverFrozen, v.doubts
		report.Remedy = fmt.Sprintf("Take over again once its machines answer. If you know that it has not changed since: drover admin takeover --accept %s", name)
	}
	return report
}
