package autoscale

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/driver"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/sim/farm"
	"github.com/drover/drover/internal/store"
	"github.com/drover/drover/internal/testenv"
)

// A gauged driver is the farm's, with a load that the test sets.
type gauged struct {
	driver.Driver
	mu           sync.Mutex
	load         driver.Load
	peeks, reads int
	// lastCopy names a node that holds data which no other has.
	lastCopy string
	// stuck gives members a drain that never ends.
	stuck atomic.Bool
	// stall holds up every step while it is locked.
	stall sync.RWMutex
}

type gaugedSession struct {
	driver.Session
	*gauged
}

func (g *gauged) Open(network driver.Network) driver.Session {
	return gaugedSession{g.Driver.Open(network), g}
}

func (g *gauged) set(change func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	change()
}

func (g *gauged) Goal(view *model.View, pass model.Pass) (model.Goal, error) {
	goal, err := g.Driver.Goal(view, pass)
	goal.Roles[0].DrainToRemove = g.stuck.Load()
	return goal, err
}

func (s gaugedSession) Do(ctx context.Context, view *model.View, step model.Step) error {
	s.stall.RLock()
	defer s.stall.RUnlock()
	if step.Action == model.Drain {
		return model.NotYetf("a pod has yet to end")
	}
	return s.Session.Do(ctx, view, step)
}

func (s gaugedSession) Observe(ctx context.Context, view *model.View) error {
	err := s.Session.Observe(ctx, view)
	s.set(func() {
		if id := model.NewMemberID(s.lastCopy, farm.Kind); s.lastCopy != "" {
			facts := view.Facts.Members[id]
			facts.LastCopy = "the ledger"
			view.Facts.Members[id] = facts
		}
	})
	return err
}

func (g *gauged) Waiting(context.Context, *model.View) (digest string, _ error) {
	g.set(func() {
		if g.peeks++; g.load.Shortages != nil || g.load.Unhelped != "" {
			digest = model.Digest(g.load)
		}
	})
	return digest, nil
}

func (g *gauged) Load(context.Context, *model.View, driver.LoadHints) (load driver.Load, _ error) {
	g.set(func() { g.reads, load = g.reads+1, g.load })
	return load, nil
}

// A rig is a real engine on simulated machines, with one cluster c and an autoscaler that looks
// only when told to.
type rig struct {
	*testing.T
	ctx    context.Context
	farm   *farm.Farm
	cloud  *farm.Cloud
	gauge  *gauged
	engine *engine.Engine
	scaler *Autoscaler
	clock  testenv.Clock
	// spec and providers are the manifest's.
	spec      api.Spec
	providers map[string]api.Provider
}

// newRig has yet to apply its spec, whose pool main leaves its count to the bounds.
func newRig(t *testing.T, most int) *rig {
	t.Parallel()
	r := &rig{T: t, ctx: t.Context(), farm: farm.New(), spec: farm.Spec(0)}
	r.gauge = &gauged{Driver: r.farm.Drivers()[farm.Kind]}
	providers := r.farm.Providers()
	r.cloud = farm.NewCloud(r.farm)
	providers[api.HetznerProvider] = r.cloud
	var err error
	r.engine, err = engine.Open(r.ctx, engine.Options{
		Home: t.TempDir(), Database: testenv.Database(t), Cache: t.TempDir(), Now: r.clock.Now,
		Drivers: map[string]driver.Driver{farm.Kind: r.gauge}, Providers: providers,
	})
	r.must(err)
	r.Cleanup(func() { r.must(r.engine.Close()) })
	r.restart()
	r.edit(func(pool *api.Pool) { pool.Autoscale = &api.Autoscale{Min: 3, Max: most} })
	return r
}

func started(t *testing.T, most int) *rig {
	r := newRig(t, most)
	r.apply(api.Request{})
	return r
}

// restart forgets all that the autoscaler had in memory.
func (r *rig) restart() {
	r.scaler = New(r.engine, Options{Now: r.clock.Now})
	r.Cleanup(r.scaler.close)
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
		r.Fatalf("%s: got %v, want %v\n%s", what, got, want, r.story())
	}
}

func (r *rig) edit(change func(*api.Pool)) {
	r.spec = model.Clone(r.spec)
	pool := r.spec.Pools["main"]
	change(&pool)
	r.spec.Pools["main"] = pool
}

func (r *rig) request() api.Request {
	return api.Request{Manifest: &api.Manifest{APIVersion: api.Version, Name: "m", Providers: r.providers, Clusters: map[string]api.Spec{"c": model.Clone(r.spec)}}}
}

// apply takes only the flags of a request.
func (r *rig) apply(flags api.Request) api.ClusterPlan {
	r.Helper()
	flags.Manifest = r.request().Manifest
	accepted, err := r.engine.Submit(r.ctx, api.Submission{Request: flags})
	r.must(err)
	r.rest()
	return accepted.Plan.Clusters[0]
}

func (r *rig) try(command api.Command) error {
	command.Cluster = "c"
	_, err := r.engine.Submit(r.ctx, api.Submission{Request: api.Request{Commands: []api.Command{command}}})
	return err
}

func (r *rig) record() model.Record {
	r.Helper()
	record, err := r.engine.Store().Record(r.ctx, "c")
	r.must(err)
	return record
}

func (r *rig) eventually(what string, met func() bool) {
	r.Helper()
	for deadline := time.Now().Add(time.Minute); !met(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.Fatalf("it never came true that %s\n%s", what, r.story())
		}
	}
}

func (r *rig) rest() {
	r.Helper()
	r.eventually("the operation has ended", func() bool { return r.record().Operation == nil })
}

func (r *rig) update(change func(*store.Tx) error) {
	r.Helper()
	r.must(r.engine.Store().Update(r.ctx, change))
}

// look moves the clock on, and looks once.
func (r *rig) look(span time.Duration) {
	r.clock.Skip(span)
	r.scaler.round(r.ctx)
	r.scaler.looks.Wait()
	for _, w := range r.scaler.watches {
		equal(r, "the look's failure", w.complaint, "")
	}
}

// pass is look, and waits for what that began.
func (r *rig) pass(span time.Duration) {
	r.Helper()
	r.look(span)
	r.rest()
}

func alert(name, action, status string, start time.Time) api.Alert {
	return api.Alert{
		Status: status, StartsAt: start, Labels: map[string]string{"alertname": name, "cluster": "c"}, Annotations: map[string]string{"action": action},
	}
}

func (r *rig) send(alerts ...api.Alert) api.AlertOutcome {
	r.Helper()
	receipts, err := r.scaler.SendAlerts(r.ctx, "", api.AlertGroup{Alerts: alerts})
	r.must(err)
	return receipts.Alerts[0].Outcome
}

// fire starts an alert now.
func (r *rig) fire(name, action string) api.Alert {
	r.Helper()
	started := alert(name, action, firing, r.clock.Now())
	r.send(started)
	return started
}

func (r *rig) resolve(ended api.Alert) {
	r.Helper()
	ended.Status = resolved
	equal(r, "the outcome", r.send(ended), api.AlertResolved)
}

func (r *rig) has(nodes int) {
	r.Helper()
	equal(r, "nodes", len(r.record().Cluster.Target.Nodes), nodes)
}

func (r *rig) scaling() api.PoolScaling {
	r.Helper()
	status, err := r.engine.Status(r.ctx, "c")
	r.must(err)
	equal(r, "pools that autoscale", len(status.Autoscale), 1)
	return status.Autoscale[0]
}

func (r *rig) story() string {
	events, err := r.engine.Store().Events(r.ctx, api.EventQuery{Cluster: "c"})
	r.must(err)
	return farm.Story(events)
}

func (r *rig) toldOnce(text string) {
	r.Helper()
	equal(r, "the events that say "+text, strings.Count(r.story(), text), 1)
}

// refuses checks that several looks begin nothing, and that the status and one event give the reason.
func (r *rig) refuses(reason string) {
	r.Helper()
	before := r.record().Cluster.Target.Serial
	r.look(0)
	r.look(slowestWeighing)
	for _, w := range r.scaler.watches {
		w.fingerprint = ""
	}
	r.look(0)
	equal(r, "the target", r.record().Cluster.Target.Serial, before)
	r.toldOnce(reason)
	if refused := fmt.Sprint(r.scaling().Refused); !strings.Contains(refused, reason) {
		r.Fatalf("the status says %s, want %q", refused, reason)
	}
}
