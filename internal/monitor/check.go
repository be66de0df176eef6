package monitor

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/caller"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/store"
	"github.com/drover/drover/internal/together"
)

// quickestProbe bounds how often a cluster with a short repair.after is probed.
const quickestProbe = 5 * time.Second

// errMovedOn means that what was seen is of a target or an operation that the cluster no longer has.
var errMovedOn = api.Errorf(api.CodeStale, "the cluster changed while it was checked")

// A visit is one check of one cluster.
type visit struct {
	*Monitor
	watch     *watch
	record    model.Record
	condition store.Condition
	found     engine.Examination
	now       time.Time
	// again is when it next needs a full observation.
	again time.Time
}

// check returns when the next one is due.
func (m *Monitor) check(ctx context.Context, w *watch) (due time.Time) {
	ctx = caller.In(ctx, w.project)
	v := &visit{Monitor: m, watch: w}
	err := together.Contain(func() error { return v.run(ctx) })
	now, period := m.options.Now(), m.options.Interval
	if err != nil {
		m.hangUp(w)
		w.lookout = nil
	}
	switch {
	case api.HasCode(err, api.CodeStale):
		return now.Add(min(time.Second, period))
	case api.HasCode(err, api.CodeNotFound):
		return w.slot(now, period)
	case err != nil:
		m.complain(ctx, "the monitor could not check a cluster", err, "project", w.project, "cluster", w.name)
		return w.slot(now, period)
	}
	// On a connection that is kept anyway, a probe costs little.
	kept := w.pooled || w.lookout != nil && m.pooled.Load() < int64(m.options.Connections)
	if policy := policyOf(&v.record.Cluster.Target, ""); kept && policy.mode != modeOff {
		period = clamp(policy.after, quickestProbe, period)
	}
	if due = w.slot(now, period); w.fullAt.Before(due) {
		return w.fullAt
	}
	return due
}

func (v *visit) run(ctx context.Context) error {
	w := v.watch
	if err := v.load(ctx, w.id, w.name); err != nil {
		return err
	}
	if w.fingerprint == v.fingerprint() && v.now.Before(w.fullAt) && v.undisturbed(ctx) {
		return nil
	}
	v.hangUp(w)
	// The first span is cut short, so that clusters that were listed together do not stay together.
	span := fullEvery * v.options.Interval
	w.lookout, w.fingerprint, v.again = nil, "", w.slot(v.now.Add(v.options.Interval), span)
	if w.fullAt = v.again; v.leftToOperation() {
		return nil
	}
	if err := v.examine(ctx); err != nil {
		return err
	}
	if !v.options.WatchOnly {
		if err := v.tend(ctx); err != nil {
			return err
		}
	}
	w.fullAt = v.again
	if v.record.Operation == nil && len(v.record.Cluster.State.Strays) == 0 && !anyDown(v.condition.Nodes) {
		w.lookout, w.fingerprint = v.found.Lookout, v.fingerprint()
	}
	return nil
}

func (v *visit) load(ctx context.Context, id, name string) (err error) {
	if v.record, err = v.store.Record(ctx, name); err != nil {
		return err
	}
	if v.record.Cluster.ID != id {
		return errMovedOn
	}
	v.condition, err = v.store.Condition(ctx, id)
	v.now = v.options.Now()
	return err
}

// fingerprint changes with all that a command or another replica can do to the cluster.
func (v *visit) fingerprint() string {
	return model.Digest(struct {
		Serial    int64
		Busy      bool
		Condition store.Condition
	}{v.record.Cluster.Target.Serial, v.record.Operation != nil, v.condition})
}

func (v *visit) undisturbed(ctx context.Context) bool {
	if v.watch.lookout == nil {
		return v.record.Cluster.Target.Stopped
	}
	v.probes.Add(1)
	same := v.watch.lookout.Unchanged(ctx, v.record)
	v.keep(v.watch)
	return same
}

// leftToOperation reports whether there is nothing to learn that the operation at work does not know.
func (v *visit) leftToOperation() bool {
	cluster, operation := &v.record.Cluster, v.record.Operation
	if operation == nil {
		return false
	}
	// Most are over in a moment.
	young := v.options.Interval / 2
	if v.now.Sub(operation.Created) < young && !anyDown(v.condition.Nodes) {
		v.watch.fullAt = operation.Created.Add(young)
		return true
	}
	return cluster.Target.Delete || !cluster.State.Bootstrapped
}

func anyDown(nodes []store.NodeHealth) bool {
	return slices.ContainsFunc(nodes, func(node store.NodeHealth) bool { return node.State.Down() })
}

// tend does what the observation calls for. One check begins one thing at most.
func (v *visit) tend(ctx context.Context) error {
	if err := v.store.CheckMayAct(ctx, v.record.Cluster.ID); api.HasCode(err, api.CodeBusy) {
		v.lookAgain(v.now.Add(v.options.Interval))
		return nil
	} else if err != nil {
		return err
	}
	if err := v.endHold(ctx); err != nil {
		return err
	}
	// Certificates come first, as their expiry makes every member look broken.
	for _, duty := range []func(context.Context) error{v.renewCertificates, v.followAddresses, v.mendOutside, v.mend, v.keepUp} {
		if err := duty(ctx); errors.Is(err, errBegun) {
			v.lookAgain(v.now.Add(min(quickestProbe, v.options.Interval)))
			return nil
		} else if err != nil {
			return err
		}
	}
	return nil
}

// errBegun ends a check that has begun or joined an operation.
var errBegun = errors.New("an operation has begun")

// lookAgain asks for a full observation by a time.
func (v *visit) lookAgain(at time.Time) {
	if at.After(v.now) && at.Before(v.again) {
		v.again = at
	}
}

func (v *visit) endHold(ctx context.Context) error {
	id := v.record.Cluster.ID
	hold, err := v.store.Hold(ctx, id)
	if err != nil || hold == nil {
		return err
	}
	if hold.Lasts(v.now) {
		v.lookAgain(hold.Until)
		return nil
	}
	return v.update(ctx, func(tx *store.Tx, condition *store.Condition) error {
		if hold, err := tx.Hold(ctx, id); err != nil || hold == nil || hold.Lasts(v.now) {
			return err
		}
		condition.Hold = nil
		if err := tx.SetHold(ctx, id, nil); err != nil {
			return err
		}
		return v.tell(ctx, tx, api.EventHold, "the hold has run out")
	})
}

// update changes the cluster's condition, unless the cluster has moved on since it was read.
func (v *visit) update(ctx context.Context, change func(*store.Tx, *store.Condition) error) error {
	var condition store.Condition
	err := v.store.Update(ctx, func(tx *store.Tx) error {
		was := v.record
		now, err := tx.Record(ctx, was.Cluster.Name)
		if err != nil {
			return err
		}
		if now.Cluster.ID != was.Cluster.ID || now.Cluster.Target.Serial != was.Cluster.Target.Serial || (now.Operation == nil) != (was.Operation == nil) {
			return errMovedOn
		}
		if condition, err = tx.Condition(ctx, was.Cluster.ID); err != nil {
			return err
		}
		return change(tx, &condition)
	})
	if err == nil {
		v.condition = condition
	}
	return err
}

func (v *visit) tell(ctx context.Context, tx *store.Tx, kind api.EventType, message string) error {
	return tx.AddEvents(ctx, []api.Event{{Cluster: v.record.Cluster.Name, Type: kind, Message: message}})
}

func moment(at time.Time) string { return at.UTC().Format(time.RFC3339) }
