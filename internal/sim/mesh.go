package sim

import (
	"slices"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

// A tunnel is a machine's part in the mesh.
type tunnel struct {
	key  string
	held model.Mesh
	up   bool
	// walled is set while a firewall drops its packets.
	walled bool
}

func (t tunnel) knows(other tunnel) bool {
	return slices.ContainsFunc(t.held.Peers, func(peer model.Peer) bool { return peer.Key == other.key })
}

func (t tunnel) hears(other tunnel) bool {
	return t.up && other.up && !t.walled && !other.walled && t.held.Port == other.held.Port && t.knows(other) && other.knows(t)
}

func (w *world) weave(m *machine, order *model.MeshOrder) {
	switch {
	case order.Leave:
		m.tunnel = tunnel{walled: m.tunnel.walled}
	case order.Mesh != nil && m.tunnel.key != "":
		m.tunnel.held, m.tunnel.up = *order.Mesh, true
	case order.Mesh == nil && m.tunnel.key == "":
		w.pids++
		m.tunnel.key = model.Digest(w.pids)
	}
}

func (w *world) observeTunnel(m *machine) model.MeshFacts {
	facts := model.MeshFacts{Key: m.tunnel.key, Carries: m.tunnel.held.Carries}
	if !m.tunnel.up {
		return facts
	}
	facts.Digest = model.Digest(m.tunnel.held)
	for _, peer := range m.tunnel.held.Peers {
		if other := w.machines[peer.Node]; other != m && (!w.reachable(peer.Node) || !m.tunnel.hears(other.tunnel)) {
			facts.Silent = append(facts.Silent, peer.Node)
		}
	}
	return facts
}

// checkMesh is part of the first check: no new member sends or gets clear text, and no step parts
// two members that serve.
func (w *world) checkMesh(r request, seen witness) {
	step, m := r.step, w.machines[r.step.Node]
	if m == nil {
		return
	}
	var others []*machine
	for _, p := range w.processes() {
		if other := w.machines[p.id.Node()]; other != m && seen.serving[p.id] && r.view.Facts.Members[p.id].Health == model.Healthy {
			others = append(others, other)
		}
	}
	first := step.Action == model.Start && r.view.Facts.Members[step.Member].Process.State == model.ProcessAbsent && r.view.Target.Spec.MeshPort() != 0
	if first && !m.tunnel.held.Carries {
		w.violate("%s was started outside the mesh", step.Member)
	}
	for _, other := range others {
		switch {
		case first && (!other.tunnel.held.Carries || !other.tunnel.knows(m.tunnel)):
			w.violate("%s was started before %s had it in the mesh", step.Member, other.node.Name)
		case step.Action != model.Weave:
		case step.Mesh.Leave && other.tunnel.held.Carries && other.tunnel.knows(m.tunnel):
			w.violate("%s lost its tunnel while %s sent through it", step.Node, other.node.Name)
		case step.Mesh.Mesh != nil && step.Mesh.Mesh.Carries && !m.tunnel.held.Carries && m.tunnel.knows(other.tunnel) && !other.tunnel.knows(m.tunnel):
			w.violate("%s sends through a tunnel that %s does not have", step.Node, other.node.Name)
		}
	}
}

func (w *world) checkMeshReached(target *model.Target) {
	for name, m := range w.machines {
		held := m.tunnel.held
		if target.Spec.Network != api.WireGuard {
			if m.tunnel.key != "" {
				w.violate("%s still has a key for a mesh", name)
			}
			continue
		}
		if !held.Carries || held.Port != target.Spec.MeshPort() || len(held.Peers) != len(w.machines) {
			w.violate("%s holds the mesh %+v", name, held)
		}
		for _, other := range w.machines {
			if !m.tunnel.hears(other.tunnel) {
				w.violate("%s does not hear %s", name, other.node.Name)
			}
		}
	}
}
