package cli

import (
	"context"
	"fmt"
	"html"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/spf13/cobra"

	"github.com/drover/drover/internal/cli/screen"
)

// A LocalConsole is the console of a home, being served.
type LocalConsole struct {
	// Link lets one browser in.
	Link string
	// Wait returns once ctx has ended and the console has closed.
	Wait func(ctx context.Context) error
}

func (a *app) consoleCommand() *cobra.Command {
	var listen string
	var noBrowser bool
	command := a.withArgs(&cobra.Command{
		Use:   "console",
		Short: "Open the web console of this home",
		Long: "It prints a link that lets one browser in, and serves until Ctrl-C. Changes that are made there run in this process. " +
			"With DROVER_SERVER it only prints the address of that server's console.",
		Example:    "drover console",
		SuggestFor: []string{"ui", "web", "dashboard"},
		RunE: func(command *cobra.Command, _ []string) error {
			if server, _ := a.LookupEnv("DROVER_SERVER"); server != "" {
				if _, err := a.connect(command.Context()); err != nil {
					return err
				}
				return a.showLink(a.connection.Server + "/")
			}
			return a.serveConsole(command.Context(), listen, !noBrowser && a.stdout.Terminal())
		},
	})
	command.Flags().StringVar(&listen, "listen", "127.0.0.1:0", "the loopback `ADDRESS` and port to listen on; port 0 means any that is free")
	command.Flags().BoolVar(&noBrowser, "no-browser", false, "only print the link, even on a terminal")
	a.agents.addTo(command)
	return command
}

func (a *app) showLink(link string) error {
	return answer(a, map[string]string{"url": link}, func() []screen.Text { return []screen.Text{screen.Plain(link)} })
}

func (a *app) serveConsole(ctx context.Context, listen string, browse bool) error {
	agents, err := a.allAgents()
	if err != nil {
		return err
	}
	console, err := a.Console(ctx, listen, agents)
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	a.stderr.Lines("Open this link, which works once. Ctrl-C closes the console.")
	if err := a.showLink(console.Link); err != nil {
		stop()
		_ = console.Wait(ctx) // The first error matters more.
		return err
	}
	if browse {
		defer a.browse(console.Link)()
	}
	return console.Wait(ctx)
}

// browse opens a link by way of a private file, since any user can read a command line. The link
// has been printed, so a failure needs no word.
func (a *app) browse(link string) (cleanUp func()) {
	opener := "open"
	if runtime.GOOS != "darwin" {
		x11, _ := a.LookupEnv("DISPLAY")
		wayland, _ := a.LookupEnv("WAYLAND_DISPLAY")
		if opener = "xdg-open"; strings.TrimSpace(x11+wayland) == "" {
			return func() {}
		}
	}
	folder, err := os.MkdirTemp("", "drover-console-")
	if err != nil {
		return func() {}
	}
	file := filepath.Join(folder, "open.html")
	page := fmt.Sprintf(`<!doctype html><title>Drover</title><meta http-equiv="refresh" content="0;url=%s">`, html.EscapeString(link))
	if browser := exec.Command(opener, file); os.WriteFile(file, []byte(page), 0o600) == nil && browser.Start() == nil {
		go func() { _ = browser.Wait() }()
	}
	return func() { _ = os.RemoveAll(folder) }
}
