package agent

import (
	"os"
	"runtime"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// ticksNow is the start time that the kernel would give a process that began now.
func ticksNow() uint64 {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &now)
	return uint64(time.Duration(now.Nano()) / (10 * time.Millisecond))
}

func allowLowPorts(child *syscall.SysProcAttr) {
	child.AmbientCaps = []uintptr{unix.CAP_NET_BIND_SERVICE}
}

func dieWithParent(child *syscall.SysProcAttr) { child.Pdeathsig = syscall.SIGKILL }

// detach takes a mount away with all that is mounted inside it.
func detach(point string) error {
	// Otherwise a bind mount would pass the unmounts on to the place that it was made from.
	if err := unix.Mount("", point, "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return err
	}
	return unix.Unmount(point, unix.MNT_DETACH|unix.UMOUNT_NOFOLLOW)
}

// asUser runs do with that user's rights to files, on a thread that ends with it.
func asUser(user account, do func() error) error {
	result := make(chan error)
	go func() {
		runtime.LockOSThread()
		if unix.Gettid() == os.Getpid() {
			// The first thread cannot end, and speaks for the process in /proc.
			defer runtime.UnlockOSThread()
			result <- asUser(user, do)
			return
		}
		_, _, _ = unix.RawSyscall(unix.SYS_SETGROUPS, 0, 0, 0)
		_ = unix.Setfsgid(user.GID)
		_ = unix.Setfsuid(user.UID)
		result <- do()
	}()
	return <-result
}

// copyLabel gives a file the SELinux label of the one that it replaces.
func copyLabel(to, from *os.File) {
	const name = "security.selinux"
	label := make([]byte, 1024)
	if size, err := unix.Fgetxattr(int(from.Fd()), name, label); err == nil {
		_ = unix.Fsetxattr(int(to.Fd()), name, label[:size], 0)
	}
}

func restartKernel() error {
	unix.Sync()
	return unix.Reboot(unix.LINUX_REBOOT_CMD_RESTART)
}
