package monitor

import (
	"context"
	"slices"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/fleet/window"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/store"
)

// How long after one try a task is tried again.
const (
	retryPause = time.Hour
	// Replicas of two builds would otherwise replace each other's agents without end.
	agentPause = 23 * time.Hour
)

// certificatesDue reports whether they have passed two thirds of their life. Starting a stopped cluster renews them.
func (v *visit) certificatesDue() bool {
	target := &v.record.Cluster.Target
	return !v.found.Renew.IsZero() && v.now.After(v.found.Renew) && !target.Stopped && !target.Delete
}

// renewCertificates waits for a window and a well cluster for the first half of the time that is left.
func (v *visit) renewCertificates(ctx context.Context) error {
	found := &v.found
	if !v.certificatesDue() {
		v.lookAgain(found.Renew.Add(time.Millisecond))
		return nil
	}
	spare := found.Expire.Sub(found.Renew)
	urgent, pause := found.Renew.Add(spare/2), min(retryPause, spare/8)
	v.lookAgain(urgent)
	wanted := api.Upkeep{State: api.UpkeepPending, Task: api.UpkeepCertificates, Reason: "they expire at " + moment(found.Expire)}
	if !found.SignerExpires.IsZero() && !found.SignerExpires.After(found.Expire) {
		wanted.State = api.UpkeepActionNeeded
		wanted.Reason += ", with their CA. Change that: apply a new tls.ca, or run drover rotate-certificates " + v.watch.name + " --ca"
		return v.show(ctx, wanted)
	}
	if v.now.Before(urgent) {
		return v.inWindow(ctx, wanted, pause)
	}
	if obstacle := engine.UpkeepObstacle(v.record); obstacle != nil {
		return v.show(ctx, blocked(wanted, obstacle))
	}
	wanted.State = api.UpkeepUnplanned
	return v.begin(ctx, wanted, pause)
}

// keepUp does the upkeep that an admin has announced, or else upgrades the agents.
func (v *visit) keepUp(ctx context.Context) error {
	stored := v.condition.Upkeep
	switch {
	case stored.Operation != "":
		return v.followUpkeep(ctx)
	case stored.Announced && stored.State == api.UpkeepPending:
		return v.inWindow(ctx, stored, 0)
	case stored.Announced || v.certificatesDue():
		return nil
	case v.found.AgentOutdated && !v.record.Cluster.Target.Stopped:
		return v.inWindow(ctx, api.Upkeep{State: api.UpkeepPending, Task: api.UpkeepAgent, Reason: "its agents are of another build than the server"}, agentPause)
	}
	return v.show(ctx, api.Upkeep{State: api.UpkeepNone})
}

// followUpkeep ends upkeep that is done before the operation that it joined, and tells the user
// when its own operation is held up by a node that repair will not cure.
func (v *visit) followUpkeep(ctx context.Context) error {
	operation, upkeep := v.record.Operation, v.condition.Upkeep
	switch repair := v.condition.Repair; {
	case operation == nil || operation.ID != upkeep.Operation || !operation.Upkeep && !v.certificatesDue():
		upkeep = api.Upkeep{State: api.UpkeepNone, LastFailure: upkeep.LastFailure}
	case operation.Upkeep && repair != nil && repair.Remedy != "" && waitsFor(operation, repair.Node):
		upkeep.State, upkeep.Reason = api.UpkeepActionNeeded, repair.Message+". "+repair.Remedy
	}
	return v.replaceUpkeep(ctx, upkeep)
}

// inWindow begins pending upkeep once nothing speaks against it.
func (v *visit) inWindow(ctx context.Context, wanted api.Upkeep, pause time.Duration) error {
	obstacle := engine.UpkeepObstacle(v.record)
	if obstacle != nil && !wanted.Announced {
		return v.show(ctx, blocked(wanted, obstacle))
	}
	calendar, err := v.store.Calendar(ctx)
	if err != nil {
		return err
	}
	from := v.now
	if wanted.NotBefore.After(from) {
		from = wanted.NotBefore
	}
	if opening := window.For(v.record.Cluster.Target.Spec, calendar).Next(from); !opening.OpenAt(from) {
		from = opening.Opens
	}
	if from.After(v.now) && !wanted.Announced {
		wanted.NotBefore = from
	}
	v.lookAgain(from)
	if from.After(v.now) || obstacle != nil || v.condition.Hold != nil || !v.convenient(wanted.Task) {
		return v.show(ctx, wanted)
	}
	wanted.State = api.UpkeepPlanned
	return v.begin(ctx, wanted, pause)
}

// convenient reports whether a task would run now without waiting for anything. An operation
// that waits may do so for long, so certificates do not wait for its end.
func (v *visit) convenient(task api.UpkeepTask) bool {
	if operation := v.record.Operation; operation != nil {
		return task == api.UpkeepCertificates && operation.State == api.OperationWaiting
	}
	return !anyDown(v.condition.Nodes)
}

func blocked(upkeep api.Upkeep, obstacle *api.Error) api.Upkeep {
	upkeep.State, upkeep.Reason = api.UpkeepActionNeeded, upkeep.Reason+", and "+obstacle.Message+". "+obstacle.Remedy
	return upkeep
}

// begin returns errBegun if it did. Otherwise the upkeep stays pending.
func (v *visit) begin(ctx context.Context, wanted api.Upkeep, pause time.Duration) error {
	pending := wanted
	pending.State = api.UpkeepPending
	last, err := v.lastTry(ctx, wanted.Task)
	if err != nil {
		return err
	}
	if next := last.Add(pause); v.now.Before(next) {
		v.lookAgain(next)
		return v.show(ctx, pending)
	}
	paced := func(ctx context.Context, from store.Reader) error {
		if wanted.State == api.UpkeepUnplanned {
			return nil
		}
		return v.withinPace(ctx, from)
	}
	if err = paced(ctx, v.store.Reader); err == nil {
		_, err = v.engine.StartUpkeep(ctx, v.record, wanted, func(ctx context.Context, tx *store.Tx, condition store.Condition) error {
			if model.Digest(condition.Upkeep) != model.Digest(v.condition.Upkeep) || condition.Hold != nil && v.condition.Hold == nil {
				return errMovedOn
			}
			if err := paced(ctx, tx.Reader); err != nil {
				return err
			}
			return tx.AddIntervention(ctx, store.Intervention{ClusterID: v.record.Cluster.ID, Task: wanted.Task, Began: v.now})
		})
	}
	switch {
	case err == nil:
		return errBegun
	case ctx.Err() != nil || api.HasCode(err, api.CodeStale):
		return err
	case api.HasCode(err, api.CodeRateLimited) || api.HasCode(err, api.CodeBusy):
		v.lookAgain(v.watch.slot(v.now, max(time.Minute, v.options.Interval)))
		return v.show(ctx, pending)
	}
	return v.couldNotBegin(ctx, pending, err)
}

// couldNotBegin gives up what an admin announced. What Drover wants by itself is tried again.
func (v *visit) couldNotBegin(ctx context.Context, pending api.Upkeep, cause error) error {
	failure := &api.UpkeepFailure{Task: pending.Task, Time: v.now, Error: v.shown(ctx, cause)}
	switch stored := v.condition.Upkeep; {
	case pending.Announced:
		pending = api.Upkeep{State: api.UpkeepNone}
	case stored.Announced:
		pending = stored
	}
	pending.LastFailure = failure
	v.lookAgain(v.now.Add(v.options.Interval))
	return v.replaceUpkeep(ctx, pending)
}

func (v *visit) lastTry(ctx context.Context, task api.UpkeepTask) (last time.Time, err error) {
	past, err := v.store.Interventions(ctx, v.record.Cluster.ID)
	if at := slices.IndexFunc(past, func(earlier store.Intervention) bool { return earlier.Task == task }); at >= 0 {
		last = past[at].Began
	}
	if failure := v.condition.Upkeep.LastFailure; failure != nil && failure.Task == task && failure.Time.After(last) {
		last = failure.Time
	}
	return last, err
}

// show stores upkeep that has not begun, unless some is under way or an admin has announced any.
func (v *visit) show(ctx context.Context, upkeep api.Upkeep) error {
	stored := v.condition.Upkeep
	if stored.Announced || stored.Operation != "" {
		return nil
	}
	upkeep.LastFailure = stored.LastFailure
	return v.replaceUpkeep(ctx, upkeep)
}

func (v *visit) replaceUpkeep(ctx context.Context, upkeep api.Upkeep) error {
	was := model.Digest(v.condition.Upkeep)
	if model.Digest(upkeep) == was {
		return nil
	}
	return v.update(ctx, func(tx *store.Tx, condition *store.Condition) error {
		before := condition.Upkeep
		if model.Digest(before) != was {
			return errMovedOn
		}
		condition.Upkeep = upkeep
		return engine.NoteUpkeep(ctx, tx, v.record, before, upkeep)
	})
}
