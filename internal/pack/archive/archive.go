// Package archive reads a package's files from a folder or a .tgz, and writes them as a .tgz.
//
// The files are only ever held in memory, within limits, so no archive can write anywhere.
package archive

import (
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"testing/fstest"
	"unicode"
	"unicode/utf8"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/pack"
)

// Limits on one package.
const (
	MaxFiles = pack.MaxFiles
	// MaxBytes bounds the files together, and so also an archive of them.
	MaxBytes = pack.MaxBytes
	maxPath  = 200
	// maxEntries also counts folders and what is left out.
	maxEntries = 2 * MaxFiles
)

// Files are a package's, by their slash-separated paths.
type Files pack.Content

// Names lists the paths in order.
func (f Files) Names() []string { return slices.Sorted(maps.Keys(f)) }

// FS returns the files as a file system.
func (f Files) FS() fs.FS {
	tree := make(fstest.MapFS, len(f))
	for name, file := range f {
		tree[name] = &fstest.MapFile{Data: file.Data, Mode: modeOf(file)}
	}
	return tree
}

// modeOf keeps only whether a file can be run.
func modeOf(f pack.Entry) fs.FileMode {
	if f.Executable {
		return 0o755
	}
	return 0o644
}

// Digest names the files, however they were packed.
func (f Files) Digest() string { return pack.Content(f).Digest() }

// A collector gathers files within the limits.
type collector struct {
	files          Files
	entries, bytes int
}

func newCollector() *collector { return &collector{files: Files{}} }

// count notes an entry of any sort.
func (c *collector) count() error {
	if c.entries++; c.entries > maxEntries {
		return refuse("it has more than %d entries", maxEntries)
	}
	return nil
}

func (c *collector) add(name string, mode fs.FileMode, content io.Reader) error {
	if err := checkPath(name); err != nil {
		return err
	}
	if _, twice := c.files[name]; twice {
		return refuse("it has %q twice", name)
	}
	if len(c.files) == MaxFiles {
		return refuse("it has more than %d files", MaxFiles)
	}
	data, err := io.ReadAll(io.LimitReader(content, int64(MaxBytes-c.bytes)+1))
	if err != nil {
		return refuse("%q cannot be read: %v", name, err)
	}
	if c.bytes += len(data); c.bytes > MaxBytes {
		return tooLarge()
	}
	c.files[name] = pack.Entry{Data: data, Executable: mode&0o100 != 0}
	return nil
}

func (c *collector) finish() (Files, error) {
	for name := range c.files {
		for folder := path.Dir(name); folder != "."; folder = path.Dir(folder) {
			if _, isFile := c.files[folder]; isFile {
				return nil, refuse("%q is both a file and a folder", folder)
			}
		}
	}
	if len(c.files) == 0 {
		return nil, refuse("it has no files")
	}
	return c.files, nil
}

func checkPath(name string) error {
	odd := func(r rune) bool { return r == '\\' || r == utf8.RuneError || !unicode.IsPrint(r) }
	switch {
	case len(name) > maxPath:
		return refuse("a path is longer than %d bytes: %q", maxPath, name[:maxPath/4])
	case !fs.ValidPath(name) || name == ".":
		return refuse("the path %q does not stay inside the package", name)
	case strings.ContainsFunc(name, odd):
		return refuse("the path %q has a character that no path in a package may have", name)
	}
	return nil
}

// leftOut holds for what tools leave in a folder: hidden files, editors' copies and packed packages.
func leftOut(name string) bool {
	return strings.HasPrefix(name, ".") || strings.Contains(name, "/.") || strings.HasSuffix(name, "~") || strings.HasSuffix(name, ".tgz")
}

func refuse(format string, args ...any) *api.Error {
	return api.Errorf(api.CodeInvalid, format, args...)
}

func tooLarge() error {
	return refuse("it is larger than the %d MiB that a package may be", MaxBytes>>20).
		WithRemedy("Name large software under artifacts, and leave it out of the package.")
}
