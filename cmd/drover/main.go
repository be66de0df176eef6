// Command drover creates, changes and repairs clusters. It is also the agent on their machines.
package main

import (
	"context"
	"io"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"
	"time"

	"github.com/drover/drover/internal/agent"
	"github.com/drover/drover/internal/cli"
	"github.com/drover/drover/internal/daemon/settings"
	"github.com/drover/drover/internal/driver/kubernetes/node/launch"
	"github.com/drover/drover/internal/podnet"
	"github.com/drover/drover/internal/sandbox"
)

func main() { os.Exit(run(os.Args)) }

func run(args []string) int {
	// The agent's other processes stay on their machines, where memory matters more.
	if len(args) < 3 || args[1] != "agent" || args[2] == "serve" {
		putOffFirstCollection()
	}
	if len(args) > 2 && args[1] == "agent" && args[2] == "sandbox" {
		return sandbox.Main(args[3:])
	}
	if len(args) > 2 && args[1] == "agent" && args[2] == "podnet" {
		return podnet.Main(args[3:])
	}
	if len(args) > 2 && args[1] == "agent" && args[2] == "launch" {
		return launch.Main(args[3:])
	}
	if len(args) > 1 && args[1] == "agent" {
		return agent.Main(args[2:])
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // A second Ctrl-C ends the process at once, which is also safe.

	executable, err := os.Executable()
	if err != nil {
		executable = args[0]
	}
	return cli.Run(ctx, args[1:], cli.Options{
		Manifests: manifestOptions(),
		Home:      func() (string, error) { return homeFolder(os.Getenv) },
		Connect: func(ctx context.Context, agents map[string]string) (*cli.Connection, error) {
			return connect(ctx, executable, agents)
		},
		Serve: func(ctx context.Context, given settings.Server, agents map[string]string) error {
			return serve(ctx, given, executable, agents)
		},
		Console: func(ctx context.Context, listen string, agents map[string]string) (cli.LocalConsole, error) {
			return openConsole(ctx, listen, executable, agents)
		},
		Admin:        func() (cli.AdminHome, error) { return adminHome(os.Getenv) },
		Version:      version(),
		Invocation:   invocation(args[0], executable),
		Executable:   executable,
		Stdin:        os.Stdin,
		Stdout:       os.Stdout,
		Stderr:       os.Stderr,
		OpenTerminal: func() (io.ReadCloser, error) { return os.Open("/dev/tty") },
		LookupEnv:    os.LookupEnv,
		Now:          time.Now,
	})
}

// release is set by the linker in a release's builds.
var release string

// version is the release's, or else the module's, which Go stamps from the tag or the commit.
func version() string {
	if release != "" {
		return release
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "devel"
}
