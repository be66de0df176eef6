package store

import (
	"context"
	"database/sql/driver"
	"strings"

	"modernc.org/sqlite"
)

// keptStatements bounds a connection's. Some of River's differ with the number of their values.
const keptStatements = 256

// A connector opens SQLite connections that keep their statements, since parsing one costs more
// than running it. pgx does the same by itself.
type connector string

func (connector) Driver() driver.Driver { return &sqlite.Driver{} }

func (c connector) Connect(context.Context) (driver.Conn, error) {
	conn, err := c.Driver().Open(string(c))
	if err != nil {
		return nil, err
	}
	return &keepingConn{sqliteConn: conn.(sqliteConn), idle: map[string]sqliteStatement{}}, nil
}

type sqliteConn interface {
	driver.Conn
	driver.ConnBeginTx
	driver.ConnPrepareContext
	driver.SessionResetter
	driver.Validator
}

type sqliteStatement interface {
	driver.Stmt
	driver.StmtExecContext
	driver.StmtQueryContext
}

type keepingConn struct {
	sqliteConn
	// idle holds, by their text, the statements that are not in use.
	idle map[string]sqliteStatement
}

func (c *keepingConn) take(ctx context.Context, query string) (sqliteStatement, error) {
	if statement, ok := c.idle[query]; ok {
		delete(c.idle, query)
		return statement, nil
	}
	statement, err := c.PrepareContext(ctx, query)
	if err != nil {
		return nil, err
	}
	return statement.(sqliteStatement), nil
}

// keep drops a pragma, which may have had its effect when it was parsed.
func (c *keepingConn) keep(query string, statement sqliteStatement) {
	if _, twin := c.idle[query]; twin || strings.HasPrefix(query, "PRAGMA") {
		statement.Close()
		return
	}
	if len(c.idle) >= keptStatements {
		c.forget()
	}
	c.idle[query] = statement
}

func (c *keepingConn) forget() {
	for _, statement := range c.idle {
		statement.Close()
	}
	clear(c.idle)
}

func (c *keepingConn) Close() error {
	c.forget()
	return c.sqliteConn.Close()
}

func (c *keepingConn) ExecContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Result, error) {
	statement, err := c.take(ctx, query)
	if err != nil {
		return nil, err
	}
	defer c.keep(query, statement)
	return statement.ExecContext(ctx, args)
}

func (c *keepingConn) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	statement, err := c.take(ctx, query)
	if err != nil {
		return nil, err
	}
	rows, err := statement.QueryContext(ctx, args)
	if err != nil {
		statement.Close()
		return nil, err
	}
	return keptRows{rows.(driver.RowsColumnTypeDatabaseTypeName), func() { c.keep(query, statement) }}, nil
}

type keptRows struct {
	driver.RowsColumnTypeDatabaseTypeName
	done func()
}

func (r keptRows) Close() error {
	defer r.done()
	return r.RowsColumnTypeDatabaseTypeName.Close()
}
