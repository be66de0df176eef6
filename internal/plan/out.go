package plan

import (
	"cmp"
	"slices"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

// An outgoing node has running members, all of which are to stop: it goes out, or reboots.
type outgoing struct {
	// members are those that run, last role first.
	members []*member
	turn    turn
}

func (o outgoing) first() *member { return o.members[len(o.members)-1] }

func (o outgoing) votes() bool {
	return slices.ContainsFunc(o.members, func(m *member) bool { return m.has(votes) })
}

// outgoingNodes groups the running members of nodes that are out, in the order in which they stop.
func (p *planner) outgoingNodes(members []*member) []outgoing {
	var nodes []outgoing
	at := map[string]int{}
	for _, m := range members {
		if _, seen := at[m.node.Name]; !seen {
			at[m.node.Name] = len(nodes)
			nodes = append(nodes, outgoing{})
		}
		nodes[at[m.node.Name]].members = append(nodes[at[m.node.Name]].members, m)
	}
	for i := range nodes {
		slices.SortStableFunc(nodes[i].members, lastRoleFirst)
		nodes[i].turn = p.turnOfNode(nodes[i].first())
	}
	slices.SortStableFunc(nodes, func(a, b outgoing) int {
		return cmp.Or(cmp.Compare(a.turn, b.turn), cmp.Compare(a.first().rank, b.first().rank), cmp.Compare(a.first().node.Zone, b.first().node.Zone))
	})
	return nodes
}

func lastRoleFirst(a, b *member) int { return cmp.Compare(b.rank, a.rank) }

func (p *planner) turnOfNode(of *member) turn {
	switch {
	case p.anyOnNode(of, func(m *member) bool { return m.facts.Cordoned || m.state == model.ProcessStopped || m.unconfirmed() }):
		return turnBegun
	case p.anyOnNode(of, func(m *member) bool { return !m.healthy() }):
		return turnBroken
	case !of.reboots:
		return turnOut
	case p.anyOnNode(of, func(m *member) bool { return m.has(func(role model.Role) bool { return p.leads(m, role) }) }):
		return turnLeader
	}
	return turnFollower
}

// takeOut takes the next rung on as many nodes of one turn, role and zone as the guards allow. A
// node begins only if all of its members may stop.
func (p *planner) takeOut(nodes []outgoing) {
	var head *outgoing
	var blocked func()
	room := 0
	for i := range nodes {
		node := &nodes[i]
		if head != nil && (room == 0 || node.turn != head.turn || node.first().rank != head.first().rank ||
			node.first().node.Zone != head.first().node.Zone || node.votes() && head.votes()) {
			break
		}
		if slices.ContainsFunc(node.members, func(m *member) bool { return m.taken || m.facts.Health == model.Recovering }) {
			continue
		}
		waives, refused := p.mayStopAll(node.members)
		if refused != nil {
			if blocked == nil {
				blocked = refused
			}
			continue
		}
		if head == nil {
			room = p.room(node.first().rank)
		}
		if room--; head == nil || node.votes() {
			head = node
		}
		m := node.members[max(slices.IndexFunc(node.members, (*member).mustDrain), 0)]
		step := p.changeStep(m)
		step.Waives = waives
		p.act(m, step)
	}
	if head == nil && blocked != nil {
		blocked()
	}
}

// mayStopAll counts the members as down if every one may stop, and else returns what adds the wait.
func (p *planner) mayStopAll(members []*member) (waives []string, blocked func()) {
	for _, m := range members {
		waived, refused := p.mayStop(m)
		if refused != nil {
			return nil, func() {
				why := refused()
				p.wait(m, p.purpose(m), why.reason, why.remedy)
			}
		}
		waives = append(waives, waived...)
	}
	for _, m := range members {
		p.guards().take(m.ID)
	}
	return waives, nil
}

// reboot reboots the machines whose members have stopped for it. Until those are back nothing
// else stops, so a kernel that does not boot costs one batch.
func (p *planner) reboot() {
	if len(p.view.Target.Reboots) == 0 {
		return
	}
	seen := map[string]bool{}
	for m := range p.each {
		name := m.node.Name
		if !m.reboots || m.resizes || seen[name] {
			continue
		}
		seen[name] = true
		switch asked := p.view.State.Machines[name].Rebooting; {
		case !m.reachable() && asked:
			p.busy = true
			p.Waits = append(p.Waits, Wait{Brief: true, Wait: api.Wait{
				Node: name, For: "for " + name, Reason: name + " is rebooting", Remedy: p.remedy(m),
			}})
		case dormant(p.view, name):
		case !m.reachable():
			p.Waits = append(p.Waits, p.trouble(m))
		case !p.anyOnNode(m, func(m *member) bool { return m.shouldRun() || m.state == model.ProcessSwitching }):
			p.busy = true
			p.emit(model.Step{Action: model.Reboot, Node: name, Count: rebootsOf(&p.view.Target, name), Reason: "a reboot was asked for"})
		}
	}
}

func rebootsOf(target *model.Target, node string) int {
	return target.Reboots[""] + target.Reboots[node]
}

// askReboot is restart with the machines rebooted.
func (d *draft) askReboot(node string) error {
	for _, each := range d.target.Nodes {
		if (node == "" || node == each.Name) && d.cluster.State.Machines[each.Name].Provider.Kind == api.LocalProvider {
			return api.Errorf(api.CodeInvalid, "%s is a folder on this computer, which Drover does not reboot", each.Name).WithRemedy("Leave out --reboot.")
		}
	}
	d.again(func() {
		d.target.Reboots = copyOf(d.target.Reboots)
		d.target.Reboots[node]++
	})
	return nil
}
