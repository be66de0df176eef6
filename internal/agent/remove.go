package agent

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/disk"
)

// lostAndFound belongs to a file system, and not to whoever uses it.
const lostAndFound = "lost+found"

// removeTree is os.RemoveAll that never enters a mount, and that copes with folders that were left
// read-only or are being written to. It follows no link below path, even one put there meanwhile.
func removeTree(path string) error {
	parent, err := os.Open(filepath.Dir(path))
	if err != nil {
		return disk.UnlessMissing(err)
	}
	defer parent.Close()
	return removeAt(parent, filepath.Base(path))
}

func removeAt(parent *os.File, name string) error {
	path := filepath.Join(parent.Name(), name)
	err := unix.Unlinkat(int(parent.Fd()), name, 0)
	for tries := 0; err != nil && !errors.Is(err, unix.ENOENT) && !errors.Is(err, unix.EBUSY) && tries < 5; tries++ {
		// The kernel refuses a mount point as busy before it looks whether it is empty.
		err = unix.Unlinkat(int(parent.Fd()), name, unix.AT_REMOVEDIR)
		if errors.Is(err, unix.ENOTEMPTY) || errors.Is(err, unix.EEXIST) {
			if err := removeInside(parent, name); err != nil {
				return err
			}
		}
	}
	switch {
	case errors.Is(err, unix.EBUSY):
		return api.Errorf(api.CodeFailed, "cannot remove %s: something is mounted there, and was left as it is", path).
			WithRemedy("Unmount it, and try again.")
	case disk.UnlessMissing(err) != nil:
		return &fs.PathError{Op: "remove", Path: path, Err: err}
	}
	return nil
}

func removeInside(parent *os.File, name string) error {
	path := filepath.Join(parent.Name(), name)
	if os.Geteuid() != 0 {
		_ = unix.Fchmodat(int(parent.Fd()), name, 0o700, 0)
	}
	dir, err := openAt(parent, name, unix.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return disk.UnlessMissing(err)
	}
	defer dir.Close()
	names, err := dir.Readdirnames(0)
	if disk.UnlessMissing(err) != nil {
		return &fs.PathError{Op: "list", Path: path, Err: err}
	}
	for _, name := range names {
		if err := removeAt(dir, name); err != nil {
			return err
		}
	}
	return nil
}

// openAt opens a name in a folder, unless it is a link. It does not wait for a pipe's other end.
func openAt(dir *os.File, name string, flags int, mode uint32) (*os.File, error) {
	path := filepath.Join(dir.Name(), name)
	fd, err := unix.Openat(int(dir.Fd()), name, flags|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_CLOEXEC, mode)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	return os.NewFile(uintptr(fd), path), nil
}

// removeEntries removes all that is in a folder, but for the names to keep.
func removeEntries(dir string, keep map[string]bool) error {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if err == nil && !keep[entry.Name()] {
			err = removeTree(filepath.Join(dir, entry.Name()))
		}
	}
	return disk.UnlessMissing(err)
}

// unmountAndRemove detaches what is mounted at or below path, and removes what is then left.
func unmountAndRemove(path string) error {
	resolved := filepath.Join(resolve(filepath.Dir(path)), filepath.Base(path))
	detachAll(resolved)
	return removeTree(resolved)
}

// detachAll detaches what it can of the mounts at or below a path that has no links in it.
func detachAll(resolved string) {
	for {
		// The outermost goes first, and takes those inside it along.
		points := slices.DeleteFunc(mountPoints(), func(point string) bool { return !within(point, resolved) })
		slices.Sort(points)
		if !slices.ContainsFunc(points, func(point string) bool { return detach(point) == nil }) {
			return
		}
	}
}

// emptyFolder is unmountAndRemove for all that is in a folder, but for the names to keep.
func emptyFolder(dir string, keep ...string) error {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if err == nil && entry.Name() != lostAndFound && !slices.Contains(keep, entry.Name()) {
			err = unmountAndRemove(filepath.Join(dir, entry.Name()))
		}
	}
	return disk.UnlessMissing(err)
}
