// Package engine carries out what the planner decides: it stores, runs and reports operations.
package engine

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"maps"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/noop"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/artifact"
	"github.com/drover/drover/internal/catalogue"
	"github.com/drover/drover/internal/driver"
	"github.com/drover/drover/internal/engine/backups"
	"github.com/drover/drover/internal/engine/world"
	"github.com/drover/drover/internal/manifest"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/provider"
	"github.com/drover/drover/internal/queue"
	"github.com/drover/drover/internal/store"
)

// parallelClusters is how many clusters one call looks at together.
const parallelClusters = 16

// Options say where an engine keeps its files and what it can run.
type Options struct {
	// Home holds the database, the key and the backups.
	Home string
	// Database, if set, is the URL of a PostgreSQL database to use in place of the home's own.
	Database string
	// Logger may be nil.
	Logger *slog.Logger
	// Tracer may be nil.
	Tracer trace.Tracer
	// MaxRunning bounds the operations that this process runs at once. Zero means the default.
	MaxRunning int
	// QueueDelay, if set, is told how long each operation waited from submission to its first claim.
	QueueDelay func(time.Duration)
	// Cache holds the artifacts.
	Cache string
	// Sources is the text of DROVER_SOURCES: those to try for a cluster that names none.
	Sources string
	// Drivers and Providers are by kind.
	Drivers   map[string]driver.Driver
	Providers map[string]provider.Provider
	// Library, if set, is the one in which the drivers find packages.
	Library *catalogue.Library
	// Ledger, if set, is the one that the providers were given.
	Ledger *Ledger
	// CertificateLifetime is how long members' certificates last. Zero means the default.
	CertificateLifetime time.Duration
	// Now, if set, is the clock of plans, operations and certificates. Leases keep the real one.
	Now func() time.Time
	// Builds go into bundles.
	Builds Builds
}

// An Engine is the api.Service of one home. Several, in one process or many, can share the home.
type Engine struct {
	drivers map[string]driver.Driver
	library *catalogue.Library
	builds  Builds
	shared  world.Shared
	store   *store.Store
	queue   *queue.Queue
	now     func() time.Time
	logger  *slog.Logger
	tracer  trace.Tracer
	// queueDelay may be nil.
	queueDelay func(time.Duration)
	yieldAfter time.Duration

	parked   parkedWorlds
	reports  keptReports
	troubles troubles
	// resting counts the clusters that are being brought to rest in the background.
	resting sync.WaitGroup
}

var _ api.Service = (*Engine)(nil)

// Open writes nothing and starts nothing: a home is made by its first change.
func Open(ctx context.Context, options Options) (*Engine, error) {
	home, err := filepath.Abs(options.Home)
	if err != nil || options.Home == "" {
		return nil, api.Errorf(api.CodeInvalid, "there is no folder for Drover's own files").WithRemedy("Set DROVER_HOME to one.")
	}
	e := &Engine{drivers: options.Drivers, builds: options.Builds, now: time.Now}
	if options.Now != nil {
		e.now = options.Now
	}
	e.logger, e.tracer = cmp.Or(options.Logger, slog.New(slog.DiscardHandler)), cmp.Or[trace.Tracer](options.Tracer, noop.Tracer{})
	db, err := store.Open(ctx, store.Options{Home: home, Database: options.Database, Settings: e.settings})
	if err != nil {
		return nil, err
	}
	if err := db.CheckNotMoved(ctx); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	e.store, e.library = db, cmp.Or(options.Library, catalogue.NewLibrary(nil))
	e.library.DrawOn(db)
	if options.Ledger != nil {
		options.Ledger.store = db
	}
	e.shared = world.Shared{
		Store:     db,
		Cache:     artifact.New(options.Cache, options.Sources, artifact.Options{}),
		Shelf:     backups.NewShelf(filepath.Join(home, "backups"), db, e.now),
		Providers: options.Providers, Now: e.now, CertificateLifetime: options.CertificateLifetime,
	}
	e.queueDelay, e.yieldAfter = options.QueueDelay, yieldAfter
	e.queue = queue.New(db, queue.Options{Work: e.work, Fail: e.failCrashed, MaxRunning: options.MaxRunning, Logger: options.Logger})
	return e, nil
}

// RunUntilIdle takes up the operations, and returns once each has ended or paused.
func (e *Engine) RunUntilIdle(ctx context.Context, operationIDs []string) error {
	if err := e.queue.Run(ctx, operationIDs); err != nil {
		return err
	}
	return e.queue.Wait(ctx)
}

// Close leaves running operations where they stand, to be resumed.
func (e *Engine) Close() error {
	e.parked.close()
	stopped := e.queue.Close()
	e.resting.Wait()
	for _, source := range e.shared.Providers {
		if connections, ok := source.(io.Closer); ok {
			_ = connections.Close() // Whatever it was asked to do is durable.
		}
	}
	if err := e.store.Close(); err != nil {
		return err
	}
	return stopped
}

func (e *Engine) driver(kind string) (driver.Driver, error) {
	if found, ok := e.drivers[kind]; ok {
		return found, nil
	}
	return nil, api.Errorf(api.CodeFailed, "this build of Drover cannot run clusters of kind %q", kind).
		WithRemedy("Use the build that made the cluster, or a newer one.")
}

func (e *Engine) manifestOptions() manifest.Options {
	options := manifest.Options{Kinds: map[string]model.Rules{}, ProviderKinds: slices.Sorted(maps.Keys(e.shared.Providers))}
	for kind, rules := range e.drivers {
		options.Kinds[kind] = rules
		if _, can := rules.(driver.Backups); !can {
			options.NoBackups = append(options.NoBackups, kind)
		}
	}
	return options
}

// record returns a cluster's, or an error that suggests another name.
func (e *Engine) record(ctx context.Context, name string) (model.Record, error) {
	record, err := e.store.Record(ctx, name)
	if api.HasCode(err, api.CodeNotFound) {
		return record, e.noSuchCluster(ctx, name)
	}
	return record, err
}

func (e *Engine) noSuchCluster(ctx context.Context, name string) error {
	names, err := e.store.NamesAround(ctx, name, mostSuggested)
	if err != nil {
		return err
	}
	return api.Errorf(api.CodeNotFound, "there is no cluster %q; %s", name, model.Suggest(name, names))
}

// everExisted fails for a name that no cluster has or had.
func (e *Engine) everExisted(ctx context.Context, name string) error {
	if past, err := e.store.Operations(ctx, name, 1); err != nil || len(past) > 0 {
		return err
	}
	_, err := e.record(ctx, name)
	return err
}
