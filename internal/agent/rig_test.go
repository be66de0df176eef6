package agent

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/disk"
	"github.com/drover/drover/internal/host"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/sandbox"
)

// TestMain lets the test binary be the agent, the supervisor and a member.
func TestMain(m *testing.M) {
	switch {
	case len(os.Args) > 2 && os.Args[1] == "agent" && os.Args[2] == "sandbox":
		os.Exit(sandbox.Main(os.Args[3:]))
	case len(os.Args) > 2 && os.Args[1] == "listen":
		runListener(os.Args[2])
	case len(os.Args) > 1 && os.Args[1] == "agent":
		useProgramOnce()
		os.Exit(Main(os.Args[2:]))
	case len(os.Args) > 1 && os.Args[1] == "only-one":
		runOnlyOne()
	}
	os.Exit(m.Run())
}

// runOnlyOne is a member that leaves the file "overlap" if another of its kind is running.
func runOnlyOne() {
	fd, err := syscall.Open("only-one", syscall.O_CREAT|syscall.O_RDWR, 0o600)
	if err != nil || syscall.Flock(fd, syscall.LOCK_EX|syscall.LOCK_NB) != nil {
		_ = os.WriteFile("overlap", nil, 0o600)
	}
	time.Sleep(time.Hour)
}

// runListener is a member that holds an address.
func runListener(address string) {
	listener, err := net.Listen("tcp", address)
	fmt.Println("listening:", err)
	if err == nil {
		_, _ = listener.Accept()
	}
	os.Exit(1)
}

// Members are shell commands, and these are the usual ones.
const (
	idle     = "exec sleep 3600"
	withData = "echo precious > volumes/data/db; " + idle
	chatty   = "while :; do echo tick; sleep 0.02; done"
	stubborn = "trap '' TERM; echo ready; while :; do sleep 0.05; done"
)

// A rig is a machine with one member, "app", and a connection to a real agent process.
type rig struct {
	*link
	t        *testing.T
	ctx      context.Context
	app      member
	software host.Artifact
}

// A link is a connection, with the agent at its far end.
type link struct {
	*host.Client
	agent *exec.Cmd
}

func newRig(t *testing.T) *rig {
	t.Helper()
	t.Parallel()
	return newRigIn(t, t.TempDir())
}

func newRigIn(t *testing.T, home string) *rig {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	t.Cleanup(cancel)
	dir := filepath.Join(resolve(home), "the machine")
	must(t, os.Mkdir(dir, 0o700))
	r := &rig{t: t, ctx: ctx, app: member{filepath.Join(dir, membersDir, "app")}}
	r.software = newArtifact(t, map[string]string{"run": "#!/bin/sh\nscript=$1; shift; eval \"$script\"\n"})
	r.link = r.connect(1)
	t.Cleanup(func() {
		must(t, r.dial(host.Claim{Cluster: "c1", Epoch: 1 << 40}, nil).Wipe(ctx, nil))
	})
	must(t, r.Push(ctx, r.software))
	return r
}

func (r *rig) machine() machine { return r.app.machine() }

// dial starts an agent, and makes no call.
func (r *rig) dial(claim host.Claim, shared *host.SharedDisk) *link {
	r.t.Helper()
	self, err := os.Executable()
	must(r.t, err)
	return r.dialWith(exec.Command(self), claim, shared)
}

func (r *rig) dialWith(agent *exec.Cmd, claim host.Claim, shared *host.SharedDisk) *link {
	r.t.Helper()
	agent.Args = append(agent.Args, "agent", "serve", r.machine().dir, "m1")
	agent.Env, agent.Stderr = append(os.Environ(), "ETCD_PASSWORD=hunter2"), os.Stderr
	in, err := agent.StdinPipe()
	must(r.t, err)
	out, err := agent.StdoutPipe()
	must(r.t, err)
	must(r.t, agent.Start())
	client := host.NewClient(struct {
		io.Reader
		io.WriteCloser
	}{out, in}, claim, shared)
	r.t.Cleanup(func() {
		client.Close()
		_ = agent.Process.Kill()
		_ = agent.Wait()
	})
	return &link{client, agent}
}

func (r *rig) connect(epoch int64) *link {
	r.t.Helper()
	connection := r.dial(host.Claim{Cluster: "c1", Epoch: epoch}, nil)
	must(r.t, connection.Hello(r.ctx))
	return connection
}

func newArtifact(t *testing.T, files map[string]string) host.Artifact {
	t.Helper()
	dir := t.TempDir()
	for name, content := range files {
		must(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755))
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o755))
	}
	return digested(t, dir)
}

func digested(t *testing.T, dir string) host.Artifact {
	t.Helper()
	digest, err := host.TreeDigest(dir)
	must(t, err)
	return host.Artifact{Digest: digest, Dir: dir}
}

func shell(script string) []string { return []string{"software/app/run", script} }

// bundle runs a script, and has its name for every digest and in every file.
func (r *rig) bundle(name, script string) host.Bundle {
	self, _ := os.Executable()
	return host.Bundle{
		Digests: model.Digests{Restart: name, Live: name, Whole: name}, Version: name,
		Software: map[string]string{"app": r.software.Digest},
		Files:    map[string][]byte{"conf": []byte(name)},
		Live:     map[string][]byte{"tls/key": []byte(name)},
		Run: model.Run{
			Command: shell(script), Env: map[string]string{"SELF": self},
			Volumes: map[string]api.Volume{"data": {}}, DataPath: "volumes/data/db",
		},
	}
}

func (r *rig) launch(bundle host.Bundle, boot model.Boot) {
	r.t.Helper()
	must(r.t, r.Stage(r.ctx, "app", bundle))
	must(r.t, r.Start(r.ctx, "app", host.Start{Staged: bundle.Digests.Whole, Boot: boot}))
}

// run starts a bundle and waits until it runs.
func (r *rig) run(bundle host.Bundle) model.Process {
	r.t.Helper()
	r.launch(bundle, model.Boot{})
	return r.await(model.ProcessRunning)
}

// runWithData returns once the member's data has been seen.
func (r *rig) runWithData(bundle host.Bundle) model.Process {
	r.t.Helper()
	r.run(bundle)
	return r.awaitThat("data", func(p model.Process) bool { return p.HasData && r.read("volumes/data/db") != "" })
}

func (r *rig) stop() {
	r.t.Helper()
	must(r.t, r.Stop(r.ctx, "app"))
	r.await(model.ProcessStopped)
}

func (r *rig) look() model.Process {
	r.t.Helper()
	members, err := r.Members(r.ctx)
	must(r.t, err)
	return members["app"]
}

func (r *rig) await(state model.ProcessState) model.Process {
	r.t.Helper()
	return r.awaitThat(string(state), func(p model.Process) bool { return p.State == state })
}

func (r *rig) awaitThat(what string, holds func(model.Process) bool) (seen model.Process) {
	r.t.Helper()
	r.until(what, func() bool {
		seen = r.look()
		return holds(seen)
	})
	return seen
}

func (r *rig) until(what string, holds func() bool) {
	r.t.Helper()
	for deadline := time.Now().Add(45 * time.Second); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			log := r.read(logName)
			r.t.Fatalf("waited in vain for %s; the member is %+v, and its log ends:\n%s", what, r.look(), log[max(0, len(log)-2000):])
		}
	}
}

func (r *rig) awaitFile(name, text string) {
	r.t.Helper()
	r.until(fmt.Sprintf("%q in %s", text, name), func() bool { return strings.Contains(r.read(name), text) })
}

// read returns a file in the member's folder, or nothing.
func (r *rig) read(name string) string {
	content, _ := os.ReadFile(r.app.path(name))
	return strings.TrimSpace(string(content))
}

func (r *rig) supervisor() process {
	r.t.Helper()
	pid, held := r.app.supervisorPID()
	if !held {
		r.t.Fatal("the member has no supervisor")
	}
	return inspect(pid).process
}

func (r *rig) kill(target process) {
	r.t.Helper()
	target.signal(syscall.SIGKILL)
	r.awaitEnd(target)
}

func (r *rig) awaitEnd(target process) {
	r.t.Helper()
	r.until(fmt.Sprint("the end of process ", target.PID), func() bool { return !target.alive() })
}

// untouched fails unless the member still runs as the same process on the same bundle.
func (r *rig) untouched(before model.Process) {
	r.t.Helper()
	if now := r.look(); now.State != model.ProcessRunning || now.PID != before.PID || now.Restart != before.Restart {
		r.t.Fatalf("the member was %+v, and is now %+v", before, now)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func refused(t *testing.T, err error, code api.Code, words ...string) {
	t.Helper()
	if !api.HasCode(err, code) {
		t.Fatalf("got %v, want an error with code %s", err, code)
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			t.Fatalf("%q lacks %q", err, word)
		}
	}
}

func names(t *testing.T, dir string) []string {
	t.Helper()
	entries, err := os.ReadDir(dir)
	must(t, disk.UnlessMissing(err))
	var found []string
	for _, entry := range entries {
		found = append(found, entry.Name())
	}
	return found
}
