package sim

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/plan"
)

var (
	seeds     = flag.Int("seeds", 25, "how many seeds each check runs for each kind")
	firstSeed = flag.Uint64("seed", 1, "the first seed")
)

// A trial's heap is so small that the collector would otherwise never rest.
func TestMain(m *testing.M) {
	debug.SetGCPercent(1600)
	m.Run()
}

// A trial is one seed of one kind. The first check, that no step breaks a guard or exceeds its
// grant, runs at every step of every trial.
type trial struct {
	*testing.T
	kind
	seed   uint64
	random *rand.Rand
}

func newTrial(t *testing.T, k kind, seed uint64) trial {
	return trial{t, k, seed, rand.New(rand.NewPCG(seed, 3))}
}

func forEachSeed(t *testing.T, check func(trial)) {
	forSeedsOf(t, []kind{etcdKind(), streamKind(), etcdKind().onHosts(5), streamKind().onHosts(12), etcdKind().onHosts(7).meshed(), etcdKind().inCloud(), streamKind().inCloud()}, check)
}

func forSeedsOf(t *testing.T, kinds []kind, check func(trial)) {
	t.Parallel()
	for _, k := range kinds {
		for seed := *firstSeed; seed < *firstSeed+uint64(*seeds); seed++ {
			t.Run(fmt.Sprintf("%s/%d", k.name, seed), func(t *testing.T) { check(newTrial(t, k, seed)) })
		}
	}
}

func (t trial) cluster() *Cluster {
	c := New(t.seed, t.rules, t.voting)
	c.Providers = t.providers
	t.Cleanup(func() {
		for _, violation := range c.Violations() {
			t.Error(violation)
		}
		if t.Failed() {
			t.Logf("replay with -seed %d -seeds 1\n%s", t.seed, c.Trace())
		}
	})
	return c
}

func (t trial) submit(c *Cluster, ask plan.Ask) api.ClusterPlan {
	t.Helper()
	approved, err := c.Submit(ask)
	if err != nil {
		t.Fatal(err)
	}
	return approved
}

func file(spec api.Spec) plan.Ask { return plan.Ask{File: &spec, Overwrite: true} }

func command(verb api.Verb, node string) plan.Ask {
	return plan.Ask{Command: &api.Command{Verb: verb, Node: node}}
}

func reboot(node string) plan.Ask {
	return plan.Ask{Command: &api.Command{Verb: api.VerbRestart, Node: node, Reboot: true}}
}

func (t trial) succeed(c *Cluster, ask plan.Ask) api.ClusterPlan {
	t.Helper()
	approved := t.submit(c, ask)
	if t.onDemand() && ask.File != nil && !c.Run(time.Minute) && c.awaitsConsentToGrow() {
		t.submit(c, ask)
	}
	if !c.Run(10 * time.Minute) {
		_, why := c.Describe()
		t.Fatalf("it never ends: %+v", why.Waits)
	}
	if approved.Action != api.PlanNone && c.Last.State != api.OperationSucceeded {
		t.Fatalf("it ended as %s: %v", c.Last.State, c.Last.Error)
	}
	return approved
}

// converge is the second check: once faults stop, the cluster reaches its spec and stays quiet.
func (t trial) converge(c *Cluster, spec api.Spec) {
	t.Helper()
	c.Calm()
	t.succeed(c, file(spec))
	c.Calm()
	c.CheckReached()
	if again := t.submit(c, file(spec)); again.Action != api.PlanNone {
		t.Fatalf("it is not quiet: %+v", again)
	}
}

func (t trial) chain(length int) []api.Spec {
	specs := []api.Spec{t.first(t.random)}
	for range length {
		specs = append(specs, t.edit(t.random, specs[len(specs)-1]))
	}
	return specs
}

func TestAfterAnyFaultsTheClusterReachesItsSpec(t *testing.T) {
	forEachSeed(t, func(t trial) {
		c, spec := t.cluster(), t.first(t.random)
		c.Lasting, c.Edit = true, func() { t.meddle(c, &spec) }
		for range 4 {
			c.Inject(6, 12)
			t.submit(c, file(spec))
			c.Run(3 * time.Minute)
			if t.random.IntN(4) == 0 {
				c.Cancel()
			}
			spec = t.edit(t.random, spec)
		}
		t.settle(c, spec)
		c.Edit = nil
		c.Inject(3, 4)
		t.succeed(c, command(api.VerbDestroy, ""))
		if c.Calm(); len(c.world.machines)+len(c.world.grounds) > 0 {
			t.Errorf("%d machines and %d grounds outlived the cluster", len(c.world.machines), len(c.world.grounds))
		}
	})
}

// The cheapest check, and so the one with most seeds. Its faults are dense enough to meet in one step.
func TestOneChangeSurvivesAHailOfFaults(t *testing.T) { forEachSeed(t, trial.hail) }

func (t trial) hail() {
	c, spec := t.cluster(), t.first(t.random)
	t.succeed(c, file(spec))
	c.Calm()
	c.Lasting, c.Edit = true, func() { t.meddle(c, &spec) }
	c.Inject(2+t.random.IntN(8), 2+t.random.IntN(8))
	c.Edit()
	c.Run(time.Minute)
	t.settle(c, spec)
}

// These need a timing that no transcript can write down.
func TestRareSeeds(t *testing.T) {
	for name, rare := range map[string]struct {
		kind
		seed uint64
	}{
		"a dead broker holds up the drain that frees a host":        {streamKind().onHosts(12), 3631},
		"and so does one whose proxy lives":                         {streamKind().onHosts(12), 5712},
		"a member comes back in on a bad setting that was given up": {etcdKind(), 8570},
	} {
		t.Run(name, func(t *testing.T) { newTrial(t, rare.kind, rare.seed).hail() })
	}
}

// settle stops the faults, takes back what commands have left standing, and requires the spec.
func (t trial) settle(c *Cluster, spec api.Spec) {
	t.Helper()
	if c.Calm(); c.record.Cluster.Target.Stopped {
		t.submit(c, command(api.VerbStart, ""))
	}
	// No plan can see what a machine has lost while it is off.
	for range 4 {
		if c.Working() && slices.ContainsFunc(slices.Collect(maps.Values(c.world.machines)), func(m *machine) bool { return m.shape.Off }) {
			c.Turn()
		}
	}
	for _, node := range c.record.Cluster.Target.Out {
		t.submit(c, command(api.VerbNodeIn, node))
	}
	t.converge(c, spec)
}

// meddle asks for something, which may well be refused.
func (t trial) meddle(c *Cluster, spec *api.Spec) {
	if _, err := c.Submit(t.meddling(c, spec)); err != nil && api.AsError(err).Code == api.CodeInternal {
		t.Error(err)
	}
}

// meddling is something that a person might ask for in mid-operation.
func (t trial) meddling(c *Cluster, spec *api.Spec) plan.Ask {
	node := pick(t.random, c.record.Cluster.Target.Nodes...).Name
	if t.providers != nil && t.random.IntN(4) == 0 {
		return reboot(pick(t.random, node, ""))
	}
	if t.onDemand() && t.random.IntN(4) == 0 {
		return command(pick(t.random, api.VerbStop, api.VerbStart, api.VerbStart), "")
	}
	switch t.random.IntN(4) {
	case 0:
		return command(pick(t.random, api.VerbReplace, api.VerbReplace, api.VerbRestart, api.VerbNodeOut), node)
	case 1:
		return command(pick(t.random, api.VerbRestart, api.VerbRollback, api.VerbRotateCA, api.VerbFinishRotation, api.VerbRotateCertificates, api.VerbDefragment), "")
	case 2:
		if c.record.Cluster.Converged != nil {
			bad := t.edit(t.random, *spec)
			bad.Config["bad"], bad.Update.OnFailure = "true", pick(t.random, api.OnFailurePause, api.OnFailureRollback)
			// A disk that had grown could not go back.
			eachPool(&bad, func(pool *api.Pool) {
				pool.Volumes = spec.Pools[slices.Min(slices.Collect(maps.Keys(spec.Pools)))].Volumes
			})
			return file(bad)
		}
	}
	*spec = t.edit(t.random, *spec)
	return file(*spec)
}

func TestTransientFaultsLeaveNoTrace(t *testing.T) {
	forEachSeed(t, func(t trial) {
		clean, faulty := t.cluster(), t.cluster()
		for _, spec := range t.chain(3) {
			t.succeed(clean, file(spec))
			faulty.Inject(8, 6)
			t.submit(faulty, file(spec))
			faulty.Run(10 * time.Minute)
			if faulty.Last.State == api.OperationFailed || faulty.Last.State == api.OperationPaused {
				t.Fatalf("a transient fault failed the change: %v", faulty.Last.Error)
			}
			t.converge(faulty, spec)
			if clean.Calm(); faulty.Fingerprint() != clean.Fingerprint() {
				t.Fatalf("with faults:\n%s\nwithout:\n%s", faulty.Fingerprint(), clean.Fingerprint())
			}
		}
		if faulty.Injected == 0 {
			t.Error("no fault was injected")
		}
	})
}

func TestEachMachineRebootsOnceWhateverTheFaults(t *testing.T) {
	forEachSeed(t, func(t trial) {
		if t.providers == nil {
			return
		}
		c, spec := t.cluster(), t.first(t.random)
		t.converge(c, spec)
		c.Inject(8, 6)
		t.succeed(c, reboot(""))
		t.converge(c, spec)
		for name, m := range c.world.machines {
			if m.boots != 1 {
				t.Errorf("%s rebooted %d times", name, m.boots)
			}
		}
	})
}

func TestAnEditedClusterEqualsAFreshOneAndRollsBack(t *testing.T) {
	forEachSeed(t, func(t trial) {
		edited, fresh, specs := t.cluster(), t.cluster(), t.chain(4)
		var states []string
		for _, spec := range specs {
			if t.succeed(edited, file(spec)).Action != api.PlanNone {
				edited.Calm()
				states = append(states, edited.Fingerprint())
			}
		}
		last := specs[len(specs)-1]
		t.converge(fresh, last)
		if edited.Fingerprint() != fresh.Fingerprint() {
			t.Fatalf("edited:\n%s\nfresh:\n%s", edited.Fingerprint(), fresh.Fingerprint())
		}

		bad := model.Clone(last)
		bad.Config = map[string]string{"bad": "true"}
		for key, value := range last.Config {
			bad.Config[key] = value
		}
		t.submit(edited, file(bad))
		if edited.Run(10 * time.Minute); !edited.Last.Undoing || edited.Last.State != api.OperationFailed {
			t.Fatalf("a refused setting ended as %s: %v", edited.Last.State, edited.Last.Error)
		}
		if edited.Calm(); edited.Fingerprint() != fresh.Fingerprint() {
			t.Fatalf("undone:\n%s\nbefore:\n%s", edited.Fingerprint(), fresh.Fingerprint())
		}

		revision := 1 + t.random.IntN(len(states))
		t.succeed(edited, plan.Ask{Command: &api.Command{Verb: api.VerbRollback, Revision: revision}})
		if edited.Calm(); edited.Fingerprint() != states[revision-1] {
			t.Fatalf("rolled back:\n%s\nrevision %d:\n%s", edited.Fingerprint(), revision, states[revision-1])
		}
	})
}

func TestWhatRunsIsWhatThePlanShowed(t *testing.T) {
	forEachSeed(t, func(t trial) {
		c := t.cluster()
		for _, spec := range t.chain(5) {
			from := len(c.Events)
			approved := t.succeed(c, file(spec))
			planned := approved.Steps
			var ran []api.Step
			for _, event := range c.Events[from:] {
				if step := event.Step; event.Type == api.EventStepStarted {
					ran = append(ran, api.Step{Action: step.Action, Node: step.Node, Member: step.Member, Resource: step.Resource, Reason: step.Reason})
				}
			}
			if t.onDemand() && slices.ContainsFunc(ran, func(step api.Step) bool { return step.Action == "resize" && strings.HasPrefix(step.Reason, "volume") }) {
				continue // Only trying shows that a disk grows no other way.
			}
			inOrder := t.name == "etcd"
			if slices.Contains(approved.Risks, api.RiskOutage) {
				inOrder = false
				// An outage ends in an election, whose winner nobody can foresee.
				handsOver := func(step api.Step) bool { return step.Action == "move-leader" }
				planned, ran = slices.DeleteFunc(planned, handsOver), slices.DeleteFunc(ran, handsOver)
			}
			if len(approved.Removes) > 1 {
				// Peers are told after each batch of deletions, and those that end together make one.
				weaves := func(step api.Step) bool { return step.Action == "mesh" }
				planned, ran = slices.DeleteFunc(planned, weaves), slices.DeleteFunc(ran, weaves)
			}
			if planned, ran := titles(planned, inOrder), titles(ran, inOrder); !slices.Equal(planned, ran) {
				t.Fatalf("planned %q\nran     %q", planned, ran)
			}
			c.Calm()
		}
	})
}

// titles lists steps in order, but for those whose place depends on how long things take:
// the clearing away of members that have left, and all of a kind with slow drains.
func titles(steps []api.Step, inOrder bool) []string {
	var ordered, unordered []string
	for _, step := range steps {
		text := fmt.Sprint(step.Action, " ", step.Node, step.Resource, " ", step.Member)
		switch {
		case step.Resource == "cluster-version" || step.Reason == "end the downgrade":
			// etcd does these by itself, and the step is needed only if it has not yet.
		case !inOrder || step.Action == "stop" || step.Action == "delete":
			unordered = append(unordered, text)
		default:
			ordered = append(ordered, text)
		}
	}
	slices.Sort(unordered)
	return append(ordered, unordered...)
}
