package takeover

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/plan"
	"github.com/drover/drover/internal/store"
)

// An adoption is what a takeover stores of one cluster.
type adoption struct {
	dossier store.Dossier
	// earlier is the stored operation, if it has ended since.
	earlier *model.Operation
	events  []api.Event
	notes   []string
}

// adopt does no I/O. It leaves no operation to run by itself: one that was unfinished may have been
// canceled since, which no machine is told.
func adopt(s *survey, now time.Time) adoption {
	a := adoption{dossier: *s.kept()}
	record := model.Record{Cluster: model.Clone(a.dossier.Cluster), Operation: model.Clone(a.dossier.Operation)}
	if s.stored != nil && s.kept() != s.stored {
		neverReuse(&record.Cluster.Target, s.stored.Cluster.Target)
		if was := s.stored.Operation; was != nil && (record.Operation == nil || was.ID != record.Operation.ID) {
			ended := model.Record{Cluster: model.Clone(s.stored.Cluster), Operation: model.Clone(was)}
			cause := api.Errorf(api.CodeStale, "it ended after the database was backed up, and how is not known")
			a.events, a.earlier = append(a.events, plan.End(&ended, api.OperationCanceled, cause, now)), ended.Operation
		}
	}
	switch operation := record.Operation; {
	case operation == nil:
	case operation.State.Ended():
		a.events = append(a.events, plan.Event(record, api.EventEnded, string(operation.State), now))
	default:
		if operation.State != api.OperationPaused {
			cause := api.Errorf(api.CodeBusy, "it was under way when Drover's database was lost").
				WithRemedy("To finish it: drover operation retry %s", operation.ID)
			if operation.Error != nil {
				cause = nil // That says why it is being undone.
			}
			a.events = append(a.events, plan.End(&record, api.OperationPaused, cause, now))
		}
		a.notes = append(a.notes, fmt.Sprintf("operation %s (%s) is unfinished, and waits for drover operation retry or cancel", operation.ID, operation.Cause))
	}
	a.dossier.Cluster, a.dossier.Operation = record.Cluster, record.Operation
	return a
}

// neverReuse keeps each counter at or above the stored one.
func neverReuse(target *model.Target, stored model.Target) {
	target.Serial, target.Ordinals = max(target.Serial, stored.Serial), max(target.Ordinals, stored.Ordinals)
	for _, pool := range slices.Sorted(maps.Keys(stored.Numbers)) {
		if target.Numbers == nil {
			target.Numbers = map[string]int{}
		}
		target.Numbers[pool] = max(target.Numbers[pool], stored.Numbers[pool])
	}
}

// save makes the cluster's project too, if that is newer than the database.
func (a adoption) save(ctx context.Context, tx *store.Tx) error {
	_, err := tx.Project(ctx, a.dossier.Project)
	if api.HasCode(err, api.CodeNotFound) {
		err = tx.PutProject(ctx, api.Project{Name: a.dossier.Project})
	}
	if err != nil {
		return err
	}
	return tx.Adopt(ctx, &a.dossier, a.earlier, a.events)
}
