package ssh

import (
	"cmp"
	"context"
	"errors"
	"io"
	"strings"

	"golang.org/x/crypto/ssh"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/provider"
)

// Shell logs in to the machine's host as the provider's user, without sudo.
func (p *Provider) Shell(ctx context.Context, machine model.Machine, user provider.Session) (int, error) {
	s, err := p.siteOf(ctx, machine)
	if err != nil {
		return 0, err
	}
	session, err := p.pool.Open(ctx, s.hops)
	if err != nil {
		return 0, err
	}
	defer session.Close()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	ended := make(chan error, 1)
	go func() { ended <- converse(ctx, session.Session, user) }()
	select {
	case err = <-ended:
	case <-ctx.Done():
		return 0, ctx.Err()
	}
	if exit, is := errors.AsType[*ssh.ExitError](err); is {
		return exit.ExitStatus(), nil
	}
	if err != nil {
		return 0, api.Errorf(api.CodeUnavailable, "the session on %s broke: %v", s, err)
	}
	return 0, nil
}

func converse(ctx context.Context, session *ssh.Session, user provider.Session) error {
	session.Stdout, session.Stderr = user.Stdout, user.Stderr
	// The library would report input that the command did not read as a failure.
	input, err := session.StdinPipe()
	if err != nil {
		return err
	}
	if terminal := user.Terminal; terminal != nil {
		if err := session.RequestPty(cmp.Or(terminal.Kind, "xterm"), terminal.Size.Rows, terminal.Size.Columns, nil); err != nil {
			return err
		}
		go followSize(ctx, session, terminal.Resized)
	}
	if len(user.Command) == 0 {
		err = session.Shell()
	} else {
		err = session.Start(strings.Join(user.Command, " "))
	}
	if err != nil {
		return err
	}
	go func() {
		if user.Stdin != nil {
			_, _ = io.Copy(input, user.Stdin)
		}
		input.Close()
	}()
	return session.Wait()
}

func followSize(ctx context.Context, session *ssh.Session, sizes <-chan provider.Size) {
	for {
		select {
		case size, open := <-sizes:
			if !open || session.WindowChange(size.Rows, size.Columns) != nil {
				return
			}
		case <-ctx.Done():
			return
		}
	}
}
