package artifact

import (
	"archive/tar"
	"compress/gzip"
	"context"
	"encoding/json"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

// A bundle is a tar.gz archive of bundleIndex, and then of software/DIGEST for each entry.
const (
	bundleIndex  = "drover-bundle.json"
	bundleFormat = 1
)

type contents struct {
	Format int     `json:"format"`
	Cargo  []Cargo `json:"artifacts"`
}

// Cargo is an entry as a bundle carries it.
type Cargo struct {
	Entry
	// Serves says which source it stands for, in terms that hold on another computer.
	Serves string `json:"serves"`
}

// Load fetches software as Fetch does, for a bundle.
func (c *Cache) Load(ctx context.Context, pkg Package, ref model.ArtifactRef, platform, pin string) (Cargo, error) {
	entry, err := c.Fetch(ctx, pkg, ref, platform, pin, nil)
	if err != nil {
		return Cargo{}, err
	}
	sources, err := c.sources(pkg, ref.Source)
	if err != nil {
		return Cargo{}, err
	}
	from := sources[max(0, slices.IndexFunc(sources, func(from source) bool { return from.canGive(entry.Pin) }))]
	if serves(from, pkg) == servesPath {
		entry.Source = from.String() // The same content may have been cached from another path.
	}
	return Cargo{Entry: entry, Serves: serves(from, pkg)}, nil
}

// WriteBundle writes the same bytes whenever it is given the same cargo.
func WriteBundle(ctx context.Context, to io.Writer, cargo []Cargo) error {
	index, err := json.MarshalIndent(contents{Format: bundleFormat, Cargo: cargo}, "", "  ")
	if err != nil {
		return err
	}
	zipper, _ := gzip.NewWriterLevel(to, gzip.BestSpeed) // The level is a valid one.
	archive := tar.NewWriter(zipper)
	if err := archive.WriteHeader(&tar.Header{Name: bundleIndex, Mode: 0o644, Size: int64(len(index))}); err != nil {
		return err
	}
	if _, err := archive.Write(index); err != nil {
		return err
	}
	written := map[string]bool{}
	for _, item := range cargo {
		if written[item.Digest] {
			continue
		}
		written[item.Digest] = true
		if err := writeTree(ctx, archive, item.Entry); err != nil {
			return err
		}
	}
	if err := archive.Close(); err != nil {
		return err
	}
	return zipper.Close()
}

func writeTree(ctx context.Context, archive *tar.Writer, entry Entry) error {
	// Damage that is first seen on the far side of an air gap costs a second trip.
	if !hasDigest(entry.Dir, entry.Digest) {
		return api.Errorf(api.CodeFailed, "%s %s is damaged in the cache", entry.Package, entry.Version).
			WithRemedy("Delete %s, so that it is fetched again.", entry.Dir)
	}
	return eachFile(entry.Dir, func(name string, info fs.FileInfo) error {
		if err := ctx.Err(); err != nil {
			return err
		}
		return writeMember(archive, path.Join(softwareDir, entry.Digest, name), filepath.Join(entry.Dir, name), info)
	})
}

func writeMember(archive *tar.Writer, name, from string, info fs.FileInfo) error {
	if info.Mode()&fs.ModeSymlink != 0 {
		target, err := os.Readlink(from)
		if err != nil {
			return err
		}
		return archive.WriteHeader(&tar.Header{Name: name, Mode: 0o777, Typeflag: tar.TypeSymlink, Linkname: target})
	}
	file, err := os.Open(from)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := archive.WriteHeader(&tar.Header{Name: name, Mode: int64(info.Mode().Perm()), Size: info.Size()}); err != nil {
		return err
	}
	_, err = io.Copy(archive, file)
	return err
}
