package artifact

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/disk"
	"github.com/drover/drover/internal/host"
	"github.com/drover/drover/internal/model"
)

// The folders of a cache. Everything is made under tmp and arrives elsewhere by rename, software
// before its record, so readers need no lock.
const (
	softwareDir  = "software"  // a folder for each tree digest
	indexDir     = "index"     // a folder of records for each key
	downloadsDir = "downloads" // verified downloads, by sha256
	standInsDir  = "stand-ins" // links to this computer's own software
	aptDir       = "apt"       // apt's lists, for each architecture
	locksDir     = "locks"
	tmpDir       = "tmp"
)

// sealedAt is the modification time of all software, in Unix seconds, so that any write shows.
const sealedAt = 946_684_800

// A store is the cache's folder.
type store struct {
	dir string
	// err says why there is no folder.
	err error
}

// A record says which software an origin gave.
type record struct {
	Entry
	Origin string `json:"origin"`
	// Shape fingerprints the files' names, sizes, times and execute bits.
	Shape string `json:"shape"`
	// Succeeds is a pin that the source could no longer give, and that this software serves for.
	Succeeds string `json:"succeeds,omitempty"`
	// Imported is when a bundle brought it, in Unix nanoseconds.
	Imported int64 `json:"imported,omitempty"`
}

func newStore(dir string) store {
	if dir == "" {
		user, err := os.UserCacheDir()
		if err != nil {
			return store{err: err}
		}
		dir = filepath.Join(user, "drover")
	}
	dir, err := filepath.Abs(dir)
	return store{dir: dir, err: err}
}

func (s store) path(parts ...string) string { return filepath.Join(s.dir, filepath.Join(parts...)) }

func (s store) downloadPath(sum string) string { return s.path(downloadsDir, sum) }

// records skips those that cannot be read, which are then fetched again.
func (s store) records(key string) []record {
	if s.err != nil {
		return nil
	}
	files, _ := os.ReadDir(s.path(indexDir, key))
	var records []record
	for _, file := range files {
		var found record
		data, err := os.ReadFile(s.path(indexDir, key, file.Name()))
		if err == nil && json.Unmarshal(data, &found) == nil && isSum(found.Digest) && found.Pin != "" && found.Origin != "" {
			found.Dir = s.path(softwareDir, found.Digest)
			records = append(records, found)
		}
	}
	return records
}

func (s store) allRecords() ([]record, error) {
	if s.err != nil {
		return nil, s.err
	}
	keys, err := os.ReadDir(s.path(indexDir))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var records []record
	for _, key := range keys {
		records = append(records, s.records(key.Name())...)
	}
	return records, nil
}

// intact reads the software only if its shape has changed, as it does when a cache is copied.
func (store) intact(r record) bool {
	if shape, _, err := measure(r.Dir); err != nil || shape == r.Shape {
		return err == nil
	}
	if !hasDigest(r.Dir, r.Digest) {
		return false
	}
	_ = seal(r.Dir) // A cache that cannot be written is still good to read.
	return true
}

func hasDigest(dir, digest string) bool {
	actual, err := host.TreeDigest(dir)
	return err == nil && actual == digest
}

func measure(dir string) (shape string, bytes int64, err error) {
	var listing strings.Builder
	err = eachFile(dir, func(name string, info fs.FileInfo) error {
		bytes += info.Size()
		fmt.Fprintln(&listing, name, info.Size(), info.ModTime().UnixNano(), info.Mode()&0o100)
		return nil
	})
	return model.Digest(listing.String()), bytes, err
}

// seal makes files read-only, since machines get hard links to them, and durable. Folders stay
// writable so that anyone can delete the cache.
func seal(dir string) error {
	return eachFile(dir, func(name string, info fs.FileInfo) error {
		if !info.Mode().IsRegular() {
			return nil
		}
		name = filepath.Join(dir, name)
		mode := fs.FileMode(0o444)
		if info.Mode()&0o100 != 0 {
			mode = 0o555
		}
		return errors.Join(os.Chmod(name, mode), os.Chtimes(name, time.Time{}, time.Unix(sealedAt, 0)), disk.Flush(name))
	})
}

func eachFile(dir string, visit func(name string, info fs.FileInfo) error) error {
	return fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		return visit(name, info)
	})
}

// commit moves verified software and its downloads into the cache, and then records it.
func (s store) commit(ctx context.Context, key string, r record, from scratch) (Entry, error) {
	placed, err := s.place(ctx, from)
	if err != nil {
		return Entry{}, err
	}
	r.Digest, r.Shape, r.Bytes, r.Dir = placed.Digest, placed.Shape, placed.Bytes, placed.Dir
	downloads, err := os.ReadDir(from.downloads)
	for _, file := range downloads {
		err = errors.Join(err, move(filepath.Join(from.downloads, file.Name()), s.downloadPath(file.Name())))
	}
	if err != nil {
		return Entry{}, err
	}
	return r.Entry, s.write(key, r, from)
}

// place moves from.tree into the cache, and returns as much of a record as the files tell.
func (s store) place(ctx context.Context, from scratch) (r record, err error) {
	if err := seal(from.tree); err != nil {
		return r, err
	}
	if r.Digest, err = host.TreeDigest(from.tree); err != nil {
		return r, err
	}
	r.Dir = s.path(softwareDir, r.Digest)
	if err := s.install(ctx, r, from); err != nil {
		return r, err
	}
	// A folder that was there already has links of another time, since sealing leaves those alone.
	r.Shape, r.Bytes, err = measure(r.Dir)
	return r, err
}

// install replaces only a damaged folder, since a sound one may be being read.
func (s store) install(ctx context.Context, r record, from scratch) error {
	// Two keys can have the same content.
	lock, err := s.lock(ctx, r.Digest, func() {})
	if err != nil {
		return err
	}
	defer lock.Close()
	if hasDigest(r.Dir, r.Digest) {
		return nil
	}
	if err := os.Rename(r.Dir, filepath.Join(from.dir, "damaged-"+r.Digest)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return move(from.tree, r.Dir)
}

func (s store) write(key string, r record, from scratch) error {
	data, err := json.Marshal(r)
	if err != nil {
		return err
	}
	draft := filepath.Join(from.dir, "record")
	if err := os.WriteFile(draft, data, 0o644); err != nil {
		return err
	}
	return move(draft, s.path(indexDir, key, model.Digest([]string{r.Origin, r.Pin + r.Succeeds})+".json"))
}

func move(from, to string) error {
	if err := os.MkdirAll(filepath.Dir(to), 0o755); err != nil {
		return err
	}
	return os.Rename(from, to)
}

// explain takes an error without a code for a fault of the cache's folder.
func (s store) explain(err error) *api.Error {
	typed, ok := errors.AsType[*api.Error](err)
	switch {
	case ok:
		return typed
	case s.err != nil:
		return api.Errorf(api.CodeFailed, "there is no folder for the artifact cache: %v", s.err).WithRemedy("Set DROVER_CACHE to one.")
	case disk.Full(err):
		return api.Errorf(api.CodeFailed, "the disk that holds the artifact cache %s is full: %v", s.dir, err).
			WithRemedy("Free some space, or set DROVER_CACHE to a folder on another disk, and try again.")
	default:
		return api.Errorf(api.CodeFailed, "cannot use the artifact cache %s: %v", s.dir, err).
			WithRemedy("Make it a folder that you can write, or set DROVER_CACHE to one.")
	}
}
