package launch

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// podSlice holds the pods under systemd's cgroup driver.
const podSlice = "kubepods.slice"

// mountsBelow returns the mount points inside the folders, from a mountinfo file, the latest first.
func mountsBelow(mountinfo string, folders []string) []string {
	unescape := strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`)
	var points []string
	for line := range strings.Lines(mountinfo) {
		fields := strings.Fields(line)
		if len(fields) < 5 {
			continue
		}
		point := unescape.Replace(fields[4])
		if slices.ContainsFunc(folders, func(folder string) bool { return strings.HasPrefix(point, folder+"/") }) {
			points = append(points, point)
		}
	}
	slices.Reverse(points)
	return points
}

// unmountBelow goes round again, since one mount can hide another.
func unmountBelow(folders ...string) error {
	for i, folder := range folders {
		if resolved, err := filepath.EvalSymlinks(folder); err == nil {
			folders[i] = resolved
		}
	}
	var failure error
	for range 10 {
		mountinfo, err := os.ReadFile("/proc/self/mountinfo")
		points := mountsBelow(string(mountinfo), folders)
		if len(points) == 0 {
			return err
		}
		for _, point := range points {
			failure = fmt.Errorf("%s stays mounted", point)
			if err := syscall.Unmount(point, syscall.MNT_DETACH); err != nil {
				failure = fmt.Errorf("unmounting %s: %w", point, err)
			}
		}
	}
	return failure
}

// podCgroups returns those of the kubelet in every hierarchy, each before its parent.
func podCgroups() []string {
	var all []string
	for _, pattern := range []string{"kubepods", podSlice, "*/kubepods", "*/" + podSlice} {
		tops, _ := filepath.Glob("/sys/fs/cgroup/" + pattern) // The patterns are sound.
		for _, top := range tops {
			// In the unified hierarchy, one that is nested is another kubelet's.
			if _, err := os.Stat("/sys/fs/cgroup/cgroup.controllers"); err == nil && filepath.Dir(top) != "/sys/fs/cgroup" {
				continue
			}
			_ = filepath.WalkDir(top, func(path string, entry fs.DirEntry, err error) error {
				if err == nil && entry.IsDir() {
					all = append(all, path)
				}
				return nil // One that has just gone needs nothing.
			})
		}
	}
	slices.Reverse(all)
	return all
}

func podProcesses() []process {
	var all []process
	for _, cgroup := range podCgroups() {
		listing, _ := os.ReadFile(filepath.Join(cgroup, "cgroup.procs")) // It may have just gone.
		for word := range strings.FieldsSeq(string(listing)) {
			if pid, _ := strconv.Atoi(word); pid > 0 {
				all = append(all, process(pid))
			}
		}
	}
	slices.Sort(all)
	return slices.Compact(all)
}

func removePodCgroups(ctx context.Context) error {
	if slices.ContainsFunc(podCgroups(), func(cgroup string) bool { return filepath.Base(cgroup) == podSlice }) {
		// systemd would keep the units. While it shuts down it refuses, and drops them by itself.
		ctx, cancel := context.WithTimeout(ctx, killLimit)
		defer cancel()
		_ = exec.CommandContext(ctx, "systemctl", "stop", podSlice).Run()
	}
	var failure error
	within(ctx, killLimit, func() bool {
		failure = nil
		for _, cgroup := range podCgroups() {
			if err := syscall.Rmdir(cgroup); err != nil && !errors.Is(err, os.ErrNotExist) && failure == nil {
				failure = fmt.Errorf("removing the cgroup %s: %w", cgroup, err)
			}
		}
		return failure == nil
	})
	return failure
}
