package monitor

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/sim/farm"
	"github.com/drover/drover/internal/store"
	"github.com/drover/drover/internal/testenv"
)

const (
	day = 24 * time.Hour
	// Certificates are due after 60 days, and urgent after 75.
	certificateLifetime = 90 * day
)

// A rig is a real engine on simulated machines, with a monitor that looks only when told to.
type rig struct {
	*testing.T
	ctx     context.Context
	farm    *farm.Farm
	options engine.Options
	engine  *engine.Engine
	monitor *Monitor
	// clock is the engine's and the monitor's.
	clock *testenv.Clock
	// providers go into each manifest.
	providers map[string]api.Provider
}

func newRig(t *testing.T, options Options) *rig {
	t.Parallel()
	r := &rig{T: t, ctx: t.Context(), farm: farm.New(), clock: new(testenv.Clock)}
	r.options = engine.Options{
		Home: t.TempDir(), Database: testenv.Database(t), Cache: t.TempDir(), Now: r.clock.Now, CertificateLifetime: certificateLifetime,
		Drivers: r.farm.Drivers(), Providers: r.farm.Providers(),
	}
	r.options.Providers[api.SSHProvider] = r.farm
	r.start(options)
	return r
}

func (r *rig) start(options Options) {
	var err error
	r.engine, err = engine.Open(r.ctx, r.options)
	r.must(err)
	e := r.engine
	r.Cleanup(func() { r.must(e.Close()) })
	r.restartMonitor(options)
}

// restartMonitor forgets all that the monitor had in memory.
func (r *rig) restartMonitor(options Options) {
	options.Now = r.clock.Now
	r.monitor = New(r.engine, options)
	r.Cleanup(r.monitor.close)
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func equal[T comparable](r *rig, what string, got, want T) {
	r.Helper()
	if got != want {
		r.Fatalf("%s: got %v, want %v\n%s", what, got, want, r.story(""))
	}
}

// pass moves the clock on, and makes the checks that are due.
func (r *rig) pass(span time.Duration) {
	r.monitor.list(r.ctx)
	r.clock.Skip(span)
	r.monitor.dispatch(r.ctx)
	r.monitor.checks.Wait()
}

func (r *rig) eventually(what string, met func() bool) {
	r.Helper()
	for deadline := time.Now().Add(time.Minute); !met(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.Fatalf("it never came true that %s\n%s", what, r.story(""))
		}
	}
}

func repairing(nodes int, repair mode, after api.Duration) api.Spec {
	spec := farm.Spec(nodes)
	spec.Repair = &api.Repair{Mode: string(repair), After: after}
	return spec
}

// submit applies a manifest of one cluster, without waiting.
func (r *rig) submit(name string, spec api.Spec) {
	r.Helper()
	file := &api.Manifest{APIVersion: api.Version, Name: name, Providers: r.providers, Clusters: map[string]api.Spec{name: spec}}
	_, err := r.engine.Submit(r.ctx, api.Submission{Request: api.Request{Manifest: file}})
	r.must(err)
}

// create makes clusters, and lets the monitor see them well.
func (r *rig) create(spec api.Spec, names ...string) {
	r.Helper()
	for _, name := range names {
		r.submit(name, spec)
	}
	for _, name := range names {
		r.succeeds(name)
	}
	r.pass(time.Minute)
}

func numbered(count int) (names []string) {
	for i := range count {
		names = append(names, fmt.Sprint("c", i))
	}
	return names
}

func (r *rig) command(command api.Command) {
	r.Helper()
	_, err := r.engine.Submit(r.ctx, api.Submission{Request: api.Request{Commands: []api.Command{command}}})
	r.must(err)
}

func (r *rig) operations(cluster string) []model.Operation {
	r.Helper()
	operations, err := r.engine.Store().Operations(r.ctx, cluster, 0)
	r.must(err)
	return operations
}

// await returns the cluster's last operation once that is in a state.
func (r *rig) await(cluster string, state api.OperationState) (operation model.Operation) {
	r.Helper()
	r.eventually("the last operation of "+cluster+" is "+string(state), func() bool {
		operation = r.operations(cluster)[0]
		return operation.State == state
	})
	return operation
}

func (r *rig) awaitWaitFor(node string) (operation model.Operation) {
	r.Helper()
	r.eventually("it waits for "+node, func() bool {
		operation = r.operations("c")[0]
		return waitsFor(&operation, node)
	})
	return operation
}

func (r *rig) succeeds(cluster string) model.Operation {
	r.Helper()
	return r.await(cluster, api.OperationSucceeded)
}

// did waits for the last operation, which must have the cause.
func (r *rig) did(cluster, cause string) model.Operation {
	r.Helper()
	equal(r, "the last operation", r.operations(cluster)[0].Cause, cause)
	return r.succeeds(cluster)
}

// breakAndWait lets the monitor see a fault, and then lets repair.after go by.
func (r *rig) breakAndWait() {
	r.pass(time.Minute)
	r.pass(defaultAfter)
}

// refuses checks that nothing is begun, and that status, why and the events all give the reason.
func (r *rig) refuses(cluster, reason string) {
	r.Helper()
	before := r.operations(cluster)[0]
	r.breakAndWait()
	after := r.operations(cluster)[0]
	equal(r, "the last operation", after.ID+" "+after.Cause, before.ID+" "+before.Cause)
	why, err := r.engine.Why(r.ctx, cluster)
	r.must(err)
	repair := r.status(cluster).Repair
	if repair == nil || !strings.Contains(repair.Message, reason) || !slices.ContainsFunc(why.Waits, func(wait api.Wait) bool { return wait.Reason == repair.Message }) {
		r.Fatalf("status says %+v and why %+v, want %q\n%s", repair, why.Waits, reason, r.story(cluster))
	}
	r.told(cluster, repair.Message, 1)
}

func (r *rig) status(cluster string) api.Status {
	r.Helper()
	status, err := r.engine.Status(r.ctx, cluster)
	r.must(err)
	return status
}

func (r *rig) nodes() string {
	var nodes []string
	for _, node := range r.status("c").Nodes {
		nodes = append(nodes, node.Name+"@"+node.Zone)
	}
	return strings.Join(nodes, " ")
}

func (r *rig) stored(cluster string) store.Condition {
	r.Helper()
	record, err := r.engine.Store().Record(r.ctx, cluster)
	r.must(err)
	condition, err := r.engine.Store().Condition(r.ctx, record.Cluster.ID)
	r.must(err)
	return condition
}

func (r *rig) story(cluster string) string {
	events, err := r.engine.Store().Events(r.ctx, api.EventQuery{Cluster: cluster})
	r.must(err)
	return farm.Story(events)
}

func (r *rig) told(cluster, text string, times int) {
	r.Helper()
	equal(r, "the events that say "+text, strings.Count(r.story(cluster), text), times)
}
