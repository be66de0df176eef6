package cli

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

const (
	privateFile fs.FileMode = 0o600
	// sharedFile is for what is made to be passed on.
	sharedFile fs.FileMode = 0o644

	// A draft is hidden, and locked for as long as its command lives.
	draftPrefix, draftSuffix = ".drover-", ".partial"
)

// replaceFile has fill write a draft, which gets the path only when it is whole and on disk.
func replaceFile(path string, mode fs.FileMode, fill func(*os.File) error) error {
	draft, err := newDraft(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer draft.Close()
	defer os.Remove(draft.Name())
	if err := fill(draft); err != nil {
		return err
	}
	_ = draft.Chmod(mode) // The file systems of some removable disks have no modes.
	if err := draft.Sync(); err != nil {
		return err
	}
	return os.Rename(draft.Name(), path)
}

// newDraft first removes those that killed commands left in the folder, which may be large or hold keys.
func newDraft(folder string) (*os.File, error) {
	entries, _ := os.ReadDir(folder)
	for _, entry := range entries {
		if name := entry.Name(); entry.Type().IsRegular() && strings.HasPrefix(name, draftPrefix) && strings.HasSuffix(name, draftSuffix) {
			removeIfAbandoned(filepath.Join(folder, name))
		}
	}
	draft, err := os.CreateTemp(folder, draftPrefix+"*"+draftSuffix)
	if err == nil {
		_ = syscall.Flock(int(draft.Fd()), syscall.LOCK_EX) // Where there are no locks, none is removed.
	}
	return draft, err
}

func removeIfAbandoned(path string) {
	draft, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return
	}
	defer draft.Close()
	// An empty one may be about to be locked.
	if info, err := draft.Stat(); err == nil && info.Size() > 0 && syscall.Flock(int(draft.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) == nil {
		_ = os.Remove(path)
	}
}

// writeFile is replaceFile for data that is at hand.
func writeFile(path string, mode fs.FileMode, data []byte) error {
	return replaceFile(path, mode, func(draft *os.File) error {
		_, err := draft.Write(data)
		return err
	})
}

// writeTree writes private files by their paths below a folder.
func writeTree(folder string, files map[string][]byte) error {
	for name, data := range files {
		if !filepath.IsLocal(name) {
			return fmt.Errorf("the file name %q leads out of its folder", name)
		}
		path := filepath.Join(folder, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			return err
		}
		if err := writeFile(path, privateFile, data); err != nil {
			return err
		}
	}
	return nil
}

func isTaken(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// holds reports whether a plain file has exactly the data.
func holds(path string, data []byte) bool {
	if info, err := os.Lstat(path); err != nil || !info.Mode().IsRegular() || info.Size() != int64(len(data)) {
		return false
	}
	found, err := os.ReadFile(path)
	return err == nil && bytes.Equal(found, data)
}

// cause drops the path from a file error, for messages that name it themselves.
func cause(err error) error {
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		return failed.Err
	}
	return err
}

// rereadable reports whether a later command could read the same from a path.
func rereadable(path string) bool {
	info, err := os.Stat(path)
	return path != stdinName && !strings.HasPrefix(path, "/dev/") && err == nil && (info.IsDir() || info.Mode().IsRegular())
}
