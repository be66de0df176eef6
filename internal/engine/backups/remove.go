package backups

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/store"
)

// markSuffix names the locked file that stands beside a folder while it is made or removed.
// Only a marked folder is ever swept, so losing the database never costs a backup.
const markSuffix = ".pending"

// Delete removes a backup, unless a restore still needs it.
func (s *Shelf) Delete(ctx context.Context, id string) error {
	if _, err := s.Find(ctx, id); err != nil {
		return err
	}
	s.sweep(ctx)
	return s.remove(ctx, id, func(cluster model.Cluster) bool {
		return cluster.Converged == nil || cluster.Converged.Restore.Generation != cluster.Target.Restore.Generation
	})
}

// remove asks needs about each cluster whose last restore is from the backup.
func (s *Shelf) remove(ctx context.Context, id string, needs func(model.Cluster) bool) error {
	mark, err := s.mark(id)
	if err != nil {
		return api.Errorf(api.CodeFailed, "backup %s cannot be removed: %v", id, err)
	}
	defer s.settle(context.WithoutCancel(ctx), id, mark)
	var backup store.Backup
	err = s.store.Update(ctx, func(tx *store.Tx) error {
		// A restored database does not know of the restores that began since.
		if err := tx.CheckMayAct(ctx, ""); err != nil {
			return err
		}
		users, err := tx.RestoredFrom(ctx, id)
		if err != nil {
			return err
		}
		if at := slices.IndexFunc(users, needs); at >= 0 {
			return api.Errorf(api.CodeInvalid, "%s is being restored from backup %s", users[at].Name, id).
				WithRemedy("Delete the backup once that has finished. To see where it stands: drover why %s", users[at].Name)
		}
		if backup, err = tx.Backup(ctx, id); err != nil {
			return err
		}
		return tx.DeleteBackup(ctx, id, s.now().Add(2*removalLimit))
	})
	if err != nil || backup.Place == nil {
		return err
	}
	if err := s.discard(ctx, backup); err != nil {
		return api.Errorf(api.CodeFailed, "backup %s is off the list, but its file is still there: %s", id, api.AsError(err).Message).
			WithRemedy("A server tries again for a week. Without one, remove %s yourself.", s.locate(ctx, backup))
	}
	return nil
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

// settle removes a marked folder that is no backup's place, and then the mark. If it cannot, the mark
// stays for a later sweep.
func (s *Shelf) settle(ctx context.Context, id string, mark *os.File) {
	defer mark.Close()
	kept, err := s.store.KeptInHome(ctx, id)
	if err == nil && !kept {
		err = os.RemoveAll(filepath.Join(s.dir, id))
	}
	if err == nil {
		_ = os.Remove(mark.Name())
	}
}

// sweep settles the marks of processes that died.
func (s *Shelf) sweep(ctx context.Context) {
	s.sweepFetched()
	entries, _ := os.ReadDir(s.dir)
	for _, entry := range entries {
		id, marked := strings.CutSuffix(entry.Name(), markSuffix)
		if !marked || id == "" || strings.Contains(id, ".") {
			continue
		}
		// A mark without a folder may have been made an instant ago, and not be locked yet.
		if _, err := os.Lstat(filepath.Join(s.dir, id)); err != nil && !s.older(entry, time.Minute) {
			continue
		}
		if mark, err := s.mark(id); err == nil {
			s.settle(ctx, id, mark)
		}
	}
}

func (s *Shelf) older(entry os.DirEntry, age time.Duration) bool {
	info, err := entry.Info()
	return err == nil && s.now().Sub(info.ModTime()) > age
}
