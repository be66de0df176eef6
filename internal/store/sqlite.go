package store

import (
	"database/sql"
	"errors"
	"net/url"
	"strconv"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"
)

const (
	// In WAL mode a reader waits only while the log is being recovered or removed.
	readerOptions = "mode=ro&_pragma=busy_timeout(10000)"
	// mode=rw never creates the file. A lost commit could repeat an epoch, hence FULL. SQLite's
	// wait for a lock cannot be canceled, so it is short, and begin repeats it.
	writerOptions = "mode=rw&_txlock=immediate&_pragma=busy_timeout(200)&_pragma=synchronous(FULL)" +
		"&_pragma=foreign_keys(ON)&_pragma=secure_delete(ON)&_pragma=journal_size_limit(16777216)&_pragma=temp_store(MEMORY)"
	// A draft is synced once, and only then gets its name.
	draftOptions = "mode=rw&_pragma=journal_mode(MEMORY)&_pragma=synchronous(OFF)"

	maxReaders = 4
)

// openPools does no I/O.
func openPools(path string) (readers, writer *sql.DB) {
	return openPool(path, readerOptions, maxReaders), openPool(path, writerOptions, 1)
}

func openPool(path, options string, size int) *sql.DB {
	name := url.URL{Scheme: "file", Path: path, RawQuery: options}
	db := sql.OpenDB(connector(name.String()))
	db.SetMaxOpenConns(size)
	db.SetMaxIdleConns(size)
	return db
}

// inList tests membership of the JSON array of strings in parameter n, which can hold any number.
func inList(n int) string { return " IN (SELECT value FROM json_each($" + strconv.Itoa(n) + "))" }

// sqliteCode returns the primary result code in err, or SQLITE_OK if it has none.
func sqliteCode(err error) int {
	if typed, ok := errors.AsType[*sqlite.Error](err); ok {
		return typed.Code() & 0xff
	}
	return sqlite3.SQLITE_OK
}

func isBusy(err error) bool {
	return sqliteCode(err) == sqlite3.SQLITE_BUSY || postgresCode(err) == lockNotAvailable
}
