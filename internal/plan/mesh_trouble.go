package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

// meshWaits names the nodes that hold the mesh and are still cut off from others that do. A peer
// that is down or behind is not their trouble.
func (p *planner) meshWaits(want *weaving, idle map[string]bool) (waits []Wait) {
	apart := func(peer string) bool { return idle[peer] || p.meshOf(peer).Digest != want.Digest }
	for node := range p.answering {
		seen, wait := p.meshOf(node), Wait{Wait: api.Wait{Node: node, For: "for the mesh on " + node}}
		unheard := slices.DeleteFunc(slices.Clone(seen.Silent), apart)
		switch other := want.clashes[node]; {
		case other != "" && !idle[node]:
			wait.Reason = fmt.Sprintf("%s and %s both have the address %s", node, other, p.view.State.Machines[node].Location.Address)
			wait.Remedy = "Give their providers subnets that do not overlap, then: drover replace " + p.view.Name + " " + node
		case apart(node):
			continue
		case seen.Problem != "":
			wait.Reason, wait.Remedy = fmt.Sprintf("the mesh on %s is in trouble: %s", node, seen.Problem), "It goes on when that is mended on the host"
		case len(unheard) > 0:
			wait.Brief, wait.Reason = true, fmt.Sprintf("%s does not hear from %s through the mesh", node, list(unheard))
			wait.Remedy = fmt.Sprintf("Let UDP pass both ways on port %d between %s and %s",
				want.Mesh.Port, p.wayTo(node, unheard[0]), p.wayTo(unheard[0], node))
		default:
			continue
		}
		waits = append(waits, wait)
	}
	return waits
}

func (p *planner) wayTo(node, from string) string {
	machines := p.view.State.Machines
	return peerOf(machines[node]).Ways(peerOf(machines[from]))[0]
}

// meshTroubles says what is the matter with a mesh that should be carrying traffic.
func (p *planner) meshTroubles() (troubles []api.Wait) {
	settings := p.view.State.Mesh
	if !settings.Carries || p.view.Target.Stopped || p.view.Target.Spec.MeshPort() == 0 {
		return nil
	}
	want, idle := p.weavingOf(settings), p.idleNodes()
	for node := range p.answering {
		seen, wait := p.meshOf(node), api.Wait{Node: node, For: "for the mesh on " + node, Remedy: "Set it up again: drover start " + p.view.Name}
		switch {
		case idle[node] || seen.Digest == want.Digest || want.clashes[node] != "":
			continue
		case seen.Digest == "":
			wait.Reason = "the mesh on " + node + " is down" + aside(seen.Problem)
		default:
			wait.Reason = "the mesh on " + node + " has missed a change" + aside(seen.Problem)
		}
		troubles = append(troubles, wait)
	}
	for _, wait := range p.meshWaits(want, idle) {
		troubles = append(troubles, wait.Wait)
	}
	return troubles
}

// describeMesh leaves to an operation the mesh that it is changing.
func (p *planner) describeMesh(status *api.Status) {
	const shown = 5
	if status.Operation != nil {
		return
	}
	troubles := p.meshTroubles()
	for _, trouble := range troubles[:min(len(troubles), shown)] {
		status.Warnings = append(status.Warnings, trouble.Reason+". "+trouble.Remedy)
	}
	if len(troubles) > 0 && status.Health == api.Healthy {
		status.Health = api.Degraded
	}
}

// meshDrifted reports whether an operation could mend the mesh.
func (p *planner) meshDrifted() bool {
	if settings := p.view.State.Mesh; settings.Carries && p.view.Target.Spec.MeshPort() != 0 && !p.view.Target.Stopped {
		for node := range p.answering {
			if p.meshOf(node).Digest != p.weavingOf(settings).Digest {
				return true
			}
		}
	}
	return false
}

// riskMesh finds a change of port. Two machines lose each other from when the first takes it until
// the second does, which is an instant unless Drover is stopped in between.
func (d *draft) riskMesh() {
	have, port := d.cluster.State.Mesh, d.target.Spec.MeshPort()
	approved := d.unfinished != nil && port == d.cluster.Target.Spec.MeshPort()
	if !have.Carries || approved || d.target.Delete || d.target.Stopped || d.target.Life != d.cluster.State.Life {
		return
	}
	if port == 0 {
		d.warn("traffic between its nodes will no longer be encrypted by a mesh")
	} else if port != have.Port && len(d.cluster.State.Machines) > 1 && d.present != nil &&
		slices.ContainsFunc(d.present.members, func(m member) bool { return m.mayTalk() }) {
		d.risk(api.RiskOutage, fmt.Sprintf("nodes cannot reach each other until all have moved from port %d to %d", have.Port, port))
	}
}

// effectOnMesh describes a change of network or mesh, and is empty for any other.
func effectOnMesh(path string) string {
	if path == "network" || strings.HasPrefix(path, "mesh.") {
		return "changes the mesh on each machine, with no restart"
	}
	return ""
}

func (d *dryRun) meshEffect(step model.Step) {
	machine := d.view.Facts.Machines[step.Node]
	next := model.MeshFacts{Key: cmp.Or(machine.Mesh.Key, "the key of "+step.Node), Digest: step.Mesh.Digest}
	if step.Mesh.Mesh != nil {
		next.Carries = step.Mesh.Mesh.Carries
	}
	if machine.Mesh = next; step.Mesh.Leave {
		machine.Mesh = model.MeshFacts{}
	}
	d.view.Facts.Machines[step.Node] = machine
}

// recoverMesh assumes that cut links heal, and that machines which come back hold what they were last told.
func (d *dryRun) recoverMesh(seen map[string]model.MachineFacts) {
	for name, machine := range d.view.Facts.Machines {
		if key := d.view.State.Machines[name].MeshKey; !seen[name].Reachable && machine.Reachable && key != "" {
			machine.Mesh = model.MeshFacts{Key: key, Carries: d.view.State.Mesh.Carries}
			if d.aim.woven != nil {
				machine.Mesh.Digest = d.aim.woven.Digest
			}
		}
		machine.Mesh.Silent, machine.Mesh.Problem = nil, ""
		d.view.Facts.Machines[name] = machine
	}
}
