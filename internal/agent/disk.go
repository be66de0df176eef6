package agent

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/disk"
)

// exists reports whether there is anything at path, even a link that leads nowhere.
func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// makeDirs makes the private folders of a relative path inside base, and returns the last.
// It never makes base, which may be a machine that was deleted or a disk that is not there.
func makeDirs(base, relative string) (string, error) {
	if relative == "." {
		return base, nil
	}
	parent, err := makeDirs(base, filepath.Dir(relative))
	if err != nil {
		return "", err
	}
	dir := filepath.Join(base, relative)
	switch err := os.Mkdir(dir, 0o700); {
	case errors.Is(err, fs.ErrExist):
		return dir, nil
	case err != nil:
		return "", err
	}
	return dir, disk.Flush(parent)
}

// writeFiles makes a folder hold these private files, and writes only those that differ.
func writeFiles(dir string, files map[string][]byte) error {
	if err := os.Mkdir(dir, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	for name, content := range files {
		if !filepath.IsLocal(name) {
			return api.Errorf(api.CodeInvalid, "the file %q would lie outside the member's folder", name)
		}
		path := filepath.Join(dir, name)
		if present, err := os.ReadFile(path); err == nil && bytes.Equal(present, content) {
			continue
		}
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			return err
		}
		if err := os.WriteFile(path, content, 0o600); err != nil {
			return err
		}
	}
	return nil
}

// setLink atomically makes path a link to target.
func setLink(path, target string) error {
	if present, err := os.Readlink(path); err == nil && present == target {
		return nil
	}
	next := path + ".next"
	_ = os.Remove(next)
	if err := os.Symlink(target, next); err != nil {
		return err
	}
	return os.Rename(next, path)
}

// setMark durably makes an empty file.
func setMark(path string) error {
	if err := os.WriteFile(path, nil, 0o600); err != nil {
		return err
	}
	return disk.Flush(filepath.Dir(path))
}

// flushTree flushes a file, or a folder and all in it that can be opened. It follows no link below path.
func flushTree(path string) error {
	top, err := os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	return flushAndClose(top)
}

func flushAndClose(file *os.File) error {
	defer file.Close()
	entries, err := file.ReadDir(0)
	if err != nil && !errors.Is(err, unix.ENOTDIR) {
		return err
	}
	for _, entry := range entries {
		if !entry.IsDir() && !entry.Type().IsRegular() {
			continue
		}
		inner, err := openAt(file, entry.Name(), unix.O_RDONLY, 0)
		if err == nil {
			err = flushAndClose(inner)
		}
		if disk.UnlessMissing(err) != nil && !errors.Is(err, fs.ErrPermission) {
			return err
		}
	}
	return file.Sync()
}

// holdsAnything reports whether path is a file, or a folder that is not empty.
func holdsAnything(path string) bool {
	info, err := os.Stat(path)
	if err != nil || !info.IsDir() {
		return err == nil
	}
	// The member may have put a pipe there since.
	dir, err := os.OpenFile(path, os.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return false
	}
	defer dir.Close()
	names, _ := dir.Readdirnames(1)
	return len(names) > 0
}

// checkRoom fails if the disk that holds path is as good as full, or would be after that many
// bytes more. With unprivileged, what is reserved for root does not count.
func checkRoom(path string, bytes int64, unprivileged bool) error {
	const least = 256 << 10
	var stats unix.Statfs_t
	if err := unix.Statfs(path, &stats); err != nil || stats.Blocks == 0 {
		return nil // Not every file system can tell.
	}
	free := stats.Bavail
	if os.Geteuid() == 0 && !unprivileged {
		free = stats.Bfree
	}
	if free*uint64(stats.Bsize) < least+uint64(max(bytes, 0)) {
		return &fs.PathError{Op: "write to", Path: resolve(path), Err: syscall.ENOSPC}
	}
	return nil
}
