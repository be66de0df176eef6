package link

import (
	"context"
	"errors"
	"sync"

	"golang.org/x/crypto/ssh"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/provider/ssh/route"
)

// sessionTries is how often to ask a host that has all the sessions that its MaxSessions allows.
const sessionTries = 10

// A Session is a channel for one command or shell. It holds its connection open until it is closed.
type Session struct {
	*ssh.Session
	release func()
}

// Close never waits for the host.
func (s *Session) Close() error {
	s.release()
	return nil
}

// Open makes a session on the last hop.
func (p *Pool) Open(ctx context.Context, hops []route.Hop) (*Session, error) {
	var session *ssh.Session
	conn, err := p.use(ctx, hops, func(conn *connection) (err error) {
		for attempt := 1; ; attempt++ {
			session, err = newSession(ctx, conn.client)
			_, refused := errors.AsType[*ssh.OpenChannelError](err)
			switch {
			case err == nil:
				return nil
			case ctx.Err() != nil:
				return Silent(ctx, conn.hop)
			case !refused:
				return staleError{unreachable(conn.hop, "", errors.New("the connection broke"))}
			case attempt == sessionTries || !pause(ctx, attempt):
				return api.Errorf(api.CodeUnavailable, "%s refuses another session to %s", conn.hop, conn.hop.User).WithRemedy("Raise MaxSessions in its sshd.")
			}
		}
	})
	if err != nil {
		return nil, err
	}
	return &Session{session, sync.OnceFunc(func() {
		go session.Close()
		p.release(conn)
	})}, nil
}

func newSession(ctx context.Context, client *ssh.Client) (*ssh.Session, error) {
	type outcome struct {
		session *ssh.Session
		err     error
	}
	opened := make(chan outcome)
	go func() {
		session, err := client.NewSession()
		select {
		case opened <- outcome{session, err}:
		case <-ctx.Done():
			if err == nil {
				session.Close()
			}
		}
	}()
	select {
	case result := <-opened:
		return result.session, result.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}
