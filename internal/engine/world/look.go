package world

import (
	"context"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/engine/fanout"
	"github.com/drover/drover/internal/host"
	"github.com/drover/drover/internal/model"
)

// A look asks a machine for its state, and can outlast the observation that began it.
type look struct {
	// patience is how long that observation waits for it.
	patience time.Duration
	// The rest may be read once done is closed.
	done  chan struct{}
	state host.State
	err   error
	// hung is set if it failed only after the observation's patience had run out.
	hung bool
}

func noAnswer(machine model.Machine) error {
	return api.Errorf(api.CodeUnavailable, "%s does not answer", machine.Node.Name)
}

// observe is state, except that a machine that hangs holds up only the first observation.
// After that it is asked in the background, and waited for again once it has answered there.
func (l *links) observe(ctx context.Context, machine model.Machine, patience time.Duration) (host.State, error) {
	if l.isSilent(machine) {
		return host.State{}, noAnswer(machine)
	}
	now := l.look(ctx, machine, patience)
	timer := time.NewTimer(patience)
	defer timer.Stop()
	select {
	case <-now.done:
		if !now.hung {
			return now.state, now.err
		}
	case <-ctx.Done():
		return host.State{}, ctx.Err()
	case <-timer.C:
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.silent[machine.ID] = now
	return host.State{}, noAnswer(machine)
}

// isSilent reports whether the machine hung and has not been heard from since. It sees to it
// that such a machine is being asked.
func (l *links) isSilent(machine model.Machine) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	last := l.silent[machine.ID]
	if last == nil {
		return false
	}
	select {
	case <-last.done:
		if !last.hung {
			delete(l.silent, machine.ID) // Its answer is too old to use.
			return false
		}
		if !l.closed {
			l.silent[machine.ID] = l.look(l.life, machine, last.patience)
		}
	default:
	}
	return true
}

// look keeps the values of ctx, and ends only with the links.
func (l *links) look(ctx context.Context, machine model.Machine, patience time.Duration) *look {
	now, began := &look{patience: patience, done: make(chan struct{})}, time.Now()
	l.looks.Go(func() {
		defer close(now.done)
		ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
		defer cancel()
		defer context.AfterFunc(l.life, cancel)()
		now.err = fanout.Contain(func() (err error) {
			now.state, err = l.state(ctx, machine)
			return err
		})
		now.hung = api.HasCode(now.err, api.CodeUnavailable) && time.Since(began) >= patience
	})
	return now
}
