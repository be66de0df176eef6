package sim

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/loop"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/plan"
)

// errKilled ends an owner, as kill -9 would.
var errKilled = errors.New("killed")

// An owner is one process's hold on the operation. Each of its calls can go wrong.
type owner struct {
	*Cluster
	epoch  int64
	loop   *loop.Loop
	killed bool
	seen   witness
	// facts are those of its last look, for a stale one.
	facts *model.Facts
	// inSync is the truth that those facts show.
	inSync map[*partition][]model.MemberID
}

// A lateRequest timed out, and lands all the same.
type lateRequest struct {
	request
	due time.Time
}

// strikes spends one fault, now and then.
func (c *Cluster) strikes() bool {
	if c.faults == 0 || c.chance.IntN(c.rarity) != 0 {
		return false
	}
	c.faults--
	c.Injected++
	return true
}

func (o *owner) die(where string) error {
	o.killed = true
	o.tracef("FAULT killed %s", where)
	return errKilled
}

func (o *owner) fenced() bool {
	return o.epoch != o.Cluster.epoch || o.record.Operation == nil || o.record.Operation.State == api.OperationPaused
}

func (o *owner) Load(context.Context) (model.Record, error) {
	if o.fenced() {
		return model.Record{}, model.ErrFenced
	}
	return plan.Snapshot(o.record), nil
}

func (o *owner) Save(_ context.Context, serial int64, record model.Record, events []api.Event) error {
	switch {
	case o.killed:
		return errKilled
	case o.fenced():
		return model.ErrFenced
	case o.record.Cluster.Target.Serial != serial:
		return model.ErrRetargeted
	case o.strikes():
		return o.die("before a save")
	}
	o.store(plan.Snapshot(record), events)
	if o.strikes() {
		return o.die("after a save")
	}
	return nil
}

func (o *owner) Observe(_ context.Context, view *model.View) (model.Facts, error) {
	o.land(func(late lateRequest) bool {
		return !o.world.now.Before(late.due) || onAgent(late.step.Action) && o.world.reachable(late.step.Node)
	})
	for name, m := range o.world.machines {
		if o.world.reachable(name) {
			m.epoch = max(m.epoch, o.epoch)
		}
	}
	facts, before, witnessed := o.world.observe(view), o.facts, o.seen
	witnessed.inSync = o.inSync
	o.seen, o.facts = o.world.witness(), new(facts)
	o.inSync = maps.Clone(o.seen.inSync)
	o.facts.Members = maps.Clone(facts.Members)
	if before != nil && o.strikes() {
		o.tracef("FAULT stale view")
		for id, served := range witnessed.serving {
			o.seen.serving[id] = o.seen.serving[id] || served
		}
		maps.Copy(o.seen.inSync, witnessed.inSync)
		facts = staleView(facts, *before)
	}
	o.meddle()
	return facts, nil
}

func (o *owner) Do(_ context.Context, view *model.View, goal *model.Goal, steps []model.Step) []loop.Result {
	if !o.stealing && o.strikes() {
		o.steal()
	}
	o.meddle()
	results := make([]loop.Result, len(steps))
	for i, step := range steps {
		results[i] = loop.Result{Err: o.send(request{step, view, goal, o.epoch}), Location: model.Location{Address: step.Node + ".test"}}
	}
	return results
}

// send does one step, or fails to in one of the ways that a call can.
func (o *owner) send(r request) error {
	switch {
	case o.killed:
		return errKilled
	// Admin calls and the provider's are fenced through the machines.
	case o.epoch != o.Cluster.epoch && !onAgent(r.step.Action):
		return model.ErrFenced
	}
	// A provider answers requests for one machine in order.
	o.land(func(late lateRequest) bool { return late.step.Action.OnProvider() && late.step.Node == r.step.Node })
	fault := -1
	if o.strikes() {
		fault = o.chance.IntN(4)
	}
	timeout := api.Errorf(api.CodeUnavailable, "timed out")
	if fault == 0 {
		o.tracef("FAULT %s %s fails", r.step.Action, r.step.Node)
		return timeout
	}
	if o.epoch == o.Cluster.epoch {
		o.world.checkStep(r, o.seen, o.consent)
	}
	if fault == 1 {
		o.tracef("FAULT %s %s lands late", r.step.Action, r.step.Node)
		r.view = &model.View{Target: r.view.Target, State: model.Clone(r.view.State), Facts: r.view.Facts}
		o.late = append(o.late, lateRequest{r, o.world.soon(3 * time.Second)})
		return timeout
	}
	err := o.world.perform(r)
	switch fault {
	case 2:
		o.tracef("FAULT %s %s loses its reply", r.step.Action, r.step.Node)
		return timeout
	case 3:
		return o.die("after " + string(r.step.Action) + " " + r.step.Node)
	}
	return err
}

func (c *Cluster) land(due func(lateRequest) bool) {
	c.late = slices.DeleteFunc(c.late, func(late lateRequest) bool {
		if !due(late) {
			return false
		}
		_ = c.world.perform(late.request) // Nobody is waiting for the answer.
		return true
	})
}

// steal lets a new owner work for a while, before the old one wakes up and sends its batch.
func (o *owner) steal() {
	o.tracef("FAULT lease stolen")
	o.stealing = true
	o.claim()
	for range 1 + o.chance.IntN(4) {
		o.Turn()
	}
	o.stealing = false
}

// meddle lets the world or the person act between two of the loop's calls.
func (o *owner) meddle() {
	processes := o.world.processes()
	if len(processes) == 0 || !o.strikes() {
		return
	}
	p := processes[o.chance.IntN(len(processes))]
	switch fault := o.chance.IntN(5); {
	case fault == 0 && o.world.machines[p.id.Node()].shape.Cluster != "" && o.chance.IntN(2) == 0:
		o.tracef("FAULT %s is powered off", p.id.Node())
		o.Unplug(p.id.Node())
	case fault == 0:
		o.tracef("FAULT %s is cut off", p.id.Node())
		o.world.machines[p.id.Node()].cutUntil = o.world.soon(20 * time.Second)
	case fault == 1 || !o.Lasting:
		o.tracef("FAULT %s is killed", p.id.Node())
		o.Kill(p.id.Node())
	case fault == 2 && o.canLose(p):
		o.tracef("FAULT %s loses its data", p.id.Node())
		o.Wipe(p.id.Node())
	case o.Edit != nil:
		o.Edit()
	}
}

// canLose reports whether the cluster would survive losing the node, whatever steps are in flight.
func (c *Cluster) canLose(p *process) bool {
	w := c.world
	if c.wiped || len(w.livingVoters()) < 3 || len(w.livingVoters()) < len(w.voters()) || c.record.Cluster.Converged == nil {
		return false
	}
	server := model.NewMemberID(p.id.Node(), "server")
	return !slices.ContainsFunc(w.partitions, func(part *partition) bool {
		return slices.Contains(part.replicas, server) && len(w.witness().inSync[part]) < 3
	}) && (w.quorum.seats[p.id] == model.NoSeat || len(c.record.Cluster.Target.Nodes) == len(w.machines) && w.admits())
}
