package sandbox

import (
	"context"
	"io"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/provider"
	"github.com/drover/drover/internal/sandbox"
)

// loginShell prefers bash, which a root need not have.
const loginShell = `if command -v bash >/dev/null; then exec bash -l; fi; exec sh -l`

// Shell runs the session as root on the host, which must be up.
func (p *Provider) Shell(ctx context.Context, machine model.Machine, session provider.Session) (status int, err error) {
	args := []string{"sh", "-c", loginShell}
	if len(session.Command) > 0 {
		args[2] = strings.Join(session.Command, " ")
	}
	found, err := p.network.Host(machine.ID)
	switch {
	case err != nil:
	case session.Terminal == nil:
		status, err = found.Run(ctx, sandbox.Streams{Stdin: session.Stdin, Stdout: session.Stdout, Stderr: session.Stderr}, args...)
	default:
		status, err = onTerminal(ctx, found, session, args)
	}
	if err != nil {
		return 0, p.fault(ctx, "open a shell on", machine, err)
	}
	return status, nil
}

func onTerminal(ctx context.Context, on *sandbox.Host, session provider.Session, args []string) (int, error) {
	near, far, err := on.OpenTerminal(ctx)
	if err != nil {
		return 0, err
	}
	defer near.Close()
	resize(near, session.Terminal.Size)
	process, err := on.Start(ctx, sandbox.Command{
		Args: args, Env: []string{"TERM=" + session.Terminal.Kind},
		Stdin: far, Stdout: far, Stderr: far, Terminal: true,
	})
	far.Close()
	if err != nil {
		return 0, err
	}
	ended, drained := make(chan struct{}), make(chan struct{})
	go followSize(near, session.Terminal.Resized, ended)
	if session.Stdin != nil {
		go func() { _, _ = io.Copy(near, session.Stdin) }() // It ends with either side.
	}
	go func() {
		defer close(drained)
		sandbox.Drain(session.Stdout, near, ended)
	}()
	status, err := process.Wait(ctx)
	close(ended)
	<-drained
	return status, err
}

func followSize(terminal *os.File, sizes <-chan provider.Size, ended <-chan struct{}) {
	for {
		select {
		case size, open := <-sizes:
			if !open {
				return
			}
			resize(terminal, size)
		case <-ended:
			return
		}
	}
}

// resize can only fail for a terminal that has closed.
func resize(terminal *os.File, size provider.Size) {
	if raw, err := terminal.SyscallConn(); err == nil {
		_ = raw.Control(func(descriptor uintptr) {
			_ = unix.IoctlSetWinsize(int(descriptor), unix.TIOCSWINSZ, &unix.Winsize{Row: uint16(size.Rows), Col: uint16(size.Columns)})
		})
	}
}
