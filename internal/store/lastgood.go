package store

import (
	"context"
	"database/sql"
	"errors"
	"sync"
	"time"
)

// A copier runs copies of the database in the background, one at a time.
type copier struct {
	mu                   sync.Mutex
	due, running, closed bool
	closing              chan struct{}
	done                 sync.WaitGroup
}

// request sees that run starts after this call and before close returns.
func (c *copier) request(run func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.due = true
	if c.running || c.closed {
		return
	}
	c.running = true
	c.done.Go(func() {
		for c.take() {
			began := time.Now()
			run()
			// However large the database, copying takes a twentieth of the time at most.
			select {
			case <-time.After(max(time.Second, 20*time.Since(began))):
			case <-c.closing:
			}
		}
	})
}

func (c *copier) take() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.running, c.due = c.due, false
	return c.running
}

func (c *copier) close() {
	c.mu.Lock()
	if !c.closed {
		c.closed = true
		close(c.closing)
	}
	c.mu.Unlock()
	c.done.Wait()
}

// refreshCopy replaces the last good copy. Any failure, damage to the database among them, leaves
// the earlier copy in place, and is not the concern of the command at hand.
func (s *Store) refreshCopy() {
	ctx := context.Background()
	unlock, err := s.home.lock(ctx, 2*time.Second)
	if err != nil {
		return
	}
	defer unlock()
	_ = s.home.install(copyFile, func(draft string) error {
		if _, err := s.readers.ExecContext(ctx, `VACUUM INTO $1`, draft); err != nil {
			return err
		}
		db := openPool(draft, draftOptions, 1)
		return errors.Join(markCopy(ctx, db), useLog(ctx, db), db.Close())
	})
}

// markCopy makes it a restored database from the moment that it is put back.
func markCopy(ctx context.Context, db *sql.DB) error {
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	if err := awaitTakeover(ctx, tx, OriginLastGood); err != nil {
		return errors.Join(err, tx.Rollback())
	}
	return tx.Commit()
}
