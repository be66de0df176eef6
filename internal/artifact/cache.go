package artifact

import (
	"context"
	"errors"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

// Options tune a cache. The zero value is right for ordinary use.
type Options struct{}

// A Cache is a folder of software. It is safe for concurrent use, also by several processes.
type Cache struct{}

// New does no I/O. An empty dir is the user's cache folder. defaultSources is the text of
// DROVER_SOURCES, and may be empty.
func New(dir, defaultSources string, options Options) *Cache { return &Cache{} }

// Check says at plan time why the software cannot be had for the platform, which is OS/ARCH.
func (c *Cache) Check(ctx context.Context, pkg Package, ref model.ArtifactRef, platform string) error {
	return errors.ErrUnsupported
}

// NewestPatch returns the newest version of a series, such as 3.6, that the source offers.
func (c *Cache) NewestPatch(ctx context.Context, pkg Package, series string, source *api.Source) (string, error) {
	return "", errors.ErrUnsupported
}

// Fetch returns the software, from the cache if it can. pin is empty at first use, and Entry.Pin
// ever after. progress may be nil.
func (c *Cache) Fetch(ctx context.Context, pkg Package, ref model.ArtifactRef, platform, pin string, progress func(string)) (Entry, error) {
	return Entry{}, errors.ErrUnsupported
}

// List returns what the cache holds.
func (c *Cache) List() ([]Entry, error) { return nil, errors.ErrUnsupported }
