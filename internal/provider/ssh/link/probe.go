package link

import (
	"context"
	"errors"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/drover/drover/internal/provider/ssh/route"
)

// probeLimit leaves room for a lost packet to be sent again twice.
const probeLimit = 4 * time.Second

// Unanswered has the last hop's sshd connect to an address, and reports whether that found no route
// or no answer. An sshd that will not try tells nothing.
func (p *Pool) Unanswered(ctx context.Context, hops []route.Hop, address string) (unanswered bool) {
	conn, err := p.use(ctx, hops, func(conn *connection) error {
		limited, cancel := context.WithTimeout(ctx, probeLimit)
		defer cancel()
		far, err := conn.client.DialContext(limited, "tcp", address)
		if err == nil {
			return far.Close()
		}
		if refusal, said := errors.AsType[*ssh.OpenChannelError](err); said {
			why := strings.ToLower(refusal.Message)
			unanswered = strings.Contains(why, "unreachable") || strings.Contains(why, "no route") || strings.Contains(why, "timed out")
		} else {
			unanswered = limited.Err() != nil && ctx.Err() == nil
		}
		return nil
	})
	if err == nil {
		p.release(conn)
	}
	return unanswered
}
