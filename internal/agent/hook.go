package agent

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/host"
	"github.com/drover/drover/internal/model"
)

const (
	// floodBytes of output end a hook, and the last keptBytes are reported.
	floodBytes = 1 << 20
	keptBytes  = 32 << 10
	// lifeline runs a script beside a watcher, which kills their group when descriptor 3 ends. So
	// no part of the script outlives the process that started it, even one that is killed.
	lifeline = `(read -r _ <&3; kill -KILL 0) >/dev/null 2>&1 & exec /bin/sh -ec "$1" "$0" 3<&-`
	// quietSpan is how long a pipe is read after its script has ended. Only a process that has
	// left the group can keep it open that long.
	quietSpan = 200 * time.Millisecond
)

var (
	_ host.Runner = agent{}

	errFlood = fmt.Errorf("printed more than %d MiB, and was stopped", floodBytes>>20)
)

// RunHook implements host.Runner. It holds the machine's lock only to start a hook that changes something.
func (a agent) RunHook(ctx context.Context, name string, hook model.Hook, stdout io.Writer) (model.Outcome, error) {
	m, err := a.member(name)
	if err != nil {
		return model.Outcome{}, err
	}
	var run *hookRun
	start := func() (err error) {
		run, err = a.startHook(m, hook, stdout)
		return err
	}
	if hook.Changes {
		// A member runs one at a time, so none overlaps with that of an owner who was just fenced.
		var turn lock
		if turn, err = tryLock(m.path(bundlesDir)); err != nil {
			return model.Outcome{}, api.Errorf(api.CodeUnavailable, "%s waits its turn: %v", hook.Name, err)
		}
		defer turn.release()
		err = a.change(ctx, start)
	} else if _, err = a.admit(); err == nil {
		err = start()
	}
	if err != nil {
		return model.Outcome{}, explain(err)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go a.cancelWhenFenced(ctx, cancel)
	outcome := run.wait(ctx)
	if ctx.Err() == nil {
		return outcome, nil
	}
	if _, err := a.admit(); err != nil {
		return model.Outcome{}, explain(err)
	}
	return model.Outcome{}, api.Errorf(api.CodeUnavailable, "%s was cut short", hook.Name)
}

func (a agent) cancelWhenFenced(ctx context.Context, cancel func()) {
	for pause(ctx, fenceInterval) {
		if _, err := a.admit(); err != nil {
			cancel()
		}
	}
}

func (a agent) startHook(m member, hook model.Hook, stdout io.Writer) (*hookRun, error) {
	want, err := m.desired().read()
	if err != nil {
		return nil, err
	}
	if want.Order == orderNone {
		return nil, api.Errorf(api.CodeUnavailable, "the member in %s has not been started, so %s cannot run there", m.dir, hook.Name)
	}
	command, err := m.command(want.Bundle.Run, hookWords(hook), a.hostMode)
	if err != nil {
		return nil, err
	}
	addVariables(command, want.Boot.Env)
	return startHook(command, hook, stdout)
}

func hookWords(hook model.Hook) []string {
	return []string{"/bin/sh", "-c", lifeline, "hook", hook.Script}
}

func addVariables(command *exec.Cmd, env map[string]string) {
	for name, value := range env {
		command.Env = append(command.Env, name+"="+value)
	}
}

// A hookRun is a script that leads a process group.
type hookRun struct {
	hook    model.Hook
	command *exec.Cmd
	// line is this end of the lifeline.
	line *os.File
	// pipes gives the writer that each of its outputs goes to.
	pipes  map[*os.File]io.Writer
	output capture
	ended  atomic.Bool
}

func startHook(command *exec.Cmd, hook model.Hook, stdout io.Writer) (run *hookRun, err error) {
	run = &hookRun{hook: hook, command: command, pipes: map[*os.File]io.Writer{}}
	var theirs []*os.File
	pipeTo := func(to io.Writer) *os.File {
		read, write, failure := os.Pipe()
		run.pipes[read], theirs, err = to, append(theirs, write), errors.Join(err, failure)
		return write
	}
	watched, line, err := os.Pipe()
	run.line, command.ExtraFiles = line, []*os.File{watched}
	command.Stderr = pipeTo(&run.output)
	if command.Stdout = command.Stderr; stdout != nil {
		command.Stdout = pipeTo(stdout)
	}
	if addVariables(command, hook.Env); err == nil {
		err = command.Start()
	}
	for _, file := range append(theirs, watched) {
		file.Close()
	}
	if err != nil {
		run.close()
	}
	return run, err
}

func (r *hookRun) close() {
	r.line.Close()
	for pipe := range r.pipes {
		pipe.Close()
	}
}

// wait returns once the script and all of its group have ended.
func (r *hookRun) wait(ctx context.Context) model.Outcome {
	defer r.close()
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	timer := time.AfterFunc(r.hook.Limit, func() { stop(fmt.Errorf("did not finish in %s, and was stopped", r.hook.Limit)) })
	defer timer.Stop()
	// The watcher keeps the group's number from being given out again.
	kill := func() { _ = syscall.Kill(-r.command.Process.Pid, syscall.SIGKILL) }
	forget := context.AfterFunc(ctx, kill)
	var pumps sync.WaitGroup
	for pipe, to := range r.pipes {
		pumps.Go(func() {
			if err := r.pump(ctx, pipe, to); err != nil {
				stop(err)
			}
		})
	}
	err := r.command.Wait()
	if forget() {
		kill()
	}
	r.ended.Store(true)
	pumps.Wait()
	outcome := model.Outcome{Status: r.command.ProcessState.ExitCode(), Output: r.output.text()}
	switch {
	case ctx.Err() != nil:
		outcome.Status, outcome.Failure = -1, context.Cause(ctx).Error()
	case err != nil:
		outcome.Failure = "failed with " + err.Error()
	}
	return outcome
}

func (r *hookRun) pump(ctx context.Context, pipe *os.File, to io.Writer) error {
	buffer := make([]byte, 64<<10)
	for {
		ended := r.ended.Load()
		if ended && ctx.Err() != nil {
			return nil
		}
		_ = pipe.SetReadDeadline(time.Now().Add(quietSpan)) // Every pipe takes one.
		n, err := pipe.Read(buffer)
		switch {
		case n > 0:
			if _, err := to.Write(buffer[:n]); err != nil {
				return err
			}
		case !errors.Is(err, os.ErrDeadlineExceeded) || ended && !readable(pipe):
			return nil
		}
	}
}

// readable tells a quiet pipe from one whose deadline passed before this process got to read it.
func readable(pipe *os.File) (holds bool) {
	if raw, err := pipe.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			polled := []unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}
			ready, err := unix.Poll(polled, 0)
			holds = ready > 0 || errors.Is(err, unix.EINTR)
		})
	}
	return holds
}

// A capture keeps the end of a hook's output, and refuses a flood.
type capture struct {
	last  []byte
	total int
}

func (c *capture) Write(data []byte) (int, error) {
	c.last, c.total = append(c.last, data...), c.total+len(data)
	c.last = c.last[max(0, len(c.last)-keptBytes):]
	if c.total > floodBytes {
		return 0, errFlood
	}
	return len(data), nil
}

// text leaves out a line that has lost its beginning, since half a secret would not be hidden.
func (c *capture) text() string {
	text := string(c.last)
	if _, whole, found := strings.Cut(text, "\n"); found && c.total > len(c.last) && whole != "" {
		text = whole
	}
	return strings.ToValidUTF8(text, "?")
}
