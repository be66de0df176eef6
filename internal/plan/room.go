package plan

import (
	"fmt"
	"slices"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

// hostHolders returns, by host, the node that must release it before a new node can have it.
func (p *planner) hostHolders() map[string]string {
	state := &p.view.State
	if p.wanted == len(p.nodes) && len(state.Strays) == 0 {
		return nil
	}
	holders := map[string]string{}
	for name, machine := range state.Strays {
		holders[machine.Node.Host] = name
	}
	for _, node := range p.nodes[p.wanted:] {
		if !state.Machines[node.Name].Vacated {
			holders[node.Host] = node.Name
		}
	}
	delete(holders, "")
	return holders
}

// awaitHost notes that a new node's host is held by an old one.
func (p *planner) awaitHost(node model.Node, holder string) {
	if _, stray := p.view.State.Strays[holder]; stray && !p.view.Facts.Machines[holder].Reachable {
		p.Waits = append(p.Waits, Wait{Wait: api.Wait{
			Node: node.Name, For: "to create " + node.Name, Reason: "there is no spare host, and " + node.Host + " does not answer",
			Remedy: "It goes on when that host answers, or when the manifest lists one more",
		}})
	}
	if p.inTheWay == nil {
		p.inTheWay = map[string]bool{}
	}
	p.inTheWay[holder] = true
}

// makeRoom removes one node whose host a new node waits for, once all else that can join has.
func (p *planner) makeRoom() {
	if len(p.inTheWay) == 0 || p.busy || p.arriving || len(p.retiring) > 0 {
		return
	}
	var next, held []*member
	uninformed := p.uninformed()
	for _, members := range p.leavers() {
		node := members[0].node.Name
		begun := slices.ContainsFunc(members, func(m *member) bool { return m.committed || m.facts.Cordoned || !m.healthy() })
		if p.view.State.Machines[node].Vacated {
			// Its copies must be made anew before another node's are given up.
			p.retire(members, true)
			return
		}
		passedOver := members
		switch {
		case !p.inTheWay[node]:
		case uninformed != nil && slices.ContainsFunc(members, func(m *member) bool { return m.healthy() && p.hasVote(m) }):
			held = members
		case next == nil || begun:
			next, passedOver = members, next
		}
		if p.idle(passedOver) {
			p.retire(passedOver, true) // Data that lacks a copy can keep other data from moving.
		}
	}
	if next == nil {
		if held != nil {
			p.wait(held[0], "remove", uninformed.node.Name+" knows too few of the voters that stay", "It goes on when that node has restarted or gone")
		}
		return
	}
	p.markRetiring(next[0].node.Name)
	if slices.ContainsFunc(next, p.cannotEmpty) {
		p.vacate(next)
	} else {
		p.retire(next, true)
	}
}

// idle reports whether a node serves nobody, or holds data that it cannot serve.
func (p *planner) idle(members []*member) bool {
	return members != nil && !slices.ContainsFunc(members, p.inService) ||
		slices.ContainsFunc(members, func(m *member) bool { return m.holdsData() && !p.inService(m) })
}

// cannotEmpty reports whether the member has data with nowhere to go until a new member joins.
func (p *planner) cannotEmpty(m *member) bool {
	if !m.holdsData() || m.has(drainsToRestart) {
		return false
	}
	peers := 0
	for other := range p.each {
		if other.has(drainsToRemove) && other.marks.Given != "" {
			peers++
		}
	}
	return m.committed || slices.ContainsFunc(p.view.Facts.Guards, func(guard model.Guard) bool {
		return len(guard.Members) >= peers && slices.Contains(guard.Members, m.ID)
	})
}

// vacate wipes a node's host and keeps it on record as one that is gone, whose data is then copied
// anew from the others. No consent waives a guard here: the member does not come back.
func (p *planner) vacate(members []*member) {
	for _, m := range members {
		if !p.guardsHoldWithout(m) {
			return
		}
	}
	for _, m := range members {
		if !p.giveUpVotes(m) || !p.stopForGood(m) {
			return
		}
	}
	if node := members[0].node.Name; members[0].reachable() || p.view.Facts.Machines[node].Gone {
		p.emit(model.Step{Action: model.DeleteMachine, Node: node, Final: true, Vacates: true, Reason: "with its data, of which others hold copies"})
	} else {
		p.Waits = append(p.Waits, p.trouble(members[0]))
	}
}

// makingRoom reports whether the member has stopped so that its host can be wiped, and still may be.
func (p *planner) makingRoom(m *member) bool {
	if !m.committed || !p.inTheWay[m.node.Name] || m.has(drainsToRestart) {
		return false
	}
	waives, refused := p.mayStop(m)
	return refused == nil && len(waives) == 0
}

func (p *planner) guardsHoldWithout(m *member) bool {
	waives, refused := p.mayStop(m)
	switch {
	case refused != nil:
		why := refused()
		p.wait(m, "remove", why.reason, why.remedy)
	case len(waives) > 0:
		p.wait(m, "remove", fmt.Sprintf("%s cannot hold without it", waives[0]), "")
	}
	return refused == nil && len(waives) == 0
}

// checkRoom says which new nodes must follow old ones, and refuses to place one that never could.
// One that an earlier plan placed only waits, since this plan may be a part of the cure.
func (d *draft) checkRoom(prospect Prospect) error {
	state, holders := &d.cluster.State, map[string]string{}
	for _, node := range leavingNodes(&model.View{Target: d.target, State: *state}) {
		if node.Host != "" && !state.Machines[node.Name].Vacated {
			holders[node.Host] = node.Name
		}
	}
	if len(holders) == 0 || d.target.Stopped || d.target.Life != state.Life {
		return nil
	}
	for _, node := range d.target.Nodes {
		holder := holders[node.Host]
		switch {
		case holder == "":
		case prospect.end.State.Machines[node.Name].Created:
			d.warn(fmt.Sprintf("there is no spare host, so %s is removed before %s takes its place on %s", holder, node.Name, node.Host))
		case slices.ContainsFunc(d.cluster.Target.Nodes, func(was model.Node) bool { return was.Name == node.Name && was.Host == node.Host }):
			d.warn(fmt.Sprintf("there is no spare host, so %s waits for %s to go. To do without that, list one more host under the provider %s", node.Name, holder, node.Provider))
		default:
			return api.Errorf(api.CodeInvalid, "there is no spare host for %s, and %s cannot go first%s", node.Name, holder, aside(prospect.stuck)).
				WithRemedy("List one more host under the provider %s.", node.Provider)
		}
	}
	return nil
}
