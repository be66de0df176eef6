package sim

import (
	"cmp"
	"maps"
	"slices"

	"github.com/drover/drover/internal/model"
)

// observe returns what agents and a driver would report.
func (w *world) observe(view *model.View) model.Facts {
	facts := model.Facts{
		Machines: map[string]model.MachineFacts{}, Members: map[model.MemberID]model.MemberFacts{},
		Groups: map[string]model.Group{}, Resources: map[string]string{},
	}
	for name, recorded := range view.State.Machines {
		if recorded.Asleep() {
			facts.Machines[name] = model.MachineFacts{Off: true}
		} else if recorded.Created {
			facts.Machines[name] = w.observeMachine(name)
		}
	}
	for _, p := range w.processes() {
		if facts.Machines[p.id.Node()].Reachable {
			facts.Members[p.id] = w.observeMember(p)
		}
	}
	for name := range view.State.Strays {
		facts.Machines[name] = w.observeMachine(name)
	}
	if !w.hasQuorum() {
		return facts
	}
	// A broker that is out of reach is still known to hold replicas, or not.
	for name := range view.State.Machines {
		id := model.NewMemberID(name, "server")
		if member, seen := facts.Members[id]; seen || !w.admits() {
			member.Empty = !w.holds(id)
			facts.Members[id] = member
		}
	}
	facts.Groups[w.voting] = w.observeQuorum(view)
	if w.admits() {
		facts.Resources["downgrade"] = cmp.Or(w.downgrade, noDowngrade)
		if w.storage != "" {
			facts.Resources["cluster-version"] = w.storage
		}
		return facts
	}
	registered := model.Group{Seats: map[model.MemberID]model.Seat{}}
	for id := range w.registered {
		registered.Seats[id] = model.Seated
	}
	facts.Groups[broker], facts.Guards = registered, w.guards()
	return facts
}

func (w *world) observeMachine(name string) model.MachineFacts {
	m := w.machines[name]
	if !w.reachable(name) {
		return model.MachineFacts{Gone: m == nil, Off: m != nil && m.shape.Off}
	}
	return model.MachineFacts{Reachable: true, Reboots: m.reboots, LoginKeys: model.LoginKeysDigest(m.loginKeys), Mesh: w.observeTunnel(m)}
}

func (w *world) observeMember(p *process) model.MemberFacts {
	facts := model.MemberFacts{Process: model.Process{State: p.state, HasData: p.hasData}}
	if p.staged != nil {
		facts.Process.Staged = p.staged.digests.Whole
	}
	if p.active != nil {
		facts.Process.Restart, facts.Process.BundleVersion = p.active.digests.Restart, p.active.Version
		facts.Process.Live = p.live.digests.Live
	}
	facts.Cordoned = !p.drained.IsZero()
	facts.Drained = facts.Cordoned && !w.now.Before(p.drained)
	switch {
	case p.state == model.ProcessCrashing:
		facts.Process.Exit, facts.Process.Log = "exit status 1", "refusing to start"
	case p.state != model.ProcessRunning:
	case w.serves(p):
		facts.Health, facts.Version = model.Healthy, p.active.Version
	case w.alive(p.id):
		facts.Health = model.Unhealthy
	}
	if p.state == model.ProcessRunning {
		facts.Process.PID, facts.Process.Uptime = p.pid, w.now.Sub(p.started)
	}
	return facts
}

func (w *world) observeQuorum(view *model.View) model.Group {
	group := model.Group{Seats: map[model.MemberID]model.Seat{}, Leader: w.quorum.leader}
	for _, id := range slices.Sorted(maps.Keys(w.quorum.seats)) {
		seat := w.quorum.seats[id]
		if _, recorded := view.State.Machines[id.Node()]; recorded {
			group.Seats[id] = seat
		} else {
			group.Strangers = append(group.Strangers, model.Stranger{ID: string(id), Seat: seat, Abandoned: seat == model.Learner})
		}
	}
	return group
}

// staleView returns the facts with what the software said one look ago. Agents read their own
// disks, so what they say is never stale, and neither is the health of a process that is new.
func staleView(now, before model.Facts) model.Facts {
	now.Groups, now.Guards, now.Resources = before.Groups, before.Guards, before.Resources
	for id, facts := range now.Members {
		old := before.Members[id]
		if facts.Health = model.HealthUnknown; facts.Process.PID == old.Process.PID {
			facts.Health = old.Health
		}
		now.Members[id] = facts
	}
	return now
}
