package fleet

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/manifest"
	"github.com/drover/drover/internal/sim/farm"
	"github.com/drover/drover/internal/store"
	"github.com/drover/drover/internal/testenv"
)

// A rig is the real engine and store on simulated machines, with clusters c-00000 and so on.
type rig struct {
	*testing.T
	*Service
	ctx     context.Context
	options engine.Options
	real    *engine.Engine
	farm    *farm.Farm
	clock   testenv.Clock
	file    *api.Manifest
}

func name(i int) string { return fmt.Sprintf("c-%05d", i) }

// newRig makes the clusters. No rollout advances until serve.
func newRig(t *testing.T, clusters int, adjust ...func(int, *api.Spec)) *rig {
	t.Helper()
	t.Parallel()
	r := &rig{T: t, ctx: t.Context(), farm: farm.New(), file: farm.Manifest("c", clusters)}
	r.options = engine.Options{Home: t.TempDir(), Database: testenv.Database(t), Cache: t.TempDir(), Drivers: r.farm.Drivers(), Providers: r.farm.Providers()}
	r.options.Providers[api.SandboxProvider] = r.farm
	r.open()
	for i := range clusters {
		spec := r.file.Clusters[name(i)]
		for _, change := range adjust {
			change(i, &spec)
		}
		r.file.Clusters[name(i)] = spec
	}
	r.apply(r.ctx, r.file)
	return r
}

func (r *rig) open() {
	opened, err := engine.Open(r.ctx, r.options)
	r.must(err)
	r.Cleanup(func() { _ = opened.Close() })
	r.real, r.Service = opened, New(opened, Options{Now: r.clock.Now})
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

// background runs work until the test ends, or the returned function is called.
func (r *rig) background(work func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(r.ctx)
	var running sync.WaitGroup
	running.Go(func() { _ = work(ctx) })
	stop = func() { cancel(); running.Wait() }
	r.Cleanup(stop)
	return stop
}

func (r *rig) serve() (stop func()) { return r.background(r.Service.Run) }

func (r *rig) until(what string, holds func() bool) {
	r.Helper()
	for deadline := time.Now().Add(3 * time.Minute); !holds(); time.Sleep(40 * time.Millisecond) {
		if time.Now().After(deadline) {
			rollouts, _ := r.Rollouts(r.ctx)
			for _, rollout := range rollouts {
				r.Logf("%+v\n%+v", rollout, r.list(rollout.Name))
			}
			r.Fatal("never: " + what)
		}
	}
}

func (r *rig) finish(ctx context.Context, accepted api.Accepted) {
	r.Helper()
	for _, operation := range accepted.Operations {
		r.until(operation.Cause+" of "+operation.Cluster+" ends", func() bool {
			now, err := r.real.Operation(ctx, operation.ID)
			return err == nil && now.State.Ended()
		})
	}
}

func (r *rig) apply(ctx context.Context, file *api.Manifest) api.Plan {
	r.Helper()
	accepted, err := r.real.Submit(ctx, api.Submission{Request: api.Request{Manifest: file}, Allow: []string{"data-loss"}})
	r.must(err)
	r.finish(ctx, accepted)
	return accepted.Plan
}

func (r *rig) submit(command api.Command) (api.Accepted, error) {
	return r.real.Submit(r.ctx, api.Submission{Request: api.Request{Commands: []api.Command{command}}})
}

func (r *rig) do(cluster int, verb api.Verb, patch string) {
	r.Helper()
	accepted, err := r.submit(api.Command{Verb: verb, Cluster: name(cluster), Patch: patch})
	r.must(err)
	r.finish(r.ctx, accepted)
}

func (r *rig) hold(cluster int, held bool) {
	r.must(r.real.Store().Update(r.ctx, func(tx *store.Tx) error {
		record, err := tx.Record(r.ctx, name(cluster))
		switch {
		case err != nil:
			return nil
		case held:
			return tx.SetHold(r.ctx, record.Cluster.ID, &api.Hold{})
		}
		return tx.SetHold(r.ctx, record.Cluster.ID, nil)
	}))
}

func (r *rig) spec(cluster int) api.Spec {
	r.Helper()
	record, err := r.real.Store().Record(r.ctx, name(cluster))
	r.must(err)
	return record.Cluster.Target.Spec
}

// load reads the rest of a rollout's file. It selects every cluster unless it says otherwise.
func (r *rig) load(rollout, text string) api.RolloutSpec {
	r.Helper()
	if !strings.Contains(text, "select:") {
		text += "\nselect: {include: [{}]}"
	}
	path := filepath.Join(r.TempDir(), "rollout.yaml")
	r.must(os.WriteFile(path, []byte("apiVersion: drover/v1\nrollout: "+rollout+"\n"+text), 0o600))
	spec, _, err := manifest.LoadRollout(path, nil, r.real.ManifestOptions(), func(string) (string, bool) { return marker, true })
	r.must(err)
	return spec
}

// marker is the value of every secret.
const marker = "marker-8f3a1c"

func (r *rig) start(rollout, text string) api.Rollout {
	r.Helper()
	started, err := r.StartRollout(r.ctx, r.load(rollout, text))
	r.must(err)
	return started
}

func (r *rig) steer(rollout string, verb api.RolloutVerb, options api.Steering) api.Rollout {
	r.Helper()
	steered, err := r.SteerRollout(r.ctx, rollout, verb, options)
	r.must(err)
	return steered
}

func (r *rig) show(rollout string) api.Rollout {
	r.Helper()
	shown, err := r.Rollout(r.ctx, rollout)
	r.must(err)
	return shown
}

func (r *rig) list(rollout string) []api.RolloutTarget {
	r.Helper()
	targets, err := r.RolloutTargets(r.ctx, rollout, api.TargetQuery{})
	r.must(err)
	return targets
}

func (r *rig) target(rollout string, cluster int) api.RolloutTarget {
	r.Helper()
	targets, err := r.RolloutTargets(r.ctx, rollout, api.TargetQuery{Cluster: name(cluster)})
	r.must(err)
	return targets[0]
}

// await waits until a rollout stands so, with its targets in these states in the order of their names.
func (r *rig) await(rollout string, state api.RolloutState, waitsFor api.Obstacle, targets string) api.Rollout {
	r.Helper()
	var shown api.Rollout
	r.until(fmt.Sprintf("%s is %s %s with %s", rollout, state, waitsFor, targets), func() bool {
		shown = r.show(rollout)
		all := r.list(rollout)
		slices.SortFunc(all, func(a, b api.RolloutTarget) int { return strings.Compare(a.Cluster, b.Cluster) })
		var states []string
		for _, target := range all {
			states = append(states, string(target.State))
		}
		return shown.State == state && shown.WaitsFor == waitsFor && strings.Join(states, " ") == targets
	})
	return r.show(rollout)
}

// runs returns a rollout's operations on a cluster.
func (r *rig) runs(rollout string, cluster int) []api.Operation {
	r.Helper()
	operations, err := r.real.Operations(r.ctx, name(cluster))
	r.must(err)
	return slices.DeleteFunc(operations, func(o api.Operation) bool { return o.Cause != "rollout "+rollout })
}

func (r *rig) refused(err error, code api.Code, words string) {
	r.Helper()
	if !api.HasCode(err, code) || !strings.Contains(err.Error(), words) {
		r.Errorf("got %v, want %s with %q", err, code, words)
	}
}

func (r *rig) expect(holds bool, format string, args ...any) {
	r.Helper()
	if !holds {
		r.Errorf(format, args...)
	}
}

func single(spec *api.Spec) {
	pool := spec.Pools["main"]
	pool.Count = 1
	spec.Pools = map[string]api.Pool{"main": pool}
}
