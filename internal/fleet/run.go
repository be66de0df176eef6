package fleet

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/fleet/outbox"
	"github.com/drover/drover/internal/model"
)

const (
	// findEvery is how soon a rollout that was started through another process is noticed.
	findEvery = 250 * time.Millisecond
	// lastWords is how long a process that is about to exit goes on sending notifications.
	lastWords = 3 * time.Second
)

// Run carries out this replica's share of all rollouts, and sends their notifications, until ctx ends.
func (s *Service) Run(ctx context.Context) error {
	s.serving.Store(true)
	defer s.serving.Store(false)
	var working sync.WaitGroup
	defer working.Wait()
	working.Go(func() { s.sender(func(r model.Receiver) bool { return s.engine.Mine(r.ID) }).Run(ctx) })
	var runners sync.Map
	for {
		active, _ := s.store.ActiveRollouts(ctx) // The engine reports a database that cannot be read.
		for _, id := range active {
			if !s.engine.Mine(id) {
				continue
			}
			r := s.newRunner(id, false)
			if present, running := runners.LoadOrStore(id, r.wake); running {
				if wake, ok := present.(chan struct{}); ok {
					signal(wake)
				}
				continue
			}
			working.Go(func() {
				defer runners.Delete(id)
				_ = r.run(ctx) // It has logged what it could not get past, and is started again.
			})
		}
		select {
		case <-ctx.Done():
			return nil
		case <-s.steered:
		case <-time.After(findEvery):
		}
	}
}

// RunOne carries out a rollout without a server, until it ends or needs a person.
func (s *Service) RunOne(ctx context.Context, name string) error {
	rollout, err := s.named(ctx, name)
	if err != nil {
		return err
	}
	if err := s.store.CheckMayAct(ctx, ""); err != nil {
		return err
	}
	// The rollout that it undoes may have targets that have yet to come to rest.
	stored, err := s.store.RolloutOrder(ctx, rollout.ID)
	if err != nil {
		return err
	}
	ids := []string{rollout.ID, stored.Undoes}
	var working sync.WaitGroup
	defer working.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	working.Go(func() { s.sender(func(r model.Receiver) bool { return slices.Contains(ids, r.Rollout) }).Run(ctx) })
	if stored.Undoes != "" {
		working.Go(func() { _ = s.newRunner(stored.Undoes, true).run(ctx) })
	}
	if err := s.newRunner(rollout.ID, true).run(ctx); err != nil {
		return err
	}
	s.awaitDeliveries(ctx, rollout.ID)
	return nil
}

func (s *Service) sender(mine func(model.Receiver) bool) outbox.Sender {
	return outbox.Sender{Store: s.store, Client: s.web, Now: s.now, Logger: s.logger, Mine: mine}
}

// awaitDeliveries returns once all are made, or none has been for a while.
func (s *Service) awaitDeliveries(ctx context.Context, id string) {
	const poll = 20 * time.Millisecond
	for least, since := -1, time.Now(); time.Since(since) < lastWords && ctx.Err() == nil; time.Sleep(poll) {
		receivers, err := s.store.Receivers(ctx, id)
		pending := 0
		for _, receiver := range receivers {
			if receiver.Due.Before(s.now().Add(lastWords)) || receiver.Error == "" {
				pending += receiver.Queued - receiver.Ended()
			}
		}
		if err != nil || pending == 0 {
			return
		}
		if pending != least {
			least, since = pending, time.Now()
		}
	}
}

// passing reports whether an error says nothing against a cluster, so that it is to be tried again.
func passing(err error) bool {
	return slices.Contains([]api.Code{api.CodeBusy, api.CodeStale, api.CodeUnavailable, api.CodeRateLimited}, api.AsError(err).Code)
}
