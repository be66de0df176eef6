package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

// refused reports whether the cloud has said that the machine cannot have this target's type.
func refused(target *model.Target, machine *model.Machine) bool {
	return machine.Refusal != nil && machine.Refusal.Serial == target.Serial
}

// wantedType is the pool's if the machine can take that, and else the one that it has.
func wantedType(target *model.Target, machine *model.Machine) string {
	have, want := machine.Confirmed().Type, typeOf(target.Pool(machine.Node.Pool))
	if have == want || refused(target, machine) || !mayResize(target, machine) {
		return have
	}
	return want
}

// resizesDue returns the nodes whose members must be stopped for their machines' sake. After one
// refusal no other begins.
func resizesDue(view *model.View, a *aim) map[string]bool {
	if len(view.State.Grounds) == 0 {
		return nil
	}
	due, begun, halted := map[string]bool{}, map[string]bool{}, false
	for _, node := range a.nodes[:a.wanted] {
		machine := view.State.Machines[node.Name]
		halted = halted || refused(&view.Target, &machine)
		if machine.Created && machine.Moved == "" && !view.Facts.Machines[node.Name].Gone {
			begun[node.Name] = machine.Resizing
			due[node.Name] = machine.Resizing || wantedType(&view.Target, &machine) != machine.Confirmed().Type ||
				machine.GrowsIdle && !maps.Equal(grown(&view.Target, &machine), machine.Confirmed().Disks)
		}
	}
	if halted {
		return begun
	}
	return due
}

// dormant reports whether the machine is out of reach because it is off, or may be.
func dormant(view *model.View, node string) bool {
	if len(view.State.Grounds) == 0 {
		return false
	}
	seen := view.Facts.Machines[node]
	if seen.Reachable || seen.Gone {
		return false
	}
	machine := view.State.Machines[node]
	return machine.Resizing || machine.Shape.Off || machine.Confirmed().Off || seen.Off && view.Target.Abilities[machine.Node.Provider].Power
}

// reshape brings each machine in a cloud to its pool's shape, and powers on those that are off.
func (p *planner) reshape() {
	if len(p.view.State.Grounds) == 0 {
		return
	}
	for m := range p.each {
		if m.created && (m.neighbours == nil || p.members[m.neighbours[0]].ID == m.ID) && !p.view.Facts.Machines[m.node.Name].Gone {
			p.reshapeNode(m)
		}
	}
}

func (p *planner) reshapeNode(m *member) {
	machine, asleep := p.view.State.Machines[m.node.Name], dormant(p.view, m.node.Name)
	have, disks := machine.Confirmed(), grown(&p.view.Target, &machine)
	switch {
	case m.leaving && !p.anyOnNode(m, p.needed) || machine.Moved != "" && !asleep:
	case m.resizes && !asleep && !m.reachable():
		p.Waits = append(p.Waits, p.trouble(m))
	case m.resizes && p.anyOnNode(m, func(m *member) bool { return m.shouldRun() || m.state == model.ProcessSwitching }):
	case m.resizes:
		p.busy = true
		p.emit(resize(&p.view.Target, &machine))
	case asleep || machine.Shape.Off || have.Off || machine.Resizing:
		p.busy = p.busy || have.Off
		p.emit(powerOn(machine))
	case !m.leaving && p.view.Facts.Machines[m.node.Name].Readdressed:
		p.emit(model.Step{Action: model.Locate, Node: m.node.Name, Shape: have, Reason: "it answers at a new address", Mends: true})
	case m.reachable() && !m.leaving && !machine.GrowsIdle && !maps.Equal(disks, have.Disks):
		step := model.Step{Action: model.GrowDisks, Node: m.node.Name, Shape: have, Reason: strings.Join(growth(have.Disks, disks), ", ")}
		step.Shape.Disks, p.busy = disks, true
		p.emit(step)
	}
}

// resize returns the step for a machine whose members have stopped.
func resize(target *model.Target, machine *model.Machine) model.Step {
	have := machine.Confirmed()
	step := model.Step{Action: model.Resize, Node: machine.Node.Name, Shape: have}
	step.Shape.Type, step.Shape.Disks, step.Shape.Off = wantedType(target, machine), grown(target, machine), false
	changes := growth(have.Disks, step.Shape.Disks)
	if step.Shape.Type != have.Type {
		changes = slices.Insert(changes, 0, "type "+typeName(have.Type)+" to "+typeName(step.Shape.Type))
	}
	if step.Reason = strings.Join(changes, ", "); len(changes) == 0 {
		// Nothing is left to fall back on, so this is tried until it works.
		step.Reason, step.Mends = "back to type "+typeName(have.Type), true
	}
	return step
}

func typeName(name string) string { return cmp.Or(name, "default") }

func growth(from, to map[string]model.Disk) []string {
	var parts []string
	for _, name := range sortedKeys(to) {
		if from[name] != to[name] {
			parts = append(parts, fmt.Sprintf("volume %s from %s to %s", name, api.SizeOf(from[name].GiB), api.SizeOf(to[name].GiB)))
		}
	}
	return parts
}

// failedResize fails the change for a type that was refused, once that machine's members run again.
func (p *planner) failedResize() *Failure {
	if len(p.view.State.Grounds) == 0 {
		return nil
	}
	for _, node := range p.nodes[:p.wanted] {
		if machine := p.view.State.Machines[node.Name]; refused(&p.view.Target, &machine) && !slices.ContainsFunc(p.members, returning) {
			return &Failure{Error: machine.Refusal.Error}
		}
	}
	return nil
}

// returning reports whether the member has yet to be started again after a resize.
func returning(m member) bool {
	return m.resizes || !m.out && !m.leaving && (m.state == model.ProcessStopped || m.facts.Cordoned && m.healthy() || m.inMotion())
}

// Refuse notes that a step could not resize its machine, which then gets its former type back.
func Refuse(view *model.View, step model.Step, cause *api.Error) {
	machine := view.State.Machines[step.Node]
	machine.Refusal = &model.Refusal{Serial: view.Target.Serial, Error: cause}
	view.State.Machines[step.Node] = machine
}

// GrowIdle notes that a step's machine must have its members stopped for its disks to grow.
func GrowIdle(view *model.View, step model.Step) {
	machine := view.State.Machines[step.Node]
	machine.GrowsIdle = true
	view.State.Machines[step.Node] = machine
}

// powerOff follows the stop of all members.
func (p *planner) powerOff() {
	for _, node := range p.nodes {
		machine := p.view.State.Machines[node.Name]
		if machine.Created && machine.Provider.OnDemand() && p.view.Target.Abilities[node.Provider].Power && !machine.Asleep() && !p.view.Facts.Machines[node.Name].Gone {
			step := model.Step{Action: model.PowerOff, Node: node.Name, Shape: machine.Confirmed(), Reason: "its disks are kept"}
			step.Shape.Off = true
			p.emit(step)
		}
	}
}

// deleteUnused deletes the machines in a cloud that left before they held anything, and reports
// whether there are any. They go first, since they may be what exhausts a quota.
func (p *planner) deleteUnused() bool {
	unused := slices.DeleteFunc(slices.Clone(p.nodes[p.wanted:]), func(node model.Node) bool {
		return !p.view.State.Machines[node.Name].Provider.OnDemand() || len(p.view.State.Founders) > 0
	})
	for _, node := range unused {
		p.emit(p.deletion(node.Name))
	}
	return len(unused) > 0
}

func intendShape(state *model.State, step model.Step) {
	machine := state.Machines[step.Node]
	machine.Had = new(machine.Confirmed())
	machine.Shape, machine.Resizing = step.Shape, machine.Resizing || step.Action == model.Resize
	state.Machines[step.Node] = machine
}

func completeShape(state *model.State, step model.Step, location model.Location) {
	machine := state.Machines[step.Node]
	machine.Had, machine.Resizing = nil, false
	if step.Shape.Off {
		state.Machines[step.Node] = machine
		return
	}
	machine.Moved = ""
	if known := machine.Location.Address; location.Address != known && knownToPeers(state, step.Node) {
		machine.Moved, location.Address = location.Address, known
	}
	machine.Location = location
	state.Machines[step.Node] = machine
}

func knownToPeers(state *model.State, node string) bool {
	for id, marks := range state.Members {
		if id.Node() == node && (marks.HadData || marks.Joined) {
			return true
		}
	}
	return false
}

// shapeEffect changes the facts as a step that reshapes a machine would.
func (d *dryRun) shapeEffect(step model.Step) {
	facts := &d.view.Facts
	if step.Shape.Off {
		facts.Machines[step.Node] = model.MachineFacts{Off: true}
		return
	}
	if seen := facts.Machines[step.Node]; seen.Reachable {
		seen.Readdressed = false
		facts.Machines[step.Node] = seen
		return
	}
	machine := d.view.State.Machines[step.Node]
	facts.Machines[step.Node] = model.MachineFacts{Reachable: true, LoginKeys: model.LoginKeysDigest(d.view.Target.LoginKeys(machine.Node))}
	for i, member := range d.aim.goal.Members {
		if marks := d.view.State.Members[member.ID]; member.ID.Node() == step.Node && marks.Given != "" {
			seen := facts.Members[member.ID]
			seen.Process = model.Process{
				State: model.ProcessStopped, HasData: marks.HadData, Restart: marks.Given, BundleVersion: marks.Version, Live: d.aim.places[i].want.Live,
			}
			if want := d.aim.places[i].want; marks.Given == want.Restart {
				seen.Process.Staged = want.Whole
			}
			facts.Members[member.ID] = seen
		}
	}
}

// wake powers on the machines that a cluster is to be founded on.
func (p *planner) wake() {
	for _, node := range p.nodes[:p.wanted] {
		if machine := p.view.State.Machines[node.Name]; dormant(p.view, node.Name) || machine.Resizing {
			p.emit(powerOn(machine))
		}
	}
}

// powerOn never fails a change, since one machine that cannot start must not keep the rest down.
func powerOn(machine model.Machine) model.Step {
	step := model.Step{Action: model.PowerOn, Node: machine.Node.Name, Shape: machine.Confirmed(), Reason: "it is powered off", Mends: true}
	step.Shape.Off = false
	return step
}
