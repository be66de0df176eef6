package fleet

import (
	"context"
	"errors"
	"slices"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/fault"
	"github.com/drover/drover/internal/fleet/course"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/store"
)

// startBackup claims a target for the task backup, which needs no operation. The claim lapses
// unless its runner renews it.
func (r *runner) startBackup(ctx context.Context, read model.RolloutTarget, sight course.Sight) error {
	if err := r.store.CheckMayAct(ctx, read.ClusterID); err != nil {
		return err
	}
	var claimed model.RolloutTarget
	err := r.amend(ctx, r.id, func(tx *store.Tx, turn *course.Turn) error {
		target, err := r.claim(ctx, tx, turn, read, sight, sight.Record.Cluster.Target.Serial)
		if err == nil {
			turn.Start(target, nil, turn.Now.Add(attendFor))
			claimed = turn.Targets[0]
		}
		return err
	})
	if err != nil {
		return err
	}
	r.mu.Lock()
	r.jobs[read.Position] = checking
	r.mu.Unlock()
	return r.backUp(ctx, claimed)
}

// tendBackup renews the claim of a backup that runs here, and takes over one whose claim has lapsed.
func (r *runner) tendBackup(ctx context.Context, read model.RolloutTarget) error {
	ours := r.busyWith(read)
	if left := read.Due.Sub(r.now()); left > attendFor/2 || !ours && left > 0 {
		return nil
	}
	err := r.amend(ctx, r.id, func(tx *store.Tx, turn *course.Turn) error {
		target, err := tx.Target(ctx, r.id, read.Position)
		if err != nil || target.State != api.RolloutRunning || !target.Due.Equal(read.Due) {
			return errors.Join(err, errOvertaken)
		}
		target.Due = turn.Now.Add(attendFor)
		turn.Targets = append(turn.Targets, target)
		return nil
	})
	if err == nil && !ours {
		ctx := r.order.acting(ctx, read.Project)
		r.spawn(ctx, read.Position, checking, func() error { return r.backUp(ctx, read) })
	}
	return err
}

// backUp takes a claimed target's backup, unless an earlier runner got as far as that.
func (r *runner) backUp(ctx context.Context, claimed model.RolloutTarget) error {
	var backup api.Backup
	earlier, failure := r.engine.Backups(ctx, claimed.Cluster)
	if at := slices.IndexFunc(earlier, func(b api.Backup) bool { return !b.Created.Before(claimed.Started) }); at >= 0 {
		backup = earlier[at]
	} else if failure == nil {
		backup, failure = r.engine.CreateBackup(ctx, claimed.Cluster)
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return r.amend(ctx, r.id, func(tx *store.Tx, turn *course.Turn) error {
		target, err := tx.Target(ctx, r.id, claimed.Position)
		if err != nil || target.State != api.RolloutRunning || target.Attempts != claimed.Attempts {
			return err
		}
		serial, err := tx.Serial(ctx, target.ClusterID)
		switch {
		case err != nil:
		case failure == nil:
			target.Backup = backup.ID
			turn.Succeed(target)
		case serial == 0:
			turn.Settle(target, nil, false)
		default:
			turn.Fail(target, fault.Conceal(ctx, r.logger, failure))
		}
		return err
	})
}
