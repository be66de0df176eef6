package plan

import (
	"strings"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

// prepare makes machines and stages bundles, so that all is fetched and checked before anything stops.
func (p *planner) prepare() {
	p.createMachines()
	for m := range p.each {
		if !m.reachable() || m.lost != "" || m.out || m.staged() || !p.needsBundle(m) {
			continue
		}
		step := p.stage(m)
		// Trouble with a member that is already broken must not hold up the rest.
		step.Mends = m.brokenBefore()
		p.busy = p.busy || !step.Mends
		m.taken = true
		p.emit(step)
	}
}

func (p *planner) createMachines() {
	p.layGrounds()
	if p.housed {
		return
	}
	holders, housed := p.hostHolders(), 0
	for _, node := range p.nodes[:p.wanted] {
		switch {
		case p.view.State.Machines[node.Name].Created:
			if !p.authorize(node) {
				housed++
			}
		case holders[node.Host] != "":
			p.awaitHost(node, holders[node.Host])
		case p.unlaid[node.Provider]:
		default:
			p.busy = true
			reason := "a machine from " + node.Provider
			if kind := typeOf(p.view.Target.Pool(node.Pool)); kind != "" {
				reason = "a machine of type " + kind + " from " + node.Provider
			}
			if node.Host != "" {
				reason = "on " + node.Host + " from " + node.Provider
			}
			p.emit(model.Step{Action: model.CreateMachine, Node: node.Name, Reason: reason})
		}
	}
	p.housed = housed == p.wanted
}

// authorize reports whether the node's login keys are due to change.
func (p *planner) authorize(node model.Node) (due bool) {
	if node.Provider == api.LocalProvider {
		return false
	}
	keys, seen := p.view.Target.LoginKeys(node), p.view.Facts.Machines[node.Name]
	if due = seen.Reachable && seen.LoginKeys != model.LoginKeysDigest(keys); due {
		p.emit(model.Step{Action: model.Authorize, Node: node.Name, Keys: keys, Reason: count(len(keys), "login key")})
	}
	return due
}

func (p *planner) stage(m *member) model.Step {
	software := p.view.Target.Spec.Kind
	if m.neighbours != nil || m.ID.Name() == api.BalancerRole {
		software = m.ID.Name()
	}
	step := m.step(model.Stage, strings.TrimSpace(software+" "+m.Bundle.Version)+" and its settings")
	step.Final = false
	return step
}

func (p *planner) needsBundle(m *member) bool {
	if m.leaving {
		return m.running() && !m.committed && m.staleLive() || !m.running() && p.needed(m)
	}
	return !m.current() || m.staleLive() || !m.running() && m.state != model.ProcessSwitching || p.retries(m)
}

func (m *member) staleLive() bool {
	return m.facts.Process.Restart != "" && (!m.sameLive || m.marks.Reloading)
}

// found brings a new or restored cluster to the point where its founders can start together.
func (p *planner) found() {
	if p.deleteUnused() {
		return
	}
	p.createMachines()
	p.wake()
	// No old node has a part in what is founded, so one whose host is needed just goes.
	for _, node := range p.nodes[p.wanted:] {
		if p.inTheWay[node.Name] {
			p.emit(p.deletion(node.Name))
		}
	}
	var founders []model.MemberID
	for m := range p.each {
		if m.leaving {
			continue
		}
		founders = append(founders, m.ID)
		switch {
		case !m.created:
		case !m.reachable():
			p.Waits = append(p.Waits, p.trouble(m))
		case !m.staged():
			p.emit(p.stage(m))
		}
	}
	p.weave()
	if p.Done() && p.view.State.Generation != p.view.Target.Restore.Generation {
		p.setDataAside()
	}
	if p.Done() {
		p.emit(model.Step{Action: model.Found, Founders: founders})
	}
}

// setDataAside stops every member that can be reached, and then empties those that stay.
func (p *planner) setDataAside() {
	restore := p.view.Target.Restore
	reason := "to restore backup " + restore.Backup.ID
	if wait := p.grant.refuses(model.Step{Action: model.SetAside}); wait != nil {
		p.Waits = append(p.Waits, *wait)
		return
	}
	p.stopAll(reason)
	if !p.Done() {
		return
	}
	for m := range p.each {
		if !m.leaving && m.marks.Generation != restore.Generation {
			p.emit(m.step(model.SetAside, reason))
		}
	}
}
