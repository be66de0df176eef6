package sandbox

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	// outside is where this computer's root is while a host's is built.
	outside = "/.outside"
	// standIns holds the files that are mounted over the kernel's.
	standIns = "/dev/.sandbox"

	inert = unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOEXEC
)

// A builder makes mounts and files, and does nothing after its first error.
type builder struct{ err error }

func (b *builder) do(what string, step func() error) {
	if b.err != nil {
		return
	}
	if err := step(); err != nil {
		b.err = fmt.Errorf("cannot %s: %w", what, err)
	}
}

func (b *builder) mkdir(path string) {
	b.do("make "+path, func() error { return os.MkdirAll(path, 0o755) })
}

func (b *builder) write(path, content string) {
	b.mkdir(filepath.Dir(path))
	b.do("write "+path, func() error { return os.WriteFile(path, []byte(content), 0o644) })
}

func (b *builder) link(path, target string) {
	b.do("make "+path, func() error { return os.Symlink(target, path) })
}

func (b *builder) mount(kind, path string, flags uintptr, options string) {
	b.mkdir(path)
	b.do("mount "+kind+" at "+path, func() error { return unix.Mount(kind, path, kind, flags, options) })
}

func (b *builder) bind(from, path string) {
	b.do("mount "+path, func() error { return unix.Mount(from, path, "", unix.MS_BIND, "") })
}

func (b *builder) change(path string, flags uintptr) {
	b.do("change the mount "+path, func() error { return unix.Mount("", path, "", flags, "") })
}

func (b *builder) readOnly(path string) {
	b.change(path, unix.MS_BIND|unix.MS_REMOUNT|unix.MS_RDONLY)
}

// buildRoot runs in the host's folder and new mount namespace. It moves into the overlay before
// it writes anything, so that no link in the root can lead a write out to this computer.
func buildRoot(spec Spec, groups []cgroup) error {
	var b builder
	b.change("/", unix.MS_REC|unix.MS_PRIVATE)
	var dir string
	b.do("find the host's folder", func() (err error) { dir, err = unix.Getwd(); return err })
	shares, hidden := realPaths(spec.Share), realPaths(spec.Hide)
	b.overlay(cmp.Or(spec.Root, "/"))

	b.mkdir(DiskPath)
	b.bind(filepath.Join(outside, dir, diskDir), DiskPath)
	b.mount("tmpfs", "/run", unix.MS_NOSUID|unix.MS_NODEV, "mode=755")
	b.mount("tmpfs", "/tmp", unix.MS_NOSUID|unix.MS_NODEV, "mode=1777")
	b.hide(hidden)
	b.devices()
	b.proc()
	b.sys(groups)
	for at, share := range spec.Share {
		b.mkdir(share)
		b.bind(filepath.Join(outside, shares[at]), share)
		b.readOnly(share)
	}
	b.do("leave this computer's root", func() error { return unix.Unmount(outside, unix.MNT_DETACH) })
	_ = os.Remove(outside) // An empty folder does no harm.
	b.change("/", unix.MS_REC|unix.MS_SHARED)
	if spec.Systemd {
		b.write("/run/host/container-manager", containerName+"\n")
		b.do("disable this computer's services", disarmUnits)
	}
	return b.err
}

// realPaths follows links while those still lead where they do on this computer.
func realPaths(paths []string) (followed []string) {
	for _, path := range paths {
		target, _ := filepath.EvalSymlinks(path) // One that is missing fails where it is used.
		followed = append(followed, cmp.Or(target, path))
	}
	return followed
}

// overlay makes the root. Its options hold no path of the user's, which might have a comma.
func (b *builder) overlay(lower string) {
	var descriptor int
	b.do("open "+lower, func() (err error) {
		descriptor, err = unix.Open(lower, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
		return err
	})
	// With an index, the kernel would refuse a layer that the last boot has yet to let go of.
	b.mount("overlay", rootDir, 0, fmt.Sprintf("lowerdir=/proc/self/fd/%d,upperdir=%s,workdir=%s,index=off", descriptor, layerDir, workDir))
	b.mkdir(rootDir + outside)
	b.do("change the root", func() error { return unix.PivotRoot(rootDir, rootDir+outside) })
	b.do("enter the root", func() error { return os.Chdir("/") })
}

// hide covers folders that come from the root. What is at the same path on the host's disk is its own.
func (b *builder) hide(paths []string) {
	for _, path := range paths {
		if entries, _ := os.ReadDir(path); len(entries) > 0 && !strings.HasPrefix(path+"/", DiskPath+"/") && !isHome(path) {
			b.mount("tmpfs", path, inert|unix.MS_RDONLY, "mode=755")
		}
	}
}

func isHome(path string) bool {
	return strings.HasPrefix(path+"/", "/root/") || strings.HasPrefix(path+"/", "/home/")
}

func (b *builder) devices() {
	b.mount("tmpfs", "/dev", unix.MS_NOSUID, "mode=755")
	b.mkdir("/dev/net")
	for name, number := range map[string][2]uint32{
		"null": {1, 3}, "zero": {1, 5}, "full": {1, 7}, "random": {1, 8}, "urandom": {1, 9}, "tty": {5, 0}, "net/tun": {10, 200},
	} {
		path := "/dev/" + name
		b.do("make "+path, func() error { return unix.Mknod(path, unix.S_IFCHR, int(unix.Mkdev(number[0], number[1]))) })
		b.do("open up "+path, func() error { return os.Chmod(path, 0o666) })
	}
	b.mount("devpts", "/dev/pts", unix.MS_NOSUID|unix.MS_NOEXEC, "newinstance,ptmxmode=666,mode=620,gid=5")
	b.mount("tmpfs", "/dev/shm", unix.MS_NOSUID|unix.MS_NODEV, "mode=1777")
	for name, target := range map[string]string{
		"ptmx": "pts/ptmx", "kmsg": "null", "fd": "/proc/self/fd",
		"stdin": "fd/0", "stdout": "fd/1", "stderr": "fd/2",
	} {
		b.link("/dev/"+name, target)
	}
}

// proc leaves only the network's settings writable, since the others are this computer's.
// Those that a kubelet insists on are plain files with the values that it wants.
func (b *builder) proc() {
	b.mount("proc", "/proc", inert, "")
	b.bind("/proc/sys", "/proc/sys")
	b.bind("/proc/sys/net", "/proc/sys/net")
	b.readOnly("/proc/sys")
	id := randomID()
	for name, value := range map[string]string{
		"sys/kernel/random/boot_id":     fmt.Sprintf("%x-%x-%x-%x-%x", id[:4], id[4:6], id[6:8], id[8:10], id[10:]),
		"sys/vm/overcommit_memory":      "1",
		"sys/vm/panic_on_oom":           "0",
		"sys/kernel/panic":              "10",
		"sys/kernel/panic_on_oops":      "1",
		"sys/kernel/keys/root_maxkeys":  "1000000",
		"sys/kernel/keys/root_maxbytes": "25000000",
		"sysrq-trigger":                 "",
	} {
		if path := "/proc/" + name; exists(path) {
			b.write(filepath.Join(standIns, name), value+"\n")
			b.bind(filepath.Join(standIns, name), path)
		}
	}
}

func (b *builder) sys(groups []cgroup) {
	b.mount("sysfs", "/sys", inert|unix.MS_RDONLY, "")
	if len(groups) != 1 || groups[0].Mount != cgroupMount {
		b.mount("tmpfs", cgroupMount, inert, "mode=755")
	}
	for _, group := range groups {
		switch {
		case group.unified():
			b.mount("cgroup2", group.Mount, inert, "")
		case strings.HasPrefix(group.Controllers, "name="):
			b.mount("cgroup", group.Mount, inert, "none,"+group.Controllers)
		default:
			b.mount("cgroup", group.Mount, inert, group.Controllers)
		}
		if names := strings.Split(group.Controllers, ","); len(names) > 1 {
			for _, name := range names {
				b.link(filepath.Join(cgroupMount, name), filepath.Base(group.Mount))
			}
		}
	}
}
