package sim

import (
	"slices"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

// A request is a step as it travels, with all that was known when it was sent.
type request struct {
	step  model.Step
	view  *model.View
	goal  *model.Goal
	epoch int64
}

func onAgent(action model.Action) bool {
	return slices.Contains([]model.Action{model.Stage, model.Start, model.Restart, model.Reload, model.Stop, model.SetAside, model.Reboot, model.Authorize, model.Weave}, action)
}

// perform gives a request its effect.
func (w *world) perform(r request) error {
	step := r.step
	m := w.machines[step.Node]
	switch {
	case step.Action == model.CreateMachine:
		return w.create(r)
	case step.Action == model.DeleteMachine && m == nil:
		return nil
	case step.Grounds != nil:
		w.tend(step)
		return nil
	case step.Action.Reshapes():
		return w.reshape(m, step)
	case !onAgent(step.Action) && !step.Action.OnProvider():
		return w.administer(r)
	case !w.reachable(step.Node) && (step.Action != model.DeleteMachine || m.shape.Cluster == ""): // A cloud deletes what does not answer.
		return api.Errorf(api.CodeUnavailable, "%s does not answer", step.Node)
	case r.epoch < m.epoch:
		return model.ErrFenced
	case step.Action == model.Reboot:
		w.reboot(m, step.Count)
		return nil
	case step.Action == model.Authorize:
		m.loginKeys = step.Keys
		return nil
	case step.Action == model.Weave:
		w.weave(m, step.Mesh)
		return nil
	case step.Action == model.DeleteMachine:
		delete(w.machines, step.Node)
		if len(w.machines) == 0 {
			w.quorum, w.brokers, w.storage, w.downgrade = quorum{}, newBrokers(), "", ""
		}
		return nil
	}
	return w.supervise(m, r)
}

func (w *world) supervise(m *machine, r request) error {
	step := r.step
	member := r.goal.Members[slices.IndexFunc(r.goal.Members, func(m model.Member) bool { return m.ID == step.Member })]
	p := m.members[step.Member.Name()]
	if p == nil {
		p = &process{id: step.Member, roles: member.Roles, state: model.ProcessAbsent}
		m.members[step.Member.Name()] = p
	}
	switch step.Action {
	case model.Stage:
		p.staged = &bundle{member.Bundle, member.Bundle.Digests()}
	case model.Stop:
		p.state, p.stops, p.started = model.ProcessSwitching, true, w.soon(300*time.Millisecond)
	case model.SetAside:
		if generation := r.view.Target.Restore.Generation; p.generation != generation {
			*p = process{id: p.id, roles: p.roles, staged: p.staged, state: model.ProcessAbsent, generation: generation}
		}
	default:
		if !step.AsIs && (p.staged == nil || p.staged.digests != member.Bundle.Digests()) {
			w.violate("%s %s came before its bundle was staged", step.Action, step.Member)
			return api.Errorf(api.CodeUnavailable, "that bundle is not staged")
		}
		w.switchBundle(p, r)
	}
	return nil
}

func (w *world) switchBundle(p *process, r request) {
	if !r.step.AsIs {
		p.live = p.staged
	}
	if r.step.Action == model.Reload {
		return
	}
	if !r.step.AsIs {
		p.active = p.staged
	}
	if p.hadData && !p.hasData && r.view.Facts.Members[p.id].Process.State == model.ProcessLost {
		w.violate("%s was started without its data", p.id)
	}
	if !p.hadData {
		p.generation = r.view.State.Generation
	}
	w.found(r.view, r.goal)
	p.state, p.stops, p.started = model.ProcessSwitching, false, w.soon(300*time.Millisecond)
	p.ready = p.started.Add(w.soon(2 * time.Second).Sub(w.now))
}

// administer does what a driver would ask of the software.
func (w *world) administer(r request) error {
	step := r.step
	p := w.process(step.Member)
	switch {
	case !w.hasQuorum():
		return model.NotYetf("there is no leader")
	case step.Action == model.Drain && step.Final:
		return w.evacuate(r.view, step.Member)
	case step.Action == model.Drain && p != nil:
		if p.drained.IsZero() {
			p.drained = w.soon(5 * time.Second)
		}
		if w.now.Before(p.drained) {
			return model.NotYetf("it still has connections")
		}
	case step.Action == model.Resume && p != nil:
		p.drained = time.Time{}
	case step.Action == model.EnsureResource && w.admits():
		return w.ensureEtcdTask(step.Resource)
	case step.Action == model.EnsureResource:
		return w.ensureResource(r.view, step.Resource)
	case step.Action == model.DeleteResource:
		w.deleteResource(step.Resource)
	case step.Role == broker:
		delete(w.registered, step.Member)
	case step.Role == w.voting:
		return w.reconfigure(step)
	}
	return nil
}
