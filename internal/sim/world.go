package sim

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/drover/drover/internal/model"
)

// refusedSetting makes any member that is given it exit at once.
const refusedSetting = "--bad=true"

// A world is the truth about one cluster, which the planner sees only through facts.
type world struct {
	now      time.Time
	random   *rand.Rand
	machines map[string]*machine
	grounds  map[string]model.Grounds
	// voting is the one role with a quorum.
	voting string
	quorum quorum
	brokers
	// storage is etcd's cluster version, and downgrade the one that it was told to go to.
	storage, downgrade string
	pids               int
	violations         []string
}

type machine struct {
	node    model.Node
	epoch   int64
	members map[string]*process
	// cutUntil is when it can be reached again.
	cutUntil time.Time
	// reboots is the count of the last that was asked for, and boots is how many it has done.
	reboots, boots int
	loginKeys      []string
	shape          model.Shape
	resizes        int
	tunnel         tunnel
}

type process struct {
	id                   model.MemberID
	roles                []string
	staged, active, live *bundle
	state                model.ProcessState
	pid                  int
	// started is when it runs, and ready when it could serve.
	started, ready time.Time
	// stops is set while it is switching to stopped.
	stops            bool
	hasData, hadData bool
	generation       int
	// drained is when its drain ends. It is zero if it is not cordoned.
	drained time.Time
}

type bundle struct {
	model.Bundle
	digests model.Digests
}

func newWorld(seed uint64, voting string) *world {
	return &world{
		now: time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC), random: rand.New(rand.NewPCG(seed, 1)),
		machines: map[string]*machine{}, grounds: map[string]model.Grounds{}, voting: voting, brokers: newBrokers(),
	}
}

func (w *world) violate(format string, args ...any) {
	w.violations = append(w.violations, fmt.Sprintf(format, args...))
}

// soon returns a moment up to longest from now.
func (w *world) soon(longest time.Duration) time.Time {
	return w.now.Add(time.Duration(w.random.Int64N(int64(longest))) + 1)
}

func (w *world) process(id model.MemberID) *process {
	if m := w.machines[id.Node()]; m != nil {
		return m.members[id.Name()]
	}
	return nil
}

// processes are in a fixed order, so that a seed replays.
func (w *world) processes() []*process {
	all := make([]*process, 0, len(w.machines))
	for _, m := range w.machines {
		for _, p := range m.members {
			all = append(all, p)
		}
	}
	slices.SortFunc(all, func(a, b *process) int { return cmp.Compare(a.id, b.id) })
	return all
}

func (w *world) reachable(node string) bool {
	m := w.machines[node]
	return m != nil && !m.shape.Off && !w.now.Before(m.cutUntil)
}

func (p *process) is(role string) bool { return slices.Contains(p.roles, role) }

// alive reports whether the member runs, has warmed up, and can be reached by its peers.
func (w *world) alive(id model.MemberID) bool {
	p := w.process(id)
	return p != nil && p.state == model.ProcessRunning && !w.now.Before(p.ready) && w.reachable(id.Node())
}

// serves reports whether a client of the member would be answered.
func (w *world) serves(p *process) bool {
	if !w.alive(p.id) || !w.hasQuorum() || p.generation != w.quorum.generation {
		return false
	}
	return !p.is(w.voting) || !w.admits() || w.quorum.seats[p.id] != model.NoSeat
}

// advance lets time pass, and all that happens by itself happen.
func (w *world) advance(span time.Duration) {
	w.now = w.now.Add(span)
	for _, p := range w.processes() {
		if p.state == model.ProcessSwitching && !w.now.Before(p.started) {
			w.arrive(p)
		}
	}
	w.elect()
	w.replicate()
	w.raiseStorage()
}

// stirred reports whether anything has happened by itself since then.
func (w *world) stirred(since time.Time) bool {
	came := func(at time.Time) bool { return at.After(since) && !at.After(w.now) }
	for _, m := range w.machines {
		for _, p := range m.members {
			if came(m.cutUntil) || came(p.started) || came(p.ready) || came(p.drained) {
				return true
			}
		}
	}
	for _, p := range w.partitions {
		for _, at := range p.synced {
			if came(at) {
				return true
			}
		}
	}
	return false
}

func (w *world) arrive(p *process) {
	switch {
	case p.stops:
		p.state = model.ProcessStopped
	case p.hadData && !p.hasData:
		p.state = model.ProcessLost
	case slices.Contains(p.active.Run.Command, refusedSetting) || w.tooOld(p):
		p.state = model.ProcessCrashing
	default:
		w.pids++
		p.state, p.pid = model.ProcessRunning, w.pids
		p.hasData = p.active.Run.DataPath != ""
		p.hadData = p.hasData
	}
}
