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
	"github.com/drover/drover/internal/model"
)

// explain gives an error from the file system its code and its way out.
func explain(err error) error {
	if _, typed := errors.AsType[*api.Error](err); err == nil || typed || errors.Is(err, model.ErrFenced) {
		return err
	}
	fault := api.Errorf(api.CodeFailed, "%v", err)
	switch {
	case diskFull(err):
		return fault.WithRemedy("The disk is full. Free some space on it, and try again.")
	case errors.Is(err, syscall.EROFS):
		return fault.WithRemedy("The disk is read-only. Mount it for writing, and try again.")
	case errors.Is(err, fs.ErrPermission):
		return fault.WithRemedy("Give the user who runs Drover access to that path, and try again.")
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.EAGAIN), errors.Is(err, syscall.EMFILE), errors.Is(err, syscall.ENOMEM):
		fault.Code = api.CodeUnavailable
	}
	return fault
}

// explain also makes a host's full disk a reason to wait, since nobody may be watching the host.
func (m machine) explain(err error) error {
	if m.hostMode && diskFull(err) {
		return api.Errorf(api.CodeUnavailable, "the host's disk is full: %v", err).
			WithRemedy("Free some space on it. The operation then goes on by itself.")
	}
	return explain(err)
}

func diskFull(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
}

func unlessMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// exists reports whether there is anything at path, even a link that leads nowhere.
func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// sameFile reports whether path still names the open file.
func sameFile(file *os.File, path string) bool {
	open, err := file.Stat()
	if err != nil {
		return false
	}
	named, err := os.Stat(path)
	return err == nil && os.SameFile(open, named)
}

// flush makes files, or the names in folders, survive a power cut.
func flush(paths ...string) error {
	for _, path := range paths {
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		if err := errors.Join(file.Sync(), file.Close()); err != nil {
			return err
		}
	}
	return nil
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
	return dir, flush(parent)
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
	return flush(filepath.Dir(path))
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
	var disk unix.Statfs_t
	if err := unix.Statfs(path, &disk); err != nil || disk.Blocks == 0 {
		return nil // Not every file system can tell.
	}
	free := disk.Bavail
	if os.Geteuid() == 0 && !unprivileged {
		free = disk.Bfree
	}
	if free*uint64(disk.Bsize) < least+uint64(max(bytes, 0)) {
		return &fs.PathError{Op: "write to", Path: resolve(path), Err: syscall.ENOSPC}
	}
	return nil
}
