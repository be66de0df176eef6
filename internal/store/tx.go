package store

import (
	"cmp"
	"context"
	"database/sql"
	"time"
)

const (
	// writerPatience is how long a write waits for other processes' writes.
	writerPatience = time.Minute
	// writeAttempts is how often an update is run when its connection is lost before the commit.
	writeAttempts = 3
)

// A Tx is a transaction. Its reads see its writes. It is not safe for concurrent use.
type Tx struct {
	Reader
	group *group
	sql   *sql.Tx
	held  pipeline
	// failure is the driver's error from the first statement that failed.
	failure error
	// known is nil outside a journal's Save: see unchanged.
	known map[string]string
	// uncounted is the cluster that was last marked for the census.
	uncounted string

	// What remains to do at its end.
	refs         map[string]bool
	sweepSecrets bool
	effects
}

// Update runs change in a transaction, and returns its error unchanged. Other writers wait
// meanwhile, so it must do no slow I/O, and call no writing method of Store. It may be run again.
// After an error nothing was stored, unless InDoubt says that it may have been.
func (s *Store) Update(ctx context.Context, change func(*Tx) error) error {
	return s.update(ctx, writerPatience, change)
}

func (s *Store) update(ctx context.Context, patience time.Duration, change func(*Tx) error) error {
	if err := s.ensure(ctx); err != nil {
		return err
	}
	for attempt := 1; ; attempt++ {
		g, err := s.join(ctx, patience)
		if err != nil {
			return err
		}
		err = s.run(ctx, g, change)
		// Even a refusal stands only if what it has read of the group's other updates does.
		<-g.done
		if g.cut && attempt < writeAttempts {
			continue
		}
		if err != nil && InDoubt(g.err) {
			return s.postgres.explain(sql.ErrConnDone)
		}
		return cmp.Or(g.err, err)
	}
}

// finish fails if a statement has, even if change went on: PostgreSQL would keep none of the rest.
func (t *Tx) finish(ctx context.Context) error {
	if t.failure != nil {
		return t.store.Explain(t.failure)
	}
	if err := t.settleSecrets(ctx); err != nil {
		return err
	}
	if err := t.pruneEvents(ctx); err != nil || t.held.batch.Len() == 0 {
		return err
	}
	// The next update's savepoint goes along.
	t.held.hold(savepoint)
	_, err := t.flush()
	t.group.marked = err == nil
	return t.store.Explain(err)
}

// note remembers the first error, and returns the one given.
func (t *Tx) note(err error) error {
	t.failure = cmp.Or(t.failure, err)
	return err
}

// SQL returns the transaction itself, for the queue's own tables.
func (t *Tx) SQL() *sql.Tx {
	_, _ = t.flush() // A failure is kept, and fails the update.
	return t.sql
}

// unchanged reports whether the journal that is saving knows the same value to be stored under the key,
// so that the statements which store it can be left out. Elsewhere it is false.
func (t *Tx) unchanged(key, value string) bool {
	if t.known == nil {
		return false
	}
	last, known := t.known[key]
	t.known[key] = value
	return known && last == value
}

// change runs a statement, and reports whether it touched a row.
func (t *Tx) change(ctx context.Context, query string, args ...any) (bool, error) {
	if err := cmp.Or(ctx.Err(), t.failure); err != nil {
		return false, t.store.Explain(err)
	}
	if t.held.batch.Len() > 0 && len(args) > 0 {
		t.held.hold(t.store.translate(query), args...)
		rows, err := t.flush()
		return rows > 0, t.store.Explain(err)
	}
	result, err := t.SQL().ExecContext(context.WithoutCancel(ctx), t.store.translate(query), args...)
	if err != nil {
		return false, t.store.Explain(t.note(err))
	}
	rows, err := result.RowsAffected()
	return rows > 0, err
}

// exec runs a statement. On PostgreSQL its error may come from a later call instead.
func (t *Tx) exec(ctx context.Context, query string, args ...any) error {
	// One without arguments may change the schema, which those after it could not be prepared for.
	if t.store.postgres == nil || len(args) == 0 {
		_, err := t.change(ctx, query, args...)
		return err
	}
	err := cmp.Or(ctx.Err(), t.failure)
	if err == nil && t.held.hold(t.store.translate(query), args...) {
		_, err = t.flush()
	}
	return t.store.Explain(err)
}
