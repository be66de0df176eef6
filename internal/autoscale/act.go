package autoscale

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/fault"
	"github.com/drover/drover/internal/plan"
	"github.com/drover/drover/internal/store"
)

// meet begins the change, or says what holds it back. The cheap reasons come first.
func (l *look) meet(ctx context.Context, n need) (obstacle string, err error) {
	if n.obstacle != "" {
		return n.obstacle, nil
	}
	checks := []func(context.Context, need) (string, error){l.allowed, l.atRest, l.cooling, l.health}
	if n.callsOff {
		checks = checks[:1]
	}
	for _, check := range checks {
		if obstacle, err := check(ctx, n); obstacle != "" || err != nil {
			return obstacle, err
		}
	}
	// A quota or a list of hosts may have room for fewer.
	err = l.submit(ctx, n)
	for n.nodes > 1 && (api.HasCode(err, api.CodeQuota) || api.HasCode(err, api.CodeInvalid)) {
		n.nodes /= 2
		err = l.submit(ctx, n)
	}
	switch {
	case err == nil || ctx.Err() != nil || api.HasCode(err, api.CodeStale) || api.HasCode(err, api.CodeNotFound):
		return "", err
	case api.HasCode(err, api.CodeConsent):
		_, risks, _ := strings.Cut(api.AsError(err).Message, "\n")
		return "only a person can accept that " + oneLine(risks), nil
	}
	return explain(api.AsError(fault.Conceal(ctx, l.options.Logger, err))), nil
}

func oneLine(text string) string { return strings.ReplaceAll(strings.TrimSpace(text), "\n", "; ") }

func explain(refusal *api.Error) string {
	if len(refusal.Problems) > 0 {
		return oneLine(refusal.Problems[0].Message)
	}
	return oneLine(refusal.Message)
}

// allowed returns what keeps Drover from acting on the cluster by itself.
func (l *look) allowed(ctx context.Context, _ need) (string, error) {
	err := l.store.CheckMayAct(ctx, l.listing.ID)
	switch {
	case api.HasCode(err, api.CodeBusy):
		return api.AsError(err).Message, nil
	case l.listing.Held:
		return "the cluster is on hold", err
	}
	return "", err
}

func (l *look) atRest(context.Context, need) (string, error) {
	switch cluster, operation := &l.record.Cluster, l.record.Operation; {
	case operation != nil:
		return "operation " + operation.ID + " is unfinished", nil
	case cluster.Lifecycle != api.Ready:
		return "the cluster's state is " + string(cluster.Lifecycle), nil
	case cluster.Converged == nil || cluster.Converged.Revision != cluster.Target.Revision:
		return halfDone, nil
	}
	return "", nil
}

// halfDone is an obstacle because any command carries on with a change that someone canceled.
const halfDone = "a change was left half done; finish it with drover apply, or take it back with drover rollback"

// A change is the last that the autoscaler made to a pool.
type change struct {
	action api.ScalingAction
	ended  time.Time
	failed bool
}

func (l *look) lastChange(ctx context.Context, pool string) (change, error) {
	last, decided := l.scaling.Last[pool]
	if !decided {
		return change{}, nil
	}
	operation, err := l.store.Operation(ctx, last.Operation)
	if api.HasCode(err, api.CodeNotFound) {
		return change{action: last.Action, ended: last.Time}, nil // It has aged out of the history.
	}
	failed := operation.State.Ended() && operation.State != api.OperationSucceeded
	return change{action: last.Action, ended: operation.Finished, failed: failed}, err
}

// cooling counts from the end of the last change, since only then can its effect show. The load
// is read afresh each time, so pods need not wait, and nor need one idle node after another.
func (l *look) cooling(ctx context.Context, n need) (string, error) {
	last, err := l.lastChange(ctx, n.pool)
	until := last.ended.Add(cooldownOf(l.pools()[n.pool]))
	exempt := !n.fromAlert && !last.failed && (n.action == api.AddNode || last.action == api.RemoveNode)
	if err != nil || exempt || !l.now.Before(until) {
		return "", err
	}
	if until.Before(l.watch.due) {
		l.watch.due = until
	}
	return "the pool cools down until " + until.UTC().Format(time.RFC3339), nil
}

// health observes the cluster, once for all needs.
func (l *look) health(ctx context.Context, _ need) (string, error) {
	if l.ailment != nil {
		return *l.ailment, nil
	}
	found, err := l.engine.Examine(ctx, l.record)
	if err != nil {
		return "", err
	}
	l.ailment = new("")
	cluster := &l.record.Cluster
	switch at := slices.IndexFunc(found.Nodes, func(node plan.NodeDiagnosis) bool { return node.Ailment != plan.Well }); {
	case at >= 0:
		*l.ailment = fmt.Sprintf("%s %s", found.Nodes[at].Name, found.Nodes[at].Ailment)
	case found.Health != api.Healthy:
		*l.ailment = "the cluster's health is " + string(found.Health)
	case found.Drifted && cluster.Converged.Serial != cluster.Target.Serial:
		*l.ailment = halfDone
	}
	return *l.ailment, nil
}

// submit allows no risk but that of losing an empty last worker, which a min of 0 asks for. All
// that it judged by is checked again in the transaction.
func (l *look) submit(ctx context.Context, n need) error {
	name := l.listing.Name
	submission := api.Submission{
		Request:   api.Request{Commands: []api.Command{n.command(name, l.pools()[n.pool])}},
		Revisions: map[string]int{name: l.record.Cluster.Target.Revision},
	}
	if n.last {
		submission.Allow = []string{string(api.RiskOutage) + ":" + name}
	}
	message := n.deed() + ", because " + n.reason
	_, err := l.engine.SubmitOn(ctx, submission, engine.Terms{
		Cause: causePrefix + n.deed(), Alone: !n.callsOff,
		First: func(ctx context.Context, tx *store.Tx) error {
			record, err := tx.Record(ctx, name)
			if err != nil {
				return err
			}
			held, err := tx.Held(ctx, name)
			if err == nil && (held || !l.asListed(record)) {
				return errMovedOn
			}
			return err
		},
		Within: func(ctx context.Context, tx *store.Tx, accepted api.Accepted) error {
			at := slices.IndexFunc(accepted.Operations, func(operation api.Operation) bool { return operation.Cluster == name })
			if at < 0 {
				return errMovedOn
			}
			if err := n.checkCost(accepted.Plan); err != nil {
				return err
			}
			return l.note(ctx, tx, n, api.ScalingDecision{Time: l.now.UTC(), Action: n.action, Message: message, Operation: accepted.Operations[at].ID})
		},
	})
	return err
}

// checkCost refuses a plan that costs any node but the one that is meant to go, or that has any
// risk beside the one that comes with a last worker.
func (n need) checkCost(whole api.Plan) error {
	var removes, risks []string
	for _, cluster := range whole.Clusters {
		removes = append(removes, cluster.Removes...)
		for _, risk := range cluster.Reasons {
			risks = append(risks, risk.Reason)
		}
	}
	if n.last && len(risks) > 1 {
		return api.Errorf(api.CodeInvalid, "only a person can accept that %s", strings.Join(risks, ", and that "))
	}
	if len(removes) == 0 || n.action == api.RemoveNode && len(removes) == 1 && (n.node == "" || n.node == removes[0]) {
		return nil
	}
	return api.Errorf(api.CodeInvalid, "that would remove %s, which nobody has approved", strings.Join(removes, ", "))
}

// note stores a decision with its operation.
func (l *look) note(ctx context.Context, tx *store.Tx, n need, decision api.ScalingDecision) error {
	scaling, err := tx.Scaling(ctx, l.listing.ID)
	if err != nil {
		return err
	}
	if n.fromAlert {
		alert := scaling.Alerts[n.key]
		if !pending(alert, l.now) {
			return errMovedOn
		}
		alert.Answered, alert.Operation = true, decision.Operation
		alert.Tries, alert.Before = alert.Tries+1, sizeOf(l.pools()[n.pool], n.volume)
		scaling.Alerts[n.key] = alert
	}
	scaling.Last[n.pool] = decision
	delete(scaling.Refusals, n.key)
	if err := tx.SetScaling(ctx, l.listing.ID, scaling); err != nil {
		return err
	}
	return tx.TellScaling(ctx, l.listing.Name, decision)
}
