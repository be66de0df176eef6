package admin_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/admin"
	"github.com/drover/drover/internal/admin/snapshot"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/store"
	"github.com/drover/drover/internal/testenv"
)

func unzip(t *testing.T, data []byte) []byte {
	t.Helper()
	from, err := gzip.NewReader(bytes.NewReader(data))
	must(t, err)
	text, err := io.ReadAll(from)
	must(t, err)
	return text
}

func zip(t *testing.T, text []byte) []byte {
	t.Helper()
	var data bytes.Buffer
	to := gzip.NewWriter(&data)
	_, err := to.Write(text)
	must(t, err)
	must(t, to.Close())
	return data.Bytes()
}

// rowsOf returns those of a snapshot in order, but for the ones that say where the database is.
func rowsOf(t *testing.T, data []byte) (rows []string) {
	t.Helper()
	table := ""
	for line := range strings.Lines(string(unzip(t, data))) {
		if strings.HasPrefix(line, `{"table"`) {
			table = line
		}
		if strings.HasPrefix(line, `{"row"`) && !strings.Contains(table, "cluster_home") && !strings.Contains(line, `["restored"`) {
			rows = append(rows, table+line)
		}
	}
	return slices.Sorted(slices.Values(rows))
}

func TestABackupGoesFromEitherDatabaseToTheOther(t *testing.T) {
	r := newRigOn(t, "")
	r.apply("a")
	_, err := r.CreateBackup(r.ctx, "a")
	must(t, err)
	first, key := r.backUp(), r.read(r.keyFile())
	if bytes.Contains(unzip(t, first), bytes.TrimSpace(key)) || bytes.Contains(unzip(t, first), []byte("PRIVATE KEY")) {
		t.Fatal("the backup holds a key")
	}
	backup := first
	for _, database := range []string{testenv.Postgres(t), ""} {
		r.close()
		r.home = admin.Home{Folder: filepath.Join(t.TempDir(), "new"), Database: database}
		refused(t, r.tryRestore(backup, nil), api.CodeInvalid, "needs the key", "--key")
		must(t, r.tryRestore(backup, key))
		r.open()
		if backup = r.backUp(); !slices.Equal(rowsOf(t, backup), rowsOf(t, first)) {
			t.Fatalf("the rows went from\n%s\nto\n%s", rowsOf(t, first), rowsOf(t, backup))
		}
	}
	r.takeOver(results{"a": api.TakeoverCurrent})
	r.apply("a", nodes(5))
}

func TestABackupCanCarryItsKey(t *testing.T) {
	r := newRig(t)
	r.apply("a")
	var backup bytes.Buffer
	must(t, r.home.BackUpWithKey(r.ctx, &backup))
	r.close()
	r.home = admin.Home{Folder: t.TempDir(), Database: testenv.Database(t)}
	r.restore(backup.Bytes())
	r.takeOver(results{"a": api.TakeoverCurrent})
	r.apply("a", nodes(5))
}

func TestABackupIsOneInstantWhileOthersWrite(t *testing.T) {
	r := newRig(t)
	must(t, r.Store().Prepare(r.ctx))
	ctx, stop := context.WithCancel(r.ctx)
	var writer sync.WaitGroup
	defer writer.Wait()
	defer stop()
	writer.Go(func() {
		for ctx.Err() == nil {
			name := "twin-" + store.NewID()
			_ = r.Store().Update(ctx, func(tx *store.Tx) error {
				if err := tx.AddEvents(ctx, []api.Event{{Message: name}}); err != nil {
					return err
				}
				return tx.PinHostKey(ctx, api.HostKey{Host: "h" + store.NewID(), Key: name})
			})
		}
	})
	seen := map[int]bool{}
	eventually(t, "backups have seen several writes", func() bool {
		events, keys := 0, 0
		for _, row := range rowsOf(t, r.backUp()) {
			if strings.HasPrefix(row, `{"table":"event"`) {
				events++
			} else if strings.HasPrefix(row, `{"table":"host_key"`) {
				keys++
			}
		}
		if seen[events] = true; events != keys {
			t.Fatalf("a backup has %d of one table's rows and %d of their twins", events, keys)
		}
		return len(seen) > 8
	})
}

func written(t *testing.T, schema int, fill func(*snapshot.Writer) error) []byte {
	t.Helper()
	var data bytes.Buffer
	to, err := snapshot.NewWriter(&data, snapshot.Header{Snapshot: api.Snapshot{Schema: schema}})
	must(t, err)
	must(t, to.Table("setting", []string{"name", "value"}))
	must(t, to.Row([]any{"installation", "earlier"}))
	must(t, fill(to))
	must(t, to.Close())
	return data.Bytes()
}

func TestARestoreThatIsRefusedChangesNothing(t *testing.T) {
	r := newRig(t)
	r.apply("a")
	backup := r.backUp()
	r.apply("a", nodes(5))
	refused(t, r.tryRestore(backup, nil), api.CodeBusy, "is working on the database", "--force")
	before := rowsOf(t, r.backUp())
	r.close()

	text, flipped := unzip(t, backup), slices.Clone(backup)
	flipped[len(flipped)/2] ^= 1
	for want, data := range map[string][]byte{
		"no backup of Drover's": []byte("name: shop\n"),
		"start is damaged":      nil,
		"cut short":             backup[:len(backup)-20],
		"is damaged":            flipped,
		"checksum":              zip(t, bytes.Replace(text, []byte("1.0.0"), []byte("1.0.1"), 1)),
		"after its end":         slices.Concat(backup, backup),
		"newer Drover":          written(t, 999, func(*snapshot.Writer) error { return nil }),
		"not Drover's":          written(t, 3, func(to *snapshot.Writer) error { return to.Table("other", []string{"a"}) }),
	} {
		refused(t, r.tryRestore(data, nil), api.CodeInvalid, want)
	}
	refused(t, r.tryRestore(backup, bytes.Repeat([]byte("ab"), 32)), api.CodeInvalid, "needs the key", "the one given")
	refused(t, r.tryRestore(backup, []byte("password")), api.CodeInvalid, "does not hold a key")
	_, _, err := r.home.Restore(r.ctx, bytes.NewReader(backup), nil, false, func(api.Snapshot) error { return api.Errorf(api.CodeConsent, "no") })
	refused(t, err, api.CodeConsent)

	r.open()
	if !slices.Equal(rowsOf(t, r.backUp()), before) {
		t.Error("the database changed")
	}
	r.apply("a", nodes(3))
}

func TestAForcedRestoreStopsWhatRunsAndKeepsWhatItReplaces(t *testing.T) {
	r := newRig(t)
	r.apply("a")
	backup := r.backUp()
	r.apply("b")
	_, replaced, err := r.home.Restore(r.ctx, bytes.NewReader(backup), nil, true, agree)
	must(t, err)
	r.frozen("a")
	if about, err := snapshot.Verify(bytes.NewReader(r.read(replaced))); err != nil || about.Clusters != 2 {
		t.Errorf("what was replaced is kept as %+v: %v", about, err)
	}
	r.takeOver(results{"a": api.TakeoverCurrent, "b": api.TakeoverFound})
	r.apply("b", nodes(5))
}

func TestADamagedOrMissingDatabaseIsRestored(t *testing.T) {
	r := newRigOn(t, "")
	r.apply("a")
	backup, file := r.backUp(), filepath.Join(r.home.Folder, "drover.db")
	for _, harm := range []func() error{
		func() error { return os.WriteFile(file, bytes.Repeat([]byte("junk"), 4096), 0o600) },
		func() error { return os.Remove(file) },
	} {
		r.close()
		must(t, harm())
		r.restore(backup)
		r.frozen("a")
		r.takeOver(results{"a": api.TakeoverCurrent})
		r.settled("a")
	}
	if kept, _ := filepath.Glob(filepath.Join(r.home.Folder, "replaced-*", "drover.db")); len(kept) != 1 {
		t.Errorf("the damaged file is kept as %v", kept)
	}
}

func TestAnOlderBackupIsMigrated(t *testing.T) {
	r := newRig(t)
	r.restore(written(t, 3, func(to *snapshot.Writer) error {
		must(t, to.Table("operation", []string{"seq", "id", "project", "cluster_id", "cluster", "phase", "owner", "job", "crashes", "data"}))
		return to.Row([]any{int64(1), "op1", "default", "c1", "old", "ended", "", int64(0), int64(0), `{"id":"op1","cluster":"old","state":"succeeded"}`})
	}))
	if got := r.operation("op1"); got.Cluster != "old" {
		t.Errorf("the operation came back as %+v", got)
	}
	r.takeOver(results{})
	r.apply("a")
}

func TestAMoveGoesOnWhereTheOldDatabaseStood(t *testing.T) {
	r := newRigOn(t, "")
	r.apply("a")
	id, old := r.stall("a"), r.options()
	_, err := r.home.Move(r.ctx)
	refused(t, err, api.CodeInvalid, "DROVER_DATABASE")
	r.home.Database = testenv.Postgres(t)
	_, err = r.home.Move(r.ctx)
	refused(t, err, api.CodeBusy, "is working on the database")
	r.close()

	for range 2 {
		about, err := r.home.Move(r.ctx)
		if must(t, err); about.Clusters != 1 {
			t.Errorf("moved %+v", about)
		}
	}
	_, err = engine.Open(r.ctx, old)
	refused(t, err, api.CodeFailed, "has moved to PostgreSQL")
	_, err = admin.Home{Folder: r.home.Folder, Database: testenv.Postgres(t)}.Move(r.ctx)
	refused(t, err, api.CodeFailed, "has moved to PostgreSQL")

	r.open()
	r.farm.Cut("a", "main-3", false)
	must(t, r.RunUntilIdle(r.ctx, []string{id}))
	r.finish(id)
	r.settled("a")
	r.apply("a", nodes(5))
}

func TestAMoveRefusesADatabaseThatIsInUse(t *testing.T) {
	r := newRigOn(t, testenv.Postgres(t))
	r.apply("theirs")
	r.close()
	taken := r.home.Database
	r.home = admin.Home{Folder: t.TempDir()}
	r.open()
	r.apply("ours")
	r.close()
	_, err := admin.Home{Folder: r.home.Folder, Database: taken}.Move(r.ctx)
	refused(t, err, api.CodeInvalid, "is not empty")
	r.open()
	r.apply("ours", nodes(5))
}
