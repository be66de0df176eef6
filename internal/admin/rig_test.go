package admin_test

import (
	"bytes"
	"context"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/admin"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/sim/farm"
	"github.com/drover/drover/internal/testenv"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func refused(t *testing.T, err error, code api.Code, words ...string) {
	t.Helper()
	if !api.HasCode(err, code) {
		t.Fatalf("got %v, want an error with the code %s", err, code)
	}
	says(t, err.Error(), words...)
}

func says(t *testing.T, text string, words ...string) {
	t.Helper()
	for _, word := range words {
		if !strings.Contains(text, word) {
			t.Errorf("%q is missing from: %s", word, text)
		}
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// A rig is the real engine and database, on simulated machines.
type rig struct {
	*engine.Engine
	t    *testing.T
	ctx  context.Context
	home admin.Home
	farm *farm.Farm
	// specs holds what was last applied, each in a manifest of its own.
	specs map[string]api.Spec
}

func newRig(t *testing.T) *rig { return newRigOn(t, testenv.Database(t)) }

func newRigOn(t *testing.T, database string) *rig {
	t.Parallel()
	r := &rig{t: t, ctx: t.Context(), home: admin.Home{Folder: t.TempDir(), Database: database}, farm: farm.New(), specs: map[string]api.Spec{}}
	r.open()
	t.Cleanup(r.close)
	return r
}

func (r *rig) options() engine.Options {
	return engine.Options{Home: r.home.Folder, Database: r.home.Database, Cache: r.t.TempDir(), Drivers: r.farm.Drivers(), Providers: r.farm.Providers()}
}

func (r *rig) open() {
	r.t.Helper()
	var err error
	r.Engine, err = engine.Open(r.ctx, r.options())
	must(r.t, err)
}

func (r *rig) close() {
	if r.Engine != nil {
		must(r.t, r.Close())
		r.Engine = nil
	}
}

func (r *rig) keyFile() string { return filepath.Join(r.home.Folder, "secrets.key") }

func (r *rig) read(path string) []byte {
	r.t.Helper()
	data, err := os.ReadFile(path)
	must(r.t, err)
	return data
}

func (r *rig) manifest(name string) api.Request {
	return api.Request{Manifest: &api.Manifest{APIVersion: api.Version, Name: name, Clusters: map[string]api.Spec{name: r.specs[name]}}}
}

// apply makes a cluster with certificates, or changes it.
func (r *rig) apply(name string, edits ...func(*api.Spec)) {
	r.t.Helper()
	r.edit(name, edits...)
	r.finish(r.begin(r.manifest(name)))
}

func (r *rig) edit(name string, edits ...func(*api.Spec)) {
	spec, exists := r.specs[name]
	if !exists {
		spec = farm.Spec(3)
		spec.Config = map[string]string{farm.TLS: "on"}
	}
	for _, edit := range edits {
		edit(&spec)
	}
	r.specs[name] = spec
}

func nodes(count int) func(*api.Spec) {
	return func(spec *api.Spec) { spec.Pools = farm.Spec(count).Pools }
}

func upgraded(spec *api.Spec) { spec.Version = "1.1.0" }

func (r *rig) submit(request api.Request) (api.Accepted, error) {
	return r.Submit(r.ctx, api.Submission{Request: request, Allow: []string{"data-loss", "outage"}})
}

func (r *rig) begin(request api.Request) string {
	r.t.Helper()
	accepted, err := r.submit(request)
	must(r.t, err)
	if len(accepted.Operations) != 1 {
		r.t.Fatalf("the request began %+v", accepted)
	}
	return accepted.Operations[0].ID
}

func (r *rig) operation(id string) api.Operation {
	r.t.Helper()
	operation, err := r.Operation(r.ctx, id)
	must(r.t, err)
	return operation
}

func (r *rig) finish(id string) {
	r.t.Helper()
	eventually(r.t, "the operation ends", func() bool { return r.operation(id).State.Ended() })
	if operation := r.operation(id); operation.State != api.OperationSucceeded {
		r.t.Fatalf("%s %s: %v", operation.Cause, operation.State, operation.Error)
	}
}

func commanding(command api.Command) api.Request {
	return api.Request{Commands: []api.Command{command}}
}

func (r *rig) do(command api.Command) {
	r.t.Helper()
	r.finish(r.begin(commanding(command)))
}

func (r *rig) status(name string) api.Status {
	r.t.Helper()
	status, err := r.Status(r.ctx, name)
	must(r.t, err)
	return status
}

func (r *rig) nodes(name string) []string {
	var names []string
	for _, node := range r.status(name).Nodes {
		names = append(names, node.Name)
	}
	return slices.Sorted(slices.Values(names))
}

// settled checks that a cluster is healthy, and just as it was last applied.
func (r *rig) settled(name string) {
	r.t.Helper()
	plan, err := r.Plan(r.ctx, r.manifest(name))
	must(r.t, err)
	if got := plan.Clusters[0]; got.Action != api.PlanNone || got.Resumes {
		r.t.Errorf("the next plan is %+v", got)
	}
	if status := r.status(name); status.Health != api.Healthy || status.State != api.Ready {
		r.t.Errorf("%s is %s and %s: %v", name, status.State, status.Health, status.Warnings)
	}
}

func (r *rig) backUp() []byte {
	r.t.Helper()
	from, err := r.BackUpDatabase(r.ctx)
	must(r.t, err)
	defer from.Close()
	data, err := io.ReadAll(from)
	must(r.t, err)
	return data
}

func agree(api.Snapshot) error { return nil }

func (r *rig) tryRestore(data, key []byte) error {
	_, _, err := r.home.Restore(r.ctx, bytes.NewReader(data), key, false, agree)
	return err
}

func (r *rig) restore(data []byte) {
	r.t.Helper()
	r.close()
	must(r.t, r.tryRestore(data, nil))
	r.open()
}

// takeOver checks that a dry run says the same, and that neither starts or removes anything.
func (r *rig) takeOver(want map[string]api.TakeoverResult, accept ...string) api.Takeover {
	r.t.Helper()
	before := r.farm.Counts()
	var report api.Takeover
	for _, dry := range []bool{true, false} {
		awaited, err := r.Store().AwaitsTakeover(r.ctx)
		must(r.t, err)
		report, err = r.TakeOver(r.ctx, api.TakeoverRequest{DryRun: dry, Accept: accept})
		must(r.t, err)
		wrong := func(cluster api.ClusterTakeover) bool { return cluster.Result != want[cluster.Name] }
		if len(report.Clusters) != len(want) || slices.ContainsFunc(report.Clusters, wrong) {
			r.t.Fatalf("the takeover (dry: %v) gives %+v, want %v", dry, report, want)
		}
		if awaits, err := r.Store().AwaitsTakeover(r.ctx); err != nil || awaits != (awaited && dry) {
			r.t.Fatalf("after the takeover (dry: %v), awaiting is %v: %v", dry, awaits, err)
		}
	}
	if after := r.farm.Counts(); after.Starts != before.Starts || after.Machines != before.Machines {
		r.t.Errorf("the takeover changed the machines from %+v to %+v", before, after)
	}
	return report
}

type results = map[string]api.TakeoverResult

func (r *rig) frozen(name string) {
	r.t.Helper()
	_, err := r.submit(commanding(api.Command{Cluster: name, Verb: api.VerbRestart}))
	refused(r.t, err, api.CodeBusy, "drover admin takeover")
	says(r.t, strings.Join(r.status(name).Warnings, "\n"), "drover admin takeover")
}
