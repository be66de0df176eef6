package backups

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"path"
	"path/filepath"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/caller"
	"github.com/drover/drover/internal/disk"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/store"
)

const (
	// fetchedDir holds the copies that restores from a bucket read, each for fetchedLife after its last use.
	fetchedDir  = "fetched"
	fetchedLife = time.Hour
	// uploadGrace is how long a file without a record may still be on its way to becoming a backup.
	uploadGrace = 24 * time.Hour
	// Litter that cannot be removed is tried again after litterPause, until it is litterLife old.
	litterPause  = 10 * time.Minute
	litterLife   = 7 * 24 * time.Hour
	removalLimit = 30 * time.Second
)

// placeOf returns nil for a cluster whose backups stay in the home.
func placeOf(spec api.Spec) *api.Backups {
	if spec.Backups == nil || spec.Backups.Folder == "" && spec.Backups.S3 == nil {
		return nil
	}
	return &api.Backups{Folder: spec.Backups.Folder, S3: spec.Backups.S3}
}

// placeName keeps apart the projects and clusters that share a folder or a bucket.
func placeName(ctx context.Context, backup store.Backup) string {
	return path.Join(caller.Project(ctx), backup.Cluster, backup.ID, model.BackupFile)
}

// locate says where a backup's file is now. The home may have moved.
func (s *Shelf) locate(ctx context.Context, backup store.Backup) string {
	switch {
	case backup.Place == nil:
		return s.path(backup.ID)
	case backup.Place.S3 != nil:
		return s.object(ctx, backup).String()
	}
	return filepath.Join(backup.Place.Folder, placeName(ctx, backup))
}

// send copies a received file to its place, where it is litter until it is recorded.
func (s *Shelf) send(ctx context.Context, backup store.Backup) error {
	litterAfter := func(ctx context.Context, span time.Duration) error {
		return s.store.Update(ctx, func(tx *store.Tx) error { return tx.AddLitter(ctx, backup, s.now().Add(span)) })
	}
	err := litterAfter(ctx, uploadGrace)
	if err != nil {
		return err
	}
	if backup.Place.S3 != nil {
		err = s.object(ctx, backup).put(ctx, s.path(backup.ID))
	} else if err = copyDurably(s.path(backup.ID), backup.Path); err != nil {
		err = diskError(backup.Place.Folder, err)
	}
	if err != nil {
		_ = litterAfter(context.WithoutCancel(ctx), 0) // Or else it is swept later.
	}
	return err
}

func copyDurably(from, to string) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	dir := filepath.Dir(to)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	file, err := os.OpenFile(to+".partial", os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, source)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	return errors.Join(os.Rename(file.Name(), to), disk.Flush(dir, filepath.Dir(dir)))
}

// reach is object with the newest keys that are known for its bucket, since those that it was
// written with may have been revoked.
func (s *Shelf) reach(ctx context.Context, backup store.Backup) object {
	found := s.object(ctx, backup)
	takes := func(place *api.Backups) bool {
		same := place != nil && place.S3 != nil && place.S3.Endpoint == found.config.Endpoint && place.S3.Bucket == found.config.Bucket
		if same {
			found.config = *place.S3
		}
		return same
	}
	if record, err := s.store.Record(ctx, backup.Cluster); err == nil && takes(record.Cluster.Target.Spec.Backups) {
		return found
	}
	others, _ := s.store.Backups(ctx, backup.Cluster) // Its own keys will have to do.
	for _, other := range others {
		if takes(other.Place) {
			break
		}
	}
	return found
}

// fetch returns the path of a sound copy, on this computer, of a backup in a bucket.
func (s *Shelf) fetch(ctx context.Context, backup store.Backup) (string, error) {
	s.sweepFetched()
	dir := filepath.Join(s.dir, fetchedDir, backup.ID)
	local := filepath.Join(dir, model.BackupFile)
	if sum, _ := disk.SHA256(local); sum == backup.SHA256 {
		return local, os.Chtimes(dir, s.now(), s.now())
	}
	if err := os.MkdirAll(filepath.Dir(dir), 0o700); err != nil {
		return "", diskError(s.dir, err)
	}
	file, err := os.CreateTemp(filepath.Dir(dir), backup.ID+".partial")
	if err != nil {
		return "", diskError(s.dir, err)
	}
	defer os.Remove(file.Name())
	to := &tally{to: file}
	err = s.reach(ctx, backup).get(ctx, to, backup.Bytes+1)
	if unwritten := errors.Join(to.err, file.Close()); unwritten != nil {
		err = diskError(s.dir, unwritten)
	}
	if err == nil {
		err = verify(backup, file.Name())
	}
	if err != nil {
		return "", err
	}
	// The folder comes last, since it would be swept during a transfer that outlasts fetchedLife.
	if err := cmp.Or(os.MkdirAll(dir, 0o700), os.Rename(file.Name(), local)); err != nil {
		return "", diskError(s.dir, err)
	}
	return local, nil
}

func (s *Shelf) sweepFetched() {
	entries, _ := os.ReadDir(filepath.Join(s.dir, fetchedDir))
	for _, entry := range entries {
		if s.older(entry, fetchedLife) {
			_ = os.RemoveAll(filepath.Join(s.dir, fetchedDir, entry.Name()))
		}
	}
}

// discard removes litter.
func (s *Shelf) discard(ctx context.Context, backup store.Backup) error {
	if recorded, err := s.store.HasBackup(ctx, backup.ID); err != nil || recorded {
		return err
	}
	limited, cancel := context.WithTimeout(ctx, removalLimit)
	defer cancel()
	var err error
	if backup.Place.S3 != nil {
		_ = os.RemoveAll(filepath.Join(s.dir, fetchedDir, backup.ID))
		err = s.reach(ctx, backup).remove(limited)
	} else {
		err = os.RemoveAll(filepath.Dir(s.locate(ctx, backup)))
	}
	if err != nil {
		return err
	}
	return s.store.DropLitter(ctx, backup.ID)
}

// Tidy removes some of what failures and crashes have left in the home, in folders and in buckets.
func (s *Shelf) Tidy(ctx context.Context) error {
	s.sweep(ctx)
	if awaits, err := s.store.AwaitsTakeover(ctx); err != nil || awaits {
		return err
	}
	all, err := s.store.TakeLitter(ctx, s.now(), s.now().Add(litterPause))
	for _, litter := range all {
		failure := s.discard(caller.In(ctx, litter.Project), litter.Backup)
		if failure != nil && s.now().Sub(litter.Backup.Created) > litterLife {
			failure = errors.Join(failure, s.store.DropLitter(ctx, litter.Backup.ID))
		}
		err = errors.Join(err, failure)
	}
	return err
}
