package store

import (
	"context"
	"database/sql"
	"errors"
	"io/fs"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/drover/drover/internal/model"
)

// A Lease shows other processes that this one lives. On SQLite it is a lock on a file of its own,
// which the kernel drops however the process ends. On PostgreSQL it is a row that heartbeats renew.
type Lease struct {
	// ID is never used again.
	ID     string
	store  *Store
	serves atomic.Bool
	// file is SQLite's, and home, stop and beating are PostgreSQL's.
	file    *os.File
	home    string
	stop    context.CancelFunc
	beating sync.WaitGroup

	mu   sync.Mutex
	term *Term
	// steadySince is when the heartbeats last resumed, or zero while they fail.
	steadySince, lastBeat time.Time
	outdated              error
}

// TakeLease needs the database to exist.
func (s *Store) TakeLease() (lease *Lease, err error) {
	lease = &Lease{store: s, term: newTerm()}
	if s.postgres == nil {
		lease.ID, lease.file, err = s.home.lockLease()
		return lease, s.home.explain(err)
	}
	lease.ID = NewID()
	if lease.home, err = s.home.identity(); err != nil {
		return nil, err
	}
	if err := lease.renew(s.life); err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(s.life)
	lease.stop = stop
	lease.beating.Go(func() { lease.beat(ctx) })
	return lease, nil
}

func (h home) lockLease() (string, *os.File, error) {
	if err := os.MkdirAll(h.path(leasesDir), privateDir); err != nil {
		return "", nil, err
	}
	for {
		id := NewID()
		file, err := os.OpenFile(h.path(leasesDir, id), os.O_RDWR|os.O_CREATE|os.O_EXCL, privateFile)
		if err != nil {
			return "", nil, err
		}
		err = flock(file, syscall.LOCK_EX|syscall.LOCK_NB)
		if err == nil {
			_, err = os.Stat(file.Name())
		}
		if err == nil {
			return id, file, nil
		}
		os.Remove(file.Name())
		unlockAndClose(file)
		// Until it was locked the file looked stale, and another process may have swept it.
		if !errors.Is(err, syscall.EWOULDBLOCK) && !errors.Is(err, fs.ErrNotExist) {
			return "", nil, err
		}
	}
}

// Drop ends the lease. A file or a row that it cannot remove is swept later.
func (l *Lease) Drop() {
	if l.file != nil {
		l.Term().end()
		os.Remove(l.file.Name())
		unlockAndClose(l.file)
		return
	}
	l.stop()
	l.beating.Wait()
	l.Term().end()
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_, _ = l.store.postgres.heart.ExecContext(ctx, `DELETE FROM replica WHERE id = $1`, l.ID)
}

// Dead returns those of the leases whose processes do not live.
func (r Reader) Dead(ctx context.Context, leaseIDs []string) ([]string, error) {
	living := r.store.home.holds
	if r.store.postgres != nil && len(leaseIDs) > 0 {
		ids, err := list(ctx, r, scanValue[string], `SELECT id FROM replica WHERE expires > `+databaseNow)
		if err != nil {
			return nil, err
		}
		living = func(id string) bool { return slices.Contains(ids, id) }
	}
	return slices.DeleteFunc(slices.Clone(leaseIDs), living), nil
}

// SweepLeases removes what is left of the leases of processes that died.
func (t *Tx) SweepLeases(ctx context.Context) error {
	if t.store.postgres != nil {
		return t.exec(ctx, `DELETE FROM replica WHERE expires < `+databaseNow+` - $1`, time.Hour.Milliseconds())
	}
	entries, _ := os.ReadDir(t.store.home.path(leasesDir))
	for _, entry := range entries {
		t.store.home.probe(entry.Name(), func(path string) { os.Remove(path) })
	}
	servers, err := t.Servers(ctx)
	if err != nil {
		return err
	}
	return t.exec(ctx, `DELETE FROM replica WHERE id NOT`+inList(1), toJSON(servers))
}

func (h home) holds(leaseID string) bool { return h.probe(leaseID, func(string) {}) }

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

// A census takes each owner for alive until it has been asked after, which is done once.
type census struct {
	store   *Store
	living  map[string]bool
	unasked []string
}

func (c *census) alive(owner string) bool {
	alive, known := c.living[owner]
	if !known {
		alive, c.living[owner], c.unasked = true, true, append(c.unasked, owner)
	}
	return alive
}

// mark finds nothing interrupted in a server, which takes up whatever nobody runs.
func (c *census) mark(operation *model.Operation, owner string) {
	operation.Interrupted = phaseOf(operation.State) == phaseActive && !c.store.serves.Load() && !c.alive(owner)
}

// listOwned is list for rows that have owners. If one is found dead the rows are read again, also
// because it may have finished its work meanwhile.
func listOwned[T any](ctx context.Context, r Reader, scan func(*sql.Rows, *census) (T, error), query string, args ...any) ([]T, error) {
	owners := &census{store: r.store, living: map[string]bool{"": false}}
	for {
		owners.unasked = nil
		found, err := list(ctx, r, func(rows *sql.Rows) (T, error) { return scan(rows, owners) }, query, args...)
		if err != nil {
			return nil, err
		}
		dead, err := r.Dead(ctx, owners.unasked)
		if err != nil {
			return nil, err
		}
		if len(dead) == 0 {
			return found, nil
		}
		for _, owner := range dead {
			owners.living[owner] = false
		}
	}
}
