package fleet

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/fleet/course"
	"github.com/drover/drover/internal/store"
)

var seeds = flag.Int("seeds", 3, "how many seeded rollouts to run under faults")

const (
	stormClusters = 10
	stormParallel = 3
	stormBudget   = 1
	stormFaults   = 60
	stormZone     = "b"
	// Of the two clusters with one node, the rollout may take only the first down.
	consented, unconsented = 3, 6
)

var errInjected = api.Errorf(api.CodeUnavailable, "an injected fault")

// A storm makes trouble at every call that a rollout makes, until it has used up its faults.
// The seed picks the faults. Which call meets which also depends on how goroutines are scheduled.
type storm struct {
	*rig
	mu     sync.Mutex
	random *rand.Rand
	left   int
	// tolerated is how many failures the budget, or a person, has accepted.
	tolerated atomic.Int64
	// cut is set once a zone has been off the network.
	cut atomic.Bool
}

func (s *storm) roll(sides int) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.random.IntN(sides)
}

func (s *storm) strikes() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.left == 0 || s.random.IntN(2) == 0 {
		return false
	}
	s.left--
	return true
}

func (s *storm) calm() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.left == 0
}

// A replica is an engine as a rollout sees it in a storm.
type replica struct {
	*engine.Engine
	storm *storm
	crash context.CancelFunc
}

// call makes one, perhaps with a fault before or after it.
func (p replica) call(do func() error) error {
	s := p.storm
	if !s.strikes() {
		return do()
	}
	switch s.roll(10) {
	case 0:
		return errInjected
	case 1:
		return errors.Join(errInjected, do())
	case 2:
		p.crash()
	case 3:
		defer p.crash()
	case 4:
		s.clock.Skip(time.Duration(s.roll(24)) * time.Hour)
	case 5:
		s.cut.Store(true)
		s.farm.CutZone(stormZone, true)
	default:
		s.meddle()
	}
	return do()
}

// meddle does what users do. Whatever Drover refuses them is no concern here.
func (s *storm) meddle() {
	cluster := s.roll(stormClusters)
	command := api.Command{Cluster: name(cluster)}
	switch choice := s.roll(12); {
	case choice < 4:
		s.hold(cluster, choice < 3)
		return
	case choice < 6:
		_, _ = s.SteerRollout(s.ctx, "storm", api.RolloutPause, api.Steering{})
		return
	case choice < 10:
		command.Verb, command.Patch = api.VerbEdit, fmt.Sprintf(`{"config": {"mine": %d}}`, s.roll(1000))
	case choice == 10:
		command.Verb = api.VerbStop
	default:
		command.Verb = api.VerbDestroy
	}
	_, _ = s.submit(command)
}

// Mine changes its mind at random, so that both replicas run the rollout, or neither.
func (p replica) Mine(string) bool { return p.storm.calm() || p.storm.roll(8) > 0 }

func (p replica) Status(ctx context.Context, cluster string) (status api.Status, err error) {
	err = p.call(func() (err error) {
		status, err = p.Engine.Status(ctx, cluster)
		return err
	})
	return status, err
}

func (p replica) SubmitOn(ctx context.Context, submission api.Submission, terms engine.Terms) (accepted api.Accepted, err error) {
	within := terms.Within
	terms.Within = func(ctx context.Context, tx *store.Tx, accepted api.Accepted) error {
		before := p.storm.clock.Now()
		err := within(ctx, tx, accepted)
		if err == nil && len(accepted.Operations) > 0 {
			err = p.storm.audit(ctx, tx, accepted.Plan.Clusters[0], before)
		}
		return err
	}
	err = p.call(func() (err error) {
		accepted, err = p.Engine.SubmitOn(ctx, submission, terms)
		return err
	})
	return accepted, err
}

// audit judges a start from the rows as they are about to be committed, with none of the rollout's code.
func (s *storm) audit(ctx context.Context, tx *store.Tx, plan api.ClusterPlan, before time.Time) error {
	rollout, _, err1 := tx.RolloutNamed(ctx, "storm")
	targets, err2 := tx.Targets(ctx, rollout.ID, "", 0, 0)
	held, err3 := tx.Held(ctx, plan.Name)
	record, err4 := tx.Record(ctx, plan.Name)
	if err := errors.Join(err1, err2, err3, err4); err != nil {
		return err
	}
	wave, counts, earliest := 0, map[api.RolloutState]int{}, len(targets)
	for _, target := range targets {
		if counts[target.State]++; !target.State.Ended() {
			earliest = min(earliest, target.Wave)
		}
		if target.Cluster == plan.Name {
			wave = target.Wave
		}
	}
	shut := func(at time.Time) bool { return record.Cluster.Target.Spec.Maintenance != nil && at.UTC().Hour() >= 12 }
	after := s.clock.Now()
	for rule, broken := range map[string]bool{
		"on hold":            held,
		"while paused":       rollout.Paused != "",
		"though stopped":     record.Cluster.Target.Stopped || record.Cluster.Target.Delete,
		"outside its window": shut(before) && shut(after) && after.Sub(before) < time.Hour,
		"beyond allow":       len(plan.Risks) > 0 && plan.Name != name(consented),
		"past the budget":    counts[api.RolloutFailed] > int(s.tolerated.Load()),
		"ahead of its wave":  wave != earliest,
		"beyond parallel":    counts[api.RolloutRunning] > stormParallel,
		"inside a user's":    plan.Resumes,
	} {
		s.expect(!broken, "%s started %s", plan.Name, rule)
	}
	return nil
}

// live runs a replica, and another after each crash. One is a server, and the other a command.
func (s *storm) live(ctx context.Context, serves bool) error {
	for ctx.Err() == nil {
		opened, err := engine.Open(ctx, s.options)
		if err != nil {
			continue
		}
		life, crash := context.WithCancel(ctx)
		p := replica{opened, s, crash}
		service := New(p, Options{Now: s.clock.Now})
		service.update = func(ctx context.Context, change func(*store.Tx) error) error {
			return p.call(func() error { return opened.Store().Update(ctx, change) })
		}
		var serving sync.WaitGroup
		if serves {
			serving.Go(func() { _ = opened.Serve(life) })
			_ = service.Run(life)
		} else {
			_ = service.RunOne(life, "storm")
		}
		crash()
		serving.Wait()
		_ = opened.Close()
		time.Sleep(findEvery)
	}
	return nil
}

// tend plays time and the person who runs the rollout, and reports whether that has ended.
func (s *storm) tend() bool {
	s.clock.Skip(time.Hour)
	s.hold(s.roll(stormClusters), false)
	if s.roll(8) == 0 {
		s.farm.CutZone(stormZone, false)
	}
	shown := s.show("storm")
	switch {
	case shown.WaitsFor == api.ObstacleApproval:
		_, _ = s.SteerRollout(s.ctx, "storm", api.RolloutApprove, api.Steering{})
	case shown.State == api.RolloutPaused && shown.Counts.Running == 0:
		s.must(s.amend(s.ctx, shown.ID, func(_ *store.Tx, turn *course.Turn) error {
			s.tolerated.Store(int64(max(course.Counts(&turn.Rollout).Failed, stormBudget)))
			turn.Resume()
			return nil
		}))
	}
	return shown.State.Ended()
}

func TestRolloutsKeepTheirPromisesUnderFaults(t *testing.T) {
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			s := &storm{random: rand.New(rand.NewPCG(uint64(seed), 1)), left: stormFaults}
			s.rig = newRig(t, stormClusters, func(i int, spec *api.Spec) {
				if i == consented || i == unconsented {
					single(spec)
				}
				if i%2 == 1 {
					spec.Maintenance = &api.Maintenance{Windows: []api.Window{{Start: "00:00", Duration: "12h"}}}
				}
			})
			s.tolerated.Store(stormBudget)
			change := []string{"change: {task: restart}\n", good, bad}[seed%3]
			s.start("storm", change+fmt.Sprintf(
				"waves: [{size: 1, soak: 1h}, {size: 30%%, parallel: 2, approval: true}, {size: rest, parallel: %d}]\nfailureBudget: %d\nallow: [outage:%s]",
				stormParallel, stormBudget, name(consented)))
			for _, serves := range []bool{true, false} {
				s.background(func(ctx context.Context) error { return s.live(ctx, serves) })
			}
			s.until("the rollout ends", s.tend)
			s.review(change)
		})
	}
}

func (s *storm) review(change string) {
	events, err := s.real.Events(s.ctx, api.EventQuery{})
	s.must(err)
	runs := map[string]int{}
	for _, event := range events {
		if event.Type == api.EventAccepted && strings.HasSuffix(event.Message, "rollout storm") {
			runs[event.Cluster]++
		}
	}
	counts := map[api.RolloutState]int{}
	for _, target := range s.list("storm") {
		counts[target.State]++
		s.expect(runs[target.Cluster] == target.Attempts && target.Attempts <= 1, "%s ran %d times: %+v", target.Cluster, runs[target.Cluster], target)
		sick := s.cut.Load() && strings.Contains(target.Reason, "during the soak")
		s.expect(target.State != api.RolloutFailed || change == bad || sick || target.Cluster == name(unconsented), "it failed for no fault of its own: %+v", target)
		record, err := s.store.Record(s.ctx, target.Cluster)
		if err == nil && change == good {
			changed := record.Cluster.Target.Spec.Config["size"] != ""
			s.expect(changed == (target.Attempts == 1) && (changed || target.State != api.RolloutSucceeded), "it is changed: %v, and %+v", changed, target)
		}
	}
	want := api.Tally{Succeeded: counts[api.RolloutSucceeded], Failed: counts[api.RolloutFailed], Skipped: counts[api.RolloutSkipped]}
	shown := s.show("storm")
	s.expect(shown.Counts == want && want.Total() == stormClusters && runs[name(unconsented)] == 0, "it counts %+v of %v, after %v", shown.Counts, counts, runs)
}
