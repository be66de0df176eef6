package farm

import (
	"context"
	"maps"
	"slices"

	"github.com/drover/drover/internal/driver"
	"github.com/drover/drover/internal/model"
)

// A group is a cluster's membership.
type group struct {
	life int
	// generation is that of the restore that founded it.
	generation int
	seats      map[model.MemberID]model.Seat
	leader     model.MemberID
}

type session struct {
	farm    *Farm
	network driver.Network
}

// Observe asks each running member through the network, as a real driver does.
func (s session) Observe(ctx context.Context, view *model.View) error {
	answered := map[model.MemberID]bool{}
	for id, member := range view.Facts.Members {
		if member.Process.State != model.ProcessRunning {
			continue
		}
		if conn, err := s.network.Dial(ctx, id.Node(), addressOf(view, id.Node())); err == nil {
			answered[id] = conn.Close() == nil
		}
	}
	s.farm.mu.Lock()
	defer s.farm.mu.Unlock()
	g := s.farm.groupOf(view, len(answered) > 0)
	led := g != nil && s.farm.elect(view, g)
	if led && len(answered) > 0 {
		view.Facts.Groups[Kind] = model.Group{Seats: maps.Clone(g.seats), Leader: g.leader}
	}
	for id, member := range view.Facts.Members {
		m := s.farm.machineOf(view, id)
		switch {
		case member.Process.State != model.ProcessRunning:
		case !answered[id] || m == nil:
			member.Detail = "it does not answer"
		case !led || g.seats[id] == model.NoSeat:
			member.Health, member.Version, member.Detail = model.Unhealthy, m.bundle.version, "it has no leader"
		default:
			member.Health, member.Version = model.Healthy, m.bundle.version
		}
		view.Facts.Members[id] = member
	}
	return nil
}

func (f *Farm) machineOf(view *model.View, id model.MemberID) *machine {
	return f.machines[view.State.Machines[id.Node()].ID]
}

// groupOf seats the founders once one of them runs.
func (f *Farm) groupOf(view *model.View, running bool) *group {
	g := f.groups[view.ID]
	if !running || g != nil && g.life == view.State.Life && g.generation >= view.State.Generation {
		return g
	}
	g = &group{life: view.State.Life, generation: view.State.Generation, seats: map[model.MemberID]model.Seat{}}
	for _, id := range view.State.Founders {
		g.seats[id] = model.Seated
	}
	f.groups[view.ID] = g
	return g
}

// elect reports whether a majority serves, and then sees that one of it leads.
func (f *Farm) elect(view *model.View, g *group) bool {
	var serving []model.MemberID
	voters := 0
	for id, seat := range g.seats {
		if seat != model.Seated {
			continue
		}
		voters++
		if m := f.machineOf(view, id); f.reaches(m) && m.serves() {
			serving = append(serving, id)
		}
	}
	if 2*len(serving) <= voters {
		return false
	}
	if !slices.Contains(serving, g.leader) {
		g.leader = slices.Min(serving)
	}
	return true
}

func (s session) Do(_ context.Context, view *model.View, step model.Step) error {
	s.farm.mu.Lock()
	defer s.farm.mu.Unlock()
	g := s.farm.groups[view.ID]
	if g == nil || !s.farm.elect(view, g) {
		return model.NotYetf("there is no leader")
	}
	switch step.Action {
	case model.Admit:
		if g.seats[step.Member] == model.NoSeat {
			g.seats[step.Member] = model.Learner
		}
	case model.Promote:
		g.seats[step.Member] = model.Seated
	case model.MoveLeader:
		g.leader = step.To
	case model.Leave:
		delete(g.seats, step.Member)
	default:
	}
	return nil
}

func (session) Close() error { return nil }
