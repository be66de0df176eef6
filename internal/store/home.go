package store

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/drover/drover/internal/disk"
)

// What a home holds.
const (
	databaseFile = "drover.db"
	logFile      = databaseFile + "-wal"
	copyFile     = "last-good.db"
	keyFile      = "secrets.key"
	lockFile     = "drover.lock"
	// identityFile tells homes that share a PostgreSQL database apart.
	identityFile = "home.id"
	leasesDir    = "leases"
	// machinesDir is the local provider's.
	machinesDir = "machines"
	// draftSuffix marks a file that is not complete yet.
	draftSuffix = ".new"

	privateDir  = 0o700
	privateFile = 0o600
)

// A home is the absolute path of the folder that holds Drover's state.
type home string

func (h home) path(names ...string) string {
	return filepath.Join(string(h), filepath.Join(names...))
}

func (h home) has(name string) bool {
	_, err := os.Lstat(h.path(name))
	return err == nil
}

// hasDatabase fails where going on would put a new database in the place of a lost one.
// It must not open the file: closing it again would drop SQLite's locks for the whole process.
func (h home) hasDatabase() (bool, error) {
	// Another process may be creating the home, and makes all of these after the database.
	trace := h.traceOfUse()
	info, err := os.Stat(h.path(databaseFile))
	const smallestPage = 512
	switch {
	case errors.Is(err, fs.ErrNotExist) && trace != "":
		return false, h.lost(trace)
	case errors.Is(err, fs.ErrNotExist) && h.danglingDatabase():
		return false, h.damaged("it is a link to nothing")
	case errors.Is(err, fs.ErrNotExist):
		return false, nil
	case err != nil:
		return false, h.explain(err)
	case !info.Mode().IsRegular():
		return false, h.damaged("it is not a file")
	case info.Size() < smallestPage:
		// SQLite would take it for a new database, and delete its log.
		return false, h.damaged("it is empty or cut short")
	}
	return true, nil
}

func (h home) danglingDatabase() bool {
	_, err := os.Readlink(h.path(databaseFile))
	return err == nil
}

// traceOfUse names something that shows that the home has had a database.
func (h home) traceOfUse() string {
	for _, name := range []string{keyFile, copyFile, logFile} {
		if h.has(name) {
			return name
		}
	}
	machines, _ := os.ReadDir(h.path(machinesDir))
	for _, machine := range machines {
		if machine.IsDir() {
			return machinesDir
		}
	}
	return ""
}

func (h home) make() error {
	if err := os.MkdirAll(string(h), privateDir); err != nil {
		return err
	}
	// A folder that holds other things is not Drover's to close.
	if entries, err := os.ReadDir(string(h)); err == nil && len(entries) == 0 {
		if err := os.Chmod(string(h), privateDir); err != nil && !errors.Is(err, fs.ErrPermission) {
			return err
		}
	}
	return nil
}

// create makes the database under another name, so that one with the real name is always whole.
func (h home) create(ctx context.Context, installation string) error {
	if err := h.make(); err != nil {
		return err
	}
	unlock, err := h.lock(ctx, writerPatience)
	if err != nil {
		return err
	}
	defer unlock()
	if exists, err := h.hasDatabase(); err != nil || exists {
		return err
	}
	return h.install(databaseFile, func(draft string) error { return initialize(ctx, draft, installation) })
}

// install has fill write an empty private file, and then durably gives it the name.
// The caller keeps other processes from installing the same name.
func (h home) install(name string, fill func(draft string) error) error {
	draft := h.path(name + draftSuffix)
	defer os.Remove(draft)
	for _, suffix := range []string{"", "-journal", "-wal", "-shm"} {
		if err := os.Remove(draft + suffix); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	if err := os.WriteFile(draft, nil, privateFile); err != nil {
		return err
	}
	if err := fill(draft); err != nil {
		return err
	}
	if err := disk.Flush(draft); err != nil {
		return err
	}
	if err := os.Rename(draft, h.path(name)); err != nil {
		return err
	}
	return disk.Flush(string(h))
}

// lock keeps other processes from creating, migrating or copying the database.
func (h home) lock(ctx context.Context, patience time.Duration) (unlock func(), err error) {
	file, err := os.OpenFile(h.path(lockFile), os.O_RDWR|os.O_CREATE, privateFile)
	if err != nil {
		return nil, err
	}
	deadline := time.Now().Add(patience)
	for {
		err := flock(file, syscall.LOCK_EX|syscall.LOCK_NB)
		if err == nil {
			return func() { unlockAndClose(file) }, nil
		}
		if errors.Is(err, syscall.EWOULDBLOCK) {
			if err = ctx.Err(); err == nil && time.Now().After(deadline) {
				err = h.busy()
			}
		}
		if err != nil {
			file.Close()
			return nil, err
		}
		time.Sleep(2 * time.Millisecond)
	}
}

func flock(file *os.File, how int) error {
	for {
		err := syscall.Flock(int(file.Fd()), how)
		if err == nil {
			return nil
		}
		if !errors.Is(err, syscall.EINTR) {
			return &fs.PathError{Op: "lock", Path: file.Name(), Err: err}
		}
	}
}

// unlockAndClose unlocks first, since a child between fork and exec shares the file.
func unlockAndClose(file *os.File) {
	_ = flock(file, syscall.LOCK_UN)
	file.Close()
}
