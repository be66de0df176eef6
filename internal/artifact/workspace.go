package artifact

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/drover/drover/internal/model"
)

// A workspace is a temporary folder, named after the lock that its owner holds. The kernel frees
// the lock when the owner dies, which is how sweep knows that the folder is litter.
type workspace struct {
	dir  string
	lock *os.File
}

// keyEnd separates a workspace's key from the random rest of its name. That rest keeps a dead
// owner's last children out of the next owner's folder.
const keyEnd = "~"

// A scratch holds the folders for one attempt at a source.
type scratch struct {
	dir string
	// tree becomes the entry, and the files in downloads are kept with it.
	tree, downloads string
	work            string
}

// begin takes the key's lock, and calls waiting once if another holds it.
func (s store) begin(ctx context.Context, key string, waiting func()) (*workspace, error) {
	if s.err != nil {
		return nil, s.err
	}
	if err := os.MkdirAll(s.path(tmpDir), 0o755); err != nil {
		return nil, err
	}
	lock, err := s.lock(ctx, key, waiting)
	if err != nil {
		return nil, err
	}
	s.sweep(key)
	dir, err := os.MkdirTemp(s.path(tmpDir), key+keyEnd)
	if err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	return &workspace{dir: dir, lock: lock}, nil
}

func (w *workspace) end() {
	_ = os.RemoveAll(w.dir) // What is left is swept later.
	_ = w.lock.Close()
}

func (w *workspace) scratch() (scratch, error) {
	dir, err := os.MkdirTemp(w.dir, "")
	if err != nil {
		return scratch{}, err
	}
	made := scratch{dir: dir, tree: filepath.Join(dir, "tree"), downloads: filepath.Join(dir, "downloads"), work: filepath.Join(dir, "work")}
	for _, folder := range []string{made.tree, made.downloads, made.work} {
		if err := os.Mkdir(folder, 0o755); err != nil {
			return scratch{}, err
		}
	}
	return made, nil
}

// borrow lends use a scratch that is not kept. Uses with one name take turns.
func (s store) borrow(ctx context.Context, name string, use func(scratch) error) error {
	work, err := s.begin(ctx, "inspect-"+model.Digest(name), func() {})
	if err != nil {
		return err
	}
	defer work.end()
	scratch, err := work.scratch()
	if err != nil {
		return err
	}
	return use(scratch)
}

// sweep removes the workspaces of dead owners, as far as it can. held names the keys whose locks
// the caller has.
func (s store) sweep(held ...string) {
	if s.err != nil {
		return
	}
	folders, _ := os.ReadDir(s.path(tmpDir))
	for _, folder := range folders {
		key, _, ours := strings.Cut(folder.Name(), keyEnd)
		if !ours {
			continue
		}
		if slices.Contains(held, key) {
			_ = os.RemoveAll(s.path(tmpDir, folder.Name()))
		} else if lock, err := s.tryLock(key); err == nil {
			_ = os.RemoveAll(s.path(tmpDir, folder.Name()))
			_ = lock.Close()
		}
	}
}

// lock polls, since a blocking flock cannot be canceled. Closing the file frees the lock.
func (s store) lock(ctx context.Context, key string, waiting func()) (*os.File, error) {
	const interval = 20 * time.Millisecond
	for first := true; ; first = false {
		lock, err := s.tryLock(key)
		if !errors.Is(err, syscall.EWOULDBLOCK) {
			return lock, err
		}
		if first {
			waiting()
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(interval):
		}
	}
}

func (s store) tryLock(key string) (*os.File, error) {
	if err := os.MkdirAll(s.path(locksDir), 0o755); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(s.path(locksDir, key), os.O_RDWR|os.O_CREATE, 0o666)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}
