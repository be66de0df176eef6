package store

import (
	"context"
	"time"
)

// Session returns what is kept of a browser's, unless it has expired.
func (r Reader) Session(ctx context.Context, name string) (data []byte, found bool, err error) {
	return first(ctx, r, scanValue[[]byte], `SELECT data FROM session WHERE name = $1 AND expires > $2`, name, r.store.now().UnixMilli())
}

// AddSession stores a new one, and drops those that have expired.
func (t *Tx) AddSession(ctx context.Context, name string, data []byte, expires time.Time) error {
	if err := t.exec(ctx, `DELETE FROM session WHERE expires <= $1`, t.store.now().UnixMilli()); err != nil {
		return err
	}
	return t.exec(ctx, `INSERT INTO session VALUES ($1, $2, $3)`, name, expires.UnixMilli(), data)
}

// UpdateSession replaces the data of one that has not been ended.
func (t *Tx) UpdateSession(ctx context.Context, name string, data []byte) error {
	return t.exec(ctx, `UPDATE session SET data = $2 WHERE name = $1`, name, data)
}

// EndSession is no error for one that does not exist.
func (t *Tx) EndSession(ctx context.Context, name string) error {
	return t.exec(ctx, `DELETE FROM session WHERE name = $1`, name)
}
