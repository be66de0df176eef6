package sandbox

import (
	"context"
	"crypto/rand"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/drover/drover/internal/host"
	"github.com/drover/drover/internal/sandbox"
)

// offersDir holds an artifact for as long as the agent takes to link to it.
const offersDir = droverDir + "/offers"

// A connection is a client that gets artifacts to its host without copying them.
type connection struct {
	*host.Client
	host *sandbox.Host
}

// Push links the artifact onto the host's disk from outside. The agent could not link to the
// cache even if it saw it, since no link can cross from one mount to another.
func (c *connection) Push(ctx context.Context, artifact host.Artifact) error {
	name := rand.Text()
	offer := filepath.Join(offersDir, name)
	defer os.RemoveAll(outside(c.host, offer))
	return c.PushMirrored(ctx, artifact, func() (string, error) {
		if err := makeBelow(c.host, offersDir); err != nil {
			return "", err
		}
		removeOthers(outside(c.host, offersDir), name)
		return offer, linkTree(artifact.Dir, outside(c.host, offer))
	})
}

// linkTree links symbolic links too, so that the mirror has the times of the original.
func linkTree(from, to string) error {
	return fs.WalkDir(os.DirFS(from), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir():
			return os.Mkdir(filepath.Join(to, name), 0o700)
		}
		return os.Link(filepath.Join(from, name), filepath.Join(to, name))
	})
}
