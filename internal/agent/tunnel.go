package agent

import (
	"context"
	"net"
	"time"

	"github.com/drover/drover/api"
)

const (
	dialTimeout = 10 * time.Second
	// fenceInterval is how often an idle tunnel looks at the fence, which any process may raise.
	fenceInterval = 100 * time.Millisecond
)

// Dial opens a tunnel that lasts while the claim's epoch is the highest.
func (a agent) Dial(ctx context.Context, address string) (net.Conn, error) {
	if _, err := a.admit(); err != nil {
		return nil, explain(err)
	}
	dialer := net.Dialer{Timeout: dialTimeout}
	conn, err := dialer.DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, api.Errorf(api.CodeUnavailable, "%v", err)
	}
	if a.claim.Epoch == 0 {
		return conn, nil
	}
	ctx, cancel := context.WithCancel(ctx)
	fenced := &tunnel{Conn: conn, owner: a, cancel: cancel}
	go fenced.watch(ctx)
	return fenced, nil
}

type tunnel struct {
	net.Conn
	owner  agent
	cancel context.CancelFunc
}

// Write checks the fence each time, so that nothing sent after a takeover gets through.
func (t *tunnel) Write(data []byte) (int, error) {
	if _, err := t.owner.admit(); err != nil {
		return 0, err
	}
	return t.Conn.Write(data)
}

func (t *tunnel) Close() error {
	t.cancel()
	return t.Conn.Close()
}

func (t *tunnel) watch(ctx context.Context) {
	defer t.Close()
	for pause(ctx, fenceInterval) {
		if _, err := t.owner.admit(); err != nil {
			return
		}
	}
}

// pause waits, and reports whether the context is still alive.
func pause(ctx context.Context, span time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(span):
		return true
	}
}
