package daemon

import (
	"context"
	"os"

	"github.com/drover/drover/internal/telemetry"
)

// instrument makes the metrics and traces, and has the engine feed them.
func (d *Daemon) instrument(ctx context.Context) (err error) {
	logger := d.options.Logger
	if d.traces, err = telemetry.NewTraces(ctx, os.Getenv, logger); err != nil {
		return err
	}
	d.metrics = telemetry.NewMetrics(logger)
	d.options.Engine.Logger, d.options.Engine.Tracer = logger, d.traces
	d.options.Engine.QueueDelay = d.metrics.QueueDelay
	return nil
}
