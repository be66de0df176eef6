package plan

import (
	"slices"
	"time"

	"github.com/drover/drover/internal/model"
)

// startingTime is how long a process that is not yet healthy is taken to be starting, when
// nothing else says that it is.
const startingTime = 15 * time.Second

// A member joins what a goal wants of one with what is known of it.
type member struct {
	*model.Member
	*place
	facts model.MemberFacts
	marks model.MemberMarks
	// state corrects the agent's word by the marks.
	state   model.ProcessState
	created bool
	// out is set if it should be stopped for work on its host, and reboots if that work is Drover's reboot.
	out, reboots bool
	// resizes is set, with both of those, if the reboot is for its machine to take a new type.
	resizes bool
	// committed is set once its node's removal cannot be taken back.
	committed bool
	// lost says why it can never serve again, if so.
	lost string
	// sameRestart and sameLive compare its digests with those wanted, which every rung asks about.
	sameRestart, sameLive bool
	// taken is set once the batch has a step for it.
	taken bool
}

// survey returns the goal's members, in its order.
func survey(view *model.View, a *aim) []member {
	members, s := make([]member, len(a.goal.Members)), newSurveyor(view, a)
	for i := range members {
		s.look(&members[i], i)
	}
	return members
}

// A surveyor holds what is the same for all members.
type surveyor struct {
	view         *model.View
	aim          *aim
	out, resizes map[string]bool
}

func newSurveyor(view *model.View, a *aim) surveyor {
	return surveyor{view, a, setOf(view.Target.Out), resizesDue(view, a)}
}

// look makes m the goal's member at an index.
func (s surveyor) look(m *member, at int) {
	view := s.view
	*m = member{Member: &s.aim.goal.Members[at], place: &s.aim.places[at]}
	machine, seen := view.State.Machines[m.node.Name], view.Facts.Machines[m.node.Name]
	m.facts, m.marks = view.Facts.Members[m.ID], view.State.Members[m.ID]
	m.sameRestart, m.sameLive = m.facts.Process.Restart == m.want.Restart, m.facts.Process.Live == m.want.Live
	m.created, m.committed = machine.Created, machine.Leaving
	m.out = s.out[m.node.Name]
	m.reboots = m.created && !m.out && !m.leaving && !seen.Gone && len(view.Target.Reboots) > 0 && machine.Reboots < rebootsOf(&view.Target, m.node.Name)
	m.resizes = s.resizes[m.node.Name] && !m.out
	m.reboots = m.reboots || m.resizes
	m.out = m.out || m.reboots
	m.state = m.facts.Process.State
	switch {
	case m.created && (seen.Gone || machine.Vacated):
		m.state, m.lost = model.ProcessUnknown, "its machine no longer exists"
	case machine.Moved != "":
		m.state, m.lost = model.ProcessUnknown, "its machine came back with the address "+machine.Moved+", and its peers know it as "+machine.Location.Address
	case m.created && !seen.Reachable:
		m.state = model.ProcessUnknown
	default:
		if m.state == model.ProcessUnknown {
			m.state = model.ProcessAbsent
		}
		m.lost = m.whyLost(view)
	}
}

func (m *member) whyLost(view *model.View) string {
	if m.state == model.ProcessLost || m.marks.HadData && m.Bundle.Run.DataPath != "" && !m.facts.Process.HasData {
		return "its data has vanished"
	}
	for _, role := range m.roles {
		group, known := view.Facts.Groups[role.Name]
		if role.Admit && known && !m.leaving && m.marks.HadData && group.Seats[m.ID] == model.NoSeat {
			return "it was removed from the " + role.Name + " membership"
		}
	}
	return ""
}

func (m *member) running() bool { return m.state == model.ProcessRunning }

func (m *member) reachable() bool { return m.created && m.state != model.ProcessUnknown }

func (m *member) healthy() bool {
	return m.running() && m.facts.Health == model.Healthy && m.lost == ""
}

// steady reports whether the member counts in a guard.
// One that is only being emptied still serves, and still votes.
func (m *member) steady() bool {
	return m.healthy() && !m.facts.Settling && (!m.facts.Cordoned || !m.has(drainsToRestart))
}

// current reports whether it was started on the bundle that the goal wants.
func (m *member) current() bool { return m.sameRestart }

func (m *member) staged() bool { return m.facts.Process.Staged == m.want.Whole }

// unconfirmed reports whether a restart was asked for that has not been seen to land.
func (m *member) unconfirmed() bool {
	return m.marks.Trial != 0 && m.facts.Process.Restart != m.marks.Given
}

func (m *member) wrongVersion() bool {
	reported := m.facts.Version
	given := m.facts.Process.BundleVersion
	return m.running() && reported != "" && given != "" && reported != given
}

// inMotion reports whether the member is between two resting states, and will get there by itself.
func (m *member) inMotion() bool {
	switch {
	case m.state == model.ProcessSwitching:
		return true
	case !m.running() || m.lost != "":
		return false
	case m.healthy():
		return m.facts.Settling
	}
	return m.facts.Process.Uptime < startingTime || m.marks.Trial != 0 && m.current() && !m.facts.Stalled
}

func (m *member) has(trait func(model.Role) bool) bool { return slices.ContainsFunc(m.roles, trait) }

func votes(role model.Role) bool           { return role.Quorum }
func admits(role model.Role) bool          { return role.Admit }
func drainsToRestart(role model.Role) bool { return role.DrainToRestart }
func drainsToRemove(role model.Role) bool  { return role.DrainToRemove }

// holdsData reports whether the member must be drained before it goes.
func (m *member) holdsData() bool {
	return (m.has(drainsToRemove) && (m.marks.HadData || m.marks.Joined) || m.Published && m.running()) && !m.facts.Empty
}

func (m *member) step(action model.Action, reason string) model.Step {
	return model.Step{Action: action, Node: m.node.Name, Member: m.ID, Reason: reason, Final: m.leaving, Shares: m.neighbours != nil, Scripted: m.Scripted}
}

// name is what people call the member: its node, unless that has others.
func (m *member) name() string {
	if m.neighbours != nil {
		return string(m.ID)
	}
	return m.node.Name
}

// logs returns the command that shows the member's log.
func (m *member) logs(cluster string) string {
	command := "drover logs " + cluster + " " + m.node.Name
	if m.neighbours != nil {
		command += " --member " + m.ID.Name()
	}
	return command
}

// mustDrain reports whether work has yet to move off the member before it stops.
func (m *member) mustDrain() bool {
	return m.has(drainsToRestart) && m.healthy() && !m.facts.Drained && !m.restartsInPlace()
}

func (m *member) restartsInPlace() bool { return m.InPlace && !m.out && !m.current() }

// launch returns the step that runs the member afresh on the goal's bundle.
func (m *member) launch(reason string) model.Step {
	action := model.Start
	if m.running() || m.state == model.ProcessCrashing {
		action = model.Restart
	}
	step := m.step(action, reason)
	step.Version, step.Digest = m.Bundle.Version, m.want.Restart
	step.Final, step.Mends = false, m.brokenBefore()
	return step
}

// brokenBefore reports whether the member was in trouble through no step of this change.
func (m *member) brokenBefore() bool {
	resting := m.state == model.ProcessAbsent || m.state == model.ProcessStopped
	return m.leaving || m.marks.Trial == 0 && !m.healthy() && !resting
}

// whyChanged says what a restart would change.
func (m *member) whyChanged(rotating bool) string {
	if from := m.facts.Process.BundleVersion; from != "" && from != m.Bundle.Version {
		return "version " + from + " to " + m.Bundle.Version
	}
	bundle := m.Bundle
	// A few restarts may have been asked for while it was away.
	for bundle.Restarts > max(m.Bundle.Restarts-4, 0) {
		bundle.Restarts--
		if bundle.Digests().Restart == m.facts.Process.Restart {
			return "a restart was asked for"
		}
	}
	if rotating {
		return "the trusted CAs change"
	}
	return "new settings"
}
