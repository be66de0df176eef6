package agent

import (
	"context"
	"errors"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/disk"
	"github.com/drover/drover/internal/host"
)

// A lock is held on a folder by one caller at a time, in whichever process. The kernel frees it
// if its holder dies, and taking it needs no disk space.
type lock struct{ dir *os.File }

func (l lock) release() {
	// A child that is about to exec shares the descriptor, so closing it is not enough.
	_ = unix.Flock(int(l.dir.Fd()), unix.LOCK_UN)
	l.dir.Close()
}

// takeLock calls flock with how.
func takeLock(path string, how int) (lock, error) {
	dir, err := os.Open(path)
	if err != nil {
		return lock{}, err
	}
	for {
		if err = unix.Flock(int(dir.Fd()), how); !errors.Is(err, unix.EINTR) {
			break
		}
	}
	if err == nil && !disk.IsAt(dir, path) {
		err = fs.ErrNotExist
	}
	if err != nil {
		dir.Close()
		return lock{}, &fs.PathError{Op: "lock", Path: path, Err: err}
	}
	return lock{dir}, nil
}

func tryLock(path string) (lock, error) { return takeLock(path, unix.LOCK_EX|unix.LOCK_NB) }

// lock waits for the machine's lock, under which agents and supervisors make every change.
func (m machine) lock(ctx context.Context) (lock, error) {
	type outcome struct {
		held lock
		err  error
	}
	taken := make(chan outcome)
	go func() {
		held, err := takeLock(m.dir, unix.LOCK_EX)
		if errors.Is(err, fs.ErrNotExist) {
			err = host.ErrNoFolder
		}
		select {
		case taken <- outcome{held, err}:
		case <-ctx.Done():
			if err == nil {
				held.release()
			}
		}
	}()
	select {
	case result := <-taken:
		return result.held, result.err
	case <-ctx.Done():
		return lock{}, api.Errorf(api.CodeUnavailable, "another process holds the lock on %s", m.dir)
	}
}
