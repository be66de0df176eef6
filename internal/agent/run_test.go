package agent

import (
	"context"
	"errors"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/host"
	"github.com/drover/drover/internal/model"
)

func TestCheckKeepsABadBundleFromTheMember(t *testing.T) {
	r := newRig(t)
	checked := func(name string) host.Bundle {
		bundle := r.bundle(name, idle)
		bundle.Run.Check = shell(`grep -q good config/conf && grep -q good live/tls/key || { echo "line 1: $(cat config/conf) is no keyword" >&2; exit 1; }`)
		return bundle
	}
	first := r.run(checked("good"))
	refused(t, r.Stage(r.ctx, "app", checked("bad")), api.CodeFailed, "line 1: bad is no keyword")
	r.untouched(first)
	equal(t, "staged", r.look().Staged, "good")
}

func TestACommandEndsAtItsLimit(t *testing.T) {
	command := exec.Command("sh", "-c", "sleep 3600; true")
	command.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	_, err := runWithin(context.Background(), 50*time.Millisecond, command)
	equal(t, "cut short", errors.Is(err, errCutShort), true)
}

func TestPathComesFirst(t *testing.T) {
	r := newRig(t)
	bundle := r.bundle("v1", "cd /; run 'echo found $PATH'; "+idle)
	bundle.Run.Path, bundle.Run.Env["PATH"] = []string{"software/app"}, "/usr/bin:/bin"
	r.run(bundle)
	r.awaitFile(logName, "found "+r.app.path("software/app")+":/usr/bin:/bin")
}

func TestRootNeedsRoot(t *testing.T) {
	r := newRig(t)
	bundle := r.bundle("v1", idle)
	bundle.Run.Root = true
	if err := r.Stage(r.ctx, "app", bundle); os.Geteuid() == 0 {
		must(t, err)
	} else {
		refused(t, err, api.CodeFailed, "must run as root")
	}
}

func TestALocalMachineHasNoRebootAndNoLogin(t *testing.T) {
	r := newRig(t)
	refused(t, r.Reboot(r.ctx, 1), api.CodeInvalid, "does not reboot")
	refused(t, r.Authorize(r.ctx, nil), api.CodeInvalid, "no login")
	traits, err := r.Traits(r.ctx)
	must(t, err)
	equal(t, "traits", traits, model.Traits{})
}

func TestChildrenOfAParentEndOnlyWithTheMachine(t *testing.T) {
	r := newRig(t)
	bundle := r.bundle("v1", "test -e child || { sleep 3600 & echo $! > child; }; "+idle)
	bundle.Run.Parent = true
	first := r.run(bundle)
	r.until("its child", func() bool { return r.read("child") != "" })
	pid, err := strconv.Atoi(r.read("child"))
	must(t, err)
	child := inspect(pid).process

	must(t, r.Start(r.ctx, "app", host.Start{}))
	second := r.awaitThat("a restart", func(p model.Process) bool { return p.PID != 0 && p.PID != first.PID })
	r.kill(inspect(second.PID).process)
	third := r.awaitThat("a start after the crash", func(p model.Process) bool { return p.PID != 0 && p.PID != second.PID })
	r.kill(r.supervisor())
	r.kill(inspect(third.PID).process)
	r.run(bundle)
	r.stop()
	equal(t, "the child lives", child.alive(), true)
	must(t, r.Wipe(r.ctx, nil))
	equal(t, "the child lives", child.alive(), false)
}

func TestCleanupRunsAfterAStopAndSurvivesKills(t *testing.T) {
	r := newRig(t)
	bundle := r.bundle("v1", idle)
	bundle.Run.Cleanup = [][]string{shell("echo one >> cleaned; exit 3"), shell("echo waits; until test -e go; do sleep 0.02; done; echo two >> cleaned")}
	r.run(bundle)
	r.run(bundle)
	equal(t, "cleanups in a restart", r.read("cleaned"), "")

	must(t, r.Stop(r.ctx, "app"))
	r.awaitFile(logName, "waits")
	r.kill(r.supervisor())
	r.until("another supervisor to begin again", func() bool {
		equal(t, "its state", r.look().State, model.ProcessSwitching)
		return strings.Count(r.read(logName), "waits") == 2
	})
	must(t, os.WriteFile(r.app.path("go"), nil, 0o600))
	r.await(model.ProcessStopped)
	r.stop()
	equal(t, "cleanups", r.read("cleaned"), "one\none\ntwo")
	r.awaitFile(logName, "cleanup command 1 failed: exit status 3")
}

func TestWipeCleansUpInReverse(t *testing.T) {
	r := newRig(t)
	trace := filepath.Join(t.TempDir(), "trace")
	for _, name := range []string{"b", "c", "a", "b", "only-staged"} {
		bundle := r.bundle("v1", idle)
		bundle.Run.Env["TRACE"], bundle.Run.Cleanup = trace, [][]string{shell("printf " + name + ` >> "$TRACE"; false`)}
		must(t, r.Stage(r.ctx, name, bundle))
		if name != "only-staged" {
			must(t, r.Start(r.ctx, name, host.Start{Staged: "v1"}))
		}
	}
	must(t, r.Wipe(r.ctx, nil))
	order, err := os.ReadFile(trace)
	must(t, err)
	equal(t, "order", string(order), "acb")
}

func TestOwnsTakesOnlyWhatIsVacant(t *testing.T) {
	r := newRig(t)
	base := resolve(t.TempDir())
	taken, deep, link, target := filepath.Join(base, "taken"), filepath.Join(base, "cni/net.d"), filepath.Join(base, "link"), filepath.Join(base, "target")
	must(t, errors.Join(os.MkdirAll(filepath.Join(taken, "theirs"), 0o700), os.Mkdir(target, 0o700), os.Symlink(target, link)))
	bundle := r.bundle("v1", idle)
	for path, code := range map[string]api.Code{taken: api.CodeFailed, "/opt": api.CodeInvalid, "relative/x": api.CodeInvalid, deep + "/..": api.CodeInvalid} {
		bundle.Run.Owns = []string{deep, path}
		refused(t, r.Stage(r.ctx, "app", bundle), code, path)
	}
	empty := filepath.Join(base, "empty")
	must(t, os.Mkdir(empty, 0o700))
	bundle.Run.Owns = []string{deep, link, empty}
	r.run(bundle)
	must(t, os.Mkdir(filepath.Join(empty, "ours"), 0o700))
	must(t, errors.Join(os.MkdirAll(filepath.Join(deep, "ours"), 0o700), os.Symlink(taken, filepath.Join(link, "ours"))))
	must(t, r.Stage(r.ctx, "other", bundle))
	must(t, r.Wipe(r.ctx, nil))
	equal(t, "what is left", strings.Join(names(t, base), " "), "empty link taken target")
	equal(t, "in the folder that was there", len(names(t, empty)), 0)
	equal(t, "behind the link", len(names(t, target)), 0)
	equal(t, "theirs", len(names(t, taken)), 1)
}

func freeAddress(t *testing.T) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer listener.Close()
	return listener.Addr().String()
}

func TestMembersShareLoopbackAndNotAPort(t *testing.T) {
	r := newRig(t)
	listener := func(address string) host.Bundle {
		bundle := r.bundle("v1", "")
		bundle.Run.Command, bundle.Run.Listen = []string{model.Self, "listen", address}, []string{address}
		return bundle
	}
	address := freeAddress(t)
	must(t, r.Stage(r.ctx, "rival", listener(address)))
	r.run(listener(address))
	r.awaitFile(logName, "listening: <nil>")
	refused(t, r.Start(r.ctx, "rival", host.Start{Staged: "v1"}), api.CodeFailed, address, "app, on the same machine")
	must(t, r.Stage(r.ctx, "rival", listener(freeAddress(t))))
	must(t, r.Start(r.ctx, "rival", host.Start{Staged: "v1"}))
	r.awaitFile("../rival/log", "listening: <nil>")
}

func TestReloadChecksLivePortsAndRemovesTheOldFiles(t *testing.T) {
	r := newRig(t)
	bundle := r.bundle("v1", "trap 'echo reloaded $(cat live/tls/key)' USR2; echo ready; while :; do sleep 0.02; done")
	bundle.Run.ReloadSignal = "USR2"
	first := r.run(bundle)
	r.awaitFile(logName, "ready")
	watched := resolve(r.app.path("live/tls/key"))

	bundle.Digests.Whole, bundle.Live["tls/key"], bundle.Run.LiveListen = "v2", []byte("v2"), []string{freeAddress(t)}
	must(t, r.Stage(r.ctx, "app", bundle))
	squatter, err := net.Listen("tcp", bundle.Run.LiveListen[0])
	must(t, err)
	refused(t, r.Stage(r.ctx, "app", bundle), api.CodeFailed, "in use")
	refused(t, r.Reload(r.ctx, "app", "v2"), api.CodeFailed, "in use")
	squatter.Close()
	r.until("the port to be free", func() bool { return r.Reload(r.ctx, "app", "v2") == nil })
	r.awaitFile(logName, "reloaded v2")
	equal(t, "the old file is there", exists(watched), false)
	r.untouched(first)

	// From now on the port counts as the member's own.
	squatter, err = net.Listen("tcp", bundle.Run.LiveListen[0])
	must(t, err)
	defer squatter.Close()
	must(t, r.Stage(r.ctx, "app", bundle))
}
