package store

import (
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/pressly/goose/v3"
	"github.com/riverqueue/river/riverdriver/riversqlite"
	"github.com/riverqueue/river/rivermigrate"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

func pinKey(t *testing.T, s *Store, key string) error {
	return s.Update(t.Context(), func(tx *Tx) error {
		return tx.PinHostKey(t.Context(), api.HostKey{Host: "a", Key: key, Fingerprint: "of " + key})
	})
}

func TestADatabaseFromBeforeHostKeysTakesThem(t *testing.T) {
	ctx, home := t.Context(), t.TempDir()
	db := openPool(createEmpty(t, filepath.Join(home, databaseFile)), draftOptions, 1)
	ok(ok(rivermigrate.New(riversqlite.New(db), nil)).Migrate(ctx, rivermigrate.DirectionUp, nil))
	ok(ok(goose.NewProvider(goose.DialectSQLite3, db, ok(fs.Sub(migrations, "migrations")), goose.WithDisableGlobalRegistry(true))).UpTo(ctx, 2))
	ok(db.Exec(`INSERT INTO setting VALUES ('installation', 'old')`))
	ok(db.Exec(`INSERT INTO cluster (id, name, manifest, serial, data) VALUES ('c', 'coord', 'shop', 1, '{"id": "c", "name": "coord"}')`))
	must(t, useLog(ctx, db))
	must(t, db.Close())

	s := open(t, home)
	must(t, pinKey(t, s, "one"))
	equal(t, []string{ok(s.Installation(ctx)), ok(s.Record(ctx, "coord")).Cluster.ID, ok(s.HostKey(ctx, "a")).Key}, []string{"old", "c", "one"})
}

func createEmpty(t *testing.T, path string) string {
	must(t, os.WriteFile(path, nil, privateFile))
	return path
}

func TestAPinNeverReplacesAnother(t *testing.T) {
	ctx, s := t.Context(), open(t, newHome(t))
	must(t, pinKey(t, s, "one"))
	must(t, pinKey(t, s, "one"))
	refused(t, pinKey(t, s, "two"), api.CodeInvalid, "of one is pinned", "forget-key")
	must(t, s.Update(ctx, func(tx *Tx) error { return tx.ForgetHostKey(ctx, "a") }))
	must(t, pinKey(t, s, "two"))
	equal(t, ok(s.HostKeys(ctx)), []api.HostKey{{Host: "a", Key: "two", Fingerprint: "of two"}})
}

func TestTheInstallationIsKnownBeforeItsHomeExists(t *testing.T) {
	home := newHome(t)
	s := open(t, home)
	id := ok(s.Installation(t.Context()))
	if _, err := os.Stat(home); !os.IsNotExist(err) {
		t.Fatalf("asking made the home: %v", err)
	}
	must(t, s.Prepare(t.Context()))
	equal(t, ok(open(t, home).Installation(t.Context())), id)
}

func TestAProvidersSecretLastsWhileAStrayOrABackupNamesIt(t *testing.T) {
	ctx, s, record := t.Context(), open(t, newHome(t)), newRecord("coord")
	rack := api.Provider{Key: &api.Secret{Value: []byte("private")}}
	record.Cluster.State.Strays = map[string]model.Machine{"main-1": {Provider: rack}}
	refused(t, trySave(t, s, record), api.CodeInternal, "unencrypted")
	must(t, s.Update(ctx, func(tx *Tx) error {
		*rack.Key = api.Secret{Ref: ok(tx.PutSecret(ctx, rack.Key.Value))}
		return tx.Save(ctx, record, nil)
	}))
	must(t, addBackup(ctx, s, Backup{Backup: api.Backup{ID: "b"}, Providers: map[string]api.Provider{"rack": rack}}))
	forget(t, s, record)
	equal(t, string(ok(s.Secret(ctx, rack.Key.Ref))), "private")
	must(t, s.DeleteBackup(ctx, "b"))
	_, err := s.Secret(ctx, rack.Key.Ref)
	refused(t, err, api.CodeNotFound)
}
