// Package engine carries out what the planner decides: it stores, runs and reports operations.
package engine

import (
	"context"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/driver"
	"github.com/drover/drover/internal/provider"
)

// Options say where an engine keeps its files and what it can run.
type Options struct {
	// Home holds the database, the key and the backups.
	Home string
	// Cache holds the artifacts.
	Cache string
	// Sources is the text of DROVER_SOURCES: those to try for a cluster that names none.
	Sources string
	// Drivers and Providers are by kind.
	Drivers   map[string]driver.Driver
	Providers map[string]provider.Provider
	// CertificateLifetime is how long members' certificates last. Zero means the default.
	CertificateLifetime time.Duration
}

// An Engine is the api.Service of one home.
type Engine struct{ api.Service }

// Open opens a home, and creates it if need be.
func Open(context.Context, Options) (*Engine, error) {
	return nil, api.Errorf(api.CodeInternal, "the engine is not written yet")
}

// RunUntilIdle takes up the operations, and returns once this process has none left to run.
func (e *Engine) RunUntilIdle(context.Context, []string) error { return nil }

// Close leaves running operations where they stand, to be resumed.
func (e *Engine) Close() error { return nil }
