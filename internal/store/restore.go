package store

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/pressly/goose/v3"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/admin/snapshot"
	"github.com/drover/drover/internal/disk"
)

// stagingDir is where a snapshot becomes a database, before anything else is touched.
const stagingDir = "restore" + draftSuffix

// A Restoration says how to restore a snapshot.
type Restoration struct {
	From io.Reader
	// Key is the text of a key file. It is needed if neither the snapshot nor the home has its key.
	Key []byte
	// Confirm is asked before a database that holds anything is replaced, and its error ends the restore.
	Confirm func(api.Snapshot) error
	// Force allows replacing one that servers or commands are working on.
	Force bool
}

// Restore replaces a database by a snapshot, wholly or not at all, and leaves it awaiting takeover.
// Its secrets end up under the home's key. It also returns where it kept what it replaced, if anything.
func Restore(ctx context.Context, options Options, given Restoration) (about api.Snapshot, replaced string, err error) {
	file, err := snapshot.NewReader(given.From)
	if err != nil {
		return about, "", err
	}
	if file.Schema > schemaVersion {
		return about, "", cmp.Or(file.Copy(nil), snapshot.TooNew("schema", file.Schema, schemaVersion))
	}
	h := home(options.Home)
	stage := home(h.path(stagingDir))
	if err := errors.Join(h.make(), stage.make()); err != nil {
		return about, "", h.explain(err)
	}
	unlock, err := stage.lock(ctx, 0)
	if err != nil {
		return about, "", h.explain(err)
	}
	defer unlock()
	defer os.RemoveAll(string(stage))
	for _, suffix := range sqliteSuffixes() {
		_ = os.Remove(stage.path(databaseFile + suffix)) // They are left if a restore is killed.
	}
	if err := stage.install(databaseFile, func(draft string) error { return unpack(ctx, draft, file) }); err != nil {
		return about, "", h.explain(err)
	}
	staged, err := Open(ctx, Options{Home: string(stage)})
	if err != nil {
		return about, "", err
	}
	defer staged.Close()
	r := restore{Restoration: given, options: options, home: h, about: file.Snapshot, staged: staged}
	if err := r.prepare(ctx, file.Header); err != nil {
		return about, "", err
	}
	replaced, err = r.commit(ctx)
	return file.Snapshot, replaced, err
}

func sqliteSuffixes() []string { return []string{"", "-wal", "-shm"} }

// unpack fills an empty file with the tables as they were, and then migrates them.
func unpack(ctx context.Context, path string, file *snapshot.Reader) (err error) {
	db := openPool(path, draftOptions, 1)
	defer func() { err = cmp.Or(err, db.Close()) }()
	if file.Schema < 1 {
		return snapshot.Damaged("it names no schema")
	}
	if err := migrateTo(ctx, db, file.Schema); err != nil {
		return err
	}
	if err := load(ctx, db, file); err != nil {
		return err
	}
	if err := migrate(ctx, db); err != nil {
		return err
	}
	var faults int
	err = db.QueryRowContext(ctx, `SELECT (SELECT count(*) FROM pragma_foreign_key_check)
		+ NOT EXISTS (SELECT 1 FROM setting WHERE name = 'installation')`).Scan(&faults)
	if err == nil && faults > 0 {
		err = snapshot.Damaged("it lacks rows that others need")
	}
	if err != nil {
		return err
	}
	return useLog(ctx, db)
}

func migrateTo(ctx context.Context, db *sql.DB, version int) error {
	files, err := fs.Sub(migrations, "migrations")
	if err != nil {
		return err
	}
	var later []int64
	for number := version + 1; number <= schemaVersion; number++ {
		later = append(later, int64(number))
	}
	return migrateSchema(ctx, goose.DialectSQLite3, db, files, goose.WithExcludeVersions(later))
}

func load(ctx context.Context, db *sql.DB, file *snapshot.Reader) error {
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	fill := &emptyingFiller{filler{exec: func(query string, args ...any) error {
		_, err := tx.ExecContext(ctx, query, args...)
		if explained := home("").explainSQL(err); err != nil && ctx.Err() == nil && !api.HasCode(explained, api.CodeUnavailable) {
			return snapshot.Damaged("its tables are not Drover's: " + err.Error())
		}
		return err
	}}}
	if err := file.Copy(fill); err != nil {
		return err
	}
	if err := fill.flush(); err != nil {
		return err
	}
	return tx.Commit()
}

// An emptyingFiller first drops the rows that migrations put in a table.
type emptyingFiller struct{ filler }

func (f *emptyingFiller) Table(name string, columns []string) error {
	return cmp.Or(f.filler.Table(name, columns), f.exec(`DELETE FROM `+quoted(name)))
}

// A restore has unpacked its snapshot.
type restore struct {
	Restoration
	options Options
	home    home
	about   api.Snapshot
	staged  *Store
	// newKey is set if the home has none.
	newKey key
}

// prepare makes the staged database one that awaits takeover, under the home's key.
func (r *restore) prepare(ctx context.Context, header snapshot.Header) error {
	from, to, err := r.chooseKeys(header)
	if err != nil {
		return err
	}
	return r.staged.Update(ctx, func(tx *Tx) error {
		if from != nil && from.id() != to.id() {
			if _, err := tx.reseal(ctx, from, to); err != nil {
				return err
			}
		}
		// A takeover finds out anew which home has the machines.
		for _, statement := range []string{`DELETE FROM setting WHERE name = 'restored'`, `DELETE FROM cluster_home`} {
			if err := tx.exec(ctx, statement); err != nil {
				return err
			}
		}
		return tx.AwaitTakeover(ctx, OriginBackup)
	})
}

// chooseKeys returns nil for a snapshot that needs no key and was given none.
func (r *restore) chooseKeys(header snapshot.Header) (from, to key, err error) {
	offered, whole := parseKeys(r.Key)
	switch {
	case r.Key != nil && !whole:
		return nil, nil, errNoKey()
	case r.Key != nil && header.KeyID != "" && keyWithID(offered, header.KeyID) == nil:
		return nil, nil, api.Errorf(api.CodeInvalid, "the backup needs the key %s, and the one given is %s", header.KeyID, offered[0].id()).
			WithRemedy("Nothing was changed. A key that was rotated out is in %s of its home.", retiredDir)
	case header.KeyID != "":
		if from = r.home.findKey(header.KeyID, r.Key, []byte(header.Key)); from == nil {
			return nil, nil, api.Errorf(api.CodeInvalid, "the backup needs the key %s, which is not in %s", header.KeyID, r.home).
				WithRemedy("Nothing was changed. Give --key with your copy of %s as it was when the backup was made.", keyFile)
		}
	default:
		included, _ := parseKeys([]byte(header.Key))
		if known := append(offered, included...); len(known) > 0 {
			from = known[0]
		}
	}
	present, err := r.home.presentKeys()
	if len(present) == 0 {
		r.newKey = from
		return from, from, err
	}
	if to = present[0]; from != nil && keyWithID(present, from.id()) != nil {
		to = from
	}
	return from, to, nil
}

// commit fills a database that works, and moves a SQLite file that does not out of the way.
func (r *restore) commit(ctx context.Context) (replaced string, err error) {
	embedded := r.options.Database == ""
	if embedded && !r.home.has(databaseFile) {
		return r.swap(ctx)
	}
	s, err := Open(ctx, r.options)
	if err == nil {
		replaced, err = r.refill(ctx, s)
		err = cmp.Or(err, s.Close())
	}
	if IsNewer(err) {
		return replaced, api.AsError(err).WithRemedy("Nothing was changed. To go back to this version, restore into an empty database: " +
			"on SQLite, first move " + databaseFile + "* out of the home.")
	}
	if !embedded || !api.HasCode(err, api.CodeFailed) || replaced != "" {
		return replaced, err
	}
	return r.swap(ctx)
}

func (r *restore) refill(ctx context.Context, s *Store) (replaced string, err error) {
	if err := r.checkIdle(ctx, s.Reader); err != nil {
		return "", err
	}
	used, err := s.holdsAnything(ctx)
	if err == nil && used {
		if err = r.Confirm(r.about); err == nil {
			replaced, err = r.keepReplaced(ctx, s)
		}
	}
	if err != nil {
		return "", err
	}
	if err := r.installKey(); err != nil {
		return replaced, err
	}
	return replaced, s.Update(ctx, func(tx *Tx) error {
		if err := r.checkIdle(ctx, tx.Reader); err != nil {
			return err
		}
		return tx.replaceAll(ctx, r.staged)
	})
}

func (r *restore) replacedName() string {
	return "replaced-" + r.staged.now().UTC().Format("20060102-150405.000")
}

func (r *restore) keepReplaced(ctx context.Context, s *Store) (string, error) {
	name := r.replacedName() + ".backup"
	return r.home.path(name), r.home.explain(r.home.install(name, func(draft string) error {
		file, err := os.OpenFile(draft, os.O_WRONLY, 0)
		if err != nil {
			return err
		}
		return cmp.Or(s.Dump(ctx, file, false), file.Close())
	}))
}

func (r *restore) installKey() error {
	if r.newKey == nil {
		return nil
	}
	return r.home.explain(r.home.writeKeys(r.newKey))
}

func (r *restore) checkIdle(ctx context.Context, db Reader) error {
	if r.Force {
		return nil
	}
	if busy, err := db.worked(ctx); err != nil || !busy {
		return err
	}
	return errWorked(db.store.place()).WithRemedy("Stop every drover server and command, and run this again. To restore under them, add --force.")
}

// swap never has a force: a process that has the old file open would go on with it.
func (r *restore) swap(ctx context.Context) (replaced string, err error) {
	h := r.home
	if h.hasLeases() {
		return "", errWorked(string(h)).WithRemedy("Stop every drover server and command, and run this again.")
	}
	if h.has(databaseFile) {
		if err := r.Confirm(r.about); err != nil {
			return "", err
		}
	}
	if err := cmp.Or(r.staged.Close(), r.installKey()); err != nil {
		return "", err
	}
	unlock, err := h.lock(ctx, writerPatience)
	if err != nil {
		return "", h.explain(err)
	}
	defer unlock()
	aside := h.path(r.replacedName())
	for _, suffix := range sqliteSuffixes() {
		if name := databaseFile + suffix; h.has(name) {
			replaced = aside
			if err := cmp.Or(os.MkdirAll(aside, privateDir), os.Rename(h.path(name), filepath.Join(aside, name))); err != nil {
				return "", h.explain(err)
			}
		}
	}
	// Closing has folded the log into the file.
	return replaced, h.explain(cmp.Or(os.Rename(r.staged.home.path(databaseFile), h.path(databaseFile)), disk.Flush(string(h))))
}

func errWorked(place string) *api.Error {
	return api.Errorf(api.CodeBusy, "a server or a command is working on the database in %s, so nothing was changed", place)
}

// worked reports whether any process holds a lease.
func (r Reader) worked(ctx context.Context) (bool, error) {
	if r.store.postgres == nil {
		return r.store.home.hasLeases(), nil
	}
	_, found, err := first(ctx, r, scanValue[int], `SELECT 1 FROM replica WHERE expires > `+databaseNow+` LIMIT 1`)
	return found, err
}

func (h home) hasLeases() bool {
	entries, _ := os.ReadDir(h.path(leasesDir))
	return slices.ContainsFunc(entries, func(entry os.DirEntry) bool { return h.holds(entry.Name()) })
}

func (r Reader) holdsAnything(ctx context.Context) (bool, error) {
	_, found, err := first(ctx, r, scanValue[int], `SELECT 1 WHERE EXISTS (SELECT 1 FROM cluster) OR EXISTS (SELECT 1 FROM operation)
		OR EXISTS (SELECT 1 FROM backup) OR EXISTS (SELECT 1 FROM token) OR EXISTS (SELECT 1 FROM catalogue) OR (SELECT count(*) FROM project) > 1`)
	return found, err
}
