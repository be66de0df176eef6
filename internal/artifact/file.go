package artifact

import (
	"context"
	"path/filepath"
	"strings"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/disk"
	"github.com/drover/drover/internal/model"
)

// anyPlatform is that of a package that is one file as it is.
const anyPlatform = "any"

// A localFile is a file on this computer that is the whole of a package. Its pin is its SHA-256.
type localFile struct{ localPath }

// SumOf returns the SHA-256 of the file that a package's path holds now, or that a bundle brought
// for it. It keeps a copy, so that the content that was planned with is the one that is delivered.
func (c *Cache) SumOf(ctx context.Context, pkg Package, ref model.ArtifactRef) (string, error) {
	entry, err := c.Fetch(ctx, pkg, ref, anyPlatform, "", nil)
	return sumOfPin(entry.Pin), err
}

func (localFile) canGive(pin string) bool { return strings.HasPrefix(pin, archivePin) }

func (f localFile) check(ctx context.Context, job job) error {
	return f.cache.store.borrow(ctx, f.path, func(scratch scratch) error {
		_, err := f.obtain(ctx, job, scratch)
		return err
	})
}

func (f localFile) obtain(ctx context.Context, job job, scratch scratch) (string, error) {
	job.progress("copying " + f.path)
	if err := f.take(ctx, job.pkg, scratch); err != nil {
		return "", err
	}
	sum, err := disk.SHA256(filepath.Join(scratch.tree, job.pkg.File))
	if err == nil && job.pin != "" && job.pin != archivePin+sum {
		err = api.Errorf(api.CodeInvalid, "%s has changed: its sha256 was %s and is now %s", f.path, sumOfPin(job.pin), sum).
			WithRemedy("Put the original back. To take the new one, apply the manifest again, with the new sha256 or with none.")
	}
	return archivePin + sum, err
}
