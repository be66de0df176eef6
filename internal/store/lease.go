package store

import (
	"context"
	"database/sql"
	"errors"
	"io/fs"
	"os"
	"syscall"

	"github.com/drover/drover/internal/model"
)

// A Lease shows other processes that this one lives. It is a lock on a file of its own, which the
// kernel drops however the process ends.
type Lease struct {
	// ID is never used again.
	ID   string
	file *os.File
}

// TakeLease needs the home to exist.
func (s *Store) TakeLease() (*Lease, error) {
	if err := os.MkdirAll(s.home.path(leasesDir), privateDir); err != nil {
		return nil, s.home.explain(err)
	}
	for {
		id := NewID()
		file, err := os.OpenFile(s.home.path(leasesDir, id), os.O_RDWR|os.O_CREATE|os.O_EXCL, privateFile)
		if err != nil {
			return nil, s.home.explain(err)
		}
		lease := &Lease{ID: id, file: file}
		err = flock(file, syscall.LOCK_EX|syscall.LOCK_NB)
		if err == nil {
			_, err = os.Stat(file.Name())
		}
		if err == nil {
			return lease, nil
		}
		lease.Drop()
		// Until it was locked the file looked stale, and another process may have swept it.
		if !errors.Is(err, syscall.EWOULDBLOCK) && !errors.Is(err, fs.ErrNotExist) {
			return nil, s.home.explain(err)
		}
	}
}

// Drop ends the lease. A file that it cannot remove is swept later.
func (l *Lease) Drop() {
	os.Remove(l.file.Name())
	unlockAndClose(l.file)
}

// Alive reports whether a lease's process lives.
func (s *Store) Alive(leaseID string) bool { return s.home.probe(leaseID, func(string) {}) }

// SweepLeases removes the files of processes that died.
func (s *Store) SweepLeases() {
	entries, _ := os.ReadDir(s.home.path(leasesDir))
	for _, entry := range entries {
		s.home.probe(entry.Name(), func(path string) { os.Remove(path) })
	}
}

// probe reports whether a lease is held, and calls stale, under a lock, on a file that is not.
// In doubt it is held: a wrong answer must not take work from a living process.
func (h home) probe(leaseID string, stale func(path string)) bool {
	if leaseID == "" {
		return false
	}
	file, err := os.Open(h.path(leasesDir, leaseID))
	if err != nil {
		return !errors.Is(err, fs.ErrNotExist)
	}
	defer unlockAndClose(file)
	if flock(file, syscall.LOCK_SH|syscall.LOCK_NB) != nil {
		return true
	}
	stale(file.Name())
	return false
}

// A census asks after each owner once.
type census struct {
	store  *Store
	living map[string]bool
	deaths int
}

func (c *census) alive(owner string) bool {
	alive, known := c.living[owner]
	if !known {
		alive = c.store.Alive(owner)
		c.living[owner] = alive
		if !alive && owner != "" {
			c.deaths++
		}
	}
	return alive
}

func (c *census) mark(operation *model.Operation, owner string) {
	operation.Interrupted = phaseOf(operation.State) == phaseActive && !c.alive(owner)
}

// listOwned is list for rows that have owners. An owner that is found dead may have finished its
// work after the rows were read, so they are read again.
func listOwned[T any](ctx context.Context, r Reader, scan func(*sql.Rows, *census) (T, error), query string, args ...any) ([]T, error) {
	owners := &census{store: r.store, living: map[string]bool{}}
	for {
		deaths := owners.deaths
		found, err := list(ctx, r, func(rows *sql.Rows) (T, error) { return scan(rows, owners) }, query, args...)
		if err != nil || r.tx != nil || owners.deaths == deaths {
			return found, err
		}
	}
}
