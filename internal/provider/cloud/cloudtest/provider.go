package cloudtest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/host"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/provider"
)

// A Source is a provider with room for one real machine at a time.
type Source struct {
	Provider provider.Provider
	// Machine is what to ask for, but for its ID. Any grounds for ClusterID exist.
	Machine model.Machine
	// Left, if set, names what is left of a deleted machine that List could not show.
	Left func() []string
}

// ClusterID is that of the machines that RunProvider makes.
const ClusterID = "conformity"

// RunProvider checks that a provider keeps the promises of provider.Provider, with a real agent.
func RunProvider(t *testing.T, source Source) {
	s := &session{Source: source, trial: trial{t: t}}
	for _, test := range []struct {
		name string
		run  func(*session)
	}{{"Life", life}, {"DeletesNothing", (*session).wipe}, {"CutShort", cutShort}} {
		t.Run(test.name, func(t *testing.T) {
			s.t = t
			s.nextMachine()
			test.run(s)
		})
	}
}

// A session is a trial of a provider.
type session struct {
	Source
	trial
	machines int
}

func (s *session) nextMachine() {
	s.machines++
	machine := &s.Machine
	machine.Node.Name, machine.Created, machine.Location = fmt.Sprint("main-", s.machines), false, model.Location{}
	machine.ID = "coord-" + machine.Node.Name + "-" + ClusterID
}

func claim(epoch int64) host.Claim { return host.Claim{Cluster: ClusterID, Epoch: epoch} }

func (s *session) create(ctx context.Context) error {
	location, err := s.Provider.Ensure(ctx, s.Machine)
	if _, waits := errors.AsType[*model.NotYet](err); waits {
		return api.Errorf(api.CodeUnavailable, "%v", err)
	}
	if err == nil {
		s.Machine.Created, s.Machine.Location = true, location
	}
	return err
}

func (s *session) remove(ctx context.Context) error {
	return s.Provider.Delete(ctx, s.Machine, claim(2))
}

func (s *session) reach(epoch int64) call {
	return func(ctx context.Context) error {
		agent, err := s.Provider.Connect(ctx, s.Machine, claim(epoch))
		if err != nil {
			return err
		}
		defer agent.Close()
		_, err = agent.State(ctx)
		return err
	}
}

func (s *session) wantListed(ids ...string) {
	s.t.Helper()
	s.eventually(fmt.Sprint("the list ", ids), func(ctx context.Context) (bool, error) {
		listed, err := s.Provider.List(ctx, s.Machine.Provider)
		return err == nil && slices.Equal(listed, ids), errors.Join(err, fmt.Errorf("it is %v", listed))
	})
}

func (s *session) wipe() {
	s.t.Helper()
	s.do(s.remove, s.remove)
	s.wantListed()
	if s.Left != nil && len(s.Left()) > 0 {
		s.t.Fatalf("these are left: %v", s.Left())
	}
}

func life(s *session) {
	s.do(s.create)
	first := s.Machine.Location
	if s.do(s.create); s.Machine.Location != first || first.Address == "" || first.Platform == "" || first.Folder == "" {
		s.t.Fatalf("the machine was at %+v, and is now at %+v", first, s.Machine.Location)
	}
	s.wantListed(s.Machine.ID)

	s.do(s.reach(2), s.reach(0))
	stale := func(ctx context.Context) error { return s.Provider.Delete(ctx, s.Machine, claim(1)) }
	for _, fenced := range []call{s.reach(1), stale} {
		if err := s.try(fenced); !errors.Is(err, model.ErrFenced) {
			s.t.Fatalf("an earlier owner gets %v", err)
		}
	}
	s.do(s.reach(2))

	s.wipe()
	s.eventually("that it is gone", func(ctx context.Context) (bool, error) {
		err := s.reach(2)(ctx)
		return errors.Is(err, provider.ErrGone), err
	})
}

// cutShort gives up on each call ever later, until it gets to finish.
func cutShort(s *session) {
	const growth = 8
	within := func(span time.Duration, do call) bool {
		ctx, cancel := context.WithTimeout(s.t.Context(), span)
		defer cancel()
		return do(ctx) == nil
	}
	for span, finished := 10*time.Millisecond, false; !finished && span < patience; span *= growth {
		s.nextMachine()
		within(span, s.create)
		s.wipe()

		s.nextMachine()
		finished = within(span, s.create)
		s.do(s.create, s.reach(2))
		s.wantListed(s.Machine.ID)
		within(span/growth, s.remove)
		s.wipe()
	}
}
