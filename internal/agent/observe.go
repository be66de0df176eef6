package agent

import (
	"context"

	"github.com/drover/drover/internal/host"
	"github.com/drover/drover/internal/model"
)

// State waits for no lock.
func (a agent) State(context.Context) (host.State, error) {
	members, err := a.reports()
	state := host.State{Members: members}
	if err != nil || !a.hostMode {
		return state, err
	}
	kept, err := a.ledger().read()
	state.Reboots, state.LoginKeys = kept.Reboot.completed(thisBoot()), a.loginKeysDigest(kept)
	state.Mesh = a.mesh().Facts()
	return state, explain(err)
}

func (a agent) reports() (map[string]model.Process, error) {
	if _, err := a.admitRead(); err != nil {
		return nil, explain(err)
	}
	members, err := a.members()
	if err != nil {
		return nil, explain(err)
	}
	reports, orphans := map[string]model.Process{}, false
	for _, m := range members {
		seen, err := a.sight(m)
		if err != nil {
			return nil, explain(err)
		}
		report := seen.report()
		if report.State == model.ProcessRunning {
			report.LogBytes = m.logSize()
		}
		if staged, err := m.staged(); err == nil {
			report.Staged = staged.Digests.Whole
		}
		if report.Staged != "" || report.State != model.ProcessAbsent {
			reports[m.name()] = report
		}
		orphans = orphans || seen.orphaned()
	}
	if orphans && a.claim.Epoch != 0 {
		a.adoptOrphansIfFree()
	}
	return reports, nil
}

// sight looks at a member. Without the lock an order may come while it looks, and it looks again.
func (m machine) sight(member member) (sighting, error) {
	want, err := member.desired().read()
	for err == nil {
		seen := sighting{want: want}
		if seen.status, err = member.status().read(); err != nil {
			break
		}
		seen.process = member.liveProcess(seen.status)
		seen.uptime = sinceBoot() - seen.status.Started
		seen.supervised = member.supervised()
		seen.data = member.checkData(want)
		seen.unmounted = seen.data == dataLost && member.checkMounts(want.Bundle.Run) != nil
		seen.halfReloaded = seen.serving() && member.linkedFolder(model.LiveDir) != want.LiveFrom
		if want, err = member.desired().read(); err == nil && want.Serial == seen.want.Serial {
			return seen, nil
		}
	}
	return sighting{}, err
}

func (s sighting) orphaned() bool { return (s.alive() || s.uncleaned()) && !s.supervised }

// adoptOrphans gives a supervisor to each member that runs without one, or has yet to be cleaned up after.
// It needs the lock.
// A failure costs nothing now, and is met again by the next start or stop.
func (m machine) adoptOrphans() {
	members, _ := m.members()
	for _, member := range members {
		if seen, err := m.sight(member); err == nil && seen.orphaned() {
			_ = m.backend.wake(member)
		}
	}
}

// adoptOrphansIfFree keeps a restart from hanging when its supervisor dies under an owner who
// is already connected.
func (a agent) adoptOrphansIfFree() {
	held, err := tryLock(a.dir)
	if err != nil {
		return
	}
	defer held.release()
	if _, err := a.admit(); err == nil {
		a.adoptOrphans()
	}
}
