package sandbox

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/drover/drover/internal/host"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/provider"
	"github.com/drover/drover/internal/sandbox"
)

const (
	// programsDir holds the program that agents run, in a folder named for its size and time.
	programsDir = droverDir + "/programs"
	// exitGrace is how long an agent gets to exit once it has been hung up on. Killing it is safe.
	exitGrace = 500 * time.Millisecond
	// mostWords bounds what is kept of an agent's standard error.
	mostWords = 16 << 10
)

// withAgent starts the machine's agent and makes the first call. If that fails, it ends the agent.
func (p *Provider) withAgent(ctx context.Context, on *sandbox.Host, machine model.Machine, claim host.Claim, first func(*host.Client) error) (*host.Client, error) {
	program, err := p.install(on)
	if err != nil {
		return nil, p.fault(ctx, "put the agent on", machine, err)
	}
	agent, err := startAgent(ctx, on, program, "agent", "serve", folder, machine.ID, "--host")
	if err != nil {
		return nil, p.fault(ctx, "start the agent on", machine, err)
	}
	client := host.NewClient(agent, claim, &p.disk)
	if err = first(client); err == nil {
		return client, nil
	}
	client.Close()
	return nil, provider.WithLastWords(err, agent.lastWords())
}

// install puts Drover's program on the host's disk, and returns its path there.
func (p *Provider) install(on *sandbox.Host) (string, error) {
	source := p.options.Executable
	if self, _ := os.Executable(); source == "" || source == self {
		source = "/proc/self/exe" // This works after the program's file was deleted or replaced.
	}
	info, err := os.Stat(source)
	if err != nil {
		return "", err
	}
	build := fmt.Sprintf("%x-%x", info.Size(), info.ModTime().UnixNano())
	program := filepath.Join(programsDir, build, "drover")
	path := outside(on, program)
	if _, err := os.Stat(path); err == nil {
		return program, nil
	}
	if err := makeBelow(on, filepath.Dir(program)); err != nil {
		return "", err
	}
	if err := linkOrCopy(source, info, path); err != nil {
		return "", err
	}
	removeOthers(outside(on, programsDir), build)
	return program, nil
}

// makeBelow makes a folder on a host's disk, but never the disk, which may just have been removed.
func makeBelow(on *sandbox.Host, dir string) error {
	disk, err := os.OpenRoot(on.Disk())
	if err != nil {
		return err
	}
	defer disk.Close()
	return disk.MkdirAll(strings.TrimPrefix(dir, sandbox.DiskPath+"/"), 0o700)
}

// removeOthers spares what is recent, which another Drover may be about to run.
func removeOthers(dir, keep string) {
	entries, _ := os.ReadDir(dir) // What stays only takes room.
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && entry.Name() != keep && time.Since(info.ModTime()) > time.Hour {
			_ = os.RemoveAll(filepath.Join(dir, entry.Name()))
		}
	}
}

func linkOrCopy(source string, info os.FileInfo, path string) error {
	if name, err := filepath.EvalSymlinks(source); err == nil {
		if now, err := os.Stat(name); err == nil && os.SameFile(info, now) {
			if err := os.Link(name, path); err == nil || errors.Is(err, os.ErrExist) {
				return nil
			}
		}
	}
	from, err := os.Open(source)
	if err != nil {
		return err
	}
	defer from.Close()
	draft := path + "." + rand.Text()
	defer os.Remove(draft)
	if err := writeProgram(draft, from); err != nil {
		return err
	}
	return os.Rename(draft, path)
}

func writeProgram(path string, content io.Reader) error {
	to, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o755)
	if err != nil {
		return err
	}
	_, err = io.Copy(to, content)
	return errors.Join(err, to.Sync(), to.Close())
}

// An agentProcess is a command on a host, whose standard input and output are the connection.
type agentProcess struct {
	pipes   *sandbox.Pipes
	process *sandbox.Process
	words   chan string
}

func startAgent(ctx context.Context, on *sandbox.Host, args ...string) (*agentProcess, error) {
	pipes, err := sandbox.NewPipes()
	if err != nil {
		return nil, err
	}
	agent := &agentProcess{pipes: pipes, words: make(chan string, 1)}
	if agent.process, err = pipes.Start(ctx, on, args...); err != nil {
		pipes.Close()
		return nil, err
	}
	go func() {
		defer pipes.Stderr.Close()
		words, _ := io.ReadAll(io.LimitReader(pipes.Stderr, mostWords))
		agent.words <- strings.TrimSpace(string(words))
		_, _ = io.Copy(io.Discard, pipes.Stderr)
	}()
	return agent, nil
}

func (a *agentProcess) Read(buffer []byte) (int, error) { return a.pipes.Stdout.Read(buffer) }
func (a *agentProcess) Write(data []byte) (int, error)  { return a.pipes.Stdin.Write(data) }

// Close hangs up and waits for the agent.
func (a *agentProcess) Close() error {
	a.pipes.Stdin.Close()
	ctx, cancel := context.WithTimeout(context.Background(), exitGrace)
	defer cancel()
	_, _ = a.process.Wait(ctx) // How it ended says nothing about the calls that it answered.
	_ = a.pipes.Stderr.SetReadDeadline(time.Now().Add(exitGrace))
	return a.pipes.Stdout.Close()
}

// lastWords may be called once, after Close.
func (a *agentProcess) lastWords() string { return <-a.words }
