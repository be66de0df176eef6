package store

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
)

// A Reader never waits for a writer. Each operation that it returns has Interrupted set truly.
type Reader struct {
	store *Store
	// tx is nil outside a transaction.
	tx *Tx
}

// query returns no rows and no error while the home has no database.
func (r Reader) query(ctx context.Context, query string, args []any) (*sql.Rows, error) {
	if r.tx != nil {
		if _, err := r.tx.flush(); err != nil || ctx.Err() != nil {
			return nil, cmp.Or(ctx.Err(), err)
		}
		rows, err := r.tx.sql.QueryContext(context.WithoutCancel(ctx), query, args...)
		return rows, r.tx.note(err)
	}
	if exists, err := r.store.attach(ctx); err != nil || !exists {
		return nil, err
	}
	return r.store.readers.QueryContext(ctx, query, args...)
}

// list returns what scan makes of each row.
func list[T any](ctx context.Context, r Reader, scan func(*sql.Rows) (T, error), query string, args ...any) ([]T, error) {
	fail := func(err error) ([]T, error) {
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		return nil, r.store.Explain(err)
	}
	found := []T{}
	rows, err := r.query(ctx, r.store.translate(query), args)
	if err != nil {
		return fail(err)
	}
	if rows == nil {
		return found, nil
	}
	defer rows.Close()
	for rows.Next() {
		value, err := scan(rows)
		if err != nil {
			return fail(r.store.damaged(fmt.Sprintf("a row cannot be read: %v", err)))
		}
		found = append(found, value)
	}
	if err := rows.Err(); err != nil {
		if r.tx != nil {
			err = r.tx.note(err)
		}
		return fail(err)
	}
	return found, nil
}

// first is list for a query with at most one row.
func first[T any](ctx context.Context, r Reader, scan func(*sql.Rows) (T, error), query string, args ...any) (value T, found bool, err error) {
	values, err := list(ctx, r, scan, query, args...)
	if len(values) == 0 {
		return value, false, err
	}
	return values[0], true, nil
}

func scanValue[T any](rows *sql.Rows) (value T, err error) {
	err = rows.Scan(&value)
	return value, err
}

func scanJSON[T any](rows *sql.Rows) (value T, err error) {
	err = rows.Scan(fromJSON(&value))
	return value, err
}

// fromJSON scans a column into target, which NULL leaves alone.
func fromJSON[T any](target *T) sql.Scanner { return jsonColumn[T]{target} }

type jsonColumn[T any] struct{ target *T }

func (c jsonColumn[T]) Scan(source any) error {
	if source == nil {
		return nil
	}
	text, _ := source.(string)
	return json.Unmarshal([]byte(text), c.target)
}

func toJSON[T any](value T) string {
	data, err := json.Marshal(value)
	if err != nil {
		panic(err) // Only a type that is not plain data can get here.
	}
	return string(data)
}
