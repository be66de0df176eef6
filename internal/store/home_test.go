package store

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/drover/drover/api"
)

const childHome = "DROVER_TEST_STORE_HOME"

func TestMain(m *testing.M) {
	if home := os.Getenv(childHome); home != "" {
		ctx := context.Background()
		s := ok(Open(ctx, Options{Home: home, Database: os.Args[1]}))
		ok(s.AllRecords(ctx))
		ok(0, s.Prepare(ctx))
		ok(0, s.Update(ctx, func(tx *Tx) error { return tx.Save(ctx, newRecord(NewID()), nil) }))
		fmt.Print(ok(s.Installation(ctx)), ok(s.SecretRef(ctx, []byte("same"))))
		ok(0, s.Close())
		return
	}
	m.Run()
}

// usedHome is closed, and has one cluster, a key and a last good copy.
func usedHome(t *testing.T) (home, database string) {
	home = sqliteHome(t)
	s := open(t, home)
	must(t, s.Prepare(t.Context()))
	save(t, s, in(api.OperationSucceeded, newRecord("coord")))
	must(t, s.Close())
	return home, filepath.Join(home, databaseFile)
}

func TestReadingCreatesNothing(t *testing.T) {
	ctx, home := t.Context(), newHome(t)
	s := open(t, home)
	equal(t, len(ok(s.AllRecords(ctx)))+len(ok(s.Operations(ctx, "", 0)))+len(ok(s.Events(ctx, api.EventQuery{}))), 0)
	_, err := s.Record(ctx, "coord")
	refused(t, err, api.CodeNotFound, "coord")
	ok(s.SecretRef(ctx, []byte("value")))
	must(t, s.CheckKey(ctx))
	if _, err := os.Stat(home); !os.IsNotExist(err) {
		t.Fatalf("the home exists: %v", err)
	}
	save(t, open(t, home), newRecord("coord"))
	equal(t, ok(s.Record(ctx, "coord")).Cluster.Name, "coord")
}

func TestManyProcessesCreateOneHome(t *testing.T) {
	home := newHome(t)
	outputs := make([]strings.Builder, 8)
	var children []*exec.Cmd
	for i := range outputs {
		child := exec.CommandContext(t.Context(), os.Args[0], databaseOf(home))
		child.Env, child.Stdout, child.Stderr = append(os.Environ(), childHome+"="+home), &outputs[i], os.Stderr
		must(t, child.Start())
		children = append(children, child)
	}
	for i, child := range children {
		must(t, child.Wait())
		equal(t, outputs[i].String(), outputs[0].String())
	}
	equal(t, len(ok(open(t, home).AllRecords(t.Context()))), len(children))
}

func TestHomeIsPrivate(t *testing.T) {
	home, _ := usedHome(t)
	s := open(t, home)
	defer ok(s.TakeLease()).Drop()
	save(t, s, newRecord("other"))
	must(t, filepath.WalkDir(home, func(path string, entry fs.DirEntry, err error) error {
		if mode := ok(entry.Info()).Mode(); mode.Perm()&0o077 != 0 {
			t.Errorf("%s has mode %v", path, mode)
		}
		return err
	}))
}

func TestVersionsAreThoseOfTheMigrations(t *testing.T) {
	home, _ := usedHome(t)
	equal(t, ok(open(t, home).isCurrent(t.Context())), true)
}

func TestOlderDatabaseIsMigrated(t *testing.T) {
	home, _ := usedHome(t)
	ok(open(t, home).DB().Exec(`DELETE FROM river_migration WHERE version = $1`, riverVersion))
	s := open(t, home)
	equal(t, ok(s.isCurrent(t.Context())), true)
	ok(s.Record(t.Context(), "coord"))
}

func TestNewerQueueIsRefused(t *testing.T) {
	home, _ := usedHome(t)
	ok(open(t, home).DB().Exec(`INSERT INTO river_migration (line, version) VALUES ('main', $1)`, riverVersion+1))
	_, err := Open(t.Context(), Options{Home: home})
	refused(t, err, api.CodeFailed, "newer Drover", "queue's schema")
}

func TestReadersDoNotWaitForAWriter(t *testing.T) {
	ctx := t.Context()
	home, _ := usedHome(t)
	must(t, open(t, home).Update(ctx, func(tx *Tx) error {
		must(t, tx.Save(ctx, newRecord("uncommitted"), nil))
		other := open(t, home)
		records := ok(other.AllRecords(ctx))
		equal(t, len(records), 1)
		refused(t, other.Publish(ctx, records[0].Cluster.ID, []string{"main-1"}), api.CodeUnavailable, "locked")
		return nil
	}))
}

func TestDamagedDatabaseIsLeftAloneAndRecovered(t *testing.T) {
	for name, damage := range map[string]func(string) string{
		"empty":     func(string) string { return "" },
		"one byte":  func(data string) string { return data[:1] },
		"halved":    func(data string) string { return data[:len(data)/2] },
		"text":      func(string) string { return strings.Repeat("not a database\n", 1000) },
		"bad pages": func(data string) string { return data[:4096] + strings.Repeat("\xa5", len(data)-4096) },
		"bad row":   func(data string) string { return strings.ReplaceAll(data, `"manifest":`, `"manifest"?`) },
	} {
		t.Run(name, func(t *testing.T) {
			home, database := usedHome(t)
			damaged := damage(read(database))
			must(t, os.WriteFile(database, []byte(damaged), privateFile))
			s, err := Open(t.Context(), Options{Home: home})
			if err == nil {
				_, err = s.AllRecords(t.Context())
				must(t, s.Close())
			}
			refused(t, err, api.CodeFailed, "is damaged", "data is safe", filepath.Join(home, copyFile))
			if read(database) != damaged {
				t.Fatal("the database was changed")
			}
			goBackToCopy(t, home)
			s = open(t, home)
			ok(s.Record(t.Context(), "coord"))
			equal(t, ok(list(t.Context(), s.Reader, scanValue[string], `PRAGMA journal_mode`)), []string{"wal"})
		})
	}
}

// goBackToCopy does what the remedy says.
func goBackToCopy(t *testing.T, home string) {
	for _, suffix := range []string{"", "-wal", "-shm"} {
		must(t, os.RemoveAll(filepath.Join(home, databaseFile+suffix)))
	}
	must(t, os.WriteFile(filepath.Join(home, databaseFile), []byte(read(filepath.Join(home, copyFile))), privateFile))
}

func TestLostDatabaseIsNotRecreated(t *testing.T) {
	for _, trace := range []string{keyFile, copyFile, logFile, machinesDir + "/a-machine/file"} {
		home := sqliteHome(t)
		path := filepath.Join(home, trace)
		must(t, os.MkdirAll(filepath.Dir(path), privateDir))
		must(t, os.WriteFile(path, nil, privateFile))
		_, err := Open(t.Context(), Options{Home: home})
		refused(t, err, api.CodeFailed, "is missing", "DROVER_HOME")
		equal(t, len(ok(os.ReadDir(home))), 1)
	}
}

func TestCreationThatWasCutShortStartsAgain(t *testing.T) {
	home := t.TempDir()
	must(t, os.WriteFile(filepath.Join(home, databaseFile+draftSuffix), []byte("half"), privateFile))
	s := open(t, home)
	save(t, s, newRecord("coord"))
	equal(t, s.home.has(databaseFile+draftSuffix), false)
}

func TestHomeThatCannotBeWritten(t *testing.T) {
	home, database := usedHome(t)
	_, err := Open(t.Context(), Options{Home: filepath.Join(database, "below")})
	refused(t, err, api.CodeFailed, "DROVER_HOME", "not a directory")

	// Permissions do not bind root, so SQLite is told to refuse.
	s := open(t, home)
	ok(s.DB().Exec(`PRAGMA query_only = ON`))
	refused(t, trySave(t, s, newRecord("other")), api.CodeFailed, "this user can write")
}

func TestFullDiskLosesNothing(t *testing.T) {
	home, _ := usedHome(t)
	s := open(t, home)
	ok(s.DB().Exec(`PRAGMA max_page_count = 1`))
	large := api.Event{Message: strings.Repeat("x", 1<<20)}
	refused(t, trySave(t, s, newRecord("other"), large), api.CodeUnavailable, "is full")
	equal(t, len(ok(s.AllRecords(t.Context()))), 1)
	ok(s.DB().Exec(`PRAGMA max_page_count = 1000000`))
	save(t, s, newRecord("other"), large)
}

func BenchmarkOpenAndRead(b *testing.B) {
	home := sqliteHome(b)
	s := open(b, home)
	save(b, s, newRecord("coord"))
	must(b, s.Close())
	for b.Loop() {
		s := ok(Open(b.Context(), Options{Home: home}))
		ok(s.Record(b.Context(), "coord"))
		must(b, s.Close())
	}
}

func BenchmarkCreateHome(b *testing.B) {
	for b.Loop() {
		s := ok(Open(b.Context(), Options{Home: sqliteHome(b)}))
		must(b, s.Prepare(b.Context()))
		must(b, s.Close())
	}
}
