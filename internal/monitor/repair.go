package monitor

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/fault"
	"github.com/drover/drover/internal/plan"
	"github.com/drover/drover/internal/store"
)

// repairType is the Type of a repair's operation.
const repairType = "repair"

// mend repairs a node, wipes strays or purges the cluster, or says why it does not.
func (v *visit) mend(ctx context.Context) error {
	target, idle := &v.record.Cluster.Target, v.record.Operation == nil
	if !anyDown(v.condition.Nodes) {
		v.watch.progress = nil
	}
	switch {
	case target.Delete:
	case !target.KeepUntil.IsZero():
		return v.purge(ctx)
	case anyDown(v.condition.Nodes):
		return v.repair(ctx)
	case !idle:
		return nil
	case len(v.found.Returned) > 0 && v.condition.Hold == nil && engine.UpkeepObstacle(v.record) == nil:
		return v.intervene(ctx, "repair: wipe replaced hosts",
			measure{verb: api.VerbStart, trouble: "the host of the replaced " + strings.Join(v.found.Returned, ", ") + " is back", done: "wiped"})
	}
	return v.explain(ctx, v.watch.edited)
}

func (v *visit) purge(ctx context.Context) error {
	until := v.record.Cluster.Target.KeepUntil
	v.lookAgain(until)
	switch {
	case v.now.Before(until) || v.record.Operation != nil:
		return v.explain(ctx, nil)
	case v.condition.Hold != nil:
		return v.explain(ctx, &api.RepairStatus{Message: "its time has ended, and it is not purged while it is on hold"})
	}
	return v.intervene(ctx, "purge", measure{verb: api.VerbPurge, trouble: "it was kept until " + moment(until), done: "purged"})
}

func (v *visit) repair(ctx context.Context) error {
	past, err := v.store.Interventions(ctx, v.record.Cluster.ID)
	if err != nil {
		return err
	}
	verdict := triage{v.record, v.found.Diagnosis, v.condition, past, v.advancing(), v.now}.decide()
	// The longer it has been broken, the less it matters how soon a change is seen.
	after := policyOf(&v.record.Cluster.Target, "").after
	v.lookAgain(v.now.Add(clamp(max(after, v.now.Sub(verdict.downSince))/4, time.Second, v.options.Interval)))
	v.lookAgain(verdict.due)
	switch {
	case verdict.status != nil:
		return v.explain(ctx, verdict.status)
	case verdict.verb == "":
		return nil
	}
	err = v.withinLimits(ctx, v.store.Reader, verdict.verb)
	if err == nil {
		err = v.checkFleet(ctx, verdict)
	}
	if err != nil {
		return v.refused(ctx, verdict.measure, err)
	}
	return v.intervene(ctx, "repair: "+string(verdict.verb)+" "+verdict.node, verdict.measure)
}

// advancing returns the stuck nodes that are not known to stand still.
func (v *visit) advancing() map[string]bool {
	advancing, progress := map[string]bool{}, map[string]string{}
	for _, node := range v.found.Nodes {
		if node.Ailment == plan.Stuck && node.Progress != "" {
			progress[node.Name], advancing[node.Name] = node.Progress, node.Progress != v.watch.progress[node.Name]
		}
	}
	v.watch.progress = progress
	return advancing
}

// intervene counts a repair against the limits in the transaction that begins it, so that replicas
// cannot pass them together. It returns errBegun if it did.
func (v *visit) intervene(ctx context.Context, cause string, m measure) error {
	id, limited, status := v.record.Cluster.ID, m.verb != api.VerbPurge, m.say(", so it is "+m.done, "")
	i := engine.Intervention{Record: v.record, Verb: m.verb, Node: m.node, Type: string(m.verb), Cause: cause}
	if limited {
		i.Type = repairType
	}
	i.Within = func(ctx context.Context, tx *store.Tx, _ api.Operation) error {
		condition, err := tx.Condition(ctx, id)
		if err != nil {
			return err
		}
		if condition.Hold != nil {
			return errMovedOn
		}
		if limited {
			err = v.withinLimits(ctx, tx.Reader, i.Verb)
		}
		if limited && err == nil {
			err = tx.AddIntervention(ctx, store.Intervention{ClusterID: id, Node: i.Node, Verb: i.Verb, Began: v.now})
		}
		if err != nil {
			return err
		}
		return v.storeStatus(ctx, tx, &condition, status)
	}
	operation, err := v.engine.Intervene(ctx, i)
	if err != nil {
		return v.refused(ctx, m, err)
	}
	v.options.Logger.InfoContext(ctx, "the monitor intervenes", "project", v.watch.project, "cluster", v.watch.name, "operation", operation.ID, "reason", status.Message)
	return errBegun
}

// refused explains why a measure is not taken.
func (v *visit) refused(ctx context.Context, m measure, cause error) error {
	if ctx.Err() != nil || api.HasCode(cause, api.CodeStale) {
		return cmp.Or(ctx.Err(), cause)
	}
	v.lookAgain(v.now.Add(v.options.Interval))
	why := v.shown(ctx, cause)
	if why.Code == api.CodeConsent && m.verb != api.VerbStart {
		why.Remedy = fmt.Sprintf("Repair accepts no risk. To decide for yourself: drover %s %s %s", m.verb, v.watch.name, m.node)
	}
	return v.explain(ctx, m.say(", and is not "+m.done+" for now: "+why.Message, why.Remedy))
}

// shown returns an error as the cluster's user may read it, on one line.
func (v *visit) shown(ctx context.Context, cause error) *api.Error {
	shown := fault.ConcealAs(ctx, v.options.Logger, "monitor-"+v.watch.id, cause)
	for _, problem := range shown.Problems {
		shown.Message += ": " + problem.Message
	}
	shown.Message, shown.Problems = strings.ReplaceAll(shown.Message, "\n", ": "), nil
	return shown
}

// explain stores the monitor's word on the cluster if that is new.
func (v *visit) explain(ctx context.Context, status *api.RepairStatus) error {
	if was := v.condition.Repair; was == status || was != nil && status != nil && *was == *status {
		return nil
	}
	return v.update(ctx, func(tx *store.Tx, condition *store.Condition) error { return v.storeStatus(ctx, tx, condition, status) })
}

func (v *visit) storeStatus(ctx context.Context, tx *store.Tx, condition *store.Condition, status *api.RepairStatus) error {
	condition.Repair = status
	if err := tx.Observe(ctx, v.record.Cluster.ID, condition.Observation); err != nil || status == nil {
		return err
	}
	return v.tell(ctx, tx, api.EventRepair, status.Message)
}
