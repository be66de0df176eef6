package plan

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

// A Decision says what to do now. With no steps, waits or failure, the target is reached.
type Decision struct {
	Goal *model.Goal
	// Steps can all run at once.
	Steps []model.Step
	Waits []Wait
	// Failure is set when a changed member has failed. There are then no steps.
	Failure *Failure
}

// Done reports whether the target is reached.
func (d Decision) Done() bool { return len(d.Steps) == 0 && len(d.Waits) == 0 && d.Failure == nil }

// Shown returns the waits that people should read.
func (d Decision) Shown() []Wait {
	return slices.DeleteFunc(slices.Clone(d.Waits), func(wait Wait) bool { return wait.Implied })
}

// A Wait is a reason why the target is not reached that no step can remove.
type Wait struct {
	api.Wait
	// Member is set if the wait is for that member's own state.
	Member model.MemberID
	// Brief marks a wait that should end by itself, such as for a start.
	Brief bool
	// Implied marks a wait whose reason another one gives already.
	Implied bool
}

// A Failure is a member that did not survive a change.
type Failure struct {
	Member model.MemberID
	Error  *api.Error
}

// Next decides what to do now, within the grant. A nil grant allows everything.
// The view's state must have learned from its facts.
func Next(rules model.Rules, view *model.View, grant *model.Grant) (Decision, error) {
	if clearing(view) {
		return clearAway(view, grant), nil
	}
	a, err := newAim(rules, view)
	if err != nil {
		return Decision{}, err
	}
	return decide(view, a, grant), nil
}

// A planner makes one decision.
type planner struct {
	Decision
	*aim
	view    *model.View
	grant   permit
	members []member
	book    *guardBook
	// formerBook, if set, is an earlier decision's, with everyone counted as they are now.
	formerBook *guardBook
	// housed is set once every wanted node is known to have its machine and its login keys.
	housed bool
	// serving and servingRoles say, by rank and by name, whether a role has a healthy member.
	serving      map[int]bool
	servingRoles map[string]bool
	// inTheWay holds the old nodes whose hosts new ones wait for.
	inTheWay   map[string]bool
	lastCopies map[string]string
	// unlaid holds the providers whose grounds are not ready for a new machine.
	unlaid map[string]bool

	// busy is set once the batch holds, or waits for, something that must end before a healthy
	// member is touched.
	busy bool
	// joining and changing are set while a member has yet to be added or changed.
	joining, changing bool
	// reloading is set once the batch tries the reload of a Scripted member.
	reloading bool
	// arriving is set while one that has yet to be added has its machine.
	arriving bool
	// retiring holds the leaving nodes that have been dealt with, and voterLeaves is set once one
	// of them gives up a vote.
	retiring    map[string]bool
	voterLeaves bool
}

func decide(view *model.View, a *aim, grant *model.Grant) Decision {
	return newPlanner(view, a, grant).decide()
}

func newPlanner(view *model.View, a *aim, grant *model.Grant) *planner {
	return &planner{aim: a, view: view, grant: newPermit(view, grant), members: survey(view, a)}
}

func (p *planner) decide() Decision {
	view := p.view
	p.Goal = &p.goal
	founding := len(view.State.Founders) == 0 || view.State.Generation != view.Target.Restore.Generation
	p.clearStrays(!founding)
	switch {
	case slices.ContainsFunc(p.Steps, func(step model.Step) bool { return step.Action.OnMarks() }):
	case trustNarrows(view.State.Trust, view.Target.Trust):
		p.emit(model.Step{Action: model.SetTrust, Trust: view.Target.Trust})
	case view.Target.Stopped:
		p.shutDown()
	case founding:
		p.found()
	default:
		p.converge()
	}
	return p.Decision
}

// converge is the order of all work on a living cluster.
func (p *planner) converge() {
	if p.Failure = cmp.Or(p.failedTrial(), p.failedResize()); p.Failure != nil {
		p.Steps = nil
		return
	}
	p.ensureAtOnce()
	p.prepare()
	p.weave()
	p.mend()
	p.reboot()
	p.reshape()
	p.removeDead()
	p.ensure(model.Before)
	p.deleteResources(model.Before)
	p.join()
	p.change()
	p.makeRoom()
	p.ensure(model.Between)
	p.removeLiving()
	p.ensure(model.After)
	p.deleteResources(model.After)
	p.awaitMembers()
	p.tidyGrounds()
	p.endPass()
}

// emit adds a step to the batch, or a wait for consent if the grant does not cover it.
func (p *planner) emit(step model.Step) {
	if step.Final && p.lastCopy(step.Node) != "" {
		step.Risk = api.RiskDataLoss
	}
	if wait := p.grant.refuses(step); wait != nil {
		p.Waits = append(p.Waits, *wait)
		return
	}
	p.Steps = append(p.Steps, step)
}

// lastCopy says what data would go with a leaving node, if no other holds it.
func (p *planner) lastCopy(node string) string {
	if p.lastCopies == nil {
		p.lastCopies = map[string]string{}
		for m := range p.each {
			if m.leaving && m.facts.LastCopy != "" {
				p.lastCopies[m.node.Name] = m.facts.LastCopy
			}
		}
	}
	return p.lastCopies[node]
}

// act emits a step that must end before a healthy member is touched.
func (p *planner) act(m *member, step model.Step) {
	m.taken, p.busy = true, true
	p.emit(step)
}

func (p *planner) wait(m *member, purpose, reason, remedy string) {
	p.Waits = append(p.Waits, Wait{Wait: api.Wait{
		Node: m.node.Name, For: fmt.Sprintf("to %s %s", purpose, m.node.Name), Reason: reason, Remedy: remedy,
	}})
}

func (p *planner) group(role model.Role) (model.Group, bool) {
	group, known := p.view.Facts.Groups[role.Name]
	return group, known
}

func (p *planner) seat(m *member, role model.Role) model.Seat {
	return p.view.Facts.Groups[role.Name].Seats[m.ID]
}

// lookup returns nil for a member that the goal does not have.
func (p *planner) lookup(id model.MemberID) *member {
	if i, ok := p.index[id]; ok {
		return &p.members[i]
	}
	return nil
}

// each yields the members in the goal's order.
func (p *planner) each(yield func(*member) bool) {
	for i := range p.members {
		if !yield(&p.members[i]) {
			return
		}
	}
}
