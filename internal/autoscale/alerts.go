package autoscale

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/caller"
	"github.com/drover/drover/internal/store"
)

// mostInGroup bounds the work of one request.
const mostInGroup = 10_000

var _ api.AlertReceiver = (*Autoscaler)(nil)

// A delivery is one alert with its receipt.
type delivery struct {
	api.Alert
	receipt *api.AlertReceipt
}

func (d delivery) reject(cause error) {
	d.receipt.Outcome, d.receipt.Reason = api.AlertRejected, cause.Error()
}

// SendAlerts implements api.AlertReceiver. It only stores what was asked, which outlasts a crash.
func (a *Autoscaler) SendAlerts(ctx context.Context, cluster string, group api.AlertGroup) (api.AlertReceipts, error) {
	if len(group.Alerts) == 0 || len(group.Alerts) > mostInGroup {
		return api.AlertReceipts{}, api.Errorf(api.CodeInvalid, "the body must have from 1 to %d alerts, and has %d", mostInGroup, len(group.Alerts)).
			WithRemedy("Send what Alertmanager's webhook does. Its max_alerts limits how many.")
	}
	receipts, byCluster := make([]api.AlertReceipt, len(group.Alerts)), map[string][]delivery{}
	for i, alert := range group.Alerts {
		receipts[i] = api.AlertReceipt{Alert: nameOf(alert), Cluster: cluster}
		d := delivery{alert, &receipts[i]}
		if err := d.address(caller.Project(ctx)); err != nil {
			d.reject(err)
		} else if d.receipt.Outcome == "" {
			byCluster[d.receipt.Cluster] = append(byCluster[d.receipt.Cluster], d)
		}
	}
	for _, name := range sortedKeys(byCluster) {
		if err := a.store.Update(ctx, func(tx *store.Tx) error { return a.deliver(ctx, tx, name, byCluster[name]) }); err != nil {
			return api.AlertReceipts{}, err
		}
	}
	if slices.ContainsFunc(receipts, func(r api.AlertReceipt) bool { return r.Outcome == api.AlertAccepted }) {
		select {
		case a.wake <- struct{}{}:
		default:
		}
	}
	return api.AlertReceipts{Alerts: receipts}, a.checkReceipts(ctx, receipts)
}

// address fills in the action and the cluster.
func (d delivery) address(project string) (err error) {
	r := d.receipt
	if r.Action, err = actionOf(d.Alert); err != nil {
		return err
	}
	switch named := field(d.Alert, "project"); {
	case r.Action == "":
		r.Outcome, r.Reason = api.AlertIgnored, "it has no label or annotation named action"
	case d.Status != firing && d.Status != resolved:
		return fmt.Errorf("its status is %q, and must be %s or %s", tidy(d.Status), firing, resolved)
	case r.Cluster != "":
	case named != "" && named != project:
		// Two projects may each have a cluster of one name.
		return fmt.Errorf("it is about the project %q, and was sent to %s", named, project)
	default:
		if r.Cluster = field(d.Alert, "cluster", "kafka_cr"); r.Cluster == "" {
			return errors.New("it has no label or annotation named cluster")
		}
	}
	return nil
}

// deliver notes one cluster's alerts.
func (a *Autoscaler) deliver(ctx context.Context, tx *store.Tx, name string, deliveries []delivery) error {
	record, err := tx.Record(ctx, name)
	if api.HasCode(err, api.CodeNotFound) {
		for _, d := range deliveries {
			d.reject(fmt.Errorf("there is no cluster %q", tidy(name)))
		}
		return nil
	} else if err != nil {
		return err
	}
	scaling, err := tx.Scaling(ctx, record.Cluster.ID)
	if err != nil {
		return err
	}
	// An alert that goes on, or has just ended, must be heard before one that starts beside it.
	slices.SortStableFunc(deliveries, func(a, b delivery) int { return a.StartsAt.Compare(b.StartsAt) })
	spec, now := record.Cluster.Target.Spec, a.options.Now().UTC()
	for _, d := range deliveries {
		wish, err := wishOf(d.Alert, d.receipt.Action, spec)
		key := fmt.Sprintf("alert %s %s/%s %s", wish.Action, wish.Pool, wish.Volume, wish.Name)
		known, heard := scaling.Alerts[key]
		if err == nil && !heard && !makeRoom(scaling.Alerts, now) {
			err = fmt.Errorf("the cluster has %d other alerts firing", mostAlerts)
		}
		if err != nil {
			d.reject(err)
			continue
		}
		if !heard {
			known = wish
		}
		known.By = wish.By
		if err := d.join(ctx, tx, &known, cooldownOf(spec.Pools[wish.Pool]), now); err != nil {
			return err
		}
		scaling.Alerts[key] = known
	}
	return tx.SetScaling(ctx, record.Cluster.ID, scaling)
}

// join adds the alert to what is known of its like, and tells of the first time that it repeats.
func (d delivery) join(ctx context.Context, tx *store.Tx, known *store.HeardAlert, cooldown time.Duration, now time.Time) error {
	rested, err := hasRested(ctx, tx, *known, cooldown, now)
	if err != nil {
		return err
	}
	d.receipt.Pool, d.receipt.Outcome = known.Pool, hear(known, d.Alert, rested, now)
	if d.receipt.Outcome != api.AlertRepeated || known.Told {
		return nil
	}
	known.Told = true
	message := fmt.Sprintf("not acting again on alert %s for %s: it counts anew once it has stayed resolved for a cool-down after the change", known.Name, known.Pool)
	return tx.TellScaling(ctx, d.receipt.Cluster, api.ScalingDecision{Action: known.Action, Message: message})
}

// checkReceipts fails only if no alert was of use. After a failure Alertmanager forgets that it
// has sent a group, and then would not say when the others in it resolve.
func (a *Autoscaler) checkReceipts(ctx context.Context, receipts []api.AlertReceipt) error {
	var rejection *api.Error
	useful := false
	for _, r := range receipts {
		if r.Outcome == api.AlertRejected {
			rejection = cmp.Or(rejection, api.Errorf(api.CodeInvalid, "alert %s cannot be acted on: %s", r.Alert, r.Reason))
		} else if r.Outcome != api.AlertIgnored {
			useful = true
		}
	}
	if rejection == nil {
		return nil
	}
	a.options.Logger.WarnContext(ctx, "an alert was rejected", "project", caller.Project(ctx), "reason", rejection.Message)
	if useful {
		return nil
	}
	return rejection
}
