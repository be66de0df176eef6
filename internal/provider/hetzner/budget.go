package hetzner

import (
	"context"
	"net"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/drover/drover/internal/provider/cloud"
)

const (
	hourlyRequests = 3600
	connectLimit   = 10 * time.Second
	replyLimit     = time.Minute
)

// A budget is a transport that holds requests back rather than exceed a project's limit. It mirrors
// Hetzner's own count, and corrects itself by each reply, since other programs spend from it too.
type budget struct {
	next http.RoundTripper
	// turn makes requests leave in the order in which they came.
	turn turn

	mutex        sync.Mutex
	hourly, left float64
	at           time.Time
	underWay     int
}

func newBudget() *budget {
	// One call for each of many machines may be under way at once.
	const idleConnections = 32
	next := &http.Transport{
		Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true, MaxIdleConnsPerHost: idleConnections, IdleConnTimeout: replyLimit,
		TLSHandshakeTimeout: connectLimit, ResponseHeaderTimeout: replyLimit, DialContext: (&net.Dialer{Timeout: connectLimit}).DialContext,
		// All requests share one connection, so one that has died must be noticed.
		HTTP2: &http.HTTP2Config{SendPingTimeout: replyLimit / 2},
	}
	return &budget{next: next, turn: newTurn(), hourly: hourlyRequests, left: hourlyRequests, at: time.Now()}
}

// RoundTrip implements http.RoundTripper.
func (b *budget) RoundTrip(request *http.Request) (*http.Response, error) {
	if err := b.admit(request.Context()); err != nil {
		if request.Body != nil {
			_ = request.Body.Close()
		}
		return nil, err
	}
	reply, err := b.next.RoundTrip(request)
	b.mutex.Lock()
	defer b.mutex.Unlock()
	b.underWay--
	if err == nil {
		b.learn(reply.Header)
	}
	return reply, err
}

func (b *budget) admit(ctx context.Context) error {
	if err := b.turn.take(ctx); err != nil {
		return err
	}
	defer b.turn.give()
	for wait := b.spend(); wait > 0; wait = b.spend() {
		if err := cloud.Sleep(ctx, wait); err != nil {
			return err
		}
	}
	return nil
}

// spend pays for one request, or else says how long until it can.
func (b *budget) spend() time.Duration {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	now := time.Now()
	b.left, b.at = min(b.hourly, b.left+now.Sub(b.at).Hours()*b.hourly), now
	if b.left < 1 {
		return time.Duration((1-b.left)/b.hourly*float64(time.Hour)) + time.Millisecond
	}
	b.left--
	b.underWay++
	return 0
}

func (b *budget) learn(header http.Header) {
	if limit, err := strconv.Atoi(header.Get("RateLimit-Limit")); err == nil {
		// A project's limit can be raised. No lower one exists, and heeding one would stall all calls.
		b.hourly = max(float64(limit), hourlyRequests)
	}
	if remaining, err := strconv.Atoi(header.Get("RateLimit-Remaining")); err == nil && remaining >= 0 {
		// The header is rounded down, so within one request the own count is the better.
		if told := float64(remaining - b.underWay); b.left < told || b.left >= float64(remaining+1) {
			b.left, b.at = told, time.Now()
		}
	}
}

// A turn is a lock whose wait can be given up.
type turn chan struct{}

func newTurn() turn { return make(turn, 1) }

func (t turn) take(ctx context.Context) error {
	select {
	case t <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (t turn) give() { <-t }
