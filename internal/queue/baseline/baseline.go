// Package baseline runs bare River jobs on Drover's database, for benchmarks to compare with.
// It is not in the binary.
package baseline

import (
	"context"
	"database/sql"
	"errors"
	"log/slog"
	"time"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver"
	"github.com/riverqueue/river/riverdriver/riverdatabasesql"
	"github.com/riverqueue/river/riverdriver/riversqlite"

	"github.com/drover/drover/internal/store"
)

// workers is how many jobs run at once, and on PostgreSQL connections how many can commit at once.
const workers, connections = 100, 20

type args struct {
	Commits int `json:"commits"`
}

func (args) Kind() string { return "baseline" }

// A River is a client with the store's own connection settings, and nothing else of Drover's.
type River struct {
	db     *store.Store
	client *river.Client[*sql.Tx]
	// ended receives each job's outcome.
	ended chan error
}

// Start needs a home of its own, and a database of its own or none for SQLite.
func Start(ctx context.Context, home, database string) (*River, error) {
	db, err := store.Open(ctx, store.Options{Home: home, Database: database})
	if err != nil {
		return nil, err
	}
	r := &River{db: db, ended: make(chan error, workers)}
	if err := r.start(ctx); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return r, nil
}

func (r *River) start(ctx context.Context) (err error) {
	if err := r.db.Prepare(ctx); err != nil {
		return err
	}
	if _, err := r.db.DB().ExecContext(ctx, `CREATE TABLE step (job BIGINT, number BIGINT, PRIMARY KEY (job, number))`); err != nil {
		return err
	}
	var driver riverdriver.Driver[*sql.Tx] = riversqlite.New(r.db.DB())
	if r.db.OnPostgres() {
		r.db.DB().SetMaxOpenConns(connections)
		r.db.DB().SetMaxIdleConns(connections)
		driver = riverdatabasesql.New(r.db.DB())
	}
	all := river.NewWorkers()
	river.AddWorker(all, river.WorkFunc(func(ctx context.Context, job *river.Job[args]) error {
		select {
		case r.ended <- r.work(ctx, job):
		case <-ctx.Done():
		}
		return nil
	}))
	// With no listener, River wakes its own workers at once after an insert: its quickest way.
	r.client, err = river.NewClient(deaf{driver}, &river.Config{
		Queues: map[string]river.QueueConfig{river.QueueDefault: {MaxWorkers: workers}}, Workers: all,
		Logger: slog.New(slog.DiscardHandler), FetchCooldown: river.FetchCooldownMin, LeaderElectionDisabled: true,
	})
	if err != nil {
		return err
	}
	return r.client.Start(context.WithoutCancel(ctx))
}

type deaf struct{ riverdriver.Driver[*sql.Tx] }

func (deaf) SupportsListener() bool     { return false }
func (deaf) SupportsListenNotify() bool { return false }

func (r *River) work(ctx context.Context, job *river.Job[args]) error {
	for number := range job.Args.Commits {
		tx, err := r.db.DB().BeginTx(ctx, nil)
		if err != nil {
			return err
		}
		if _, err := tx.ExecContext(ctx, `INSERT INTO step VALUES ($1, $2)`, job.ID, number); err != nil {
			return errors.Join(err, tx.Rollback())
		}
		if err := tx.Commit(); err != nil {
			return err
		}
	}
	return nil
}

// Run submits jobs that each make so many commits of one small row, and returns how long it took
// until the last had. With one job and no commit, that is the time from submission to its start.
func (r *River) Run(ctx context.Context, jobs, commits int) (time.Duration, error) {
	const batch = 500
	began := time.Now()
	for left := jobs; left > 0; left -= batch {
		params := make([]river.InsertManyParams, min(left, batch))
		for i := range params {
			params[i].Args = args{commits}
		}
		if _, err := r.client.InsertMany(ctx, params); err != nil {
			return 0, err
		}
	}
	for range jobs {
		select {
		case err := <-r.ended:
			if err != nil {
				return 0, err
			}
		case <-ctx.Done():
			return 0, ctx.Err()
		}
	}
	return time.Since(began), nil
}

// Close stops the client, and closes the database.
func (r *River) Close() error {
	return errors.Join(r.client.StopAndCancel(context.Background()), r.db.Close())
}
