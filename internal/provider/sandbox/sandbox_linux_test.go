package sandbox

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/agent"
	"github.com/drover/drover/internal/host"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/provider"
	"github.com/drover/drover/internal/sandbox"
	"github.com/drover/drover/internal/testenv"
)

// TestMain lets the test program stand in for drover.
func TestMain(m *testing.M) {
	switch {
	case len(os.Args) > 2 && os.Args[1] == "agent" && os.Args[2] == "sandbox":
		os.Exit(sandbox.Main(os.Args[3:]))
	case len(os.Args) > 1 && os.Args[1] == "agent":
		os.Exit(agent.Main(os.Args[2:]))
	}
	os.Exit(m.Run())
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func claim(epoch int64) host.Claim { return host.Claim{Cluster: "c", Epoch: epoch} }

func made(t *testing.T) (*Provider, model.Machine) {
	t.Helper()
	testenv.Need(t, sandbox.Privileged(), "sandbox hosts need root")
	p := New(Options{Dir: filepath.Join(t.TempDir(), "sandbox")})
	machine := model.Machine{ID: "m1", Node: model.Node{Name: "main-1"}}
	t.Cleanup(func() {
		must(t, p.Delete(context.Background(), machine, claim(100)))
		if _, err := os.Stat(p.options.Dir); err == nil {
			t.Error("the folder is left")
		}
	})
	var err error
	machine.Location, err = p.Ensure(t.Context(), machine)
	must(t, err)
	return p, machine
}

func connect(t *testing.T, p *Provider, machine model.Machine, epoch int64) host.Host {
	t.Helper()
	connected, err := p.Connect(t.Context(), machine, claim(epoch))
	must(t, err)
	t.Cleanup(func() { connected.Close() })
	return connected
}

func TestCheckRefusesOtherSystems(t *testing.T) {
	_, err := New(Options{OS: "darwin"}).Check(t.Context(), api.Provider{}, api.Pool{})
	if !api.HasCode(err, api.CodeInvalid) || !strings.Contains(err.Error(), "needs Linux") {
		t.Errorf("got %v", err)
	}
}

func TestAMachineIsMadeOnceAndFenced(t *testing.T) {
	p, machine := made(t)
	again, err := p.Ensure(t.Context(), machine)
	if must(t, err); again != machine.Location || !again.Traits.Root || !again.Traits.Confined || again.Traits.Systemd {
		t.Errorf("first at %+v, then at %+v", machine.Location, again)
	}
	connect(t, p, machine, 2)
	if err := p.Delete(t.Context(), machine, claim(1)); !errors.Is(err, model.ErrFenced) {
		t.Errorf("deleting under an old epoch gives %v", err)
	}
	if ids, err := p.List(t.Context(), api.Provider{}); err != nil || !slices.Equal(ids, []string{"m1"}) {
		t.Errorf("there are %v, %v", ids, err)
	}
	must(t, p.Delete(t.Context(), machine, claim(2)))
	if _, err := p.Connect(t.Context(), machine, claim(2)); !errors.Is(err, provider.ErrGone) {
		t.Errorf("a deleted machine gives %v", err)
	}
}

func TestOnlyAnEpochBootsAHost(t *testing.T) {
	p, machine := made(t)
	found, err := p.network.Host(machine.ID)
	must(t, err)
	must(t, found.PowerOff(t.Context()))
	for range 2 {
		if _, err := p.Connect(t.Context(), machine, claim(0)); !api.HasCode(err, api.CodeUnavailable) {
			t.Fatalf("looking at a host that is down gives %v", err)
		}
	}
	connect(t, p, machine, 1)
	connect(t, p, machine, 0)
}

func TestArtifactsAreLinkedOrElseSent(t *testing.T) {
	p, machine := made(t)
	connected := connect(t, p, machine, 1)
	found, err := p.network.Host(machine.ID)
	must(t, err)
	otherDisk, err := os.MkdirTemp("/dev/shm", "drover-test-")
	must(t, err)
	defer os.RemoveAll(otherDisk)
	for dir, linked := range map[string]bool{t.TempDir(): true, otherDisk: false} {
		source := filepath.Join(dir, "bin", "tool")
		must(t, os.Mkdir(filepath.Dir(source), 0o755))
		must(t, os.WriteFile(source, []byte(dir), 0o555))
		must(t, os.Symlink("bin/tool", filepath.Join(dir, "alias")))
		digest, err := host.TreeDigest(dir)
		must(t, err)
		must(t, connected.Push(t.Context(), host.Artifact{Digest: digest, Dir: dir}))
		ours, errOurs := os.Stat(source)
		theirs, errTheirs := os.Stat(outside(found, folder+"/artifacts/"+digest+"/alias"))
		if must(t, errors.Join(errOurs, errTheirs)); os.SameFile(ours, theirs) != linked {
			t.Errorf("from %s, linked is not %v", dir, linked)
		}
	}
	if offers, _ := os.ReadDir(outside(found, offersDir)); len(offers) > 0 {
		t.Errorf("%v is left", offers)
	}
}

func TestShell(t *testing.T) {
	p, machine := made(t)
	for want, session := range map[string]provider.Session{
		"main-1 typed": {Command: []string{"echo", "$(uname -n) $(cat);", "exit 3"}, Stdin: strings.NewReader("typed")},
		"vt100 24 99 /dev/pts/0": {
			Stdin:    strings.NewReader("echo $TERM $(stty size </dev/tty) $(tty); exit 3\n"),
			Terminal: &provider.Terminal{Kind: "vt100", Size: provider.Size{Columns: 99, Rows: 24}},
		},
	} {
		var output bytes.Buffer
		session.Stdout = &output
		if status, err := p.Shell(t.Context(), machine, session); status != 3 || err != nil || !strings.Contains(output.String(), want) {
			t.Errorf("got %q, %d, %v; want %q", &output, status, err, want)
		}
	}
}
