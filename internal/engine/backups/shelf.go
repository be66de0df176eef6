// Package backups keeps backup files and their records in step, whenever Drover is killed.
package backups

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/disk"
	"github.com/drover/drover/internal/driver"
	"github.com/drover/drover/internal/engine/keys"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/store"
)

// The causes of backups. Any other marks one that an operation took.
const (
	CauseCreate   = "backup create"
	CauseImport   = "backup import"
	CauseSchedule = "schedule"
)

// A Shelf is a home's backups: a folder for each, which holds the one file model.BackupFile. Those
// of a cluster with a place of its own only pass through.
type Shelf struct {
	dir   string
	store *store.Store
	now   func() time.Time
}

// NewShelf does no I/O.
func NewShelf(dir string, db *store.Store, now func() time.Time) *Shelf {
	return &Shelf{dir: dir, store: db, now: now}
}

func (s *Shelf) path(id string) string { return filepath.Join(s.dir, id, model.BackupFile) }

// Of returns a driver's backups, or refuses its kind by name.
func Of(kind string, of driver.Driver) (driver.Backups, error) {
	if backups, ok := of.(driver.Backups); ok {
		return backups, nil
	}
	return nil, api.Errorf(api.CodeInvalid, "Drover does not back up %s clusters", kind)
}

// Add keeps what write produces as a backup of the cluster, once the driver has found it sound.
func (s *Shelf) Add(ctx context.Context, cluster model.Cluster, kind driver.Backups, cause string, write func(io.Writer) error) (api.Backup, error) {
	s.sweep(ctx)
	id := store.NewID()
	mark, err := s.mark(id)
	if err != nil {
		return api.Backup{}, diskError(s.dir, err)
	}
	defer s.settle(context.WithoutCancel(ctx), id, mark)
	backup, contents, err := s.receive(id, kind, write)
	if err != nil {
		return api.Backup{}, err
	}
	target := targetOf(cluster, contents)
	backup.Cluster, backup.Kind, backup.Cause, backup.Created = cluster.Name, target.Spec.Kind, cause, s.now()
	backup.Version = contents.Version
	if target.Spec.Package != nil {
		backup.Package = target.Spec.Package.Digest
	}
	if cause != CauseImport && (contents.Version == "" || compareSeries(contents.Version, target.Spec.Version) == 0) {
		backup.Version = target.Spec.Version
	}
	target.Spec.Backups = cluster.Target.Spec.Backups
	record := store.Backup{Backup: backup, ClusterID: cluster.ID, Manifest: cluster.Manifest, Providers: target.Providers, Spec: &target.Spec, Place: placeOf(target.Spec)}
	record.Path = s.locate(ctx, record)
	var dataKeys map[string][]byte
	if cause != CauseImport {
		if dataKeys, err = keys.NewRing(s.store, cluster.ID, cluster.Name, s.now).DataKeys(ctx, cluster); err != nil {
			return api.Backup{}, err
		}
	}
	if err := s.keep(ctx, record, dataKeys); err != nil {
		return api.Backup{}, err
	}
	if automatic(cause) || cause == CauseSchedule {
		s.prune(ctx, cluster)
	}
	return record.Backup, nil
}

// keep records a backup once its file is in its place.
func (s *Shelf) keep(ctx context.Context, backup store.Backup, dataKeys map[string][]byte) error {
	if backup.Place != nil {
		if err := s.send(ctx, backup); err != nil {
			return err
		}
	}
	return s.store.Update(ctx, func(tx *store.Tx) error {
		if also, ok := ctx.Value(recordingKey{}).(recording); ok {
			if err := also(tx, backup.Backup); err != nil {
				return err
			}
		}
		return tx.AddBackup(ctx, backup, dataKeys)
	})
}

// targetOf returns what a new cluster for the data should be like: the last that was known to
// work, unless an upgrade has taken the data past it.
func targetOf(cluster model.Cluster, contents driver.Contents) model.Target {
	if cluster.Converged == nil || compareSeries(contents.Version, cluster.Converged.Spec.Version) > 0 {
		return cluster.Target
	}
	return *cluster.Converged
}

// compareSeries takes a version that cannot be read for the oldest.
func compareSeries(a, b string) int {
	first, _ := model.ParseVersion(a)
	second, _ := model.ParseVersion(b)
	return first.Series().Compare(second.Series())
}

// receive gives the file its name only when it is whole, sound and on disk.
func (s *Shelf) receive(id string, kind driver.Backups, write func(io.Writer) error) (api.Backup, driver.Contents, error) {
	path := s.path(id)
	backup := api.Backup{ID: id, Path: path}
	if err := os.Mkdir(filepath.Dir(path), 0o700); err != nil {
		return backup, driver.Contents{}, diskError(s.dir, err)
	}
	file, err := os.OpenFile(path+".partial", os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return backup, driver.Contents{}, diskError(s.dir, err)
	}
	sum := sha256.New()
	to := &tally{to: io.MultiWriter(file, sum)}
	err = write(to)
	if unwritten := errors.Join(to.err, file.Sync(), file.Close()); unwritten != nil {
		err = diskError(s.dir, unwritten)
	}
	if err != nil {
		return backup, driver.Contents{}, err
	}
	contents, err := kind.Inspect(file.Name())
	if err != nil {
		return backup, contents, err
	}
	if err := errors.Join(os.Rename(file.Name(), path), disk.Flush(filepath.Dir(path), s.dir)); err != nil {
		return backup, contents, diskError(s.dir, err)
	}
	backup.Bytes, backup.SHA256, backup.Position = to.bytes, hex.EncodeToString(sum.Sum(nil)), contents.Position
	return backup, contents, nil
}

// A tally counts what is written, and tells the disk's failure from the source's.
type tally struct {
	to    io.Writer
	bytes int64
	err   error
}

func (t *tally) Write(p []byte) (int, error) {
	n, err := t.to.Write(p)
	t.bytes += int64(n)
	if err != nil {
		t.err = err
	}
	return n, err
}

func diskError(dir string, err error) error {
	return api.Errorf(api.CodeFailed, "the backup cannot be written: %v", err).
		WithRemedy("Make sure that %s is writable and has room, and try again.", dir)
}

// List returns the backups of a cluster name, or of all if it is empty, newest first.
func (s *Shelf) List(ctx context.Context, cluster string) ([]api.Backup, error) {
	records, err := s.store.Backups(ctx, cluster)
	list := make([]api.Backup, len(records))
	for i, record := range records {
		list[i] = record.Backup
		list[i].Path = s.locate(ctx, record)
	}
	return list, err
}

// Find returns a backup's record.
func (s *Shelf) Find(ctx context.Context, id string) (store.Backup, error) {
	backup, err := s.store.Backup(ctx, id)
	if !api.HasCode(err, api.CodeNotFound) {
		backup.Path = s.locate(ctx, backup)
		return backup, err
	}
	all, err := s.store.Backups(ctx, "")
	if err != nil {
		return store.Backup{}, err
	}
	ids := make([]string, len(all))
	for i, other := range all {
		ids[i] = other.ID
	}
	return store.Backup{}, api.Errorf(api.CodeNotFound, "there is no backup %q; %s", id, model.Suggest(id, ids))
}

// Verify is Find, but the path is that of a file on this computer that has the right checksum.
func (s *Shelf) Verify(ctx context.Context, id string) (store.Backup, error) {
	backup, err := s.Find(ctx, id)
	switch {
	case err != nil:
	case backup.Place != nil && backup.Place.S3 != nil:
		backup.Path, err = s.fetch(ctx, backup)
	default:
		err = verify(backup, backup.Path)
	}
	return backup, err
}

func verify(backup store.Backup, file string) error {
	sum, err := disk.SHA256(file)
	if err == nil && sum != backup.SHA256 {
		err = errors.New(backup.Path + " does not have the checksum that it was stored with")
	}
	if err != nil {
		return api.Errorf(api.CodeFailed, "backup %s is damaged: %v", backup.ID, err).
			WithRemedy("Put a good copy of the file there, or choose another: drover backup list %s", backup.Cluster)
	}
	return nil
}
