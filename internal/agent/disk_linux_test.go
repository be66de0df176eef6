package agent

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/disk"
	"github.com/drover/drover/internal/host"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/testenv"
)

func smallDisk(t *testing.T, flags uintptr) string {
	t.Helper()
	t.Parallel()
	dir := t.TempDir()
	err := syscall.Mount("tmpfs", dir, "tmpfs", flags, "size=2m")
	testenv.Need(t, err == nil, "mounting a tmpfs needs root")
	t.Cleanup(func() { must(t, syscall.Unmount(dir, syscall.MNT_DETACH)) })
	return dir
}

func fill(t *testing.T, dir string) {
	t.Helper()
	file, err := os.CreateTemp(dir, "ballast")
	must(t, err)
	defer file.Close()
	if _, err := file.Write(make([]byte, 4<<20)); !disk.Full(err) {
		t.Fatalf("filling the disk: %v", err)
	}
}

func TestFullDisk(t *testing.T) {
	small := smallDisk(t, 0)
	r := newRigIn(t, small)
	first := r.runWithData(r.bundle("v1", "test -s volumes/data/db || echo precious > volumes/data/db; while :; do seq 2000; sleep 0.02; done"))
	must(t, r.Stage(r.ctx, "app", r.bundle("v2", idle)))
	fill(t, small)

	// It can still be taken over, and refuses whatever would stop the member in vain.
	r.link = r.connect(2)
	full := []string{small, "no space left", "Free some space"}
	refused(t, r.Push(r.ctx, newArtifact(t, map[string]string{"big": strings.Repeat("x", 9<<20)})), api.CodeFailed, full...)
	refused(t, r.Stage(r.ctx, "app", r.bundle("v3", idle)), api.CodeFailed, full...)
	refused(t, r.Start(r.ctx, "app", host.Start{Staged: "v2"}), api.CodeFailed, full...)
	r.untouched(first)
	equal(t, "staged", r.look().Staged, "v2")

	r.kill(inspect(first.PID).process)
	if now := r.await(model.ProcessRunning); !strings.Contains(now.Exit, "no space left") || !strings.HasSuffix(now.Log, "no space left on device") {
		t.Errorf("its exit, %q, and the end of its last words, %q, must both mention the disk", now.Exit, now.Log)
	}
	r.kill(r.supervisor())
	r.stop()
	equal(t, "its data", r.read("volumes/data/db"), "precious")
	must(t, r.Wipe(r.ctx, nil))
}

func TestNoexecDisk(t *testing.T) {
	small := smallDisk(t, syscall.MS_NOEXEC)
	r := newRigIn(t, small)
	refused(t, r.Stage(r.ctx, "app", r.bundle("v1", idle)), api.CodeFailed, small, "noexec", "DROVER_HOME")
}

func TestLinkCopiesAcrossDisks(t *testing.T) {
	r := newRigIn(t, smallDisk(t, 0))
	artifact := newArtifact(t, map[string]string{"bin/tool": "content"})
	must(t, r.dial(host.Claim{Cluster: "c1", Epoch: 1}, &host.SharedDisk{}).Push(r.ctx, artifact))
	equal(t, "digest", digested(t, r.machine().artifact(artifact.Digest)).Digest, artifact.Digest)
}

func TestNothingIsDeletedThroughAMount(t *testing.T) {
	theirs := smallDisk(t, 0)
	r := newRigIn(t, t.TempDir())
	must(t, os.WriteFile(theirs+"/db", nil, 0o600))
	r.run(r.bundle("v1", idle))
	point := r.app.path("volumes/data/mounted")
	must(t, os.Mkdir(point, 0o700))
	must(t, syscall.Mount(theirs, point, "", syscall.MS_BIND, ""))
	refused(t, removeTree(r.app.path("volumes")), api.CodeFailed, point, "Unmount")
	must(t, r.Wipe(r.ctx, nil))
	equal(t, "the machine is there", exists(r.machine().dir), false)
	equal(t, "what was mounted is there", exists(theirs+"/db"), true)
}

func TestReloadedMemberComesBackOnAFullDisk(t *testing.T) {
	small := smallDisk(t, 0)
	r := newRigIn(t, small)
	first := r.run(r.bundle("v1", idle))
	must(t, r.Stage(r.ctx, "app", r.bundle("v2", idle)))
	must(t, r.Reload(r.ctx, "app", "v2"))
	fill(t, small)
	r.kill(inspect(first.PID).process)
	next := r.awaitThat("a start or a crash loop", func(p model.Process) bool { return p.State != model.ProcessSwitching })
	if next.State != model.ProcessRunning {
		t.Fatalf("the member is %+v", next)
	}
	equal(t, "its files", r.read("config/conf")+r.read("live/tls/key"), "v1v2")
}

// mountImage mounts the file system in a file, which then holds what a power cut would leave.
func mountImage(t *testing.T, image string) string {
	t.Helper()
	dir := t.TempDir()
	err := runTool("mount", "-o", "loop", image, dir)
	testenv.Need(t, err == nil, fmt.Sprint("mounting an image needs root and a loop device: ", err))
	t.Cleanup(func() { must(t, syscall.Unmount(dir, syscall.MNT_DETACH)) })
	return dir
}

func TestWhatInitMadeSurvivesAPowerCut(t *testing.T) {
	t.Parallel()
	image := filepath.Join(t.TempDir(), "image")
	err := runTool("mke2fs", "-q", "-t", "ext4", image, "8M")
	testenv.Need(t, err == nil, fmt.Sprint("making an image needs mke2fs: ", err))
	volume := api.Volume{Path: mountImage(t, image)}
	r := newRigIn(t, t.TempDir())
	bundle := r.bundle("v1", idle)
	bundle.Run.Volumes["data"] = volume
	r.launch(bundle, model.Boot{
		Init:  [][]string{shell("cd volumes/data; mkdir deep; echo restored > deep/dump; mkfifo pipe; ln -s nowhere link")},
		Seeds: map[string][]byte{"data/db": []byte("mark")},
	})
	equal(t, "has data", r.await(model.ProcessRunning).HasData, true)

	written, err := os.ReadFile(image)
	must(t, err)
	must(t, os.WriteFile(image+".cut", written, 0o600))
	dump, err := os.ReadFile(filepath.Join(mountImage(t, image+".cut"), "drover-m1/app/volumes/data/deep/dump"))
	must(t, err)
	equal(t, "the data", string(dump), "restored\n")
}
