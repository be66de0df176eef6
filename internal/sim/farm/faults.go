package farm

import (
	"time"

	"github.com/drover/drover/internal/model"
)

// Crash kills a node's member with its supervisor, so that it stays down until it is started.
func (f *Farm) Crash(cluster, node string) {
	f.on(cluster, node, func(m *machine) { m.process.State, m.process.PID = model.ProcessDead, 0 })
}

// Hang leaves a node's member running without serving, until it is restarted.
func (f *Farm) Hang(cluster, node string) { f.on(cluster, node, func(m *machine) { m.hung = true }) }

// Age makes a node's member seem to have run for longer.
func (f *Farm) Age(cluster, node string, by time.Duration) {
	f.on(cluster, node, func(m *machine) { m.started = m.started.Add(-by) })
}

// Drift makes a node's member run on other files than those that it was given.
func (f *Farm) Drift(cluster, node string) {
	f.on(cluster, node, func(m *machine) { m.process.Restart = "drifted" })
}

// Destroy removes a node's machine for good.
func (f *Farm) Destroy(cluster, node string) { f.on(cluster, node, f.remove) }

// Cut takes a node's machine off the network, or puts it back.
func (f *Farm) Cut(cluster, node string, cut bool) {
	f.on(cluster, node, func(m *machine) { m.cut = cut })
}

// CutZone takes all of a zone off the network, or puts it back.
func (f *Farm) CutZone(zone string, cut bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.cutZones[zone] = cut
}

// Process returns what runs on a node, and how often it has been started.
func (f *Farm) Process(cluster, node string) (process model.Process, starts int) {
	f.on(cluster, node, func(m *machine) { process, starts = m.process, m.starts })
	return process, starts
}

// on panics if there is no such node, since the test would otherwise pass without its fault.
func (f *Farm) on(cluster, node string, use func(*machine)) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, m := range f.machines {
		if m.cluster == cluster && m.node == node {
			use(m)
			return
		}
	}
	panic("the farm has no node " + node + " of " + cluster)
}
