package world

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/engine/fanout"
	"github.com/drover/drover/internal/host"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/provider"
)

// links keeps one connection to each machine's agent.
type links struct {
	providers map[string]provider.Provider
	claim     host.Claim

	mu sync.Mutex
	// open and connecting are by machine ID. A channel closes when its attempt ends.
	open       map[string]host.Host
	connecting map[string]chan struct{}
	closed     bool
}

func newLinks(providers map[string]provider.Provider, claim host.Claim) *links {
	return &links{providers: providers, claim: claim, open: map[string]host.Host{}, connecting: map[string]chan struct{}{}}
}

func (l *links) providerOf(machine model.Machine) (provider.Provider, error) {
	if found, ok := l.providers[machine.Provider.Kind]; ok {
		return found, nil
	}
	return nil, api.Errorf(api.CodeFailed, "%s comes from a provider of kind %q, which this build of Drover lacks", machine.Node.Name, machine.Provider.Kind)
}

// get returns the machine's connection, and makes one if there is none.
func (l *links) get(ctx context.Context, machine model.Machine) (host.Host, error) {
	for {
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
	err := fanout.Contain(func() error {
		source, err := l.providerOf(machine)
		if err != nil {
			return err
		}
		return within(ctx, connectLimit, "connecting to "+machine.Node.Name, func(ctx context.Context) (err error) {
			agent, err = source.Connect(ctx, machine, l.claim)
			return err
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
	err = within(ctx, limit, "a call to "+machine.Node.Name, func(ctx context.Context) error { return use(ctx, agent) })
	if api.HasCode(err, api.CodeUnavailable) {
		l.drop(func(_ string, open host.Host) bool { return open == agent })
	}
	return err
}

// members asks for a machine's processes. If an old connection fails, it tries a new one: the
// agent may have died, and only the provider can say that the machine is gone.
func (l *links) members(ctx context.Context, machine model.Machine) (processes map[string]model.Process, err error) {
	ask := func(ctx context.Context, agent host.Host) (err error) {
		processes, err = agent.Members(ctx)
		return err
	}
	l.mu.Lock()
	_, old := l.open[machine.ID]
	l.mu.Unlock()
	if err = l.call(ctx, machine, lookLimit, ask); err == nil || !old || ctx.Err() != nil {
		return processes, err
	}
	l.forget(machine)
	err = l.call(ctx, machine, lookLimit, ask)
	return processes, err
}

func (l *links) forget(machine model.Machine) {
	l.drop(func(id string, _ host.Host) bool { return id == machine.ID })
}

func (l *links) keepOnly(machines map[string]model.Machine) {
	wanted := make(map[string]bool, len(machines))
	for machine := range maps.Values(machines) {
		wanted[machine.ID] = true
	}
	l.drop(func(id string, _ host.Host) bool { return !wanted[id] })
}

func (l *links) close() {
	l.mu.Lock()
	l.closed = true
	all := slices.Collect(maps.Values(l.open))
	clear(l.open)
	l.mu.Unlock()
	closeAll(all)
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
	fanout.Each(agents, parallel, func(_ int, agent host.Host) error { return agent.Close() })
}
