package plan

import (
	"maps"
	"slices"

	"github.com/drover/drover/internal/model"
)

// effect changes the facts as the step would if it succeeded.
func (d *dryRun) effect(step model.Step) {
	facts := &d.view.Facts
	switch step.Action {
	case model.CreateMachine:
		facts.Machines[step.Node] = model.MachineFacts{Reachable: true}
	case model.Reboot, model.Authorize:
		machine := facts.Machines[step.Node]
		if machine.Reboots = max(machine.Reboots, step.Count); step.Action == model.Authorize {
			machine.LoginKeys = model.LoginKeysDigest(step.Keys)
		}
		facts.Machines[step.Node] = machine
	case model.Resize, model.GrowDisks, model.PowerOff, model.PowerOn, model.Locate:
		d.shapeEffect(step)
	case model.Weave:
		d.meshEffect(step)
	case model.Recall:
		d.recalled = append(d.recalled, step.Node)
	case model.Admit:
		d.seat(step.Role, step.Member, model.Learner)
	case model.Promote:
		d.seat(step.Role, step.Member, model.Seated)
	case model.MoveLeader:
		group := facts.Groups[step.Role]
		group.Leader = step.To
		facts.Groups[step.Role] = group
	case model.Leave:
		group := facts.Groups[step.Role]
		delete(group.Seats, step.Member)
		group.Strangers = slices.DeleteFunc(group.Strangers, func(s model.Stranger) bool { return s.ID == step.Stranger })
		facts.Groups[step.Role] = group
	case model.EnsureResource:
		facts.Resources[step.Resource.ID] = step.Resource.Digest
	case model.DeleteResource:
		delete(facts.Resources, step.Resource.ID)
	case model.Found:
		clear(facts.Groups)
		clear(facts.Resources)
	case model.BeginLife:
		*facts = cloneFacts(model.Facts{Machines: facts.Machines})
	case model.Stage, model.Start, model.Restart, model.Reload, model.Stop, model.SetAside, model.Drain, model.Resume:
		d.memberEffect(step)
	case model.DeleteMachine, model.Maintain, model.SetTrust, model.EndPass, model.Forsake, model.Forget, model.EnsureGrounds, model.DeleteGrounds:
	}
}

func (d *dryRun) memberEffect(step model.Step) {
	at := d.aim.index[step.Member]
	bundle, place := &d.aim.goal.Members[at].Bundle, &d.aim.places[at]
	facts := d.view.Facts.Members[step.Member]
	process := &facts.Process
	switch step.Action {
	case model.Stage:
		process.Staged = place.want.Whole
		d.noteArtifacts(bundle.Software)
		d.noteArtifacts(bundle.Tools)
	case model.Start, model.Restart:
		process.Restart, process.BundleVersion = step.Digest, step.Version
		if !step.AsIs {
			process.Live = place.want.Live
		}
		d.serve(step.Member, place.roles, &facts)
	case model.Reload:
		process.Live = place.want.Live
	case model.Stop:
		process.State, facts.Health = model.ProcessStopped, model.HealthUnknown
	case model.SetAside:
		facts = model.MemberFacts{Process: model.Process{State: model.ProcessAbsent, Staged: process.Staged}}
	case model.Drain:
		facts.Cordoned, facts.Drained, facts.Empty = true, true, step.Final
	case model.Resume:
		facts.Cordoned, facts.Drained = false, false
	default:
	}
	d.view.Facts.Members[step.Member] = facts
}

// serve makes a member healthy, with the seats that come with starting.
func (d *dryRun) serve(id model.MemberID, roles []model.Role, facts *model.MemberFacts) {
	facts.Process.State, facts.Process.HasData = model.ProcessRunning, true
	facts.Health, facts.Version = model.Healthy, facts.Process.BundleVersion
	facts.Settling, facts.Stalled = false, false
	scripted := d.aim.goal.Members[d.aim.index[id]].Scripted
	for _, role := range roles {
		role.Registers = role.Registers || scripted && !role.Quorum // It counts as joined once it serves.
		if _, known := d.view.Facts.Groups[role.Name]; !known && (role.Quorum || role.Registers) {
			d.recallGroup(role.Name)
		}
		if role.Registers {
			d.seat(role.Name, id, model.Seated)
		}
	}
}

// recallGroup rebuilds from the marks a membership that could not be observed.
func (d *dryRun) recallGroup(role string) {
	state := &d.view.State
	group, founders := model.Group{Seats: map[model.MemberID]model.Seat{}}, setOf(state.Founders)
	for _, member := range d.aim.goal.Members {
		marks := state.Members[member.ID]
		switch {
		case !slices.Contains(member.Roles, role):
		case marks.Joined || founders[member.ID]:
			group.Seats[member.ID] = model.Seated
		case marks.HadData:
			group.Seats[member.ID] = model.Learner
		}
	}
	d.view.Facts.Groups[role] = group
}

func (d *dryRun) seat(role string, id model.MemberID, seat model.Seat) {
	d.view.Facts.Groups[role].Seats[id] = seat
}

// recover makes a member that is in trouble healthy, on the bundle that it was last given.
func (d *dryRun) recover(m *member) {
	facts := m.facts
	if m.state == model.ProcessUnknown {
		d.view.Facts.Machines[m.node.Name] = model.MachineFacts{Reachable: true, LoginKeys: model.LoginKeysDigest(d.view.Target.LoginKeys(*m.node))}
		facts.Process = model.Process{Restart: m.marks.Given, BundleVersion: m.marks.Version, Live: m.want.Live}
	}
	switch {
	case m.state == model.ProcessStopped || m.state == model.ProcessAbsent || m.marks.Given == "":
	case d.view.Target.Stopped && m.state == model.ProcessSwitching, m.out && !m.running():
		facts.Process.State, facts.Process.HasData = model.ProcessStopped, m.marks.HadData
	default:
		d.serve(m.ID, m.roles, &facts)
	}
	d.view.Facts.Members[m.ID] = facts
}

// forgetGuardsOfEmptied drops the guards over data that has moved off a member.
func (d *dryRun) forgetGuardsOfEmptied(steps []model.Step) {
	emptied := map[model.MemberID]bool{}
	for _, step := range steps {
		if step.Action == model.Drain && step.Final {
			emptied[step.Member] = true
		}
	}
	if len(emptied) > 0 {
		d.view.Facts.Guards = slices.DeleteFunc(slices.Clone(d.view.Facts.Guards), func(guard model.Guard) bool {
			return slices.ContainsFunc(guard.Members, func(id model.MemberID) bool { return emptied[id] })
		})
	}
}

func (d *dryRun) noteArtifacts(refs map[string]model.ArtifactRef) {
	for _, name := range sortedKeys(refs) {
		ref := refs[name]
		if key := ref.Package + " " + ref.Version; ref.Package != model.BackupPackage && !d.artifacts[key] {
			d.artifacts[key] = true
			d.Artifacts = append(d.Artifacts, ref)
		}
	}
}

// cloneState copies all that marks are written to. What is inside the maps is only ever replaced.
func cloneState(state model.State) model.State {
	state.Machines, state.Members = maps.Clone(state.Machines), maps.Clone(state.Members)
	state.Resources = maps.Clone(state.Resources)
	makeMaps(&state)
	return state
}

func cloneFacts(facts model.Facts) model.Facts {
	facts.Machines, facts.Members = copyOf(facts.Machines), copyOf(facts.Members)
	facts.Resources, facts.Groups = copyOf(facts.Resources), copyOf(facts.Groups)
	for role, group := range facts.Groups {
		group.Seats, group.Strangers = copyOf(group.Seats), slices.Clone(group.Strangers)
		facts.Groups[role] = group
	}
	return facts
}

// copyOf clones a map, and never returns nil.
func copyOf[K comparable, V any](m map[K]V) map[K]V {
	if m == nil {
		return map[K]V{}
	}
	return maps.Clone(m)
}
