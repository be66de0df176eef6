package archive

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"io/fs"
	"strings"
	"time"
)

// MaxPacked bounds a .tgz, and what it expands to: the files, and a few blocks for each entry.
const MaxPacked = MaxBytes + maxEntries*2048

// Pack returns the files as a .tgz. The same files give the same bytes, whoever packs them and when.
func (f Files) Pack() []byte {
	var packed bytes.Buffer
	zipped := gzip.NewWriter(&packed)
	entries := tar.NewWriter(zipped)
	// Nothing here can fail: the paths were checked, the sizes are exact, and a buffer takes all.
	for _, name := range f.Names() {
		file := f[name]
		_ = entries.WriteHeader(&tar.Header{Name: name, Mode: int64(modeOf(file)), Size: int64(len(file.Data)), ModTime: time.Unix(0, 0)})
		_, _ = entries.Write(file.Data)
	}
	_, _ = entries.Close(), zipped.Close()
	return packed.Bytes()
}

// Unpack reads a .tgz. If all of it is in one folder, as tar makes it, that folder is the package.
func Unpack(packed io.Reader) (Files, error) {
	input := &io.LimitedReader{R: packed, N: MaxPacked + 1}
	zipped, err := gzip.NewReader(input)
	if err != nil {
		return nil, refuse("it is not a .tgz").WithRemedy("Make one with drover package pack.")
	}
	expanded := &io.LimitedReader{R: zipped, N: MaxPacked + 1}
	files, err := readEntries(expanded)
	if input.N == 0 || expanded.N == 0 {
		return nil, tooLarge()
	}
	return withoutTopFolder(files), err
}

func readEntries(expanded io.Reader) (Files, error) {
	found, entries := newCollector(), tar.NewReader(expanded)
	for {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			// Only reading to the end compares gzip's checksum.
			if _, err = io.Copy(io.Discard, expanded); err == nil {
				return found.finish()
			}
		}
		if err != nil {
			return nil, refuse("it is damaged: %v", err)
		}
		if err := found.entry(header, entries); err != nil {
			return nil, err
		}
	}
}

func (c *collector) entry(header *tar.Header, content io.Reader) error {
	name := strings.TrimSuffix(strings.TrimPrefix(header.Name, "./"), "/")
	if err := c.count(); err != nil || header.Typeflag == tar.TypeXGlobalHeader || header.Name == "./" || header.Name == "." {
		return err
	}
	if err := checkPath(name); err != nil {
		return err
	}
	switch {
	case header.Typeflag == tar.TypeDir || leftOut(name):
		return nil
	case header.Typeflag != tar.TypeReg:
		return refuse("%q is a link or a device, and an archive may hold only plain files", name).WithRemedy("Make it with drover package pack.")
	}
	return c.add(name, fs.FileMode(header.Mode&0o777), content)
}

func withoutTopFolder(files Files) Files {
	inner, top := Files{}, ""
	for name, file := range files {
		folder, rest, nested := strings.Cut(name, "/")
		if !nested || top != "" && folder != top {
			return files
		}
		inner[rest], top = file, folder
	}
	if top == "" {
		return files
	}
	return withoutTopFolder(inner)
}
