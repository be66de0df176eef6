package store

import (
	"context"
	"database/sql"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"strconv"
	"strings"

	"github.com/pressly/goose/v3"
	"github.com/riverqueue/river/riverdriver"
	"github.com/riverqueue/river/riverdriver/riversqlite"
	"github.com/riverqueue/river/rivermigrate"
	sqlite3 "modernc.org/sqlite/lib"
)

//go:embed migrations/*.sql
var migrations embed.FS

// The newest migrations, so that opening a current database loads neither migrator.
const riverVersion = 8

var schemaVersion = newestMigration()

func newestMigration() int {
	files, _ := migrations.ReadDir("migrations")
	return versionOf(files[len(files)-1].Name())
}

func versionOf(file string) int {
	number, _, _ := strings.Cut(file, "_")
	version, _ := strconv.Atoi(number)
	return version
}

func (s *Store) upgrade(ctx context.Context) error {
	if current, err := s.isCurrent(ctx); err != nil || current {
		return err
	}
	unlock, err := s.home.lock(ctx, writerPatience)
	if err != nil {
		return err
	}
	defer unlock()
	if current, err := s.isCurrent(ctx); err != nil || current {
		return err
	}
	return migrate(ctx, s.writer)
}

func (s *Store) isCurrent(ctx context.Context) (bool, error) {
	found, err := s.readVersions(ctx, s.readers)
	if sqliteCode(err) == sqlite3.SQLITE_ERROR {
		return false, s.home.damaged("it does not have Drover's tables")
	}
	return err == nil && found == versions{schemaVersion, riverVersion}, err
}

// initialize turns an empty file into a database.
func initialize(ctx context.Context, path, installation string) (err error) {
	db := openPool(path, draftOptions, 1)
	defer func() { err = errors.Join(err, db.Close()) }()
	if err := migrate(ctx, db); err != nil {
		return err
	}
	if _, err := db.ExecContext(ctx, `INSERT INTO setting VALUES ('installation', $1)`, installation); err != nil {
		return err
	}
	return useLog(ctx, db)
}

// useLog puts a database in WAL mode for good, so that readers never wait for a writer.
func useLog(ctx context.Context, db *sql.DB) error {
	_, err := db.ExecContext(ctx, `PRAGMA journal_mode = WAL`)
	return err
}

func migrate(ctx context.Context, db *sql.DB) error {
	if err := migrateQueue(ctx, riversqlite.New(db)); err != nil {
		return err
	}
	files, err := fs.Sub(migrations, "migrations")
	if err != nil {
		return err
	}
	return migrateSchema(ctx, goose.DialectSQLite3, db, files)
}

func migrateQueue(ctx context.Context, driver riverdriver.Driver[*sql.Tx]) error {
	river, err := rivermigrate.New(driver, &rivermigrate.Config{Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		return err
	}
	if _, err := river.Migrate(ctx, rivermigrate.DirectionUp, nil); err != nil {
		return fmt.Errorf("migrating the queue's tables: %w", err)
	}
	return nil
}

func migrateSchema(ctx context.Context, dialect goose.Dialect, db *sql.DB, files fs.FS, options ...goose.ProviderOption) error {
	provider, err := goose.NewProvider(dialect, db, files, append(options, goose.WithDisableGlobalRegistry(true))...)
	if err != nil {
		return err
	}
	if _, err := provider.Up(ctx); err != nil {
		return fmt.Errorf("migrating the database: %w", err)
	}
	return nil
}
