package plan

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

// A weaving is the mesh that a cluster's machines should hold now.
type weaving struct {
	model.MeshOrder
	// clashes holds, by node, the older one that has its address. Such a node is left out.
	clashes map[string]string
}

// learnMeshKeys keeps each machine's key, so that it stays a peer while it cannot be reached.
func learnMeshKeys(view *model.View) {
	if !meshed(view) {
		return
	}
	for name, machine := range view.State.Machines {
		if seen := view.Facts.Machines[name]; seen.Reachable && seen.Mesh.Key != machine.MeshKey {
			machine.MeshKey = seen.Mesh.Key
			view.State.Machines[name] = machine
		}
	}
}

// meshed reports whether the cluster has a mesh, or ever had one.
func meshed(view *model.View) bool {
	return view.Target.Spec.MeshPort() != 0 || view.State.Mesh.Port != 0
}

// intendMesh records the settings before any machine can have them.
func intendMesh(view *model.View, order *model.MeshOrder) {
	switch {
	case order.Mesh != nil:
		view.State.Mesh = order.Mesh.MeshSettings
	case order.Leave:
		view.State.Mesh.Carries = false
	case view.State.Mesh.Port == 0:
		view.State.Mesh.Port = view.Target.Spec.MeshPort()
	}
}

// weave takes the next rung of the mesh, and holds back the members that must wait for it.
//
// A running cluster moves into a mesh in two passes: all machines link up beside the plain network,
// and only then send through it. It moves out the same way, so no two ever disagree.
func (p *planner) weave() {
	switch {
	case !meshed(p.view):
	case p.view.Target.Spec.MeshPort() == 0:
		p.unweave()
	case p.makeMeshKeys():
		p.holdForMesh(func(m *member) bool {
			return m.marks.Given == "" || p.view.State.Mesh.Carries && p.meshOf(m.node.Name).Digest == ""
		})
	default:
		p.spreadMesh()
	}
}

func (p *planner) meshOf(node string) model.MeshFacts { return p.view.Facts.Machines[node].Mesh }

// answering yields the nodes whose machines can be given a part in the mesh.
func (p *planner) answering(yield func(string) bool) {
	for _, node := range p.nodes {
		if p.view.Facts.Machines[node.Name].Reachable && p.hasMachine(node.Name) && !yield(node.Name) {
			return
		}
	}
}

func (p *planner) hasMachine(node string) bool {
	machine := p.view.State.Machines[node]
	return machine.Created && !machine.Vacated && !p.view.Facts.Machines[node].Gone
}

// idleNodes returns those that nothing waits for, since they are leaving or out and serve nobody.
func (p *planner) idleNodes() map[string]bool {
	idle, serves := map[string]bool{}, map[string]bool{}
	for m := range p.each {
		if m.leaving || m.out && !m.reboots {
			serves[m.node.Name] = serves[m.node.Name] || m.healthy() && p.meshOf(m.node.Name).Problem == ""
			idle[m.node.Name] = !serves[m.node.Name]
		}
	}
	return idle
}

// orderMesh emits a step, and reports whether others must wait for it.
func (p *planner) orderMesh(node string, order *model.MeshOrder, reason string, idle map[string]bool) bool {
	p.emit(model.Step{Action: model.Weave, Node: node, Mesh: order, Reason: reason, Mends: idle[node]})
	p.busy = p.busy || !idle[node]
	return !idle[node]
}

// makeMeshKeys reports whether any is awaited. The peers then change once for all newcomers.
func (p *planner) makeMeshKeys() (awaited bool) {
	idle := p.idleNodes()
	for node := range p.answering {
		if p.meshOf(node).Key == "" {
			awaited = p.orderMesh(node, &model.MeshOrder{}, "a private key, which never leaves it", idle) || awaited
		}
	}
	return awaited
}

func (p *planner) spreadMesh() {
	settings, idle := model.MeshSettings{Port: p.view.Target.Spec.MeshPort()}, p.idleNodes()
	if tuned := p.view.Target.Spec.Mesh; tuned != nil {
		settings.MTU = tuned.MTU
	}
	settings.Carries = p.view.State.Mesh.Carries || p.allCarry() || !slices.ContainsFunc(p.members, func(m member) bool { return m.mayTalk() })
	if !settings.Carries && p.linked(p.weavingOf(settings), idle) {
		settings.Carries = true
	}
	want, spreading := p.weavingOf(settings), false
	reason := count(len(want.Mesh.Peers)-1, "peer")
	if !settings.Carries {
		reason += ", beside the plain network for now"
	} else if !p.view.State.Mesh.Carries {
		reason += ", and all traffic to them takes the tunnel"
	}
	for node := range p.answering {
		if seen := p.meshOf(node); seen.Key != "" && seen.Digest != want.Digest && want.clashes[node] == "" {
			spreading = p.orderMesh(node, &want.MeshOrder, reason, idle) || spreading
		}
	}
	cut := map[string]bool{}
	for _, wait := range p.meshWaits(want, idle) {
		p.Waits, cut[wait.Node] = append(p.Waits, wait), true
	}
	if !settings.Carries && !spreading {
		p.awaitMachines("to move traffic into the mesh", idle)
	}
	p.holdForMesh(func(m *member) bool {
		newcomer := m.marks.Given == "" && (spreading || cut[m.node.Name] || !settings.Carries)
		return newcomer || p.meshOf(m.node.Name).Digest != want.Digest
	})
}

// allCarry keeps a mark that is behind, as in a restored database, from moving traffic out of the mesh.
func (p *planner) allCarry() (some bool) {
	for node := range p.answering {
		if some = p.meshOf(node).Carries; !some {
			break
		}
	}
	return some
}

// mayTalk reports whether the member might be sending to others.
func (m *member) mayTalk() bool {
	return m.marks.Given != "" && m.lost == "" && m.state != model.ProcessStopped && m.state != model.ProcessAbsent
}

// linked reports whether every machine that matters holds the mesh and hears the others.
func (p *planner) linked(want *weaving, idle map[string]bool) bool {
	return len(p.meshWaits(want, idle)) == 0 && !slices.ContainsFunc(p.nodes, func(node model.Node) bool {
		return p.hasMachine(node.Name) && !idle[node.Name] && p.meshOf(node.Name).Digest != want.Digest
	})
}

// holdForMesh keeps members from being started or reloaded in this batch.
func (p *planner) holdForMesh(held func(*member) bool) {
	for m := range p.each {
		if m.reachable() && m.lost == "" && !m.leaving && !m.out && held(m) {
			m.taken = true
		}
	}
}

// awaitMachines waits for those that do not answer, and reports whether there is any.
func (p *planner) awaitMachines(purpose string, idle map[string]bool) (awaited bool) {
	for _, node := range p.nodes {
		if name := node.Name; p.hasMachine(name) && !idle[name] && !p.view.Facts.Machines[name].Reachable {
			awaited = true
			p.Waits = append(p.Waits, Wait{Wait: api.Wait{
				Node: name, For: purpose, Reason: name + " cannot be reached, and would be cut off from the others",
				Remedy: fmt.Sprintf("It goes on when the machine answers. If it is gone for good: drover replace %s %s", p.view.Name, name),
			}})
		}
	}
	return awaited
}

// unweave moves all traffic out of the tunnels before it removes any.
func (p *planner) unweave() {
	idle, carrying, keyed := p.idleNodes(), false, false
	for _, node := range p.nodes {
		keyed = keyed || p.view.State.Machines[node.Name].MeshKey != "" && p.hasMachine(node.Name)
	}
	if !keyed {
		return
	}
	settings := p.view.State.Mesh
	settings.Carries = false
	for node := range p.answering {
		if p.meshOf(node).Carries {
			carrying = p.orderMesh(node, &p.weavingOf(settings).MeshOrder, "its traffic takes the plain network", idle) || carrying
		}
	}
	if carrying || p.awaitMachines("to remove the mesh", idle) {
		return
	}
	for node := range p.answering {
		if seen := p.meshOf(node); seen.Key != "" && !seen.Carries {
			p.orderMesh(node, &model.MeshOrder{Leave: true}, "its tunnel and its key are removed", idle)
		}
	}
}

// weavingOf is kept with the aim, since a forecast would else make it for each batch of a roll.
func (p *planner) weavingOf(settings model.MeshSettings) *weaving {
	if p.woven != nil && p.woven.Mesh.MeshSettings == settings {
		return p.woven
	}
	mesh, clashes, holders := &model.Mesh{MeshSettings: settings}, map[string]string{}, map[string]string{}
	nodes := slices.SortedFunc(slices.Values(p.nodes), byOrdinal)
	for _, node := range nodes {
		machine := p.view.State.Machines[node.Name]
		switch address := machine.Location.Address; {
		case machine.MeshKey == "" || !p.hasMachine(node.Name):
		case holders[address] != "":
			clashes[node.Name] = holders[address]
		default:
			holders[address], mesh.Peers = node.Name, append(mesh.Peers, peerOf(machine))
		}
	}
	model.SortPeers(mesh.Peers)
	p.woven = &weaving{model.MeshOrder{Mesh: mesh, Digest: model.Digest(mesh)}, clashes}
	return p.woven
}

// peerOf takes the address at which one of the user's hosts takes SSH for its outward one.
func peerOf(machine model.Machine) model.Peer {
	at := machine.Location
	peer := model.Peer{Node: machine.Node.Name, Key: machine.MeshKey, Address: at.Address, Network: machine.Node.Provider, Outward: at.Public}
	login := machine.Node.Host
	if colon := strings.LastIndexByte(login, ':'); strings.Count(login, ":") == 1 || strings.Contains(login, "]:") {
		_, _ = fmt.Sscan(login[colon+1:], &peer.LoginPort) // The manifest's check has seen that it is a port.
		login = strings.Trim(login[:colon], "[]")
	}
	if address, err := netip.ParseAddr(login); err == nil && peer.Outward == "" && !address.IsLoopback() && address.String() != at.Address {
		peer.Outward = address.String()
	}
	return peer
}
