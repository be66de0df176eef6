// Package queue runs operations as River jobs, and takes over those of processes that died.
//
// Each process holds a lease and works only the River queue named after it. Operations are dealt
// in turn to the living servers, or if there is none stay with the command that began them. The
// operation's row, not the job's, says who may run it, so a job that is stale or repeated does nothing.
package queue

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/store"
)

const (
	// How long Close waits for work that ignores its context, and then for the database.
	closePatience = 2 * time.Second
	// defaultRunning bounds the operations that a process runs at once. The rest wait their turn.
	defaultRunning = 1000
)

// ErrYield is for Options.Work to return, to give its place to an operation that waits for one.
var ErrYield = errors.New("the operation gave way to another")

// A Job is one claim of an operation.
type Job struct {
	Operation, Cluster, ClusterID string
	// Epoch is higher than any that the cluster has had.
	Epoch   int64
	Journal *store.Journal
	// Changed receives soon after the target's serial changes, so the work need not poll.
	Changed <-chan struct{}
	// First is set unless the operation has been claimed before.
	First bool
	// Contested is set if an earlier owner may still be alive, as one that was frozen is.
	Contested bool
	// Held fails, and ends the work's context, once the lease has lapsed. Call it before each
	// effect on the world: a process that has just been woken may not have noticed yet.
	Held func() error
	// Crowded reports whether other operations wait for a place in this process.
	Crowded func() bool
}

// Options configure a queue.
type Options struct {
	// Work runs an operation until it ends or pauses, or until ctx does: on Close, when the lease
	// lapses, or with the cause model.ErrFenced. To panic, or to return anything but ErrYield at any
	// other time, counts as a crash.
	Work func(ctx context.Context, job Job) error
	// Fail ends an operation that crashed too often. It is plan.Fail.
	Fail func(record model.Record, cause *api.Error, now time.Time) (model.Record, []api.Event)
	// MaxRunning bounds the operations at work in this process. Zero means the default.
	MaxRunning int
	// Logger may be nil.
	Logger *slog.Logger
}

// A Queue is this process's share of a home's work. It is safe for concurrent use.
type Queue struct {
	db      *store.Store
	options Options
	// ctx ends when Close begins, and released once the operations have been given up.
	ctx      context.Context
	cancel   context.CancelFunc
	released chan struct{}
	close    func() error
	// busy counts the watcher and the jobs at work.
	busy sync.WaitGroup
	// nudge makes the watcher look at once.
	nudge     chan struct{}
	lostAfter time.Duration
	// serving is set by Serve, which keeps servers up to date.
	serving      atomic.Bool
	servers      atomic.Pointer[roster]
	dock         dock
	longestTrial time.Duration

	mu     sync.Mutex
	runner *runner
	// asked holds the operations given to Run that are not yet seen to be over, each with the
	// number of the last call.
	asked map[string]uint64
	calls uint64
	// idle is closed while asked is empty.
	idle chan struct{}
	// runs holds the jobs at work by ID. One has no run while it claims, or rests after a crash.
	runs map[int64]*run
	// troubles holds each job's failure to use the database, and the watcher's and the patrol's.
	troubles map[int64]error
}

// These are no job's ID.
const (
	watchTrouble = -iota
	patrolTrouble
)

// New does no I/O. The lease is taken and the workers start when there is first something to run.
func New(db *store.Store, options Options) *Queue {
	if options.Logger == nil {
		options.Logger = slog.New(slog.DiscardHandler)
	}
	options.MaxRunning = min(cmp.Or(max(options.MaxRunning, 0), defaultRunning), maxRunning)
	q := &Queue{
		dock:         dock{seat: make(chan struct{}, 1)},
		longestTrial: longestTrial,
		db:           db,
		options:      options,
		released:     make(chan struct{}),
		nudge:        make(chan struct{}, 1),
		lostAfter:    lostAfter,
		asked:        map[string]uint64{},
		idle:         make(chan struct{}),
		runs:         map[int64]*run{},
		troubles:     map[int64]error{},
	}
	close(q.idle)
	q.ctx, q.cancel = context.WithCancel(context.Background())
	q.close = sync.OnceValue(q.shutDown)
	return q
}

// A Tx is a store's transaction in which operations can be set running.
type Tx struct {
	*store.Tx
	asked []string
	// awaited is set if Wait is to follow them even in a server.
	awaited bool
}

// Run sees that a saved operation runs, at a person's request, once the transaction commits. If its
// owner lives it is left there, and taken over should the owner die or quit. One that has ended or
// is paused is left alone, so save it as resumed first. To detach, save without calling Run.
func (t *Tx) Run(operationID string) { t.asked = append(t.asked, operationID) }

// Update is store.Store.Update with a Tx that can Run.
func (q *Queue) Update(ctx context.Context, change func(*Tx) error) error {
	var tenures []store.Tenure
	var tx *Tx
	err := q.db.Update(ctx, func(inner *store.Tx) (err error) {
		tx, tenures = &Tx{Tx: inner}, nil
		if err := change(tx); err != nil || len(tx.asked) == 0 {
			return err
		}
		if tenures, err = tx.Tenures(ctx, tx.asked); err != nil {
			return err
		}
		return q.resume(ctx, inner, tenures)
	})
	if err == nil || store.InDoubt(err) {
		q.follow(tenures, tx.awaited || !q.Serving())
	}
	return err
}

// Run is an Update that only calls Tx.Run.
func (q *Queue) Run(ctx context.Context, operationIDs []string) error {
	return q.Update(ctx, func(tx *Tx) error {
		tx.asked, tx.awaited = operationIDs, true
		return nil
	})
}

// resume forgives earlier crashes, since a person has asked, and adopts what nobody runs.
func (q *Queue) resume(ctx context.Context, tx *store.Tx, tenures []store.Tenure) error {
	if len(tenures) == 0 {
		return nil
	}
	runner, err := q.start()
	if err != nil && q.Serving() {
		return nil // It is shutting down, and the next server finds them.
	}
	if err != nil {
		return err
	}
	var orphans []store.Tenure
	for _, tenure := range tenures {
		if tenure.Orphaned {
			orphans = append(orphans, store.Tenure{Operation: tenure.Operation})
		}
		if tenure.Crashes > 0 {
			if err := tx.SetCrashes(ctx, tenure.Operation, 0); err != nil {
				return err
			}
		}
	}
	return runner.enqueue(ctx, tx, orphans)
}

// start takes the lease and starts the watcher, the first time.
func (q *Queue) start() (*runner, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.ctx.Err() != nil {
		return nil, errClosed()
	}
	if q.runner == nil {
		runner, err := newRunner(q.db, q.work, q.options)
		if err != nil {
			return nil, err
		}
		q.runner = runner
		q.busy.Go((&watcher{Queue: q, runner: runner}).watch)
		q.busy.Go(func() { q.relay(runner) })
	}
	return q.runner, nil
}

// relay passes on what other processes say that they have done.
func (q *Queue) relay(runner *runner) {
	for news := q.db.NextWork(); ; {
		select {
		case <-news:
		case <-q.ctx.Done():
			return
		}
		news = q.db.NextWork()
		runner.wake()
		signal(q.nudge)
	}
}

func (q *Queue) follow(tenures []store.Tenure, awaited bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(tenures) > 0 {
		q.runner.wake()
	}
	if len(tenures) > 0 && awaited {
		if len(q.asked) == 0 {
			q.idle = make(chan struct{})
		}
		q.calls++
		for _, tenure := range tenures {
			q.asked[tenure.Operation] = q.calls
		}
	}
	// Any update may have canceled or retargeted what runs here.
	signal(q.nudge)
}

// Wait returns once every operation given to Run has ended or paused, whoever ran it.
func (q *Queue) Wait(ctx context.Context) error {
	q.mu.Lock()
	idle := q.idle
	q.mu.Unlock()
	select {
	case <-idle:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-q.ctx.Done():
		return errClosed()
	}
}

// Trouble returns why the queue cannot use the database at present, such as a full disk, or nil.
// It keeps trying; this is for telling whoever waits.
func (q *Queue) Trouble() error {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, err := range q.troubles {
		return err
	}
	return nil
}

func (q *Queue) setTrouble(job int64, err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if err == nil || q.ctx.Err() != nil {
		delete(q.troubles, job)
		return
	}
	if len(q.troubles) == 0 {
		q.options.Logger.Warn("the queue cannot use the database", "error", err)
	}
	q.troubles[job] = err
}

// Close stops the work and gives up its operations, for any process to resume.
func (q *Queue) Close() error { return q.close() }

func (q *Queue) shutDown() error {
	q.mu.Lock()
	q.cancel()
	runner := q.runner
	q.mu.Unlock()
	if runner == nil {
		return nil
	}
	stopped := make(chan struct{})
	go func() {
		q.busy.Wait()
		close(stopped)
	}()
	select {
	case <-stopped:
	case <-time.After(closePatience):
	}
	// The operations go before the lease does, or others would take this for a crash.
	ctx, cancel := context.WithTimeout(context.Background(), closePatience)
	defer cancel()
	err := runner.release(ctx)
	close(q.released)
	runner.stop()
	if errors.Is(err, context.DeadlineExceeded) || store.IsNewer(err) || q.db.OnPostgres() && api.HasCode(err, api.CodeUnavailable) {
		return nil // Without the lease they are free all the same.
	}
	return err
}

func errClosed() error {
	return api.Errorf(api.CodeUnavailable, "Drover is shutting down").WithRemedy("Run the command again.")
}

// signal never blocks on a channel with room for one.
func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
