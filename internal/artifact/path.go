package artifact

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/host"
	"github.com/drover/drover/internal/model"
)

// A localPath is a folder, an archive or a program on this computer. It is copied, so that later
// changes there reach no cluster.
type localPath struct {
	cache *Cache
	path  string
}

func (p localPath) String() string { return p.path }

// The origin holds the file's size and times, so that a rebuilt program is read again.
func (p localPath) origin(pkg Package) string {
	file, isArchive, err := p.locate(pkg)
	if err != nil {
		return ""
	}
	stamp, err := fileStamp(file)
	if pkg.Folder != nil && !isArchive {
		stamp, err = pkg.Folder.stamp(file)
	}
	if err != nil {
		return ""
	}
	return fmt.Sprintf("path %q %s", p.path, stamp)
}

func (localPath) canGive(pin string) bool { return strings.HasPrefix(pin, treePin) }

func (p localPath) check(ctx context.Context, job job) error {
	return p.inspect(ctx, job.pkg, func(tree string) error { return verify(ctx, job, p.path, tree) })
}

func (p localPath) newest(ctx context.Context, pkg Package, series model.Version) (newest string, err error) {
	err = p.inspect(ctx, pkg, func(tree string) error {
		if arch, isELF := elfArch(filepath.Join(tree, pkg.Program)); isELF && (runtime.GOOS != "linux" || arch != runtime.GOARCH) {
			return &miss{reason: "the program is for another platform, so it cannot be asked", remedy: "Write the version with its patch number."}
		}
		reported, err := versionIn(ctx, pkg, p.path, tree)
		if err != nil {
			return err
		}
		if newest = newestOf(series, parseVersions([]string{reported})); newest == "" {
			return wrongVersion(pkg, p.path, reported, series)
		}
		return nil
	})
	return newest, err
}

// inspect shows look a copy of the package, which is not kept.
func (p localPath) inspect(ctx context.Context, pkg Package, look func(tree string) error) error {
	return p.cache.store.borrow(ctx, p.path, func(scratch scratch) error {
		if err := p.take(ctx, pkg, scratch); err != nil {
			return err
		}
		return look(scratch.tree)
	})
}

func (p localPath) obtain(ctx context.Context, job job, scratch scratch) (string, error) {
	job.progress(fmt.Sprintf("copying %s from %s", job, p))
	if err := p.take(ctx, job.pkg, scratch); err != nil {
		return "", err
	}
	digest, err := host.TreeDigest(scratch.tree)
	if err != nil {
		return "", err
	}
	return treePin + digest, job.checkPin(p, treePin+digest)
}

func (p localPath) take(ctx context.Context, pkg Package, scratch scratch) error {
	file, isArchive, err := p.locate(pkg)
	switch {
	case err != nil:
		return err
	case isArchive, pkg.File != "":
		return takeFromFile(ctx, pkg, p.path, file, scratch, p.cache.options.MaxBytes)
	case pkg.Folder != nil:
		return pkg.Folder.copy(os.DirFS(file), p.path, scratch.tree)
	default:
		return copyProgram(file, filepath.Join(scratch.tree, pkg.Program))
	}
}

// locate returns what holds the package: its program, its folder, or an archive.
func (p localPath) locate(pkg Package) (file string, isArchive bool, err error) {
	info, err := os.Stat(p.path)
	switch {
	case err != nil:
		return "", false, p.unreadable(err)
	case pkg.File != "" && !info.Mode().IsRegular():
		return "", false, api.Errorf(api.CodeInvalid, "%s is not a file", p.path).WithRemedy("Set the path to the archive itself.")
	case info.IsDir() && pkg.Folder != nil:
		top, ok := pkg.Folder.find(os.DirFS(p.path))
		if !ok {
			return "", false, noFolder(pkg, p.path)
		}
		return filepath.Join(p.path, top), false, nil
	case info.IsDir():
		name, ok := findProgram(os.DirFS(p.path), pkg)
		if !ok {
			return "", false, noProgram(pkg, p.path)
		}
		file = filepath.Join(p.path, name)
	case !info.Mode().IsRegular():
		return "", false, p.unreadable(errors.New("it is neither a file nor a folder"))
	default:
		file = p.path
	}
	kind, err := sniff(file)
	if err != nil {
		return "", false, p.unreadable(err)
	}
	if kind == plainFile && pkg.Folder != nil {
		return "", false, noFolder(pkg, p.path)
	}
	if isArchive = kind != plainFile; isArchive || info.IsDir() || pkg.ShipsWith == "" {
		return file, isArchive, nil
	}
	return p.beside(pkg)
}

// beside looks next to a lone program, and next to its target if it is a link.
func (p localPath) beside(pkg Package) (file string, isArchive bool, err error) {
	target, err := filepath.EvalSymlinks(p.path)
	if err != nil {
		return "", false, p.unreadable(err)
	}
	for _, neighbour := range []string{target, p.path} {
		file := filepath.Join(filepath.Dir(neighbour), pkg.Program)
		if info, err := os.Stat(file); err == nil && info.Mode().IsRegular() {
			if _, err := sniff(file); err != nil {
				return "", false, p.unreadable(err)
			}
			return file, false, nil
		}
	}
	return "", false, noProgram(pkg, "the folder of "+p.path)
}

func (p localPath) unreadable(err error) error {
	if detail, ok := errors.AsType[*fs.PathError](err); ok && detail.Path == p.path {
		err = detail.Err
	}
	return api.Errorf(api.CodeInvalid, "cannot read the source %s: %v", p.path, err).
		WithRemedy("Set the source's path to a folder, an archive or a program that you can read.")
}

// fileStamp changes with a file's content, even if its size and modification time are put back.
func fileStamp(name string) (string, error) {
	var status unix.Stat_t
	err := unix.Stat(name, &status)
	return fmt.Sprint(status.Ino, status.Size, status.Mtim.Nano(), status.Ctim.Nano()), err
}
