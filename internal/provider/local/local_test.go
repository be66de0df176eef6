package local

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/agent"
	"github.com/drover/drover/internal/host"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/provider"
)

func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == "agent" {
		os.Exit(agent.Main(os.Args[2:]))
	}
	os.Exit(m.Run())
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func owner(epoch int64) host.Claim { return host.Claim{Cluster: "c1", Epoch: epoch} }

func ensure(tb testing.TB, p *Provider, id string) model.Location {
	tb.Helper()
	location, err := p.Ensure(tb.Context(), model.Machine{ID: id})
	must(tb, err)
	return location
}

func until(tb testing.TB, what string, holds func() bool) {
	tb.Helper()
	for deadline := time.Now().Add(45 * time.Second); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			tb.Fatalf("waited in vain for %s", what)
		}
	}
}

func alive(pid int) bool {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	return err == nil && !bytes.Contains(stat, []byte(") Z "))
}

// runMember starts a member that ignores SIGTERM, and returns its PID.
func runMember(tb testing.TB, p *Provider, machine model.Machine) int {
	tb.Helper()
	ctx := tb.Context()
	tb.Cleanup(func() { must(tb, p.Delete(context.Background(), machine, owner(99))) })
	connection, err := p.Connect(ctx, machine, owner(2))
	must(tb, err)
	defer connection.Close()
	must(tb, connection.Stage(ctx, "app", host.Bundle{Digests: model.Digests{Whole: "v1"}, Run: model.Run{
		Command: []string{"/bin/sh", "-c", "trap '' TERM; echo > data; exec sleep 3600"}, DataPath: "data", Volumes: machine.Node.Volumes,
	}}))
	must(tb, connection.Start(ctx, "app", host.Start{Staged: "v1"}))
	var members map[string]model.Process
	until(tb, "the member", func() bool {
		members, err = connection.Members(ctx)
		must(tb, err)
		return members["app"].State == model.ProcessRunning && members["app"].HasData
	})
	return members["app"].PID
}

func TestCheckRefusesOtherSystems(t *testing.T) {
	_, err := New(Options{OS: "darwin"}).Check(t.Context(), api.Provider{}, api.Pool{})
	if !api.HasCode(err, api.CodeInvalid) || !strings.Contains(err.Error(), "darwin") || !strings.Contains(err.Error(), "WSL 2") {
		t.Errorf("got %v", err)
	}
	if platform, err := New(Options{OS: "linux"}).Check(t.Context(), api.Provider{}, api.Pool{}); err != nil || !strings.HasPrefix(platform, "linux/") {
		t.Errorf("got %q, %v", platform, err)
	}
}

func TestEnsureSideBySide(t *testing.T) {
	const machines = 8
	homes := []string{t.TempDir(), t.TempDir()}
	var addresses sync.Map
	var calls sync.WaitGroup
	for call := range 3 * machines * len(homes) {
		home, id := homes[call%len(homes)], fmt.Sprint("m", call/len(homes)%machines)
		calls.Go(func() {
			// Providers share nothing but the folder, as processes would.
			location, err := New(Options{Dir: filepath.Join(home, "machines")}).Ensure(t.Context(), model.Machine{ID: id})
			if other, _ := addresses.LoadOrStore(location.Address, location.Folder); err != nil || other != location.Folder {
				t.Errorf("%+v, %v: its address is that of %s", location, err, other)
			}
		})
	}
	calls.Wait()
	count := 0
	for address := range addresses.Range {
		count++
		listener, err := net.Listen("tcp", fmt.Sprint(address, ":0"))
		must(t, err)
		listener.Close()
	}
	if count != machines*len(homes) {
		t.Errorf("%d addresses were given to %d machines", count, machines*len(homes))
	}
}

func TestAddressesAreNotReused(t *testing.T) {
	// It begins just before the end of the range.
	p := New(Options{Dir: t.TempDir(), Random: io.MultiReader(bytes.NewReader([]byte{255, 255, 253, 0, 0, 1}), rand.Reader)})
	var given []string
	for range 4 {
		address := ensure(t, p, "m1").Address
		if slices.Contains(given, address) || !usable(netip.MustParseAddr(address)) || !strings.HasPrefix(address, "127.") {
			t.Fatalf("%s follows %v", address, given)
		}
		given = append(given, address)
		must(t, p.Delete(t.Context(), model.Machine{ID: "m1"}, owner(1)))
	}
}

func TestAddressInUseIsAvoided(t *testing.T) {
	theirs := ensure(t, New(Options{Dir: t.TempDir()}), "m1").Address
	listener, err := net.Listen("tcp", theirs+":0")
	must(t, err)
	defer listener.Close()
	unlucky := io.MultiReader(bytes.NewReader(netip.MustParseAddr(theirs).AsSlice()[1:]), rand.Reader)
	if ours := ensure(t, New(Options{Dir: t.TempDir(), Random: unlucky}), "m1").Address; ours == theirs {
		t.Errorf("both homes have %s", ours)
	}
}

func TestHalfMadeMachineIsFinished(t *testing.T) {
	p := New(Options{Dir: t.TempDir()})
	location := ensure(t, p, "m1")
	must(t, os.WriteFile(filepath.Join(location.Folder, addressFile), []byte("127.9.9.1"), 0o600))
	if again := ensure(t, p, "m1"); again.Address == "127.9.9.1" || again != ensure(t, p, "m1") {
		t.Errorf("got %+v", again)
	}
}

func TestDeleteInAnAwkwardHome(t *testing.T) {
	actual := filepath.Join(t.TempDir(), "a home (mine)", strings.Repeat("long", 50))
	home, disk := filepath.Join(t.TempDir(), "link"), t.TempDir()
	must(t, errors.Join(os.MkdirAll(actual, 0o700), os.Symlink(actual, home)))
	p := New(Options{Dir: filepath.Join(home, "machines")})
	for name, mishap := range map[string]func(folder string) error{
		"whole":   func(string) error { return nil },
		"deleted": os.RemoveAll,
		"moved":   func(folder string) error { return os.Rename(folder, filepath.Join(actual, "trash")) },
	} {
		machine := model.Machine{ID: name, Node: model.Node{Volumes: map[string]api.Volume{"data": {Path: disk}}}}
		folder := ensure(t, p, name).Folder
		pid := runMember(t, p, machine)
		if err := p.Delete(t.Context(), machine, owner(1)); !errors.Is(err, model.ErrFenced) || !alive(pid) {
			t.Fatalf("%s, under an old epoch: %v", name, err)
		}
		if ids, err := p.List(t.Context(), api.Provider{}); err != nil || !slices.Equal(ids, []string{name}) {
			t.Errorf("%s: listed %v, %v", name, ids, err)
		}
		must(t, mishap(folder))
		must(t, p.Delete(t.Context(), machine, owner(2)))
		if left, _ := os.ReadDir(disk); alive(pid) || len(left) > 0 {
			t.Errorf("%s: the member lives (%t), or %v is left on the volume", name, alive(pid), left)
		}
		for _, claim := range []host.Claim{owner(0), owner(3)} {
			if _, err := p.Connect(t.Context(), machine, claim); !errors.Is(err, provider.ErrGone) {
				t.Errorf("%s: connecting afterwards: %v", name, err)
			}
		}
	}
}

func TestDeleteSparesOthers(t *testing.T) {
	p := New(Options{Dir: t.TempDir()})
	folder := ensure(t, p, "m1").Folder
	ensure(t, p, "m10")
	runMember(t, p, model.Machine{ID: "m1"})
	neighbour := runMember(t, p, model.Machine{ID: "m10"})
	visitor := exec.Command("sleep", "3600")
	visitor.Dir = filepath.Join(folder, "members", "app")
	must(t, visitor.Start())
	defer func() { _, _ = visitor.Process.Kill(), visitor.Wait() }()
	must(t, p.Delete(t.Context(), model.Machine{ID: "m1"}, owner(2)))
	if !alive(neighbour) || !alive(visitor.Process.Pid) {
		t.Errorf("the neighbour lives: %t; the visitor lives: %t", alive(neighbour), alive(visitor.Process.Pid))
	}
}

func TestAgentThatCannotRun(t *testing.T) {
	for executable, words := range map[string]string{"/no/such/drover": "no such file", "/bin/sh": "agent"} {
		p := New(Options{Dir: t.TempDir(), Executable: executable})
		ensure(t, p, "m1")
		_, err := p.Connect(t.Context(), model.Machine{ID: "m1"}, owner(1))
		if !api.HasCode(err, api.CodeUnavailable) || !strings.Contains(err.Error()+api.AsError(err).Log, words) {
			t.Errorf("%s: %v", executable, err)
		}
	}
}

// BenchmarkLook is what an unchanged apply does for each machine.
func BenchmarkLook(b *testing.B) {
	p, machine := New(Options{Dir: b.TempDir()}), model.Machine{ID: "m1"}
	ensure(b, p, "m1")
	runMember(b, p, machine)
	for b.Loop() {
		connection, err := p.Connect(b.Context(), machine, owner(0))
		must(b, err)
		_, err = connection.Members(b.Context())
		must(b, errors.Join(err, connection.Close()))
	}
}
