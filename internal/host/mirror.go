package host

import "context"

// PushMirrored is Push for an agent that shares this computer's disk but not its view of it, and
// needs a client with a SharedDisk. If the machine lacks the artifact, mirror makes hard links
// to its files and returns their folder as the agent sees it. If that fails, the artifact is sent.
func (c *Client) PushMirrored(ctx context.Context, artifact Artifact, mirror func() (string, error)) error {
	done, err := c.takeTurn(ctx, artifact)
	if err != nil {
		return err
	}
	defer done()
	answer, err := c.call(ctx, request{Verb: verbKeep, Digest: artifact.Digest}, nil)
	if err != nil || answer.Has {
		return err
	}
	stamp, err := c.shared.verify(artifact)
	if err != nil {
		return err
	}
	dir, err := mirror()
	if err != nil {
		return c.send(ctx, artifact, false)
	}
	return c.do(ctx, request{Verb: verbLink, Digest: artifact.Digest, Dir: dir, Stamp: stamp})
}
