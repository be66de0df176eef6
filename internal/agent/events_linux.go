package agent

import (
	"errors"

	"golang.org/x/sys/unix"
)

// awaitExit returns when a process that is not a child has ended.
func (p process) awaitExit() {
	if fd, err := unix.PidfdOpen(p.PID, 0); err == nil {
		defer unix.Close(fd)
		for p.alive() {
			if _, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, -1); !errors.Is(err, unix.EINTR) {
				break
			}
		}
	}
	p.pollExit()
}

// notifyChanges calls changed at first, and then whenever a file in the member's folder is
// written or removed, or the folder moves. It returns if the kernel will not tell.
func (m member) notifyChanges(changed func()) {
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC)
	if err != nil {
		return
	}
	defer unix.Close(fd)
	events := make([]byte, 4096)
	for {
		// A watch for one event spares the kernel a report of every line that is logged.
		const inFolder = unix.IN_ONESHOT | unix.IN_MODIFY | unix.IN_DELETE | unix.IN_MOVED_FROM | unix.IN_MOVE_SELF
		if _, err := unix.InotifyAddWatch(fd, m.dir, inFolder); err != nil {
			return
		}
		if _, err := unix.InotifyAddWatch(fd, m.machine().dir, unix.IN_MOVE_SELF); err != nil {
			return
		}
		changed()
		if _, err := unix.Read(fd, events); err != nil && !errors.Is(err, unix.EINTR) {
			return
		}
	}
}
