// Package fleet carries out rollouts. The package course decides; this one reads, acts and stores.
//
// Every change to a rollout is one transaction that first reads what it changes, and a target's
// operation is stored in the same transaction as its row. So any number of processes may run the
// same rollout, and any may be killed at any time.
package fleet

import (
	"cmp"
	"context"
	"log/slog"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/access/privilege"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/fleet/course"
	"github.com/drover/drover/internal/fleet/outbox"
	"github.com/drover/drover/internal/manifest"
	"github.com/drover/drover/internal/store"
)

// parallelClusters is how many clusters a dry run or a soak looks at together.
const parallelClusters = 16

// An Engine is as much of engine.Engine as rollouts use.
type Engine interface {
	Store() *store.Store
	ManifestOptions() manifest.Options
	Mine(key string) bool
	Plan(ctx context.Context, request api.Request) (api.Plan, error)
	SubmitOn(ctx context.Context, submission api.Submission, terms engine.Terms) (api.Accepted, error)
	TakeUp(ctx context.Context, operationIDs []string) error
	Cancel(ctx context.Context, id string) (api.Operation, error)
	Status(ctx context.Context, cluster string) (api.Status, error)
	CanBackUp(kind string) error
	CreateBackup(ctx context.Context, cluster string) (api.Backup, error)
	Backups(ctx context.Context, cluster string) ([]api.Backup, error)
}

// Options may all be left out.
type Options struct {
	Logger *slog.Logger
	Now    func() time.Time
}

// A Service is the api.Fleet of an engine. Rollouts advance only while Run or RunOne does.
type Service struct {
	engine Engine
	store  *store.Store
	// update is the store's Update.
	update func(context.Context, func(*store.Tx) error) error
	logger *slog.Logger
	now    func() time.Time
	web    *http.Client
	// steered tells Run that a rollout may have work.
	steered chan struct{}
	// serving is set while Run does, which leaves no rollout interrupted.
	serving atomic.Bool
}

var _ api.Fleet = (*Service)(nil)

// New does no I/O.
func New(e Engine, options Options) *Service {
	s := &Service{
		engine: e, store: e.Store(), update: e.Store().Update, now: options.Now,
		logger:  cmp.Or(options.Logger, slog.New(slog.DiscardHandler)),
		web:     &http.Client{CheckRedirect: privilege.NoRedirects},
		steered: make(chan struct{}, 1),
	}
	if s.now == nil {
		s.now = time.Now
	}
	return s
}

// amend changes a rollout in a transaction of its own.
func (s *Service) amend(ctx context.Context, id string, change func(*store.Tx, *course.Turn) error) error {
	return s.update(ctx, func(tx *store.Tx) error { return s.amendIn(ctx, tx, id, change) })
}

func (s *Service) amendIn(ctx context.Context, tx *store.Tx, id string, change func(*store.Tx, *course.Turn) error) error {
	rollout, err := tx.Rollout(ctx, id)
	if err != nil {
		return err
	}
	turn := &course.Turn{Rollout: rollout, Now: s.now()}
	if err := change(tx, turn); err != nil {
		return err
	}
	return save(ctx, tx, turn)
}

func save(ctx context.Context, tx *store.Tx, turn *course.Turn) error {
	turn.Advance()
	id := turn.Rollout.ID
	if err := tx.PutTargets(ctx, id, turn.Targets); err != nil {
		return err
	}
	if err := outbox.Add(ctx, tx, id, turn.Notices, turn.Now); err != nil {
		return err
	}
	return tx.SaveRollout(ctx, turn.Rollout, course.Active(&turn.Rollout))
}

// signal never blocks on a channel with room for one.
func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
