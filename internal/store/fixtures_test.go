package store

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/testenv"
)

// databases holds the URL of each home's, if that is PostgreSQL.
var databases sync.Map

// newHome is on the database that DROVER_TEST_DATABASE names.
func newHome(tb testing.TB) string { return homeOn(tb, testenv.Database(tb)) }

// sqliteHome is for tests of the database's own files.
func sqliteHome(tb testing.TB) string { return homeOn(tb, "") }

// homeOn has characters that mean something in a URI.
func homeOn(tb testing.TB, database string) string {
	home := filepath.Join(tb.TempDir(), "a home?#%20")
	databases.Store(home, database)
	return home
}

func databaseOf(home string) string {
	value, _ := databases.Load(home)
	database, _ := value.(string)
	return database
}

func open(tb testing.TB, home string) *Store {
	tb.Helper()
	s, err := Open(tb.Context(), Options{Home: home, Database: databaseOf(home)})
	must(tb, err)
	tb.Cleanup(func() { must(tb, s.Close()) })
	return s
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// ok is for calls whose failure needs no more than a stack trace.
func ok[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func equal[T any](tb testing.TB, got, want T) {
	tb.Helper()
	if toJSON(got) != toJSON(want) {
		tb.Fatalf("got  %s\nwant %s", toJSON(got), toJSON(want))
	}
}

func refused(tb testing.TB, err error, code api.Code, words ...string) {
	tb.Helper()
	if !api.HasCode(err, code) {
		tb.Fatalf("got %v, want an error with code %s", err, code)
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			tb.Fatalf("%q does not say %q", err, word)
		}
	}
}

func newRecord(name string) model.Record {
	return model.Record{
		Cluster: model.Cluster{ID: NewID(), Name: name, Manifest: "shop", Target: model.Target{
			Serial: 1, Revision: 1, Cause: "apply", Spec: api.Spec{Kind: "etcd", Version: "3.6.17"},
		}},
		Operation: &model.Operation{Operation: api.Operation{ID: NewID(), Cluster: name, State: api.OperationPending}},
	}
}

func trySave(tb testing.TB, s *Store, record model.Record, events ...api.Event) error {
	return s.Update(tb.Context(), func(tx *Tx) error { return tx.Save(tb.Context(), record, events) })
}

func save(tb testing.TB, s *Store, record model.Record, events ...api.Event) model.Record {
	tb.Helper()
	must(tb, trySave(tb, s, record, events...))
	return record
}

func in(state api.OperationState, record model.Record) model.Record {
	record = model.Clone(record)
	record.Operation.State = state
	return record
}

func forget(tb testing.TB, s *Store, record model.Record) {
	tb.Helper()
	must(tb, s.Update(tb.Context(), func(tx *Tx) error { return tx.Forget(tb.Context(), record.Cluster.ID) }))
}

func claim(tb testing.TB, s *Store, record model.Record, owner string, job int64) *Journal {
	tb.Helper()
	must(tb, s.Update(tb.Context(), func(tx *Tx) error { return tx.Assign(tb.Context(), record.Operation.ID, owner, job) }))
	return ok(s.Claim(tb.Context(), record.Operation.ID, job))
}

func read(path string) string { return string(ok(os.ReadFile(path))) }

func addBackup(ctx context.Context, s *Store, backup Backup) error {
	return s.Update(ctx, func(tx *Tx) error { return tx.AddBackup(ctx, backup, nil) })
}
