package backups

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

// markSuffix names the locked file that stands beside a folder while it is made or removed.
// Only a marked folder is ever swept, so losing the database never costs a backup.
const markSuffix = ".pending"

// Delete removes a backup, unless a restore still needs it.
func (s *Shelf) Delete(ctx context.Context, id string) error {
	backup, err := s.Find(ctx, id)
	if err != nil {
		return err
	}
	records, err := s.store.AllRecords(ctx)
	if err != nil {
		return err
	}
	for _, record := range records {
		cluster := record.Cluster
		finished := cluster.Converged != nil && cluster.Converged.Restore.Generation == cluster.Target.Restore.Generation
		if cluster.Target.Restore.Backup.ID == id && !finished {
			return api.Errorf(api.CodeInvalid, "%s is being restored from backup %s", cluster.Name, id).
				WithRemedy("Delete the backup once that has finished. To see where it stands: drover why %s", cluster.Name)
		}
	}
	s.sweep(ctx)
	return s.remove(ctx, backup.ID)
}

func (s *Shelf) remove(ctx context.Context, id string) error {
	mark, err := s.mark(id)
	if err != nil {
		return api.Errorf(api.CodeFailed, "backup %s cannot be removed: %v", id, err)
	}
	defer s.settle(context.WithoutCancel(ctx), id, mark)
	return s.store.DeleteBackup(ctx, id)
}

func automatic(cause string) bool { return cause != CauseCreate && cause != CauseImport }

// prune removes a cluster's older automatic backups. What it fails to remove waits for the next time.
func (s *Shelf) prune(ctx context.Context, cluster string) {
	list, err := s.List(ctx, cluster)
	list = slices.DeleteFunc(list, func(backup api.Backup) bool { return !automatic(backup.Cause) })
	if err != nil || len(list) <= keptAutomatic {
		return
	}
	records, err := s.store.AllRecords(ctx)
	if err != nil {
		return
	}
	for _, backup := range list[keptAutomatic:] {
		named := func(record model.Record) bool { return record.Cluster.Target.Restore.Backup.ID == backup.ID }
		if !slices.ContainsFunc(records, named) {
			_ = s.remove(ctx, backup.ID)
		}
	}
}

// mark creates and locks a backup's mark. It fails with syscall.EWOULDBLOCK if another holds it.
func (s *Shelf) mark(id string) (*os.File, error) {
	if err := os.MkdirAll(s.dir, 0o700); err != nil {
		return nil, err
	}
	path := filepath.Join(s.dir, id+markSuffix)
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		file.Close()
		return nil, err
	}
	return file, nil
}

// settle removes a marked folder that has no record, and then the mark. If it cannot, the mark
// stays for a later sweep.
func (s *Shelf) settle(ctx context.Context, id string, mark *os.File) {
	defer mark.Close()
	_, err := s.store.Backup(ctx, id)
	if api.HasCode(err, api.CodeNotFound) {
		err = os.RemoveAll(filepath.Join(s.dir, id))
	}
	if err == nil {
		_ = os.Remove(mark.Name())
	}
}

// sweep settles the marks of processes that died.
func (s *Shelf) sweep(ctx context.Context) {
	entries, _ := os.ReadDir(s.dir)
	for _, entry := range entries {
		id, marked := strings.CutSuffix(entry.Name(), markSuffix)
		if !marked || id == "" || strings.Contains(id, ".") {
			continue
		}
		// A mark without a folder may have been made an instant ago, and not be locked yet.
		if _, err := os.Lstat(filepath.Join(s.dir, id)); err != nil && !s.old(entry) {
			continue
		}
		if mark, err := s.mark(id); err == nil {
			s.settle(ctx, id, mark)
		}
	}
}

func (s *Shelf) old(entry os.DirEntry) bool {
	info, err := entry.Info()
	return err == nil && s.now().Sub(info.ModTime()).Minutes() > 1
}

func syncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
