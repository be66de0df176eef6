//go:build e2e

package lab

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// A loop is a block device on a sparse file that has no name. The kernel frees both once the
// device is closed and unmounted, so a test that is killed leaves neither.
type loop struct {
	number        int
	device, image *os.File
}

func (l *loop) Close() error { return errors.Join(l.device.Close(), l.image.Close()) }

func newLoop(dir string, gib int) (*loop, error) {
	image, err := os.CreateTemp(dir, "disk-")
	if err != nil {
		return nil, err
	}
	l := &loop{image: image}
	if err = errors.Join(os.Remove(image.Name()), image.Truncate(int64(gib)<<30)); err == nil {
		// Another process may take the free device first.
		for err = unix.EBUSY; errors.Is(err, unix.EBUSY); {
			err = l.takeDevice(dir)
		}
	}
	if err != nil {
		return nil, errors.Join(err, image.Close())
	}
	return l, nil
}

func (l *loop) takeDevice(dir string) error {
	const major = 7
	control, err := os.Open("/dev/loop-control")
	if err != nil {
		return err
	}
	defer control.Close()
	if l.number, err = unix.IoctlRetInt(int(control.Fd()), unix.LOOP_CTL_GET_FREE); err != nil {
		return err
	}
	path := fmt.Sprint("/dev/loop", l.number)
	if _, err := os.Stat(path); err != nil {
		path = filepath.Join(dir, filepath.Base(path))
		if err := unix.Mknod(path, unix.S_IFBLK|0o600, int(unix.Mkdev(major, uint32(l.number)))); err != nil {
			return err
		}
		defer os.Remove(path)
	}
	if l.device, err = os.OpenFile(path, os.O_RDWR, 0); err != nil {
		return err
	}
	err = unix.IoctlLoopConfigure(int(l.device.Fd()), &unix.LoopConfig{Fd: uint32(l.image.Fd()), Info: unix.LoopInfo64{Flags: unix.LO_FLAGS_AUTOCLEAR}})
	if err != nil {
		l.device.Close()
	}
	return err
}

// CreateDisk implements backing.Backing.
func (m *Metal) CreateDisk(id string, gib int) error {
	return m.change("", func() error {
		device, err := newLoop(m.lab.dir, gib)
		if err != nil {
			return err
		}
		if err := m.book.CreateDisk(id, gib); err != nil {
			return errors.Join(err, device.Close())
		}
		m.loops[id] = device
		return nil
	})
}

// Attach implements backing.Backing.
func (m *Metal) Attach(disk, machine, device string) error {
	return m.change(machine, func() error { return m.book.Attach(disk, machine, device) })
}

// Detach implements backing.Backing. A running machine that has the disk mounted keeps it until it goes down.
func (m *Metal) Detach(disk string) error {
	return m.change(m.book.Disks()[disk].Machine, func() error { return m.book.Detach(disk) })
}

// GrowDisk implements backing.Backing.
func (m *Metal) GrowDisk(id string, gib int) error {
	return m.change("", func() error {
		if err := m.book.GrowDisk(id, gib); err != nil {
			return err
		}
		l := m.loops[id]
		return errors.Join(l.image.Truncate(int64(gib)<<30), unix.IoctlSetInt(int(l.device.Fd()), unix.LOOP_SET_CAPACITY, 0))
	})
}

// DeleteDisk implements backing.Backing.
func (m *Metal) DeleteDisk(id string) error {
	return m.change("", func() error {
		if err := m.book.DeleteDisk(id); err != nil {
			return err
		}
		defer delete(m.loops, id)
		return m.loops[id].Close()
	})
}
