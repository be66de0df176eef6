package artifact

import (
	"archive/tar"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"time"
	"unicode"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/disk"
	"github.com/drover/drover/internal/model"
)

// Import puts a bundle's software into the cache. It keeps none of it unless all is sound.
func (c *Cache) Import(ctx context.Context, bundle io.Reader) ([]Entry, error) {
	var entries []Entry
	err := c.store.borrow(ctx, bundleIndex, func(scratch scratch) error {
		cargo, err := unpackBundle(ctx, bundle, scratch.work)
		if err != nil {
			return err
		}
		entries, err = c.store.stow(ctx, cargo, scratch)
		return err
	})
	return entries, c.explain(ctx, err)
}

// IsBundle reports whether a file begins as a bundle does, whatever has become of the rest.
func IsBundle(file io.Reader) bool {
	stream, err := gzip.NewReader(file)
	if err != nil {
		return false
	}
	header, err := tar.NewReader(stream).Next()
	return err == nil && header.Name == bundleIndex
}

func unpackBundle(ctx context.Context, bundle io.Reader, dir string) ([]Cargo, error) {
	stream, err := gzip.NewReader(bundle)
	if err != nil {
		return nil, notABundle()
	}
	archive := tar.NewReader(stream)
	cargo, err := readIndex(archive)
	if err != nil {
		return nil, err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	to := &extractor{root: root}
	for _, item := range cargo {
		to.limit += item.Bytes
	}
	if err = to.unpackTar(ctx, archive); err == nil {
		err = finish(stream)
	}
	for _, item := range cargo {
		if err == nil {
			err = item.verify(root)
		}
	}
	if err != nil && !disk.Full(err) {
		return nil, damagedBundle(err)
	}
	return cargo, err
}

// finish reads on to gzip's own checksum, which tar stops short of.
func finish(stream io.Reader) error {
	const maxPadding = 1 << 20
	_, err := io.CopyN(io.Discard, stream, maxPadding)
	switch {
	case err == nil:
		return errors.New("more follows its end")
	case errors.Is(err, io.EOF):
		return nil
	}
	return err
}

func notABundle() error {
	return api.Errorf(api.CodeInvalid, "the file is not a bundle of artifacts").WithRemedy("Give one that drover artifact bundle wrote.")
}

func damagedBundle(cause error) error {
	if errors.Is(cause, io.ErrUnexpectedEOF) {
		cause = errors.New("it is cut short")
	}
	return api.Errorf(api.CodeInvalid, "the bundle is damaged: %v", cause).
		WithRemedy("Nothing was kept. Copy it again, or write it again with drover artifact bundle.")
}

func readIndex(archive *tar.Reader) ([]Cargo, error) {
	const maxIndex = 16 << 20
	header, err := archive.Next()
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return nil, damagedBundle(err)
	}
	if err != nil || header.Name != bundleIndex || header.Size > maxIndex {
		return nil, notABundle()
	}
	var index contents
	if err := json.NewDecoder(archive).Decode(&index); err != nil {
		return nil, damagedBundle(fmt.Errorf("its index cannot be read: %w", err))
	}
	if index.Format != bundleFormat {
		return nil, api.Errorf(api.CodeInvalid, "the bundle has format %d, and this Drover reads only %d", index.Format, bundleFormat).
			WithRemedy("Use the same release of Drover on both sides.")
	}
	for i, item := range index.Cargo {
		if !item.wellFormed() {
			return nil, damagedBundle(fmt.Errorf("entry %d of its index is malformed", i+1))
		}
	}
	return index.Cargo, nil
}

// wellFormed guards the fields that become file names, and those that are printed.
func (c Cargo) wellFormed() bool {
	const maxBytes = 1 << 40
	version, err := model.ParseVersion(c.Version)
	names := regexp.MustCompile(`^[a-z0-9][a-z0-9-]{0,63} (any|[a-z0-9]{1,16}/[a-z0-9]{1,16})$`)
	return err == nil && version.Patch >= 0 && version.String() == c.Version && names.MatchString(c.Package+" "+c.Platform) &&
		isSum(c.Digest) && c.Pin != "" && c.Serves != "" && c.Bytes >= 0 && c.Bytes < maxBytes &&
		!strings.ContainsFunc(c.Source+c.Build+c.Pin, unicode.IsControl)
}

// verify checks an unpacked entry's content, and that no link leads out of it.
func (c Cargo) verify(unpacked *os.Root) error {
	name := path.Join(softwareDir, c.Digest)
	for _, folder := range []string{softwareDir, name} {
		if info, err := unpacked.Lstat(folder); err != nil || !info.IsDir() {
			return fmt.Errorf("it lacks the files of %s %s", c.Package, c.Version)
		}
	}
	tree, err := unpacked.OpenRoot(name)
	if err != nil {
		return err
	}
	defer tree.Close()
	dir := filepath.Join(unpacked.Name(), name)
	err = eachFile(dir, func(name string, info fs.FileInfo) error {
		if info.Mode().IsRegular() {
			return nil
		}
		target, _ := tree.Readlink(name)
		_, err := tree.Stat(name)
		if err != nil && !errors.Is(err, fs.ErrNotExist) || !filepath.IsLocal(path.Join(path.Dir(name), target)) {
			return fmt.Errorf("the link %q leads out of %s", name, c.Package)
		}
		return nil
	})
	if err == nil && !hasDigest(dir, c.Digest) {
		err = fmt.Errorf("the files of %s %s do not match their digest", c.Package, c.Version)
	}
	return err
}

// stow moves verified cargo from scratch.work into the cache, all software before any record.
func (s store) stow(ctx context.Context, cargo []Cargo, from scratch) ([]Entry, error) {
	stowed := map[string]record{}
	for _, item := range cargo {
		if _, done := stowed[item.Digest]; done {
			continue
		}
		placed, err := s.place(ctx, scratch{dir: from.dir, tree: filepath.Join(from.work, softwareDir, item.Digest)})
		if err != nil {
			return nil, err
		}
		stowed[item.Digest] = placed
	}
	entries := []Entry{}
	now := time.Now().UnixNano()
	for _, item := range cargo {
		placed := stowed[item.Digest]
		item.Dir, item.Bytes = placed.Dir, placed.Bytes
		made := record{Entry: item.Entry, Origin: importedOrigin(item.Serves, item.Source), Shape: placed.Shape, Imported: now}
		if err := s.write(keyOf(item.Package, item.Version, item.Platform), made, from); err != nil {
			return nil, err
		}
		entries = append(entries, item.Entry)
	}
	return entries, nil
}
