package store

import (
	"context"
	"database/sql"
	"slices"
	"sync/atomic"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/caller"
	"github.com/drover/drover/internal/model"
)

// A Journal is a loop.Journal for one claimed operation.
type Journal struct {
	store *Store
	claim Tenure
	over  atomic.Bool
}

// Ending or pausing an operation clears its job, so this also finds that it is still active.
const whileClaimed = ` FROM operation o JOIN cluster c ON c.id = o.cluster_id WHERE o.id = $1 AND o.job = $2 AND c.epoch = $3`

// Claim raises the epoch of the operation's cluster and returns a journal under it. It fails with
// model.ErrFenced unless the operation is assigned to the job.
func (s *Store) Claim(ctx context.Context, operationID string, job int64) (*Journal, error) {
	journal := &Journal{store: s}
	err := s.Update(ctx, func(tx *Tx) error {
		tenures, err := tx.Tenures(ctx, []string{operationID})
		if err != nil {
			return err
		}
		if len(tenures) == 0 || job == 0 || tenures[0].Job != job {
			return model.ErrFenced
		}
		journal.claim = tenures[0]
		if err := tx.CheckMayAct(ctx, journal.claim.ClusterID); err != nil {
			return err
		}
		journal.claim.Epoch, err = tx.raiseEpoch(ctx, journal.claim.ClusterID)
		return err
	})
	if err != nil {
		return nil, err
	}
	return journal, nil
}

// Tenure is the operation's as it was claimed.
func (j *Journal) Tenure() Tenure { return j.claim }

// Over reports whether the journal has stored, or is storing, the operation's end or pause.
func (j *Journal) Over() bool { return j.over.Load() }

// Load implements loop.Journal.
func (j *Journal) Load(ctx context.Context) (model.Record, error) {
	record, found, err := first(ctx, j.store.Reader, func(rows *sql.Rows) (record model.Record, err error) {
		err = rows.Scan(fromJSON(&record.Cluster), fromJSON(&record.Operation))
		record.Cluster.Project = j.claim.Project
		return record, err
	}, `SELECT c.data, o.data`+whileClaimed, j.claim.Operation, j.claim.Job, j.claim.Epoch)
	if err == nil && !found {
		err = model.ErrFenced
	}
	return record, err
}

// Save implements loop.Journal. A step done is progress, which clears the count of crashes.
func (j *Journal) Save(ctx context.Context, serial int64, record model.Record, events []api.Event) error {
	if record.Cluster.ID != j.claim.ClusterID || record.Operation != nil && record.Operation.ID != j.claim.Operation {
		return api.Errorf(api.CodeInternal, "the journal of operation %s was given another's record", j.claim.Operation)
	}
	ctx, ending := caller.In(ctx, j.claim.Project), false
	err := j.store.Update(ctx, func(tx *Tx) error {
		if err := j.check(ctx, tx.Reader, serial); err != nil {
			return err
		}
		if ending = stops(record); ending {
			j.over.Store(true)
		}
		if slices.ContainsFunc(events, func(event api.Event) bool { return event.Type == api.EventStepDone }) {
			if err := tx.SetCrashes(ctx, j.claim.Operation, 0); err != nil {
				return err
			}
		}
		return tx.save(ctx, record, events)
	})
	if ending && err != nil {
		j.over.Store(false)
	}
	return err
}

// Check cheaply fails as a Save with the serial would.
func (j *Journal) Check(ctx context.Context, serial int64) error {
	return j.check(ctx, j.store.Reader, serial)
}

func (j *Journal) check(ctx context.Context, r Reader, serial int64) error {
	stored, found, err := first(ctx, r, scanValue[int64], `SELECT c.serial`+whileClaimed, j.claim.Operation, j.claim.Job, j.claim.Epoch)
	switch {
	case err != nil:
		return err
	case !found:
		return model.ErrFenced
	case stored != serial:
		return model.ErrRetargeted
	}
	return nil
}
