// Package cli holds Drover's commands. They know the service only by its API.
package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/cli/screen"
	"github.com/drover/drover/internal/daemon/settings"
	"github.com/drover/drover/internal/manifest"
	"github.com/drover/drover/internal/provider"
)

// Options connect the commands to the rest of the program.
type Options struct {
	// Manifests says which kinds of cluster and provider exist.
	Manifests manifest.Options
	// Home returns the folder of Drover's state, without making it.
	Home func() (string, error)
	// Connect is called only by commands that need the service. Agents are the paths of
	// Drover's builds for other platforms, by OS/ARCH.
	Connect func(ctx context.Context, agents map[string]string) (*Connection, error)
	// Admin is called by commands that need the home and its database themselves.
	Admin func() (AdminHome, error)
	// Serve runs a server until ctx ends.
	Serve func(ctx context.Context, given settings.Server, agents map[string]string) error
	// Console starts to serve the console of the local home.
	Console func(ctx context.Context, listen string, agents map[string]string) (LocalConsole, error)

	Version string
	// Invocation is what the user types to run this program, and Executable is its file.
	Invocation, Executable string

	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// OpenTerminal opens the controlling terminal, for questions when Stdin held a manifest.
	OpenTerminal func() (io.ReadCloser, error)
	LookupEnv    func(name string) (string, bool)
	Now          func() time.Time
}

// A Connection is an open service.
type Connection struct {
	Service api.Service
	// Server is the URL of the one that runs the work. It is empty if this process does, and only
	// then are RunUntilIdle and Shell set. An empty Project is the first.
	Server, Project string
	// RunUntilIdle runs detached operations in this process until none has work left.
	RunUntilIdle func(ctx context.Context, operations []string) error
	// RunRollout carries out a rollout in this process, until it ends or needs a person.
	RunRollout func(ctx context.Context, name string) error
	// Shell runs a session on a node from this process, and returns its exit status.
	Shell func(ctx context.Context, cluster, node string, session provider.Session) (int, error)
	Close func() error
}

// An app is one run of one command.
type app struct {
	Options
	root *cobra.Command
	// stdout holds the result, and stderr the progress, questions and errors.
	stdout, stderr *screen.Screen
	format         format
	// answered is set once the one JSON value has begun.
	answered bool
	// changing is set once work is under way whose result matters more than its output.
	changing bool
	// stdinTaken is set once a manifest has been read from standard input.
	stdinTaken bool
	// warned holds, as "PATH: MESSAGE", the warnings that were printed with their lines in a file.
	warned     map[string]bool
	agents     agentPaths
	connection *Connection
}

// Run carries out a command line, and returns the exit status. Ending ctx is Ctrl-C.
func Run(ctx context.Context, args []string, options Options) int {
	a := newApp(options)
	a.root.SetArgs(append([]string{}, args...)) // Given nil, cobra would read os.Args.
	a.format = formatAmong(args)
	err := a.root.ExecuteContext(ctx)
	if lost := a.stdout.Lost(); err == nil && lost != nil && !a.changing {
		err = unwritten(lost)
	}
	status := a.conclude(ctx, err)
	if err := a.disconnect(); err != nil {
		a.warn("%s", api.AsError(err).Message)
	}
	return status
}

func newApp(options Options) *app {
	a := &app{Options: options, format: formatText, warned: map[string]bool{}}
	getenv := func(name string) string {
		value, _ := options.LookupEnv(name)
		return value
	}
	a.stdout, a.stderr = screen.New(options.Stdout, getenv), screen.New(options.Stderr, getenv)
	a.root = a.rootCommand()
	return a
}

func (a *app) connect(ctx context.Context) (api.Service, error) {
	if a.connection == nil {
		agents, err := a.allAgents()
		if err != nil {
			return nil, err
		}
		connection, err := a.Connect(ctx, agents)
		if err != nil {
			return nil, err
		}
		if a.connection = connection; a.remote() && len(a.agents) > 0 {
			a.warn("--agent has no effect through a server, which uses its own; give it to drover server")
		}
	}
	return a.connection.Service, nil
}

func (a *app) disconnect() error {
	if a.connection == nil {
		return nil
	}
	connection := a.connection
	a.connection = nil
	return connection.Close()
}

// served makes the body of a command that needs the service.
func (a *app) served(body func(context.Context, api.Service, []string) error) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, args []string) error {
		service, err := a.connect(command.Context())
		if err != nil {
			return err
		}
		return body(command.Context(), service, args)
	}
}

// A format is the value of --output.
type format string

const (
	formatText format = "text"
	formatJSON format = "json"
)

func (f *format) String() string { return string(*f) }
func (f *format) Type() string   { return "FORMAT" }

func (f *format) Set(value string) error {
	if format(value) != formatText && format(value) != formatJSON {
		return errors.New("choose from json, text")
	}
	*f = format(value)
	return nil
}

// formatAmong finds the format before the flags are parsed, so that a bad flag is reported in it.
func formatAmong(args []string) format {
	for i, arg := range args {
		switch arg {
		case "--":
			return formatText
		case "-ojson", "-o=json", "--output=json":
			return formatJSON
		case "-o", "--output":
			if i+1 < len(args) && format(args[i+1]) == formatJSON {
				return formatJSON
			}
		}
	}
	return formatText
}

// answer gives a command's result: the value as JSON, or else the lines that text makes.
func answer[Value any](a *app, value Value, text func() []screen.Text) error {
	if a.format == formatJSON {
		return writeJSON(a, value)
	}
	a.stdout.Lines(text()...)
	return nil
}

func writeJSON[Value any](a *app, value Value) error {
	a.answered = true
	encoder := json.NewEncoder(a.Stdout)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	if err := encoder.Encode(value); err != nil {
		return unwritten(err)
	}
	return nil
}

func unwritten(cause error) error {
	return api.Errorf(api.CodeFailed, "cannot write the result: %v", cause)
}

// outliveReaders keeps work going when its output is piped into a program that quits, such as head.
// The signal is caught, since members would inherit its being ignored.
func (a *app) outliveReaders() {
	a.changing = true
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
}

// writeRaw prints text that is for a program to read, exactly as it is.
func (a *app) writeRaw(data []byte) error {
	a.answered = true
	if _, err := a.Stdout.Write(data); err != nil {
		return unwritten(err)
	}
	return nil
}

// named wraps a list in an object, which can gain fields later.
func named[Item any](name string, items []Item) map[string][]Item {
	return map[string][]Item{name: orEmpty(items)}
}

// orEmpty keeps null out of JSON.
func orEmpty[Item any](items []Item) []Item {
	if items == nil {
		return []Item{}
	}
	return items
}

// prose is where words about a change go: standard output, unless that is kept for JSON.
func (a *app) prose() *screen.Screen {
	if a.format == formatJSON {
		return a.stderr
	}
	return a.stdout
}

func (a *app) warn(format string, args ...any) {
	a.stderr.Lines(a.warning("", fmt.Sprintf(format, args...)))
}

func (a *app) warning(indent, text string) screen.Text {
	return screen.Format("%s%s %s", indent, screen.Yellow.Of("Warning:"), a.typed(text))
}
