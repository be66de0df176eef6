package queue

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"slices"
	"sync"
	"time"

	"github.com/drover/drover/internal/store"
)

const (
	// patrolEvery is how soon a server finds an operation that nobody runs.
	patrolEvery = 200 * time.Millisecond
	// adoptedAtOnce bounds one transaction's share of the operations that nobody was given.
	adoptedAtOnce = 1000
)

// Serve makes this process a server until ctx ends: other processes give it operations, and it
// takes up all that nobody runs. It then closes the queue, which hands them over.
func (q *Queue) Serve(ctx context.Context) error {
	if err := q.db.Prepare(ctx); err != nil {
		return err
	}
	runner, err := q.start()
	if err != nil {
		return err
	}
	if err := runner.lease.Serve(ctx); err != nil {
		return err
	}
	q.serving.Store(true)
	q.options.Logger.Info("joined as a replica", "replica", runner.lease.ID)
	if homes, err := runner.lease.OtherHomes(ctx); err == nil && len(homes) > 0 {
		q.options.Logger.Warn("other replicas have other homes, so a backup in the default folder can be restored only by the replica that took it; "+
			"give clusters a bucket or a shared folder", "homes", homes)
	}
	var logging sync.WaitGroup
	defer logging.Wait()
	logging.Go(func() { q.logLapses(runner.lease) })
	for ctx.Err() == nil && q.ctx.Err() == nil && runner.lease.Outdated() == nil {
		if err := q.patrol(ctx, runner); ctx.Err() == nil {
			q.setTrouble(patrolTrouble, err)
		}
		select {
		case <-time.After(patrolEvery):
		case <-ctx.Done():
		}
	}
	q.servers.Store(nil)
	return cmp.Or(runner.lease.Outdated(), q.Close())
}

func (q *Queue) logLapses(lease *store.Lease) {
	for {
		select {
		case <-lease.Term().Context().Done():
		case <-q.ctx.Done():
		}
		if q.ctx.Err() != nil {
			return
		}
		q.options.Logger.Warn("this replica's lease has lapsed, so its operations rest", "replica", lease.ID)
		for !lease.Term().Held() {
			if !q.rest(patrolEvery) {
				return
			}
		}
		q.options.Logger.Info("this replica holds its lease again", "replica", lease.ID)
	}
}

// Serving reports whether Serve has made this process a server.
func (q *Queue) Serving() bool { return q.serving.Load() }

// patrol costs the same however many clusters and operations there are, unless it finds work.
func (q *Queue) patrol(ctx context.Context, runner *runner) error {
	servers, err := q.db.Servers(ctx)
	if err != nil {
		return err
	}
	q.servers.Store(&roster{self: runner.lease.ID, all: servers})
	if !q.db.OnPostgres() && !q.full() && runner.backlog(ctx) {
		runner.wake() // Nothing tells of the jobs that commands have added.
	}
	owners, err := q.db.Owners(ctx)
	if err != nil {
		return err
	}
	dead, err := q.db.Dead(ctx, slices.DeleteFunc(owners, func(owner string) bool {
		return slices.Contains(servers, owner) || !runner.mayTakeFrom(owner)
	}))
	for i := 0; err == nil && i < len(dead); i++ {
		err = q.inherit(ctx, runner, dead[i])
	}
	return err
}

// inherit shares out the operations of an owner that is gone.
func (q *Queue) inherit(ctx context.Context, runner *runner, owner string) error {
	limit := 0
	if owner == "" {
		limit = adoptedAtOnce
	}
	var heirs []store.Tenure
	err := q.db.Update(ctx, func(tx *store.Tx) error {
		heirs = nil
		tenures, err := tx.TenuresOf(ctx, owner, limit)
		// The wait for this transaction may have been an outage.
		if err != nil || len(tenures) == 0 || !tenures[0].Orphaned || !runner.mayTakeFrom(owner) {
			return err
		}
		if heirs = tenures; owner != "" {
			if heirs, err = q.survivors(tx, tenures); err != nil {
				return err
			}
		}
		return runner.enqueue(ctx, tx, heirs)
	})
	if err == nil && len(heirs) > 0 {
		runner.wake()
		q.options.Logger.Info("took over operations", "count", len(heirs), "from", cmp.Or(owner, "nobody"))
	}
	return err
}

// A roster is the living servers, as one of them last saw.
type roster struct {
	self string
	all  []string
}

// Replicas returns how many servers are alive. It is zero unless this process is one.
func (q *Queue) Replicas() int {
	if servers := q.servers.Load(); servers != nil {
		return len(servers.all)
	}
	return 0
}

// Mine gives each key to one living server, and moves only a leaver's or a newcomer's share.
// In a process that knows of no server it is true.
func (q *Queue) Mine(key string) bool {
	servers := q.servers.Load()
	if servers == nil || len(servers.all) == 0 {
		return true
	}
	return servers.self == slices.MaxFunc(servers.all, func(a, b string) int { return cmp.Compare(weight(a, key), weight(b, key)) })
}

// weight is the same in every process.
func weight(server, key string) uint64 {
	sum := sha256.Sum256([]byte(server + " " + key))
	return binary.BigEndian.Uint64(sum[:])
}
