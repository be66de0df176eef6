package main

import (
	"cmp"
	"context"
	"os"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/cli"
	"github.com/drover/drover/internal/daemon"
	"github.com/drover/drover/internal/daemon/settings"
	"github.com/drover/drover/internal/telemetry"
)

// openConsole serves the console of the local home.
func openConsole(ctx context.Context, listen, executable string, agents map[string]string) (cli.LocalConsole, error) {
	logger, err := telemetry.NewLogger(os.Stderr, "text", "warn")
	if err != nil {
		return cli.LocalConsole{}, err
	}
	options, err := wiredOptions(executable, agents)
	if err != nil {
		return cli.LocalConsole{}, err
	}
	running, link, err := daemon.StartConsole(ctx, daemon.Options{Engine: options, Settings: settings.Server{Listen: listen}, Logger: logger},
		cmp.Or(os.Getenv("DROVER_PROJECT"), api.DefaultProject))
	if err != nil {
		return cli.LocalConsole{}, err
	}
	return cli.LocalConsole{Link: link, Wait: running.Wait}, nil
}
