package manifest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// stdinName stands for standard input in faults.
const stdinName = "<stdin>"

var errTooLarge = errors.New("too large")

// A file is one piece of input.
type file struct {
	// name is as the user gave it, and dir is where relative paths in it start.
	name, dir string
	data      []byte
	// pasted is set if it has no folder on this computer.
	pasted bool
}

// readFiles reads a file, the manifests in a folder, or stdin for "-".
func readFiles(path string, stdin io.Reader) ([]*file, error) {
	if path == "-" {
		data, err := readAtMost(stdin, maxBytes)
		if err != nil {
			return nil, unreadable(stdinName, err)
		}
		return []*file{{name: stdinName, dir: ".", data: data}}, nil
	}
	info, err := os.Stat(path)
	if err != nil {
		return nil, unreadable(path, err)
	}
	// A pipe, as from a shell's <(command), has no folder of its own.
	names, dir := []string{path}, "."
	if info.Mode().IsRegular() {
		dir = filepath.Dir(path)
	} else if info.IsDir() {
		dir = path
		if names, err = listFolder(path); err != nil {
			return nil, err
		}
	}
	var files []*file
	left := maxBytes
	for _, name := range names {
		data, err := readFile(name, left)
		if err != nil {
			return nil, unreadable(name, err)
		}
		left -= len(data)
		files = append(files, &file{name: name, dir: dir, data: data})
	}
	return files, nil
}

// listFolder leaves out hidden files, which editors and archivers put beside the real ones.
func listFolder(dir string) ([]string, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, unreadable(dir, err)
	}
	var names []string
	for _, entry := range entries {
		name := entry.Name()
		known := slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(name)))
		if known && !entry.IsDir() && !strings.HasPrefix(name, ".") {
			names = append(names, filepath.Join(dir, name))
		}
	}
	if len(names) == 0 {
		return nil, Faults{{File: dir, Message: "holds no manifest: the folder has no .yaml, .yml or .json file"}}
	}
	return names, nil
}

func readFile(name string, limit int) ([]byte, error) {
	opened, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer opened.Close()
	return readAtMost(opened, limit)
}

func readAtMost(reader io.Reader, limit int) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(reader, int64(limit)+1))
	if err == nil && len(data) > limit {
		return nil, errTooLarge
	}
	return data, err
}

func unreadable(name string, err error) error {
	if errors.Is(err, errTooLarge) {
		return Faults{{File: name, Message: fmt.Sprintf(
			"the input is larger than %d MiB; split it into several manifests and apply each by itself", maxBytes>>20)}}
	}
	return Faults{{File: name, Message: "cannot be read: " + cause(err).Error()}}
}

// cause strips the operation and the path from a file system's error.
func cause(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}

// text returns the file as UTF-8 without a byte-order mark, or reports why it is not text.
func (f *file) text(faults *report) ([]byte, bool) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), f.data)
	if err != nil {
		faults.addf(place{f, 1, 1}, "", "cannot be decoded: %v", err)
		return nil, false
	}
	for offset := 0; offset < len(text); {
		r, width := utf8.DecodeRune(text[offset:])
		if r == utf8.RuneError && width == 1 || r < ' ' && r != '\t' && r != '\n' && r != '\r' {
			faults.addf(newCursor(f, text).advance(offset), "",
				"the byte 0x%02X is not text; save the file as UTF-8, or as UTF-16 with a byte-order mark", text[offset])
			return nil, false
		}
		offset += width
	}
	return text, true
}

// resolve makes a path in the file absolute.
func (f *file) resolve(path string) (string, error) {
	if f.pasted {
		return path, nil
	}
	if path == "~" || strings.HasPrefix(path, "~/") {
		home, err := os.UserHomeDir()
		return filepath.Join(home, path[1:]), err
	}
	if !filepath.IsAbs(path) {
		path = filepath.Join(f.dir, path)
	}
	return filepath.Abs(path)
}

// A cursor turns rising offsets in a text into places.
type cursor struct {
	text   []byte
	offset int
	at     place
}

func newCursor(f *file, text []byte) *cursor { return &cursor{text: text, at: place{f, 1, 1}} }

func (c *cursor) advance(offset int) place {
	passed := c.text[c.offset:offset]
	if last := bytes.LastIndexByte(passed, '\n'); last >= 0 {
		c.at.line += bytes.Count(passed, []byte{'\n'})
		c.at.column, passed = 1, passed[last+1:]
	}
	c.at.column += utf8.RuneCount(passed)
	c.offset = offset
	return c.at
}
