package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strconv"

	"github.com/drover/drover/api"
)

// versions are those of Drover's tables and of the queue's.
type versions struct{ schema, river int }

const bothVersions = `(SELECT coalesce(max(version_id), 0) FROM goose_db_version),
	(SELECT coalesce(max(version), 0) FROM river_migration WHERE line = 'main')`

// selectNewer has a row for each migration that this program does not know.
var selectNewer = `SELECT 1 FROM goose_db_version WHERE version_id > ` + strconv.Itoa(schemaVersion) +
	` UNION ALL SELECT 1 FROM river_migration WHERE line = 'main' AND version > ` + strconv.Itoa(riverVersion)

// A rowSource is a pool or a transaction.
type rowSource interface {
	QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row
}

// readVersions fails if a newer Drover has migrated the database, which it may do at any time.
func (s *Store) readVersions(ctx context.Context, from rowSource) (found versions, err error) {
	if err := from.QueryRowContext(ctx, `SELECT `+bothVersions).Scan(&found.schema, &found.river); err != nil {
		return found, err
	}
	return found, s.refuseNewer(found)
}

// A newerError keeps its identity, so that a restore does not take the database for a damaged one.
type newerError struct{ shown *api.Error }

func (e newerError) Error() string { return e.shown.Error() }
func (e newerError) Unwrap() error { return e.shown }

// IsNewer reports whether an error says that a newer Drover has migrated the database.
func IsNewer(err error) bool {
	_, newer := errors.AsType[newerError](err)
	return newer
}

func (s *Store) refuseNewer(found versions) error {
	var gap string
	switch {
	case found.schema > schemaVersion:
		gap = fmt.Sprintf("its schema is version %d, and this Drover's is %d", found.schema, schemaVersion)
	case found.river > riverVersion:
		gap = fmt.Sprintf("its queue's schema is version %d, and this Drover's is %d", found.river, riverVersion)
	default:
		return nil
	}
	name := s.home.path(databaseFile)
	if s.postgres != nil {
		name = s.postgres.String()
	}
	return newerError{api.Errorf(api.CodeFailed, "the database %s was written by a newer Drover: %s", name, gap).
		WithRemedy("Use that version or a later one. Nothing was changed.")}
}

// takeTurn waits a short while for a transaction's turn among processes, which on SQLite it has
// from its start. A migration takes the same turn, so none can come between the check and the writes.
func (s *Store) takeTurn(ctx context.Context, tx *sql.Tx) error {
	if s.postgres != nil {
		// One round trip, but two statements, so that the second sees what the lock's last holder wrote.
		result, err := tx.ExecContext(ctx, `SELECT pg_advisory_xact_lock(`+turnLock+`); `+selectNewer)
		if err != nil {
			return err
		}
		if rows, err := result.RowsAffected(); err != nil || rows == 0 {
			return err
		}
	}
	_, err := s.readVersions(ctx, tx)
	return err
}
