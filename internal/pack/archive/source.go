package archive

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/drover/drover/api"
)

// Read reads a folder or a .tgz on this computer.
func Read(path string) (Files, error) {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return nil, refuse("it cannot be read: %v", cause(err))
	case info.IsDir():
		// A root follows no link that leads out of it, even one that is made meanwhile.
		root, err := os.OpenRoot(path)
		if err != nil {
			return nil, refuse("it cannot be read: %v", cause(err))
		}
		defer root.Close()
		return ReadFS(root.FS())
	case !info.Mode().IsRegular():
		return nil, refuse("it is neither a folder nor a file")
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, refuse("it cannot be read: %v", cause(err))
	}
	defer file.Close()
	return Unpack(file)
}

// ReadFS reads a tree. A link to one of its own files counts as a copy of it.
func ReadFS(tree fs.FS) (Files, error) {
	found := newCollector()
	err := fs.WalkDir(tree, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return refuse("%q cannot be read: %v", name, cause(err))
		case name == ".":
			return nil
		case leftOut(name) && entry.IsDir():
			return fs.SkipDir
		case leftOut(name) || entry.IsDir():
			return found.count()
		}
		return found.file(tree, name)
	})
	if err != nil {
		return nil, err
	}
	return found.finish()
}

func (c *collector) file(tree fs.FS, name string) error {
	info, err := fs.Stat(tree, name)
	if err != nil {
		return refuse("%q is a link that leads nowhere, or out of the package", name).WithRemedy("Put a copy of the file in its place.")
	}
	if !info.Mode().IsRegular() {
		return refuse("%q is not a plain file", name).WithRemedy("Move it out of the package's folder.")
	}
	file, err := tree.Open(name)
	if err != nil {
		return refuse("%q cannot be read: %v", name, cause(err))
	}
	defer file.Close()
	return c.add(name, info.Mode(), file)
}

// Download fetches a .tgz, and unpacks it only if it has the checksum. No error quotes the URL.
func Download(ctx context.Context, address, checksum string) (Files, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, refuse("its URL is not valid: %v", cause(err))
	}
	request.Header.Set("Accept-Encoding", "identity") // Otherwise a server that labels a .tgz as gzip has it unzipped.
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, api.Errorf(api.CodeUnavailable, "it cannot be downloaded: %v", cause(err))
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, api.Errorf(api.CodeUnavailable, "it cannot be downloaded: the server answers %s", response.Status)
	}
	packed, err := io.ReadAll(io.LimitReader(response.Body, MaxPacked+1))
	switch {
	case err != nil:
		return nil, api.Errorf(api.CodeUnavailable, "its download broke off: %v", cause(err))
	case len(packed) > MaxPacked:
		return nil, tooLarge()
	case Checksum(packed) != strings.ToLower(checksum):
		return nil, refuse("what was downloaded has the SHA-256 sum %s, not %s", Checksum(packed), checksum).
			WithRemedy("Check the URL and the sum with whoever publishes the package.")
	}
	return Unpack(bytes.NewReader(packed))
}

// Checksum returns what sha256sum prints for a .tgz.
func Checksum(packed []byte) string {
	sum := sha256.Sum256(packed)
	return hex.EncodeToString(sum[:])
}

// cause drops the path or the URL, which the caller names in its own way.
func cause(err error) error {
	if inner, ok := errors.AsType[*fs.PathError](err); ok {
		return inner.Err
	}
	if inner, ok := errors.AsType[*url.Error](err); ok {
		return inner.Err
	}
	return err
}
