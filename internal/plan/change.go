package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/drover/drover/internal/model"
)

// change takes serving members down under the guards: to restart them, for upkeep, or to go out.
func (p *planner) change() {
	var out []*member
	due := make([]*member, 0, len(p.members))
	for m := range p.each {
		switch {
		case m.leaving || m.lost != "" || !m.running():
		case m.out:
			out = append(out, m)
		case !m.current() || p.choreDue(m) != "":
			due = append(due, m)
		case m.facts.Cordoned && !p.anyOnNode(m, func(m *member) bool { return !m.healthy() || m.facts.Settling || m.taken }):
			p.act(m, m.step(model.Resume, "it can take work again"))
		}
	}
	p.changing = len(due)+len(out) > 0
	if !p.busy && len(out) > 0 {
		p.takeOut(p.outgoingNodes(out))
	}
	if p.busy {
		return
	}
	if due = p.spareFromFailedBundle(due); len(due) == 0 {
		return
	}
	// Later roles never overtake earlier ones.
	first := slices.MinFunc(due, func(a, b *member) int { return cmp.Compare(a.rank, b.rank) }).rank
	due = slices.DeleteFunc(due, func(m *member) bool {
		return m.taken || m.rank != first || m.facts.Health == model.Recovering
	})
	p.fillBatch(p.inRollingOrder(due), first)
}

// spareFromFailedBundle holds back restarts while the change has broken a member that nothing is
// trying again, as when that member has been taken out.
func (p *planner) spareFromFailedBundle(due []*member) []*member {
	restarts := func(m *member) bool { return !m.current() }
	next := slices.IndexFunc(due, restarts)
	for m := range p.each {
		if next >= 0 && m.marks.Failed && m.marks.Trial != 0 && m.current() && !m.leaving {
			p.wait(due[next], "restart", "the same change broke "+m.node.Name,
				fmt.Sprintf("Apply a corrected manifest, or go back with drover rollback %s", p.view.Name))
			return slices.DeleteFunc(due, restarts)
		}
	}
	return due
}

func (p *planner) choreDue(m *member) string {
	for _, chore := range m.Chores {
		if m.marks.Chores[chore] < p.view.Target.Chores[chore] {
			return chore
		}
	}
	return ""
}

// A turn orders members in a roll.
type turn int

const (
	turnBegun turn = iota
	turnBroken
	turnOut
	turnFollower
	turnLeader
)

type candidate struct {
	*member
	turn turn
}

// inRollingOrder puts first what is already down, and then goes zone by zone, leaders last.
func (p *planner) inRollingOrder(due []*member) []candidate {
	type lot struct {
		turn turn
		zone string
	}
	// There are few lots, so sorting those costs far less than sorting the members.
	lots := map[lot]*[]*member{}
	for _, m := range due {
		own := lot{p.turnOf(m), m.node.Zone}
		members := lots[own]
		if members == nil {
			members = new([]*member)
			lots[own] = members
		}
		*members = append(*members, m)
	}
	order := make([]candidate, 0, len(due))
	for _, next := range slices.SortedFunc(maps.Keys(lots), func(a, b lot) int { return cmp.Or(cmp.Compare(a.turn, b.turn), cmp.Compare(a.zone, b.zone)) }) {
		for _, m := range *lots[next] {
			order = append(order, candidate{m, next.turn})
		}
	}
	return order
}

func (p *planner) turnOf(m *member) turn {
	switch {
	case m.unconfirmed() || m.facts.Cordoned:
		return turnBegun
	case !m.healthy():
		return turnBroken
	case m.has(func(role model.Role) bool { return p.leads(m, role) }):
		return turnLeader
	}
	return turnFollower
}

func (p *planner) leads(m *member, role model.Role) bool {
	return p.view.Facts.Groups[role.Name].Leader == m.ID
}

// fillBatch takes as many members of one turn and zone as the guards allow.
func (p *planner) fillBatch(order []candidate, rank int) {
	room := p.room(rank)
	var head *candidate
	var blocked func()
	for i := range order {
		c := &order[i]
		if room == 0 || head != nil && (c.turn != head.turn || c.node.Zone != head.node.Zone || c.has(votes) && head.has(votes)) {
			break
		}
		if c.current() && !c.healthy() {
			continue // Upkeep needs a member that answers.
		}
		var waives []string
		var refused func() refusal
		if !c.restartsInPlace() {
			waives, refused = p.mayStop(c.member)
		}
		if refused != nil {
			if blocked == nil {
				blocked = func() {
					why := refused()
					p.wait(c.member, p.purpose(c.member), why.reason, why.remedy)
				}
			}
			continue
		}
		p.guards().take(c.ID)
		step := p.changeStep(c.member)
		step.Waives = waives
		p.act(c.member, step)
		room--
		if head == nil || c.has(votes) {
			head = c
		}
	}
	if head == nil && blocked != nil {
		blocked()
	}
}

// room returns how many members of a role may go in one batch: one until a canary has survived.
func (p *planner) room(rank int) int {
	total, tried := 0, false
	for m := range p.each {
		if m.rank == rank && !m.leaving {
			total++
			tried = tried || m.marks.Proven == p.view.Target.Serial
		}
	}
	if !tried || p.goal.Roles[rank].Serial {
		return 1
	}
	room, _ := p.view.Target.Spec.Update.MaxParallel.Of(total) // A malformed share gives one.
	return room
}

func (p *planner) purpose(m *member) string {
	switch {
	case m.leaving:
		return "remove"
	case m.resizes:
		return "resize"
	case m.reboots:
		return "reboot"
	case m.out:
		return "take out"
	case !m.current():
		return "restart"
	default:
		return p.choreDue(m)
	}
}

// changeStep returns the member's next rung: hand over, drain, and then the change itself.
func (p *planner) changeStep(m *member) model.Step {
	for _, role := range m.roles {
		if step, ok := p.handOver(m, role); ok {
			return step
		}
	}
	switch {
	case m.mustDrain():
		return m.drainStep("before it stops")
	case m.resizes:
		return m.step(model.Stop, "before its machine is resized")
	case m.reboots:
		return m.step(model.Stop, "before its machine reboots")
	case m.out:
		return m.step(model.Stop, "it goes out")
	case !m.current():
		return m.launch(p.whyChanged(m))
	}
	step := m.step(model.Maintain, p.choreDue(m))
	step.Chore = step.Reason
	return step
}

// handOver returns the step that passes a leader's lead to a voter that will not soon be stopped.
func (p *planner) handOver(m *member, role model.Role) (model.Step, bool) {
	if !role.HandOver || !p.leads(m, role) || !m.healthy() {
		return model.Step{}, false
	}
	var heir *member
	merit := func(m *member) int {
		switch {
		case m.leaving || m.out:
			return 0
		case !m.current():
			return 1
		case p.choreDue(m) != "":
			return 2
		}
		return 3
	}
	for other := range p.each {
		if other != m && other.steady() && p.seat(other, role) == model.Seated && (heir == nil || merit(other) > merit(heir)) {
			heir = other
		}
	}
	// Passing the lead to a member that is no better placed could go round for ever. A leaver
	// will do for the length of a restart, since it passes the lead on only as it goes.
	if heir == nil || merit(heir) <= merit(m) && (m.leaving || !heir.leaving) {
		return model.Step{}, false
	}
	step := m.step(model.MoveLeader, "to "+heir.node.Name)
	step.Role, step.To, step.Final = role.Name, heir.ID, false
	return step, true
}
