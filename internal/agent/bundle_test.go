package agent

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/disk"
	"github.com/drover/drover/internal/host"
	"github.com/drover/drover/internal/model"
)

func TestReloadSwitchesOnlyLiveFiles(t *testing.T) {
	r := newRig(t)
	year := func(n int) time.Time { return time.Date(2030+n, 1, 1, 0, 0, 0, 0, time.UTC) }
	bundle := func(n int, ca string) host.Bundle {
		b := r.bundle(fmt.Sprint("v", n), "trap 'cat live/tls/key > reloaded' HUP; "+chatty)
		b.Run.ReloadSignal, b.Renew, b.Expire = "HUP", year(n), year(n+1)
		b.Files["ca"] = []byte("-----BEGIN CERTIFICATE-----" + ca)
		return b
	}
	first := r.run(bundle(1, "a"))
	r.awaitFile(logName, "tick")
	must(t, r.Stage(r.ctx, "app", bundle(2, "a")))
	equal(t, "renewal once staged", r.look().Renew, year(1))
	refused(t, r.Reload(r.ctx, "app", "v1"), api.CodeUnavailable)
	must(t, r.Reload(r.ctx, "app", "v2"))
	r.awaitFile("reloaded", "v2")
	r.untouched(first)
	now := r.look()
	equal(t, "live, config", now.Live+r.read("config/conf"), "v2v1")
	equal(t, "renewal", now.Renew, year(2))
	equal(t, "expiry", now.Expire, year(3))

	r.kill(inspect(first.PID).process)
	r.await(model.ProcessRunning)
	equal(t, "files after a crash", r.read("live/tls/key")+r.read("config/conf"), "v2v1")

	must(t, r.Stage(r.ctx, "app", bundle(3, "b")))
	must(t, r.Reload(r.ctx, "app", "v3"))
	equal(t, "renewal while a certificate awaits a restart", r.look().Renew, year(1))
}

func TestPortInUse(t *testing.T) {
	r := newRig(t)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer listener.Close()
	taken := listener.Addr().String()
	first := r.run(r.bundle("v1", idle))
	next := r.bundle("v2", idle)
	next.Run.Listen = []string{taken}
	refused(t, r.Stage(r.ctx, "app", next), api.CodeFailed, taken, "in use")
	equal(t, "staged", r.look().Staged, "v1")

	// Another test's child may hold the socket until it has exec'd.
	listener.Close()
	r.until("the port", func() bool { return r.Stage(r.ctx, "app", next) == nil })
	listener, err = net.Listen("tcp", taken)
	must(t, err)
	refused(t, r.Start(r.ctx, "app", host.Start{Staged: "v2"}), api.CodeFailed, taken, "in use")
	r.untouched(first)

	listener.Close()
	r.until("the port", func() bool { return r.Start(r.ctx, "app", host.Start{Staged: "v2"}) == nil })
	r.await(model.ProcessRunning)
	listener, err = net.Listen("tcp", taken) // As the member would.
	must(t, err)
	defer listener.Close()
	r.run(next)
}

func TestBadBundlesAreRefused(t *testing.T) {
	r := newRig(t)
	first := r.run(r.bundle("v1", idle))
	for _, bad := range []struct {
		spoil func(*host.Bundle)
		code  api.Code
	}{
		{func(b *host.Bundle) { b.Files["../../x"] = nil }, api.CodeInvalid},
		{func(b *host.Bundle) { b.Run.DataPath = "." }, api.CodeInvalid},
		{func(b *host.Bundle) { b.Run.Command = nil }, api.CodeInvalid},
		{func(b *host.Bundle) { b.Run.ReloadSignal = "NUDGE" }, api.CodeInvalid},
		{func(b *host.Bundle) { b.Run.Volumes["logs"] = api.Volume{Path: "relative"} }, api.CodeInvalid},
		{func(b *host.Bundle) { b.Software["app"] = "short" }, api.CodeInvalid},
		{func(b *host.Bundle) { b.Software["app"] = strings.Repeat("0", 64) }, api.CodeUnavailable},
		{func(b *host.Bundle) { b.Run.Command = []string{"software/app/missing"} }, api.CodeFailed},
		{func(b *host.Bundle) { b.Run.Volumes["data"] = api.Volume{Path: t.TempDir()} }, api.CodeFailed},
	} {
		bundle := r.bundle("v2", idle)
		bad.spoil(&bundle)
		refused(t, r.Stage(r.ctx, "app", bundle), bad.code)
	}
	refused(t, r.Stage(r.ctx, "../app", r.bundle("v2", idle)), api.CodeInvalid)
	r.untouched(first)
	equal(t, "staged", r.look().Staged, "v1")
	equal(t, "folders of its bundle and its boot", len(names(t, r.app.path(bundlesDir))), 2)
}

func TestPush(t *testing.T) {
	for name, shared := range map[string]*host.SharedDisk{"streamed": nil, "linked": {}} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.link = r.dial(host.Claim{Cluster: "c1", Epoch: 1}, shared)
			dir := newArtifact(t, map[string]string{"lib/big": strings.Repeat("x", 9<<20), "run": "#!/bin/sh\n" + idle}).Dir
			must(t, errors.Join(os.Symlink("lib/big", filepath.Join(dir, "link")), os.WriteFile(filepath.Join(dir, "plain"), nil, 0o444)))
			r.software = digested(t, dir)

			wrong := host.Artifact{Digest: strings.Repeat("a", 64), Dir: dir}
			refused(t, r.Push(r.ctx, wrong), api.CodeFailed, "damaged")
			refused(t, r.Push(r.ctx, host.Artifact{Digest: wrong.Digest, Dir: dir + "-wiped"}), api.CodeUnavailable, "-wiped")
			r.until("nothing to be left of those", func() bool { return len(names(t, r.machine().path(artifactsDir))) == 2 })

			must(t, r.Push(r.ctx, r.software))
			landed := r.machine().artifact(r.software.Digest)
			original, err := os.Open(filepath.Join(dir, "lib/big"))
			must(t, err)
			defer original.Close()
			equal(t, "hard link", disk.IsAt(original, filepath.Join(landed, "lib/big")), shared != nil)

			must(t, os.RemoveAll(dir))
			must(t, r.Push(r.ctx, r.software))
			equal(t, "digest", digested(t, landed).Digest, r.software.Digest)
			r.run(r.bundle("v1", ""))
		})
	}
}

func TestLinkRefusesACacheThatChanged(t *testing.T) {
	artifact := newArtifact(t, map[string]string{"a": "a", "b": "b"})
	stamp, err := host.TreeStamp(artifact.Dir)
	must(t, errors.Join(err, os.Remove(filepath.Join(artifact.Dir, "b"))))
	owner := agent{machine{dir: t.TempDir()}, host.Claim{Cluster: "c1", Epoch: 1}}
	refused(t, owner.Link(t.Context(), artifact, stamp), api.CodeUnavailable, "changed")
	equal(t, "artifacts", len(names(t, owner.path(artifactsDir))), 0)
}

func TestOnlyWhatIsUnusedIsPruned(t *testing.T) {
	r := newRig(t)
	version := func(name string) host.Bundle {
		r.software = newArtifact(t, map[string]string{"run": "#!/bin/sh\n" + idle, "version": name})
		must(t, r.Push(r.ctx, r.software))
		return r.bundle(name, "")
	}
	must(t, r.Stage(r.ctx, "other", r.bundle("other", idle)))
	others := r.software.Digest
	must(t, os.Mkdir(r.machine().artifact(incomingPrefix+"abandoned"), 0o700))
	r.run(version("v1"))
	inUse := version("v2")
	r.run(inUse)
	must(t, r.Stage(r.ctx, "app", version("v3")))
	staged := version("v4")
	pushed := version("v5").Software["app"]
	must(t, r.Stage(r.ctx, "app", staged))

	want := []string{others, inUse.Software["app"], staged.Software["app"], pushed, pushed + heldSuffix}
	slices.Sort(want)
	equal(t, "artifacts", fmt.Sprint(names(t, r.machine().path(artifactsDir))), fmt.Sprint(want))
	equal(t, "folders in use, of its boot and staged", len(names(t, r.app.path(bundlesDir))), 3)
}

func TestReloadThatWasCutShortPassesForNeitherBundle(t *testing.T) {
	r := newRig(t)
	first := r.run(r.bundle("v1", idle))
	must(t, r.Stage(r.ctx, "app", r.bundle("v2", idle)))
	// The files are switched and the process is told, and the agent dies before it records that.
	seen, err := r.machine().sight(r.app)
	must(t, err)
	staged, err := r.app.staged()
	must(t, err)
	must(t, r.app.switchLive(seen, staged))
	equal(t, "its live digest", r.look().Live, "")

	must(t, r.Stage(r.ctx, "app", r.bundle("v1", idle)))
	must(t, r.Reload(r.ctx, "app", "v1"))
	equal(t, "its live digest and file", r.look().Live+r.read("live/tls/key"), "v1v1")
	r.untouched(first)
}
