package artifact

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

const versionField = "{version}"

// takeFolder copies a package's files out of an unpacked archive. from names that for people.
func takeFolder(pkg Package, archive fs.FS, from, tree string) error {
	top, ok := pkg.Folder.find(archive)
	if !ok {
		return noFolder(pkg, from)
	}
	folder, err := fs.Sub(archive, top)
	if err != nil {
		return err
	}
	return pkg.Folder.copy(folder, from, tree)
}

func noFolder(pkg Package, from string) error {
	return api.Errorf(api.CodeInvalid, "there is no %s in %s", strings.ReplaceAll(pkg.Folder.Mark, versionField, "VERSION"), from).
		WithRemedy("Name the makers' binary archive of %s, or the folder that it unpacks to.", pkg.Name)
}

// find looks at the top of a folder, and then inside a lone subfolder.
func (f *Folder) find(folder fs.FS) (top string, found bool) {
	for _, top := range tops(folder) {
		if len(f.versions(folder, top)) > 0 {
			return top, true
		}
	}
	return "", false
}

// versions returns one for each mark under top. It is empty for a mark that has none in its name.
func (f *Folder) versions(folder fs.FS, top string) []string {
	before, after, versioned := strings.Cut(path.Base(f.Mark), versionField)
	entries, _ := fs.ReadDir(folder, path.Join(top, path.Dir(f.Mark))) // What cannot be listed has no mark.
	var versions []string
	for _, entry := range entries {
		rest, begins := strings.CutPrefix(entry.Name(), before)
		version, ends := strings.CutSuffix(rest, after)
		if begins && ends && (!versioned && version == "" || versioned && len(parseVersions([]string{version})) > 0) {
			versions = append(versions, version)
		}
	}
	return versions
}

// eachKept visits the files to keep. It follows links to files, so that the copy stands alone.
func (f *Folder) eachKept(folder fs.FS, visit func(name string, info fs.FileInfo) error) error {
	for _, kept := range f.Keep {
		err := fs.WalkDir(folder, kept, func(name string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() {
				return err
			}
			info, err := fs.Stat(folder, name)
			if err != nil {
				return err
			}
			if !info.Mode().IsRegular() {
				return fmt.Errorf("%s is not a file", name)
			}
			return visit(name, info)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (f *Folder) copy(folder fs.FS, from, tree string) error {
	var writing error
	err := f.eachKept(folder, func(name string, info fs.FileInfo) error {
		file, err := folder.Open(name)
		if err != nil {
			return err
		}
		defer file.Close()
		_, writing = writeFile(filepath.Join(tree, name), file, 0o644|info.Mode()&0o100)
		return writing
	})
	if err == nil || errors.Is(err, writing) {
		return err
	}
	return api.Errorf(api.CodeInvalid, "cannot read the source %s: %v", from, err).WithRemedy("Use a whole copy, which you can read.")
}

// stamp changes with any file that is kept.
func (f *Folder) stamp(dir string) (string, error) {
	var stamps []string
	err := f.eachKept(os.DirFS(dir), func(name string, _ fs.FileInfo) error {
		stamp, err := fileStamp(filepath.Join(dir, name))
		stamps = append(stamps, name, stamp)
		return err
	})
	return model.Digest(stamps), err
}
