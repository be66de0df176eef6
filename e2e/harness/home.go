//go:build e2e

package harness

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/testenv"
)

// exitPatience is how long processes get to go once their work is over.
const exitPatience = 30 * time.Second

// A Home is one test's own Drover. When the test ends it destroys every cluster, and fails the
// test if a process or a machine is left. Only the test's own goroutine may use it.
type Home struct {
	T testing.TB
	// Root holds the test's files, and is where commands run. Dir, inside it, is DROVER_HOME.
	Root, Dir string
	// Patience bounds each command.
	Patience time.Duration
	// Providers go into each manifest.
	Providers map[string]api.Provider
	// CheckHosts, if set, is RequireNoStrays for the user's own hosts and a cloud's. It is given the nodes on them.
	CheckHosts func([]api.NodeStatus)
	// Dial, if set, connects a client that has to be inside the machines' private network.
	Dial func(ctx context.Context, address string) (net.Conn, error)

	variables []string
	user      *syscall.Credential
	commands  []*Command
	mounts    []string
	servers   int
}

// New returns an empty home that shares the user's cache of software.
func New(t testing.TB) *Home {
	t.Helper()
	testenv.Need(t, runtime.GOOS == "linux", "local machines need Linux")
	root, err := os.MkdirTemp("", "drover-e2e-")
	Must(t, err)
	root, err = filepath.EvalSymlinks(root)
	Must(t, err)
	h := &Home{T: t, Root: root, Dir: filepath.Join(root, "home"), Patience: Patience}
	h.variables = slices.DeleteFunc(os.Environ(), func(entry string) bool {
		return strings.HasPrefix(entry, "DROVER_") && !strings.HasPrefix(entry, "DROVER_CACHE=")
	})
	h.Setenv("DROVER_HOME", h.Dir)
	h.Setenv("DROVER_SOURCES", string(api.SourceRegistry))
	t.Cleanup(h.close)
	return h
}

// Setenv sets a variable for the commands that follow.
func (h *Home) Setenv(name, value string) { h.variables = append(h.variables, name+"="+value) }

// Path returns a path below Root.
func (h *Home) Path(names ...string) string { return filepath.Join(h.Root, filepath.Join(names...)) }

// Write makes a file below Root, which can also be run, and returns its path.
func (h *Home) Write(name string, content []byte) string {
	h.T.Helper()
	path := h.Path(name)
	Must(h.T, os.MkdirAll(filepath.Dir(path), 0o755))
	Must(h.T, os.WriteFile(path, content, 0o755))
	return path
}

// Read returns a file's content.
func (h *Home) Read(path string) []byte {
	h.T.Helper()
	content, err := os.ReadFile(path)
	Must(h.T, err)
	return content
}

// OwnCache gives the commands that follow an empty cache.
func (h *Home) OwnCache() { h.Setenv("DROVER_CACHE", h.Path("cache")) }

// HideSSH keeps the user's SSH settings, keys and agent from the commands that follow. They still
// share the cache, but must not be the first to fetch: a build needs the user's own home.
func (h *Home) HideSSH() {
	h.T.Helper()
	cache, err := os.UserCacheDir()
	Must(h.T, err)
	h.Setenv("XDG_CACHE_HOME", cache)
	h.Setenv("HOME", h.Root)
	h.Setenv("SSH_AUTH_SOCK", "")
}

// DropRoot makes the commands that follow run as an ordinary user, with an empty cache.
func (h *Home) DropRoot() {
	h.T.Helper()
	h.OwnCache()
	if os.Geteuid() != 0 {
		return
	}
	id := 61000
	for ; ; id++ {
		if _, err := user.LookupId(strconv.Itoa(id)); err != nil {
			break
		}
	}
	h.user = &syscall.Credential{Uid: uint32(id), Gid: uint32(id)}
	h.Setenv("HOME", h.Root)
	Must(h.T, filepath.WalkDir(h.Root, func(path string, _ fs.DirEntry, err error) error {
		return errors.Join(err, os.Lchown(path, id, id))
	}))
}

// SmallDisk mounts a file system of its own at a path below Root.
func (h *Home) SmallDisk(path string, mebibytes int) {
	h.T.Helper()
	Must(h.T, os.MkdirAll(path, 0o700))
	output, err := exec.Command("mount", "-t", "tmpfs", "-o", fmt.Sprintf("size=%dm,mode=700", mebibytes), "tmpfs", path).CombinedOutput()
	testenv.Need(h.T, err == nil, "a small disk needs the right to mount: "+string(output))
	h.mounts = append(h.mounts, path)
}

// Fill takes all the room that is left on a SmallDisk, until free is called.
func (h *Home) Fill(disk string) (free func()) {
	h.T.Helper()
	if !slices.Contains(h.mounts, disk) {
		h.T.Fatalf("%s is not a small disk", disk)
	}
	file, err := os.Create(filepath.Join(disk, "ballast"))
	Must(h.T, err)
	defer file.Close()
	for block := make([]byte, 1<<20); err == nil; {
		_, err = file.Write(block)
	}
	if !errors.Is(err, syscall.ENOSPC) {
		h.T.Fatal(err)
	}
	free = func() { _ = os.Remove(file.Name()) }
	h.T.Cleanup(free)
	return free
}

// Machines returns the folder of each machine that exists.
func (h *Home) Machines() []string {
	entries, _ := os.ReadDir(filepath.Join(h.Dir, "machines"))
	var folders []string
	for _, entry := range entries {
		if entry.IsDir() {
			folders = append(folders, filepath.Join(h.Dir, "machines", entry.Name()))
		}
	}
	return folders
}

// Clusters returns the status of every cluster.
func (h *Home) Clusters() []api.Status {
	h.T.Helper()
	return JSON[struct{ Clusters []api.Status }](h, "status").Clusters
}

// RequireEmpty fails unless no cluster, machine or process is left.
func (h *Home) RequireEmpty() {
	h.T.Helper()
	for _, cluster := range h.Clusters() {
		h.T.Fatalf("the cluster %s is still there, and is %s", cluster.Name, cluster.State)
	}
	h.RequireNoStrays()
}

// RequireNoStrays fails unless each machine is a node's, and each process is a running member
// or its supervisor.
func (h *Home) RequireNoStrays() {
	h.T.Helper()
	var folders []string
	var hosted []api.NodeStatus
	members := map[int]bool{}
	for _, cluster := range h.Clusters() {
		for _, node := range cluster.Nodes {
			if node.Host != "" || node.CloudID != "" {
				hosted = append(hosted, node)
				continue
			}
			folders = append(folders, node.Folder)
			for _, member := range node.Members {
				members[member.PID] = true
			}
		}
	}
	if h.CheckHosts != nil {
		h.CheckHosts(hosted)
	}
	if slices.Sort(folders); !slices.Equal(folders, h.Machines()) {
		h.T.Fatalf("the nodes have the machines %v, but there are %v", folders, h.Machines())
	}
	Must(h.T, poll(exitPatience, func() error {
		processes := h.Processes()
		for _, stray := range processes {
			supervises := func(p Process) bool { return members[p.PID] && p.Parent == stray.PID }
			if !members[stray.PID] && !h.serving(stray) && !slices.ContainsFunc(processes, supervises) {
				return fmt.Errorf("process %d is left over: %v", stray.PID, stray.Args)
			}
		}
		return nil
	}))
}

func (h *Home) close() {
	defer h.sweep()
	for _, command := range h.commands {
		command.Kill()
	}
	h.Direct()
	if h.T.Failed() {
		h.dump()
	}
	if len(h.commands) == 0 {
		return
	}
	for _, cluster := range h.Clusters() {
		h.Try("destroy", cluster.Name, "--yes").Exits(0)
	}
	h.RequireEmpty()
}

// dump logs what explains a failure.
func (h *Home) dump() {
	h.Try("events", "--lines", "60")
	var all struct{ Clusters []api.Status }
	_ = h.quietly("status", "-o", "json").decode(&all) // A home that cannot answer has no more to show.
	for _, cluster := range all.Clusters {
		h.Try("status", cluster.Name)
		h.Try("why", cluster.Name)
		for _, node := range cluster.Nodes {
			h.Try("logs", cluster.Name, node.Name, "--lines", "12")
		}
	}
}

// sweep removes whatever Drover did not.
func (h *Home) sweep() {
	err := h.KillAll()
	for _, path := range h.mounts {
		err = errors.Join(err, exec.Command("umount", path).Run())
	}
	_ = filepath.WalkDir(h.Root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = os.Chmod(path, 0o700) // RemoveAll reports what this could not mend.
		}
		return nil
	})
	if err := errors.Join(err, os.RemoveAll(h.Root)); err != nil {
		h.T.Errorf("cleaning up: %v", err)
	}
}
