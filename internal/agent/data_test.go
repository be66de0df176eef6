package agent

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/host"
	"github.com/drover/drover/internal/model"
)

func TestMemberWithoutItsDataIsNeverStarted(t *testing.T) {
	r := newRig(t)
	first := r.runWithData(r.bundle("v1", "echo started >> starts; "+withData))
	volume, away := r.app.path("volumes/data"), filepath.Join(t.TempDir(), "away")
	must(t, os.Rename(volume, away))
	equal(t, "has data", r.look().HasData, false)
	must(t, r.Stage(r.ctx, "app", r.bundle("v2", withData)))
	refused(t, r.Start(r.ctx, "app", host.Start{Staged: "v2"}), api.CodeFailed, volume, "Replace the node")
	r.untouched(first)

	supervisor := r.supervisor()
	r.kill(inspect(first.PID).process)
	r.awaitEnd(supervisor)
	must(t, r.Start(r.ctx, "app", host.Start{Staged: "v2"}))
	equal(t, "its state", r.look().State, model.ProcessLost)
	equal(t, "its starts", r.read("starts"), "started")

	must(t, os.Rename(away, volume))
	equal(t, "with its data back", r.look().State, model.ProcessDead)
	must(t, r.Start(r.ctx, "app", host.Start{}))
	r.await(model.ProcessRunning)
}

func TestSupervisorNoticesDataByItself(t *testing.T) {
	r := newRig(t)
	r.launch(r.bundle("v1", "sleep 0.1; "+withData), model.Boot{})
	r.until("the mark", func() bool { return exists(r.app.hadData(desired{})) })
}

func TestNeedsDataOnAMachineThatForgot(t *testing.T) {
	r := newRig(t)
	must(t, r.Stage(r.ctx, "app", r.bundle("v1", withData)))
	boot := model.Boot{Init: [][]string{shell("echo blank > volumes/data/db")}}
	must(t, r.Start(r.ctx, "app", host.Start{Staged: "v1", Boot: boot, NeedsData: true}))
	equal(t, "its state", r.look().State, model.ProcessLost)
	equal(t, "supervised", r.app.supervised(), false)

	must(t, os.WriteFile(r.app.path("volumes/data/db"), []byte("found"), 0o600))
	equal(t, "with its data back", r.look().State, model.ProcessStopped)
	must(t, r.Start(r.ctx, "app", host.Start{NeedsData: true}))
	r.await(model.ProcessRunning)
}

func TestInitStartsOverWhenCutShort(t *testing.T) {
	r := newRig(t)
	boot := model.Boot{Init: [][]string{
		shell("echo one >> volumes/data/db"),
		shell("echo $$ > init; test -e go || " + idle + "; echo two >> volumes/data/db"),
	}}
	r.launch(r.bundle("v1", idle), boot)
	r.until("the second command", func() bool { return r.read("init") != "" })
	equal(t, "meanwhile", r.look(), model.Process{State: model.ProcessSwitching, Staged: "v1", Restart: "v1", Live: "v1", BundleVersion: "v1"})

	last, _ := r.app.status().read()
	r.kill(r.supervisor())
	must(t, os.WriteFile(r.app.path("go"), nil, 0o600))
	equal(t, "has data", r.await(model.ProcessRunning).HasData, true)
	equal(t, "the abandoned command lives", last.Process.alive(), false)
	equal(t, "the data", r.read("volumes/data/db"), "one\ntwo")

	r.launch(r.bundle("v2", idle), boot)
	r.await(model.ProcessRunning)
	equal(t, "the data after a restart", r.read("volumes/data/db"), "one\ntwo")
}

func TestFailedInitIsACrashLoopAndLeavesNoData(t *testing.T) {
	r := newRig(t)
	r.launch(r.bundle("v1", idle), model.Boot{Init: [][]string{shell("echo half > volumes/data/db; echo bad snapshot; exit 1")}})
	crashing := r.await(model.ProcessCrashing)
	if crashing.HasData || crashing.Log != "bad snapshot" || !strings.Contains(crashing.Exit, "exit status 1") {
		t.Fatalf("the member is %+v", crashing)
	}
	equal(t, "has data without Init", r.run(r.bundle("v2", idle)).HasData, false)
}

func TestInitLeavesDataThatItFinds(t *testing.T) {
	r := newRig(t)
	must(t, r.Stage(r.ctx, "app", r.bundle("v1", idle)))
	must(t, os.WriteFile(r.app.path("volumes/data/db"), []byte("found"), 0o600))
	r.launch(r.bundle("v1", idle), model.Boot{Init: [][]string{shell("echo blank > volumes/data/db")}})
	r.await(model.ProcessRunning)
	equal(t, "the data", r.read("volumes/data/db"), "found")
}

func TestSetAsideKeepsTheNewestData(t *testing.T) {
	for name, external := range map[string]bool{"in the machine": false, "on a volume": true} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			base, volume := r.app.dir, api.Volume{}
			if external {
				volume.Path = t.TempDir()
				base = filepath.Join(volume.Path, "drover-m1", "app")
			}
			aside := func() (content string) {
				paths, _ := filepath.Glob(filepath.Join(base, asideDir, "*", "data", "db"))
				for _, path := range paths {
					data, _ := os.ReadFile(path)
					content += string(data)
				}
				return content
			}
			for generation, name := range []string{"first", "second"} {
				bundle := r.bundle(name, "cat config/conf >> volumes/data/db; "+idle)
				bundle.Run.Volumes["data"] = volume
				r.runWithData(bundle)
				if generation > 0 {
					must(t, r.SetAside(r.ctx, "app", generation)) // A repeat does nothing.
				}
				refused(t, r.SetAside(r.ctx, "app", generation+1), api.CodeUnavailable, "stopped")
				r.stop()
				must(t, r.SetAside(r.ctx, "app", generation+1))
				equal(t, "afterwards", r.look(), model.Process{State: model.ProcessAbsent, Staged: name})
				equal(t, "set aside", aside(), name)
			}
			must(t, r.SetAside(r.ctx, "app", 3))
			equal(t, "set aside after a restore that made nothing", aside(), "second")
		})
	}
}

func TestVolumePathMustBeThere(t *testing.T) {
	r := newRig(t)
	disk := filepath.Join(t.TempDir(), "disk")
	bundle := r.bundle("v1", withData)
	bundle.Run.Volumes["data"] = api.Volume{Path: disk}
	refused(t, r.Stage(r.ctx, "app", bundle), api.CodeFailed, disk, "Mount")
	must(t, os.Mkdir(disk, 0o755))
	must(t, os.WriteFile(filepath.Join(disk, "theirs"), nil, 0o600))
	first := r.runWithData(bundle)
	equal(t, "data on the volume", exists(filepath.Join(disk, "drover-m1/app/volumes/data/db")), true)

	must(t, os.Rename(disk, disk+".unmounted"))
	refused(t, r.Start(r.ctx, "app", host.Start{}), api.CodeFailed, disk)
	r.untouched(first)
	r.kill(inspect(first.PID).process)
	r.await(model.ProcessLost)

	// An empty mount point is no better.
	must(t, os.Mkdir(disk, 0o755))
	r.launch(bundle, model.Boot{})
	equal(t, "its state", r.look().State, model.ProcessLost)
	must(t, os.Remove(disk))

	must(t, os.Rename(disk+".unmounted", disk))
	r.run(bundle)
	must(t, r.Wipe(r.ctx, nil))
	equal(t, "left on the volume", strings.Join(names(t, disk), " "), "theirs")
}

func TestPrepareRunsOnceForEachTimeThatItIsSent(t *testing.T) {
	r := newRig(t)
	boot := model.Boot{
		Init:    [][]string{shell("echo init >> volumes/data/db")},
		Prepare: [][]string{shell("echo one >> volumes/data/db"), shell("echo $$ > waiting; test -e go || " + idle + "; echo two >> volumes/data/db")},
	}
	r.launch(r.bundle("v1", idle), boot)
	r.until("the second command", func() bool { return r.read("waiting") != "" })
	equal(t, "meanwhile", r.look().State, model.ProcessSwitching)
	r.kill(r.supervisor())
	must(t, os.WriteFile(r.app.path("go"), nil, 0o600))
	first := r.await(model.ProcessRunning)
	equal(t, "after it was cut short", r.read("volumes/data/db"), "init\none\none\ntwo")

	r.kill(inspect(first.PID).process)
	r.await(model.ProcessRunning)
	r.stop()
	must(t, r.Start(r.ctx, "app", host.Start{}))
	r.await(model.ProcessRunning)
	equal(t, "after a crash and a start as it is", r.read("volumes/data/db"), "init\none\none\ntwo")

	r.launch(r.bundle("v1", idle), boot)
	r.await(model.ProcessRunning)
	equal(t, "once it is sent again", r.read("volumes/data/db"), "init\none\none\ntwo\none\ntwo")
}

func TestFailedPrepareIsACrashLoopAndKeepsTheData(t *testing.T) {
	r := newRig(t)
	r.runWithData(r.bundle("v1", withData))
	r.launch(r.bundle("v2", idle), model.Boot{Prepare: [][]string{shell("echo bad volume; exit 1")}})
	crashing := r.await(model.ProcessCrashing)
	if crashing.Log != "bad volume" || !strings.Contains(crashing.Exit, "prepares its start, failed: exit status 1") {
		t.Fatalf("the member is %+v", crashing)
	}
	equal(t, "the data", r.read("volumes/data/db"), "precious")
}

func TestInitRunsAgainIfItsSeedsCouldNotBeWritten(t *testing.T) {
	r := newRig(t)
	r.launch(r.bundle("v1", idle), model.Boot{
		// The first run leaves a file where a seed needs a folder, which fails as a full disk would.
		Init:  [][]string{shell("echo restored > volumes/data/dump; test -e tried || touch tried volumes/data/conf")},
		Seeds: map[string][]byte{"data/db": []byte("mark"), "data/conf/id": nil},
	})
	r.await(model.ProcessRunning)
	equal(t, "the data", r.read("volumes/data/dump"), "restored")
}

func TestSetAsideThatWasCutShortKeepsEveryVolume(t *testing.T) {
	r := newRig(t)
	bundle := r.bundle("v1", "echo early > volumes/archive/db; "+withData)
	bundle.Run.Volumes["archive"] = api.Volume{}
	r.runWithData(bundle)
	r.stop()
	_, err := newAside(r.app.dir, 10)
	must(t, err)
	// This is as far as the first call got.
	begun, err := newAside(r.app.dir, 1)
	must(t, err)
	must(t, os.Rename(r.app.path("volumes/archive"), filepath.Join(begun, "archive")))

	must(t, r.SetAside(r.ctx, "app", 1))
	kept, err := filepath.Glob(r.app.path(asideDir, "1-*", "*", "db"))
	must(t, err)
	equal(t, "volumes set aside", len(kept), 2)
	equal(t, "folders that hold them", len(names(t, r.app.path(asideDir))), 2)
}
