package queue

import (
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/caller"
	"github.com/drover/drover/internal/store"
)

const (
	// maxCrashes without progress fail an operation.
	maxCrashes = 3
	// maxDeaths is for a server's, since any of its operations may be the cause, or none.
	maxDeaths = 5
	// suspectAfter so many crashes, operations start one at a time, so that the next tells them apart.
	suspectAfter = 2

	// A trial ends with the suspect's first progress, or after its share of trialsSpan.
	trialsSpan    = time.Minute
	longestTrial  = 5 * time.Second
	shortestTrial = 100 * time.Millisecond
	trialPoll     = 10 * time.Millisecond
)

func errDied() *api.Error {
	return api.Errorf(api.CodeFailed, "the process that ran it died or lost its lease")
}

// survivors counts a server's death against those of its operations that may have caused it, and
// returns all that go on.
func (q *Queue) survivors(tx *store.Tx, tenures []store.Tenure) ([]store.Tenure, error) {
	running := len(slices.DeleteFunc(slices.Clone(tenures), func(t store.Tenure) bool { return t.Stage == store.StageQueued }))
	var living []store.Tenure
	for _, tenure := range tenures {
		goesOn := true
		var err error
		switch {
		case tenure.Stage == store.StageQueued:
		case tenure.Stage == store.StageOnTrial || tenure.Crashes < suspectAfter || running == 1:
			goesOn, err = q.crashed(tx, tenure, errDied(), maxDeaths)
			tenure.Crashes++
		default:
			err = q.noteResuming(tx, tenure, errDied())
		}
		if err != nil {
			return nil, err
		}
		if goesOn {
			living = append(living, tenure)
		}
	}
	return living, nil
}

// crashed counts a crash, and reports whether the operation may go on. If not, it has failed.
func (q *Queue) crashed(tx *store.Tx, tenure store.Tenure, cause *api.Error, limit int) (bool, error) {
	ctx, crashes := caller.In(q.ctx, tenure.Project), tenure.Crashes+1
	if err := tx.SetCrashes(ctx, tenure.Operation, crashes); err != nil {
		return false, err
	}
	if crashes < limit {
		return true, q.noteResuming(tx, tenure, cause)
	}
	record, err := tx.Record(ctx, tenure.Cluster)
	if err != nil {
		return false, err
	}
	failure := *cause
	failure.Message = fmt.Sprintf("the operation stopped %d times without progress; the last time, %s", crashes, cause.Message)
	if failure.Remedy == "" {
		failure.Remedy = "The cluster was left as it stood. To try again: drover operation retry " + tenure.Operation
	}
	record, events := q.options.Fail(record, &failure, time.Now())
	return false, tx.Save(ctx, record, events)
}

func (q *Queue) noteResuming(tx *store.Tx, tenure store.Tenure, cause *api.Error) error {
	note := api.Event{Cluster: tenure.Cluster, Operation: tenure.Operation, Type: api.EventNote, Message: "resuming: " + cause.Message}
	return tx.AddEvents(caller.In(q.ctx, tenure.Project), []api.Event{note})
}

// A dock holds the one suspect of this process that is on trial.
type dock struct {
	seat    chan struct{}
	waiting atomic.Int64
}

// claimOnTrial is a claim that waits for the dock, and keeps it until the trial is over.
func (q *Queue) claimOnTrial(operationID string, job int64) (*store.Journal, error) {
	q.dock.waiting.Add(1)
	select {
	case q.dock.seat <- struct{}{}:
	case <-q.ctx.Done():
		return nil, q.ctx.Err()
	}
	span := min(max(trialsSpan/time.Duration(q.dock.waiting.Add(-1)+1), shortestTrial), q.longestTrial)
	journal, err := q.db.ClaimAs(q.ctx, operationID, job, store.StageOnTrial)
	if err != nil {
		<-q.dock.seat
		return nil, err
	}
	q.busy.Go(func() {
		defer func() { <-q.dock.seat }()
		for end := time.Now().Add(span); time.Now().Before(end) && journal.Progress() == 0 && !journal.Over(); {
			if !q.rest(trialPoll) {
				return
			}
		}
		acquit := func(tx *store.Tx) error { return tx.SetStage(q.ctx, operationID, job, store.StageClaimed) }
		for q.db.Update(q.ctx, acquit) != nil {
			if !q.rest(retryRest) {
				return
			}
		}
	})
	return journal, nil
}
