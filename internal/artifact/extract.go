package artifact

import (
	"archive/tar"
	"archive/zip"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
)

// A format is how a file is packed. It is read from the content, since a URL need not say.
type format int

const (
	plainFile format = iota
	tarFile
	gzipFile
	zipFile
)

func sniff(name string) (format, error) {
	const tarMagicAt, tarMagic = 257, "ustar"
	file, err := os.Open(name)
	if err != nil {
		return plainFile, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, int64(tarMagicAt+len(tarMagic))))
	switch head := string(data); {
	case strings.HasPrefix(head, "\x1f\x8b"):
		return gzipFile, err
	case strings.HasPrefix(head, "PK\x03\x04"):
		return zipFile, err
	case len(head) > tarMagicAt && head[tarMagicAt:] == tarMagic:
		return tarFile, err
	default:
		return plainFile, err
	}
}

// extract unpacks an archive. The root keeps every write inside, whatever links were made before.
func extract(ctx context.Context, kind format, name string, root *os.Root, limit int64) error {
	to := &extractor{root: root, limit: limit}
	if kind == zipFile {
		return to.unzip(ctx, name)
	}
	file, err := os.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	if kind == tarFile {
		return to.untar(ctx, file)
	}
	stream, err := gzip.NewReader(file)
	if err != nil {
		return err
	}
	if err := to.untar(ctx, stream); err != nil {
		return err
	}
	// gzip checks its sum only at the end of the stream, which tar stops short of.
	_, err = io.Copy(io.Discard, io.LimitReader(stream, limit))
	return err
}

type extractor struct {
	root         *os.Root
	limit, bytes int64
	entries      int
}

func (e *extractor) untar(ctx context.Context, stream io.Reader) error {
	return e.unpackTar(ctx, tar.NewReader(stream))
}

func (e *extractor) unpackTar(ctx context.Context, archive *tar.Reader) error {
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		name, err := e.admit(ctx, header.Name)
		if err != nil {
			return err
		}
		// Folders are made as they are needed, and devices and the like are of no use.
		switch header.Typeflag {
		case tar.TypeReg, tar.TypeGNUSparse:
			err = e.file(name, archive, header.FileInfo().Mode())
		case tar.TypeSymlink:
			err = e.symlink(name, header.Linkname)
		case tar.TypeLink:
			err = e.root.Link(header.Linkname, name)
		}
		if err != nil {
			return err
		}
	}
}

func (e *extractor) unzip(ctx context.Context, name string) error {
	archive, err := zip.OpenReader(name)
	if err != nil {
		return err
	}
	defer archive.Close()
	for _, member := range archive.File {
		if err := e.unzipMember(ctx, member); err != nil {
			return err
		}
	}
	return nil
}

func (e *extractor) unzipMember(ctx context.Context, member *zip.File) error {
	const maxTarget = 4096
	name, err := e.admit(ctx, member.Name)
	if err != nil || member.Mode().IsDir() {
		return err
	}
	content, err := member.Open()
	if err != nil {
		return err
	}
	defer content.Close()
	if member.Mode()&fs.ModeSymlink == 0 {
		return e.file(name, content, member.Mode())
	}
	target, err := io.ReadAll(io.LimitReader(content, maxTarget))
	if err != nil {
		return err
	}
	return e.symlink(name, string(target))
}

// admit checks an entry's name, and makes the folders above it.
func (e *extractor) admit(ctx context.Context, name string) (string, error) {
	const maxEntries = 100_000
	if e.entries++; e.entries > maxEntries {
		return "", fmt.Errorf("it has more than %d entries", maxEntries)
	}
	if !filepath.IsLocal(name) {
		return "", fmt.Errorf("%q is outside the archive", name)
	}
	name = path.Clean(name)
	return name, errors.Join(ctx.Err(), e.root.MkdirAll(path.Dir(name), 0o755))
}

func (e *extractor) file(name string, content io.Reader, mode fs.FileMode) error {
	file, err := e.root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o644|mode&0o100)
	if err != nil {
		return err
	}
	size, err := io.Copy(file, io.LimitReader(content, e.limit-e.bytes+1))
	if e.bytes += size; e.bytes > e.limit {
		err = fmt.Errorf("it unpacks to more than the limit of %s", megabytes(e.limit))
	}
	return errors.Join(err, file.Close())
}

func (e *extractor) symlink(name, target string) error {
	if path.IsAbs(target) || !filepath.IsLocal(path.Join(path.Dir(name), target)) {
		return fmt.Errorf("the link %q leads outside the archive", name)
	}
	return e.root.Symlink(target, name)
}
