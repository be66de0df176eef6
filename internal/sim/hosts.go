package sim

import (
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

// create makes a machine, which must have its host to itself.
func (w *world) create(r request) error {
	node := r.view.State.Machines[r.step.Node].Node
	if w.machines[node.Name] != nil {
		return nil
	}
	for _, other := range w.machines {
		if node.Host != "" && other.node.Host == node.Host {
			w.violate("%s was put on %s, which %s still has", node.Name, node.Host, other.node.Name)
			return api.Errorf(api.CodeUnavailable, "%s is claimed", node.Host)
		}
	}
	w.checkGrounds(r.view.State.Machines[node.Name])
	w.machines[node.Name] = &machine{node: node, shape: model.Clone(r.view.State.Machines[node.Name].Shape), epoch: r.epoch, members: map[string]*process{}}
	return nil
}

// reboot takes a machine away for a while. Its members stay as they were told to be.
func (w *world) reboot(m *machine, count int) {
	if count > m.reboots {
		m.reboots, m.cutUntil = count, w.soon(20*time.Second)
		m.boots++
	}
}

// checkReboot is part of the first check: a reboot takes no running member by surprise.
func (w *world) checkReboot(step model.Step) {
	m := w.machines[step.Node]
	if m == nil || step.Count <= m.reboots {
		return
	}
	for _, p := range m.members {
		if w.serves(p) {
			w.violate("%s was rebooted while %s served", step.Node, p.id)
		}
	}
}

// checkVacating is part of the first check: a host is wiped early only if others hold all its data.
func (w *world) checkVacating(step model.Step, seen witness) {
	id := model.NewMemberID(step.Node, "server")
	for _, p := range w.partitions {
		others := 0
		for _, replica := range seen.inSync[p] {
			if replica != id {
				others++
			}
		}
		if w.holds(id) && others < p.need() {
			w.violate("%s was wiped while topic %s had %d other copies", step.Node, p.topic, others)
		}
	}
}
