package store

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
)

// Statements are held back no longer than this, well within the limit on idle transactions.
const (
	largestPipeline = 256
	longestPipeline = 200 * time.Millisecond
)

// A pipeline holds statements whose results nobody needs, to send them to PostgreSQL in one round
// trip. While writers take turns, round trips are what bounds them all. Nothing else shows it,
// since a statement that fails, however late, fails its whole update.
type pipeline struct {
	batch pgx.Batch
	since time.Time
}

// hold adds a statement, and reports whether they are due to be sent.
func (p *pipeline) hold(query string, args ...any) (due bool) {
	if p.batch.Len() == 0 {
		p.since = time.Now()
	}
	p.batch.Queue(query, args...)
	return p.batch.Len() >= largestPipeline || time.Since(p.since) >= longestPipeline
}

// flush sends what is held, and returns how many rows the last statement touched. Its error is the driver's.
func (t *Tx) flush() (rows int64, err error) {
	batch := t.held.batch
	if t.failure != nil || batch.Len() == 0 {
		return 0, t.failure
	}
	t.held = pipeline{}
	err = t.group.conn.Raw(func(conn any) error {
		results := conn.(*stdlib.Conn).Conn().SendBatch(context.Background(), &batch)
		for range batch.Len() {
			tag, err := results.Exec()
			if err != nil {
				_ = results.Close() // It can only repeat the error.
				return err
			}
			rows = tag.RowsAffected()
		}
		return results.Close()
	})
	return rows, t.note(err)
}
