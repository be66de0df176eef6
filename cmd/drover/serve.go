package main

import (
	"context"
	"fmt"
	"os"

	"github.com/drover/drover/internal/daemon"
	"github.com/drover/drover/internal/daemon/settings"
	"github.com/drover/drover/internal/telemetry"
)

// serve runs a server until ctx ends.
func serve(ctx context.Context, given settings.Server, executable string, agents map[string]string) error {
	logger, err := telemetry.NewLogger(os.Stderr, given.LogFormat, given.LogLevel)
	if err != nil {
		return err
	}
	options, err := wiredOptions(executable, agents)
	if err != nil {
		return err
	}
	given.Access.OIDC.ClientSecret = os.Getenv("DROVER_OIDC_CLIENT_SECRET")
	running, err := daemon.Start(ctx, daemon.Options{Engine: options, Settings: given, Logger: logger})
	if err != nil {
		return err
	}
	fmt.Fprintln(os.Stderr, "listening on", running.URL)
	return running.Wait(ctx)
}
