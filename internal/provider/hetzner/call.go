package hetzner

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/provider/cloud"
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
	return cloud.Sleep(ctx, pause-rand.N(pause/4+1))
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

// A making is how to come by one thing. Its name is unique at Hetzner, so a request that is
// repeated after a lost reply makes no second one.
type making[T any] struct {
	name, doing string
	// find goes by our labels, and returns nil if there is none.
	find, request func() (*T, error)
	byName        func(context.Context, string) (*T, *hcloud.Response, error)
}

// obtain finds the thing, or else creates it.
func (m making[T]) obtain(ctx context.Context, p *project) (*T, error) {
	if found, err := m.find(); found != nil || err != nil {
		return found, err
	}
	return m.create(ctx, p)
}

// create adopts what already holds the name only if that has our labels.
func (m making[T]) create(ctx context.Context, p *project) (*T, error) {
	made, refusal := call(ctx, p, m.doing, m.request)
	taken := hcloud.IsError(refusal, hcloud.ErrorCodeUniquenessError)
	// A repeated request can also run into the quota that its first try used up.
	if !taken && classify(refusal) != overQuota {
		return made, refusal
	}
	holder, err := call(ctx, p, m.doing, func() (*T, error) { return plain(m.byName(ctx, m.name)) })
	if err != nil {
		return nil, err
	}
	switch found, err := m.find(); {
	case found != nil || err != nil:
		return found, err
	case !taken:
		return nil, refusal
	case holder == nil:
		return nil, api.Errorf(api.CodeUnavailable, "%s exists, and is not listed yet", m.name)
	default:
		return nil, &failure{doing: m.doing, cause: errTaken}
	}
}

// until looks again and again, ever less often, and reports whether the condition came to hold in time.
func (p *project) until(ctx context.Context, ticks time.Duration, holds func() (bool, error)) (bool, error) {
	deadline := time.Now().Add(ticks * p.tick)
	for try := 1; ; try++ {
		// The last look begins after the deadline, however slow the others were.
		late := !time.Now().Before(deadline)
		if held, err := holds(); held || err != nil || late {
			return held, err
		}
		if err := p.backOff(ctx, try); err != nil {
			return false, err
		}
	}
}
