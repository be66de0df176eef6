package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// writePrivate replaces a file in one step with one that only its owner can read.
func writePrivate(path string, data []byte) error {
	file, err := os.CreateTemp(filepath.Dir(path), ".drover-*")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	_, err = file.Write(data)
	if err := cmp.Or(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}

// writeTree writes private files by their paths below a folder.
func writeTree(folder string, files map[string][]byte) error {
	for name, data := range files {
		if !filepath.IsLocal(name) {
			return fmt.Errorf("the file name %q leads out of its folder", name)
		}
		path := filepath.Join(folder, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			return err
		}
		if err := writePrivate(path, data); err != nil {
			return err
		}
	}
	return nil
}

// cause drops the path from a file error, for messages that name it themselves.
func cause(err error) error {
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		return failed.Err
	}
	return err
}

// rereadable reports whether a later command could read the same from a path.
func rereadable(path string) bool {
	info, err := os.Stat(path)
	return path != stdinName && !strings.HasPrefix(path, "/dev/") && err == nil && (info.IsDir() || info.Mode().IsRegular())
}
