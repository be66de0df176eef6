package hetzner

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
)

// How often a request is tried before the caller hears of it. The pauses double up to four ticks.
const (
	triesWhenFaulty = 5
	triesWhenBusy   = 30
)

// call makes a request, which must be safe to repeat, until it has an answer that will not pass.
// doing completes "cannot".
func call[T any](ctx context.Context, p *project, doing string, request func() (T, error)) (T, error) {
	for try := 1; ; try++ {
		result, err := request()
		if err == nil {
			return result, nil
		}
		if try >= tries(err) || p.backOff(ctx, try) != nil {
			return result, &failure{doing: doing, cause: err}
		}
	}
}

func tries(err error) int {
	switch classify(err) {
	case busy:
		return triesWhenBusy
	case faulty:
		return triesWhenFaulty
	default:
		return 1
	}
}

func (p *project) backOff(ctx context.Context, try int) error {
	const doublings = 5
	pause := p.tick / 8 << min(try, doublings)
	return sleep(ctx, pause-rand.N(pause/4+1))
}

// plain drops the response, which the SDK has read and closed, from its results.
func plain[T any](result T, _ *hcloud.Response, err error) (T, error) { return result, err }

// act makes a request that starts an action, and waits for that to end.
func (p *project) act(ctx context.Context, doing string, request func() (*hcloud.Action, *hcloud.Response, error)) error {
	action, err := call(ctx, p, doing, func() (*hcloud.Action, error) { return plain(request()) })
	if err != nil {
		return err
	}
	return p.await(ctx, doing, action)
}

// remove makes a request that deletes. What does not exist counts as deleted.
func (p *project) remove(ctx context.Context, doing string, request func() (*hcloud.Response, error)) error {
	_, err := call(ctx, p, doing, request)
	return unlessMissing(err)
}

func unlessMissing(err error) error {
	if classify(err) == missing {
		return nil
	}
	return err
}

var errTaken = errors.New("the name is taken by something that lacks this installation's labels")

// obtain finds a thing by our labels, or else creates it.
func obtain[T any](ctx context.Context, p *project, doing string, find, request func() (*T, error)) (*T, error) {
	if found, err := find(); found != nil || err != nil {
		return found, err
	}
	return create(ctx, p, doing, find, request)
}

// create makes a thing whose name is unique at Hetzner, so that a request that is repeated after
// a lost reply makes no second one. What holds the name is adopted only if it has our labels.
func create[T any](ctx context.Context, p *project, doing string, find, request func() (*T, error)) (*T, error) {
	made, refusal := call(ctx, p, doing, request)
	if refusal == nil {
		return made, nil
	}
	// A repeated request can also run into the quota that its first try used up.
	taken := hcloud.IsError(refusal, hcloud.ErrorCodeUniquenessError)
	if !taken && classify(refusal) != overQuota {
		return nil, refusal
	}
	for try := 1; ; try++ {
		found, err := find()
		switch {
		case found != nil || err != nil:
			return found, err
		case !taken:
			return nil, refusal
		case try >= triesWhenFaulty:
			return nil, &failure{doing: doing, cause: errTaken}
		}
		if err := p.backOff(ctx, try); err != nil {
			return nil, err
		}
	}
}

// until looks again and again, ever less often, and reports whether the condition came to hold in time.
func (p *project) until(ctx context.Context, ticks time.Duration, holds func() (bool, error)) (bool, error) {
	deadline := time.Now().Add(ticks * p.tick)
	for try := 1; ; try++ {
		if held, err := holds(); held || err != nil || time.Now().After(deadline) {
			return held, err
		}
		if err := p.backOff(ctx, try); err != nil {
			return false, err
		}
	}
}
