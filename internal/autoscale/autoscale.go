// Package autoscale changes the size of pools, within their bounds, as their load or an alert asks.
//
// It changes no machine itself. Each decision is a command, stored in one transaction with the
// note that it was taken, so no crash and no second replica can repeat it.
package autoscale

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/caller"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/store"
	"github.com/drover/drover/internal/together"
)

const (
	defaultInterval = 10 * time.Second
	leastInterval   = 100 * time.Millisecond
	defaultCooldown = 5 * time.Minute
	defaultIdleFor  = 5 * time.Minute
	// mostLooks run at once, and each for lookLimit at most.
	mostLooks = 64
	lookLimit = 5 * time.Minute
)

// Options configure an autoscaler. The zero value holds the defaults.
type Options struct {
	// Interval is the time between two looks at a cluster. It is kept from 100ms to 10s.
	Interval time.Duration
	Logger   *slog.Logger
	Now      func() time.Time
}

// An Autoscaler takes alerts for any cluster, and decides for those that are its replica's.
type Autoscaler struct {
	options Options
	engine  *engine.Engine
	store   *store.Store

	// watches belongs to Run, and is by cluster ID.
	watches map[string]*watch
	looks   sync.WaitGroup
	slots   chan struct{}
	wake    chan struct{}
}

// A watch is all that is kept of a cluster between looks. Losing it only delays a removal.
type watch struct {
	// looking is set while a look has the rest.
	looking atomic.Bool
	// meter is nil unless the cluster's load is read. It is for the target and operation in opened.
	meter  *engine.Meter
	opened store.Listing
	// Nothing needs weighing before due, while the cluster has that fingerprint.
	fingerprint string
	due         time.Time
	idleSince   map[string]time.Time
	// complaint is the last failure that was logged.
	complaint string
}

// New does no I/O.
func New(e *engine.Engine, options Options) *Autoscaler {
	options.Interval = min(max(cmp.Or(options.Interval, defaultInterval), leastInterval), defaultInterval)
	options.Logger = cmp.Or(options.Logger, slog.New(slog.DiscardHandler))
	if options.Now == nil {
		options.Now = time.Now
	}
	return &Autoscaler{
		options: options, engine: e, store: e.Store(),
		watches: map[string]*watch{}, slots: make(chan struct{}, mostLooks), wake: make(chan struct{}, 1),
	}
}

// Run works until ctx ends. A failure is logged and tried again.
func (a *Autoscaler) Run(ctx context.Context) error {
	defer a.close()
	beat := time.NewTicker(a.options.Interval)
	defer beat.Stop()
	for {
		a.round(ctx)
		select {
		case <-ctx.Done():
			return nil
		case <-beat.C:
		case <-a.wake:
		}
	}
}

// round starts a look at each of this replica's clusters that has none under way.
func (a *Autoscaler) round(ctx context.Context) {
	listings, err := a.store.ScalingListings(ctx)
	if err != nil {
		if ctx.Err() == nil {
			a.options.Logger.WarnContext(ctx, "the autoscaler cannot list the clusters", "error", err)
		}
		return
	}
	mine := map[string]bool{}
	for _, listing := range listings {
		if !a.engine.Mine(listing.ID) {
			continue
		}
		w := cmp.Or(a.watches[listing.ID], &watch{})
		mine[listing.ID], a.watches[listing.ID] = true, w
		if w.looking.CompareAndSwap(false, true) {
			a.looks.Go(func() { a.lookAt(ctx, w, listing) })
		}
	}
	for id, w := range a.watches {
		if !mine[id] && !w.looking.Load() {
			delete(a.watches, id)
			a.looks.Go(w.meter.Close)
		}
	}
}

func (a *Autoscaler) lookAt(ctx context.Context, w *watch, listing store.ScalingListing) {
	defer w.looking.Store(false)
	a.slots <- struct{}{}
	defer func() { <-a.slots }()
	bounded, cancel := context.WithTimeout(caller.In(ctx, listing.Project), lookLimit)
	defer cancel()
	l := &look{Autoscaler: a, watch: w, listing: listing, now: a.options.Now()}
	err := together.Contain(func() error { return l.run(bounded) })
	switch {
	case err == nil:
		w.complaint = ""
	case api.HasCode(err, api.CodeStale) || api.HasCode(err, api.CodeNotFound) || ctx.Err() != nil:
		w.fingerprint = ""
	case w.complaint != err.Error():
		w.complaint = err.Error()
		a.options.Logger.WarnContext(ctx, "the autoscaler could not look at a cluster", "project", listing.Project, "cluster", listing.Name, "error", err)
	}
}

func (a *Autoscaler) close() {
	a.looks.Wait()
	for id, w := range a.watches {
		delete(a.watches, id)
		a.looks.Go(w.meter.Close)
	}
	a.looks.Wait()
}

func cooldownOf(pool api.Pool) time.Duration { return pool.Autoscale.Cooldown.Or(defaultCooldown) }

func idleForOf(pool api.Pool) time.Duration { return pool.Autoscale.IdleFor.Or(defaultIdleFor) }
