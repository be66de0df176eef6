package daemon

import (
	"context"

	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/server"
)

// assemble makes each part, and sets those with work of their own running.
func (d *Daemon) assemble(ctx context.Context) (err error) {
	d.options.Engine.Logger = d.options.Logger
	if d.Engine, err = engine.Open(ctx, d.options.Engine); err != nil {
		return err
	}
	if err := d.Engine.Store().Prepare(ctx); err != nil {
		return err
	}
	d.Parts.Service = d.Engine
	d.run("the engine", d.Engine.Serve)

	d.http.Handler = server.Of(d.Parts)
	return nil
}
