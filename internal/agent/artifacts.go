package agent

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/disk"
	"github.com/drover/drover/internal/host"
)

const (
	// incomingPrefix begins the name of a folder that is being filled. Its filler holds a lock on it.
	incomingPrefix = "incoming-"
	// heldSuffix ends the name of a mark that keeps an artifact between its push and its Stage.
	heldSuffix = ".held"
	heldFor    = time.Hour
)

func (m machine) artifact(digest string) string { return m.path(artifactsDir, digest) }

func checkDigest(digest string) error {
	if len(digest) != 64 || strings.Trim(digest, "0123456789abcdef") != "" {
		return api.Errorf(api.CodeInvalid, "%q is not the digest of an artifact", digest)
	}
	return nil
}

func (m machine) hold(digest string) {
	_ = os.WriteFile(m.artifact(digest)+heldSuffix, nil, 0o600) // Without it, the worst is a second push.
}

// Keep implements host.Agent.
func (a agent) Keep(ctx context.Context, digest string) (has bool, err error) {
	if err := checkDigest(digest); err != nil {
		return false, err
	}
	err = a.change(ctx, func() error {
		if has = exists(a.artifact(digest)); has {
			a.hold(digest)
		}
		return nil
	})
	return has, err
}

// Link makes hard links, or copies where it cannot. Either way the machine no longer needs the cache.
func (a agent) Link(ctx context.Context, artifact host.Artifact, stamp string) error {
	return a.land(ctx, artifact.Digest, 0, func(to *os.Root) error {
		source := os.DirFS(artifact.Dir)
		err := fs.WalkDir(source, ".", func(name string, entry fs.DirEntry, err error) error {
			if err != nil {
				return err
			}
			return a.linkEntry(to, artifact.Dir, name, entry)
		})
		if err != nil {
			return err
		}
		if now, err := host.TreeStamp(artifact.Dir); err != nil || now != stamp {
			return api.Errorf(api.CodeUnavailable, "the artifact in %s changed while it was being read", artifact.Dir)
		}
		return nil
	})
}

func (m machine) linkEntry(to *os.Root, from, name string, entry fs.DirEntry) error {
	source := filepath.Join(from, name)
	switch {
	case entry.IsDir():
		return to.MkdirAll(name, m.artifactMode())
	case entry.Type() == fs.ModeSymlink:
		target, err := os.Readlink(source)
		if err != nil {
			return err
		}
		return to.Symlink(target, name)
	case m.mayLink(source) && os.Link(source, filepath.Join(to.Name(), name)) == nil:
		return nil
	}
	file, err := os.Open(source)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	return m.copyFile(to, name, info.Mode(), file)
}

// artifactMode is that of an artifact's folders and programs. On a host every member's user must
// be able to read it, and only those that are told its digest can find it.
func (m machine) artifactMode() fs.FileMode {
	if m.hostMode {
		return 0o755
	}
	return 0o700
}

// mayLink reports whether a file can be shared with its source, whose mode must stay as it is.
func (m machine) mayLink(source string) bool {
	if !m.hostMode {
		return true
	}
	var file unix.Stat_t
	return unix.Stat(source, &file) == nil && file.Uid == 0 && file.Mode&0o026 == 0o004 && (file.Mode&0o100 == 0 || file.Mode&0o001 != 0)
}

func (m machine) copyFile(to *os.Root, name string, mode fs.FileMode, content io.Reader) error {
	access := m.artifactMode()
	if mode&0o100 == 0 {
		access &^= 0o111
	}
	file, err := to.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, access)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return errors.Join(err, file.Close())
}

// Receive implements host.Agent.
func (a agent) Receive(ctx context.Context, digest string, size int64, archive io.Reader) error {
	return a.land(ctx, digest, size, func(to *os.Root) error {
		if err := a.extract(to, tar.NewReader(archive)); err != nil {
			return err
		}
		got, err := host.TreeDigest(to.Name())
		if err == nil && got != digest {
			return api.Errorf(api.CodeFailed, "an artifact for %s is damaged: its digest is %s and should be %s", a.dir, got, digest).
				WithRemedy("Delete it from Drover's cache, so that it is fetched again.")
		}
		return err
	})
}

func (m machine) extract(to *os.Root, archive *tar.Reader) error {
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return api.Errorf(api.CodeUnavailable, "an artifact did not arrive whole: %v", err)
		}
		switch header.Typeflag {
		case tar.TypeDir:
			err = to.MkdirAll(filepath.Clean(header.Name), m.artifactMode())
		case tar.TypeSymlink:
			err = to.Symlink(header.Linkname, header.Name)
		case tar.TypeReg:
			err = m.copyFile(to, header.Name, header.FileInfo().Mode(), archive)
		default:
			err = fmt.Errorf("%s in an artifact is neither a file, a folder nor a link", header.Name)
		}
		if err != nil {
			return err
		}
	}
}

// land fills a new folder without holding the machine's lock, and then renames it into place. It
// does not begin on a size that would fill the disk under the members.
func (a agent) land(ctx context.Context, digest string, size int64, fill func(*os.Root) error) error {
	if err := checkDigest(digest); err != nil {
		return err
	}
	var incoming lock
	err := a.change(ctx, func() error {
		parent, err := makeDirs(a.dir, artifactsDir)
		if err != nil {
			return err
		}
		_ = a.pruneArtifacts()
		if size > 0 {
			if err := checkRoom(parent, size, a.hostMode); err != nil {
				return fmt.Errorf("an artifact needs %d MiB: %w", size>>20+1, err)
			}
		}
		dir, err := os.MkdirTemp(parent, incomingPrefix)
		if err == nil {
			incoming, err = tryLock(dir)
		}
		return err
	})
	if err != nil {
		return err
	}
	dir := incoming.dir.Name()
	defer incoming.release()
	defer os.RemoveAll(dir)
	if err := fillDurably(dir, fill); err != nil {
		return a.explain(fmt.Errorf("cannot put an artifact in %s: %w", filepath.Dir(dir), err))
	}
	return a.change(ctx, func() error {
		a.hold(digest)
		if exists(a.artifact(digest)) {
			return nil
		}
		if err := os.Chmod(dir, a.artifactMode()); err != nil {
			return err
		}
		if err := os.Rename(dir, a.artifact(digest)); err != nil {
			return err
		}
		return disk.Flush(filepath.Dir(dir))
	})
}

func fillDurably(dir string, fill func(*os.Root) error) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	if err := fill(root); err != nil {
		return err
	}
	return filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.Type() == fs.ModeSymlink {
			return err
		}
		return disk.Flush(path)
	})
}
