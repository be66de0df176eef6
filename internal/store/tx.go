package store

import (
	"context"
	"database/sql"
	"time"
)

// writerPatience is how long a write waits for other processes' writes.
const writerPatience = time.Minute

// A Tx is a transaction. Its reads see its writes. It is not safe for concurrent use.
type Tx struct {
	Reader
	sql        *sql.Tx
	statements map[string]*sql.Stmt

	// What remains to do at its end.
	refs         map[string]bool
	sweepSecrets bool
	lastEvent    int64
	copyDue      bool
}

// Update runs change in one transaction, and returns its error unchanged. Other writers wait
// meanwhile, so it must do no slow I/O, and call no writing method of Store.
func (s *Store) Update(ctx context.Context, change func(*Tx) error) error {
	return s.update(ctx, writerPatience, change)
}

func (s *Store) update(ctx context.Context, patience time.Duration, change func(*Tx) error) error {
	if err := s.ensure(ctx); err != nil {
		return err
	}
	conn, sqlTx, err := s.begin(ctx, patience)
	if err != nil {
		return s.Explain(err)
	}
	defer conn.Close()
	defer func() { _ = sqlTx.Rollback() }()
	tx := &Tx{sql: sqlTx, statements: map[string]*sql.Stmt{}, refs: map[string]bool{}}
	tx.Reader = Reader{store: s, tx: tx}
	if err := change(tx); err != nil {
		return s.Explain(err)
	}
	if err := tx.settleSecrets(ctx); err != nil {
		return err
	}
	if err := tx.pruneEvents(ctx); err != nil {
		return err
	}
	if err := sqlTx.Commit(); err != nil {
		return s.Explain(err)
	}
	if tx.lastEvent > 0 {
		s.announceCommit()
	}
	if tx.copyDue {
		s.copier.request(s.refreshCopy)
	}
	return nil
}

// begin waits its turn in this process, and then among processes. The transaction does not
// follow ctx, so an error from update always means that nothing was stored.
func (s *Store) begin(ctx context.Context, patience time.Duration) (*sql.Conn, *sql.Tx, error) {
	deadline := time.Now().Add(patience)
	for {
		conn, err := s.writer.Conn(ctx)
		if err == nil {
			var tx *sql.Tx
			if tx, err = conn.BeginTx(context.WithoutCancel(ctx), nil); err == nil {
				return conn, tx, nil
			}
			conn.Close()
		}
		if ctx.Err() != nil {
			return nil, nil, ctx.Err()
		}
		if !isBusy(err) || time.Now().After(deadline) {
			return nil, nil, err
		}
	}
}

// SQL returns the transaction itself, for the queue's own tables.
func (t *Tx) SQL() *sql.Tx { return t.sql }

// prepare parses each statement once, which halves the cost of saving many clusters.
func (t *Tx) prepare(ctx context.Context, query string) (*sql.Stmt, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if statement, ok := t.statements[query]; ok {
		return statement, nil
	}
	statement, err := t.sql.PrepareContext(context.WithoutCancel(ctx), query)
	if err == nil {
		t.statements[query] = statement
	}
	return statement, err
}

// change runs a statement, and reports whether it touched a row.
func (t *Tx) change(ctx context.Context, query string, args ...any) (bool, error) {
	statement, err := t.prepare(ctx, query)
	if err != nil {
		return false, t.store.Explain(err)
	}
	result, err := statement.ExecContext(context.WithoutCancel(ctx), args...)
	if err != nil {
		return false, t.store.Explain(err)
	}
	rows, err := result.RowsAffected()
	return rows > 0, err
}

func (t *Tx) exec(ctx context.Context, query string, args ...any) error {
	_, err := t.change(ctx, query, args...)
	return err
}
