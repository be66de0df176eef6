package store

import (
	"cmp"
	"context"
	"database/sql"
	"maps"
	"slices"
	"sync/atomic"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/caller"
	"github.com/drover/drover/internal/model"
)

// A Journal is a loop.Journal for one claimed operation.
type Journal struct {
	store    *Store
	claim    Tenure
	over     atomic.Bool
	progress atomic.Int64
	// known is nil during a Save, and after one that failed.
	known atomic.Pointer[memo]
	// history is that of the last dossier.
	history atomic.Pointer[history]
}

// Ending or pausing an operation clears its job, so this also finds that it is still active.
const whileClaimed = ` FROM operation o JOIN cluster c ON c.id = o.cluster_id WHERE o.id = $1 AND o.job = $2 AND c.epoch = $3`

// Claim raises the epoch of the operation's cluster and returns a journal under it. It fails with
// model.ErrFenced unless the operation is assigned to the job.
func (s *Store) Claim(ctx context.Context, operationID string, job int64) (*Journal, error) {
	return s.ClaimAs(ctx, operationID, job, StageClaimed)
}

// ClaimAs is Claim with the stage to record.
func (s *Store) ClaimAs(ctx context.Context, operationID string, job int64, stage Stage) (*Journal, error) {
	journal := &Journal{store: s}
	err := s.Update(ctx, func(tx *Tx) error {
		tenure, found, err := first(ctx, tx.Reader, scanTenure, selectTenures+` WHERE o.id = $1 AND `+isActive, operationID)
		if err != nil {
			return err
		}
		if !found || job == 0 || tenure.Job != job {
			return model.ErrFenced
		}
		journal.claim = tenure
		if err := tx.exec(ctx, `UPDATE operation SET claims = claims + 1, stage = $1 WHERE id = $2`, int(stage), operationID); err != nil {
			return err
		}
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

// Progress counts the journal's saves that had a step done.
func (j *Journal) Progress() int64 { return j.progress.Load() }

// Load implements loop.Journal.
func (j *Journal) Load(ctx context.Context) (model.Record, error) {
	before, after := j.known.Load(), new(memo)
	record, found, err := first(ctx, j.store.Reader, func(rows *sql.Rows) (record model.Record, err error) {
		if err := rows.Scan(&after.text.cluster, &after.text.operation); err != nil {
			return record, err
		}
		err = cmp.Or(fromJSON(&record.Cluster).Scan(after.text.cluster), fromJSON(&record.Operation).Scan(after.text.operation))
		record.Cluster.Project = j.claim.Project
		return record, err
	}, `SELECT c.data, o.data`+whileClaimed, j.claim.Operation, j.claim.Job, j.claim.Epoch)
	if err == nil && !found {
		err = model.ErrFenced
	}
	if err != nil {
		return record, err
	}
	if after.serial = record.Cluster.Target.Serial; before != nil && before.serial == after.serial {
		after.values = before.values
	} else {
		after.values = derivedFrom(record)
	}
	j.known.CompareAndSwap(before, after)
	return record, nil
}

// An entry is one call of Save.
type entry struct {
	journal *Journal
	serial  int64
	record  model.Record
	events  []api.Event
	// progress is set if a step was done, which clears the count of crashes.
	progress bool
	// before is nil if nothing is known for the serial.
	before, after *memo
}

// Save implements loop.Journal.
func (j *Journal) Save(ctx context.Context, serial int64, record model.Record, events []api.Event) error {
	if record.Cluster.ID != j.claim.ClusterID || record.Operation != nil && record.Operation.ID != j.claim.Operation {
		return api.Errorf(api.CodeInternal, "the journal of operation %s was given another's record", j.claim.Operation)
	}
	e := &entry{journal: j, serial: serial, record: record, events: events, after: &memo{serial: serial, text: textOf(record)}}
	e.progress = slices.ContainsFunc(events, func(event api.Event) bool { return event.Type == api.EventStepDone })
	if known := j.known.Swap(nil); known != nil && known.serial == serial {
		e.before = known
	}
	save := e.saveAlone
	if e.before != nil && !stops(record) && record.Cluster.Target.Serial == serial {
		save = e.saveInConvoy
	}
	if err := save(caller.In(ctx, j.claim.Project)); err != nil {
		return err
	}
	j.known.Store(e.after)
	if e.progress {
		j.progress.Add(1)
	}
	return nil
}

func (e *entry) saveAlone(ctx context.Context) error {
	j, ending := e.journal, false
	err := j.store.Update(ctx, func(tx *Tx) error {
		crashes, err := j.check(ctx, tx.Reader, e.serial)
		if err != nil {
			return err
		}
		if ending = stops(e.record); ending {
			j.over.Store(true)
		}
		return e.write(ctx, tx, crashes)
	})
	if ending && err != nil {
		j.over.Store(false)
	}
	return err
}

// write follows a check, in the same transaction.
func (e *entry) write(ctx context.Context, tx *Tx, crashes int) error {
	e.after.values = map[string]string{}
	if tx.known = e.after.values; e.before != nil {
		maps.Copy(tx.known, e.before.values)
	}
	if e.progress && crashes > 0 {
		if err := tx.SetCrashes(ctx, e.journal.claim.Operation, 0); err != nil {
			return err
		}
	}
	return tx.saveAs(ctx, e.record, e.after.text, e.events)
}

// Check cheaply fails as a Save with the serial would.
func (j *Journal) Check(ctx context.Context, serial int64) error {
	_, err := j.check(ctx, j.store.Reader, serial)
	return err
}

func (j *Journal) check(ctx context.Context, r Reader, serial int64) (crashes int, err error) {
	stored, found, err := first(ctx, r, func(rows *sql.Rows) (stored int64, err error) {
		err = rows.Scan(&stored, &crashes)
		return stored, err
	}, `SELECT c.serial, o.crashes`+whileClaimed, j.claim.Operation, j.claim.Job, j.claim.Epoch)
	switch {
	case err != nil:
		return 0, err
	case !found:
		return 0, model.ErrFenced
	case stored != serial:
		return 0, model.ErrRetargeted
	}
	return crashes, nil
}
