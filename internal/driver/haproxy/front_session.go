package haproxy

import (
	"context"
	"maps"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/driver"
	"github.com/drover/drover/internal/model"
)

type session struct {
	front   *front
	inner   driver.Session
	network driver.Network
	names   *Publisher
}

// A restingSession is that of a kind whose own is a driver.Rester.
type restingSession struct {
	session
	rester driver.Rester
}

func (f *front) Open(network driver.Network) driver.Session {
	s := session{front: f, inner: f.kind.Open(network), network: network, names: NewPublisher(network)}
	if rester, ok := s.inner.(driver.Rester); ok {
		return restingSession{s, rester}
	}
	return s
}

func (s session) unwrap() driver.Session { return s.inner }

func (s session) Observe(ctx context.Context, view *model.View) error {
	inner := hide(view)
	err := s.inner.Observe(ctx, inner)
	if inner == view {
		return err
	}
	machines, members := view.Facts.Machines, view.Facts.Members
	maps.Copy(machines, inner.Facts.Machines)
	maps.Copy(members, inner.Facts.Members)
	view.Facts = inner.Facts
	view.Facts.Machines, view.Facts.Members = machines, members
	if err == nil {
		s.front.balancers.Observe(ctx, s.network, view)
		s.names.Observe(ctx, view)
	}
	return err
}

func (s session) Do(ctx context.Context, view *model.View, step model.Step) error {
	if s.names.Owns(step) {
		return s.names.Do(ctx, view, step)
	}
	if step.Resource.Kind == ListenerKind {
		return s.front.balancers.Do(ctx, s.network, view, step)
	}
	return s.inner.Do(ctx, hide(view), step)
}

// Report implements driver.Reporter.
func (s session) Report(ctx context.Context, view *model.View, status *api.Status) {
	if reporter, ok := s.inner.(driver.Reporter); ok {
		reporter.Report(ctx, s.front.forClients(view), status)
	}
}

func (s session) Close() error { return s.inner.Close() }

func (s restingSession) Rest(ctx context.Context, view *model.View) error {
	return s.rester.Rest(ctx, hide(view))
}
