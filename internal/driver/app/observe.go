package app

import (
	"context"
	"fmt"
	"slices"

	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/pack"
	"github.com/drover/drover/internal/together"
)

const parallelProbes = 64

// Observe probes every running member. What no probe can tell, such as who has joined or drained,
// it takes from the marks.
func (s *session) Observe(ctx context.Context, view *model.View) error {
	c, err := s.driver.cluster(view)
	if err != nil {
		return err
	}
	var probes together.ErrGroup
	probes.SetLimit(parallelProbes)
	sights := map[*member]*sight{}
	for _, m := range c.byID {
		if m.role == nil || !c.running(m) {
			continue
		}
		seen := &sight{}
		sights[m] = seen
		probes.Go(func() (err error) {
			*seen, err = s.probe(ctx, c, m)
			return err
		})
	}
	if err := probes.Wait(); err != nil {
		return err
	}
	for name := range c.pkg.Roles.All {
		c.report(name, sights)
	}
	return nil
}

func (c *cluster) report(role string, sights map[*member]*sight) {
	group, serves := model.Group{Seats: map[model.MemberID]model.Seat{}}, false
	var leaders []*member
	for _, m := range c.members[role] {
		if seen := sights[m]; seen != nil {
			facts := c.Facts.Members[m.id]
			facts.Health, facts.Detail = seen.judge(m)
			facts.Version, facts.Progress = seen.version, seen.ready.progress
			c.Facts.Members[m.id], serves = facts, serves || facts.Health == model.Healthy
			if seen.leads {
				leaders = append(leaders, m)
			}
		}
		if seat := c.seat(m); seat != model.NoSeat {
			group.Seats[m.id] = seat
		}
	}
	group.Leader = c.soleLeader(leaders)
	for _, m := range c.members[role] {
		c.reportDrain(m, group)
	}
	// Without a member that serves, nothing is known to be safe in a quorum.
	if serves || c.pkg.Roles.ByName[role].Guard != pack.Quorum {
		c.Facts.Groups[role] = group
	}
}

// soleLeader counts rivals as down, so that nothing stops until the software has settled it.
func (c *cluster) soleLeader(leaders []*member) model.MemberID {
	if len(leaders) == 1 {
		return leaders[0].id
	}
	for i, m := range leaders {
		facts := c.Facts.Members[m.id]
		facts.Health = model.HealthUnknown
		facts.Detail = fmt.Sprintf("it claims the lead, and so does %s", leaders[(i+1)%len(leaders)].node.Name)
		c.Facts.Members[m.id] = facts
	}
	return ""
}

// seat makes a member a learner from its first start until it has joined.
func (c *cluster) seat(m *member) model.Seat {
	joined := c.healthy(m) && m.role.Guard != pack.Quorum && (m.role.Hooks[pack.Join] == nil || c.ranJoin(m))
	switch {
	case m.marks.Left || m.peer.Address == "":
		return model.NoSeat
	case c.State.Members[m.id].Joined || joined || m.founder && !c.restoring() && len(c.State.Founders) > 0:
		return model.Seated
	case m.marks.Given != "":
		return model.Learner
	}
	return model.NoSeat
}

func (c *cluster) reportDrain(m *member, group model.Group) {
	facts, drain := c.Facts.Members[m.id], m.marks.Drain
	if m.role.Hooks[pack.Drain] == nil && m.role.Hooks[pack.HandOver] == nil || m.peer.Address == "" {
		return
	}
	facts.Cordoned, facts.Drained = drain != "", drain == model.DrainDone || drain == model.DrainFinal
	emptied := drain == model.DrainFinal || m.role.Hooks[pack.Drain] == nil
	leads := group.Leader == m.id && m.role.Hooks[pack.HandOver] != nil && m.role.Guard != pack.Quorum && c.wanted(m.roleName) > 0
	// Nothing can drain a member that is gone for good, or that was given up while it is down.
	gone := c.Facts.Machines[m.node.Name].Gone || facts.Process.State == model.ProcessLost ||
		!c.healthy(m) && slices.Contains(c.Target.Replaced, m.node.Name)
	facts.Empty = emptied && !leads || gone || group.Seats[m.id] != model.Seated
	c.Facts.Members[m.id] = facts
}

// A sight is what one member's probes said.
type sight struct {
	ready, health verdict
	leads         bool
	version       string
}

func (s *sight) judge(m *member) (model.Health, string) {
	alive := m.role.Probes.Health != nil && s.health.problem == ""
	switch {
	case s.ready.problem == "" && s.health.problem == "":
		return model.Healthy, ""
	case s.ready.silent || s.health.silent:
		return model.HealthUnknown, firstProblem(s.ready, s.health)
	// One on trial must stay open to a corrected bundle.
	case alive && m.marks.Trial == 0 && !m.marks.Failed:
		return model.Recovering, s.ready.problem
	}
	return model.Unhealthy, firstProblem(s.ready, s.health)
}

func firstProblem(ready, health verdict) string {
	if ready.problem != "" {
		return ready.problem
	}
	return health.problem
}
