package cli

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/charmbracelet/x/term"
	"github.com/spf13/cobra"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/cli/screen"
	"github.com/drover/drover/internal/provider"
)

func (a *app) sshCommand() *cobra.Command {
	command := a.withArgs(&cobra.Command{
		Use:   "ssh CLUSTER NODE",
		Short: "Open a shell on a node, or run one command there",
		Long:  "NODE may be its host's address. The exit status is the shell's or the command's.",
		Example: `drover ssh coord main-1
drover ssh coord main-1 -- df -h`,
		SuggestFor: []string{"shell", "exec", "login"},
	})
	command.Use += " [-- COMMAND]"
	tty := command.Flags().BoolP("tty", "t", false, "give the command a terminal, as a shell gets")
	namesNode := command.Args
	command.Args = func(command *cobra.Command, args []string) error {
		if dash := command.ArgsLenAtDash(); dash >= 0 && dash < 2 {
			args = args[:dash]
		}
		return namesNode(command, args[:min(len(args), 2)])
	}
	command.RunE = a.served(func(ctx context.Context, _ api.Service, args []string) error {
		if a.format == formatJSON {
			return usage(command, "a session's output is its own, and cannot be JSON; a command's flags go after --")
		}
		session := provider.Session{Command: args[2:], Stdin: a.Stdin, Stdout: a.Stdout, Stderr: a.Stderr}
		if keyboard, ok := a.Stdin.(*os.File); ok && screen.IsTerminal(keyboard) && (*tty || len(session.Command) == 0) {
			terminal, restore, err := a.rawTerminal(keyboard)
			if err != nil {
				return err
			}
			defer restore()
			session.Terminal = terminal
		}
		status, err := a.shell(ctx, args[0], args[1], session)
		if err == nil && status != 0 {
			return exit(status)
		}
		return err
	})
	return command
}

// rawTerminal passes every key, Ctrl-C too, and each new size to a session, until restore is called.
func (a *app) rawTerminal(keyboard *os.File) (terminal *provider.Terminal, restore func(), err error) {
	before, err := term.MakeRaw(keyboard.Fd())
	if err != nil {
		return nil, nil, api.Errorf(api.CodeFailed, "cannot take over the terminal: %v", err)
	}
	size := func() provider.Size {
		columns, rows := screen.New(keyboard, func(string) string { return "" }).Size()
		return provider.Size{Columns: columns, Rows: rows}
	}
	signals, sizes, done := make(chan os.Signal, 1), make(chan provider.Size), make(chan struct{})
	signal.Notify(signals, syscall.SIGWINCH)
	go func() {
		for {
			select {
			case <-signals:
			case <-done:
				return
			}
			select {
			case sizes <- size():
			case <-done:
				return
			}
		}
	}()
	kind, _ := a.LookupEnv("TERM")
	return &provider.Terminal{Kind: kind, Size: size(), Resized: sizes}, func() {
		signal.Stop(signals)
		close(done)
		_ = term.Restore(keyboard.Fd(), before) // It fails only if the terminal is gone.
	}, nil
}
