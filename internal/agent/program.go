package agent

import (
	"errors"
	"io"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/drover/drover/internal/disk"
)

// keepProgram makes selfPath the running program, so that a host needs nothing of Drover's outside
// the machine's folder. What runs from the one before runs on. It needs the machine's lock.
func (m machine) keepProgram() error {
	if !m.hostMode {
		return nil
	}
	running, err := os.Stat(runningProgram)
	if err != nil {
		return err
	}
	path := m.path(selfPath)
	if kept, err := os.Stat(path); err == nil && kept.Size() == running.Size() && kept.ModTime().Equal(running.ModTime()) {
		return nil
	}
	dir, err := makeDirs(m.dir, filepath.Dir(selfPath))
	if err != nil {
		return err
	}
	next := path + ".next"
	_ = os.Remove(next)
	defer os.Remove(next)
	if !m.mayLink(runningProgram) || unix.Linkat(unix.AT_FDCWD, runningProgram, unix.AT_FDCWD, next, unix.AT_SYMLINK_FOLLOW) != nil {
		if err := copyProgram(next, running); err != nil {
			return err
		}
	}
	if err := errors.Join(os.Chmod(dir, 0o755), disk.Flush(next)); err != nil {
		return err
	}
	if err := os.Rename(next, path); err != nil {
		return err
	}
	return disk.Flush(dir)
}

func copyProgram(path string, running os.FileInfo) error {
	if err := checkRoom(filepath.Dir(path), running.Size(), true); err != nil {
		return err
	}
	from, err := os.Open(runningProgram)
	if err != nil {
		return err
	}
	defer from.Close()
	to, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o755)
	if err != nil {
		return err
	}
	_, err = io.Copy(to, from)
	return errors.Join(err, to.Close(), os.Chtimes(path, running.ModTime(), running.ModTime()))
}
