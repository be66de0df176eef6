package engine

import (
	"cmp"
	"context"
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

func (e *Engine) inventory(ctx context.Context, name string, config api.Provider) (items []api.CloudItem, err error) {
	err = e.shared.WithCloud(ctx, name, config, func(cloud provider.OnDemand, config api.Provider) error {
		if items, err = cloud.Inventory(ctx, config); err != nil {
			return redactorOf(config).Error(err)
		}
		return nil
	})
	return items, err
}
