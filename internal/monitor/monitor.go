// Package monitor watches every cluster, repairs what its spec allows, and does its upkeep.
//
// It keeps only timers and connections in memory. What it has seen and begun is in the store, so
// any replica can take over a cluster at any time.
package monitor

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/drover/drover/internal/daemon/settings"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/store"
)

const (
	// mostChecks run at once. That is far more than a well fleet needs, for machines that hang.
	mostChecks = 256
	// fullEvery is how many intervals may pass between a well cluster's full observations.
	fullEvery = 10
)

// Options configure a monitor. The zero value holds the defaults.
type Options struct {
	settings.Monitor
	Logger *slog.Logger
	Now    func() time.Time
	// WatchOnly is for a process that is no server. It notes the health of every cluster, and changes none.
	WatchOnly bool
}

// A Monitor looks after the clusters that are its replica's.
type Monitor struct {
	options Options
	engine  *engine.Engine
	store   *store.Store

	roster roster
	zones  zoneCache
	checks sync.WaitGroup
	// pooled counts the connections that are kept between checks.
	pooled               atomic.Int64
	probes, examinations atomic.Int64
}

// New does no I/O.
func New(e *engine.Engine, options Options) *Monitor {
	options.Interval = cmp.Or(options.Interval, settings.DefaultMonitorInterval)
	options.Connections = cmp.Or(options.Connections, settings.DefaultMonitorConnections)
	options.RepairLimit = cmp.Or(options.RepairLimit, settings.DefaultRepairLimit)
	options.Logger = cmp.Or(options.Logger, slog.New(slog.DiscardHandler))
	if options.Now == nil {
		options.Now = time.Now
	}
	return &Monitor{options: options, engine: e, store: e.Store(), roster: roster{interval: options.Interval, watches: map[string]*watch{}}}
}

// Counts say how much a monitor has done.
type Counts struct {
	// Probes went through one agent, and Examinations through all of a cluster's.
	Probes, Examinations int64
	// Connections are those that it keeps now.
	Connections int64
}

// Counts returns the present ones.
func (m *Monitor) Counts() Counts {
	return Counts{Probes: m.probes.Load(), Examinations: m.examinations.Load(), Connections: m.pooled.Load()}
}

// Run works until ctx ends. A failure of the store or of a check is logged and tried again.
func (m *Monitor) Run(ctx context.Context) error {
	defer m.close()
	beat := time.NewTicker(clamp(m.options.Interval/20, 10*time.Millisecond, 200*time.Millisecond))
	defer beat.Stop()
	for listAt := time.Now(); ; {
		if began := time.Now(); !began.Before(listAt) {
			m.list(ctx)
			// Listing a large fleet takes a hundredth of the time at most.
			listAt = began.Add(min(max(100*time.Since(began), time.Second), m.options.Interval/4))
		}
		m.dispatch(ctx)
		select {
		case <-ctx.Done():
			return nil
		case <-beat.C:
		}
	}
}

// list learns which clusters there are, and which of them are this replica's.
func (m *Monitor) list(ctx context.Context) {
	listings, err := m.store.Listings(ctx)
	if err != nil {
		m.complain(ctx, "the monitor cannot list the clusters", err)
		return
	}
	mine := func(key string) bool { return m.options.WatchOnly || m.engine.Mine(key) }
	for _, dropped := range m.roster.update(listings, mine, m.options.Now()) {
		m.checks.Go(func() { m.hangUp(dropped) })
	}
}

// dispatch starts the checks that are due.
func (m *Monitor) dispatch(ctx context.Context) {
	for _, w := range m.roster.take(m.options.Now()) {
		m.checks.Go(func() { m.roster.giveBack(w, m.check(ctx, w)) })
	}
}

func (m *Monitor) close() {
	m.checks.Wait()
	for _, w := range m.roster.update(nil, m.engine.Mine, m.options.Now()) {
		m.checks.Go(func() { m.hangUp(w) })
	}
	m.checks.Wait()
}

// keep leaves a watch's connection open if the pool has room. Those that are in it stay: going
// round a fleet, the one least recently used is the one needed next.
func (m *Monitor) keep(w *watch) {
	if w.pooled {
		return
	}
	if w.pooled = true; m.pooled.Add(1) > int64(m.options.Connections) {
		m.hangUp(w)
	}
}

func (m *Monitor) hangUp(w *watch) {
	w.lookout.HangUp()
	if w.pooled {
		w.pooled = false
		m.pooled.Add(-1)
	}
}

func (m *Monitor) complain(ctx context.Context, message string, err error, attributes ...any) {
	if ctx.Err() == nil {
		m.options.Logger.WarnContext(ctx, message, append(attributes, "error", err)...)
	}
}

// clamp lets the upper bound win.
func clamp(span, least, most time.Duration) time.Duration { return min(max(span, least), most) }
