package world

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/host"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/provider"
	"github.com/drover/drover/internal/together"
)

// links keeps one connection to each machine's agent.
type links struct {
	shared Shared
	claim  host.Claim
	owner  Owner
	// connections counts those that were begun.
	connections atomic.Int64
	// life ends with close, and so do the looks that go on in the background.
	life  context.Context
	end   context.CancelFunc
	looks sync.WaitGroup

	mu sync.Mutex
	// open and connecting are by machine ID. A channel closes when its attempt ends.
	open       map[string]host.Host
	connecting map[string]chan struct{}
	// silent holds the machines that an observation gave up on, and their looks if those go on.
	silent map[string]*silence
	closed bool
}

func newLinks(shared Shared, claim host.Claim) *links {
	life, end := context.WithCancel(context.Background())
	return &links{
		shared: shared, claim: claim, life: life, end: end,
		open: map[string]host.Host{}, connecting: map[string]chan struct{}{}, silent: map[string]*silence{},
	}
}

// nextClaim is for a new connection, which supersedes the machine's earlier ones.
func (l *links) nextClaim() host.Claim {
	claim := l.claim
	claim.Connection = l.connections.Add(1)
	return claim
}

// get returns the machine's connection, and makes one if there is none.
func (l *links) get(ctx context.Context, machine model.Machine) (host.Host, error) {
	for {
		if err := l.owner.held(); err != nil {
			return nil, err
		}
		if machine.Asleep() {
			// Its public address may be someone else's by now.
			return nil, fmt.Errorf("%w: %w", provider.ErrOff, api.Errorf(api.CodeUnavailable, "%s has stopped", machine.Node.Name))
		}
		l.mu.Lock()
		agent, attempt := l.open[machine.ID], l.connecting[machine.ID]
		if agent == nil && attempt == nil {
			l.connecting[machine.ID] = make(chan struct{})
		}
		l.mu.Unlock()
		switch {
		case agent != nil:
			return agent, nil
		case attempt == nil:
			return l.connect(ctx, machine)
		}
		select {
		case <-attempt:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (l *links) connect(ctx context.Context, machine model.Machine) (host.Host, error) {
	var agent host.Host
	err := together.Contain(func() error {
		return within(ctx, connectLimit, "connecting to "+machine.Node.Name, func(ctx context.Context) error {
			return l.shared.WithProvider(ctx, machine, func(source provider.Provider, machine model.Machine) (err error) {
				agent, err = source.Connect(ctx, machine, l.nextClaim())
				return err
			})
		})
	})
	l.mu.Lock()
	close(l.connecting[machine.ID])
	delete(l.connecting, machine.ID)
	closed := l.closed
	if err == nil && !closed {
		l.open[machine.ID] = agent
	}
	l.mu.Unlock()
	switch {
	case err != nil:
		return nil, err
	case closed:
		_ = agent.Close()
		return nil, api.Errorf(api.CodeUnavailable, "the connection to %s is closed", machine.Node.Name)
	}
	return agent, nil
}

// call uses the machine's connection under a time limit, and gives up one that has broken.
func (l *links) call(ctx context.Context, machine model.Machine, limit time.Duration, use func(context.Context, host.Host) error) error {
	agent, err := l.get(ctx, machine)
	if err != nil {
		return err
	}
	broken := false
	err = within(ctx, limit, "a call to "+machine.Node.Name, func(ctx context.Context) error {
		err := use(ctx, agent)
		broken = host.Broken(err) || err != nil && ctx.Err() != nil
		return err
	})
	if broken {
		l.drop(func(_ string, open host.Host) bool { return open == agent })
	}
	return err
}

// state asks what a machine's agent sees. If an old connection fails, it tries a new one: the
// agent may have died, and only the provider can say that the machine is gone.
func (l *links) state(ctx context.Context, machine model.Machine) (state host.State, err error) {
	ask := func(ctx context.Context, agent host.Host) (err error) {
		state, err = agent.State(ctx)
		return err
	}
	l.mu.Lock()
	_, old := l.open[machine.ID]
	l.mu.Unlock()
	if err = l.call(ctx, machine, lookLimit, ask); err == nil || !old || ctx.Err() != nil {
		return state, err
	}
	l.forget(machine)
	err = l.call(ctx, machine, lookLimit, ask)
	return state, err
}

func (l *links) forget(machine model.Machine) {
	l.drop(func(id string, _ host.Host) bool { return id == machine.ID })
}

func (l *links) keepOnly(state model.State) {
	wanted := make(map[string]bool, len(state.Machines))
	for _, machines := range []map[string]model.Machine{state.Machines, state.Strays} {
		for machine := range maps.Values(machines) {
			wanted[machine.ID] = true
		}
	}
	l.drop(func(id string, _ host.Host) bool { return !wanted[id] })
}

func (l *links) close() {
	l.mu.Lock()
	l.closed = true
	all := slices.Collect(maps.Values(l.open))
	clear(l.open)
	l.mu.Unlock()
	l.end()
	closeAll(all)
	l.looks.Wait()
}

// drop closes the connections that match.
func (l *links) drop(matches func(id string, agent host.Host) bool) {
	var dropped []host.Host
	l.mu.Lock()
	for id, agent := range l.open {
		if matches(id, agent) {
			dropped = append(dropped, agent)
			delete(l.open, id)
		}
	}
	l.mu.Unlock()
	closeAll(dropped)
}

func closeAll(agents []host.Host) {
	together.Each(agents, parallel, func(_ int, agent host.Host) error { return agent.Close() })
}
