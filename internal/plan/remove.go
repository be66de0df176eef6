package plan

import (
	"slices"

	"github.com/drover/drover/internal/model"
)

// removeDead clears away what serves nobody, since a dead voter keeps its replacement from joining.
func (p *planner) removeDead() {
	p.evictIdleLearners()
	for _, members := range p.leavers() {
		serves := slices.ContainsFunc(members, func(m *member) bool {
			return p.inService(m) && (!m.committed || m.holdsData() || p.hasVote(m))
		})
		if !serves {
			p.retire(members, false)
			continue
		}
		for _, m := range members {
			// The seat of a dead member is cleared even while the rest of its node serves.
			if m.has(votes) && !p.inService(m) && !m.taken && !p.revives(m) {
				p.giveUpVotes(m)
			}
		}
	}
}

func (p *planner) inService(m *member) bool {
	return (m.healthy() || m.inMotion() || m.facts.Faltering && m.lost == "") && !m.has(func(role model.Role) bool { return p.seat(m, role) == model.Learner })
}

// removeLiving removes serving members, once those that take over from them have joined.
func (p *planner) removeLiving() {
	if p.busy || p.joining {
		return
	}
	unready := p.changing || p.uninformed() != nil
	for _, members := range p.leavers() {
		// Members that have yet to restart or to stop may know of no other voters than these.
		if unready && slices.ContainsFunc(members, func(m *member) bool { return m.healthy() && !m.holdsData() && p.hasVote(m) }) {
			continue
		}
		p.retire(members, true)
	}
}

// uninformed returns a running member that still depends on the voters that leave, if there is one.
func (p *planner) uninformed() *member {
	for m := range p.each {
		if m.Uninformed && (m.running() || m.state == model.ProcessSwitching) && (m.leaving || !m.current()) {
			return m
		}
	}
	return nil
}

// evictIdleLearners clears learners' seats that would block every other change of membership.
func (p *planner) evictIdleLearners() {
	for _, role := range p.goal.Roles {
		group, _ := p.group(role)
		for _, stranger := range group.Strangers {
			if stranger.Abandoned && stranger.Seat == model.Learner {
				p.busy = true
				p.emit(model.Step{Action: model.Leave, Role: role.Name, Stranger: stranger.ID, Reason: "a learner that never started"})
			}
		}
		for m := range p.each {
			if p.goal.Hold && !m.leaving && !m.taken && m.state == model.ProcessAbsent && group.Seats[m.ID] == model.Learner {
				step := m.step(model.Leave, "it joins again once the cluster is ready for its version")
				step.Role = role.Name
				p.act(m, step)
			}
		}
	}
}

// leavers returns the members of each node that is leaving and has no step yet, last role first.
// The newest node comes first, and leaders last.
func (p *planner) leavers() [][]*member {
	if p.wanted == len(p.nodes) {
		return nil
	}
	byNode := map[string][]*member{}
	for m := range p.each {
		if m.leaving {
			byNode[m.node.Name] = append(byNode[m.node.Name], m)
		}
	}
	var followers, leaders [][]*member
	for _, node := range slices.Backward(p.nodes[p.wanted:]) {
		members := byNode[node.Name]
		slices.SortStableFunc(members, lastRoleFirst)
		switch {
		case len(members) == 0 || p.retiring[node.Name]:
		case slices.ContainsFunc(members, func(m *member) bool { return m.has(func(r model.Role) bool { return p.leads(m, r) }) }):
			leaders = append(leaders, members)
		default:
			followers = append(followers, members)
		}
	}
	return append(followers, leaders...)
}

func (p *planner) hasVote(m *member) bool {
	return m.has(func(role model.Role) bool { return role.Quorum && p.seat(m, role) == model.Seated })
}

// retire takes a node's next rung: drain, leave, stop, deregister, delete. Data moves only if
// drain is set, since it may need the members that have yet to join.
func (p *planner) retire(members []*member, drain bool) {
	node := members[0].node.Name
	// Nothing on the node stops until all of it is empty.
	if at := slices.IndexFunc(members, (*member).holdsData); at > 0 {
		members = slices.Concat(members[at:at+1], members[:at], members[at+1:])
	}
	for _, m := range members {
		if m.holdsData() && !drain {
			// Its data must wait, but a dead member's vote need not.
			if !m.healthy() && !m.inMotion() && !m.taken && !p.revives(m) {
				p.giveUpVotes(m)
			}
			return
		}
		if !p.release(m) {
			p.markRetiring(node)
			return
		}
	}
	p.markRetiring(node)
	p.emit(p.deletion(node))
}

func (p *planner) markRetiring(node string) {
	if p.retiring == nil {
		p.retiring = map[string]bool{}
	}
	p.retiring[node] = true
}

// release reports whether nothing is left of the member but its files, and else takes its next rung.
func (p *planner) release(m *member) bool {
	// A leaver's stage or reload is a courtesy, and its failure must not keep the member from going.
	if m.taken && !m.running() {
		return false
	}
	if m.holdsData() {
		p.empty(m)
		return false
	}
	if !p.giveUpVotes(m) || !p.stopForGood(m) {
		return false
	}
	for _, role := range m.roles {
		group, known := p.group(role)
		switch {
		case !role.Registers:
		case !known && m.marks.Given != "":
			why := p.noMembership(role)
			p.wait(m, "remove", why.reason, why.remedy)
			return false
		case group.Seats[m.ID] != model.NoSeat:
			step := m.step(model.Leave, "it is no longer a "+role.Name)
			step.Role = role.Name
			p.tearDown(m, step)
			return false
		}
	}
	return true
}

// empty drains a member for good. If that takes it out of service, the guards must allow it.
func (p *planner) empty(m *member) {
	if !m.has(drainsToRestart) {
		p.act(m, m.step(model.Drain, "its data moves to the members that stay"))
		return
	}
	step := m.drainStep("its work moves to the members that stay")
	if m.steady() {
		if p.drainsEnough(m) {
			return
		}
		var blocked func()
		if step.Waives, blocked = p.mayStopAll([]*member{m}); blocked != nil {
			blocked()
			return
		}
	}
	p.act(m, step)
}

// tearDown emits a step on a member that nothing depends on any more, so nothing waits for it.
func (p *planner) tearDown(m *member, step model.Step) {
	m.taken = true
	p.emit(step)
}

// giveUpVotes reports whether the member has no seat in any quorum.
func (p *planner) giveUpVotes(m *member) bool {
	for _, role := range m.roles {
		group, known := p.group(role)
		switch {
		case !role.Quorum:
		case !known && (m.marks.Joined || m.marks.HadData || m.founder):
			why := p.noMembership(role)
			p.wait(m, "remove", why.reason, why.remedy)
			return false
		case group.Seats[m.ID] != model.NoSeat:
			p.leaveQuorum(m, role, group)
			return false
		}
	}
	return true
}

func (p *planner) leaveQuorum(m *member, role model.Role, group model.Group) {
	if p.voterLeaves {
		return
	}
	reason := "it never got a vote"
	if group.Seats[m.ID] == model.Seated {
		if why := p.holdsAfter(role, group, "", m.ID); why != nil {
			p.wait(m, "remove", why.reason, why.remedy)
			return
		}
		reason = "it gives up its vote"
	}
	step, leads := p.handOver(m, role)
	if !leads {
		step = m.step(model.Leave, reason)
		step.Role = role.Name
	}
	p.voterLeaves = true
	p.act(m, step)
}

// stopForGood reports whether the member is stopped, or out of reach.
func (p *planner) stopForGood(m *member) bool {
	if m.state == model.ProcessSwitching {
		return false
	}
	if !m.shouldRun() {
		return true
	}
	step := m.step(model.Stop, "it has left the cluster")
	if m.running() {
		book := p.guards()
		blocking, waives := book.judge(m.ID)
		if blocking >= 0 {
			why := p.explain(book.guards[blocking], m.ID)
			p.wait(m, "stop", why.reason, why.remedy)
			return false
		}
		step.Waives = waives
		book.take(m.ID)
	}
	p.tearDown(m, step)
	return false
}
