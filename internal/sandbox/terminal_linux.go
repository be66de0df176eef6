package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// OpenTerminal returns both sides of a new terminal of the host's. The far one is for a Command.
func (h *Host) OpenTerminal(ctx context.Context) (near, far *os.File, err error) {
	processes, err := h.Processes(ctx)
	if err != nil {
		return nil, nil, err
	}
	terminals := fmt.Sprintf("/proc/%d/root/dev/pts/", processes.Init)
	descriptor, err := unix.Open(terminals+"ptmx", unix.O_RDWR|unix.O_NOCTTY|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, nil, err
	}
	near = os.NewFile(uintptr(descriptor), "terminal")
	number, err := unix.IoctlGetUint32(descriptor, unix.TIOCGPTN)
	if err = errors.Join(err, unix.IoctlSetPointerInt(descriptor, unix.TIOCSPTLCK, 0)); err == nil {
		far, err = os.OpenFile(fmt.Sprint(terminals, number), os.O_RDWR|unix.O_NOCTTY, 0)
	}
	if err != nil {
		near.Close()
		return nil, nil, err
	}
	return near, far, nil
}
