// Package daemon is what drover server runs: the API on a listener, and the work beside it.
package daemon

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/drover/drover/internal/access"
	"github.com/drover/drover/internal/daemon/settings"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/monitor"
	"github.com/drover/drover/internal/server"
	"github.com/drover/drover/internal/telemetry"
)

// drainPatience is how long requests under way get to finish. Streams are cut after it.
const drainPatience = 2 * time.Second

const anyLoopbackPort = "127.0.0.1:0"

// Options configure a server. Only Engine is required.
type Options struct {
	Engine engine.Options
	// Settings.Listen defaults to a free port on loopback.
	Settings settings.Server
	Logger   *slog.Logger
}

// A Daemon is a running server.
type Daemon struct {
	// URL is where it listens.
	URL    string
	Engine *engine.Engine
	// Monitor watches its share of the clusters.
	Monitor *monitor.Monitor
	// Parts are what it serves, for those in its own process.
	Parts server.Parts

	options Options
	http    *http.Server
	metrics *telemetry.Metrics
	traces  *telemetry.Traces
	// life ends when the server is closed, or with the cause for which it cannot go on.
	life    context.Context
	end     context.CancelCauseFunc
	working sync.WaitGroup
	close   func() error
}

// Start returns once the server takes requests. It runs until Close.
func Start(ctx context.Context, options Options) (*Daemon, error) {
	return launch(ctx, options, func(d *Daemon) error { return d.assemble(ctx) })
}

func launch(ctx context.Context, options Options, assemble func(*Daemon) error) (*Daemon, error) {
	options.Logger = cmp.Or(options.Logger, slog.New(slog.DiscardHandler))
	d := &Daemon{options: options}
	listener, err := d.listen()
	if err != nil {
		return nil, err
	}
	d.life, d.end = context.WithCancelCause(context.WithoutCancel(ctx))
	d.close = sync.OnceValue(d.shutDown)
	d.http = &http.Server{
		ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 64 << 10,
		ErrorLog: slog.NewLogLogger(options.Logger.Handler(), slog.LevelDebug),
	}
	if err := assemble(d); err != nil {
		return nil, errors.Join(err, listener.Close(), d.Close())
	}
	d.run("the listener", func(context.Context) error { return d.http.Serve(listener) })
	return d, nil
}

func (d *Daemon) listen() (listener net.Listener, err error) {
	listener, d.URL, err = access.Listen(cmp.Or(d.options.Settings.Listen, anyLoopbackPort), d.options.Settings.Access, d.options.Logger)
	return listener, err
}

// run keeps a part at work until the server closes. A part that gives up ends the server, since a
// restart mends more than a server that only seems whole.
func (d *Daemon) run(name string, work func(context.Context) error) {
	d.working.Go(func() {
		if err := work(d.life); err != nil && d.life.Err() == nil {
			d.options.Logger.Error("a part of the server stopped", "part", name, "error", err)
			d.end(err)
		}
	})
}

// Wait closes the server once ctx ends or the server cannot go on, and returns why it could not.
func (d *Daemon) Wait(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return d.Close()
	case <-d.life.Done():
		return errors.Join(context.Cause(d.life), d.Close())
	}
}

// Close hands the server's operations over to other replicas, or to its own next start.
func (d *Daemon) Close() error { return d.close() }

func (d *Daemon) shutDown() error {
	d.end(nil)
	ctx, cancel := context.WithTimeout(context.Background(), drainPatience)
	defer cancel()
	if d.http.Shutdown(ctx) != nil {
		_ = d.http.Close()
	}
	d.working.Wait()
	if d.traces != nil {
		defer d.traces.Close()
	}
	if d.Engine == nil {
		return nil
	}
	return d.Engine.Close()
}
