package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

// finish lays the target out, runs it dry, and words the plan and the grant.
func (d *draft) finish() (Proposal, error) {
	d.renewCertificates()
	d.target.Links = linksFor(d.target.Spec, d.ask.Links, d.target.Links)
	d.learnClouds()
	if err := d.checkGrounds(); err != nil {
		return Proposal{}, err
	}
	layOut(&d.target, &d.cluster.State, d.ailing())
	if err := d.checkDisks(); err != nil {
		return Proposal{}, err
	}
	d.keepZone()
	if err := d.placeNodes(); err != nil {
		return Proposal{}, err
	}
	d.useSpares()
	if err := d.forsakeSilentHosts(); err != nil {
		return Proposal{}, err
	}
	view := model.View{ID: d.cluster.ID, Name: d.cluster.Name, Target: d.target, State: d.cluster.State, Facts: d.facts}
	for _, chore := range d.chores {
		if d.present != nil && !slices.Contains(d.present.goal.Chores, chore) {
			return Proposal{}, api.Errorf(api.CodeInvalid, "%s is of kind %s, which has no %s", view.Name, d.target.Spec.Kind, chore)
		}
	}
	var prospect Prospect
	if !d.abandons {
		var err error
		if prospect, err = Forecast(d.rules, view); err != nil {
			return Proposal{}, err
		}
		if err = d.checkRoom(prospect); err != nil {
			return Proposal{}, err
		}
	}
	grant := d.grant(&view, prospect)
	d.listSteps(prospect)
	d.warnOfDrains(prospect)
	d.listChanges(&view)
	if from, to := d.cluster.Target.Throttle, d.target.Throttle; from != to {
		d.plan.Changes = append(d.plan.Changes, api.Change{Path: "throttle", From: rate(from), To: rate(to), Consequence: "bytes a second for each member"})
	}
	d.plan.Changes = append(d.plan.Changes, providerChanges(d.cluster.Target.Providers, d.target.Providers)...)
	d.plan.Changes = append(d.plan.Changes, d.linkChanges()...)
	d.warnOfZones(prospect)
	d.listWarnings(prospect)
	d.plan.Kind, d.plan.Version, d.plan.Action = d.target.Spec.Kind, d.target.Spec.Version, d.action()
	d.plan.Package = d.target.Spec.Package
	d.plan.Records = d.plan.Action == api.PlanNone && d.file != nil && (d.ask.Records || d.cluster.Applied == nil ||
		model.Digest(d.file) != model.Digest(d.cluster.Applied) || !slices.Equal(d.target.Overrides, d.cluster.Target.Overrides))
	slices.Sort(d.plan.Risks)
	return Proposal{Plan: d.plan, Target: d.target, Grant: grant, Artifacts: prospect.Artifacts, Demands: d.machineDemands(prospect), intent: d.intent}, nil
}

func rate(bytes int64) string {
	if bytes == 0 {
		return ""
	}
	return strconv.FormatInt(bytes, 10)
}

func (d *draft) action() api.PlanAction {
	old, now := &d.cluster.Target, &d.target
	switch {
	case now.Delete || !now.KeepUntil.Equal(old.KeepUntil) && !now.KeepUntil.IsZero():
		return api.PlanDelete
	case d.cluster.Converged == nil && !now.Stopped || now.Life != d.cluster.State.Life:
		return api.PlanCreate
	case len(d.plan.Steps) > 0 || d.plan.Resumes || d.cluster.Lifecycle == api.Failed || demands(old) != demands(now):
		return api.PlanUpdate
	case len(now.Forgotten) > 0 || len(now.Forsaken) > 0 && !now.Stopped || len(providerChanges(old.Providers, now.Providers)) > 0:
		return api.PlanUpdate
	case d.broken() && !now.Stopped:
		return api.PlanUpdate // No step can help, but success must not be reported either.
	}
	return api.PlanNone
}

// broken reports whether a member that should serve surely cannot.
func (d *draft) broken() bool {
	return d.present != nil && slices.ContainsFunc(d.present.members, func(m member) bool {
		// A sandbox that is down, as after this computer's reboot, boots once an operation reaches for it.
		down := m.created && !m.reachable() && d.cluster.State.Machines[m.node.Name].Provider.Kind == api.SandboxProvider
		return !m.out && (m.lost != "" || m.state == model.ProcessCrashing || down)
	})
}

// demands fingerprints what a target asks of the cluster, without its bookkeeping.
func demands(target *model.Target) string {
	return model.Digest(model.Target{
		Revision: target.Revision, Nodes: target.Nodes, Stopped: target.Stopped, KeepUntil: target.KeepUntil, Out: target.Out,
		Renewals: target.Renewals, Chores: target.Chores, Trust: target.Trust, Restore: target.Restore,
		Finalized: target.Finalized, Throttle: target.Throttle, Links: target.Links,
	}) + fmt.Sprint(target.Restarts[""], restartsOf(target))
}

func restartsOf(target *model.Target) int {
	total := 0
	for _, node := range target.Nodes {
		total += target.Restarts[node.Name] + rebootsOf(target, node.Name)
	}
	return total
}

func (d *draft) listSteps(prospect Prospect) {
	hosts, state := map[string]string{}, &d.cluster.State
	for _, node := range d.target.Nodes {
		hosts[node.Name] = node.Host
	}
	d.plan.Steps = slices.Grow(d.plan.Steps, prospect.Steps())
	for i, batch := range prospect.Batches {
		for _, step := range batch {
			shown := api.Step{
				Batch: i + 1, Action: string(step.Action), Node: step.Node, Member: step.Member.Name(),
				Resource: step.Resource.ID, Shares: step.Shares, Reason: step.Reason,
			}
			if step.Action == model.CreateMachine || step.Action == model.DeleteMachine {
				shown.Host = cmp.Or(hosts[step.Node], state.Machines[step.Node].Node.Host, state.Strays[step.Node].Node.Host)
			}
			d.plan.Steps = append(d.plan.Steps, shown)
		}
	}
}

func (d *draft) listWarnings(prospect Prospect) {
	const shown = 5
	name := d.cluster.Name
	for _, wait := range prospect.Waits[:min(len(prospect.Waits), shown)] {
		text := wait.Reason + ". " + wait.Remedy
		if wait.Member == "" {
			text = "it will wait " + wait.For + ": " + text
		}
		// The renewal in this plan is the cure for an expired certificate, and no other is needed.
		if expiry := d.facts.Members[wait.Member].Process.Expire; expiry.IsZero() || d.ask.Now.Before(expiry) {
			d.warn(text)
		}
	}
	if d.target.Delete || !d.target.KeepUntil.IsZero() {
		return
	}
	if unfinished := unreached(d.cluster); unfinished != "" && d.target.Revision == d.cluster.Target.Revision && !d.underWay() {
		d.warn(unfinished + ", and this goes on with it")
	}
	if d.target.Stopped && d.cluster.Target.Stopped {
		d.warn("it is stopped, and takes any change when it starts: drover start " + name)
	}
	if rotating(d.target.Trust) {
		d.warn(fmt.Sprintf("it trusts both the old CA and the new. Once clients have the new drover env %[1]s: drover rotate-certificates %[1]s --finish", name))
	}
}

// grant returns what approving the plan allows, and lists the risks that the unfinished
// operation's grant does not already cover.
func (d *draft) grant(view *model.View, prospect Prospect) model.Grant {
	var given model.Grant
	if d.unfinished != nil {
		given = d.unfinished.Grant
	}
	// The operation under way may make machines for its own target before this one is accepted.
	going := nodeSet(slices.Concat(leavingNodes(view), d.cluster.Target.Nodes))
	for _, node := range d.target.Nodes {
		delete(going, node.Name)
	}
	grant := model.Grant{Destroy: sortedKeys(going), MaxMachines: len(going) + len(d.target.Nodes)}
	if !d.abandons {
		d.plan.Removes = grant.Destroy
	}
	// Their removal was approved when they were forsaken.
	grant.Destroy = slices.Concat(grant.Destroy, sortedKeys(view.State.Strays))
	grant.MaxMachines += len(view.State.Strays)
	if restore := d.target.Restore; restore.Generation != d.cluster.State.Generation && !d.target.Delete {
		grant.Restore = restore.Generation
		if given.Restore != grant.Restore && len(d.cluster.State.Founders) > 0 {
			d.risk(api.RiskDataLoss, "all that was written after backup "+restore.Backup.ID+" is lost")
		}
	}
	d.grantSteps(&grant, given, prospect)
	d.riskAddresses(view, prospect)
	d.riskMesh()
	return grant
}

func (d *draft) grantSteps(grant *model.Grant, given model.Grant, prospect Prospect) {
	asked := setOf(given.Waived)
	for _, batch := range prospect.Batches {
		for _, step := range batch {
			for _, guard := range step.Waives {
				if !asked[guard] {
					d.risk(api.RiskOutage, fmt.Sprintf("%s cannot hold while %s is down", guard, step.Node))
				}
				asked[guard] = true
			}
			if step.Risk == "" || step.Final && slices.Contains(grant.Resources, resourceKey(step)) {
				continue
			}
			if step.Final {
				step.Reason = d.lastCopy(step.Node)
			}
			grant.Resources = append(grant.Resources, resourceKey(step))
			if step.Risk == d.consents {
				d.warn(fmt.Sprintf("this is %s", step.Risk))
			} else if !slices.Contains(given.Resources, resourceKey(step)) {
				d.risk(step.Risk, resourceKey(step)+": "+step.Reason)
			}
		}
	}
	// A step that has been sent may have to be sent again, though the forecast takes it as done.
	grant.Waived = sortedKeys(asked)
}

func (d *draft) lastCopy(node string) string {
	for _, id := range sortedKeys(d.facts.Members) {
		if what := d.facts.Members[id].LastCopy; id.Node() == node && what != "" {
			return what
		}
	}
	return ""
}

func (d *draft) risk(risk api.Risk, reason string) {
	if !slices.Contains(d.plan.Risks, risk) {
		d.plan.Risks = append(d.plan.Risks, risk)
	}
	d.plan.Reasons = append(d.plan.Reasons, api.RiskReason{Risk: risk, Reason: reason})
}

// underWay reports whether an operation is unfinished and has not paused.
func (d *draft) underWay() bool {
	return d.unfinished != nil && d.unfinished.State != api.OperationPaused
}
