package pack

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"
)

// Limits on a package's folder.
const (
	MaxBytes = 16 << 20 // One request can carry it.
	MaxFiles = 2000
)

// A Problem is a fault at a place in one of a package's files.
type Problem struct {
	File         string
	Line, Column int
	Message      string
}

func (p Problem) String() string {
	return fmt.Sprintf("%s:%d:%d: %s", p.File, max(p.Line, 1), max(p.Column, 1), p.Message)
}

// Problems is the error of a package that cannot be used.
type Problems []Problem

func (p Problems) Error() string {
	lines := make([]string, len(p))
	for i, problem := range p {
		lines[i] = problem.String()
	}
	return strings.Join(lines, "\n")
}

// Content holds files by their paths.
type Content map[string]Entry

// An Entry is one file of a package.
type Entry struct {
	Data       []byte
	Executable bool
}

// Digest fingerprints the files' names, modes and bytes.
func (c Content) Digest() string {
	sum := sha256.New()
	for _, name := range sortedKeys(c) {
		fmt.Fprintf(sum, "%q %t %d\n", name, c[name].Executable, len(c[name].Data))
		sum.Write(c[name].Data)
	}
	return fmt.Sprintf("sha256:%x", sum.Sum(nil))
}

// Under returns the files in a folder, by their paths from there.
func (c Content) Under(folder string) Content {
	found := Content{}
	for name, entry := range c {
		if rest, ok := strings.CutPrefix(name, strings.TrimSuffix(folder, "/")+"/"); ok {
			found[rest] = entry
		}
	}
	return found
}

// Load reads and checks the package at the top of a folder, and renders its templates with their
// defaults. It leaves out files and folders whose names begin with a dot. Its error is Problems.
func Load(folder fs.FS) (*Package, error) {
	content, err := readContent(folder)
	if err != nil {
		return nil, err
	}
	p := &Package{Digest: content.Digest(), Content: content}
	r := &reader{pkg: p, places: map[string]place{}}
	if r.decodeManifest() {
		r.check()
	}
	if len(r.problems) == 0 {
		r.tryTemplates()
	}
	if len(r.problems) == 0 {
		return p, nil
	}
	slices.SortStableFunc(r.problems, func(a, b Problem) int {
		return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line))
	})
	return nil, slices.Compact(r.problems)
}

func readContent(folder fs.FS) (Content, error) {
	if _, err := fs.Stat(folder, ManifestName); err != nil {
		return nil, Problems{{File: ManifestName, Message: "there is no such file, so this is not a package; drover package init makes one"}}
	}
	content, room := Content{}, int64(MaxBytes)
	err := fs.WalkDir(folder, ".", func(name string, entry fs.DirEntry, err error) error {
		hidden := err == nil && name != "." && strings.HasPrefix(entry.Name(), ".")
		switch {
		case err != nil:
		case hidden && entry.IsDir():
			return fs.SkipDir
		case hidden || entry.IsDir():
			return nil
		case !entry.Type().IsRegular():
			err = errors.New("it is a link or a device; a package holds only files and folders")
		case len(content) == MaxFiles:
			err = fmt.Errorf("a package has at most %d files", MaxFiles)
		default:
			content[name], err = readEntry(folder, name, room)
			room -= int64(len(content[name].Data))
		}
		if err != nil {
			return Problems{{File: name, Message: "cannot be used: " + err.Error()}}
		}
		return nil
	})
	return content, err
}

func readEntry(folder fs.FS, name string, room int64) (Entry, error) {
	file, err := folder.Open(name)
	if err != nil {
		return Entry{}, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return Entry{}, err
	}
	data, err := io.ReadAll(io.LimitReader(file, room+1))
	if int64(len(data)) > room {
		return Entry{}, fmt.Errorf("a package holds at most %d MiB; name large software under artifacts", MaxBytes>>20)
	}
	return Entry{Data: data, Executable: info.Mode()&0o100 != 0}, err
}
