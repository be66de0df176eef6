package artifact

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/testenv"
)

// childDir makes a test act as the child process of itself, in the folder that it names.
const childDir = "ARTIFACT_TEST_CHILD"

func child(t *testing.T, dir string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), childDir+"="+dir)
	return cmd
}

// hangingGo fakes a go command that never ends, and returns a way to wait for its process id.
func hangingGo(t *testing.T, body string) (started func() string) {
	file := t.TempDir() + "/pid"
	fakeGo(t, strings.ReplaceAll(body, "PIDFILE", file))
	return func() string {
		var pid []byte
		waitUntil(t, "go has started", func() bool {
			pid, _ = os.ReadFile(file)
			return strings.HasSuffix(string(pid), "\n")
		})
		return strings.TrimSpace(string(pid))
	}
}

func waitForExit(t *testing.T, pid string) {
	waitUntil(t, "process "+pid+" has ended", func() bool {
		status, err := os.ReadFile("/proc/" + pid + "/stat")
		return err != nil || strings.Contains(string(status), ") Z ")
	})
}

func TestKilledFetchLeavesOnlyWhatTheNextOneSweeps(t *testing.T) {
	if dir := os.Getenv(childDir); dir != "" {
		_, err := New(dir, "registry", Options{}).Fetch(t.Context(), tool(), ref("1.2.3", nil), here, "", nil)
		t.Fatalf("the fetch ended: %v", err)
	}
	// The next fetch sweeps whether it wants the same software or other.
	for _, version := range []string{"1.2.3", "1.2.4"} {
		started := hangingGo(t, "echo $$ >PIDFILE; exec sleep 600")
		path, cache := write(t, t.TempDir()+"/tool", script("tool", version)), newCache(t)
		victim := child(t, cache.store.dir)
		must(t, victim.Start())
		pid := started()
		must(t, victim.Process.Kill())
		_ = victim.Wait()
		waitForExit(t, pid)

		if litter, _ := os.ReadDir(cache.store.path(tmpDir)); len(litter) != 1 {
			t.Fatalf("the killed fetch left %v", litter)
		}
		wantEmpty(t, cache, softwareDir, indexDir)
		fetch(t, cache, tool(), ref(version, fromPath(path)), "")
	}
}

func TestCanceledFetchEndsGoAndItsChildren(t *testing.T) {
	started := hangingGo(t, "sleep 600 & echo $! >PIDFILE; wait")
	cache := newCache(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	ended := make(chan error, 1)
	go func() {
		_, err := cache.Fetch(ctx, tool(), ref("1.2.3", fromRegistry()), here, "", nil)
		ended <- err
	}()
	pid := started()
	cancel()
	if err := <-ended; !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want the context's error", err)
	}
	waitForExit(t, pid)
	wantEmpty(t, cache, tmpDir)
}

func TestFullDiskAndNoexec(t *testing.T) {
	dir := os.Getenv(childDir)
	if dir == "" {
		// The child's mounts are its own, and go when it does.
		cmd := child(t, t.TempDir())
		cmd.SysProcAttr = &syscall.SysProcAttr{
			Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS,
			UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
			GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
		}
		output, err := cmd.CombinedOutput()
		testenv.Need(t, cmd.ProcessState != nil && !strings.Contains(string(output), "cannot mount"), "needs user namespaces, to mount a small disk")
		if err != nil {
			t.Fatalf("%v\n%s", err, output)
		}
		return
	}
	if err := syscall.Mount("tmpfs", dir, "tmpfs", syscall.MS_NOEXEC, "size=256k"); err != nil {
		t.Fatalf("cannot mount: %v", err)
	}
	site, cache := newSite(t), New(dir, "", Options{})
	large := script("tool", "1.2.3") + strings.Repeat("#", 1<<20)
	for _, source := range []*api.Source{
		site.put("/program", []byte(large)),
		site.put("/archive", tarGz(t, packed{name: "tool", content: large})),
		fromPath(write(t, t.TempDir()+"/tool", large)),
	} {
		_ = refuse(t, cache, ref("1.2.3", source), "", api.CodeFailed, dir+" is full", "Free some space")
	}
	_ = refuse(t, cache, ref("1.2.3", site.put("/small", []byte(script("tool", "1.2.3")))), "", api.CodeFailed, "noexec")
}
