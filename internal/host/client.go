package host

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"

	"github.com/hashicorp/yamux"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

// A Client is a Host at the far end of a byte stream. No call outlasts its context, whatever
// the agent does; the error is then api.CodeUnavailable and wraps the context's.
type Client struct {
	claim   Claim
	shared  *SharedDisk
	session *yamux.Session
	conn    io.Closer
	// pushes holds a channel with room for one for each digest, which its pusher fills.
	pushes sync.Map
}

var _ Host = (*Client)(nil)

// NewClient speaks to the agent on conn, which it then owns. It sends nothing until the first
// call. The disk is nil unless the agent sees this computer's files.
func NewClient(conn io.ReadWriteCloser, claim Claim, disk *SharedDisk) *Client {
	once := closedOnce{conn, sync.OnceValue(conn.Close)}
	session, err := yamux.Client(interruptible(once), sessionConfig())
	if err != nil {
		panic(err) // Only a bad sessionConfig can get here.
	}
	return &Client{claim: claim, shared: disk, session: session, conn: once}
}

type closedOnce struct {
	io.ReadWriter
	close func() error
}

func (c closedOnce) Close() error { return c.close() }

// Close ends every call, tunnel and log of the connection.
func (c *Client) Close() error {
	c.session.Close()
	return c.conn.Close()
}

// Hello checks the protocol and the claim, and raises the machine's epoch to the claim's.
// It fails with ErrNoFolder if the machine has no folder.
func (c *Client) Hello(ctx context.Context) error {
	return c.do(ctx, request{Verb: verbHello})
}

// Wipe ends the machine's processes, and removes its folder and what it keeps under the
// volumes' paths. It succeeds if there is nothing left to remove.
func (c *Client) Wipe(ctx context.Context, volumePaths []string) error {
	return c.do(ctx, request{Verb: verbWipe, Paths: volumePaths})
}

// Members implements Host.
func (c *Client) Members(ctx context.Context) (map[string]model.Process, error) {
	answer, err := c.call(ctx, request{Verb: verbMembers}, nil)
	if err == nil && answer.Members == nil {
		answer.Members = map[string]model.Process{}
	}
	return answer.Members, err
}

// State implements Host.
func (c *Client) State(ctx context.Context) (State, error) {
	answer, err := c.call(ctx, request{Verb: verbMembers}, nil)
	return answer.State, err
}

// Traits reports what kind of machine it is. It needs no folder and no epoch.
func (c *Client) Traits(ctx context.Context) (model.Traits, error) {
	answer, err := c.call(ctx, request{Verb: verbTraits}, nil)
	return answer.Traits, err
}

// Reboot implements Host.
func (c *Client) Reboot(ctx context.Context, count int) error {
	return c.do(ctx, request{Verb: verbReboot, Count: count})
}

// Authorize implements Host.
func (c *Client) Authorize(ctx context.Context, keys []string) error {
	return c.do(ctx, request{Verb: verbAuthorize, Keys: keys})
}

// Logs implements Host. The stream ends with the context.
func (c *Client) Logs(ctx context.Context, member string, lines int, follow bool) (io.ReadCloser, error) {
	stream, _, err := c.open(ctx, request{Verb: verbLogs, Member: member, Lines: lines, Follow: follow}, nil)
	if err != nil {
		return nil, err
	}
	return &logStream{Conn: stream, ctx: ctx, session: c.session, forget: context.AfterFunc(ctx, func() { stream.Close() })}, nil
}

// A logStream tells a log that ended from one that was cut off.
type logStream struct {
	net.Conn
	ctx     context.Context
	session *yamux.Session
	forget  func() bool
}

func (l *logStream) Read(buffer []byte) (int, error) {
	n, err := l.Conn.Read(buffer)
	if err != nil && (l.ctx.Err() != nil || l.session.IsClosed()) {
		err = broken(l.ctx, err)
	}
	return n, err
}

func (l *logStream) Close() error {
	l.forget()
	return l.Conn.Close()
}

// Dial implements Host. The connection outlives the context.
func (c *Client) Dial(ctx context.Context, address string) (net.Conn, error) {
	stream, _, err := c.open(ctx, request{Verb: verbDial, Address: address}, nil)
	return stream, err
}

// Stage implements Host.
func (c *Client) Stage(ctx context.Context, member string, bundle Bundle) error {
	return c.do(ctx, request{Verb: verbStage, Member: member, Bundle: bundle})
}

// Start implements Host.
func (c *Client) Start(ctx context.Context, member string, start Start) error {
	return c.do(ctx, request{Verb: verbStart, Member: member, Start: start})
}

// Reload implements Host.
func (c *Client) Reload(ctx context.Context, member, staged string) error {
	return c.do(ctx, request{Verb: verbReload, Member: member, Digest: staged})
}

// Stop implements Host.
func (c *Client) Stop(ctx context.Context, member string) error {
	return c.do(ctx, request{Verb: verbStop, Member: member})
}

// SetAside implements Host.
func (c *Client) SetAside(ctx context.Context, member string, generation int) error {
	return c.do(ctx, request{Verb: verbSetAside, Member: member, Generation: generation})
}

func (c *Client) do(ctx context.Context, ask request) error {
	_, err := c.call(ctx, ask, nil)
	return err
}

func (c *Client) call(ctx context.Context, ask request, body io.Reader) (reply, error) {
	stream, answer, err := c.open(ctx, ask, body)
	if err == nil {
		stream.Close()
	}
	return answer, err
}

// open sends a request and its body, if any, and returns the stream that follows the reply.
func (c *Client) open(ctx context.Context, ask request, body io.Reader) (net.Conn, reply, error) {
	if err := ctx.Err(); err != nil {
		return nil, reply{}, broken(ctx, err)
	}
	stream, far := net.Pipe()
	go func() {
		if opened, err := c.session.OpenStream(); err == nil {
			splice(far, opened)
		}
		far.Close()
	}()
	forget := context.AfterFunc(ctx, func() { stream.Close() })
	ask.Version, ask.Claim = protocolVersion, c.claim
	answer, err := exchange(stream, ask, body)
	if !forget() && err == nil {
		err = ctx.Err()
	}
	switch {
	case api.HasCode(err, api.CodeInvalid):
	case err != nil:
		err = broken(ctx, err)
	default:
		err = answer.err()
	}
	if err != nil {
		stream.Close()
		return nil, reply{}, err
	}
	return stream, answer, nil
}

func exchange(stream net.Conn, ask request, body io.Reader) (reply, error) {
	if err := writeFrame(stream, ask); err != nil {
		return reply{}, err
	}
	if body != nil {
		// The agent may refuse before it has read it all.
		go func() {
			if _, err := io.Copy(stream, body); err != nil {
				stream.Close()
			}
		}()
	}
	return readFrame[reply](stream)
}

// A brokenError is a failure of the connection, and no answer of the agent's.
type brokenError struct{ error }

func (b brokenError) Unwrap() error { return b.error }

// Broken reports whether a call got no answer, so that its connection should be given up.
func Broken(err error) bool {
	_, is := errors.AsType[brokenError](err)
	return is
}

func broken(ctx context.Context, cause error) error { return brokenError{describeBreak(ctx, cause)} }

func describeBreak(ctx context.Context, cause error) error {
	switch {
	case ctx.Err() != nil:
		return fmt.Errorf("%w: %w", api.Errorf(api.CodeUnavailable, "the machine's agent did not answer"), ctx.Err())
	case errors.Is(cause, io.EOF), errors.Is(cause, io.ErrClosedPipe):
		return api.Errorf(api.CodeUnavailable, "the connection to the machine's agent has closed")
	}
	return api.Errorf(api.CodeUnavailable, "the connection to the machine's agent broke: %v", cause)
}
