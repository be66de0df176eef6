package plan

import (
	"fmt"
	"maps"
	"slices"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

// forsakeSilentHosts stops waiting for the leaving nodes whose hosts do not answer now.
func (d *draft) forsakeSilentHosts() error {
	target, state := &d.target, &d.cluster.State
	target.Forsaken = nil
	answers := false
	for _, node := range leavingNodes(&model.View{Target: *target, State: *state}) {
		switch {
		case state.Machines[node.Name].Vacated: // Nothing of it is left on its host.
		case node.Host != "" && d.silent(node.Name):
			target.Forsaken = append(target.Forsaken, node.Name)
		default:
			answers = true
		}
	}
	// More likely than that every host has died is that this computer has lost its way to them.
	if target.Delete && len(target.Forsaken) > 0 && !answers && !d.cluster.Target.Delete && !d.abandons {
		name := d.cluster.Name
		return api.Errorf(api.CodeUnavailable, "no host of %s answers, so nothing of it can be removed%s", name, aside(d.facts.Machines[target.Forsaken[0]].Problem)).
			WithRemedy("Check the way to the hosts. If all are gone for good: drover destroy %s --abandon", name)
	}
	if !d.abandons {
		d.warnOfSilentHosts()
	}
	return nil
}

func (d *draft) silent(node string) bool {
	if d.cluster.State.Machines[node].Created {
		seen := d.facts.Machines[node]
		return !seen.Reachable && !seen.Gone
	}
	// A machine that was only half made is not observed, so only a deletion that is stuck can tell.
	return d.unfinished != nil && slices.ContainsFunc(d.unfinished.Waits, func(wait api.Wait) bool {
		return wait.For == "to "+Title(model.Step{Action: model.DeleteMachine, Node: node})
	})
}

func (d *draft) warnOfSilentHosts() {
	silent, state := map[string]model.Machine{}, &d.cluster.State
	for _, name := range d.target.Forsaken {
		silent[name] = state.Machines[name]
	}
	if d.target.Delete {
		maps.Copy(silent, state.Strays)
	}
	for _, name := range sortedKeys(silent) {
		// The cause may be one to mend, such as a login that is refused.
		why := aside(d.facts.Machines[name].Problem)
		switch host := silent[name].Node.Host; {
		case d.facts.Machines[name].Reachable || d.facts.Machines[name].Gone:
		case d.target.Delete:
			d.warn(fmt.Sprintf("%s does not answer, so %s is left behind on it%s. If it comes back: drover host release -f FILE %s", host, name, why, host))
		default:
			d.warn(fmt.Sprintf("%s does not answer, so %s goes without it%s. If it comes back, the next change or apply stops and wipes it", host, name, why))
		}
	}
}

// nodeOn returns the node that a command names by its host or its address, or else the name as it is.
func (d *draft) nodeOn(name string, verb api.Verb) string {
	state, id := &d.cluster.State, api.HostID(name)
	nodes := slices.Concat(d.target.Nodes, leavingNodes(&model.View{Target: d.target, State: *state}))
	machines := state.Machines
	if verb == api.VerbForgetHost {
		nodes, machines = nil, state.Strays
		for _, stray := range sortedKeys(machines) {
			nodes = append(nodes, machines[stray].Node)
		}
	}
	if name == "" || nodeSet(nodes)[name] {
		return name
	}
	for _, node := range nodes {
		if node.Host == id || machines[node.Name].Location.Address == id {
			return node.Name
		}
	}
	return name
}

func (d *draft) forgetHost(node string) error {
	stray, ok := d.cluster.State.Strays[node]
	if !ok {
		return api.Errorf(api.CodeNotFound, "%s is looking for no host %q", d.cluster.Name, node).
			WithRemedy("Only a host that was replaced while it did not answer can be forgotten. drover status %s names those.", d.cluster.Name)
	}
	d.target.Forgotten = append(d.target.Forgotten, node)
	d.warn(fmt.Sprintf("%s is no longer looked for. If it comes back, %s runs on it until: drover host release -f FILE %[1]s", stray.Node.Host, node))
	return nil
}

// clearStrays deals with the forsaken machines that have come back. Their members may have started
// and taken work, so in a living cluster they leave as any other does.
func (p *planner) clearStrays(living bool) {
	for _, name := range sortedKeys(p.view.State.Strays) {
		switch seen := p.view.Facts.Machines[name]; {
		case seen.Reachable && living && p.view.State.Strays[name].Created:
			p.emit(model.Step{Action: model.Recall, Node: name})
		case seen.Reachable || seen.Gone:
			p.emit(model.Step{Action: model.DeleteMachine, Node: name, Stray: true, Mends: true, Reason: "its host is back, and it was replaced"})
		case slices.Contains(p.view.Target.Forgotten, name):
			p.emit(model.Step{Action: model.Forget, Node: name})
		}
	}
}

// deletion returns the last step of a node's removal.
func (p *planner) deletion(node string) model.Step {
	seen := p.view.Facts.Machines[node]
	if slices.Contains(p.view.Target.Forsaken, node) && !seen.Reachable && !seen.Gone {
		return model.Step{Action: model.Forsake, Node: node, Final: true}
	}
	return model.Step{Action: model.DeleteMachine, Node: node, Final: true, Reason: "with its data"}
}

func strayWarnings(view *model.View) []string {
	var warnings []string
	for _, name := range sortedKeys(view.State.Strays) {
		host := view.State.Strays[name].Node.Host
		text := fmt.Sprintf("%s was replaced while %s did not answer. If that host is gone for good: drover host forget %s %[2]s", name, host, view.Name)
		if view.Facts.Machines[name].Reachable {
			text = fmt.Sprintf("%s is back, with the replaced %s on it. To stop and wipe that: drover start %s", host, name, view.Name)
		}
		warnings = append(warnings, text)
	}
	return warnings
}
