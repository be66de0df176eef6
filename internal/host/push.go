package host

import (
	"archive/tar"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/klauspost/compress/s2"

	"github.com/drover/drover/api"
)

// farAway is the round trip from which a link's window, and not the processor, limits an upload.
const farAway = 15 * time.Millisecond

// Push implements Host. Callers with the same artifact take turns, so it is sent once.
func (c *Client) Push(ctx context.Context, artifact Artifact) error {
	done, err := c.takeTurn(ctx, artifact)
	if err != nil {
		return err
	}
	defer done()
	// The ping travels with the question, and so costs no time.
	roundTrip := make(chan time.Duration, 1)
	go func() {
		span, _ := c.session.Ping()
		roundTrip <- span
	}()
	answer, err := c.call(ctx, request{Verb: verbKeep, Digest: artifact.Digest}, nil)
	if err != nil || answer.Has {
		return err
	}
	if c.shared != nil {
		return c.link(ctx, artifact)
	}
	select {
	case span := <-roundTrip:
		return c.send(ctx, artifact, span >= farAway)
	case <-ctx.Done():
		return broken(ctx, ctx.Err())
	}
}

// takeTurn waits until nobody else is pushing the artifact through this client.
func (c *Client) takeTurn(ctx context.Context, artifact Artifact) (done func(), err error) {
	stored, _ := c.pushes.LoadOrStore(artifact.Digest, make(chan struct{}, 1))
	turn := stored.(chan struct{})
	select {
	case turn <- struct{}{}:
		return func() { <-turn }, nil
	case <-ctx.Done():
		return nil, broken(ctx, ctx.Err())
	}
}

func (c *Client) link(ctx context.Context, artifact Artifact) error {
	dir, err := filepath.Abs(artifact.Dir)
	if err != nil {
		return unreadable(artifact, err)
	}
	stamp, err := c.shared.verify(artifact)
	if err != nil {
		return err
	}
	return c.do(ctx, request{Verb: verbLink, Digest: artifact.Digest, Dir: dir, Stamp: stamp})
}

// send streams the artifact as a tar archive, which the agent verifies.
func (c *Client) send(ctx context.Context, artifact Artifact, compress bool) error {
	size, err := treeSize(artifact.Dir)
	if err != nil {
		return unreadable(artifact, err)
	}
	body, sink := io.Pipe()
	packed := make(chan error, 1)
	go func() {
		err := pack(sink, artifact.Dir, compress)
		sink.CloseWithError(err)
		packed <- err
	}()
	_, err = c.call(ctx, request{Verb: verbReceive, Digest: artifact.Digest, Size: size, Compressed: compress}, body)
	body.Close()
	if fault := <-packed; fault != nil && !errors.Is(fault, io.ErrClosedPipe) {
		return unreadable(artifact, fault)
	}
	return err
}

// pack compresses with S2, which is cheap enough to run for many hosts at once, and which sends
// blocks that do not shrink as they are.
func pack(to io.Writer, dir string, compress bool) (err error) {
	if compress {
		compressor := s2.NewWriter(to, s2.WriterConcurrency(1), s2.WriterBlockSize(256<<10))
		defer func() { err = cmp.Or(err, compressor.Close()) }()
		to = compressor
	}
	archive := tar.NewWriter(to)
	if err := archive.AddFS(os.DirFS(dir)); err != nil {
		return err
	}
	return archive.Close()
}

func treeSize(dir string) (size int64, err error) {
	err = fs.WalkDir(os.DirFS(dir), ".", func(_ string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		info, err := entry.Info()
		if err == nil {
			size += info.Size()
		}
		return err
	})
	return size, err
}

func unreadable(artifact Artifact, cause error) error {
	return api.Errorf(api.CodeUnavailable, "cannot read the artifact in %s: %v", artifact.Dir, cause)
}

// A SharedDisk lets agents that see this computer's files link to artifacts in place of being
// sent them. It hashes an artifact once for all its clients. The zero value is ready to use.
type SharedDisk struct {
	// checks holds a *check for each Artifact, so that different ones are hashed side by side.
	checks sync.Map
}

type check struct {
	sync.Mutex
	// stamp is the TreeStamp that the artifact had when it was verified.
	stamp string
}

// verify checks the artifact's digest, and returns the stamp of the files that were checked.
func (d *SharedDisk) verify(artifact Artifact) (string, error) {
	stored, _ := d.checks.LoadOrStore(artifact, new(check))
	last := stored.(*check)
	last.Lock()
	defer last.Unlock()
	stamp, err := TreeStamp(artifact.Dir)
	if err != nil {
		return "", unreadable(artifact, err)
	}
	if last.stamp == stamp {
		return stamp, nil
	}
	digest, err := TreeDigest(artifact.Dir)
	if err != nil {
		return "", unreadable(artifact, err)
	}
	if digest != artifact.Digest {
		return "", api.Errorf(api.CodeFailed, "the artifact in %s is damaged: its digest is %s and should be %s", artifact.Dir, digest, artifact.Digest).
			WithRemedy("Delete that folder, so that it is fetched again.")
	}
	last.stamp = stamp
	return stamp, nil
}

// TreeStamp fingerprints the names, modes, sizes and times of the files in a folder. It reads no
// content, and tells whether the folder has changed since its TreeDigest was taken.
func TreeStamp(dir string) (string, error) {
	sum := sha256.New()
	err := fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		_, err = fmt.Fprintf(sum, "%q %v %d %d\n", name, info.Mode(), info.Size(), info.ModTime().UnixNano())
		return err
	})
	return hex.EncodeToString(sum.Sum(nil)), err
}
