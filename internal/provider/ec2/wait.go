package ec2

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/provider/cloud"
)

// patience is how long a call waits for one thing before it tells its caller what.
const patience = 5 * time.Minute

// scatter keeps callers that began together from staying in step.
func scatter(length time.Duration) time.Duration { return length/2 + rand.N(length/2+1) }

// await repeats a step until it is done or fails.
func (o Options) await(ctx context.Context, what string, step func() (done bool, err error)) error {
	const mostDoublings = 3
	for began, turn := time.Now(), 0; time.Since(began) < patience; turn++ {
		if done, err := step(); done || err != nil {
			return err
		}
		if err := cloud.Sleep(ctx, scatter(o.Poll<<min(turn, mostDoublings))); err != nil {
			return err
		}
	}
	return failure(api.CodeUnavailable, "still waiting for %s", what)
}

// catchUp returns once reads show all that was written before the moment, by whichever process.
func (o Options) catchUp(ctx context.Context, moment time.Time) error {
	return cloud.Sleep(ctx, time.Until(moment.Add(o.Lag)))
}

// surely reads, and if the answer lacks something, reads again once lag cannot be the reason.
func surely[T any](ctx context.Context, pace Options, read func() (T, error), whole func(T) bool) (T, error) {
	began := time.Now()
	found, err := read()
	if err != nil || whole(found) {
		return found, err
	}
	if err := pace.catchUp(ctx, began); err != nil {
		return found, err
	}
	return read()
}

func some[T any](items []T) bool { return len(items) > 0 }
