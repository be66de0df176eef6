package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

// awaitMembers names each member that is not yet as it should be, and that no step is about.
func (p *planner) awaitMembers() {
	said := p.Waits[:min(len(p.Waits), 1)]
	var queued *member
	for m := range p.each {
		switch {
		case m.taken || !m.created || m.repeatsNeighbour(p.members) || m.lost == "" && dormant(p.view, m.node.Name):
		case m.state == model.ProcessSwitching:
			p.Waits = append(p.Waits, p.trouble(m))
		case m.out && m.lost == "" && (m.running() || m.reboots) && p.Done():
			if m.neighbours != nil && m.steady() {
				queued = cmp.Or(queued, m) // Another on its node stops first.
				continue
			}
			p.Waits = append(p.Waits, p.trouble(m)) // It cannot be stopped until it comes to rest.
		case m.leaving || m.out && (!m.reboots || m.lost == ""):
		case m.lost == "" && (m.state == model.ProcessAbsent || m.state == model.ProcessStopped && !p.nodeReadyFor(m)):
			queued = cmp.Or(queued, m)
		case !m.healthy() || m.facts.Settling:
			wait := p.trouble(m)
			wait.Implied = len(said) > 0 && strings.Contains(said[0].Reason, wait.Reason) && said[0].Remedy == wait.Remedy ||
				len(p.Waits) > 0 && p.lacksRole(m)
			p.Waits = append(p.Waits, wait)
		}
	}
	// A member that waits for its turn is named only if nothing that holds it up is.
	if queued != nil && p.Done() {
		p.Waits = append(p.Waits, p.trouble(queued))
	}
}

// repeatsNeighbour reports whether the member's trouble is its machine's, and said of the first on it.
func (m *member) repeatsNeighbour(members []member) bool {
	return m.state == model.ProcessUnknown && m.neighbours != nil && members[m.neighbours[0]].ID != m.ID
}

// trouble says what is the matter with a member, and the way out.
func (p *planner) trouble(m *member) Wait {
	wait := Wait{Member: m.ID, Brief: m.inMotion(), Wait: api.Wait{
		Node: m.node.Name, For: "for " + m.subject(), Reason: p.condition(m),
	}}
	if !wait.Brief || m.facts.Process.Uptime >= startingTime && !m.healthy() {
		wait.Remedy = p.remedy(m)
	}
	return wait
}

// subject is what a member's trouble is said of: its node, if that as a whole is the matter.
func (m *member) subject() string {
	if m.state == model.ProcessUnknown || m.out && !m.running() {
		return m.node.Name
	}
	return m.name()
}

// condition describes a member that does not count in a guard.
func (p *planner) condition(m *member) string {
	name := m.subject()
	switch {
	case m.lost != "":
		return fmt.Sprintf("%s is lost: %s, and it is never started blank", name, m.lost)
	case p.view.State.Machines[m.node.Name].Resizing || m.resizes && m.state == model.ProcessStopped:
		return name + " has stopped to be resized"
	case dormant(p.view, m.node.Name):
		return name + " is powered off"
	case m.state == model.ProcessUnknown:
		return name + " cannot be reached" + aside(p.view.Facts.Machines[name].Problem)
	case m.reboots && !m.running():
		return name + " has stopped for a reboot"
	case m.out && !m.reboots && !m.running():
		return name + " is out"
	case m.state == model.ProcessSwitching:
		return name + " is stopping or starting"
	case m.state == model.ProcessCrashing:
		return name + " keeps exiting" + aside(cmp.Or(lastLine(m.facts.Process.Log), m.facts.Process.Exit))
	case m.state == model.ProcessAbsent:
		return name + " has not started yet"
	case !m.running():
		return name + " is not running"
	case m.facts.Health == model.Recovering:
		return name + " is recovering" + aside(m.facts.Detail)
	case !m.healthy():
		return name + " is not healthy" + aside(m.facts.Detail)
	case m.facts.Settling:
		return fmt.Sprintf("%s is healthy, and settles for %s", name, Settle(p.view.Target.Spec))
	case m.facts.Cordoned:
		return name + " is drained"
	default:
		return name + " is behind" + aside(m.facts.Detail)
	}
}

func (p *planner) remedy(m *member) string {
	cluster, name := p.view.Name, m.node.Name
	switch {
	case m.lost != "" && p.quorumLost():
		return p.quorumRemedy()
	case m.lost != "":
		return fmt.Sprintf("Replace it: drover replace %s %s", cluster, name)
	case dormant(p.view, name):
		return fmt.Sprintf("drover start %[1]s powers it on. If the cloud cannot: drover replace %[1]s %[2]s", cluster, name)
	case m.state == model.ProcessUnknown:
		return fmt.Sprintf("It goes on when the machine answers. If it is gone for good: drover replace %s %s", cluster, name)
	case m.out && !m.reboots && !m.running():
		return fmt.Sprintf("Bring it back: drover node in %s %s", cluster, name)
	case m.healthy() || m.facts.Health == model.Recovering:
		return fmt.Sprintf("It goes on when %s has caught up. To inspect: %s", name, m.logs(cluster))
	case m.state == model.ProcessDead || m.state == model.ProcessStopped:
		return "Start it: drover start " + cluster
	case p.leaderless():
		return fmt.Sprintf("To inspect: %s%s", m.logs(cluster), p.lastResort())
	default:
		return fmt.Sprintf("To inspect: %s. If it is down for good: drover replace %s %s", m.logs(cluster), cluster, name)
	}
}

// lastResort ends a remedy for a quorum that does not answer.
func (p *planner) lastResort() string {
	if p.goal.NoBackups {
		return ""
	}
	return fmt.Sprintf(". If a majority is gone for good: drover backup restore %s ID", p.view.Name)
}

func (p *planner) quorumRemedy() string {
	cluster := p.view.Name
	if p.goal.NoBackups {
		return "The quorum is lost. Put its members' data back, or destroy " + cluster + " and create it again"
	}
	return fmt.Sprintf("The quorum is lost, so restore: drover backup list %s, then drover backup restore %s ID", cluster, cluster)
}

// leaderless reports whether a quorum that once served does not answer.
func (p *planner) leaderless() bool {
	return p.view.State.Bootstrapped && slices.ContainsFunc(p.goal.Roles, func(role model.Role) bool {
		_, known := p.group(role)
		return role.Quorum && !known
	})
}

// quorumLost reports whether so many voters are lost that the rest can never form a majority.
func (p *planner) quorumLost() bool {
	for _, role := range p.goal.Roles {
		if _, known := p.group(role); known || !role.Quorum {
			continue
		}
		voters, left := 0, 0
		for m := range p.each {
			if slices.Contains(m.Roles, role.Name) && (m.marks.Joined || m.founder && !m.committed) {
				voters++
				if m.lost == "" {
					left++
				}
			}
		}
		if voters > 0 && left < majority(voters) {
			return true
		}
	}
	return false
}

func aside(text string) string {
	if text == "" {
		return ""
	}
	return " (" + text + ")"
}

func lastLine(text string) string {
	text = strings.TrimSpace(text)
	return text[strings.LastIndexByte(text, '\n')+1:]
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// list joins the first few names, and counts the rest.
func list(names []string) string {
	const shown = 6
	if len(names) <= shown {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
}
