package plan

import (
	"maps"
	"slices"
	"strings"

	"github.com/drover/drover/internal/model"
)

// Learn stores in the view's state what its facts have shown and must not be forgotten.
func Learn(view *model.View) {
	state := &view.State
	makeMaps(state)
	learnReboots(view)
	learnMeshKeys(view)
	if forgetting(view) {
		return
	}
	for id, facts := range view.Facts.Members {
		learnProcess(view, id, facts)
	}
	for _, group := range view.Facts.Groups {
		for id, seat := range group.Seats {
			learnSeat(state, id, seat)
		}
	}
}

// learnMember is Learn for a view in which only that member's facts and marks have changed since.
func learnMember(view *model.View, id model.MemberID) {
	if forgetting(view) {
		return
	}
	learnProcess(view, id, view.Facts.Members[id])
	for _, group := range view.Facts.Groups {
		learnSeat(&view.State, id, group.Seats[id])
	}
}

// forgetting reports whether what is seen now belongs to data that is being given up.
func forgetting(view *model.View) bool {
	return clearing(view) || view.State.Generation != view.Target.Restore.Generation
}

func learnProcess(view *model.View, id model.MemberID, facts model.MemberFacts) {
	state := &view.State
	marks, known := state.Members[id]
	if !known || marks.Given == "" {
		return
	}
	healthy := facts.Health == model.Healthy && facts.Process.State == model.ProcessRunning
	state.Bootstrapped = state.Bootstrapped || healthy
	marks.HadData = marks.HadData || facts.Process.HasData && facts.Process.State != model.ProcessAbsent
	marks.Failed = marks.Failed && !healthy
	if marks.Trial != 0 && healthy && !facts.Settling {
		endTrial(&marks, facts, view.Target.Serial)
	}
	state.Members[id] = marks
}

func learnReboots(view *model.View) {
	if len(view.Target.Reboots) == 0 {
		return
	}
	for name, machine := range view.State.Machines {
		if done := view.Facts.Machines[name].Reboots; done > machine.Reboots {
			machine.Reboots, machine.Rebooting = done, false
			view.State.Machines[name] = machine
		}
	}
}

func endTrial(marks *model.MemberMarks, facts model.MemberFacts, serial int64) {
	landed := facts.Process.Restart == marks.Given
	switch {
	case landed && (facts.Version == "" || facts.Process.BundleVersion == "" || facts.Version == facts.Process.BundleVersion):
		marks.Proven, marks.Trial = marks.Trial, 0
	case !landed && marks.Trial != serial:
		// The restart was asked for under an earlier target and never happened.
		marks.Trial, marks.Given, marks.Version = 0, facts.Process.Restart, facts.Process.BundleVersion
	}
}

func learnSeat(state *model.State, id model.MemberID, seat model.Seat) {
	if seat != model.Seated || state.Members[id].Joined {
		return
	}
	if _, recorded := state.Machines[id.Node()]; recorded {
		update(state, id, func(marks *model.MemberMarks) { marks.Joined = true })
	}
}

// Intend stores what must be on record before a step is done, in case its answer never comes.
func Intend(view *model.View, step model.Step) {
	state := &view.State
	makeMaps(state)
	if machine, recorded := state.Machines[step.Node]; recorded && step.Final && step.Action != model.Drain {
		machine.Leaving = true
		state.Machines[step.Node] = machine
		// A machine that goes to make room for a restore takes data with it, so that cannot be called off.
		if restore := view.Target.Restore.Generation; restore != state.Generation && !clearing(view) {
			state.Restoring = restore
		}
	}
	if step.Scripted {
		update(state, step.Member, func(marks *model.MemberMarks) { intendScripted(marks, step) })
	}
	switch step.Action {
	case model.CreateMachine:
		recordMachine(view, step.Node)
	case model.EnsureGrounds, model.DeleteGrounds:
		recordGrounds(state, step, false)
	case model.Resize, model.GrowDisks, model.PowerOff, model.PowerOn, model.Locate:
		intendShape(state, step)
	case model.Start, model.Restart:
		update(state, step.Member, func(marks *model.MemberMarks) {
			if marks.Given == "" {
				marks.Chores = maps.Clone(view.Target.Chores) // New data needs no upkeep.
			}
			marks.Version, marks.Given = step.Version, step.Digest
			if !step.Mends {
				marks.Trial = view.Target.Serial
			}
		})
	case model.Reload:
		if step.Tries {
			update(state, step.Member, func(marks *model.MemberMarks) { marks.Trial, marks.Failed = view.Target.Serial, false })
		}
	case model.Reboot:
		machine := state.Machines[step.Node]
		machine.Rebooting = true
		state.Machines[step.Node] = machine
	case model.Weave:
		intendMesh(view, step.Mesh)
	case model.SetAside:
		state.Restoring = view.Target.Restore.Generation
	case model.EnsureResource:
		resource := step.Resource
		resource.Digest = ""
		state.Resources[resource.ID] = resource
	default:
	}
}

func recordMachine(view *model.View, name string) {
	if _, recorded := view.State.Machines[name]; recorded {
		return
	}
	nodes := view.Target.Nodes
	// Machines are made oldest first, so the node is most often at this index.
	at := len(view.State.Machines)
	if at >= len(nodes) || nodes[at].Name != name {
		at = slices.IndexFunc(nodes, func(node model.Node) bool { return node.Name == name })
	}
	view.State.Machines[name] = newMachine(view.ID, view.Name, &view.Target, nodes[at])
}

func newMachine(clusterID, cluster string, target *model.Target, node model.Node) model.Machine {
	machine := model.Machine{ID: strings.Join([]string{cluster, node.Name, clusterID}, "-"), Node: node, Reboots: rebootsOf(target, node.Name)}
	machine.Shape = shapeOf(cluster, target, node)
	return machine.Through(target.Providers)
}

// release records that a machine is deleted, or has become or ceased to be a stray.
func release(state *model.State, step model.Step) {
	machine := state.Machines[step.Node]
	switch {
	case step.Vacates:
		machine.Vacated = true
		state.Machines[step.Node] = machine
	case step.Stray || step.Action == model.Forget:
		state.Strays = maps.Clone(state.Strays)
		delete(state.Strays, step.Node)
	case step.Action == model.Recall:
		state.Machines[step.Node] = state.Strays[step.Node]
		release(state, model.Step{Action: model.Forget, Node: step.Node})
	case step.Action == model.Forsake:
		state.Strays = copyOf(state.Strays)
		state.Strays[step.Node] = machine
		delete(state.Machines, step.Node)
		Tidy(state)
	default:
		delete(state.Machines, step.Node)
	}
}

// Complete stores that a step of the goal has succeeded. Location answers a step that made or reshaped a machine.
func Complete(view *model.View, goal *model.Goal, step model.Step, location model.Location) {
	state := &view.State
	if step.Scripted {
		update(state, step.Member, func(marks *model.MemberMarks) { completeScripted(marks, step) })
	}
	switch step.Action {
	case model.CreateMachine:
		machine := state.Machines[step.Node]
		machine.Created, machine.Location = true, location
		state.Machines[step.Node] = machine
	case model.EnsureGrounds, model.DeleteGrounds:
		recordGrounds(state, step, true)
	case model.Resize, model.GrowDisks, model.PowerOff, model.PowerOn, model.Locate:
		completeShape(state, step, location)
	case model.DeleteMachine, model.Forsake, model.Recall, model.Forget:
		release(state, step)
	case model.Start, model.Restart:
		update(state, step.Member, func(marks *model.MemberMarks) { marks.Failed = false })
	case model.SetAside:
		state.Members[step.Member] = model.MemberMarks{Generation: view.Target.Restore.Generation}
	case model.Maintain:
		update(state, step.Member, func(marks *model.MemberMarks) {
			marks.Chores = maps.Collect(maps.All(marks.Chores))
			marks.Chores[step.Chore] = view.Target.Chores[step.Chore]
		})
	case model.EnsureResource:
		state.Resources[step.Resource.ID] = step.Resource
		forgetCanaries(state)
	case model.DeleteResource:
		delete(state.Resources, step.Resource.ID)
	case model.Found:
		chooseFounders(view, step.Founders)
		// What the new data holds must be looked at again, but upkeep that was done is not asked for anew.
		gone := dropped(state, goal)
		maps.DeleteFunc(state.Resources, func(id string, resource model.Resource) bool {
			return !resource.Task && !resource.Outside || gone[id].Task
		})
	case model.SetTrust:
		state.Trust, state.Narrowing = step.Trust, state.Bootstrapped
	case model.EndPass:
		state.Trust, state.Marks, state.Narrowing = step.Trust, step.Marks, false
		for id := range dropped(state, goal) {
			delete(state.Resources, id)
		}
		forgetCanaries(state)
	case model.BeginLife:
		*state = model.State{Life: view.Target.Life, Strays: state.Strays}
		makeMaps(state)
	default:
	}
}

// Tidy drops the marks of members whose machines are gone. It follows a batch of Completes.
func Tidy(state *model.State) {
	maps.DeleteFunc(state.Members, func(id model.MemberID, _ model.MemberMarks) bool {
		_, recorded := state.Machines[id.Node()]
		return !recorded
	})
}

// chooseFounders begins a generation of data. Nodes on their way out have no part in it.
func chooseFounders(view *model.View, founders []model.MemberID) {
	state, generation := &view.State, view.Target.Restore.Generation
	state.Founders, state.Generation, state.Bootstrapped = founders, generation, false
	state.Trust, state.Marks = passTrust(state.Trust, view.Target.Trust), nil
	clear(state.Members)
	for _, id := range founders {
		state.Members[id] = model.MemberMarks{Generation: generation}
	}
	for _, node := range leavingNodes(view) {
		machine := state.Machines[node.Name]
		machine.Leaving = true
		state.Machines[node.Name] = machine
	}
}

// Snapshot copies all of a record that a turn writes to. The rest is only ever replaced.
func Snapshot(record model.Record) model.Record {
	record.Cluster.State = cloneState(record.Cluster.State)
	if record.Operation != nil {
		operation := *record.Operation
		operation.Running = slices.Clone(operation.Running)
		record.Operation = &operation
	}
	return record
}

func forgetCanaries(state *model.State) {
	for id, marks := range state.Members {
		if marks.Proven != 0 {
			marks.Proven = 0
			state.Members[id] = marks
		}
	}
}

func update(state *model.State, id model.MemberID, edit func(*model.MemberMarks)) {
	marks := state.Members[id]
	edit(&marks)
	state.Members[id] = marks
}

func makeMaps(state *model.State) {
	if state.Machines == nil {
		state.Machines = map[string]model.Machine{}
	}
	if state.Members == nil {
		state.Members = map[model.MemberID]model.MemberMarks{}
	}
	if state.Resources == nil {
		state.Resources = map[string]model.Resource{}
	}
}
