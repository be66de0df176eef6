package daemon

import (
	"context"
	"time"

	"github.com/drover/drover/internal/access"
	"github.com/drover/drover/internal/autoscale"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/fleet"
	"github.com/drover/drover/internal/monitor"
	"github.com/drover/drover/internal/telemetry"
)

// assemble makes each part, and sets those with work of their own running.
func (d *Daemon) assemble(ctx context.Context) (err error) {
	if err := d.instrument(ctx); err != nil {
		return err
	}
	if d.Engine, err = engine.Open(ctx, d.options.Engine); err != nil {
		return err
	}
	if err := d.Engine.Store().Prepare(ctx); err != nil {
		return err
	}
	if err := d.Engine.Store().CheckKey(ctx); err != nil {
		return err
	}
	if err := d.Engine.Store().StartMeters(ctx); err != nil {
		return err
	}
	d.Parts.Service, d.Parts.Logger = d.Engine, d.options.Logger
	if d.Parts.Access, err = access.New(access.Options{Store: d.Engine.Store(), Settings: d.options.Settings.Access, Logger: d.options.Logger}); err != nil {
		return err
	}
	d.run("old audit entries and tokens", d.Parts.Access.Run)
	d.run("old operations", d.pruneOperations)
	d.run("the engine", d.Engine.Serve)
	d.Monitor = monitor.New(d.Engine, monitor.Options{Monitor: d.options.Settings.Monitor, Logger: d.options.Logger})
	d.run("the monitor", d.Monitor.Run)
	d.metrics.CountChecks("probe", func() int64 { return d.Monitor.Counts().Probes })
	d.metrics.CountChecks("full", func() int64 { return d.Monitor.Counts().Examinations })
	// Six looks to each of the monitor's make one in ten seconds by default.
	scaler := autoscale.New(d.Engine, autoscale.Options{Interval: d.options.Settings.Monitor.Interval / 6, Logger: d.options.Logger})
	d.Parts.Alerts = scaler
	d.run("the autoscaler", scaler.Run)
	rollouts := fleet.New(d.Engine, fleet.Options{Logger: d.options.Logger})
	d.Parts.Fleet = rollouts
	d.run("rollouts", rollouts.Run)
	d.run("scheduled backups", func(ctx context.Context) error { return d.Engine.RunBackups(ctx, d.options.Logger) })

	d.Parts.Metrics, d.Parts.Routed = d.metrics.Handler(d.Engine.Store(), d.Engine.Replicas), telemetry.Routed
	d.http.Handler = d.metrics.Observe(d.handler(), d.traces)
	return nil
}

// pruneOperations bounds the history that repair, autoscaling and rollouts add to without end.
func (d *Daemon) pruneOperations(ctx context.Context) error {
	for hours := time.Tick(time.Hour); ; {
		if err := d.Engine.Store().PruneOperations(ctx); err != nil && ctx.Err() == nil {
			d.options.Logger.WarnContext(ctx, "cannot drop old operations", "error", err)
		}
		select {
		case <-ctx.Done():
			return nil
		case <-hours:
		}
	}
}
