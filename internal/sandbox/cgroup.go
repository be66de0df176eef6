package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/drover/drover/internal/disk"
)

const (
	cgroupMount = "/sys/fs/cgroup"
	// leafName holds a host's first process and its commands in the unified hierarchy, where a
	// cgroup that hands controllers down can hold none. systemd uses the same name.
	leafName = "init.scope"
)

// A cgroup is a host's own in one hierarchy.
type cgroup struct {
	// Dir is on this computer, and Mount is where the hierarchy is mounted, here as on the host.
	Dir   string `json:"dir"`
	Mount string `json:"mount"`
	// Controllers is empty for the unified hierarchy.
	Controllers string `json:"controllers,omitempty"`
}

func (c cgroup) unified() bool { return c.Controllers == "" }

// planCgroups places a cgroup of this name in each mounted hierarchy, given the text of
// /proc/self/cgroup and the folder of the mounts.
func planCgroups(membership, mounts, name string) []cgroup {
	var groups []cgroup
	for line := range strings.Lines(membership) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if len(fields) != 3 {
			continue
		}
		group := cgroup{Controllers: fields[1], Mount: filepath.Join(mounts, strings.TrimPrefix(fields[1], "name="))}
		hybrid := group.unified() && !exists(filepath.Join(mounts, "cgroup.controllers"))
		if hybrid {
			group.Mount = filepath.Join(mounts, "unified")
		}
		if !exists(filepath.Join(group.Mount, "cgroup.procs")) {
			continue
		}
		parent := filepath.Join(group.Mount, fields[2])
		if !exists(parent) || !strings.HasPrefix(parent+"/", group.Mount+"/") {
			parent = group.Mount // A container may see only a part of the hierarchy.
		}
		if group.unified() && !hybrid {
			parent = delegatingAncestor(parent, group.Mount)
		}
		group.Dir = filepath.Join(parent, name)
		groups = append(groups, group)
	}
	return groups
}

// delegatingAncestor returns the nearest cgroup that hands down all that a kubelet needs, or else
// the top. With cgroup v2 one that holds processes, as the caller's does, hands down nothing.
func delegatingAncestor(dir, top string) string {
	for dir != top && len(withheld(dir, top)) > 0 {
		dir = filepath.Dir(dir)
	}
	return dir
}

// withheld lists the controllers that a kubelet needs and the top has, which dir does not hand down.
func withheld(dir, top string) []string {
	available, given := words(top, "cgroup.controllers"), words(dir, "cgroup.subtree_control")
	return slices.DeleteFunc([]string{"cpu", "cpuset", "memory", "pids"}, func(controller string) bool {
		return !slices.Contains(available, controller) || slices.Contains(given, controller)
	})
}

func words(dir, name string) []string {
	text, _ := os.ReadFile(filepath.Join(dir, name)) // A missing file lists nothing.
	return strings.Fields(string(text))
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func (c cgroup) create() error {
	parent := filepath.Dir(c.Dir)
	if c.unified() {
		if missing := withheld(parent, c.Mount); len(missing) > 0 && filepath.Base(c.Mount) != "unified" {
			// The top of a container may refuse. A host then lacks them, which only a kubelet minds.
			_ = os.WriteFile(filepath.Join(parent, "cgroup.subtree_control"), []byte("+"+strings.Join(missing, " +")), 0o644)
		}
		return os.MkdirAll(filepath.Join(c.Dir, leafName), 0o755)
	}
	if err := os.MkdirAll(c.Dir, 0o755); err != nil {
		return err
	}
	if !slices.Contains(strings.Split(c.Controllers, ","), "cpuset") {
		return nil
	}
	// A new cpuset is empty, and takes no process.
	for _, name := range []string{"cpuset.cpus", "cpuset.mems"} {
		if err := os.WriteFile(filepath.Join(c.Dir, name), []byte(strings.Join(words(parent, name), "")), 0o644); err != nil {
			return err
		}
	}
	return nil
}

// join moves the calling thread, which is about to exec, into the cgroup or one of its children.
func (c cgroup) join(child string) error {
	// Moving one thread is much faster than moving a process, and cgroup v1 allows it.
	path := filepath.Join(c.Dir, "tasks")
	if c.unified() {
		path = filepath.Join(c.Dir, child, "cgroup.procs")
	}
	return os.WriteFile(path, []byte("0"), 0o644)
}

// removeRecordedCgroups waits for the processes in a host's cgroups, which are dying, and removes those.
func removeRecordedCgroups(ctx context.Context, dir string) error {
	var groups []cgroup
	if err := readJSON(filepath.Join(dir, cgroupsFile), &groups); err != nil {
		return disk.UnlessMissing(err)
	}
	return removeCgroups(ctx, groups)
}

func removeCgroups(ctx context.Context, groups []cgroup) error {
	for _, group := range groups {
		err := poll(ctx, func() (bool, error) {
			err := removeCgroupTree(group.Dir)
			if errors.Is(err, syscall.EBUSY) {
				return false, nil
			}
			return true, err
		})
		if err != nil {
			return fmt.Errorf("cannot remove the cgroup %s: %w", group.Dir, err)
		}
	}
	return nil
}

func removeCgroupTree(top string) error {
	var dirs []string
	err := filepath.WalkDir(top, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			dirs = append(dirs, path)
		}
		return disk.UnlessMissing(err)
	})
	for _, dir := range slices.Backward(dirs) {
		if err == nil {
			err = disk.UnlessMissing(syscall.Rmdir(dir))
		}
	}
	return err
}
