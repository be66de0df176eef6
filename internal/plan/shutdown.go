package plan

import (
	"fmt"
	"slices"

	"github.com/drover/drover/internal/model"
)

// clearing reports whether machines are only to be deleted.
func clearing(view *model.View) bool {
	return view.Target.Delete || view.State.Life != view.Target.Life
}

// clearAway deletes machines. It asks nothing of the driver, so no state of the software can stop it.
func clearAway(view *model.View, grant *model.Grant) Decision {
	p := &planner{view: view, grant: newPermit(view, grant)}
	p.Goal = &model.Goal{}
	for _, node := range leavingNodes(view) {
		p.emit(p.deletion(node.Name))
	}
	p.deleteOutside()
	p.clearStrays(false)
	for _, name := range sortedKeys(view.State.Grounds) {
		p.clearGrounds(name)
	}
	if p.Done() && !view.Target.Delete {
		p.emit(model.Step{Action: model.BeginLife})
	}
	return p.Decision
}

// shutDown stops the cluster. Changes to its spec wait for its start.
func (p *planner) shutDown() {
	p.stopAll("the cluster stops")
	for m := range p.each {
		if !m.created || m.reachable() || dormant(p.view, m.node.Name) || m.lost != "" || m.repeatsNeighbour(p.members) || slices.Contains(p.view.Target.Forsaken, m.node.Name) {
			continue
		}
		wait := p.trouble(m)
		if !p.view.Target.KeepUntil.IsZero() {
			wait.Remedy = fmt.Sprintf("It goes on when the machine answers. If it is gone for good: drover purge %s, or drover recover %[1]s and then replace it", p.view.Name)
		}
		p.Waits = append(p.Waits, wait)
	}
	if p.Done() {
		p.powerOff()
	}
	// With nothing running, a new CA needs no passes.
	if p.Done() && !p.view.State.Trust.Equal(p.view.Target.Trust) {
		p.emit(model.Step{Action: model.SetTrust, Trust: p.view.Target.Trust})
	}
}

// stopAll stops the members that can be reached, last role first. A leader that would wait to hand
// over to members that are themselves stopping goes after them.
func (p *planner) stopAll(reason string) {
	for rank := range slices.Backward(p.goal.Roles) {
		for _, leaders := range []bool{false, true} {
			for m := range p.each {
				switch {
				case m.rank != rank:
				case m.state == model.ProcessSwitching:
					p.Waits = append(p.Waits, p.trouble(m))
				case m.shouldRun() && leaders == m.has(func(role model.Role) bool { return role.HandOver && p.leads(m, role) }):
					step := m.step(model.Stop, reason)
					step.Final = false
					p.emit(step)
				}
			}
			if !p.Done() {
				return
			}
		}
	}
}

// shouldRun reports whether the member's supervisor runs it, or would.
func (m *member) shouldRun() bool {
	return m.running() || m.state == model.ProcessCrashing || m.state == model.ProcessDead
}
