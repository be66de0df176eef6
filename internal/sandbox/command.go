package sandbox

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"time"
)

// drainGrace is how long output is awaited from what a command has left running.
const drainGrace = time.Second

// A Command is a program to run as root on a host, in /root.
type Command struct {
	// Args begins with the program, which is looked for on the host's PATH.
	Args []string
	// Env is added to PATH, HOME, USER and LOGNAME.
	Env []string
	// Stdin, Stdout and Stderr are all needed. The caller may close them once it has started.
	Stdin, Stdout, Stderr *os.File
	// Terminal makes Stdin its controlling terminal.
	Terminal bool
}

// A Process is a command that has started. It is killed if this program ends first.
type Process struct{ call *call }

// Start fails with ErrDown unless the host is up.
func (h *Host) Start(ctx context.Context, command Command) (*Process, error) {
	ask := request{Verb: verbRun, Args: command.Args, Env: command.Env, Terminal: command.Terminal}
	call, err := send(h.dir, ask, command.Stdin, command.Stdout, command.Stderr)
	if err != nil {
		return nil, err
	}
	if _, err := call.receive(ctx); err != nil {
		call.conn.Close()
		return nil, err
	}
	return &Process{call}, nil
}

// Wait returns the exit status as a shell gives it. It kills the process if the context ends first.
func (p *Process) Wait(ctx context.Context) (int, error) {
	defer p.call.conn.Close()
	answer, err := p.call.receive(ctx)
	return answer.Status, err
}

// Streams are a command's standard ones. Any may be nil.
type Streams struct {
	Stdin          io.Reader
	Stdout, Stderr io.Writer
}

// Run runs a command to its end, and returns its exit status.
func (h *Host) Run(ctx context.Context, streams Streams, args ...string) (int, error) {
	pipes, err := NewPipes()
	if err != nil {
		return 0, err
	}
	defer pipes.Close()
	process, err := pipes.Start(ctx, h, args...)
	if err != nil {
		return 0, err
	}
	go func() {
		if streams.Stdin != nil {
			_, _ = io.Copy(pipes.Stdin, streams.Stdin) // A command need not read it all.
		}
		pipes.Stdin.Close()
	}()
	var copies sync.WaitGroup
	ended := make(chan struct{})
	copies.Go(func() { Drain(streams.Stdout, pipes.Stdout, ended) })
	copies.Go(func() { Drain(streams.Stderr, pipes.Stderr, ended) })
	status, err := process.Wait(ctx)
	close(ended)
	copies.Wait()
	return status, err
}

// Drain copies a command's output to its end or, once the command has ended, until it falls silent.
func Drain(to io.Writer, from *os.File, ended <-chan struct{}) {
	buffer := make([]byte, 32<<10)
	for last := false; ; {
		select {
		case <-ended:
			last = true
		default:
		}
		_ = from.SetReadDeadline(time.Now().Add(drainGrace))
		n, err := from.Read(buffer)
		if to != nil && n > 0 {
			if _, err := to.Write(buffer[:n]); err != nil {
				from.Close() // The command learns that nobody listens.
				return
			}
		}
		if err != nil && (last || !errors.Is(err, os.ErrDeadlineExceeded)) {
			return
		}
	}
}

// Output runs a command that must succeed, and returns its standard output.
func (h *Host) Output(ctx context.Context, args ...string) (string, error) {
	var stdout, stderr bytes.Buffer
	status, err := h.Run(ctx, Streams{Stdout: &stdout, Stderr: &stderr}, args...)
	if err == nil && status != 0 {
		err = fmt.Errorf("%q ended with status %d: %s", args, status, strings.TrimSpace(stderr.String()))
	}
	return stdout.String(), err
}

// Pipes are this side of the standard streams of one command.
type Pipes struct {
	Stdin, Stdout, Stderr *os.File
	far                   Command
}

// NewPipes makes the three pipes.
func NewPipes() (*Pipes, error) {
	var (
		p    Pipes
		errs [3]error
	)
	p.far.Stdin, p.Stdin, errs[0] = os.Pipe()
	p.Stdout, p.far.Stdout, errs[1] = os.Pipe()
	p.Stderr, p.far.Stderr, errs[2] = os.Pipe()
	if err := errors.Join(errs[:]...); err != nil {
		p.Close()
		return nil, err
	}
	return &p, nil
}

// Start starts a command at the far side.
func (p *Pipes) Start(ctx context.Context, host *Host, args ...string) (*Process, error) {
	defer closeAll(p.far.Stdin, p.far.Stdout, p.far.Stderr)
	p.far.Args = args
	return host.Start(ctx, p.far)
}

// Close closes whatever is still open.
func (p *Pipes) Close() {
	closeAll(p.Stdin, p.Stdout, p.Stderr, p.far.Stdin, p.far.Stdout, p.far.Stderr)
}

func closeAll(files ...*os.File) {
	for _, file := range files {
		file.Close()
	}
}
