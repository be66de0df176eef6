package link

import (
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/provider/ssh/route"
	"github.com/drover/drover/internal/provider/ssh/trust"
)

const (
	connectLimit = 8 * time.Second
	// loginLimit leaves time to touch a hardware key.
	loginLimit = 25 * time.Second
	// greetings is how often to try a server that hangs up at once, as sshd does past MaxStartups.
	greetings = 5
)

// A wire is the byte stream under an SSH connection.
type wire struct {
	net.Conn
	// reads counts the times that something arrived.
	reads atomic.Int64
	// broke is set if the other end went away.
	broke atomic.Bool
}

func (w *wire) Read(buffer []byte) (int, error) {
	n, err := w.Conn.Read(buffer)
	if n > 0 {
		w.reads.Add(1)
	}
	if err != nil && !errors.Is(err, net.ErrClosed) && !errors.Is(err, io.ErrClosedPipe) {
		w.broke.Store(true)
	}
	return n, err
}

// dial logs in to the last hop.
func (p *Pool) dial(ctx context.Context, hops []route.Hop) (*ssh.Client, *wire, error) {
	hop := hops[len(hops)-1]
	known, err := trust.Load(hop)
	if err != nil {
		return nil, nil, err
	}
	var configured []identity
	if len(hop.Key) > 0 {
		signer, err := p.keys.unlock(hop.Key, hop.Passphrase)
		if err != nil {
			return nil, nil, err
		}
		configured = []identity{{"the provider's key", signer}}
	}
	for attempt := 1; ; attempt++ {
		conn, err := p.connect(ctx, hops)
		if err != nil {
			return nil, nil, err
		}
		stream := &wire{Conn: conn}
		client, again, err := handshake(ctx, stream, known, &login{hop: hop, waiting: configured})
		if !again || attempt == greetings || !pause(ctx, attempt) {
			return client, stream, err
		}
	}
}

// pause waits longer with each attempt, and unevenly, so that those refused together come back apart.
func pause(ctx context.Context, attempt int) bool {
	step := 50 * time.Millisecond << min(attempt, 4)
	select {
	case <-time.After(step/2 + rand.N(step/2)):
		return true
	case <-ctx.Done():
		return false
	}
}

func (p *Pool) connect(ctx context.Context, hops []route.Hop) (net.Conn, error) {
	hop, bastions := hops[len(hops)-1], hops[:len(hops)-1]
	if len(bastions) == 0 {
		conn, err := (&net.Dialer{Timeout: connectLimit}).DialContext(ctx, "tcp", hop.Address)
		if err != nil {
			return nil, unreachable(hop, "", err)
		}
		return conn, nil
	}
	var far net.Conn
	bastion, err := p.use(ctx, bastions, func(bastion *connection) (err error) {
		ctx, cancel := context.WithTimeout(ctx, connectLimit)
		defer cancel()
		if far, err = bastion.client.DialContext(ctx, "tcp", hop.Address); err != nil {
			return tunnelError(hop, bastion.hop, err)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	// A channel closes only when its other end agrees, and a pipe at once.
	near, middle := net.Pipe()
	go func() {
		_, _ = io.Copy(middle, far)
		middle.Close()
	}()
	go func() {
		_, _ = io.CopyBuffer(far, middle, make([]byte, 256<<10))
		middle.Close()
		p.release(bastion)
		far.Close()
	}()
	return near, nil
}

func tunnelError(hop, bastion route.Hop, err error) error {
	refusal, answered := errors.AsType[*ssh.OpenChannelError](err)
	switch {
	case answered && refusal.Reason == ssh.Prohibited:
		return api.Errorf(api.CodeFailed, "%s does not let %s through to %s", bastion, bastion.User, hop).
			WithRemedy("Allow it in the bastion's sshd, with AllowTcpForwarding and PermitOpen.")
	case answered:
		return unreachable(hop, " from "+bastion.String(), errors.New(refusal.Message))
	case errors.Is(err, context.DeadlineExceeded):
		return unreachable(hop, " from "+bastion.String(), errors.New("no answer"))
	}
	return staleError{unreachable(hop, " from "+bastion.String(), err)}
}

func unreachable(hop route.Hop, from string, cause error) error {
	if failed, is := errors.AsType[*net.OpError](cause); is {
		cause = failed.Err
	}
	return api.Errorf(api.CodeUnavailable, "cannot reach %s%s: %v", hop, from, cause).
		WithRemedy("Check that it is up, and that sshd listens at %s.", hop.Address)
}

// handshake closes the wire if it fails. It says whether the server hung up before showing a key.
func handshake(ctx context.Context, stream *wire, known *trust.Known, user *login) (client *ssh.Client, again bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, loginLimit)
	defer cancel()
	user.ctx = ctx
	var shown atomic.Bool
	silence := time.AfterFunc(connectLimit, func() {
		if !shown.Load() {
			cancel()
		}
	})
	defer silence.Stop()
	keep := context.AfterFunc(ctx, func() { stream.Close() })
	conn, channels, requests, err := ssh.NewClientConn(stream, user.hop.Address, &ssh.ClientConfig{
		User:              user.hop.User,
		AuthCallback:      user.next,
		HostKeyAlgorithms: known.Algorithms(),
		HostKeyCallback: func(_ string, _ net.Addr, key ssh.PublicKey) error {
			shown.Store(true)
			return known.Verify(key)
		},
	})
	if keep() && err == nil {
		return ssh.NewClient(conn, channels, requests), false, nil
	}
	stream.Close()
	if unknown, is := errors.AsType[*trust.UnknownError](err); is {
		return nil, false, unknown
	}
	explained, refused := errors.AsType[*api.Error](err)
	_, incompatible := errors.AsType[*ssh.AlgorithmNegotiationError](err)
	switch {
	case ctx.Err() != nil:
		return nil, false, unreachable(user.hop, "", errors.New("it takes the connection, and does not answer"))
	case refused && user.begun && stream.broke.Load():
		// The library takes a break for a refusal, and goes on to the next key.
		return nil, false, unreachable(user.hop, "", errors.New("the connection broke during the login"))
	case refused:
		return nil, false, explained
	case incompatible:
		return nil, false, api.Errorf(api.CodeFailed, "cannot speak to %s: %v", user.hop, err).WithRemedy("Upgrade its sshd, or allow it current algorithms.")
	case user.begun && strings.Contains(err.Error(), "authentication failures"):
		return nil, false, user.refused(", and allows no more tries")
	}
	return nil, !shown.Load(), unreachable(user.hop, "", err)
}
