package engine

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/plan"
	"github.com/drover/drover/internal/provider"
)

func (e *Engine) abilities(config api.Provider, resizes [][2]string) model.Abilities {
	cloud, ok := e.shared.Providers[config.Kind].(provider.OnDemand)
	if !ok {
		return model.Abilities{}
	}
	can := cloud.Abilities(config)
	unfit := slices.DeleteFunc(resizes, func(types [2]string) bool { return can.Fits == nil || can.Fits(types[0], types[1]) })
	return model.Abilities{Resize: can.Resize, GrowDisks: can.GrowDisks, Power: can.Power, Unfit: unfit}
}

// checkCloud asks a cloud about a pool, unless the plan needs nothing new of it, since requests are
// limited and a cloud in trouble must not stand in the way of other changes.
func (p *planning) checkCloud(ctx context.Context, c *change, name string, config api.Provider) error {
	pool := c.proposal.Target.Spec.Pools[name]
	if !p.live || !c.asksOfCloud(name) {
		return nil
	}
	platform, err := p.offers.Get(model.Digest(config)+model.Digest(machinesOf(pool)), func() (platform string, err error) {
		err = p.shared.WithProvider(ctx, c.providers.opened(model.Machine{Provider: config}), func(source provider.Provider, machine model.Machine) error {
			if platform, err = source.Check(ctx, machine.Provider, pool); err != nil {
				return redactorOf(machine.Provider).Error(err)
			}
			return nil
		})
		return platform, err
	})
	if err != nil {
		return err
	}
	c.addPlatform(platform)
	if c.ask.Platforms == nil {
		c.ask.Platforms = map[string]string{}
	}
	c.ask.Platforms[plan.PlatformKey(pool)] = platform
	return nil
}

// machinesOf returns the part of a pool that a cloud has a say in.
func machinesOf(pool api.Pool) api.Pool {
	return api.Pool{Provider: pool.Provider, Machine: pool.Machine, Zones: pool.Zones, Volumes: pool.Volumes}
}

func (c *change) asksOfCloud(pool string) bool {
	cluster, target := &c.record.Cluster, &c.proposal.Target
	return model.Digest(machinesOf(cluster.Target.Spec.Pools[pool])) != model.Digest(machinesOf(target.Spec.Pools[pool])) ||
		!target.Stopped && slices.ContainsFunc(target.Nodes, func(node model.Node) bool { return node.Pool == pool && !cluster.State.Machines[node.Name].Created })
}

// heedPlatforms plans again once the clouds have said what their types are, if there are machines
// that this could keep from being resized in place.
func (p *planning) heedPlatforms(ctx context.Context, c *change) error {
	target := &c.proposal.Target
	if c.retry != nil || len(c.ask.Platforms) == 0 {
		return nil
	}
	if !slices.ContainsFunc(target.Nodes, func(node model.Node) bool {
		machine, pool := c.record.Cluster.State.Machines[node.Name], target.Pool(node.Pool)
		platform, asked := c.ask.Platforms[plan.PlatformKey(pool)]
		return asked && machine.Created && (platform != machine.Location.Platform || machine.Confirmed().Type != cmp.Or(pool.Machine, &api.Machine{}).Type)
	}) {
		return nil
	}
	if err := p.propose(c); err != nil {
		return err
	}
	if err := p.admitTarget(c); err != nil {
		return err
	}
	return p.preflight(ctx, []*change{c})
}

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
	return config.Kind == api.EC2Provider && (config.AccessKey == nil || config.Region == "")
}

func (p *planning) checkAmbient(ctx context.Context, c *change, site model.Site) error {
	alive := false
	for node, machine := range c.record.Cluster.State.Machines {
		alive = alive || machine.Node.Provider == site.Name && (c.facts.Machines[node].Reachable || machine.Asleep())
	}
	if !alive {
		return nil
	}
	if shown, err := p.shows(ctx, c, site.Name, site.Provider); shown || err != nil {
		return err
	}
	return api.Errorf(api.CodeInvalid, "%s shows nothing of %s, so your AWS settings now lead to another account or region", site.Provider.Kind, c.name()).
		WithRemedy("Use those that it was made with. If all of it is gone: drover destroy %s --abandon", c.name())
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
	cluster := &c.record.Cluster
	machines := map[string]bool{}
	for _, machine := range cluster.State.Machines {
		machines[machine.ID] = machine.Node.Provider == name
	}
	return slices.ContainsFunc(items, func(item api.CloudItem) bool {
		return item.ClusterID == cluster.ID && (item.Grounds == name || machines[item.MachineID])
	}), err
}

func (e *Engine) inventory(ctx context.Context, name string, config api.Provider) (items []api.CloudItem, err error) {
	err = e.shared.WithCloud(ctx, name, config, func(cloud provider.OnDemand, config api.Provider) error {
		if items, err = cloud.Inventory(ctx, config); err != nil {
			return redactorOf(config).Error(err)
		}
		return nil
	})
	return items, err
}
