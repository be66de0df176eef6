package backups

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/caller"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/store"
	"github.com/drover/drover/internal/together"
)

const (
	schedulePoll = 500 * time.Millisecond
	tidyPoll     = time.Minute
	// atOnce is how many backups one replica takes side by side, out of the duePage that it looks at.
	atOnce  = 8
	duePage = 256
	// takeLease is how long a backup waits for a replica that died while taking it.
	takeLease = 15 * time.Second
	// The pause after a failure doubles from firstPause to longestPause.
	firstPause   = 5 * time.Second
	longestPause = 10 * time.Minute
)

// A Schedule takes the backups that specs ask for. Each replica runs one, and the store sees to
// it that they record one backup between them for each due time.
type Schedule struct {
	Shelf *Shelf
	// Take backs up a cluster of the context's project, through the shelf and with that context.
	Take func(ctx context.Context, record model.Record, cause string) (api.Backup, error)
	// Mine shares out clusters by their IDs.
	Mine   func(key string) bool
	Logger *slog.Logger
}

// Run goes on until ctx ends.
func (s Schedule) Run(ctx context.Context) error {
	var work sync.WaitGroup
	defer work.Wait()
	work.Go(func() { s.repeat(ctx, tidyPoll, "tidying backups", func() error { return s.Shelf.Tidy(ctx) }) })
	slots := make(chan struct{}, atOnce)
	s.repeat(ctx, schedulePoll, "looking for due backups", func() error {
		all, err := s.Shelf.store.DueBackups(ctx, s.Shelf.now(), duePage)
		for _, due := range all {
			if !s.Mine(due.ClusterID) {
				continue
			}
			slots <- struct{}{}
			began := s.Shelf.now()
			due, taken, err := s.Shelf.store.TakeBackup(ctx, due.ClusterID, began, began.Add(takeLease))
			if !taken {
				if <-slots; err != nil {
					return err
				}
				continue
			}
			work.Go(func() {
				defer func() { <-slots }()
				s.attend(caller.In(ctx, due.Project), due, began)
			})
		}
		return err
	})
	return nil
}

// repeat logs each run of failures once.
func (s Schedule) repeat(ctx context.Context, pause time.Duration, what string, round func() error) {
	for failing := false; ctx.Err() == nil; {
		err := together.Contain(round)
		if err != nil && !failing && ctx.Err() == nil {
			s.Logger.WarnContext(ctx, what+" failed", "error", err)
		}
		failing = err != nil
		select {
		case <-time.After(pause):
		case <-ctx.Done():
		}
	}
}

// attend takes a backup, or leaves it due for a later attempt.
func (s Schedule) attend(ctx context.Context, due store.DueBackup, began time.Time) {
	var pause time.Duration
	err := together.Contain(func() (err error) {
		pause, err = s.attempt(ctx, due, began)
		return err
	})
	var events []api.Event
	switch {
	case ctx.Err() != nil:
		pause = 0 // Another replica can take it at once.
	case err == nil && pause == 0, errors.Is(err, model.ErrFenced):
		return
	case err != nil:
		s.Logger.WarnContext(ctx, "a scheduled backup failed", "project", due.Project, "cluster", due.Cluster, "error", err)
		failure := api.AsError(err).Message
		if api.AsError(err).Code == api.CodeInternal {
			failure = "a fault in Drover, which the server's log describes"
		}
		if failure != due.Failure {
			events = []api.Event{{Cluster: due.Cluster, Type: api.EventNote, Message: "the scheduled backup failed: " + failure}}
		}
		pause = min(firstPause<<min(due.Failures, 16), longestPause, due.Every)
		due.Failures, due.Failure = due.Failures+1, failure
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second*5)
	defer cancel()
	// If this fails, the lease runs out.
	_ = s.Shelf.store.Update(ctx, func(tx *store.Tx) error {
		if err := tx.PutOffBackup(ctx, due, s.Shelf.now().Add(pause)); err != nil {
			return err
		}
		return tx.AddEvents(ctx, events)
	})
}

// attempt returns how long to wait if the cluster is in no state to be backed up.
func (s Schedule) attempt(ctx context.Context, due store.DueBackup, began time.Time) (time.Duration, error) {
	record, err := s.Shelf.store.Record(ctx, due.Cluster)
	if err != nil {
		return 0, err
	}
	cluster, idle := record.Cluster, min(due.Every, time.Minute)
	if record.Operation != nil {
		idle = min(idle, 2*time.Second)
	}
	if !cluster.State.Bootstrapped || cluster.Target.Stopped || cluster.Target.Delete || cluster.Target.Restore.Generation != cluster.State.Generation {
		return idle, nil
	}
	taking, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	go s.keepTaking(taking, due, stop)
	taking = withRecording(taking, func(tx *store.Tx, backup api.Backup) error {
		if err := tx.FinishBackup(ctx, due, began); err != nil || due.Failures == 0 {
			return err
		}
		return tx.AddEvents(ctx, []api.Event{{Cluster: due.Cluster, Type: api.EventNote, Message: fmt.Sprintf("scheduled backups work again: took %s", backup.ID)}})
	})
	backup, err := s.Take(taking, record, CauseSchedule)
	if err != nil && cluster.Converged == nil {
		return idle, nil // It is still being made.
	}
	if err != nil {
		return 0, cmp.Or(context.Cause(taking), err)
	}
	s.Logger.InfoContext(ctx, "took a scheduled backup", "project", due.Project, "cluster", due.Cluster, "backup", backup.ID, "bytes", backup.Bytes)
	return 0, nil
}

func (s Schedule) keepTaking(ctx context.Context, due store.DueBackup, stop context.CancelCauseFunc) {
	ticker := time.NewTicker(takeLease / 3)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		err := s.Shelf.store.Update(ctx, func(tx *store.Tx) error { return tx.KeepTaking(ctx, due, s.Shelf.now().Add(takeLease)) })
		if errors.Is(err, model.ErrFenced) {
			stop(err)
		}
	}
}

// A recording runs in the transaction that records a backup, and can refuse it.
type (
	recording    func(*store.Tx, api.Backup) error
	recordingKey struct{}
)

func withRecording(ctx context.Context, also recording) context.Context {
	return context.WithValue(ctx, recordingKey{}, also)
}
