package world

import (
	"context"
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

	mu     sync.Mutex
	hangs  bool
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
	if hangs {
		<-ctx.Done()
	}
	return ctx.Err()
}

func (s *sleeper) Connect(ctx context.Context, _ model.Machine, claim host.Claim) (host.Host, error) {
	s.claims = append(s.claims, claim)
	return s, s.answer(ctx)
}

func (s *sleeper) Members(ctx context.Context) (map[string]model.Process, error) {
	return nil, s.answer(ctx)
}

func (*sleeper) Close() error { return nil }

// withLinks runs a test under a clock of its own.
func withLinks(t *testing.T, test func(*testing.T, *sleeper, *links, model.Machine)) {
	synctest.Test(t, func(t *testing.T) {
		source := &sleeper{}
		l := newLinks(map[string]provider.Provider{"sleeper": source}, host.Claim{Cluster: "c", Epoch: 7})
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
			_, err := l.observe(t.Context(), machine)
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
