package store

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/drover/drover/api"
)

const (
	// turnLock is the advisory lock by which writers, and migrations, take turns.
	turnLock = "110442624869746" // "drover" in ASCII

	// Every query has an index, which a plan that was made while its table was small would ignore.
	// Whoever waits for the lock must then see what its holder wrote, hence the isolation.
	sessionSettings = `SET enable_seqscan = off; SET jit = off; SET default_transaction_isolation = 'read committed';`
	// A frozen process must lose the lock before it loses its lease. The wait for the lock is short,
	// so that begin can look for a stalled holder, and join repeats it.
	writerSettings   = sessionSettings + `SET idle_in_transaction_session_timeout = '2s'; SET lock_timeout = '1s';` + quickCompression
	quickCompression = `SELECT set_config(name, 'lz4', false) FROM pg_settings WHERE name = 'default_toast_compression' AND 'lz4' = ANY (enumvals)`
	// A heartbeat is of no use after a crash, and must not wait for the disk.
	heartSettings = sessionSettings + `SET synchronous_commit = off`

	postgresReaders = 8
	// One of these writes for Drover, and the rest for River.
	postgresWriters = 4
)

// A postgres is what a store has in addition when its database is PostgreSQL.
type postgres struct {
	config *pgx.ConnConfig
	lines  lines
	// heart renews leases, so that they never wait behind other work.
	heart *sql.DB
	// translated holds queries by their common form.
	translated sync.Map
}

// OnPostgres reports whether the database is PostgreSQL, and not the home's own.
func (s *Store) OnPostgres() bool { return s.postgres != nil }

// openPostgres does no I/O.
func (s *Store) openPostgres(address string, limit time.Duration) error {
	config, err := parseAddress(address)
	if err != nil {
		return err
	}
	p := &postgres{config: config}
	p.heart = p.pool(heartSettings, 1, limit)
	s.postgres, s.readers, s.writer = p, p.pool(sessionSettings, postgresReaders, limit), p.pool(writerSettings, postgresWriters, limit)
	return nil
}

// parseAddress never repeats any of the address, since a malformed one may have its password anywhere.
func parseAddress(address string) (*pgx.ConnConfig, error) {
	refuse := func(why string) error {
		return api.Errorf(api.CodeInvalid, "DROVER_DATABASE %s", why).
			WithRemedy("Write it as postgres://USER:PASSWORD@HOST:PORT/DATABASE, with any of @ : / ? # %% in the password percent-encoded.")
	}
	scheme, rest, _ := strings.Cut(address, "://")
	if scheme != "postgres" && scheme != "postgresql" {
		return nil, refuse("does not begin with postgres://")
	}
	authority, tail := rest, ""
	if end := strings.IndexAny(rest, "/?#"); end >= 0 {
		authority, tail = rest[:end], rest[end:]
	}
	if strings.Count(authority, "@") > 1 || strings.Contains(tail, "@") {
		return nil, refuse("has an @ out of place")
	}
	config, err := pgx.ParseConfig(address)
	if file, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, api.Errorf(api.CodeInvalid, "DROVER_DATABASE names a file that cannot be read: %v", file)
	}
	if err != nil {
		return nil, refuse("is not a valid PostgreSQL URL, or has a setting with a wrong value")
	}
	if config.ConnectTimeout == 0 {
		config.ConnectTimeout = silenceLimit
	}
	if config.ValidateConnect == nil {
		config.ValidateConnect = pgconn.ValidateConnectTargetSessionAttrsReadWrite
	}
	if config.RuntimeParams["application_name"] == "" {
		config.RuntimeParams["application_name"] = "drover"
	}
	config.DialFunc = dialer(config.ConnectTimeout)
	return config, nil
}

// limited is the configuration of connections that wait so long for an answer. Zero means no limit.
func (p *postgres) limited(limit time.Duration) *pgx.ConnConfig {
	config := p.config.Copy()
	config.DialFunc = p.lines.through(config.DialFunc, limit)
	return config
}

func (p *postgres) pool(settings string, size int, limit time.Duration) *sql.DB {
	db := stdlib.OpenDB(*p.limited(limit), stdlib.OptionAfterConnect(func(ctx context.Context, conn *pgx.Conn) error {
		_, err := conn.Exec(ctx, settings)
		return err
	}))
	db.SetMaxOpenConns(size)
	db.SetMaxIdleConns(size)
	// So that after a failover none stays with a server that has become a standby.
	db.SetConnMaxLifetime(5 * time.Minute)
	return db
}

// String names the database without the password.
func (p *postgres) String() string {
	return fmt.Sprintf("%q on PostgreSQL at %s:%d", p.config.Database, p.config.Host, p.config.Port)
}

// translate turns the common form of a query into the database's.
func (s *Store) translate(query string) string {
	if s.postgres == nil || !strings.Contains(query, "json_each") {
		return query
	}
	if known, ok := s.postgres.translated.Load(query); ok {
		return known.(string)
	}
	const values = `(ARRAY(SELECT json_array_elements_text(nullif($1::text, 'null')::json)))`
	text := regexp.MustCompile(` NOT\s+IN \(SELECT value FROM json_each\((\$\d+)\)\)`).ReplaceAllString(query, ` <> ALL `+values)
	text = regexp.MustCompile(` IN \(SELECT value FROM json_each\((\$\d+)\)\)`).ReplaceAllString(text, ` = ANY `+values)
	s.postgres.translated.Store(query, text)
	return text
}

// evictStalled ends the session of a writer that froze in the middle of a statement, where the
// limit on idle transactions does not reach it.
func evictStalled(ctx context.Context, conn *sql.Conn) {
	_, _ = conn.ExecContext(ctx, `SELECT pg_terminate_backend(a.pid) FROM pg_locks l JOIN pg_stat_activity a USING (pid)
		WHERE l.locktype = 'advisory' AND l.granted AND (l.classid::bigint << 32 | l.objid::bigint) = `+turnLock+`
		AND a.datname = current_database() AND a.state = 'active' AND a.wait_event IN ('ClientRead', 'ClientWrite')
		AND a.query_start < now() - interval '10 seconds'`)
}

// followSequences makes the next generated numbers pass those of rows that were inserted with their own.
func (t *Tx) followSequences(ctx context.Context) error {
	if t.store.postgres == nil {
		return nil
	}
	statements, err := list(ctx, t.Reader, scanValue[string], `SELECT format(
		'SELECT setval(pg_get_serial_sequence(%L, %L), coalesce(max(%I), 0) + 1, false) FROM %I', table_name, column_name, column_name, table_name)
		FROM information_schema.columns WHERE table_schema = current_schema() AND is_identity = 'YES'`)
	for i := 0; err == nil && i < len(statements); i++ {
		err = t.exec(ctx, statements[i])
	}
	return err
}

// postgresCode returns the SQLSTATE in err, if it has one.
func postgresCode(err error) string {
	if typed, ok := errors.AsType[*pgconn.PgError](err); ok {
		return typed.Code
	}
	return ""
}

const lockNotAvailable = "55P03"

// disconnected reports whether a session that was working has ended, so that a new one may do better.
func disconnected(err error) bool {
	if _, connecting := errors.AsType[*pgconn.ConnectError](err); connecting {
		return false
	}
	if code := postgresCode(err); code != "" {
		return strings.HasPrefix(code, "08") || strings.HasPrefix(code, "57P") || code == "25P03"
	}
	_, network := errors.AsType[*net.OpError](err)
	return network || errors.Is(err, driver.ErrBadConn) || errors.Is(err, sql.ErrConnDone) ||
		errors.Is(err, pgconn.ErrConnClosed) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF)
}

// explain leaves alone any error that is not the database's. No failure of the database itself is
// final: operations wait for it.
func (p *postgres) explain(err error) error {
	if _, explained := errors.AsType[*api.Error](err); explained || err == nil || errors.Is(err, context.Canceled) {
		return err
	}
	_, connecting := errors.AsType[*pgconn.ConnectError](err)
	code := postgresCode(err)
	class := code[:min(2, len(code))]
	switch {
	case class == "28" || class == "3D" || class == "3F" || code == "42501":
		return p.unavailable(err, "Check the user, password and database in DROVER_DATABASE. The database must exist, and the user be allowed to create tables in it.")
	case code == lockNotAvailable:
		return p.unavailable(errors.New("another process is keeping it locked"), "Try again. PostgreSQL's pg_locks shows who holds the lock.")
	case connecting || disconnected(err) || slices.Contains([]string{"25", "40", "53", "55", "57", "58", "XX"}, class):
		return p.unavailable(err, "Clusters keep running, and operations go on once it is back. Check PostgreSQL and DROVER_DATABASE, then try again.")
	case code == "22021" || code == "22P05" || code == "54000":
		return api.Errorf(api.CodeInvalid, "a name or a value is too long, is not UTF-8, or has a NUL character in it")
	default:
		return err
	}
}

func (p *postgres) unavailable(cause error, remedy string) error {
	// pgx says the same for each of its attempts, on a line of its own.
	lines := strings.Split(cause.Error(), "\n")
	why := strings.TrimSpace(lines[len(lines)-1])
	if typed, ok := errors.AsType[*pgconn.PgError](cause); ok {
		why = typed.Message
	}
	return api.Errorf(api.CodeUnavailable, "cannot use the database %s: %s", p, why).WithRemedy("%s", remedy)
}

// A doubt is the failure of a commit that may have happened all the same.
type doubt struct{ error }

func (d doubt) Unwrap() error { return d.error }

// InDoubt reports whether an Update that failed with err may have been stored.
func InDoubt(err error) bool {
	_, is := errors.AsType[doubt](err)
	return is
}

// explainCommit is sure that nothing was stored only if the server has said so.
func (p *postgres) explainCommit(err error) error {
	if postgresCode(err) != "" && !disconnected(err) || errors.Is(err, pgx.ErrTxCommitRollback) {
		return p.explain(err)
	}
	return doubt{api.Errorf(api.CodeUnavailable, "the connection to the database %s broke as a change was being stored, so it may or may not have been", p).
		WithRemedy("Once the database is back, see with drover operation list whether it took effect.")}
}
