package autoscale

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/driver"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/store"
)

// slowestWeighing is the most time between two weighings of a cluster that has something to decide.
const slowestWeighing = time.Minute

var errMovedOn = api.Errorf(api.CodeStale, "the cluster changed while the autoscaler looked at it")

// A look is one at one cluster.
type look struct {
	*Autoscaler
	watch   *watch
	listing store.ScalingListing
	now     time.Time

	// The rest is read only if there is something to weigh.
	record  model.Record
	scaling store.Scaling
	// ailment is nil until the cluster has been examined.
	ailment *string
}

// run costs a cluster that is as it was no query, and one small request if its load is read.
func (l *look) run(ctx context.Context) error {
	w := l.watch
	if w.opened != l.listing.Listing {
		if err := l.open(ctx); err != nil {
			return err
		}
	}
	var waiting string
	var unread error
	if w.meter != nil {
		waiting, unread = w.meter.Waiting(ctx, w.meter.View)
	}
	asked := pendingAlerts(l.listing.Alerts, l.now)
	fingerprint := model.Digest(struct {
		store.Listing
		Held, Read bool
		Waiting    string
		Asked      []string
	}{l.listing.Listing, l.listing.Held, unread == nil, waiting, asked})
	if fingerprint == w.fingerprint && (w.due.IsZero() || l.now.Before(w.due)) {
		return unread
	}
	if err := l.read(ctx); err != nil {
		return err
	}
	if err := l.reopen(ctx); err != nil {
		return err
	}
	w.fingerprint, w.due = fingerprint, l.now.Add(l.period())
	var load driver.Load
	switch {
	case w.meter != nil && unread == nil && (waiting != "" || l.canShrink()):
		load, unread = w.meter.Load(ctx, w.meter.View, driver.LoadHints{Sizes: l.scaling.Sizes, Troubled: l.troubled(ctx)})
	case len(asked) == 0:
		w.due = time.Time{}
	}
	if err := l.weigh(ctx, load); err != nil {
		w.due = l.now.Add(l.period())
		return errors.Join(err, unread)
	}
	return unread
}

func (l *look) read(ctx context.Context) (err error) {
	if l.record, err = l.store.Record(ctx, l.listing.Name); err != nil {
		return err
	}
	if !l.asListed(l.record) {
		return errMovedOn
	}
	l.scaling, err = l.store.Scaling(ctx, l.listing.ID)
	return err
}

func (l *look) asListed(record model.Record) bool {
	return record.Cluster.ID == l.listing.ID && record.Cluster.Target.Serial == l.listing.Serial && (record.Operation != nil) == l.listing.Busy
}

// open follows a change of the cluster's target or operation.
func (l *look) open(ctx context.Context) (err error) {
	w := l.watch
	w.meter.Close()
	w.meter = nil
	if err := l.read(ctx); err != nil {
		return err
	}
	switch cluster := &l.record.Cluster; {
	case !store.Autoscales(cluster.Target.Spec):
		err = l.store.Update(ctx, func(tx *store.Tx) error {
			if now, err := tx.Record(ctx, cluster.Name); err != nil || !l.asListed(now) {
				return err
			}
			return tx.DropScaling(ctx, cluster.ID)
		})
	case cluster.Converged != nil && !cluster.Target.Stopped && !cluster.Target.Delete:
		w.meter, err = l.engine.Meter(l.record)
	}
	if err == nil {
		w.opened = l.listing.Listing
	}
	return err
}

// pools returns those that autoscale.
func (l *look) pools() map[string]api.Pool { return scaledPools(l.record.Cluster.Target.Spec) }

func scaledPools(spec api.Spec) map[string]api.Pool {
	pools := maps.Clone(spec.Pools)
	maps.DeleteFunc(pools, func(_ string, pool api.Pool) bool { return pool.Autoscale == nil })
	return pools
}

func (l *look) canShrink() bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(l.pools())), func(pool api.Pool) bool { return pool.Count > pool.Autoscale.Min })
}

// period lets each pool's cool-down and idle time be seen four times over.
func (l *look) period() time.Duration {
	period := slowestWeighing
	for _, pool := range l.pools() {
		period = min(period, cooldownOf(pool)/4, idleForOf(pool)/4)
	}
	return period
}

// troubled returns the pools that were refused a node, or whose last change went wrong.
func (l *look) troubled(ctx context.Context) map[string]bool {
	troubled := map[string]bool{}
	for name := range l.pools() {
		last, err := l.lastChange(ctx, name)
		troubled[name] = l.scaling.Refusals[podsKey(name)].Obstacle != "" || err == nil && last.failed
	}
	return troubled
}

// weigh begins the first need that nothing holds back, and records why those before it are not met.
func (l *look) weigh(ctx context.Context, load driver.Load) error {
	refusals, needs := map[string]store.ScalingRefusal{}, l.needs(load)
	begun := false
	for _, n := range needs {
		if begun {
			// It is weighed once the operation shows.
			if before, stands := l.scaling.Refusals[n.key]; stands {
				refusals[n.key] = before
			}
			continue
		}
		obstacle, err := l.meet(ctx, n)
		if err != nil {
			return err
		}
		if begun = obstacle == ""; !begun {
			refusals[n.key] = store.ScalingRefusal{Pool: n.pool, Obstacle: obstacle, ScalingDecision: api.ScalingDecision{
				Time: l.now.UTC(), Action: n.action, Message: n.refusal(obstacle),
			}}
		}
	}
	return l.remember(ctx, refusals, load.Sizes)
}

// remember tells each refusal that is new, and writes nothing if all is as it was.
func (l *look) remember(ctx context.Context, refusals map[string]store.ScalingRefusal, sizes map[string]string) error {
	sameObstacle := func(a, b store.ScalingRefusal) bool { return a.Obstacle == b.Obstacle }
	if maps.EqualFunc(refusals, l.scaling.Refusals, sameObstacle) && (sizes == nil || maps.Equal(sizes, l.scaling.Sizes)) {
		return nil
	}
	return l.store.Update(ctx, func(tx *store.Tx) error {
		scaling, err := tx.Scaling(ctx, l.listing.ID)
		if err != nil {
			return err
		}
		standing := maps.Clone(refusals)
		for _, key := range slices.Sorted(maps.Keys(refusals)) {
			if before := scaling.Refusals[key]; sameObstacle(before, refusals[key]) {
				standing[key] = before
			} else if err := tx.TellScaling(ctx, l.listing.Name, refusals[key].ScalingDecision); err != nil {
				return err
			}
		}
		if scaling.Refusals = standing; sizes != nil {
			scaling.Sizes = sizes
		}
		return tx.SetScaling(ctx, l.listing.ID, scaling)
	})
}
