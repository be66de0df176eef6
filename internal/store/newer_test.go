package store

import (
	"bytes"
	"fmt"
	"io"
	"testing"

	"github.com/drover/drover/api"
)

func TestNewerDatabaseIsRefusedOnEveryWayIn(t *testing.T) {
	for name, newHome := range map[string]func(*testing.T) string{
		databaseFile: func(t *testing.T) string { return t.TempDir() },
		"PostgreSQL": func(t *testing.T) string { return postgresHome(t) },
	} {
		t.Run(name, func(t *testing.T) {
			ctx, home := t.Context(), newHome(t)
			options := Options{Home: home, Database: databaseOf(home)}
			running := open(t, home)
			save(t, running, newRecord("coord"))
			var backup bytes.Buffer
			must(t, running.Dump(ctx, &backup, false))
			ok(running.DB().Exec(`INSERT INTO goose_db_version (version_id, is_applied) VALUES ($1, TRUE)`, schemaVersion+1))

			_, opening := Open(ctx, options)
			_, _, restoring := Restore(ctx, options, Restoration{From: &backup, Force: true, Confirm: func(api.Snapshot) error { return nil }})
			writing := running.Update(ctx, func(tx *Tx) error { return tx.Save(ctx, newRecord("late"), nil) })
			for _, err := range []error{opening, restoring, writing, running.Dump(ctx, io.Discard, false)} {
				refused(t, err, api.CodeFailed, name, fmt.Sprintf("newer Drover: its schema is version %d, and this Drover's is %d", schemaVersion+1, schemaVersion))
			}
			_, err := running.Record(ctx, "late")
			refused(t, err, api.CodeNotFound)
		})
	}
}
