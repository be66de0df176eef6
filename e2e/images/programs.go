//go:build e2e

package images

import (
	"bytes"
	"debug/elf"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// OfProgram writes an OCI archive into a folder, and returns its path. Its one image has a program
// in /usr/local/bin, and the loader that the program names, but no library. Pods must give the command.
func OfProgram(tb testing.TB, folder, name, program string) string {
	tb.Helper()
	l := newLayout(tb)
	files := map[string][]byte{"usr/local/bin/" + filepath.Base(program): l.read(program)}
	if loader := l.loaderOf(program); loader != "" {
		files[strings.TrimPrefix(loader, "/")] = l.read(loader)
	}
	path := filepath.Join(folder, strings.NewReplacer("/", "_", ":", "_").Replace(name)+".tar")
	l.save(path, l.image(name, l.add("layer.v1.tar", l.pack(files))))
	return path
}

func (l layout) read(path string) []byte {
	content, err := os.ReadFile(path)
	l.must(err)
	return content
}

func (l layout) loaderOf(program string) string {
	file, err := elf.Open(program)
	l.must(err)
	defer file.Close()
	for _, segment := range file.Progs {
		if segment.Type == elf.PT_INTERP {
			path, err := io.ReadAll(segment.Open())
			l.must(err)
			return string(bytes.TrimRight(path, "\x00"))
		}
	}
	return ""
}
