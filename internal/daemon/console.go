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

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/access"
	"github.com/drover/drover/internal/caller"
	"github.com/drover/drover/internal/console"
	"github.com/drover/drover/internal/daemon/settings"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/fleet"
	"github.com/drover/drover/internal/monitor"
	"github.com/drover/drover/internal/server"
)

// watchInterval is how often the console of a local home looks at each cluster.
const watchInterval = 10 * time.Second

// handler serves the API, and the console beside it.
func (d *Daemon) handler() http.Handler {
	// The console's own calls are part of the request that it is answering.
	inner := d.Parts
	inner.Routed = nil
	return console.New(console.Options{
		API: server.Of(inner), Gate: d.Parts.Access, Manifests: d.Engine.ManifestOptions(),
		Logger: d.options.Logger, Closing: d.life.Done(), Routed: d.Parts.Routed,
	}).Beside(server.Of(d.Parts))
}

// StartConsole serves the console of a local home, and returns a link that lets one browser in.
// It is no server: it has no API to call, repairs nothing, and runs only the work that it is asked for.
func StartConsole(ctx context.Context, options Options, project string) (d *Daemon, link string, err error) {
	options.Settings.Access = settings.Access{}
	if address, _ := net.ResolveTCPAddr("tcp", cmp.Or(options.Settings.Listen, anyLoopbackPort)); address != nil && (!address.IP.IsLoopback() || address.IP.To4() == nil) {
		return nil, "", api.Errorf(api.CodeInvalid, "--listen: the console of a home listens only on an IPv4 loopback address, such as 127.0.0.1:7421").
			WithRemedy("To reach it from another computer, forward that port with ssh -L, or run drover server.")
	}
	pass := console.NewPass(project)
	if d, err = launch(ctx, options, func(d *Daemon) error { return d.assembleConsole(ctx, pass) }); err != nil {
		return nil, "", err
	}
	return d, d.URL + pass.Path(), nil
}

func (d *Daemon) assembleConsole(ctx context.Context, pass *console.Pass) (err error) {
	if d.Engine, err = engine.Open(ctx, d.options.Engine); err != nil {
		return err
	}
	logger := d.options.Logger
	rollouts := &ownRollouts{Service: fleet.New(d.Engine, fleet.Options{Logger: logger}), life: d.life, logger: logger, again: map[[2]string]bool{}}
	d.run("rollouts", rollouts.wait)
	d.Parts = server.Parts{Service: d.Engine, Fleet: rollouts, Access: access.Local(d.Engine.Store())}
	d.Monitor = monitor.New(d.Engine, monitor.Options{
		Monitor: settings.Monitor{Interval: cmp.Or(d.options.Settings.Monitor.Interval, watchInterval)}, Logger: logger, WatchOnly: true,
	})
	d.run("the monitor", d.Monitor.Run)
	d.http.Handler = console.New(console.Options{
		API: server.Of(d.Parts), Gate: d.Parts.Access, Pass: pass, Manifests: d.Engine.ManifestOptions(), Logger: logger, Closing: d.life.Done(),
	})
	return nil
}

// ownRollouts carries out those that are steered through it, as a command would.
type ownRollouts struct {
	*fleet.Service
	life    context.Context
	logger  *slog.Logger
	running sync.WaitGroup

	mu sync.Mutex
	// again holds the project and name of each that runs, and whether it has been steered since it began.
	again map[[2]string]bool
}

// SteerRollout implements api.Fleet.
func (o *ownRollouts) SteerRollout(ctx context.Context, name string, verb api.RolloutVerb, options api.Steering) (api.Rollout, error) {
	rollout, err := o.Service.SteerRollout(ctx, name, verb, options)
	o.mu.Lock()
	defer o.mu.Unlock()
	if err == nil && o.life.Err() == nil {
		key := [2]string{caller.Project(ctx), rollout.Name}
		if _, runs := o.again[key]; !runs {
			o.running.Go(func() { o.run(key) })
		}
		o.again[key] = true
	}
	return rollout, err
}

func (o *ownRollouts) run(key [2]string) {
	for o.steered(key) {
		if err := o.RunOne(caller.In(o.life, key[0]), key[1]); err != nil && !errors.Is(err, context.Canceled) {
			o.logger.Error("a rollout stopped", "rollout", key[1], "error", err)
		}
	}
}

func (o *ownRollouts) steered(key [2]string) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	again := o.again[key]
	if o.again[key] = false; !again {
		delete(o.again, key)
	}
	return again
}

// wait returns once ctx has ended and all have stopped.
func (o *ownRollouts) wait(ctx context.Context) error {
	<-ctx.Done()
	// Whoever holds the lock may still be starting one.
	o.mu.Lock()
	clear(o.again)
	o.mu.Unlock()
	o.running.Wait()
	return nil
}
