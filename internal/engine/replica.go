package engine

import (
	"context"
	"time"

	"github.com/drover/drover/internal/loop"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/provider"
	"github.com/drover/drover/internal/store"
)

// Serve makes this process a replica of a server. It runs every project's operations until ctx
// ends, and then hands them over. It fails if the replica cannot join the others, and once a newer
// Drover has migrated the database.
func (e *Engine) Serve(ctx context.Context) error { return e.queue.Serve(ctx) }

// Mine shares work among the living replicas. It is a hint: for a moment, two may both say true.
func (e *Engine) Mine(key string) bool { return e.queue.Mine(key) }

// Replicas returns how many are alive, as last seen by this one. It is zero unless Serve runs.
func (e *Engine) Replicas() int { return e.queue.Replicas() }

// settle refuses an operation on machines inside a home unless whoever may run it has that home.
func (e *Engine) settle(ctx context.Context, tx *store.Tx, record model.Record) error {
	if record.Operation == nil || record.Operation.State.Ended() {
		return nil
	}
	inHome := false
	for _, source := range record.Cluster.Target.Providers {
		_, is := e.shared.Providers[source.Kind].(provider.Homebound)
		inHome = inHome || is
	}
	for _, machine := range record.Cluster.State.Machines {
		_, is := e.shared.Providers[machine.Provider.Kind].(provider.Homebound)
		inHome = inHome || is
	}
	if !inHome {
		return nil
	}
	return tx.Settle(ctx, record.Cluster.ID)
}

// A waryWorld follows an owner that may still be alive. An observation fences the machines that
// answer it. On the others, what that owner has already sent gets one lease to land, and only an
// observation after that counts.
type waryWorld struct {
	loop.World
	// wait is zero once it is over.
	wait time.Duration
}

func (w *waryWorld) Observe(ctx context.Context, view *model.View) (model.Facts, error) {
	facts, err := w.World.Observe(ctx, view)
	if err != nil || w.wait == 0 {
		return facts, err
	}
	wait := w.wait
	w.wait = 0
	for node, machine := range facts.Machines {
		if machine.Reachable || machine.Gone || !view.State.Machines[node].Created {
			continue
		}
		select {
		case <-time.After(wait):
			return w.World.Observe(ctx, view)
		case <-ctx.Done():
			return model.Facts{}, ctx.Err()
		}
	}
	return facts, nil
}
