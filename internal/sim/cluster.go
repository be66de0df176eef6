package sim

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/loop"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/plan"
)

// A Cluster is a modelled world, a store in memory, and the real loop between them.
type Cluster struct {
	// Lasting lets faults lose data and call Edit, which changes the spec in mid-operation.
	Lasting bool
	Edit    func()
	// Providers go with every file.
	Providers map[string]api.Provider
	// Injected counts the faults so far.
	Injected int
	// Events are all that were stored, and Last is the last operation that ended or paused.
	Events []api.Event
	Last   model.Operation

	rules   model.Rules
	world   *world
	record  model.Record
	history []api.Revision
	epoch   int64
	owner   *owner
	consent consent

	chance          *rand.Rand
	faults, rarity  int
	late            []lateRequest
	stealing, wiped bool
	trace           []string
}

// New returns a cluster that does not exist yet. Voting names its role with a quorum.
func New(seed uint64, rules model.Rules, voting string) *Cluster {
	return &Cluster{
		rules: rules, world: newWorld(seed, voting), chance: rand.New(rand.NewPCG(seed, 2)),
		record:  model.Record{Cluster: model.Cluster{ID: "id", Name: "c"}},
		consent: consent{risks: map[api.Risk]bool{}, removes: map[string]bool{}, members: map[model.MemberID]bool{}},
	}
}

// Inject lets one call in rarity go wrong, up to faults times.
func (c *Cluster) Inject(faults, rarity int) { c.faults, c.rarity = faults, rarity }

// Propose plans an ask.
func (c *Cluster) Propose(ask plan.Ask) (plan.Proposal, error) {
	ask.History, ask.Now, ask.Providers, ask.Abilities = c.history, c.world.now, c.Providers, abilities
	return plan.Propose(c.rules, plan.Snapshot(c.record), c.look(), ask)
}

// Submit plans an ask and approves the plan, with all its risks.
func (c *Cluster) Submit(ask plan.Ask) (api.ClusterPlan, error) {
	proposal, err := c.Propose(ask)
	if err != nil {
		return api.ClusterPlan{}, err
	}
	if c.record.Operation == nil {
		clear(c.consent.risks)
		clear(c.consent.removes)
	}
	for _, risk := range proposal.Plan.Risks {
		c.consent.risks[risk] = true
	}
	for _, node := range slices.Concat(proposal.Plan.Removes, slices.Collect(maps.Keys(c.record.Cluster.State.Strays))) {
		c.consent.removes[node] = true
	}
	record, events, err := plan.Accept(plan.Snapshot(c.record), proposal, fmt.Sprint("op", len(c.Events)), c.world.now)
	if err != nil {
		return api.ClusterPlan{}, err
	}
	if paused := c.record.Operation != nil && c.record.Operation.State == api.OperationPaused; paused || c.record.Operation == nil {
		c.owner = nil
	}
	c.store(record, events)
	return proposal.Plan, nil
}

// Cancel ends the operation where it stands.
func (c *Cluster) Cancel() {
	c.epoch++
	c.store(plan.Cancel(c.record, c.world.now))
}

// Describe returns what status and why would say.
func (c *Cluster) Describe() (api.Status, api.Why) {
	return plan.Describe(c.rules, model.Clone(c.record), c.look(), c.world.now)
}

func (c *Cluster) look() model.Facts {
	return c.world.observe(&model.View{State: c.record.Cluster.State})
}

func (c *Cluster) store(record model.Record, events []api.Event) {
	for _, event := range events {
		c.tracef("%s: %s", event.Type, event.Message)
	}
	c.Events, c.record = append(c.Events, events...), record
	for _, id := range c.world.voters() {
		c.consent.members[id] = true
	}
	cluster := record.Cluster
	if len(c.history) == 0 || c.history[0].Number != cluster.Target.Revision {
		c.history = slices.Insert(c.history, 0, api.Revision{Number: cluster.Target.Revision, Spec: cluster.Target.Spec})
	}
	c.history[0].Converged = cluster.Converged != nil && cluster.Converged.Revision == cluster.Target.Revision
	if operation := record.Operation; operation != nil && (operation.State.Ended() || operation.State == api.OperationPaused) {
		c.Last = *operation
		if operation.State.Ended() {
			c.record.Operation = nil
		}
		if operation.State == api.OperationSucceeded && cluster.Target.Delete {
			c.record, c.history = model.Record{Cluster: model.Cluster{ID: cluster.ID + "2", Name: "c"}}, nil
		}
	}
}

// Working reports whether an operation is unfinished and not paused.
func (c *Cluster) Working() bool {
	return c.record.Operation != nil && c.record.Operation.State != api.OperationPaused
}

func (c *Cluster) claim() {
	c.epoch++
	c.record = model.Clone(c.record) // A new process knows only what was stored.
	o := &owner{Cluster: c, epoch: c.epoch}
	o.loop = &loop.Loop{Rules: c.rules, Journal: o, World: o, Now: func() time.Time { return c.world.now }}
	c.owner = o
}

// Turn runs the loop once, under a new owner if the last is gone, and lets time pass.
func (c *Cluster) Turn() {
	if c.owner == nil || c.owner.killed || c.owner.epoch != c.epoch {
		c.claim()
	}
	events := len(c.Events)
	outcome, err := c.owner.loop.Turn(context.Background())
	if err != nil && !errors.Is(err, errKilled) && !errors.Is(err, model.ErrFenced) {
		c.world.violate("the loop failed: %v", err)
	}
	// Longer rests than the loop asks for keep a run short, and miss no state that lasts.
	rest, began := max(outcome.Rest, 250*time.Millisecond), c.world.now
	c.world.advance(rest)
	// With no fault to come, a turn that would see what an idle one just saw shows nothing new.
	const mostSkipped = 7
	for range mostSkipped {
		if len(c.Events) > events || c.faults > 0 || len(c.late) > 0 || c.world.stirred(began) {
			break
		}
		c.world.advance(rest)
	}
}

// Run turns until the operation ends or pauses, or until limit has passed, and reports which.
func (c *Cluster) Run(limit time.Duration) (ended bool) {
	for deadline := c.world.now.Add(limit); c.Working() && c.world.now.Before(deadline); {
		c.Turn()
	}
	return !c.Working()
}

// Calm stops the faults, and lets what is in flight land and the world come to rest.
func (c *Cluster) Calm() {
	c.faults = 0
	c.land(func(lateRequest) bool { return true })
	for range 4 {
		c.world.advance(10 * time.Second)
	}
}

// Kill ends a node's processes and their supervisors.
func (c *Cluster) Kill(node string) {
	c.world.machines[node].tunnel.up = false
	for _, p := range c.world.machines[node].members {
		if p.state == model.ProcessRunning {
			p.state = model.ProcessDead
		}
	}
	c.world.advance(0)
}

// Wipe kills a node and empties its disks.
func (c *Cluster) Wipe(node string) {
	c.wiped = true
	c.Kill(node)
	for _, p := range c.world.machines[node].members {
		if p.hasData {
			p.state, p.hasData = model.ProcessLost, false
		}
	}
}

// Cut makes a node unreachable for a while.
func (c *Cluster) Cut(node string, span time.Duration) {
	c.world.machines[node].cutUntil = c.world.now.Add(span)
	c.world.advance(0)
}

// CheckReached adds to the violations if the world is not what the target says.
func (c *Cluster) CheckReached() { c.world.checkReached(&c.record.Cluster.Target) }

// Fingerprint describes the world's state, apart from the way there.
func (c *Cluster) Fingerprint() string { return c.world.fingerprint() }

// Violations lists what broke a check.
func (c *Cluster) Violations() []string { return c.world.violations }

// Trace tells what has happened, faults included.
func (c *Cluster) Trace() string { return strings.Join(c.trace, "\n") }

func (c *Cluster) tracef(format string, args ...any) {
	c.trace = append(c.trace, c.world.now.Format("04:05.0 ")+fmt.Sprintf(format, args...))
}
