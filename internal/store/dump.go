package store

import (
	"cmp"
	"context"
	"database/sql"
	"io"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/admin/snapshot"
)

// Dump writes one consistent snapshot of all projects, and holds up no writer.
func (s *Store) Dump(ctx context.Context, to io.Writer, withKey bool) error {
	return s.view(ctx, func(view Reader) error {
		header, err := view.header(ctx, withKey)
		if err != nil {
			return err
		}
		file, err := snapshot.NewWriter(to, header)
		if err == nil {
			err = view.copyTables(ctx, file)
		}
		if err != nil {
			return err
		}
		return file.Close()
	})
}

// Spool returns a snapshot without the key, in a file that has no name.
func (s *Store) Spool(ctx context.Context) (io.ReadCloser, error) {
	if err := s.checkExists(ctx); err != nil {
		return nil, err
	}
	if err := s.home.make(); err != nil {
		return nil, s.home.explain(err)
	}
	file, err := os.CreateTemp(string(s.home), "backup-*"+draftSuffix)
	if err != nil {
		return nil, s.home.explain(err)
	}
	if err = cmp.Or(os.Remove(file.Name()), s.Dump(ctx, file, false)); err == nil {
		_, err = file.Seek(0, io.SeekStart)
	}
	if err != nil {
		file.Close()
		return nil, s.home.explain(err)
	}
	return file, nil
}

// view gives read a reader that sees the database as it was at one instant.
func (s *Store) view(ctx context.Context, read func(Reader) error) error {
	if err := s.checkExists(ctx); err != nil {
		return err
	}
	options := &sql.TxOptions{ReadOnly: true}
	if s.postgres != nil {
		options.Isolation = sql.LevelRepeatableRead
	}
	begun, err := s.readers.BeginTx(ctx, options)
	if err != nil {
		return s.Explain(err)
	}
	defer func() { _ = begun.Rollback() }()
	if _, err := s.readVersions(ctx, begun); err != nil {
		return s.Explain(err)
	}
	return s.Explain(read(Reader{store: s, tx: &Tx{sql: begun}}))
}

func (s *Store) checkExists(ctx context.Context) error {
	exists, err := s.attach(ctx)
	if err == nil && !exists {
		err = api.Errorf(api.CodeNotFound, "there is no database of Drover's in %s", s.place()).WithRemedy("Check DROVER_HOME and DROVER_DATABASE.")
	}
	return err
}

func (s *Store) place() string {
	if s.postgres != nil {
		return s.postgres.String()
	}
	return string(s.home)
}

func (r Reader) header(ctx context.Context, withKey bool) (snapshot.Header, error) {
	header, _, err := first(ctx, r, func(rows *sql.Rows) (h snapshot.Header, err error) {
		err = rows.Scan(&h.Installation, &h.Clusters)
		return h, err
	}, `SELECT value, (SELECT count(*) FROM cluster) FROM setting WHERE name = 'installation'`)
	if err != nil {
		return header, err
	}
	header.Created, header.Schema = r.store.now().UTC(), schemaVersion
	if header.KeyID, err = r.keyInUse(ctx); err != nil || !withKey {
		return header, err
	}
	master, err := r.loadKey(ctx)
	if master != nil {
		header.HasKey, header.Key = true, string(formatKeys(master))
	}
	return header, err
}

// tables lists those that outlast processes. On SQLite each comes after those that it refers to.
func (r Reader) tables(ctx context.Context) ([]string, error) {
	query := `SELECT name FROM sqlite_schema WHERE type = 'table' ORDER BY rowid`
	if r.store.postgres != nil {
		query = `SELECT tablename::text FROM pg_tables WHERE schemaname = current_schema() ORDER BY 1`
	}
	names, err := list(ctx, r, scanValue[string], query)
	ours := ownTables()
	return slices.DeleteFunc(names, func(name string) bool { return name == "replica" || !ours[name] }), err
}

// ownTables are those that a migration makes, as PostgreSQL may hold others beside them.
func ownTables() map[string]bool {
	ours := map[string]bool{}
	made := regexp.MustCompile(`(?:CREATE TABLE|RENAME TO) (\w+)`)
	files, _ := migrations.ReadDir("migrations")
	for _, file := range files {
		text, _ := migrations.ReadFile("migrations/" + file.Name())
		for _, match := range made.FindAllSubmatch(text, -1) {
			ours[string(match[1])] = true
		}
	}
	return ours
}

func (r Reader) copyTables(ctx context.Context, to snapshot.Sink) error {
	tables, err := r.tables(ctx)
	for i := 0; err == nil && i < len(tables); i++ {
		err = r.copyTable(ctx, tables[i], to)
	}
	return err
}

func (r Reader) copyTable(ctx context.Context, table string, to snapshot.Sink) error {
	rows, err := r.tx.sql.QueryContext(ctx, `SELECT * FROM `+quoted(table))
	if err != nil {
		return err
	}
	defer rows.Close()
	types, err := rows.ColumnTypes()
	if err != nil {
		return err
	}
	columns, values, targets := make([]string, len(types)), make([]any, len(types)), make([]any, len(types))
	for i, column := range types {
		columns[i], targets[i] = column.Name(), &values[i]
	}
	if err := to.Table(table, columns); err != nil {
		return err
	}
	for rows.Next() {
		if err := rows.Scan(targets...); err != nil {
			return err
		}
		for i, value := range values {
			if number, is := value.(int64); is && types[i].DatabaseTypeName() == "BOOLEAN" {
				values[i] = number != 0
			}
		}
		if err := to.Row(values); err != nil {
			return err
		}
	}
	return rows.Err()
}

func quoted(name string) string { return `"` + strings.ReplaceAll(name, `"`, `""`) + `"` }

// A filler is a snapshot.Sink that inserts rows, several to a statement.
type filler struct {
	exec func(query string, args ...any) error

	insert        string
	width, weight int
	pending       []any
}

func (f *filler) Table(name string, columns []string) error {
	err := f.flush()
	names := make([]string, len(columns))
	for i, column := range columns {
		names[i] = quoted(column)
	}
	f.insert, f.width = `INSERT INTO `+quoted(name)+` (`+strings.Join(names, ", ")+`) VALUES `, len(columns)
	return err
}

func (f *filler) Row(values []any) error {
	const mostValues, mostBytes = 96, 1 << 20
	for _, value := range values {
		switch value := value.(type) {
		case string:
			f.weight += len(value)
		case []byte:
			f.weight += len(value)
		}
	}
	if f.pending = append(f.pending, values...); len(f.pending) < mostValues && f.weight < mostBytes {
		return nil
	}
	return f.flush()
}

func (f *filler) flush() error {
	if len(f.pending) == 0 {
		return nil
	}
	var query strings.Builder
	for i := range f.pending {
		switch {
		case i == 0:
			query.WriteString(f.insert + "(")
		case i%f.width == 0:
			query.WriteString("), (")
		default:
			query.WriteString(", ")
		}
		query.WriteString("$" + strconv.Itoa(i+1))
	}
	values := f.pending
	f.pending, f.weight = nil, 0
	return f.exec(query.String()+")", values...)
}

// replaceAll puts the content of a SQLite database of the present schema in the place of this one's.
func (t *Tx) replaceAll(ctx context.Context, source *Store) error {
	return source.view(ctx, func(view Reader) error {
		tables, err := view.tables(ctx)
		for i := len(tables) - 1; err == nil && i >= 0; i-- {
			err = t.exec(ctx, `DELETE FROM `+quoted(tables[i]))
		}
		fill := &filler{exec: func(query string, args ...any) error { return t.exec(ctx, query, args...) }}
		if err == nil {
			err = view.copyTables(ctx, fill)
		}
		if err == nil {
			err = fill.flush()
		}
		if err != nil {
			return err
		}
		t.workChanged = true
		return t.followSequences(ctx)
	})
}
