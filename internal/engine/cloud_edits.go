package engine

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/fault"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/provider"
)

// A CloudEdit is something that was changed in a cloud, and not by Drover. None is put right
// unasked, since clients may have come to depend on it.
type CloudEdit struct{ Node, What, Remedy string }

// CloudEdits compares a cluster's firewalls and machine types with what its clouds have.
func (e *Engine) CloudEdits(ctx context.Context, cluster *model.Cluster) (edits []CloudEdit, _ error) {
	for _, name := range slices.Sorted(maps.Keys(cluster.State.Grounds)) {
		found, err := e.editsAt(ctx, &cluster.State, cluster.State.Grounds[name].Through(cluster.Target.Providers))
		if err != nil {
			return edits, fmt.Errorf("the provider %s cannot be asked for changes made by hand: %w", name, err)
		}
		edits = append(edits, found...)
	}
	return edits, nil
}

func (e *Engine) editsAt(ctx context.Context, state *model.State, site model.Site) ([]CloudEdit, error) {
	const patience = 15 * time.Second
	inspector, can := e.shared.Providers[site.Provider.Kind].(provider.Inspector)
	if !can || !site.Settled {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var sight provider.Sight
	err := e.shared.WithCloud(ctx, site.Name, site.Provider, func(_ provider.OnDemand, config api.Provider) (err error) {
		grounds := site.Grounds
		grounds.Provider = config
		if sight, err = inspector.Inspect(ctx, grounds); err != nil {
			return redactorOf(config).Error(err)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return append(firewallEdits(site.Name, sight), machineEdits(state, site.Name, sight)...), nil
}

func firewallEdits(name string, sight provider.Sight) (edits []CloudEdit) {
	const rewritten = " A change to its rules overwrites all of them."
	if sight.NoFirewall {
		return []CloudEdit{{What: name + " shows no firewall for the cluster", Remedy: "Check that the credential is for the cluster's account, and that the firewall still has Drover's tags."}}
	}
	if extra := onlyIn(sight.Open, sight.Wanted); extra != "" {
		edits = append(edits, CloudEdit{What: "the firewall at " + name + " also admits " + extra, Remedy: "Remove that in the cloud, or move it to a firewall of your own." + rewritten})
	}
	if missing := onlyIn(sight.Wanted, sight.Open); missing != "" {
		edits = append(edits, CloudEdit{What: "the firewall at " + name + " no longer admits " + missing, Remedy: "Put that back in the cloud, or narrow the manifest's firewall." + rewritten})
	}
	return edits
}

func onlyIn(these, others []string) string {
	const shown = 4
	left := slices.DeleteFunc(slices.Clone(these), func(each string) bool { return slices.Contains(others, each) })
	if len(left) > shown {
		left = append(left[:shown], fmt.Sprintf("and %d more", len(left)-shown))
	}
	return strings.Join(left, ", ")
}

func machineEdits(state *model.State, name string, sight provider.Sight) (edits []CloudEdit) {
	for _, node := range slices.Sorted(maps.Keys(state.Machines)) {
		machine := state.Machines[node]
		seen, shown := sight.Machines[machine.Location.CloudID]
		if !shown || machine.Node.Provider != name {
			continue
		}
		if seen.Bare {
			edits = append(edits, CloudEdit{node, node + " is no longer behind the cluster's firewall", "Attach it again in the cloud, or replace the node."})
		}
		// With no type on record the cloud chose one, and in mid-resize either may be right.
		if want := machine.Shape.Type; want != "" && !machine.Resizing && seen.Type != want {
			edits = append(edits, CloudEdit{node, fmt.Sprintf("%s has the type %s, and not %s", node, seen.Type, want),
				fmt.Sprintf("Set pools.%s.machine.type to it, or replace the node. A stop and start also brings %s back.", machine.Node.Pool, want)})
		}
	}
	return edits
}

// warnOfEdits asks only the clouds that the plan calls anyway, since those calls may undo an edit.
func (p *planning) warnOfEdits(ctx context.Context, c *change) {
	state := &c.record.Cluster.State
	for _, name := range slices.Sorted(maps.Keys(state.Grounds)) {
		if !p.live || c.record.Operation != nil || !c.callsCloud(name) {
			continue
		}
		site := state.Grounds[name].Through(c.proposal.Target.Providers)
		site.Provider = c.providers.opened(model.Machine{Provider: site.Provider}).Provider
		edits, _ := p.editsAt(ctx, state, site) // A cloud in trouble must not stand in the way of a plan.
		for _, edit := range edits {
			c.proposal.Plan.Warnings = append(c.proposal.Plan.Warnings, edit.What+". "+edit.Remedy)
		}
	}
}

// explainEdits is for a cluster with no operation, whose clouds should be as recorded.
func (e *Engine) explainEdits(ctx context.Context, record model.Record, why *api.Why) {
	edits, err := e.CloudEdits(ctx, &record.Cluster)
	if len(edits) > 0 {
		why.Summary += " It was changed by hand in its cloud."
		// What the monitor last said of that is superseded.
		why.Waits = slices.DeleteFunc(slices.Clone(why.Waits), func(wait api.Wait) bool { return strings.HasPrefix(wait.Reason, EditedByHand) })
	}
	for _, edit := range edits {
		why.Waits = append(slices.Clip(why.Waits), api.Wait{Node: edit.Node, For: "for its user", Reason: edit.What, Remedy: edit.Remedy})
	}
	if err != nil {
		why.Remedy = strings.TrimSpace(why.Remedy + "\n" + fault.Conceal(ctx, e.logger, err).Error())
	}
}

// EditedByHand begins the monitor's word on a cluster that has a CloudEdit.
const EditedByHand = "changed by hand in its cloud, and left so: "
