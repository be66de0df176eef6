//go:build e2e

package agent

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/internal/host"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/sandbox"
	"github.com/drover/drover/internal/testenv"
)

// hostFolder has all that a unit file could take for something else, and systemd can run from.
const hostFolder = "/var/lib/drover/a %n $HOME ${X};é"

// A hostRig is a sandbox host with an agent in host mode. Nothing of host mode runs outside one.
type hostRig struct {
	*host.Client
	t        *testing.T
	ctx      context.Context
	box      *sandbox.Host
	systemd  bool
	program  string
	env      []string
	software host.Artifact
}

// onBothKinds runs a test on a host with systemd and on one without.
func onBothKinds(t *testing.T, test func(*testing.T, *hostRig)) {
	t.Run("systemd", func(t *testing.T) { test(t, newHostRig(t, true)) })
	t.Run("plain", func(t *testing.T) { test(t, newHostRig(t, false)) })
}

func newHostRig(t *testing.T, systemd bool) *hostRig {
	t.Helper()
	testenv.Need(t, sandbox.Privileged(), "sandbox hosts need root")
	testenv.Need(t, !systemd || sandbox.FindSystemd("/") != "", "systemd is not installed")
	ctx, cancel := context.WithTimeout(context.Background(), 4*time.Minute)
	t.Cleanup(cancel)
	self, err := os.Executable()
	must(t, err)
	network := sandbox.Network{Dir: filepath.Join(t.TempDir(), "hosts")}
	t.Cleanup(func() { must(t, network.Destroy(context.Background(), "h")) })
	box, err := network.Create(ctx, "h", sandbox.Spec{Name: "h", Systemd: systemd, Share: []string{filepath.Dir(self)}, TiedTo: os.Getpid()})
	must(t, err)
	must(t, box.Boot(ctx))
	h := &hostRig{t: t, ctx: ctx, box: box, systemd: systemd, program: self}
	h.software = newArtifact(t, map[string]string{"run": "#!/bin/sh\nscript=$1; shift; eval \"$script\"\n"})
	h.sh(`mkdir -p "$F"`)
	h.connect(1)
	must(t, h.Push(ctx, h.software))
	return h
}

func (h *hostRig) dial(epoch int64) (*host.Client, error) {
	pipes, err := sandbox.NewPipes()
	must(h.t, err)
	h.t.Cleanup(pipes.Close)
	args := append(append([]string{"env"}, h.env...), h.program, "agent", "serve", hostFolder, "m1", hostFlag)
	process, err := pipes.Start(h.ctx, h.box, args...)
	if err != nil {
		return nil, err
	}
	go func() { _, _ = process.Wait(h.ctx) }()
	client := host.NewClient(struct {
		io.Reader
		io.WriteCloser
	}{pipes.Stdout, pipes.Stdin}, host.Claim{Cluster: "c1", Epoch: epoch}, nil)
	h.t.Cleanup(func() { client.Close() })
	return client, client.Hello(h.ctx)
}

func (h *hostRig) connect(epoch int64) {
	h.t.Helper()
	client, err := h.dial(epoch)
	must(h.t, err)
	h.Client = client
}

// try runs a script on the host, with the machine's folder in $F and that of "app" in $M.
func (h *hostRig) try(script string) (string, error) {
	output, err := h.box.Output(h.ctx, "env", "F="+hostFolder, "M="+hostFolder+"/members/app", "sh", "-ec", script)
	return strings.TrimSpace(output), err
}

func (h *hostRig) sh(script string) string {
	h.t.Helper()
	output, err := h.try(script)
	must(h.t, err)
	return output
}

func (h *hostRig) bundle(name, script string) host.Bundle {
	bundle := (&rig{software: h.software}).bundle(name, script)
	bundle.Run.Env = nil
	return bundle
}

func (h *hostRig) launch(member string, bundle host.Bundle) {
	h.t.Helper()
	must(h.t, h.Stage(h.ctx, member, bundle))
	must(h.t, h.Start(h.ctx, member, host.Start{Staged: bundle.Digests.Whole}))
}

func (h *hostRig) run(member string, bundle host.Bundle) model.Process {
	h.t.Helper()
	h.launch(member, bundle)
	return h.await(member, model.ProcessRunning)
}

func (h *hostRig) state() host.State {
	h.t.Helper()
	state, err := h.State(h.ctx)
	must(h.t, err)
	return state
}

func (h *hostRig) await(member string, state model.ProcessState) (seen model.Process) {
	h.t.Helper()
	h.until(member+" to be "+string(state), func() bool {
		seen = h.state().Members[member]
		return seen.State == state
	})
	return seen
}

func (h *hostRig) log(member string) string {
	h.t.Helper()
	stream, err := h.Logs(h.ctx, member, 0, false)
	must(h.t, err)
	defer stream.Close()
	text, err := io.ReadAll(stream)
	must(h.t, err)
	return string(text)
}

func (h *hostRig) awaitLog(member, text string) {
	h.t.Helper()
	h.until(text+" in the log", func() bool { return strings.Contains(h.log(member), text) })
}

func (h *hostRig) until(what string, holds func() bool) {
	h.t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			clues, _ := h.try(`exec 2>&1; set +e; tail -n 20 "$F"/members/*/log "$F"/reboot.log; ps -ef; systemctl status 'drover-*'; true`)
			h.t.Fatalf("waited in vain for %s:\n%s", what, clues)
		}
	}
}

// reboot returns once the host is back, with a new connection.
func (h *hostRig) reboot(count int) {
	h.t.Helper()
	before, err := h.box.Processes(h.ctx)
	must(h.t, err)
	must(h.t, h.Reboot(h.ctx, count))
	h.until("the host to come back", func() bool {
		if now, err := h.box.Processes(h.ctx); err != nil || now.Init == before.Init {
			return false
		}
		h.Client, err = h.dial(1)
		return err == nil
	})
}
