package plan

import (
	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

// failedTrial returns the first member that did not survive being changed.
func (p *planner) failedTrial() *Failure {
	for m := range p.each {
		if m.marks.Trial == 0 || m.leaving || m.out || m.lost != "" || m.unconfirmed() {
			continue
		}
		thisTarget := m.marks.Trial == p.view.Target.Serial
		var failure *api.Error
		switch {
		case m.state == model.ProcessCrashing && thisTarget:
			failure = api.Errorf(api.CodeFailed, "%s keeps exiting%s", m.name(), aside(m.facts.Process.Exit))
		case m.running() && m.facts.Stalled && (thisTarget || m.current() && !m.marks.Failed):
			failure = api.Errorf(api.CodeFailed, "%s made no progress towards health for %s%s",
				m.name(), Timeout(p.view.Target.Spec), aside(m.facts.Detail))
		case m.wrongVersion() && m.current():
			failure = api.Errorf(api.CodeFailed, "%s was given version %s and reports %s",
				m.name(), m.Bundle.Version, m.facts.Version)
		default:
			continue
		}
		failure.Log = m.facts.Process.Log
		return &Failure{Member: m.ID, Error: failure.WithRemedy("Its whole log: %s", m.logs(p.view.Name))}
	}
	return nil
}

// mend does all that takes no serving member down. No guard holds it up.
func (p *planner) mend() {
	for m := range p.each {
		p.busy = p.busy || m.inMotion() && !m.leaving
		if m.taken || !m.reachable() || m.lost != "" {
			continue
		}
		// A hold never keeps a member on a bundle that has just broken it.
		condemned := m.marks.Trial != 0 && !m.current() && (m.marks.Failed || m.state == model.ProcessCrashing)
		asIs := p.goal.Hold && m.facts.Process.Restart != "" && m.state != model.ProcessAbsent && !condemned
		switch {
		case m.out:
			if m.shouldRun() && !m.running() {
				p.act(m, m.step(model.Stop, "it is out"))
			}
		case m.running() && m.current() && m.mayReload():
			p.reloadInTurn(m)
		case p.revives(m) && !asIs:
			p.act(m, m.launch(p.whyRevived(m)))
		case m.mayReload():
			p.act(m, m.reload())
		case p.revives(m) && (m.state != model.ProcessCrashing && !m.running() || p.retries(m)):
			step := m.launch("on the version that it has")
			step.AsIs, step.Version, step.Digest = true, m.facts.Process.BundleVersion, m.facts.Process.Restart
			// A bundle that an earlier target left untried is no fault of this one.
			step.Mends = step.Mends || m.marks.Trial != 0 && !m.current() && !p.retries(m)
			p.act(m, step)
		}
	}
}

// reloadInTurn tries a script's reload on one member at a time, so that a bad one reaches no second.
func (p *planner) reloadInTurn(m *member) {
	step := m.reload()
	if step.Scripted && step.Tries {
		if p.reloading {
			m.taken = true
			return
		}
		p.reloading = true
	}
	p.act(m, step)
}

func (m *member) mayReload() bool {
	return m.staleLive() && m.staged() && !m.committed && m.state != model.ProcessSwitching && (!m.Scripted || m.current())
}

func (m *member) reload() model.Step {
	step := m.step(model.Reload, "new certificates or live settings")
	if m.Scripted {
		step.Reason = "new peers, links, CAs or live settings"
	}
	step.Final, step.Mends = false, m.brokenBefore()
	// Software that is told to reload may refuse, so it is on trial as after a restart.
	step.Tries = (m.Bundle.Run.ReloadSignal != "" || m.Reloads) && m.running() && m.current() && !step.Mends
	return step
}

// revives reports whether the member is known to be down and a start could help.
func (p *planner) revives(m *member) bool {
	if m.leaving && (m.running() || !p.needed(m)) {
		return false
	}
	switch m.state {
	case model.ProcessStopped:
		return p.nodeReadyFor(m)
	case model.ProcessDead:
		return true
	case model.ProcessAbsent:
		return m.founder && p.mayBegin(m)
	case model.ProcessCrashing:
		return !m.current() || p.retries(m)
	case model.ProcessRunning:
		return p.knownDown(m) && (!m.current() || p.retries(m))
	default:
		return false
	}
}

// retries reports whether the member failed under an earlier target, and so gets another try.
func (p *planner) retries(m *member) bool {
	earlier := m.marks.Trial != 0 && m.marks.Trial != p.view.Target.Serial
	return earlier && !m.healthy() && (m.marks.Failed || m.state == model.ProcessCrashing)
}

// knownDown reports whether a running member surely serves nobody. One that merely has no
// leader may be in an election, and one that does not answer may be fine.
func (p *planner) knownDown(m *member) bool {
	if m.facts.Health == model.Healthy || m.facts.Health == model.Recovering {
		return false
	}
	return m.marks.Failed || m.facts.Health == model.Unhealthy && m.facts.Stalled
}

// needed reports whether the cluster cannot let a leaving member go without its help.
func (p *planner) needed(m *member) bool {
	if m.holdsData() {
		return !p.makingRoom(m)
	}
	return m.has(func(role model.Role) bool {
		_, known := p.group(role)
		return role.Quorum && !known && (m.marks.Joined || m.founder && !m.committed)
	})
}

func (p *planner) whyRevived(m *member) string {
	switch {
	case m.state == model.ProcessAbsent && p.view.State.Generation > 0:
		return "from backup " + p.view.Target.Restore.Backup.ID
	case m.state == model.ProcessAbsent:
		return "a founding member"
	case m.leaving:
		return "it is needed until it has left"
	case !m.current():
		return p.whyChanged(m) + "; it is down, so it goes first"
	case m.state == model.ProcessStopped:
		return "it is stopped"
	default:
		return "it is down"
	}
}

func (p *planner) whyChanged(m *member) string {
	return m.whyChanged(p.view.State.Narrowing || len(p.trust.Trusted) != len(p.view.State.Trust.Trusted))
}
