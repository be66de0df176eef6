package agent

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/disk"
)

// An ownedPath is one of Run.Owns that was found missing or empty.
type ownedPath struct {
	// Path is as it was asked for, and Real is where that led.
	Path string `json:"path"`
	Real string `json:"real"`
	// Base is the deepest folder that stays. It is Real itself if the user had made that a mount
	// point or the target of a link.
	Base string `json:"base"`
	// Found is set if Real was there as a plain folder.
	Found bool `json:"found,omitempty"`
	// Mount is the mount point that the folder above Real was on.
	Mount string `json:"mount,omitempty"`
}

// own records the paths as the machine's, or none of them. It needs the machine's lock.
func (m machine) own(paths []string) error {
	if len(paths) == 0 {
		return nil
	}
	kept, err := m.ledger().read()
	if err != nil {
		return err
	}
	before := len(kept.Owns)
	for _, path := range paths {
		if !filepath.IsAbs(path) || filepath.Clean(path) != path || filepath.Dir(path) == "/" {
			return api.Errorf(api.CodeInvalid, "a member cannot own %q: that needs a plain absolute path, at least two folders deep", path)
		}
		if slices.ContainsFunc(kept.Owns, func(ours ownedPath) bool { return within(path, ours.Path) }) {
			continue
		}
		owned, err := m.vacant(path)
		if err != nil {
			return err
		}
		kept.Owns = append(kept.Owns, owned)
	}
	if len(kept.Owns) == before {
		return nil
	}
	return m.ledger().write(kept)
}

func (m machine) vacant(path string) (ownedPath, error) {
	owned := ownedPath{Path: path, Real: resolve(path)}
	if point, there := diskFor(path); m.hostMode && !there {
		return owned, notMounted(path, point) // Nobody can tell what it holds.
	}
	owned.Mount = mountUnder(filepath.Dir(owned.Real), mountPoints())
	entries, err := os.ReadDir(owned.Real)
	entries = slices.DeleteFunc(entries, func(entry os.DirEntry) bool { return entry.Name() == lostAndFound })
	if disk.UnlessMissing(err) != nil || len(entries) > 0 {
		return owned, api.Errorf(api.CodeFailed, "%s is needed for the machine in %s, and holds something that Drover did not put there", path, m.dir).
			WithRemedy("Remove the software that uses it and empty it, or choose another host.")
	}
	if _, err := os.Readlink(path); err == nil || mounted(owned.Real) {
		owned.Base = owned.Real
		return owned, nil
	}
	owned.Found = exists(owned.Real)
	for owned.Base = filepath.Dir(owned.Real); !exists(owned.Base); {
		owned.Base = filepath.Dir(owned.Base)
	}
	return owned, nil
}

// remove leaves the path as it was found.
func (o ownedPath) remove() error {
	switch {
	case resolve(filepath.Dir(o.Real)) != filepath.Dir(o.Real):
		return nil // A link has taken the place of a folder above it, so this is not what was found empty.
	case o.Mount != "" && mountUnder(filepath.Dir(o.Real), mountPoints()) != o.Mount:
		return nil // Another disk has.
	case o.Base == o.Real && resolve(o.Real) != o.Real:
		return nil
	case o.Base == o.Real:
		return emptyFolder(o.Real)
	}
	if o.Found && resolve(o.Real) == o.Real {
		if detachAll(o.Real); !mounted(o.Real) {
			return emptyFolder(o.Real)
		}
	}
	if err := unmountAndRemove(o.Real); err != nil {
		return err
	}
	for dir := filepath.Dir(o.Real); dir != o.Base && within(dir, o.Base); dir = filepath.Dir(dir) {
		if err := os.Remove(dir); err != nil && !errors.Is(err, os.ErrNotExist) {
			break // Something else lives there too.
		}
	}
	return nil
}

// within reports whether path is dir or lies below it.
func within(path, dir string) bool {
	return path == dir || strings.HasPrefix(path, strings.TrimSuffix(dir, "/")+"/")
}
