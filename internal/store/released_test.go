package store

import (
	"io/fs"
	"path/filepath"
	"testing"

	"github.com/pressly/goose/v3"
	"github.com/riverqueue/river/riverdriver/riversqlite"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

// The first release had three migrations, and these rows are as it wrote them.
func TestReleasedDatabaseOpensWhole(t *testing.T) {
	ctx, dir := t.Context(), sqliteHome(t)
	must(t, home(dir).make())
	db := openPool(createEmpty(t, filepath.Join(dir, databaseFile)), draftOptions, 1)
	must(t, migrateQueue(ctx, riversqlite.New(db)))
	ok(ok(goose.NewProvider(goose.DialectSQLite3, db, ok(fs.Sub(migrations, "migrations")), goose.WithDisableGlobalRegistry(true))).UpTo(ctx, 3))
	master, record := key(randomKey()), in(api.OperationRunning, newRecord("coord"))
	must(t, home(dir).writeKeys(master))
	id, operation := record.Cluster.ID, record.Operation.ID
	for statement, args := range map[string][]any{
		`setting VALUES ('installation', 'old'), ('key', $1)`:                          {master.id()},
		`cluster VALUES ($1, 'default', 'coord', 'shop', 7, 1, $2)`:                    {id, toJSON(record.Cluster)},
		`operation VALUES (1, $1, 'default', $2, 'coord', 'active', 'gone', 5, 1, $3)`: {operation, id, toJSON(record.Operation)},
		`event VALUES (41, 'default', 'coord', $1, '{"message": "old"}')`:              {operation},
		`backup VALUES (1, 'b', 'default', 'coord', 1, '{"id": "b"}')`:                 nil,
		`revision VALUES ($1, 1, 1, 'apply', TRUE, '{"kind": "etcd"}')`:                {id},
		`revision_settings VALUES ($1, 1, '{"main-1": "text"}')`:                       {id},
		`published VALUES ($1, 'digest', '["main-1"]')`:                                {id},
		`pin VALUES ($1, 'etcd', 'sum')`:                                               {id},
		`host_key VALUES ('default', 'a', '{"host": "a", "key": "one"}')`:              nil,
		`cluster_secret VALUES ($1, 'ca', $2)`:                                         {id, ok(master.seal(clusterSecretName(id, "ca"), []byte("own")))},
		`user_secret VALUES ('ref', $1)`:                                               {ok(master.seal(userSecretName("ref"), []byte("user's")))},
		`secret_use VALUES ($1, 'ref')`:                                                {id},
	} {
		ok(db.Exec(`INSERT INTO `+statement, args...))
	}
	must(t, useLog(ctx, db))
	must(t, db.Close())

	s := open(t, dir)
	equal(t, []string{
		ok(s.Installation(ctx)), ok(s.Events(ctx, api.EventQuery{}))[0].Message, ok(s.Backup(ctx, "b")).ID, ok(s.Revisions(ctx, id))[0].Spec.Kind,
		ok(s.RevisionSettings(ctx, id))[1]["main-1"], ok(s.Published(ctx, id))[0][0], ok(s.Pins(ctx, id))["etcd"], ok(s.HostKey(ctx, "a")).Key,
		string(ok(s.ClusterSecret(ctx, id, "ca", nil))), string(ok(s.Secret(ctx, "ref"))),
	}, []string{"old", "old", "b", "etcd", "text", "main-1", "sum", "one", "own", "user's"})
	want := model.Clone(record)
	want.Cluster.Project, want.Operation.Interrupted = api.DefaultProject, true
	equal(t, ok(s.Record(ctx, "coord")), want)
	equal(t, ok(s.Owners(ctx)), []string{"gone"})

	must(t, claim(t, s, record, "new", 6).Save(ctx, 1, in(api.OperationSucceeded, record), []api.Event{{}}))
	equal(t, ok(s.Events(ctx, api.EventQuery{After: 41}))[0].ID, 42)
}
