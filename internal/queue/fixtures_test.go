package queue

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/store"
	"github.com/drover/drover/internal/testenv"
)

const patience = time.Minute

// ok is for calls whose failure needs no more than a stack trace.
func ok[T any](value T, err error) T {
	must(err)
	return value
}

func must(err error) {
	if err != nil {
		panic(err)
	}
}

func equal[T comparable](tb testing.TB, got, want T) {
	tb.Helper()
	if got != want {
		tb.Fatalf("got %v, want %v", got, want)
	}
}

func eventually(tb testing.TB, what string, holds func() bool) {
	tb.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			tb.Fatalf("gave up waiting until %s", what)
		}
	}
}

func receive[T any](tb testing.TB, from <-chan T) T {
	tb.Helper()
	select {
	case value := <-from:
		return value
	case <-time.After(patience):
		tb.Fatal("gave up waiting")
		panic("unreachable")
	}
}

// A site is a home and its database.
type site struct{ home, database string }

// newSite is on the database that DROVER_TEST_DATABASE names.
func newSite(tb testing.TB) site { return site{tb.TempDir(), testenv.Database(tb)} }

func (s site) open() *store.Store {
	return ok(store.Open(context.Background(), store.Options{Home: s.home, Database: s.database}))
}

// A process is a store and a queue on a home, as one command has.
type process struct {
	*Queue
	// jobs receives each job as its work begins, and stopped the cause as hold ends.
	jobs    chan Job
	stopped chan error
}

func newProcess(home site, work func(context.Context, Job) error, adjust ...func(*Queue)) *process {
	p := &process{jobs: make(chan Job, maxRunning), stopped: make(chan error, maxRunning)}
	if work == nil {
		work = p.hold
	}
	p.Queue = New(home.open(), Options{
		Work: func(ctx context.Context, job Job) error {
			p.jobs <- job
			return work(ctx, job)
		},
		Fail: func(record model.Record, cause *api.Error, _ time.Time) (model.Record, []api.Event) {
			record.Operation.State, record.Operation.Error = api.OperationFailed, cause
			return record, nil
		},
	})
	for _, change := range adjust {
		change(p.Queue)
	}
	return p
}

// start runs hold if work is nil.
func start(tb testing.TB, home site, work func(context.Context, Job) error, adjust ...func(*Queue)) *process {
	p := newProcess(home, work, adjust...)
	tb.Cleanup(func() {
		must(p.Close())
		must(p.db.Close())
	})
	return p
}

func (p *process) hold(ctx context.Context, _ Job) error {
	<-ctx.Done()
	p.stopped <- context.Cause(ctx)
	return ctx.Err()
}

func end(state api.OperationState) func(context.Context, Job) error {
	return func(ctx context.Context, job Job) error {
		record := ok(job.Journal.Load(ctx))
		record.Operation.State = state
		return job.Journal.Save(ctx, record.Cluster.Target.Serial, record, nil)
	}
}

// accept saves a new target, and begins or joins an operation.
func accept(tx *Tx, name string) string {
	ctx := context.Background()
	record, err := tx.Record(ctx, name)
	if api.HasCode(err, api.CodeNotFound) {
		record.Cluster = model.Cluster{ID: store.NewID(), Name: name}
	}
	if record.Operation == nil {
		record.Operation = &model.Operation{Operation: api.Operation{ID: store.NewID(), Cluster: name}}
	}
	record.Operation.State = api.OperationPending
	record.Cluster.Target.Serial++
	record.Cluster.Target.Revision++
	must(tx.Save(ctx, record, []api.Event{{Cluster: name, Type: api.EventAccepted}}))
	return record.Operation.ID
}

// submit returns the last cluster's operation.
func (p *process) submit(names ...string) (id string) {
	must(p.Update(context.Background(), func(tx *Tx) error {
		for _, name := range names {
			id = accept(tx, name)
			tx.Run(id)
		}
		return nil
	}))
	return id
}

func (p *process) finish(tb testing.TB, id string) model.Operation {
	ctx, cancel := context.WithTimeout(tb.Context(), patience)
	defer cancel()
	must(p.Wait(ctx))
	return p.operation(id)
}

func (p *process) operation(id string) model.Operation {
	return ok(p.db.Operation(context.Background(), id))
}

func (p *process) tenure(id string) store.Tenure {
	return ok(p.db.Tenures(context.Background(), []string{id}))[0]
}

func (p *process) count(table string) (rows int) {
	must(p.db.DB().QueryRow(`SELECT count(*) FROM ` + table).Scan(&rows))
	return rows
}

// leases counts the files or the rows.
func (p *process) leases(home site) int {
	if p.db.OnPostgres() {
		return p.count("replica WHERE expires > extract(epoch FROM now()) * 1000")
	}
	return len(ok(os.ReadDir(filepath.Join(home.home, "leases"))))
}

// exec runs whichever statement is in the database's dialect.
func (p *process) exec(sqlite, postgres string) {
	if p.db.OnPostgres() {
		sqlite = postgres
	}
	ok(p.db.DB().Exec(sqlite))
}

func names(count int) []string {
	all := make([]string, count)
	for i := range all {
		all[i] = fmt.Sprint("cluster-", i)
	}
	return all
}

func failedWith(tb testing.TB, operation model.Operation, words string) {
	tb.Helper()
	equal(tb, operation.State, api.OperationFailed)
	if !strings.Contains(operation.Error.Message, words) {
		tb.Fatalf("%q does not say %q", operation.Error.Message, words)
	}
}
