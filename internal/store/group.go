package store

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"time"

	sqlite3 "modernc.org/sqlite/lib"
)

const (
	// largestGroup keeps below the 64 subtransactions beyond which PostgreSQL slows all readers.
	largestGroup = 48
	// longestGroup bounds what the first update of a group waits for those after it.
	longestGroup = 50 * time.Millisecond

	savepoint = `SAVEPOINT change`
)

// A group is the updates that share one transaction, and so one wait for the disk. Each runs on
// its caller's goroutine and then hands the group to the next in line, or commits it if there is none.
type group struct {
	conn    *sql.Conn
	sql     *sql.Tx
	began   time.Time
	size    int
	effects effects
	// marked is set if the savepoint for the next update has been made already.
	marked bool

	// done is closed once the transaction has ended, and err may then be read.
	done chan struct{}
	err  error
	// cut is set if the connection was lost before the commit was sent.
	cut bool
}

// join waits its turn in this process, and then, for a new group, among processes.
func (s *Store) join(ctx context.Context, patience time.Duration) (*group, error) {
	deadline := time.Now().Add(patience)
	select {
	case g := <-s.handOver:
		return g, nil
	case s.turn <- struct{}{}:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	for broken := 0; ; {
		g, err := s.begin(ctx)
		if err == nil {
			return g, nil
		}
		// After a restart of the database, each connection in the pool fails once.
		stale := disconnected(err) && broken < postgresWriters
		if stale {
			broken++
		}
		if ctx.Err() != nil || !stale && (!isBusy(err) || time.Now().After(deadline)) {
			<-s.turn
			return nil, cmp.Or(ctx.Err(), s.Explain(err))
		}
	}
}

// begin opens a transaction that does not follow ctx, so that giving up never leaves a commit in
// doubt. Only the wait for PostgreSQL to open it does.
func (s *Store) begin(ctx context.Context) (*group, error) {
	conn, err := s.writer.Conn(ctx)
	if err != nil {
		return nil, err
	}
	lasting, keep := context.WithoutCancel(ctx), func() bool { return true }
	if s.postgres != nil {
		var abandon context.CancelFunc
		lasting, abandon = context.WithCancel(lasting)
		keep = context.AfterFunc(ctx, abandon)
	}
	tx, err := conn.BeginTx(lasting, nil)
	if err == nil {
		if err = s.takeTurn(lasting, tx); err != nil {
			_ = tx.Rollback()
		}
		if s.postgres != nil && isBusy(err) {
			evictStalled(lasting, conn)
		}
	}
	if !keep() && err == nil {
		err = errors.Join(ctx.Err(), tx.Rollback())
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	return &group{conn: conn, sql: tx, began: time.Now(), done: make(chan struct{})}, nil
}

// run runs one update in the group, and passes the group on however that ends.
func (s *Store) run(ctx context.Context, g *group, change func(*Tx) error) error {
	tx := &Tx{group: g, sql: g.sql, refs: map[string]bool{}}
	tx.Reader = Reader{store: s, tx: tx}
	kept := false
	defer func() { s.leave(g, tx, kept) }()
	if g.size++; g.size > 1 && !g.marked {
		if _, err := g.sql.Exec(savepoint); err != nil {
			// The latest savepoint is another update's, so there is nothing to go back to.
			g.err = err
			return s.Explain(err)
		}
	}
	g.marked = false
	if err := change(tx); err != nil {
		return s.Explain(tx.note(err))
	}
	err := tx.finish(ctx)
	kept = err == nil
	return err
}

func (s *Store) leave(g *group, tx *Tx, kept bool) {
	err := g.err
	switch {
	case err != nil:
	case kept:
		g.effects.add(tx.effects)
	case g.size == 1:
		// It is alone, so its own error says all.
		g.cut = s.postgres != nil && disconnected(tx.failure)
		s.end(g, nil)
		return
	default:
		_, err = g.sql.Exec(`ROLLBACK TO change`)
	}
	// PostgreSQL minds nested savepoints less than a round trip.
	if err == nil && g.size > 1 && s.postgres == nil {
		_, err = g.sql.Exec(`RELEASE change`)
	}
	if err != nil {
		// SQLite drops the whole transaction after some failures, such as a full disk.
		if sqliteCode(tx.failure) != sqlite3.SQLITE_OK {
			err = tx.failure
		}
		s.abort(g, err)
		return
	}
	if g.size < largestGroup && time.Since(g.began) < longestGroup {
		select {
		case s.handOver <- g:
			return
		default:
		}
	}
	s.commit(g)
}

func (s *Store) commit(g *group) {
	// This also shows whether the connection still stands, while nothing can be in doubt yet.
	if err := s.notify(g); err != nil {
		s.abort(g, err)
		return
	}
	err := g.sql.Commit()
	switch {
	case err == nil:
		s.announce(g.effects)
	case s.postgres != nil:
		err = s.postgres.explainCommit(err)
	default:
		err = s.Explain(err)
	}
	s.end(g, err)
}

func (s *Store) abort(g *group, cause error) {
	g.cut = s.postgres != nil && disconnected(cause)
	s.end(g, s.Explain(cause))
}

func (s *Store) end(g *group, err error) {
	_ = g.sql.Rollback()
	g.conn.Close()
	g.err = err
	close(g.done)
	<-s.turn
}
