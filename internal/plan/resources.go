package plan

import (
	"maps"
	"slices"

	"github.com/drover/drover/internal/model"
)

// ensure brings a phase's resources up to date, each after those that it depends on.
func (p *planner) ensure(phase model.Phase) {
	if p.busy || !p.view.State.Bootstrapped {
		return
	}
	if phase != model.Before && (p.joining || p.changing) || phase == model.After && p.wanted < len(p.nodes) {
		return
	}
	due := map[string]bool{}
	for _, resource := range p.goal.Resources {
		if resource.Phase == phase && !p.met(resource) {
			due[resource.ID] = true
		}
	}
	for _, resource := range p.goal.Resources {
		if due[resource.ID] && !slices.ContainsFunc(resource.DependsOn, func(id string) bool { return due[id] }) {
			p.busy = true
			p.emit(model.Step{Action: model.EnsureResource, Resource: resource, Reason: resource.Reason, Risk: resource.EnsureRisk})
		}
	}
}

func (p *planner) met(resource model.Resource) bool {
	digest, observed := p.view.Facts.Resources[resource.ID]
	if !observed {
		digest = p.view.State.Resources[resource.ID].Digest
	}
	return digest == resource.Digest
}

// dropped returns the stored resources that the goal no longer has.
func dropped(state *model.State, goal *model.Goal) map[string]model.Resource {
	if len(state.Resources) == 0 {
		return nil
	}
	gone := maps.Clone(state.Resources)
	for _, resource := range goal.Resources {
		delete(gone, resource.ID)
	}
	return gone
}

// deleteResources deletes what the goal has dropped, each before those that it depends on.
// Unless it asks to go early, a resource goes when all else is done.
func (p *planner) deleteResources(phase model.Phase) {
	if p.busy || !p.view.State.Bootstrapped || phase == model.After && !p.Done() {
		return
	}
	gone := dropped(&p.view.State, &p.goal)
	maps.DeleteFunc(gone, func(_ string, resource model.Resource) bool { return resource.Task })
	inUse := map[string]bool{}
	for _, resource := range gone {
		maps.Copy(inUse, setOf(resource.DependsOn))
	}
	for _, id := range sortedKeys(gone) {
		if !inUse[id] && (phase == model.After || gone[id].DeleteEarly) {
			p.busy = true
			p.emit(model.Step{Action: model.DeleteResource, Resource: gone[id], Reason: "it is no longer declared", Risk: gone[id].DeleteRisk})
		}
	}
}

// endPass stores what a met goal has achieved, from which the next pass is chosen.
func (p *planner) endPass() {
	if !p.Done() {
		return
	}
	state := &p.view.State
	if state.Narrowing || !state.Trust.Equal(p.trust) || !maps.Equal(state.Marks, p.goal.Marks) || len(dropped(state, &p.goal)) > 0 {
		p.emit(model.Step{Action: model.EndPass, Trust: p.trust, Marks: p.goal.Marks})
	}
}
