// Package link keeps one SSH connection to each host and bastion, and runs commands over it.
package link

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/provider/ssh/route"
)

// missedBeats is how many keep-alives may pass in silence before a connection is given up.
const missedBeats = 3

// mostKept is the number of connections beyond which an unused one is closed at once. A monitor
// that goes round a fleet would otherwise keep one to every host.
const mostKept = 1024

// Timing says how connections are looked after. The zero value holds the defaults.
type Timing struct {
	// KeepAlive is the time between keep-alives, and Idle how long an unused connection stays open.
	KeepAlive, Idle time.Duration
}

// A Pool shares connections. It is safe for concurrent use.
type Pool struct {
	timing Timing
	keys   keyring
	// life ends with Close, and every connection with it.
	life context.Context
	end  context.CancelFunc

	mu   sync.Mutex
	open map[routeID]*connection
}

// A routeID differs for routes that differ in anything, so that none borrows another's login or trust.
type routeID [sha256.Size]byte

type connection struct {
	id  routeID
	hop route.Hop
	// ready closes when client or err is set.
	ready  chan struct{}
	client *ssh.Client
	err    error
	// drop ends it.
	drop context.CancelFunc

	// users and idle are guarded by the pool's lock.
	users int
	idle  *time.Timer
}

// NewPool returns an empty pool.
func NewPool(timing Timing) *Pool {
	timing.KeepAlive, timing.Idle = cmp.Or(timing.KeepAlive, 5*time.Second), cmp.Or(timing.Idle, time.Minute)
	life, end := context.WithCancel(context.Background())
	return &Pool{timing: timing, life: life, end: end, open: map[routeID]*connection{}}
}

// Close ends every connection.
func (p *Pool) Close() { p.end() }

// CheckKey says why a configured key cannot be used.
func (p *Pool) CheckKey(key, passphrase []byte) error {
	_, err := p.keys.unlock(key, passphrase)
	return err
}

// A staleError means that a connection had broken before it was used.
type staleError struct{ error }

func (s staleError) Unwrap() error { return s.error }

// use calls begin with the last hop's connection, and again with a new one if that had broken.
// If it succeeds, the caller must release the connection.
func (p *Pool) use(ctx context.Context, hops []route.Hop, begin func(*connection) error) (*connection, error) {
	for attempt := 1; ; attempt++ {
		conn := p.hold(hops)
		var err error
		select {
		case <-conn.ready:
			err = conn.err
		case <-ctx.Done():
			err = Silent(ctx, conn.hop)
		}
		if err != nil {
			p.release(conn)
			return nil, err
		}
		if err = begin(conn); err == nil {
			return conn, nil
		}
		p.release(conn)
		if _, stale := errors.AsType[staleError](err); !stale || ctx.Err() != nil {
			return nil, err
		}
		if p.forget(conn); attempt == 2 {
			return nil, err
		}
	}
}

// Silent is the error for a hop that did not answer before the context ended. It wraps the context's.
func Silent(ctx context.Context, hop route.Hop) error {
	return silentError{api.Errorf(api.CodeUnavailable, "%s does not answer", hop).WithRemedy("Check that it is up, and not overloaded."), ctx.Err()}
}

type silentError struct{ explained, cause error }

func (s silentError) Error() string   { return s.explained.Error() }
func (s silentError) Unwrap() []error { return []error{s.explained, s.cause} }

// hold returns the route's connection, which may still be being made.
func (p *Pool) hold(hops []route.Hop) *connection {
	encoded, _ := json.Marshal(hops) // It holds only text and bytes.
	id := routeID(sha256.Sum256(encoded))
	p.mu.Lock()
	defer p.mu.Unlock()
	conn := p.open[id]
	if conn == nil {
		ctx, drop := context.WithCancel(p.life)
		conn = &connection{id: id, hop: hops[len(hops)-1], ready: make(chan struct{}), drop: drop}
		p.open[id] = conn
		go p.keep(ctx, conn, hops)
	}
	if conn.users++; conn.idle != nil {
		conn.idle.Stop()
	}
	return conn
}

func (p *Pool) release(conn *connection) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if conn.users--; conn.users > 0 || p.open[conn.id] != conn {
		return
	}
	if len(p.open) > mostKept {
		p.forgetLocked(conn)
		return
	}
	conn.idle = time.AfterFunc(p.timing.Idle, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if conn.users == 0 {
			p.forgetLocked(conn)
		}
	})
}

func (p *Pool) forget(conn *connection) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.forgetLocked(conn)
}

func (p *Pool) forgetLocked(conn *connection) {
	if p.open[conn.id] == conn {
		delete(p.open, conn.id)
	}
	conn.drop()
}

// keep makes the connection, whoever is still waiting for it, and watches it to its end.
func (p *Pool) keep(ctx context.Context, conn *connection, hops []route.Hop) {
	var stream *wire
	if conn.client, stream, conn.err = p.dial(ctx, hops); conn.err != nil {
		p.forget(conn)
		close(conn.ready)
		return
	}
	close(conn.ready)
	go func() {
		_ = conn.client.Wait()
		p.forget(conn)
	}()
	p.keepAlive(ctx, conn.client, stream)
	p.forget(conn)
	stream.Close()
}

// keepAlive returns when the server has fallen silent. Anything from it counts as life, since the
// answer to a keep-alive may be queued behind an upload.
func (p *Pool) keepAlive(ctx context.Context, client *ssh.Client, stream *wire) {
	beats := time.NewTicker(p.timing.KeepAlive)
	defer beats.Stop()
	asking := make(chan struct{}, 1)
	for missed, heard := 0, int64(0); missed < missedBeats; {
		select {
		case <-ctx.Done():
			return
		case <-beats.C:
		}
		if missed++; stream.reads.Load() != heard {
			missed, heard = 0, stream.reads.Load()
		}
		select {
		case asking <- struct{}{}:
			go func() {
				_, _, _ = client.SendRequest("keepalive@openssh.com", true, nil)
				<-asking
			}()
		default:
		}
	}
}
