package artifact

import (
	"bytes"
	"context"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"time"
)

// A command is a child process that ends with its context, and on Linux with its parent.
type command struct {
	program, dir  string
	args, environ []string
	// stall, if set, ends a command that prints nothing for so long.
	stall time.Duration
	// line, if set, is given each line of standard error, and outputLine each of standard output.
	line, outputLine func(string)
}

func (c command) run(ctx context.Context) (stdout, stderr []byte, err error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	alive := func() {}
	if c.stall > 0 {
		watchdog := time.AfterFunc(c.stall, func() { cancel(errStalled) })
		defer watchdog.Stop()
		alive = func() { watchdog.Reset(c.stall) }
	}
	output, complaints := &capture{alive: alive, line: c.outputLine}, &capture{alive: alive, line: c.line}

	cmd := exec.CommandContext(ctx, c.program, c.args...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = c.dir, c.environ, output, complaints
	cmd.SysProcAttr = childAttributes()
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	cmd.WaitDelay = time.Second

	// Linux signals the child when the thread that started it ends, so that thread must last.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err = cmd.Run(); err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return output.text, complaints.text, err
}

// A capture keeps the last megabyte of a command's output.
type capture struct {
	alive func()
	line  func(string)
	text  []byte
}

func (c *capture) Write(data []byte) (int, error) {
	const kept = 1 << 20
	c.alive()
	unfinished := bytes.LastIndexByte(c.text, '\n') + 1
	c.text = append(c.text, data...)
	for line := range bytes.Lines(c.text[unfinished:]) {
		if whole, ok := bytes.CutSuffix(line, []byte("\n")); ok && c.line != nil {
			c.line(string(whole))
		}
	}
	c.text = c.text[max(len(c.text)-kept, 0):]
	return len(data), nil
}

// lastLines shortens a program's words to what an error can show.
func lastLines(text string) string {
	const maxLines, maxBytes = 15, 4000
	lines := strings.Split(strings.TrimSpace(text[max(len(text)-maxBytes, 0):]), "\n")
	return strings.Join(lines[max(len(lines)-maxLines, 0):], "\n")
}
