// Package catalogue finds packages: among those built in, those just read or sent, and those stored.
package catalogue

import (
	"bytes"
	"container/list"
	"context"
	"errors"
	"io/fs"
	"path/filepath"
	"sync"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/pack"
	"github.com/drover/drover/internal/pack/archive"
)

const (
	// memory bounds the loaded packages, each counted as its files and overhead more.
	memory   = 256 << 20
	overhead = 256 << 10
)

// A Stock holds the content of packages. The store is one.
type Stock interface {
	// PackageContent returns a .tgz, and fails with api.CodeNotFound if it has none with the digest.
	PackageContent(ctx context.Context, digest string) ([]byte, error)
}

// A Library keeps packages loaded, so that a driver's pure rules can have one by its digest. It
// knows no project: whoever puts a digest into a spec checks that it may be used there.
type Library struct {
	builtIn func() ([]*pack.Package, error)

	mu    sync.Mutex
	stock Stock
	// recent holds each loaded *pack.Package, the last used first.
	recent   list.List
	byDigest map[string]*list.Element
	bytes    int
}

// NewLibrary does no I/O. The built-in packages are the folders of a tree, which may be nil.
func NewLibrary(builtIn fs.FS) *Library {
	return &Library{byDigest: map[string]*list.Element{}, builtIn: sync.OnceValues(func() ([]*pack.Package, error) { return loadEach(builtIn) })}
}

func loadEach(tree fs.FS) (all []*pack.Package, err error) {
	if tree == nil {
		return nil, nil
	}
	// NAME sorts before NAME-VERSION, so a name alone finds the newest.
	entries, err := fs.ReadDir(tree, ".")
	for _, entry := range entries {
		if !entry.IsDir() {
			continue
		}
		folder, err := fs.Sub(tree, entry.Name())
		if err != nil {
			return nil, err
		}
		loaded, err := pack.Load(folder)
		if err != nil {
			return nil, api.Errorf(api.CodeInternal, "the built-in package %s is broken: %v", entry.Name(), err)
		}
		all = append(all, loaded)
	}
	return all, err
}

// DrawOn gives the library somewhere to look for what it does not have.
func (l *Library) DrawOn(stock Stock) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.stock = stock
}

// BuiltIn lists the packages that come with Drover, by name.
func (l *Library) BuiltIn() ([]*pack.Package, error) { return l.builtIn() }

// FindBuiltIn returns nil unless one has all that the reference gives of a name, a version and a digest.
func (l *Library) FindBuiltIn(ref api.PackageRef) (*pack.Package, error) {
	if ref.Digest == "" && (ref.Name == "" || ref.Path != "" || ref.URL != "") {
		return nil, nil
	}
	all, err := l.builtIn()
	for _, candidate := range all {
		if Answers(RefOf(candidate), ref) {
			return candidate, nil
		}
	}
	return nil, err
}

// Find returns a package. Without a stock, or without a digest, one that is not at hand is nil.
func (l *Library) Find(ref api.PackageRef) (*pack.Package, error) {
	const patience = 30 * time.Second
	found, stock := l.loaded(ref.Digest)
	if found != nil {
		return found, nil
	}
	if stock == nil || ref.Digest == "" {
		return l.FindBuiltIn(ref)
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	content, err := stock.PackageContent(ctx, ref.Digest)
	if err == nil {
		return l.Receive(ref.Digest, content)
	}
	if found, _ = l.FindBuiltIn(ref); found != nil {
		return l.keep(found), nil
	}
	return nil, err
}

// Receive loads a .tgz. The digest, unless it is empty, is the one that it must have.
func (l *Library) Receive(digest string, content []byte) (*pack.Package, error) {
	files, err := archive.Unpack(bytes.NewReader(content))
	if err != nil {
		return nil, err
	}
	if digest != "" && files.Digest() != digest {
		return nil, api.Errorf(api.CodeInvalid, "its content has the digest %s, and not the one that it is named by", files.Digest())
	}
	return l.Load(files, "")
}

// ReadPath loads a folder or a .tgz on this computer, and returns what a manifest sends of it.
func (l *Library) ReadPath(path string) (digest string, content []byte, err error) {
	files, err := archive.Read(path)
	if err == nil {
		_, err = l.Load(files, path)
	}
	if err != nil {
		return "", nil, err
	}
	return files.Digest(), files.Pack(), nil
}

// Load checks a package's files. Each problem of its *api.Error begins with a place, under origin.
func (l *Library) Load(files archive.Files, origin string) (*pack.Package, error) {
	if found, _ := l.loaded(files.Digest()); found != nil {
		return found, nil
	}
	loaded, err := pack.Load(files.FS())
	if err == nil {
		return l.keep(loaded), nil
	}
	invalid := api.Errorf(api.CodeInvalid, "the package is not valid")
	problems, _ := errors.AsType[pack.Problems](err)
	for _, problem := range problems {
		problem.File = filepath.Join(origin, problem.File)
		invalid.Problems = append(invalid.Problems, api.Problem{Message: problem.String()})
	}
	return nil, invalid
}

func (l *Library) loaded(digest string) (*pack.Package, Stock) {
	l.mu.Lock()
	defer l.mu.Unlock()
	element, ok := l.byDigest[digest]
	if !ok {
		return nil, l.stock
	}
	l.recent.MoveToFront(element)
	found, _ := element.Value.(*pack.Package)
	return found, l.stock
}

func (l *Library) keep(loaded *pack.Package) *pack.Package {
	l.mu.Lock()
	defer l.mu.Unlock()
	if _, kept := l.byDigest[loaded.Digest]; !kept {
		l.byDigest[loaded.Digest] = l.recent.PushFront(loaded)
		l.bytes += weight(loaded)
	}
	for l.bytes > memory {
		oldest, _ := l.recent.Remove(l.recent.Back()).(*pack.Package)
		delete(l.byDigest, oldest.Digest)
		l.bytes -= weight(oldest)
	}
	return loaded
}

func weight(loaded *pack.Package) int {
	total := overhead
	for _, file := range loaded.Content {
		total += len(file.Data)
	}
	return total
}

// RefOf returns what names a package exactly.
func RefOf(loaded *pack.Package) api.PackageRef {
	return api.PackageRef{Name: loaded.Name, Version: loaded.Version, Digest: loaded.Digest}
}

// Answers reports whether an exact reference has all that another gives of a name, a version and a digest.
func Answers(exact, wanted api.PackageRef) bool {
	return (wanted.Name == "" || wanted.Name == exact.Name) && (wanted.Version == "" || wanted.Version == exact.Version) &&
		(wanted.Digest == "" || wanted.Digest == exact.Digest)
}

// Pack returns a package as a .tgz.
func Pack(loaded *pack.Package) []byte { return archive.Files(loaded.Content).Pack() }
