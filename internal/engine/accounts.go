package engine

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

// checkAccounts refuses settings under which a cloud no longer shows what the cluster has there.
// Its machines would be taken for gone, and their deletion for done.
func (p *planning) checkAccounts(ctx context.Context, c *change) error {
	if command := c.ask.Command; !p.live || command != nil && command.Verb == api.VerbAbandon {
		return nil
	}
	sites := c.record.Cluster.State.Grounds
	for _, name := range slices.Sorted(maps.Keys(sites)) {
		site := sites[name]
		now := site.Through(c.proposal.Target.Providers).Provider
		var err error
		if model.Digest(now) != model.Digest(site.Provider) {
			err = p.checkSuccessor(ctx, c, site, now)
		} else if ambient(now) && c.callsCloud(name) {
			err = p.checkAmbient(ctx, c, site)
		}
		if err != nil {
			return at("providers."+name, err)
		}
	}
	return nil
}

const otherAccountRemedy = "Give the provider its former account, region and endpoint. To move, add a provider with another name and point the pools at that."

func (p *planning) checkSuccessor(ctx context.Context, c *change, site model.Site, now api.Provider) error {
	if shown, err := p.shows(ctx, c, site.Name, now); shown || err != nil {
		return err
	}
	// If the former settings show nothing either, or never worked, there is nothing to lose sight of.
	shown, err := p.shows(ctx, c, site.Name, site.Provider)
	if !shown && (err == nil || !site.Made) {
		return nil
	}
	return api.Errorf(api.CodeInvalid, "with these settings %s shows nothing of %s, so they lead to another account or region", now.Kind, c.name()).WithRemedy(otherAccountRemedy)
}

// ambient reports whether something outside the manifest has a say in which account is reached.
func ambient(config api.Provider) bool {
	return config.Kind == api.ExecProvider || config.Kind == api.EC2Provider && (config.AccessKey == nil || config.Region == "")
}

// mustShow reports whether the right account is sure to list something of the cluster's. Machines
// that are silent prove nothing, since they may have been deleted, and a program need not list grounds.
func mustShow(site model.Site, state *model.State, facts model.Facts) bool {
	for node, machine := range state.Machines {
		if machine.Node.Provider == site.Name && (facts.Machines[node].Reachable || machine.Asleep() && !machine.Leaving) {
			return true
		}
	}
	return site.Made && site.Provider.Kind != api.ExecProvider
}

func elsewhere(site model.Site, cluster string) *api.Error {
	settings := "your AWS settings"
	if site.Provider.Kind == api.ExecProvider {
		settings = "its program's variables or settings"
	}
	return api.Errorf(api.CodeInvalid, "%s shows nothing of %s, so %s now lead to another account or region", site.Provider.Kind, cluster, settings).
		WithRemedy("Run Drover with those that it was made with. If all of it is gone: drover destroy %s --abandon", cluster)
}

func (p *planning) checkAmbient(ctx context.Context, c *change, site model.Site) error {
	state := &c.record.Cluster.State
	sure := mustShow(site, state, c.facts)
	if !sure && len(machinesAt(state, site.Name)) == 0 {
		return nil
	}
	shown, err := p.shows(ctx, c, site.Name, site.Provider)
	switch {
	case sure && !shown:
		return cmp.Or[error](err, elsewhere(site, c.name()))
	case !shown && err == nil:
		c.proposal.Plan.Warnings = append(c.proposal.Plan.Warnings, fmt.Sprintf(
			"%s lists none of the machines of %s, which therefore count as gone. If it leads to another account now, they stay there until you run drover orphans -f FILE in that one",
			site.Name, c.name()))
	}
	return nil
}

// callsCloud reports whether the plan makes, deletes or changes anything at the provider.
func (c *change) callsCloud(name string) bool {
	providers := map[string]string{}
	for _, node := range c.proposal.Target.Nodes {
		providers[node.Name] = node.Provider
	}
	for node, machine := range c.record.Cluster.State.Machines {
		providers[node] = machine.Node.Provider
	}
	return slices.ContainsFunc(c.proposal.Plan.Steps, func(step api.Step) bool {
		return model.Action(step.Action).OnProvider() && (step.Node == "" || providers[step.Node] == name)
	})
}

// shows reports whether a cloud lists anything of the cluster's at one provider.
func (p *planning) shows(ctx context.Context, c *change, name string, config api.Provider) (bool, error) {
	items, err := p.inventories.Get(model.Digest(config), func() ([]api.CloudItem, error) {
		return p.inventory(ctx, name, c.providers.opened(model.Machine{Provider: config}).Provider)
	})
	return lists(items, c.record.Cluster.ID, &c.record.Cluster.State, name), err
}

func lists(items []api.CloudItem, clusterID string, state *model.State, provider string) bool {
	machines := machinesAt(state, provider)
	return slices.ContainsFunc(items, func(item api.CloudItem) bool {
		return item.ClusterID == clusterID && (item.Grounds == provider || machines[item.MachineID])
	})
}

// machinesAt returns the IDs of those on record at one provider.
func machinesAt(state *model.State, provider string) map[string]bool {
	ids := map[string]bool{}
	for _, machine := range state.Machines {
		if machine.Node.Provider == provider {
			ids[machine.ID] = true
		}
	}
	return ids
}
