package local

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/host"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/provider"
)

// exitGrace is how long an agent gets to exit once it has been hung up on. Killing it is safe
// at any instant, and frees the machine's lock if it froze while holding that.
const exitGrace = 500 * time.Millisecond

// withAgent starts the machine's agent and makes the first call. If that fails, it ends the agent.
func (p *Provider) withAgent(ctx context.Context, machine model.Machine, claim host.Claim, first func(*host.Client) error) (*host.Client, error) {
	folder, err := p.folder(machine)
	if err != nil {
		return nil, err
	}
	agent, err := startAgent(p.options.Executable, "agent", "serve", folder, machine.ID)
	if err != nil {
		return nil, api.Errorf(api.CodeUnavailable, "cannot start the agent for %s: %v", folder, err)
	}
	client := host.NewClient(agent, claim, &p.disk)
	if err = first(client); err == nil {
		return client, nil
	}
	if ctx.Err() != nil {
		_ = agent.command.Process.Kill()
	}
	client.Close()
	return nil, provider.WithLastWords(err, strings.TrimSpace(agent.stderr.String()))
}

// An agentProcess is a child whose standard input and output are the connection.
type agentProcess struct {
	io.Reader
	io.WriteCloser
	command *exec.Cmd
	// stderr may be read after Close.
	stderr bytes.Buffer
}

func startAgent(executable string, args ...string) (*agentProcess, error) {
	self, _ := os.Executable()
	agent := &agentProcess{command: exec.Command(cmp.Or(executable, self), args...)}
	command := agent.command
	if executable == "" || executable == self {
		// This works after the program's file was deleted or replaced, as go run and upgrades do.
		command.Path, command.Err = "/proc/self/exe", nil
	}
	// In a session of its own, the terminal's Ctrl-C and Ctrl-Z do not reach it.
	command.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	command.Stderr, command.WaitDelay = &agent.stderr, exitGrace
	var err error
	if agent.WriteCloser, err = command.StdinPipe(); err != nil {
		return nil, err
	}
	if agent.Reader, err = command.StdoutPipe(); err != nil {
		agent.WriteCloser.Close()
		return nil, err
	}
	return agent, command.Start()
}

// Close hangs up and reaps the agent.
func (a *agentProcess) Close() error {
	a.WriteCloser.Close()
	kill := time.AfterFunc(exitGrace, func() { _ = a.command.Process.Kill() })
	defer kill.Stop()
	_ = a.command.Wait() // How it ended says nothing about the calls that it answered.
	return nil
}
