package plan

import (
	"slices"

	"github.com/drover/drover/internal/model"
)

// join adds members: voters one at a time, and the rest together.
func (p *planner) join() {
	var joiners []*member
	for m := range p.each {
		if !m.leaving && !m.out && p.joins(m) {
			joiners = append(joiners, m)
			p.arriving = p.arriving || m.created
		}
	}
	p.joining = len(joiners) > 0
	if p.busy || !p.view.State.Bootstrapped {
		return
	}
	for _, role := range p.goal.Roles {
		if role.Quorum && !p.busy {
			p.joinQuorum(role, joiners)
		}
	}
	if p.busy {
		return
	}
	for _, m := range joiners {
		if m.startable() && !m.founder && !m.has(admits) && p.mayBegin(m) {
			p.act(m, m.launch("a new member"))
		}
	}
}

// joins reports whether the member has yet to start, or to get its vote.
func (p *planner) joins(m *member) bool {
	if m.lost != "" {
		return false
	}
	if m.state == model.ProcessAbsent || m.marks.Given == "" {
		return true
	}
	return m.has(func(role model.Role) bool {
		if !role.Quorum {
			return false
		}
		group, known := p.group(role)
		return known && group.Seats[m.ID] != model.Seated || !known && !m.marks.Joined && !m.founder
	})
}

func (m *member) startable() bool {
	return m.state == model.ProcessAbsent && m.staged() && !m.taken
}

func (p *planner) joinQuorum(role model.Role, joiners []*member) {
	group, known := p.group(role)
	var next *member
	for _, m := range joiners {
		if !slices.Contains(m.Roles, role.Name) || group.Seats[m.ID] == model.Seated {
			continue
		}
		// A learner goes first, since most software has room for only one.
		if group.Seats[m.ID] == model.Learner && (next == nil || group.Seats[next.ID] != model.Learner) || next == nil && m.reachable() && (role.Admit || m.steady()) {
			next = m
		}
	}
	switch {
	case next == nil:
	case !known:
		why := p.noMembership(role)
		p.wait(next, "add", why.reason, why.remedy)
	case next.startable() && group.Seats[next.ID] == model.Learner:
		p.act(next, next.launch("a new member, as a learner"))
	case next.startable() && role.Admit:
		if learner := p.learnerOut(group); learner != nil {
			p.wait(next, "add", "there can be only one learner, and "+p.condition(learner), p.remedy(learner))
		} else if !p.removeSurplus(role, group) {
			p.enrol(next, role, group, model.Admit, "as a learner, without a vote")
		}
	case next.steady():
		p.enrol(next, role, group, model.Promote, "it gets a vote once it has caught up")
	}
}

func (p *planner) learnerOut(group model.Group) *member {
	for m := range p.each {
		if m.out && group.Seats[m.ID] == model.Learner {
			return m
		}
	}
	return nil
}

func (p *planner) enrol(m *member, role model.Role, group model.Group, action model.Action, reason string) {
	if why := p.holdsAfter(role, group, m.ID, ""); why != nil {
		p.wait(m, string(action), why.reason, why.remedy)
		return
	}
	step := m.step(action, reason)
	step.Role = role.Name
	p.act(m, step)
}

// removeSurplus lets an old voter go before the next new one joins, so that replacing many
// never swells the quorum by more than one. A voter stays for as long as its node's other members do.
func (p *planner) removeSurplus(role model.Role, group model.Group) bool {
	wanted := 0
	var old *member
	for m := range p.each {
		switch {
		case !slices.Contains(m.Roles, role.Name):
		case !m.leaving:
			wanted++
		case group.Seats[m.ID] == model.Seated && !m.holdsData() && m.neighbours == nil && (old == nil || old.ID == group.Leader):
			old = m
		}
	}
	if old == nil || len(quorumGuard(role.Name, group).Members) <= wanted || p.holdsAfter(role, group, "", old.ID) != nil {
		return false
	}
	p.leaveQuorum(old, role, group)
	return true
}
