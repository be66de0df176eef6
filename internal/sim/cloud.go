package sim

import (
	"maps"
	"slices"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

// The machine types that the modelled cloud treats in their own ways.
const (
	// scarceType is refused in a resize, once the machine is off.
	scarceType = "scarce"
	// foreignType cannot be taken or left in place.
	foreignType = "foreign"
	// busyImage has a kernel that grows no file system in use.
	busyImage = "old"
)

func abilities(_ api.Provider, resizes [][2]string) model.Abilities {
	unfit := slices.DeleteFunc(resizes, func(types [2]string) bool { return !slices.Contains(types[:], foreignType) })
	return model.Abilities{Resize: true, GrowDisks: true, Power: true, Unfit: unfit}
}

// tend makes, changes or deletes grounds.
func (w *world) tend(step model.Step) {
	name := step.Grounds.Name
	if step.Action == model.EnsureGrounds {
		w.grounds[name] = *step.Grounds
		return
	}
	for _, m := range w.machines {
		if m.node.Provider == name {
			w.violate("the grounds at %s were deleted under %s", name, m.node.Name)
		}
	}
	delete(w.grounds, name)
}

func (w *world) reshape(m *machine, step model.Step) error {
	if m == nil {
		return api.Errorf(api.CodeUnavailable, "%s no longer exists", step.Node)
	}
	if step.Shape.Type != m.shape.Type && step.Shape.Type == scarceType {
		m.shape.Off = true
		return api.Errorf(api.CodeFailed, "the cloud has no room for the type %s", scarceType)
	}
	for name, disk := range m.shape.Disks {
		if want := step.Shape.Disks[name].GiB; want > disk.GiB {
			if m.shape.Image == busyImage && m.runs() {
				m.shape.Off = false // A file system grows only once its machine has booted.
				return model.ErrInUse
			}
			m.shape.Disks[name] = model.Disk{GiB: want, Type: disk.Type}
		}
	}
	if step.Shape.Type != m.shape.Type {
		m.resizes++
	}
	m.shape.Type, m.shape.Off = step.Shape.Type, step.Shape.Off
	return nil
}

func (m *machine) runs() bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(m.members)), func(p *process) bool { return p.state == model.ProcessRunning })
}

// checkShape is part of the first check: no machine goes down under a member that serves.
func (w *world) checkShape(step model.Step) {
	m := w.machines[step.Node]
	if m == nil || step.Shape.Type == m.shape.Type && !step.Shape.Off {
		return
	}
	for _, p := range m.members {
		if w.serves(p) {
			w.violate("%s %s came while %s served", step.Action, step.Node, p.id)
		}
	}
}

// checkGrounds is part of the first check: a machine needs grounds in its zone.
func (w *world) checkGrounds(machine model.Machine) {
	if machine.Provider.OnDemand() && !slices.Contains(w.grounds[machine.Node.Provider].Zones, machine.Node.Zone) {
		w.violate("%s was created with no grounds in its zone", machine.Node.Name)
	}
}

// checkCloud is part of the second check: machines are as their pools say, no grounds leak, and
// each firewall lets in the nodes that exist at other providers, and no former one.
func (w *world) checkCloud(target *model.Target) {
	inUse := map[string]bool{}
	for name, m := range w.machines {
		pool := target.Spec.Pools[m.node.Pool]
		if inUse[m.node.Provider] = true; pool.Machine == nil {
			continue
		}
		size, _ := pool.Volumes["data"].Size.GiB()
		if m.shape.Off || m.shape.Type != pool.Machine.Type || m.shape.Image != pool.Machine.Image || m.shape.Disks["data"].GiB < size {
			w.violate("%s is %+v, and its pool says %+v with %d GiB", name, m.shape, *pool.Machine, size)
		}
	}
	for provider, grounds := range w.grounds {
		if !inUse[provider] {
			w.violate("the grounds at %s have leaked", provider)
		}
		var foreign []string
		for _, name := range slices.Sorted(maps.Keys(w.machines)) {
			if w.machines[name].node.Provider != provider {
				foreign = append(foreign, name+".test/32")
			}
		}
		slices.Sort(foreign)
		for _, rule := range grounds.Rules {
			if rule.Purpose == "peers" && !slices.Equal(rule.Sources, foreign) {
				w.violate("the firewall at %s lets in %v, and the other nodes are %v", provider, rule.Sources, foreign)
			}
		}
	}
}

// Unplug powers a node's machine off behind the loop's back.
func (c *Cluster) Unplug(node string) {
	c.world.machines[node].shape.Off = true
	c.world.advance(0)
}
