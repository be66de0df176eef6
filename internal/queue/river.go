package queue

import (
	"context"
	"database/sql"
	"slices"
	"sync/atomic"
	"time"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver"
	"github.com/riverqueue/river/riverdriver/riverdatabasesql"
	"github.com/riverqueue/river/riverdriver/riversqlite"

	"github.com/drover/drover/internal/store"
)

const maxRunning = river.QueueNumWorkersMax

type jobArgs struct {
	Operation string `json:"operation"`
	// Suspect makes it wait for its trial.
	Suspect bool `json:"suspect,omitempty"`
}

func (jobArgs) Kind() string { return "operation" }

// A runner is a lease with the River client that works its queue.
type runner struct {
	db     *store.Store
	lease  *store.Lease
	client *river.Client[*sql.Tx]
	bell   *bell
	// dealt counts the operations given to servers, so that each gets its turn.
	dealt atomic.Uint64
}

func driverOf(db *store.Store) riverdriver.Driver[*sql.Tx] {
	if db.OnPostgres() {
		return riverdatabasesql.New(db.DB())
	}
	return riversqlite.New(db.DB())
}

func newRunner(db *store.Store, work func(args jobArgs, job int64), options Options) (*runner, error) {
	lease, err := db.TakeLease()
	if err != nil {
		return nil, err
	}
	workers := river.NewWorkers()
	river.AddWorker(workers, river.WorkFunc(func(_ context.Context, job *river.Job[jobArgs]) error {
		work(job.Args, job.ID)
		return nil
	}))
	bell := newBell(lease.ID)
	client, err := river.NewClient(bellDriver{driverOf(db), bell}, &river.Config{
		ID:      lease.ID,
		Queues:  map[string]river.QueueConfig{lease.ID: {MaxWorkers: options.MaxRunning}},
		Workers: workers,
		Logger:  riverLogger(options.Logger),
		// An operation may wait for days. With no leader there is no rescuer to take it for stuck,
		// in this process or another; leases tell who is dead, and sweep does the cleaning.
		JobTimeout:             -1,
		LeaderElectionDisabled: true,
		FetchCooldown:          river.FetchCooldownMin,
		// The bell starts jobs. Polling only makes up for a fetch that failed.
		FetchPollInterval: time.Second,
	})
	if err != nil {
		lease.Drop()
		return nil, err
	}
	return &runner{db: db, lease: lease, client: client, bell: bell}, nil
}

// enqueue deals operations to the living servers, or with none gives them to this process. Call
// wake once the transaction has committed.
func (r *runner) enqueue(ctx context.Context, tx *store.Tx, tenures []store.Tenure) error {
	const batchSize = 500
	if len(tenures) == 0 {
		return nil
	}
	owners, err := tx.Servers(ctx)
	if err != nil {
		return err
	}
	if len(owners) == 0 {
		owners = []string{r.lease.ID}
	}
	for batch := range slices.Chunk(tenures, batchSize) {
		jobs := make([]river.InsertManyParams, len(batch))
		for i, tenure := range batch {
			jobs[i] = river.InsertManyParams{
				Args:       jobArgs{Operation: tenure.Operation, Suspect: tenure.Crashes >= suspectAfter},
				InsertOpts: &river.InsertOpts{Queue: owners[r.dealt.Add(1)%uint64(len(owners))]},
			}
		}
		results, err := r.client.InsertManyTx(context.WithoutCancel(ctx), tx.SQL(), jobs)
		if err != nil {
			return err
		}
		for i, result := range results {
			if err := tx.Assign(ctx, batch[i].Operation, result.Job.Queue, result.Job.ID); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *runner) wake() { signal(r.bell.rung) }

// mayTakeFrom reports whether this process can be trusted if it finds another's lease dead.
func (r *runner) mayTakeFrom(owner string) bool {
	return owner == "" || owner != r.lease.ID && r.lease.MayJudge()
}

// backlog reports whether jobs are known to wait for this process.
func (r *runner) backlog(ctx context.Context) bool {
	var waits bool
	err := r.db.ReadDB().QueryRowContext(ctx, `SELECT EXISTS (SELECT 1 FROM river_job WHERE state = 'available' AND queue = $1)`, r.lease.ID).Scan(&waits)
	return err == nil && waits
}

// sweep removes the leases, queues and jobs of processes that are gone, and this one's finished jobs.
func (r *runner) sweep(ctx context.Context) error {
	return r.db.Update(ctx, func(tx *store.Tx) error {
		if !r.lease.MayJudge() {
			return nil
		}
		if err := tx.SweepLeases(ctx); err != nil {
			return err
		}
		queues, err := queueNames(tx)
		if err == nil {
			queues, err = tx.Dead(ctx, queues)
		}
		if err != nil {
			return err
		}
		for _, name := range queues {
			if err := dropQueue(tx, name); err != nil {
				return err
			}
		}
		_, err = tx.SQL().Exec(`DELETE FROM river_job WHERE finalized_at IS NOT NULL`)
		return err
	})
}

func queueNames(tx *store.Tx) ([]string, error) {
	rows, err := tx.SQL().Query(`SELECT queue FROM river_job UNION SELECT name FROM river_queue`)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	var names []string
	for rows.Next() {
		var name string
		if err := rows.Scan(&name); err != nil {
			return nil, err
		}
		names = append(names, name)
	}
	return names, rows.Err()
}

func dropQueue(tx *store.Tx, name string) error {
	if _, err := tx.SQL().Exec(`DELETE FROM river_job WHERE queue = $1`, name); err != nil {
		return err
	}
	_, err := tx.SQL().Exec(`DELETE FROM river_queue WHERE name = $1`, name)
	return err
}

// release gives up this process's operations, and then its lease.
func (r *runner) release(ctx context.Context) error {
	defer r.lease.Drop()
	return r.db.Update(ctx, func(tx *store.Tx) error {
		if err := r.lease.Retire(ctx, tx); err != nil {
			return err
		}
		return dropQueue(tx, r.lease.ID)
	})
}

// stop does not wait long: all that River has left to do is complete jobs whose rows are gone.
func (r *runner) stop() {
	ctx, cancel := context.WithTimeout(context.Background(), 50*time.Millisecond)
	defer cancel()
	_ = r.client.StopAndCancel(ctx)
}
