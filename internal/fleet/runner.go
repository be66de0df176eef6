package fleet

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/caller"
	"github.com/drover/drover/internal/fleet/course"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/store"
	"github.com/drover/drover/internal/together"
)

const (
	// A runner that finds nothing to do rests half as long again each time, between these bounds.
	shortestRest = 2 * time.Millisecond
	longestRest  = 200 * time.Millisecond
	// A turn looks at every running target, so with more of them turns come less often.
	restPerTarget = 200 * time.Microsecond
	// tendEvery is how often running operations are looked at, though they have not ended.
	tendEvery = 500 * time.Millisecond
	// attendFor is how long a rollout or a backup counts as being run after its runner last said so.
	attendFor = 10 * time.Second
	// patience is how long turns may fail before a runner gives up.
	patience = 5 * time.Second
)

// The keys of the jobs that belong to no target, whose keys are their positions.
const (
	gateJob = -iota - 1
	soakJob
)

// A runner moves one rollout along. It holds nothing that a crash could lose.
type runner struct {
	*Service
	id string
	// alone is set without a server, where nothing else takes up interrupted operations.
	alone bool
	order *order
	wake  chan struct{}

	tended, attended time.Time
	// lookAhead is how many more targets than there is room for are looked at, while many must wait.
	lookAhead int
	running   int

	working sync.WaitGroup
	mu      sync.Mutex
	// jobs holds the work that goes on beside the turns.
	jobs map[int]job
	// notBefore holds when the gate and the soak are next checked.
	notBefore map[int]time.Time
}

// A job is what a runner's goroutine is doing.
type job int

const (
	// launching takes up a slot that the store does not know of yet.
	launching job = iota
	checking
)

func (s *Service) newRunner(id string, alone bool) *runner {
	return &runner{Service: s, id: id, alone: alone, wake: make(chan struct{}, 1), jobs: map[int]job{}, notBefore: map[int]time.Time{}}
}

var errStill = errors.New("the rollout has nothing to do here")

// run returns nil once the rollout has ended, needs a person, or is another replica's.
func (r *runner) run(ctx context.Context) error {
	defer r.leave(ctx)
	rest, wellAt := shortestRest, time.Now()
	for {
		moved := false
		err := together.Contain(func() (err error) {
			moved, err = r.turn(ctx)
			return err
		})
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case errors.Is(err, errStill):
			return nil
		case err == nil:
			wellAt = time.Now()
		case time.Since(wellAt) > patience:
			r.logger.WarnContext(ctx, "a rollout cannot go on", "rollout", r.id, "error", err)
			return err
		}
		if rest = min(rest*3/2, longestRest); moved && err == nil {
			rest = min(shortestRest+time.Duration(r.running)*restPerTarget, longestRest)
		}
		select {
		case <-ctx.Done():
		case <-r.wake:
		case <-time.After(rest):
		}
	}
}

// leave waits for the runner's jobs. Without a server it also says that nothing runs the rollout now.
func (r *runner) leave(ctx context.Context) {
	r.working.Wait()
	if r.alone && !r.attended.IsZero() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
		defer cancel()
		_ = r.update(ctx, func(tx *store.Tx) error { return tx.AttendRollout(ctx, r.id, time.Time{}) }) // It lapses anyway.
	}
}

// turn does what can be done now, running targets first, and reports whether anything moved.
func (r *runner) turn(ctx context.Context) (moved bool, err error) {
	if moved, err = r.settle(ctx); err != nil {
		return false, err
	}
	// Launches are counted before the rollout is read, so that none is missed between the two.
	launches := r.launches()
	rollout, err := r.store.Rollout(ctx, r.id)
	if api.HasCode(err, api.CodeNotFound) || err == nil && (!course.Active(&rollout) || !r.alone && !r.engine.Mine(r.id)) {
		return false, errStill
	}
	if err == nil && r.order == nil {
		r.order, err = r.Service.order(ctx, rollout)
	}
	if err != nil {
		return false, err
	}
	r.running = course.Counts(&rollout).Running
	if time.Since(r.tended) >= tendEvery {
		if restored, err := r.store.AwaitsTakeover(ctx); err != nil || restored {
			return false, err
		}
		if err := r.tend(ctx, &rollout); err != nil {
			return false, err
		}
		r.tended = time.Now()
	}
	switch work := course.Next(&rollout, r.now()); {
	case work.Begin:
		return true, r.begin(ctx)
	case work.Gate:
		r.check(ctx, gateJob, func() (time.Time, error) { return r.checkGate(ctx, rollout.Wave) })
	case work.Soak:
		r.check(ctx, soakJob, func() (time.Time, error) { return r.checkSoak(ctx, &rollout) })
	case work.Slots > launches:
		started, err := r.fill(ctx, &rollout, work.Slots-launches)
		return moved || started, err
	}
	return moved, nil
}

// settle ends the targets whose operations have.
func (r *runner) settle(ctx context.Context) (bool, error) {
	seen, err := r.store.Endings(ctx, r.id)
	if err != nil || len(seen) == 0 {
		return false, err
	}
	return true, r.amend(ctx, r.id, func(tx *store.Tx, turn *course.Turn) error {
		endings, err := tx.Endings(ctx, r.id)
		for _, ending := range endings {
			turn.Settle(ending.Target, ending.Operation, ending.Exists)
		}
		return err
	})
}

// tend says that the rollout is being run, and sees to the running targets that need it.
func (r *runner) tend(ctx context.Context, rollout *model.Rollout) error {
	if now := r.now(); now.Sub(r.attended) > attendFor/3 || rollout.Attended.Before(now) {
		if err := r.update(ctx, func(tx *store.Tx) error { return tx.AttendRollout(ctx, r.id, now.Add(attendFor)) }); err != nil {
			return err
		}
		r.attended = now
	}
	running, err := r.store.Targets(ctx, r.id, api.RolloutRunning, 0, 0)
	for _, target := range running {
		switch {
		case err != nil:
		case target.Operation == "":
			err = r.tendBackup(ctx, target)
		case r.alone || rollout.Cancel != "" || target.Cancel != "":
			err = r.tendOperation(caller.In(ctx, target.Project), rollout, target)
		}
	}
	return err
}

func (r *runner) tendOperation(ctx context.Context, rollout *model.Rollout, target model.RolloutTarget) error {
	operation, err := r.store.Operation(ctx, target.Operation)
	switch {
	case err != nil || operation.State.Ended() || operation.State == api.OperationPaused:
		return err
	case course.Stops(rollout, target, operation.Operation, r.now()) && operation.Upkeep:
		// An operation that a user has joined is theirs now, and is no upkeep any more.
		r.spawn(ctx, target.Position, checking, func() error {
			_, err := r.engine.Cancel(ctx, target.Operation)
			return err
		})
	case r.alone && operation.Interrupted:
		return r.engine.TakeUp(ctx, []string{target.Operation})
	}
	return nil
}

// begin starts a scheduled rollout, on the clusters that it selects by now.
func (r *runner) begin(ctx context.Context) error {
	selected, err := r.targets(ctx, r.order)
	if err != nil {
		return err
	}
	return r.amend(ctx, r.id, func(tx *store.Tx, turn *course.Turn) error {
		if !course.Next(&turn.Rollout, turn.Now).Begin {
			return nil
		}
		former, err := tx.Targets(ctx, r.id, "", 0, 0)
		if err != nil {
			return err
		}
		turn.Reopen(r.order.Spec, former, selected)
		return tx.DropTargets(ctx, r.id)
	})
}

// spawn does slow work beside the turns, unless the same is being done. Whatever fails is found
// undone by a later turn.
func (r *runner) spawn(ctx context.Context, key int, kind job, work func() error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if _, busy := r.jobs[key]; busy {
		return
	}
	r.jobs[key] = kind
	r.working.Go(func() {
		if err := together.Contain(work); err != nil && ctx.Err() == nil {
			r.logger.WarnContext(ctx, "a rollout will try again", "rollout", r.order.Spec.Name, "error", err)
			select {
			case <-ctx.Done():
			case <-time.After(longestRest):
			}
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.jobs, key)
	})
}

// check runs a check when it is due. The check says when it next is.
func (r *runner) check(ctx context.Context, key int, work func() (time.Time, error)) {
	r.mu.Lock()
	due := !r.now().Before(r.notBefore[key])
	r.mu.Unlock()
	if !due {
		return
	}
	r.spawn(ctx, key, checking, func() error {
		next, err := work()
		r.mu.Lock()
		defer r.mu.Unlock()
		r.notBefore[key] = next
		signal(r.wake)
		return err
	})
}

func (r *runner) launches() (count int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, kind := range r.jobs {
		if kind == launching {
			count++
		}
	}
	return count
}

func (r *runner) busyWith(target model.RolloutTarget) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	_, busy := r.jobs[target.Position]
	return busy
}
