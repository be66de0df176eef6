package api

import (
	"context"
	"crypto/rand"
	"errors"
	mathrand "math/rand/v2"
	"net"
	"net/http"
	"strconv"
	"sync/atomic"
	"time"
)

// Retries say how a client rides out a server's restart, a dropped connection or a rate limit.
//
// A call is sent again only if that cannot do its work twice: it reads, it carries an idempotency
// key, or the server never took it. The client makes keys for the changes that take one.
type Retries struct {
	// For is how long one call keeps trying.
	For time.Duration
	// OnceReached gives up at once on a server that has never answered, as its address may be wrong.
	OnceReached bool
	// Notify, if set, is told of each call's first failure that will be tried again.
	Notify func(error)
}

type retrier struct {
	Retries
	reached atomic.Bool
}

// WithRetries returns a client that tries calls again.
func (c *Client) WithRetries(retries Retries) *Client {
	with := *c
	with.retrier = &retrier{Retries: retries}
	return &with
}

type idempotencyKey struct{}

// WithIdempotencyKey returns a context for one change. The same change under the same key is made
// only once, and gets the same answer each time.
func WithIdempotencyKey(ctx context.Context, key string) context.Context {
	return context.WithValue(ctx, idempotencyKey{}, key)
}

// IdempotencyKey returns the context's, if it has one.
func IdempotencyKey(ctx context.Context) string {
	key, _ := ctx.Value(idempotencyKey{}).(string)
	return key
}

// keyed gives a change the context's idempotency key, or a new one if it may be sent again.
func (c *Client) keyed(ctx context.Context, change call) call {
	key := IdempotencyKey(ctx)
	if key == "" && c.retrier != nil {
		key = rand.Text()
	}
	change.repeatable = key != ""
	return change.withHeader("Idempotency-Key", key)
}

// A setback is a failure that may pass.
type setback struct {
	error
	// untaken is set if the server surely did nothing.
	untaken bool
	// after is the wait that the server asked for.
	after time.Duration
}

func (s *setback) Unwrap() error { return s.error }

func lostConnection(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	cause, ok := errors.AsType[*net.OpError](err)
	return &setback{error: broken(ctx, err), untaken: ok && cause.Op == "dial"}
}

// refusal tells a server or a proxy that is not ready from an answer about the request.
func refusal(response *http.Response) error {
	problem := readProblem(response)
	seconds, err := strconv.Atoi(response.Header.Get("Retry-After"))
	limited := response.StatusCode == http.StatusTooManyRequests
	proxied := response.Header.Get("Content-Type") != "application/problem+json"
	if limited || problem.Code == CodeUnavailable && (err == nil || proxied) {
		return &setback{error: problem, untaken: limited, after: time.Duration(seconds) * time.Second}
	}
	return problem
}

// persist runs try until it meets no setback that allows another.
func (c *Client) persist(ctx context.Context, call call, try func() error) error {
	began := time.Now()
	for tries, pause := 0, 50*time.Millisecond; ; tries, pause = tries+1, min(2*pause, time.Second) {
		err := try()
		passing, ok := errors.AsType[*setback](err)
		if !ok {
			return err
		}
		r, wait := c.retrier, passing.after+pause/2+mathrand.N(pause/2)
		if r == nil || r.OnceReached && !r.reached.Load() || time.Since(began)+wait > r.For || !call.mayRepeat(passing) {
			return passing.error
		}
		if tries == 0 && r.Notify != nil {
			r.Notify(passing.error)
		}
		if err := sleep(ctx, wait); err != nil {
			return err
		}
	}
}

func (c call) mayRepeat(after *setback) bool {
	return c.body == nil && (c.method == http.MethodGet || c.repeatable || after.untaken)
}

func sleep(ctx context.Context, length time.Duration) error {
	select {
	case <-time.After(length):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
