package plan

import (
	"slices"

	"github.com/drover/drover/internal/model"
)

// ensureAtOnce waits for nothing and holds nothing up. Its failure is not the change's.
func (p *planner) ensureAtOnce() {
	for _, resource := range p.goal.Resources {
		if resource.Phase == model.AtOnce && !p.met(resource) {
			p.emit(model.Step{Action: model.EnsureResource, Resource: resource, Reason: resource.Reason, Mends: true})
		}
	}
}

// strayedOutside names the resources outside the cluster that were seen to differ from the goal.
func (p *planner) strayedOutside() []string {
	var ids []string
	for _, resource := range p.goal.Resources {
		if _, observed := p.view.Facts.Resources[resource.ID]; observed && resource.Outside && !p.met(resource) {
			ids = append(ids, resource.ID)
		}
	}
	return ids
}

// deleteOutside deletes, beside a cluster's machines, the resources that would outlive them. Until
// the machines have gone its failure ends nothing.
func (p *planner) deleteOutside() {
	state := &p.view.State
	for _, id := range outside(state) {
		p.emit(model.Step{Action: model.DeleteResource, Resource: state.Resources[id], Reason: "its cluster goes", Mends: len(state.Machines)+len(state.Grounds) > 0})
	}
}

func outside(state *model.State) []string {
	return slices.DeleteFunc(sortedKeys(state.Resources), func(id string) bool { return !state.Resources[id].Outside })
}

// drainStep gives a drain of a Published member its own reason.
func (m *member) drainStep(reason string) model.Step {
	if m.Published {
		reason = "its address leaves DNS, and serves until resolvers have forgotten it"
	}
	return m.step(model.Drain, reason)
}
