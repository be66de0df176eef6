package world

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/provider"
)

// WithCloud calls use with the provider on demand of that name, and its settings with their secrets filled in.
func (s Shared) WithCloud(ctx context.Context, name string, config api.Provider, use func(provider.OnDemand, api.Provider) error) error {
	return s.WithProvider(ctx, model.Machine{Node: model.Node{Name: "the provider " + name}, Provider: config}, func(source provider.Provider, machine model.Machine) error {
		cloud, ok := source.(provider.OnDemand)
		if !ok {
			return api.Errorf(api.CodeFailed, "the provider %s is of kind %s, which makes no machines on demand", name, config.Kind)
		}
		return use(cloud, machine.Provider)
	})
}

// onMachines does the steps of a provider. It returns a Location if the step gives one.
func (b batch) onMachines(ctx context.Context, step model.Step) (location model.Location, err error) {
	call := func() (err error) {
		switch {
		case step.Action == model.CreateMachine:
			location, err = b.createMachine(ctx, step)
		case step.Action == model.DeleteMachine:
			err = b.deleteMachine(ctx, step)
		case step.Action.Reshapes():
			location, err = b.reshape(ctx, step)
		default:
			err = b.onGrounds(ctx, step)
		}
		return err
	}
	if step.Grounds == nil && !b.view.State.Machines[step.Node].Provider.OnDemand() {
		err = call()
	} else {
		err = b.pacer.try(paceKey{b.view.Target.Serial, step.Action, step.Node + step.Resource.ID, step.Shape.Type}, step.Mends, call)
	}
	return location, err
}

func (b batch) onGrounds(ctx context.Context, step model.Step) error {
	grounds := *step.Grounds
	return within(ctx, bulkLimit, "the provider "+grounds.Name, func(ctx context.Context) error {
		return b.shared.WithCloud(ctx, grounds.Name, grounds.Provider, func(cloud provider.OnDemand, config api.Provider) error {
			if grounds.Provider = config; step.Action == model.DeleteGrounds {
				return cloud.DeleteGrounds(ctx, grounds)
			}
			return cloud.EnsureGrounds(ctx, grounds)
		})
	})
}

func (b batch) reshape(ctx context.Context, step model.Step) (location model.Location, err error) {
	machine, err := b.machine(step.Node)
	if err != nil {
		return location, err
	}
	if step.Action != model.GrowDisks && step.Action != model.Locate {
		// A connection would hang while the machine is off, and the silence outlast its return.
		b.links.forget(machine)
		defer b.links.hear(machine)
	}
	err = within(ctx, bulkLimit, "the provider of "+step.Node, func(ctx context.Context) error {
		return b.shared.WithCloud(ctx, machine.Node.Provider, machine.Provider, func(cloud provider.OnDemand, config api.Provider) (err error) {
			machine.Provider = config
			location, err = cloud.Reshape(ctx, machine)
			return err
		})
	})
	return location, err
}

func (s Shared) moved(machine model.Machine) bool {
	follower, follows := s.Providers[machine.Provider.Kind].(provider.Follower)
	return follows && follower.Moved(machine)
}

// hear has the next observation wait for a machine again.
func (l *links) hear(machine model.Machine) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.silent, machine.ID)
}

// A pacer spaces the repeats of steps that a cloud puts off, since the loop would use up the
// account's allowance of requests. Until a repeat is due, the last answer stands.
type pacer struct {
	mu     sync.Mutex
	putOff map[paceKey]delay
}

type paceKey struct {
	serial      int64
	action      model.Action
	what, shape string
}

type delay struct {
	answer     error
	since, due time.Time
}

// try calls unless it is too soon. With always, any error is one that the loop will repeat.
func (p *pacer) try(key paceKey, always bool, call func() error) error {
	const longest = 30 * time.Second
	p.mu.Lock()
	last, waits := p.putOff[key]
	p.mu.Unlock()
	if waits && time.Now().Before(last.due) {
		return last.answer
	}
	err := call()
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.putOff, key)
	if _, notYet := errors.AsType[*model.NotYet](err); notYet || api.HasCode(err, api.CodeUnavailable) || always && err != nil {
		if !waits {
			last.since = time.Now()
		}
		if p.putOff == nil {
			p.putOff = map[paceKey]delay{}
		}
		p.putOff[key] = delay{err, last.since, time.Now().Add(min(time.Since(last.since)/2, longest))}
	}
	return err
}
