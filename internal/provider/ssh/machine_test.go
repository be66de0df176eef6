package ssh

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/provider"
)

func TestAMachineLivesOnOneConnectionAndLeavesNothing(t *testing.T) {
	r := newRig(t)
	wantProblems(t, r.preflight(model.Demand{}))
	r.wantFiles()
	machine := r.create()
	want := model.Location{Address: "127.0.0.1", Platform: "linux/" + runtime.GOARCH, Folder: filepath.Join(r.config.Folder, machine.ID)}
	if machine.Location != want || r.create().Location != want {
		t.Errorf("the location is %+v, and should be %+v both times", machine.Location, want)
	}
	r.connect(machine, 1)
	wantCount(t, "commands for a preflight, two Ensures and a Connect", r.server.commands.Load(), 4)
	if ids, err := r.List(t.Context(), machine.Provider); err != nil || !slices.Equal(ids, []string{machine.ID}) {
		t.Errorf("List gives %v, %v", ids, err)
	}
	for range 2 {
		must(t, r.Delete(t.Context(), machine, owner(1)))
		r.wantFiles()
	}
	if _, err := r.Connect(t.Context(), machine, owner(1)); !errors.Is(err, provider.ErrGone) {
		t.Errorf("connecting to a deleted machine gives %v", err)
	}
	wantCount(t, "logins", r.server.logins.Load(), 1)
}

func TestAnOldEpochIsRefusedOnTheHost(t *testing.T) {
	r := newRig(t)
	machine := r.create()
	r.connect(machine, 5)
	before := r.files()
	_, err := r.Connect(t.Context(), machine, owner(4))
	if deleting := r.Delete(t.Context(), machine, owner(4)); !errors.Is(err, model.ErrFenced) || !errors.Is(deleting, model.ErrFenced) {
		t.Errorf("Connect gives %v, and Delete %v", err, deleting)
	}
	r.wantFiles(before...)
	r.connect(machine, 5)
}

func TestAnotherClaimIsRefusedAndLeftAlone(t *testing.T) {
	r := newRig(t)
	machine := r.create()
	before := r.files()
	other := machine
	other.ID, other.Provider.Folder = "events-data-1-c2", filepath.Join(r.disk, "elsewhere")
	_, err := r.Ensure(t.Context(), other)
	wantError(t, err, api.CodeFailed, r.host.Address, machine.ID, "drover host release")
	must(t, r.Delete(t.Context(), other, owner(9)))

	r.options.Installation = installation("home2")
	r.restart()
	_, err = r.Ensure(t.Context(), machine)
	wantError(t, err, api.CodeFailed, "another installation", "home1")
	if _, err = r.Connect(t.Context(), machine, owner(9)); !errors.Is(err, provider.ErrGone) {
		t.Errorf("Connect gives %v", err)
	}
	must(t, r.Delete(t.Context(), machine, owner(9)))
	_, err = r.Release(t.Context(), machine.Provider, func(string) error { return nil })
	wantError(t, err, api.CodeFailed, "another installation")
	r.wantFiles(before...)
}

func TestOneOfManyWinsAHost(t *testing.T) {
	r := newRig(t)
	errs := make([]error, 5)
	var group sync.WaitGroup
	for i := range errs {
		machine := r.machine()
		machine.ID = fmt.Sprintf("coord-main-%d-c1", i)
		group.Go(func() { _, errs[i] = r.Ensure(t.Context(), machine) })
	}
	group.Wait()
	if refused := slices.DeleteFunc(errs, func(err error) bool { return !api.HasCode(err, api.CodeFailed) }); len(refused) != 4 {
		t.Errorf("the refusals are %v", refused)
	}
}

func TestOnlyWhatDroverMadeIsRemoved(t *testing.T) {
	r := newRig(t)
	notes := writeFile(t, filepath.Join(r.config.Folder, "notes"), "mine")
	_, err := r.Ensure(t.Context(), r.machine())
	wantError(t, err, api.CodeFailed, r.config.Folder, `holds "notes"`)
	r.wantFiles("srv", "srv/drover", "srv/drover/notes")

	must(t, os.Remove(notes))
	must(t, os.Mkdir(filepath.Join(r.config.Folder, "lost+found"), 0o700))
	machine := r.create()
	r.connect(machine, 7)
	writeFile(t, notes, "mine")
	kept := errors.New("in use")
	if _, err := r.Release(t.Context(), machine.Provider, func(string) error { return kept }); !errors.Is(err, kept) {
		t.Errorf("a refused release gives %v", err)
	}
	r.connect(machine, 7)
	var cluster string
	id, err := r.Release(t.Context(), machine.Provider, func(id string) error { cluster = id; return nil })
	if err != nil || id != machine.ID || cluster != "c1" {
		t.Errorf("released %q of %q: %v", id, cluster, err)
	}
	r.wantFiles("srv", "srv/drover", "srv/drover/lost+found", "srv/drover/notes")
}

func TestAMissingDiskOrADamagedClaimIsNotAMachineGone(t *testing.T) {
	r := newRig(t)
	machine := r.create()
	aside := filepath.Join(r.disk, "aside")
	must(t, os.Rename(r.config.Folder, aside))
	_, err := r.Connect(t.Context(), machine, owner(1))
	wantError(t, err, api.CodeUnavailable, "Mount that disk")
	must(t, os.Rename(aside, r.config.Folder))

	must(t, os.RemoveAll(machine.Location.Folder))
	if _, err = r.Connect(t.Context(), machine, owner(1)); !errors.Is(err, provider.ErrGone) {
		t.Errorf("without the machine's folder Connect gives %v", err)
	}
	writeFile(t, r.claimPath, "")
	_, err = r.Connect(t.Context(), machine, owner(1))
	wantError(t, err, api.CodeFailed, "damaged")
	wantError(t, r.Delete(t.Context(), machine, owner(1)), api.CodeFailed, "damaged")
}

func TestAMachineStaysWhereItsClaimSays(t *testing.T) {
	r := newRig(t)
	machine := r.create()
	machine.Provider.Folder = filepath.Join(r.disk, "new")
	r.connect(machine, 1)
	must(t, r.Delete(t.Context(), machine, owner(1)))
	r.wantFiles()
}

func TestACutUploadIsHarmless(t *testing.T) {
	r := newRig(t)
	r.server.budget.Store(1 << 20)
	_, err := r.Ensure(t.Context(), r.machine())
	wantError(t, err, api.CodeUnavailable, r.host.Address)
	until(t, "the part to go", func() bool { return len(r.agents()) == 0 })
	r.connect(r.create(), 1)
	wantCount(t, "files beside the agent", int32(len(r.agents())-1), 0)
}

// killAt has the host kill the shell at its nth command that changes the disk.
func (r *rig) killAt(n int) {
	count := writeFile(r.t, filepath.Join(r.server.bin, "count"), fmt.Sprintln(n))
	for _, program := range []string{"mkdir", "rm", "rmdir", "ln", "mv", "chmod"} {
		path, err := exec.LookPath(program)
		must(r.t, err)
		r.server.standIn(program, fmt.Sprintf(`read n <%[1]s; echo $((n-1)) >%[1]s; [ $n != 1 ] || kill -9 0; exec %s "$@"`, count, path))
	}
}

func TestEnsureAndDeleteSurviveBeingCutAnywhere(t *testing.T) {
	r := newRig(t)
	for n, cut := 1, true; cut; n++ {
		r.killAt(n)
		_, err := r.Ensure(t.Context(), r.machine())
		if cut = err != nil; !cut && n < 8 {
			t.Fatalf("Ensure ran only %d commands", n)
		}
		r.killAt(0)
		must(t, r.Delete(t.Context(), r.machine(), owner(1)))
		r.wantFiles()
	}
	for n, cut := 1, true; cut; n++ {
		r.killAt(n)
		_, _ = r.Ensure(t.Context(), r.machine())
		r.killAt(0)
		machine := r.create()
		r.killAt(n)
		if cut = r.Delete(t.Context(), machine, owner(1)) != nil; !cut && n < 5 {
			t.Fatalf("Delete ran only %d commands", n)
		}
		r.killAt(0)
		if _, err := r.Connect(t.Context(), machine, owner(1)); !errors.Is(err, provider.ErrGone) {
			t.Errorf("after a cut at %d Connect gives %v", n, err)
		}
		must(t, r.Delete(t.Context(), machine, owner(1)))
		r.wantFiles()
	}
}

// otherBuild copies this program with more bytes at its end.
func otherBuild(t *testing.T) string {
	self, err := os.Executable()
	must(t, err)
	content, err := os.ReadFile(self)
	must(t, err)
	return writeFile(t, filepath.Join(t.TempDir(), "drover"), string(content)+"newer")
}

func TestAnotherBuildUpgradesTheAgentOnlyToChangeThings(t *testing.T) {
	r := newRig(t)
	machine := r.create()
	old, running := r.agents(), r.connect(machine, 1)
	r.options.Executable = otherBuild(t)
	r.restart()

	r.connect(machine, 0)
	r.server.standIn("head", "echo 'head: No space left on device' >&2; exit 1")
	r.connect(machine, 1)
	if now := r.agents(); !slices.Equal(now, old) {
		t.Errorf("after a reader and a full disk the agents are %v, and were %v", now, old)
	}
	must(t, os.Remove(filepath.Join(r.server.bin, "head")))
	r.connect(machine, 1)
	if now := r.agents(); len(now) != 1 || now[0] == old[0] {
		t.Errorf("the agents are %v, and were %v", now, old)
	}
	_, err := running.Members(t.Context())
	must(t, err)
}

func TestAnAgentThatIsMissingOrUselessIsReplaced(t *testing.T) {
	r := newRig(t)
	machine := r.create()
	ours := r.agents()
	must(t, os.Remove(ours[0]))
	r.connect(machine, 0)
	must(t, os.Remove(ours[0]))
	must(t, os.Chmod(writeFile(t, ours[0]+"x", "#!/bin/sh\nexit 1\n"), 0o755))
	r.connect(machine, 0)
	if now := r.agents(); !slices.Equal(now, ours) {
		t.Errorf("the agents are %v", now)
	}
}

func TestADamagedUploadIsNotInstalled(t *testing.T) {
	r := newRig(t)
	r.server.standIn("head", `PATH=/usr/bin:/bin; head "$@" | tr x y`)
	_, err := r.Ensure(t.Context(), r.machine())
	wantError(t, err, api.CodeUnavailable, "did not arrive whole")
	wantCount(t, "files in the agent's folder", int32(len(r.agents())), 0)
}

func TestAFullDiskIsNamed(t *testing.T) {
	r := newRig(t)
	r.server.standIn("head", "echo 'head: No space left on device' >&2; exit 1")
	_, err := r.Ensure(t.Context(), r.machine())
	wantError(t, err, api.CodeFailed, r.host.Address, "No space left")
	must(t, r.Delete(t.Context(), r.machine(), owner(1)))
	r.wantFiles()
}

func TestValuesAreOnlyText(t *testing.T) {
	for _, name := range []string{`a b'; touch HIT; '`, `$(touch HIT)` + "`touch HIT`" + `"$HOME"`, `-rf * ? [a] \n\0101\c %s %b\`, `żółw ☃ #!~ `} {
		r := newRig(t)
		name = strings.ReplaceAll(name, "HIT", filepath.Join(r.disk, "hit"))
		r.config.Folder, r.config.User = filepath.Join(r.disk, "x", name), name
		demand := model.Demand{Machine: r.machine(), Owns: []string{r.disk + "/y" + name + "\nsay failed"}}
		demand.Machine.Node.Volumes = map[string]api.Volume{"data": {Path: r.disk + "/z" + name}}
		wantProblems(t, r.preflight(demand), "volume data needs")
		machine := r.create()
		if _, err := os.Stat(filepath.Join(r.config.Folder, machine.ID)); err != nil {
			t.Error(err)
		}
		r.connect(machine, 1)
		must(t, r.Delete(t.Context(), machine, owner(1)))
		r.wantFiles()
	}
}

func TestBadValuesAreRefusedBeforeAnyConnection(t *testing.T) {
	for name, spoil := range map[string]func(*rig){
		"relative folder": func(r *rig) { r.config.Folder = "drover" },
		"root folder":     func(r *rig) { r.config.Folder = "/tmp/.." },
		"folder of lines": func(r *rig) { r.config.Folder += "\nmachine x" },
		"option":          func(r *rig) { r.host.Address = "-oProxyCommand=x" },
		"command":         func(r *rig) { r.host.Address = "a;b" },
		"port":            func(r *rig) { r.host.Address = "127.0.0.1:99999" },
		"user":            func(r *rig) { r.host.User = "a\nb" },
		"bastion":         func(r *rig) { r.host.Bastion = "$(x)," },
		"host key":        func(r *rig) { r.host.HostKey = "ssh-ed25519 !" },
		"key":             func(r *rig) { r.config.Key.Value = []byte(keyText(r.signer.PublicKey())) },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			spoil(r)
			_, err := r.Ensure(t.Context(), r.machine())
			wantError(t, err, api.CodeInvalid)
			wantCount(t, "connections", r.server.accepted.Load(), 0)
		})
	}
}
