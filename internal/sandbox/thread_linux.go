package sandbox

import (
	"fmt"
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

func namespacePath(pid int, kind string) string { return fmt.Sprintf("/proc/%d/ns/%s", pid, kind) }

// onOwnThread runs work on a thread that ends with it, so that it may change its namespaces.
func onOwnThread(work func() error) error {
	done := make(chan error)
	go func() {
		runtime.LockOSThread()
		if unix.Gettid() != unix.Getpid() {
			done <- work()
			return
		}
		// The main thread never ends, and is what /proc/self shows. Holding it gets another.
		defer runtime.UnlockOSThread()
		done <- onOwnThread(work)
	}()
	return <-done
}

func inNamespace(namespace *os.File, kind int, work func() error) error {
	return onOwnThread(func() error {
		if err := unix.Setns(int(namespace.Fd()), kind); err != nil {
			return fmt.Errorf("cannot enter %s: %w", namespace.Name(), err)
		}
		return work()
	})
}

// Privileged reports whether this process may make hosts.
func Privileged() bool {
	var sets [2]unix.CapUserData
	const needed = 1<<unix.CAP_SYS_ADMIN | 1<<unix.CAP_NET_ADMIN | 1<<unix.CAP_MKNOD
	err := unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0])
	return os.Geteuid() == 0 && err == nil && sets[0].Effective&needed == needed
}

// dropCapabilities keeps what this thread goes on to run from the clock, the kernel's modules
// and the hardware, which a host shares with this computer.
func dropCapabilities() error {
	for _, capability := range []uintptr{unix.CAP_SYS_TIME, unix.CAP_SYS_MODULE, unix.CAP_SYS_RAWIO} {
		if err := unix.Prctl(unix.PR_CAPBSET_DROP, capability, 0, 0, 0); err != nil {
			return fmt.Errorf("cannot drop a capability: %w", err)
		}
	}
	return nil
}
