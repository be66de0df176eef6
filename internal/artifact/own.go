package artifact

import (
	"bytes"
	"context"
	"io/fs"
	"path/filepath"
	"strings"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/host"
	"github.com/drover/drover/internal/model"
)

// Own describes files that an application package brings with it. They need no source.
type Own struct {
	// Digest differs when the files do.
	Digest string
	Files  map[string]OwnFile
}

// An OwnFile is one of them, under its path.
type OwnFile struct {
	Data       []byte
	Executable bool
}

type own struct{ recipe Own }

func (own) String() string { return "its package" }

func (o own) origin(Package) string { return "own " + o.recipe.Digest }

func (own) canGive(pin string) bool { return strings.HasPrefix(pin, treePin) }

func (own) check(context.Context, job) error { return nil }

func (own) newest(_ context.Context, pkg Package, series model.Version) (string, error) {
	return newestOf(series, knownVersions(pkg)), nil
}

func (o own) obtain(_ context.Context, job job, scratch scratch) (string, error) {
	for name, file := range o.recipe.Files {
		if !filepath.IsLocal(name) {
			return "", api.Errorf(api.CodeInvalid, "the file %q would lie outside the folder of %s", name, job)
		}
		mode := fs.FileMode(0o644)
		if file.Executable {
			mode |= 0o100
		}
		if _, err := writeFile(filepath.Join(scratch.tree, name), bytes.NewReader(file.Data), mode); err != nil {
			return "", err
		}
	}
	digest, err := host.TreeDigest(scratch.tree)
	if err != nil {
		return "", err
	}
	return treePin + digest, job.checkPin(o, treePin+digest)
}
