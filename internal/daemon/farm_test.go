package daemon_test

import (
	"testing"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/daemon"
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

func start(t *testing.T, options daemon.Options) (*daemon.Daemon, *farm.Farm) {
	t.Helper()
	machines := farm.New()
	options.Engine = engine.Options{Home: t.TempDir(), Database: testenv.Database(t), Cache: t.TempDir(), Drivers: machines.Drivers(), Providers: machines.Providers()}
	d, err := daemon.Start(t.Context(), options)
	must(t, err)
	t.Cleanup(func() { must(t, d.Close()) })
	return d, machines
}

// finish carries out a request for one cluster, and returns its operation once that is over.
func finish(t *testing.T, service api.Service, request api.Request) api.Operation {
	t.Helper()
	accepted, err := service.Submit(t.Context(), api.Submission{Request: request, Allow: []string{"data-loss"}})
	must(t, err)
	id := accepted.Operations[0].ID
	for after := int64(0); ; {
		events, err := service.Events(t.Context(), api.EventQuery{Operations: []string{id}, After: after, Wait: time.Minute})
		must(t, err)
		for _, event := range events {
			if after = event.ID; event.Type == api.EventEnded {
				operation, err := service.Operation(t.Context(), id)
				must(t, err)
				return operation
			}
		}
	}
}

func TestASimulatedClusterGoesThroughItsLife(t *testing.T) {
	d, machines := start(t, daemon.Options{})
	file := farm.Manifest("c", 1)
	const name = "c-00000"
	expect := func(want api.OperationState, nodes int, request api.Request) {
		t.Helper()
		if got := finish(t, d.Engine, request); got.State != want || machines.Counts().Machines != nodes {
			t.Fatalf("%s left %d machines and %+v, want %d and %s", got.Cause, machines.Counts().Machines, got, nodes, want)
		}
	}
	command := func(c api.Command) api.Request {
		c.Cluster = name
		return api.Request{Commands: []api.Command{c}}
	}
	expect(api.OperationSucceeded, 3, api.Request{Manifest: file})
	expect(api.OperationSucceeded, 5, command(api.Command{Verb: api.VerbScale, Pool: "main", Count: 5}))
	machines.Destroy(name, "main-1")
	expect(api.OperationSucceeded, 5, command(api.Command{Verb: api.VerbReplace, Node: "main-1"}))
	spec := file.Clusters[name]
	spec.Config = map[string]string{farm.Broken: "yes"}
	file.Clusters[name] = spec
	expect(api.OperationFailed, 5, api.Request{Manifest: file})
	backup, err := d.Engine.CreateBackup(t.Context(), name)
	must(t, err)
	expect(api.OperationSucceeded, 5, command(api.Command{Verb: api.VerbRestore, Backup: backup.ID}))
	expect(api.OperationSucceeded, 0, command(api.Command{Verb: api.VerbDestroy}))
}
