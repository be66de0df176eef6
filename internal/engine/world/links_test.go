package world

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/host"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/provider"
)

// A sleeper is a provider, and the agent of its one machine, which can hang.
type sleeper struct {
	provider.Provider
	host.Host

	mu    sync.Mutex
	hangs bool
	// gives, if set, is how long a hang lasts before it fails.
	gives time.Duration
	// upload is how long it takes to send the agent, which a connection that can act needs.
	upload time.Duration
	claims []host.Claim
}

func (s *sleeper) hang(hangs bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.hangs = hangs
}

func (s *sleeper) answer(ctx context.Context) error {
	s.mu.Lock()
	hangs := s.hangs
	s.mu.Unlock()
	if hangs && s.gives > 0 {
		time.Sleep(s.gives)
		return api.Errorf(api.CodeUnavailable, "no route")
	}
	if hangs {
		<-ctx.Done()
	}
	return ctx.Err()
}

func (s *sleeper) Connect(ctx context.Context, _ model.Machine, claim host.Claim) (host.Host, error) {
	if s.claims = append(s.claims, claim); claim.Epoch != 0 {
		time.Sleep(s.upload)
	}
	return s, s.answer(ctx)
}

func (s *sleeper) State(ctx context.Context) (host.State, error) {
	return host.State{}, s.answer(ctx)
}

func (*sleeper) Close() error { return nil }

// withLinks runs a test under a clock of its own.
func withLinks(t *testing.T, test func(*testing.T, *sleeper, *links, model.Machine)) {
	synctest.Test(t, func(t *testing.T) {
		source := &sleeper{}
		l := newLinks(Shared{Providers: map[string]provider.Provider{"sleeper": source}}, host.Claim{Cluster: "c", Epoch: 7})
		defer l.close()
		test(t, source, l, model.Machine{ID: "m", Provider: api.Provider{Kind: "sleeper"}})
	})
}

func TestOnlyACallWithoutAnAnswerCostsTheConnection(t *testing.T) {
	withLinks(t, func(t *testing.T, source *sleeper, l *links, machine model.Machine) {
		declines := func(context.Context, host.Host) error {
			return api.Errorf(api.CodeUnavailable, "it has not stopped yet")
		}
		hangs := func(ctx context.Context, _ host.Host) error { <-ctx.Done(); return ctx.Err() }
		for _, call := range []func(context.Context, host.Host) error{declines, declines, hangs, declines} {
			if err := l.call(t.Context(), machine, time.Second, call); !api.HasCode(err, api.CodeUnavailable) {
				t.Fatalf("the call gave %v", err)
			}
		}
		if claims := source.claims; len(claims) != 2 || claims[1].Epoch != 7 || claims[1].Connection <= claims[0].Connection {
			t.Errorf("the connections were made under %+v", claims)
		}
	})
}

func TestAHangingMachineHoldsUpOneObservation(t *testing.T) {
	withLinks(t, func(t *testing.T, source *sleeper, l *links, machine model.Machine) {
		var waited time.Duration
		answers := func() bool {
			began := time.Now()
			_, err := l.observe(t.Context(), machine, lookLimit)
			waited += time.Since(began)
			time.Sleep(time.Second)
			return err == nil
		}
		if !answers() {
			t.Fatal("a sound machine did not answer")
		}
		source.hang(true)
		for range 100 {
			if answers() {
				t.Fatal("a hanging machine answered")
			}
		}
		if waited != lookLimit {
			t.Errorf("a hundred observations waited %s in all", waited)
		}
		source.hang(false)
		for began := time.Now(); !answers(); {
			if time.Since(began) > 2*connectLimit {
				t.Fatal("it was not seen to come back")
			}
		}
	})
}

func TestADeadStrayCostsOneShortWait(t *testing.T) {
	withLinks(t, func(t *testing.T, source *sleeper, l *links, machine model.Machine) {
		l.shared.Providers["awake"] = &sleeper{}
		view := &model.View{State: model.State{
			Machines: map[string]model.Machine{"main-2": {ID: "n", Node: model.Node{Name: "main-2"}, Created: true, Provider: api.Provider{Kind: "awake"}}},
			Strays:   map[string]model.Machine{"": machine},
		}}
		answers := func() bool {
			facts, err := (&World{links: l, glances: l}).observeMachines(t.Context(), view)
			if err != nil || !facts.Machines["main-2"].Reachable {
				t.Fatalf("got %+v and %v", facts, err)
			}
			time.Sleep(time.Second)
			return facts.Machines[""].Reachable
		}
		source.hang(true)
		began := time.Now()
		for range 100 {
			if answers() {
				t.Fatal("a dead stray answered")
			}
		}
		if waited := time.Since(began) - 100*time.Second; waited != strayLimit {
			t.Errorf("a hundred observations waited %s in all", waited)
		}
		source.hang(false)
		for began := time.Now(); !answers(); {
			if time.Since(began) > 2*connectLimit {
				t.Fatal("it was not seen to come back")
			}
		}
	})
}

func TestAStrayWithAnotherAgentIsSeenAtOnce(t *testing.T) {
	withLinks(t, func(t *testing.T, source *sleeper, l *links, machine model.Machine) {
		source.upload = 5 * time.Second // More than a stray ever gets.
		w := &World{links: l, glances: newLinks(l.shared, host.Claim{Cluster: "c"})}
		defer w.glances.close()
		machine.Created = true
		held := map[string]model.Machine{"": machine}
		// Once it is recalled, it is fenced as any machine is.
		for i, state := range []model.State{{Strays: held}, {Machines: held}} {
			facts, err := w.observeMachines(t.Context(), &model.View{State: state})
			if err != nil || !facts.Machines[""].Reachable {
				t.Fatalf("got %+v and %v", facts, err)
			}
			if epoch := source.claims[i].Epoch; epoch != []int64{0, 7}[i] {
				t.Errorf("connection %d has the epoch %d", i, epoch)
			}
		}
	})
}

func TestNodesWithManyStepsRunTogether(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var steps []model.Step
		for i := range 300 {
			steps = append(steps, model.Step{Node: strconv.Itoa(i / 10)})
		}
		began := time.Now()
		errs := byNode(steps, func(i int, _ model.Step) error {
			time.Sleep(time.Second)
			return errors.New(strconv.Itoa(i))
		})
		if taken := time.Since(began); taken != time.Second || errs[123].Error() != "123" {
			t.Errorf("it took %s, and step 123 gave %v", taken, errs[123])
		}
	})
}

func TestAMachineThatIsSlowToFailHoldsUpOneObservation(t *testing.T) {
	withLinks(t, func(t *testing.T, source *sleeper, l *links, machine model.Machine) {
		source.hangs, source.gives = true, 3*time.Second
		began := time.Now()
		for range 100 {
			if _, err := l.observe(t.Context(), machine, lookLimit); err == nil || err.Error() != "no route" {
				t.Fatalf("the observation gave %v", err)
			}
			time.Sleep(time.Second)
		}
		if waited := time.Since(began) - 100*time.Second; waited != source.gives {
			t.Errorf("a hundred observations waited %s in all", waited)
		}
	})
}

func TestASilentHostIsNamed(t *testing.T) {
	withLinks(t, func(t *testing.T, source *sleeper, l *links, machine model.Machine) {
		source.hang(true)
		machine.Node.Host = "192.0.2.12"
		if _, err := l.observe(t.Context(), machine, time.Second); err == nil || err.Error() != "host 192.0.2.12 does not answer" {
			t.Errorf("the observation gave %v", err)
		}
	})
}
