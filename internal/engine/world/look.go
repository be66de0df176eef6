package world

import (
	"context"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/host"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/together"
)

// A look asks a machine for its state, and can outlast the observation that began it.
type look struct {
	// patience is how long that observation waits for it.
	patience time.Duration
	// The rest may be read once done is closed.
	done  chan struct{}
	state host.State
	err   error
	// hung is set if it was slow to fail, as with a host that is switched off.
	hung bool
}

// slowFailure is the longest that a failure may take and still be waited for at each observation.
const slowFailure = time.Second

func noAnswer(machine model.Machine) error {
	if machine.Node.Host != "" {
		return api.Errorf(api.CodeUnavailable, "host %s does not answer", machine.Node.Host)
	}
	return api.Errorf(api.CodeUnavailable, "%s does not answer", machine.Node.Name)
}

// observe is state, except that a machine that hangs holds up only the first observation.
// After that it is asked in the background, and waited for again once it has answered there.
func (l *links) observe(ctx context.Context, machine model.Machine, patience time.Duration) (host.State, error) {
	if err := l.silence(ctx, machine); err != nil {
		return host.State{}, err
	}
	cause := noAnswer(machine)
	now := l.look(ctx, machine, patience)
	timer := time.NewTimer(patience)
	defer timer.Stop()
	select {
	case <-now.done:
		if !now.hung {
			return now.state, now.err
		}
		cause = now.err
	case <-ctx.Done():
		return host.State{}, ctx.Err()
	case <-timer.C:
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.silent[machine.ID] = &silence{now, cause}
	return host.State{}, cause
}

// A silence is why a machine is not waited for, with the look that may end that.
type silence struct {
	look  *look
	cause error
}

// silence returns an error if the machine hung and has not been heard from since. It sees to it
// that such a machine is being asked.
func (l *links) silence(ctx context.Context, machine model.Machine) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	silent := l.silent[machine.ID]
	if silent == nil {
		return nil
	}
	select {
	case <-silent.look.done:
		if !silent.look.hung {
			delete(l.silent, machine.ID) // Its answer is too old to use.
			return nil
		}
		if !l.closed {
			silent.look = l.look(ctx, machine, silent.look.patience)
		}
	default:
	}
	return silent.cause
}

// look keeps the values of ctx, and ends only with the links.
func (l *links) look(ctx context.Context, machine model.Machine, patience time.Duration) *look {
	now, began := &look{patience: patience, done: make(chan struct{})}, time.Now()
	l.looks.Go(func() {
		defer close(now.done)
		ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
		defer cancel()
		defer context.AfterFunc(l.life, cancel)()
		now.err = together.Contain(func() (err error) {
			now.state, err = l.state(ctx, machine)
			return err
		})
		now.hung = api.HasCode(now.err, api.CodeUnavailable) && time.Since(began) >= min(patience, slowFailure)
	})
	return now
}
