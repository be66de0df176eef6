package plan

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

// A Prospect is what reaching a target would take if every step succeeded.
type Prospect struct {
	Batches [][]model.Step
	// Waits are those that the present state would cause, each assumed to end.
	Waits     []Wait
	Artifacts []model.ArtifactRef

	// end and aim are where the run ends, and stuck says what it would then still wait for.
	end   *model.View
	aim   *aim
	stuck string
}

// Steps counts the prospect's steps.
func (p Prospect) Steps() int {
	total := 0
	for _, batch := range p.Batches {
		total += len(batch)
	}
	return total
}

// Forecast runs the planner dry, assuming that each step succeeds and each wait ends.
func Forecast(rules model.Rules, view model.View) (Prospect, error) {
	return newDryRun(rules, view).run()
}

func (d *dryRun) run() (Prospect, error) {
	// No node needs more than a few hundred steps, so a longer run is a driver going in circles.
	limit := 1000 + 256*(len(d.view.Target.Nodes)+len(d.view.State.Machines))
	for range limit {
		decision, err := d.next()
		switch {
		case err != nil:
			return Prospect{}, err
		case len(decision.Steps) > 0:
			d.assume(decision)
		case !d.fresh:
			d.aim = nil // The goal may have moved on to its next pass.
		case decision.Done() || !d.assumeRecovery(decision):
			d.end = &d.view
			if len(decision.Waits) > 0 {
				d.stuck = decision.Waits[0].Reason
			}
			return d.Prospect, nil
		}
	}
	return Prospect{}, api.Errorf(api.CodeInternal, "the plan for %s does not come to an end", d.view.Name)
}

// A dryRun is a copy of a view on which steps have their generic effects.
type dryRun struct {
	Prospect
	rules model.Rules
	view  model.View
	// fresh is set while no step has been assumed since the goal was asked for.
	fresh     bool
	recovered bool
	// recalled holds the strays that have just become machines again.
	recalled  []string
	artifacts map[string]bool
	// last made the last decision. It is nil unless only the touched members have changed since.
	last    *planner
	touched []model.MemberID
	// afresh makes each decision start from nothing, for tests to compare with.
	afresh bool
}

func newDryRun(rules model.Rules, view model.View) *dryRun {
	view.State, view.Facts = cloneState(view.State), cloneFacts(view.Facts)
	return &dryRun{rules: rules, view: view, artifacts: map[string]bool{}}
}

func (d *dryRun) next() (Decision, error) {
	if d.last != nil && d.aim != nil {
		return d.decide(d.successor()), nil
	}
	Learn(&d.view)
	if clearing(&d.view) {
		d.fresh, d.last = true, nil
		return clearAway(&d.view, nil), nil
	}
	if d.aim == nil {
		a, err := newAim(d.rules, &d.view)
		if err != nil {
			return Decision{}, err
		}
		d.aim, d.fresh = a, true
		d.assumeRecalledRun()
	}
	return d.decide(newPlanner(&d.view, d.aim, nil)), nil
}

func (d *dryRun) decide(p *planner) Decision {
	d.last, d.touched = p, nil
	return p.decide()
}

// successor returns the planner that a new survey would give, and looks only at the touched members.
func (d *dryRun) successor() *planner {
	last, s := d.last, newSurveyor(&d.view, d.aim)
	p := &planner{aim: d.aim, view: &d.view, members: last.members, housed: last.housed, formerBook: cmp.Or(last.book, last.formerBook)}
	for m := range p.each {
		m.taken = false
	}
	for _, id := range d.touched {
		learnMember(&d.view, id)
		s.look(p.lookup(id), p.index[id])
	}
	if book := p.formerBook; book != nil {
		for _, id := range slices.Concat(d.touched, book.taken) {
			book.recount(id, p.isUp(id))
		}
		book.taken = nil
	}
	return p
}

// assumeRecalledRun takes it that a stray's members, which nobody has looked at, must be stopped.
func (d *dryRun) assumeRecalledRun() {
	if len(d.recalled) == 0 {
		return
	}
	for _, member := range d.aim.goal.Members {
		if facts := d.view.Facts.Members[member.ID]; facts.Process.State == model.ProcessUnknown && slices.Contains(d.recalled, member.ID.Node()) {
			facts.Process.State = model.ProcessDead
			d.view.Facts.Members[member.ID] = facts
		}
	}
	d.recalled = nil
}

func (d *dryRun) assume(decision Decision) {
	keepsGoal, groups := true, len(d.view.Facts.Groups)
	for _, step := range decision.Steps {
		moves := readdresses(d.view.State.Machines[step.Node], step)
		Intend(&d.view, step)
		location := d.view.State.Machines[step.Node].Location
		if moves {
			location.Public = step.Node + ".invalid"
		}
		if step.Action == model.CreateMachine {
			// The address is unknown, but only members that are themselves new can depend on it.
			location = model.Location{Address: step.Node + ".invalid"}
		}
		Complete(&d.view, decision.Goal, step, location)
		d.effect(step)
		keepsGoal = keepsGoal && (step.Action == model.Stage || step.Action == model.Restart || step.Action == model.Reload)
		d.touched = append(d.touched, step.Member)
	}
	// A membership that has become known bears on all its members.
	if !keepsGoal || d.fresh || d.afresh || len(d.view.Facts.Groups) != groups {
		d.last = nil
		Tidy(&d.view.State)
	}
	d.forgetGuardsOfEmptied(decision.Steps)
	if d.fresh = false; !keepsGoal {
		d.aim = nil
	}
	if batch := slices.DeleteFunc(decision.Steps, func(step model.Step) bool { return step.Action.OnMarks() }); len(batch) > 0 {
		d.Batches = append(d.Batches, batch)
	}
}

// assumeRecovery notes what would be waited for and assumes that it ends. It reports whether
// there is any point in going on.
func (d *dryRun) assumeRecovery(decision Decision) bool {
	if d.recovered {
		return false
	}
	d.recovered = true
	if decision.Failure != nil {
		d.Waits = append(d.Waits, Wait{Wait: api.Wait{
			For: fmt.Sprintf("for %s", decision.Failure.Member.Node()), Reason: decision.Failure.Error.Message,
		}})
	}
	for _, wait := range decision.Shown() {
		if !wait.Brief {
			d.Waits = append(d.Waits, wait)
		}
	}
	seen := copyOf(d.view.Facts.Machines)
	for _, m := range survey(&d.view, d.aim) {
		if m.created && m.lost == "" && !dormant(&d.view, m.node.Name) && (!slices.Contains(d.view.Target.Forsaken, m.node.Name) || d.awaited(m.node.Host)) {
			d.recover(&m)
		}
	}
	d.recoverMesh(seen)
	for name, stray := range d.view.State.Strays {
		if d.awaited(stray.Node.Host) {
			d.view.Facts.Machines[name] = model.MachineFacts{Reachable: true}
		}
	}
	d.view.Facts.Guards = slices.Clone(d.view.Facts.Guards)
	for i := range d.view.Facts.Guards {
		d.view.Facts.Guards[i].Behind = nil
	}
	d.aim = nil
	return true
}

// awaited reports whether a node of the target is to be on the host.
func (d *dryRun) awaited(host string) bool {
	return slices.ContainsFunc(d.view.Target.Nodes, func(node model.Node) bool { return node.Host == host })
}
