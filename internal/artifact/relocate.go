package artifact

import (
	"debug/elf"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/drover/drover/internal/model"
)

// A debTree is an unpacked Debian package.
type debTree struct {
	deb
	dir, sum string
	// used is set once something is taken from it.
	used bool
}

// debTrees make programs that expect to be installed run from any folder.
type debTrees []*debTree

// pin gives a digest of the checksums of the packages that were used, and then each one's name.
func (t debTrees) pin() string {
	var names, sums []string
	for _, tree := range t {
		if tree.used {
			names, sums = append(names, tree.String()), append(sums, tree.sum)
		}
	}
	return aptPin + model.Digest(sums) + " " + strings.Join(names, " ")
}

// find returns the files that match a pattern, with or without usr, in the first package that has any.
func (t debTrees) find(pattern string) ([]string, error) {
	for _, tree := range t {
		for _, variant := range []string{pattern, strings.TrimPrefix(pattern, "usr/")} {
			if files := tree.glob(variant); len(files) > 0 {
				tree.used = true
				return files, nil
			}
		}
	}
	return nil, &miss{absent: true, reason: "the distribution's packages have no " + pattern, remedy: otherDistribution + "."}
}

// glob leaves out links that lead outside the package, which would reach this computer's own files.
func (t *debTree) glob(pattern string) []string {
	root, err := os.OpenRoot(t.dir)
	if err != nil {
		return nil
	}
	defer root.Close()
	names, _ := fs.Glob(root.FS(), pattern) // The patterns are well formed.
	var files []string
	for _, name := range names {
		if info, err := root.Stat(name); err == nil && info.Mode().IsRegular() {
			files = append(files, filepath.Join(t.dir, name))
		}
	}
	return files
}

const debianLibraries = "usr/lib/*-linux-*/"

func (t debTrees) assemble(recipe Apt, tree string) error {
	to := carrier{from: t, tree: tree, copied: map[string]bool{}}
	for _, name := range slices.Sorted(maps.Keys(recipe.Programs)) {
		files, err := t.find(recipe.Programs[name])
		if err != nil {
			return err
		}
		if recipe.Carry {
			err = to.program(files[0], name, recipe.Plugins)
		} else {
			err = copyProgram(files[0], filepath.Join(tree, name))
		}
		if err != nil {
			return err
		}
	}
	for _, folder := range slices.Sorted(maps.Values(recipe.Plugins)) {
		if err := to.plugins(folder); err != nil {
			return err
		}
	}
	return to.libraries(recipe.Libraries)
}

// A carrier copies programs into libexec, and all that they load into lib.
type carrier struct {
	from   debTrees
	tree   string
	copied map[string]bool
}

// program writes a script at name, which is in a folder at the top. The script sets no variable
// for the loader, since the machine's own programs would inherit it.
func (c carrier) program(file, name string, plugins map[string]string) error {
	carried := path.Join("libexec", filepath.Base(file))
	loader, _, err := linksOf(file)
	if err != nil {
		return err
	}
	if err := c.libraries([]string{loader}); err != nil {
		return err
	}
	if err := c.take(file, carried); err != nil {
		return err
	}
	// A process is listed by the name of the file that was run.
	alias := path.Join("libexec", "as", path.Base(name))
	script := "#!/bin/sh\ncase $0 in */*) top=${0%/*}/.. ;; *) top=.. ;; esac\ncase $top in /*) ;; *) top=$PWD/$top ;; esac\n"
	for _, variable := range slices.Sorted(maps.Keys(plugins)) {
		script += fmt.Sprintf("export %s=\"$top/lib/%s\"\n", variable, plugins[variable])
	}
	script += fmt.Sprintf(`exec "$top/%s" --library-path "$top/lib" --argv0 "$0" "$top/%s" "$@"`+"\n", alias, carried)
	if _, err := writeFile(filepath.Join(c.tree, name), strings.NewReader(script), 0o755); err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Join(c.tree, path.Dir(alias)), 0o755); err != nil {
		return err
	}
	return os.Symlink("../../lib/"+loader, filepath.Join(c.tree, alias))
}

func (c carrier) plugins(folder string) error {
	files, err := c.from.find(debianLibraries + folder + "/*.so")
	if err != nil {
		return err
	}
	for _, file := range files {
		if err := c.take(file, path.Join("lib", folder, filepath.Base(file))); err != nil {
			return err
		}
	}
	return nil
}

func (c carrier) libraries(names []string) error {
	for _, name := range names {
		to := path.Join("lib", path.Base(name))
		if c.copied[to] {
			continue
		}
		files, err := c.from.find(debianLibraries + path.Base(name))
		if err != nil {
			return err
		}
		if err := c.take(files[0], to); err != nil {
			return err
		}
	}
	return nil
}

// take copies a file, and the libraries that it is linked to.
func (c carrier) take(file, to string) error {
	if c.copied[to] {
		return nil
	}
	c.copied[to] = true
	if err := copyProgram(file, filepath.Join(c.tree, to)); err != nil {
		return err
	}
	_, needed, err := linksOf(file)
	if err != nil {
		return err
	}
	return c.libraries(needed)
}

// linksOf returns the names of a file's loader, if it has one, and of its libraries.
func linksOf(name string) (loader string, needed []string, err error) {
	file, err := elf.Open(name)
	if err != nil {
		return "", nil, &miss{reason: fmt.Sprintf("cannot read the distribution's %s: %v", filepath.Base(name), err)}
	}
	defer file.Close()
	for _, segment := range file.Progs {
		if segment.Type == elf.PT_INTERP {
			text, err := io.ReadAll(segment.Open())
			if err != nil {
				return "", nil, err
			}
			loader = path.Base(strings.TrimRight(string(text), "\x00"))
		}
	}
	needed, err = file.ImportedLibraries()
	return loader, needed, err
}
