package agent

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/disk"
	"github.com/drover/drover/internal/host"
	"github.com/drover/drover/internal/model"
)

func TestLifeOfAMember(t *testing.T) {
	r := newRig(t)
	const script = `echo "$(cat config/conf) $(cat live/tls/key) $(cat boot/peers) $1" > saw; ` + idle
	must(t, r.Stage(r.ctx, "app", r.bundle("v1", script)))
	equal(t, "staged only", r.look(), model.Process{State: model.ProcessAbsent, Staged: "v1"})
	refused(t, r.Start(r.ctx, "app", host.Start{Staged: "v0"}), api.CodeUnavailable, "v0")
	refused(t, r.Start(r.ctx, "app", host.Start{}), api.CodeUnavailable, "no bundle")

	boot := model.Boot{Args: []string{"--new"}, Files: map[string][]byte{"peers": []byte("a,b")}}
	must(t, r.Start(r.ctx, "app", host.Start{Staged: "v1", Boot: boot}))
	first := r.await(model.ProcessRunning)
	r.awaitFile("saw", "v1 v1 a,b --new")
	equal(t, "digests", first.Staged+first.Restart+first.Live+first.BundleVersion, "v1v1v1v1")

	must(t, r.Stage(r.ctx, "app", r.bundle("v2", script)))
	r.untouched(first)
	equal(t, "the file in use", r.read("config/conf"), "v1")

	// Without a digest it keeps its bundle and its boot, and files that were lost are mended.
	must(t, os.Remove(r.app.path("saw")))
	must(t, os.Truncate(r.app.path("config/conf"), 0))
	must(t, r.Start(r.ctx, "app", host.Start{}))
	r.awaitFile("saw", "v1 v1 a,b --new")

	must(t, r.Start(r.ctx, "app", host.Start{Staged: "v2", Boot: model.Boot{Files: map[string][]byte{"peers": []byte("c")}}}))
	r.awaitFile("saw", "v2 v2 c")
	last := r.await(model.ProcessRunning)
	equal(t, "staged after the switch", last.Staged, "v2")

	supervisor, app := r.supervisor(), inspect(last.PID).process
	r.stop()
	equal(t, "alive when stopped", app.alive(), false)
	r.awaitEnd(supervisor)
	must(t, r.Stop(r.ctx, "app"))
	must(t, r.Stop(r.ctx, "never-staged"))
}

func TestStubbornMemberIsSwitchingUntilItIsKilled(t *testing.T) {
	r := newRig(t)
	bundle := r.bundle("v1", "sleep 3600 & echo $! > child; "+stubborn)
	bundle.Run.StopTimeout = 300 * time.Millisecond
	for _, order := range []func() error{
		func() error { return r.Start(r.ctx, "app", host.Start{}) },
		func() error { return r.Stop(r.ctx, "app") },
	} {
		must(t, disk.UnlessMissing(os.Truncate(r.app.path(logName), 0)))
		old := inspect(r.run(bundle).PID).process
		r.awaitFile(logName, "ready")
		pid, _ := strconv.Atoi(r.read("child"))
		child := inspect(pid).process
		must(t, order())
		r.awaitThat("the old process to end", func(p model.Process) bool {
			if p.PID == old.PID || p.State != model.ProcessSwitching && old.alive() {
				t.Fatalf("while the old process lives, the member is %+v", p)
			}
			return p.State != model.ProcessSwitching
		})
		r.awaitEnd(child)
		r.stop()
	}
}

func TestFrozenMemberStillStopsCleanly(t *testing.T) {
	r := newRig(t)
	app := inspect(r.run(r.bundle("v1", "trap 'echo clean > end; exit' TERM; "+chatty)).PID)
	r.awaitFile(logName, "tick")
	app.signalGroup(syscall.SIGSTOP)
	r.stop()
	equal(t, "its last act", r.read("end"), "clean")
}

func TestMemberGetsNothingOfDrovers(t *testing.T) {
	r := newRig(t)
	self, _ := os.Executable()
	agent := exec.Command(self)
	leaked, err := os.Create(filepath.Join(t.TempDir(), "leaked"))
	must(t, err)
	defer leaked.Close()
	agent.ExtraFiles = []*os.File{nil, nil, leaked}
	r.link = r.dialWith(agent, host.Claim{Cluster: "c1", Epoch: 1}, nil)
	app := r.run(r.bundle("v1", "env > env; echo ready; "+idle))
	r.awaitFile(logName, "ready")
	if env := r.read("env"); strings.Contains(env, "hunter2") || strings.Contains(env, "GOMAXPROCS") || !strings.Contains(env, "SELF=") {
		t.Errorf("its environment is\n%s", env)
	}
	for _, pid := range []int{app.PID, r.supervisor().PID} {
		equal(t, "its process group", inspect(pid).group, pid)
		equal(t, "a secret in its environment", slices.Contains(procList(pid, "environ"), "ETCD_PASSWORD=hunter2"), false)
		fds := fmt.Sprintf("/proc/%d/fd", pid)
		for _, fd := range names(t, fds) {
			equal(t, "an inherited file", disk.IsAt(leaked, filepath.Join(fds, fd)), false)
		}
	}
	must(t, filepath.Walk(r.app.dir, func(path string, info os.FileInfo, err error) error {
		if err == nil && info.Name() != "env" && info.Mode().Type() != os.ModeSymlink && info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s has mode %v", path, info.Mode())
		}
		return disk.UnlessMissing(err)
	}))
}

func TestOneKillIsNoCrashLoop(t *testing.T) {
	r := newRig(t)
	first := r.run(r.bundle("v1", idle))
	r.kill(inspect(first.PID).process)
	second := r.awaitThat("a new process", func(p model.Process) bool {
		if p.State != model.ProcessRunning && p.State != model.ProcessSwitching {
			t.Fatalf("the member is %+v", p)
		}
		return p.State == model.ProcessRunning
	})
	equal(t, "how it ended", second.Exit, "signal: killed")
}

func TestCrashLoopIsSteadyUntilARunLasts(t *testing.T) {
	r := newRig(t)
	r.launch(r.bundle("v1", "test -e mended && "+idle+"; seq 70; echo; echo bad setting >&2; sleep 0.05; exit 3"), model.Boot{})
	crashing := r.await(model.ProcessCrashing)
	equal(t, "how it ended", crashing.Exit, "exit status 3")
	lines := strings.Split(crashing.Log, "\n")
	equal(t, "its last words", fmt.Sprint(len(lines), " ", lines[0], " ", lines[len(lines)-1]), "60 12 bad setting")

	r.awaitThat("another crash", func(p model.Process) bool {
		equal(t, "its state", p.State, model.ProcessCrashing)
		return strings.Count(r.read(logName), "exit status 3") > crashLimit
	})
	must(t, os.WriteFile(r.app.path("mended"), nil, 0o600))
	steady := r.awaitThat("a steady run", func(p model.Process) bool { return p.State != model.ProcessCrashing })
	if steady.State != model.ProcessRunning || steady.Uptime < steadyAfter || steady.Exit+steady.Log != "" {
		t.Fatalf("the member is %+v", steady)
	}
}

func TestStartEndsACrashLoop(t *testing.T) {
	r := newRig(t)
	r.software = newArtifact(t, map[string]string{"run": "#!/bin/sh\n" + idle, "junk": "not a program"})
	must(t, r.Push(r.ctx, r.software))
	broken := r.bundle("v1", "")
	broken.Run.Command = []string{"software/app/junk"}
	r.launch(broken, model.Boot{})
	if exit := r.await(model.ProcessCrashing).Exit; !strings.Contains(exit, "exec format error") {
		t.Fatalf("it ended with %q", exit)
	}
	r.launch(r.bundle("v2", ""), model.Boot{})
	r.awaitThat("running", func(p model.Process) bool {
		if p.State == model.ProcessCrashing || p.Exit != "" {
			t.Fatalf("after a new start the member is %+v", p)
		}
		return p.State == model.ProcessRunning
	})
}

func TestMemberOutlivesItsSupervisor(t *testing.T) {
	r := newRig(t)
	first := r.run(r.bundle("v1", chatty))
	r.link = r.connect(0)
	r.kill(r.supervisor())
	size := r.app.logSize()
	r.until("more log", func() bool { return r.app.logSize() > size })
	r.untouched(first)
	equal(t, "supervised after a read", r.app.supervised(), false)

	r.link = r.connect(2)
	r.supervisor()
	r.untouched(first)
	r.kill(inspect(first.PID).process)
	second := r.await(model.ProcessRunning)

	r.kill(r.supervisor())
	r.kill(inspect(second.PID).process)
	equal(t, "with neither", r.look().State, model.ProcessDead)
	must(t, r.Start(r.ctx, "app", host.Start{}))
	third := inspect(r.await(model.ProcessRunning).PID)

	r.kill(r.supervisor())
	r.stop()
	equal(t, "alive when stopped", third.alive(), false)
}

func TestProcessThatWasNeverRecordedIsAdopted(t *testing.T) {
	r := newRig(t)
	first := r.run(r.bundle("v1", idle))
	r.kill(r.supervisor())
	last, err := r.app.status().read()
	must(t, err)
	last.Process = process{Boot: bootID()}
	must(t, r.app.status().write(last))
	r.until("the process to be recorded", func() bool {
		r.untouched(first)
		last, _ = r.app.status().read()
		return last.Process.PID == first.PID
	})
}

func TestAnotherProcessWithThePIDIsLeftAlone(t *testing.T) {
	r := newRig(t)
	bystander := exec.Command("sleep", "3600")
	bystander.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	must(t, bystander.Start())
	defer func() { _, _ = bystander.Process.Kill(), bystander.Wait() }()
	actual := inspect(bystander.Process.Pid).process
	for _, recorded := range []process{{actual.PID, actual.Ticks - 1, actual.Boot}, {actual.PID, actual.Ticks, "an earlier boot"}} {
		app := r.run(r.bundle("v1", idle))
		r.kill(r.supervisor())
		r.kill(inspect(app.PID).process)
		last, _ := r.app.status().read()
		last.Process = recorded
		must(t, r.app.status().write(last))
		equal(t, "its state", r.look().State, model.ProcessDead)
		r.stop()
	}
	equal(t, "the bystander lives", actual.alive(), true)
}

func TestSupervisorFinishesARestartAlone(t *testing.T) {
	r := newRig(t)
	slow := r.bundle("v1", stubborn)
	slow.Run.StopTimeout = 300 * time.Millisecond
	r.run(slow)
	r.awaitFile(logName, "ready")
	r.launch(r.bundle("v2", "cat config/conf > saw; "+idle), model.Boot{})
	must(t, r.agent.Process.Kill())
	r.link = r.connect(0)
	r.awaitFile("saw", "v2")
}

func TestKillsAtRandomInstantsNeverRunTwo(t *testing.T) {
	r := newRig(t)
	for round := range 40 {
		name := fmt.Sprint("v", round)
		bundle, doomed, over := r.bundle(name, `exec "$SELF" only-one`), r.link, make(chan struct{})
		go func() {
			defer close(over)
			if doomed.Stage(r.ctx, "app", bundle) == nil {
				_ = doomed.Start(r.ctx, "app", host.Start{Staged: name})
			}
		}()
		time.Sleep(rand.N(30 * time.Millisecond)) // The instant of the kill is the test's input.
		if round%3 != 0 {
			must(t, doomed.agent.Process.Kill())
		}
		if pid, held := r.app.supervisorPID(); held && round%3 != 1 {
			inspect(pid).signal(syscall.SIGKILL)
		}
		<-over
		r.link = r.connect(int64(round + 2))
		settled := r.awaitThat("rest", func(p model.Process) bool { return p.State != model.ProcessSwitching })
		if settled.State == model.ProcessRunning {
			equal(t, "the files in use", r.read("config/conf"), settled.Restart)
		}
	}
	r.run(r.bundle("last", idle))
	equal(t, "two ran at once", exists(r.app.path("overlap")), false)
	r.stop()
	r.until("no process to be left", func() bool { return len(r.machine().processes()) == 0 })
}

func TestSupervisorStartsFromADeletedProgram(t *testing.T) {
	// Not in parallel: a fork while the copy is open for writing would make it busy.
	r := newRigIn(t, t.TempDir())
	self, _ := os.Executable()
	program, err := os.ReadFile(self)
	must(t, err)
	path := filepath.Join(t.TempDir(), "drover")
	must(t, os.WriteFile(path, program, 0o700))
	r.link = r.dialWith(exec.Command(path), host.Claim{Cluster: "c1", Epoch: 1}, nil)
	must(t, os.Remove(path))
	r.run(r.bundle("v1", idle))
}

func TestDeletedFolderEndsSupervisorAndMember(t *testing.T) {
	r := newRig(t)
	app, supervisor := inspect(r.run(r.bundle("v1", idle)).PID), r.supervisor()
	must(t, removeTree(r.machine().dir))
	r.awaitEnd(supervisor)
	r.awaitEnd(app.process)
	equal(t, "the folder came back", exists(r.machine().dir), false)
}

func TestMovedFolderEndsOnlyTheSupervisor(t *testing.T) {
	r := newRig(t)
	app, supervisor := r.run(r.bundle("v1", idle)), r.supervisor()
	dir := r.machine().dir
	must(t, os.Rename(dir, dir+" moved"))
	r.awaitEnd(supervisor)
	must(t, os.Rename(dir+" moved", dir))
	r.untouched(app)
}

func TestSupervisorIsSmall(t *testing.T) {
	r := newRig(t)
	r.run(r.bundle("v1", idle))
	rollup, err := os.ReadFile(fmt.Sprintf("/proc/%d/smaps_rollup", r.supervisor().PID))
	must(t, err)
	private := 0
	for line := range strings.Lines(string(rollup)) {
		if strings.HasPrefix(line, "Private_") {
			size, _ := strconv.Atoi(strings.Fields(line)[1])
			private += size
		}
	}
	if private == 0 || private > 25_000 {
		t.Fatalf("the supervisor has %d kB of private memory", private)
	}
}
