package world

import (
	"context"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/engine/fanout"
	"github.com/drover/drover/internal/model"
)

// A look asks a machine for its processes, and can outlast the observation that began it.
type look struct {
	// The rest may be read once done is closed.
	done      chan struct{}
	processes map[string]model.Process
	err       error
	// hung is set if it failed only after the observation's patience had run out.
	hung bool
}

func noAnswer(machine model.Machine) error {
	return api.Errorf(api.CodeUnavailable, "%s does not answer", machine.Node.Name)
}

// observe is members, except that a machine that hangs holds up only the first observation.
// After that it is asked in the background, and waited for again once it has answered there.
func (l *links) observe(ctx context.Context, machine model.Machine) (map[string]model.Process, error) {
	if l.isSilent(machine) {
		return nil, noAnswer(machine)
	}
	now := l.look(machine)
	timer := time.NewTimer(l.patience)
	defer timer.Stop()
	select {
	case <-now.done:
		if !now.hung {
			return now.processes, now.err
		}
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-timer.C:
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.silent[machine.ID] = now
	return nil, noAnswer(machine)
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
			l.silent[machine.ID] = l.look(machine)
		}
	default:
	}
	return true
}

func (l *links) look(machine model.Machine) *look {
	now, began := &look{done: make(chan struct{})}, time.Now()
	l.looks.Go(func() {
		defer close(now.done)
		now.err = fanout.Contain(func() (err error) {
			now.processes, err = l.members(l.life, machine)
			return err
		})
		now.hung = api.HasCode(now.err, api.CodeUnavailable) && time.Since(began) >= l.patience
	})
	return now
}
