package fleet

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/engine"
)

// greedy is a replica that takes every rollout for its own.
type greedy struct{ *engine.Engine }

func (greedy) Mine(string) bool { return true }

// replica starts a server on the rig's database.
func (r *rig) replica(as func(*engine.Engine) Engine) (server *engine.Engine, stop func()) {
	opened, err := engine.Open(r.ctx, r.options)
	r.must(err)
	return opened, r.background(func(ctx context.Context) error {
		served := make(chan error)
		go func() { served <- opened.Serve(ctx) }()
		return errors.Join(New(as(opened), Options{Now: r.clock.Now}).Run(ctx), <-served, opened.Close())
	})
}

func (r *rig) awaitEachOnce(rollout string, clusters int) {
	r.Helper()
	r.await(rollout, api.RolloutSucceeded, "", strings.TrimSpace(strings.Repeat("succeeded ", clusters)))
	for i := range clusters {
		_, starts := r.farm.Process(name(i), "main-1")
		r.expect(len(r.runs(rollout, i)) == 1 && starts == 2, "%s started %d times in %+v", name(i), starts, r.runs(rollout, i))
	}
}

func TestThreeReplicasThatAllRunARolloutKeepToItsPace(t *testing.T) {
	const clusters, parallel = 8, 2
	r := newRig(t, clusters)
	for range 3 {
		r.replica(func(e *engine.Engine) Engine { return greedy{e} })
	}
	r.start("up", "change: {task: restart}\nwaves: [{size: 1}, {size: rest, parallel: 2}]")
	r.awaitEachOnce("up", clusters)
	targets := r.list("up")
	for _, target := range targets {
		beside := slices.DeleteFunc(slices.Clone(targets), func(other api.RolloutTarget) bool {
			return other.Started.After(target.Started) || !other.Finished.After(target.Started)
		})
		r.expect(len(beside) <= parallel, "%s started beside %+v", target.Cluster, beside)
	}
}

func TestARolloutOutlivesTheReplicasThatRanIt(t *testing.T) {
	const clusters = 4
	r := newRig(t, clusters)
	living := map[*engine.Engine]func(){}
	for range 3 {
		server, stop := r.replica(func(e *engine.Engine) Engine { return e })
		living[server] = stop
	}
	r.farm.Cut(name(1), "main-2", true)
	r.farm.Cut(name(2), "main-2", true)
	id := r.start("up", "change: {task: restart}").ID
	for i, states := range []string{"succeeded running pending pending", "succeeded succeeded running pending"} {
		r.await("up", api.RolloutRunning, "", states)
		r.until("the replica that has the rollout leaves", func() bool {
			for server, stop := range living {
				if server.Replicas() == len(living) && server.Mine(id) {
					stop()
					delete(living, server)
					return true
				}
			}
			return false
		})
		r.farm.Cut(name(i+1), "main-2", false)
	}
	r.awaitEachOnce("up", clusters)
}
