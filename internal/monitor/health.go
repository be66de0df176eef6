package monitor

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/plan"
	"github.com/drover/drover/internal/store"
)

// examine observes the cluster in full, and stores what has changed.
func (v *visit) examine(ctx context.Context) (err error) {
	v.examinations.Add(1)
	v.found, err = v.engine.Examine(ctx, v.record)
	if err == nil && v.newlySilent() {
		v.found, err = v.engine.Examine(ctx, v.record)
	}
	if err != nil {
		return err
	}
	v.now = v.options.Now()
	v.inspectClouds(ctx)
	if model.Digest(observation(v.condition.Observation, v.found.Diagnosis, v.now)) == model.Digest(v.condition.Observation) {
		return nil
	}
	return v.update(ctx, func(tx *store.Tx, condition *store.Condition) error {
		before := condition.Observation
		condition.Observation = observation(before, v.found.Diagnosis, v.now)
		if err := tx.Observe(ctx, v.record.Cluster.ID, condition.Observation); err != nil {
			return err
		}
		if message := news(before, condition.Observation, v.found.Diagnosis); message != "" {
			return v.tell(ctx, tx, api.EventHealth, message)
		}
		return nil
	})
}

// newlySilent reports whether a running member has just failed to serve, which may be only one
// slow answer or an election.
func (v *visit) newlySilent() bool {
	stored := byName(v.condition.Nodes)
	return slices.ContainsFunc(v.found.Nodes, func(node plan.NodeDiagnosis) bool {
		return (node.Ailment == plan.Stuck || node.Ailment == plan.Recovering) && !stored[node.Name].State.Down()
	})
}

// observation returns what to store. It is the same as before unless the cluster has changed.
func observation(before store.Observation, found plan.Diagnosis, now time.Time) store.Observation {
	seen := before
	seen.Health, seen.Drifted, seen.Nodes = found.Health, found.Drifted, nil
	// A cluster is not well again just because its broken node has been written off.
	joining := slices.ContainsFunc(found.Nodes, func(node plan.NodeDiagnosis) bool { return node.Ailment == plan.Changing })
	if joining && before.Health == api.Degraded && seen.Health == api.Healthy {
		seen.Health = api.Degraded
	}
	if seen.Health != before.Health {
		seen.Since = now
	}
	if !found.Expire.IsZero() {
		seen.Renew, seen.Expire = found.Renew, found.Expire
	}
	earlier := byName(before.Nodes)
	for _, diagnosis := range found.Nodes {
		node, was := store.NewNodeHealth(diagnosis.Node, stateOf(diagnosis.Ailment)), earlier[diagnosis.Name]
		node.Drifted = diagnosis.Drifted
		switch {
		case was.State.Down() && diagnosis.Ailment == plan.Changing:
			node.State, node.DownSince = was.State, was.DownSince // Only serving again ends its trouble.
		case was.State.Down() && node.State.Down():
			node.DownSince = was.DownSince
		case node.State.Down():
			node.DownSince = now
		}
		seen.Nodes = append(seen.Nodes, node)
	}
	return seen
}

func byName(nodes []store.NodeHealth) map[string]store.NodeHealth {
	named := make(map[string]store.NodeHealth, len(nodes))
	for _, node := range nodes {
		named[node.Name] = node
	}
	return named
}

func stateOf(ailment plan.Ailment) store.NodeState {
	switch ailment {
	case plan.Well:
		return store.NodeHealthy
	case plan.Resting:
		return store.NodeStopped
	case plan.Changing:
		return store.NodeChanging
	case plan.Recovering:
		return store.NodeRecovering
	case plan.Unreachable:
		return store.NodeUnreachable
	case plan.Lost:
		return store.NodeLost
	default:
		return store.NodeUnhealthy
	}
}

// news words a change of health or drift. An operation's own events tell of the nodes that it changes.
func news(before, seen store.Observation, found plan.Diagnosis) string {
	const shown = 6
	var parts []string
	earlier := byName(before.Nodes)
	for i, node := range seen.Nodes {
		was := earlier[node.Name]
		switch {
		case node.State != was.State && (node.State.Down() || was.State.Down()):
			parts = append(parts, node.Name+" "+found.Nodes[i].Ailment.String())
		case node.Drifted && !was.Drifted:
			parts = append(parts, node.Name+" does not run what the spec says")
		}
	}
	if len(parts) > shown {
		parts = append(parts[:shown], fmt.Sprintf("%d more nodes have changed", len(parts)-shown))
	}
	health := "health is " + string(seen.Health)
	switch {
	case seen.Drifted:
		health += ", with drift"
	case before.Drifted:
		health += ", without drift"
	case seen.Health == before.Health && parts == nil:
		return ""
	}
	return strings.TrimSuffix(health+": "+strings.Join(parts, "; "), ": ")
}
