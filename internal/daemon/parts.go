package daemon

import (
	"context"

	"github.com/drover/drover/internal/access"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/server"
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
	if err := d.Engine.Store().StartMeters(ctx); err != nil {
		return err
	}
	d.Parts.Service = d.Engine
	if d.Parts.Access, err = access.New(access.Options{Store: d.Engine.Store(), Settings: d.options.Settings.Access, Logger: d.options.Logger}); err != nil {
		return err
	}
	d.run("the audit log", d.Parts.Access.Run)
	d.run("the engine", d.Engine.Serve)

	d.http.Handler = d.metrics.Observe(server.Of(d.Parts), d.traces)
	return nil
}
