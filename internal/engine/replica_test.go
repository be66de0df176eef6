package engine

import (
	"context"
	"errors"
	"maps"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/driver"
	"github.com/drover/drover/internal/engine/world"
	"github.com/drover/drover/internal/loop"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/testenv"
	aside "github.com/drover/drover/internal/together"
)

// asReplica returns once the engine serves. The result hands its operations over.
func (f *fixture) asReplica() (stop func()) {
	ctx, cancel := context.WithCancel(f.ctx)
	var serving sync.WaitGroup
	serving.Go(func() {
		if err := f.Serve(ctx); err != nil {
			f.t.Error(err)
		}
	})
	stop = func() { cancel(); serving.Wait() }
	f.t.Cleanup(stop)
	f.pollUntil(func() bool { return f.Replicas() > 0 })
	return stop
}

func (f *fixture) pollUntil(met func() bool) {
	f.t.Helper()
	for !met() {
		f.check(f.ctx.Err())
		time.Sleep(5 * time.Millisecond)
	}
}

func TestReplicaHandsOverAndTheDelayIsToldOnce(t *testing.T) {
	var delays atomic.Int32
	f := newFixture(t, func(o *Options) { o.QueueDelay = func(time.Duration) { delays.Add(1) } })
	stop := f.asReplica()
	f.do(file(specs{"a": f.spec()}))
	id := f.stall()
	other := f.another()
	other.asReplica()
	stop()
	f.unstall()
	other.ends(id, api.OperationSucceeded)
	if delays.Load() != 2 {
		t.Errorf("%d delays were told for 2 operations", delays.Load())
	}
}

func TestWaitingOperationGivesItsPlaceToAnother(t *testing.T) {
	f := newFixture(t, func(o *Options) { o.MaxRunning = 1 })
	f.yieldAfter = 0
	f.asReplica()
	f.do(file(specs{"a": f.spec()}))
	waiting := f.stall()
	request := file(specs{"b": f.spec()})
	request.Manifest.Name = "other"
	second := f.begin(request)
	f.await(second, func(o api.Operation, _ []api.Event) bool { return o.State != api.OperationPending })
	f.yard.with(func() { f.yard.down = false })
	f.ends(waiting, api.OperationSucceeded)
	f.ends(second, api.OperationSucceeded)
}

func TestOutageOfTheDatabaseFailsNoOperation(t *testing.T) {
	var postgres *testenv.Server
	f := newFixture(t, func(o *Options) {
		postgres = testenv.StartPostgres(t)
		o.Database = postgres.Database(t)
	})
	f.asReplica()
	f.do(file(specs{"a": f.spec()}))
	id := f.stall()
	postgres.Crash(t)
	f.unstall()
	f.pollUntil(func() bool { return f.troubles.lasting([]string{id}, f.queue.Trouble(), f.now()) != nil })
	postgres.Start(t)
	f.pollUntil(func() bool {
		operation, err := f.Operation(f.ctx, id)
		return err == nil && operation.State.Ended()
	})
	if operation := must(f.Operation(f.ctx, id)); operation.State != api.OperationSucceeded {
		t.Fatalf("it %s: %v", operation.State, operation.Error)
	}
}

// A spreadToy panics in a goroutine of its own.
type spreadToy struct{ toy }

type spreadSession struct{ toySession }

func (spreadToy) Open(driver.Network) driver.Session { return spreadSession{} }

func (spreadSession) Observe(context.Context, *model.View) error {
	var group aside.Group
	group.Go(func() { panic("the toy broke aside") })
	group.Wait()
	return nil
}

func TestPanicInADriversGoroutineFailsOnlyItsOperation(t *testing.T) {
	f := newFixture(t, func(o *Options) { o.Drivers["spread"] = spreadToy{} })
	f.asReplica()
	broken := f.spec()
	broken.Kind = "spread"
	accepted := must(f.Submit(f.ctx, api.Submission{Request: file(specs{"a": broken, "b": f.spec()})}))
	f.ends(accepted.Operations[0].ID, api.OperationFailed)
	f.ends(accepted.Operations[1].ID, api.OperationSucceeded)
}

func TestOwnerWithoutItsLeaseSendsNothing(t *testing.T) {
	f := newFixture(t)
	f.do(file(specs{"a": f.spec()}))
	record, lapsed := must(f.store.Record(f.ctx, "a")), errors.New("lapsed")
	machines := world.New(f.shared, toy{}, record.Cluster.ID, "a", world.Owner{Epoch: f.machine("a", "main-1").epoch, Held: func() error { return lapsed }})
	defer machines.Close()
	before := f.yard.connections
	for _, result := range machines.Do(f.ctx, viewOf(record), nil, []model.Step{
		{Action: model.Stop, Node: "main-1", Member: model.NewMemberID("main-1", "toy")}, {Action: model.DeleteMachine, Node: "main-2"},
	}) {
		if result.Err == nil {
			t.Error("a step ran")
		}
	}
	must(machines.Observe(f.ctx, viewOf(record)))
	if f.yard.connections != before || len(f.yard.machines) != 2 {
		t.Errorf("it made %d connections, and left %d machines", f.yard.connections-before, len(f.yard.machines))
	}
}

// A countedWorld always sees the same machines.
type countedWorld struct {
	loop.World
	machines map[string]model.MachineFacts
	looks    int
}

func (w *countedWorld) Observe(context.Context, *model.View) (model.Facts, error) {
	w.looks++
	return model.Facts{Machines: maps.Clone(w.machines)}, nil
}

func TestNewOwnerLooksAgainOnlyIfAMachineWasNotFenced(t *testing.T) {
	view := &model.View{State: model.State{Machines: map[string]model.Machine{"main-1": {Created: true}}}}
	for looks, facts := range map[int]model.MachineFacts{2: {Reachable: true}, 3: {}} {
		counted := &countedWorld{machines: map[string]model.MachineFacts{"main-1": facts}}
		wary := &waryWorld{World: counted, wait: time.Millisecond}
		must(wary.Observe(t.Context(), view))
		must(wary.Observe(t.Context(), view))
		if counted.looks != looks {
			t.Errorf("with %+v, two observations took %d looks, not %d", facts, counted.looks, looks)
		}
	}
}

type homeboundYard struct{ *yard }

func (homeboundYard) InHome() {}

func TestMachinesInAHomeAreNotChangedFromAnother(t *testing.T) {
	f := newFixture(t, func(o *Options) {
		o.Database, o.Providers[api.LocalProvider] = testenv.Postgres(t), homeboundYard{o.Providers[api.LocalProvider].(*yard)}
	})
	f.do(file(specs{"a": f.spec()}))
	home := f.options.Home
	f.options.Home = filepath.Join(t.TempDir(), "elsewhere")
	_, err := f.another().Submit(f.ctx, api.Submission{Request: commands(api.Command{Verb: api.VerbDestroy, Cluster: "a"})})
	f.refused(err, api.CodeInvalid, home, "DROVER_HOME")
}
