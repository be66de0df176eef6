// Package queue runs operations as River jobs, and takes over those of processes that died.
package queue

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/store"
)

// A Job is one claim of an operation.
type Job struct {
	Operation, Cluster, ClusterID string
	// Epoch is higher than any that the cluster has had.
	Epoch   int64
	Journal *store.Journal
	// Changed receives soon after the target's serial changes, so the work need not poll.
	Changed <-chan struct{}
}

// Options configure a queue.
type Options struct {
	// Work runs an operation until it ends or pauses, or until ctx does: on Close, or with the cause
	// model.ErrFenced. To panic, or to return at any other time, counts as a crash.
	Work func(ctx context.Context, job Job) error
	// Fail ends an operation that crashed too often. It is plan.Fail.
	Fail func(record model.Record, cause *api.Error, now time.Time) (model.Record, []api.Event)
	// Logger may be nil.
	Logger *slog.Logger
}

// A Queue is this process's share of a home's work.
type Queue struct{}

// New does no I/O. The lease is taken and the workers start when there is first something to run.
func New(db *store.Store, options Options) *Queue { return &Queue{} }

// A Tx is a store's transaction in which operations can be set running.
type Tx struct{ *store.Tx }

// Update is store.Store.Update with a Tx that can Run.
func (q *Queue) Update(ctx context.Context, change func(*Tx) error) error {
	return errors.ErrUnsupported
}

// Run sees that a saved operation runs, at a person's request, once the transaction commits. If its
// owner lives it is left there, and taken over should the owner die or quit. One that has ended or
// is paused is left alone, so save it as resumed first. To detach, save without calling Run.
func (t *Tx) Run(operationID string) {}

// Run is an Update that only calls Tx.Run.
func (q *Queue) Run(ctx context.Context, operationIDs []string) error { return errors.ErrUnsupported }

// Wait returns once every operation given to Run has ended or paused, whoever ran it.
func (q *Queue) Wait(ctx context.Context) error { return errors.ErrUnsupported }

// Trouble returns why the queue cannot use the database at present, such as a full disk, or nil.
// It keeps trying; this is for telling whoever waits.
func (q *Queue) Trouble() error { return nil }

// Close stops the work and gives up its operations, for any process to resume.
func (q *Queue) Close() error { return nil }
