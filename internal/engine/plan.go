package engine

import (
	"context"
	"maps"
	"slices"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/artifact"
	"github.com/drover/drover/internal/driver"
	"github.com/drover/drover/internal/engine/fanout"
	"github.com/drover/drover/internal/engine/keys"
	"github.com/drover/drover/internal/engine/world"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/plan"
)

// Plan implements api.Service.
func (e *Engine) Plan(ctx context.Context, request api.Request) (api.Plan, error) {
	changes, err := e.changesOf(ctx, request)
	if err != nil {
		return api.Plan{}, err
	}
	if err := (&planning{Engine: e, park: true}).proposeAll(ctx, changes); err != nil {
		return api.Plan{}, err
	}
	return planOf(changes), nil
}

func planOf(changes []*change) api.Plan {
	whole := api.Plan{Clusters: make([]api.ClusterPlan, len(changes))}
	for i, c := range changes {
		whole.Clusters[i] = c.proposal.Plan
	}
	return whole
}

// A planning works out one request. It asks each source a question once, however many clusters have it.
type planning struct {
	*Engine
	// park keeps the connections for a submission.
	park    bool
	patches fanout.Memo[string, string]
	checks  fanout.Memo[string, struct{}]
}

// proposeAll fills in each change's proposal, or reports the faults of all clusters together.
func (p *planning) proposeAll(ctx context.Context, changes []*change) error {
	if slices.ContainsFunc(changes, needsKey) {
		if err := p.store.CheckKey(ctx); err != nil {
			return err
		}
	}
	errs := fanout.Each(changes, parallelClusters, func(_ int, c *change) error { return p.propose(ctx, c) })
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return joinFaults(changes, errs)
}

// needsKey is false for what must work even when the home's key is lost.
func needsKey(c *change) bool {
	command := c.ask.Command
	return command == nil || !slices.Contains([]api.Verb{api.VerbDestroy, api.VerbAbandon, api.VerbPurge}, command.Verb)
}

func (p *planning) propose(ctx context.Context, c *change) error {
	kind, err := p.driverFor(c)
	if err != nil {
		return err
	}
	if c.ask.File != nil && c.ask.Command == nil {
		if err := p.readFile(ctx, kind, c); err != nil {
			return err
		}
	}
	var facts model.Facts
	if c.exists() {
		if c.ask.Published, err = p.store.Published(ctx, c.record.Cluster.ID); err != nil {
			return err
		}
		view, err := p.observe(ctx, kind, c.record, p.park)
		if err != nil {
			return err
		}
		facts = view.Facts
	}
	c.ask.Now = p.now()
	if c.retry != nil {
		c.proposal, err = plan.Retry(kind, c.record, facts, *c.retry, c.ask.Now)
	} else {
		c.proposal, err = plan.Propose(kind, c.record, facts, c.ask)
	}
	if err != nil || c.proposal.Target.Delete || c.proposal.Plan.Action == api.PlanNone {
		return err
	}
	if err := p.checkProviders(ctx, c); err != nil {
		return err
	}
	return p.checkArtifacts(ctx, kind, c)
}

// driverFor goes by what the cluster is, so that the planner can refuse a change of kind.
func (p *planning) driverFor(c *change) (driver.Driver, error) {
	if c.exists() {
		return p.driver(c.record.Cluster.Target.Spec.Kind)
	}
	return p.driver(c.ask.File.Kind)
}

// readFile turns a manifest's spec into what the planner takes.
func (p *planning) readFile(ctx context.Context, kind driver.Driver, c *change) error {
	live := c.record.Cluster.Target.Spec
	if owner := c.record.Cluster.Manifest; c.exists() && owner != c.ask.Manifest {
		return api.Errorf(api.CodeInvalid, "the cluster belongs to the manifest %q", owner).
			WithRemedy("Change it there, or give this one another name.")
	}
	sealed, err := keys.Seal(ctx, p.store, *c.ask.File, live, p.now())
	if err != nil {
		return err
	}
	file := &sealed.Spec
	c.ask.File, c.secrets = file, sealed.Values

	wanted, err := model.ParseVersion(file.Version)
	running, _ := model.ParseVersion(live.Version)
	if err != nil || wanted.Patch >= 0 || c.exists() && (running.Series() == wanted || live.Kind != file.Kind) {
		return nil
	}
	recipe := kind.Packages()[0]
	key := world.PinKey(model.ArtifactRef{Package: recipe.Name, Version: wanted.String(), Source: file.Source}, "")
	c.ask.NewestPatch, err = p.patches.Get(key, func() (string, error) {
		return p.shared.Cache.NewestPatch(ctx, recipe, wanted.String(), file.Source)
	})
	return at(sourcePath(file.Source), err)
}

// sourcePath is the field to blame when software cannot be had.
func sourcePath(source *api.Source) string {
	if source != nil && (source.Kind == api.SourceURL || source.Kind == api.SourcePath) {
		return "source"
	}
	return "version"
}

func (p *planning) checkProviders(ctx context.Context, c *change) error {
	target := &c.proposal.Target
	var faults []error
	for _, name := range slices.Sorted(maps.Keys(target.Spec.Pools)) {
		pool := target.Spec.Pools[name]
		config, ok := target.Providers[pool.Provider]
		if !ok {
			config = api.Provider{Kind: api.LocalProvider}
		}
		c.remote = c.remote || config.Kind != api.LocalProvider
		platform, err := p.checkPool(ctx, config, pool)
		if err != nil {
			faults = append(faults, at("pools."+name+".provider", err))
		} else if !slices.Contains(c.platforms, platform) {
			c.platforms = append(c.platforms, platform)
		}
	}
	return merge(faults)
}

func (p *planning) checkPool(ctx context.Context, config api.Provider, pool api.Pool) (platform string, err error) {
	source, ok := p.shared.Providers[config.Kind]
	if !ok {
		return "", api.Errorf(api.CodeInvalid, "this build of Drover has no provider of kind %q", config.Kind)
	}
	return source.Check(ctx, config, pool)
}

func (p *planning) checkArtifacts(ctx context.Context, kind driver.Driver, c *change) error {
	for _, ref := range c.proposal.Artifacts {
		if ref.Package == model.BackupPackage {
			continue
		}
		recipe, err := world.PackageOf(kind, ref.Package)
		if err != nil {
			return err
		}
		for _, platform := range p.platformsNeeding(c, recipe) {
			key := world.PinKey(ref, platform)
			_, err := p.checks.Get(key, func() (struct{}, error) { return struct{}{}, p.shared.Cache.Check(ctx, recipe, ref, platform) })
			if err != nil && !p.pinnedAndCached(ctx, c, key) {
				return at(sourcePath(ref.Source), err)
			}
		}
	}
	return nil
}

// platformsNeeding returns none if this computer's own software stands in for the package.
func (e *Engine) platformsNeeding(c *change, recipe artifact.Package) []string {
	if !c.remote && e.shared.Cache.HasStandIn(recipe) {
		return nil
	}
	return c.platforms
}

// pinnedAndCached reports whether a cluster can do without the source of software that it has used.
func (p *planning) pinnedAndCached(ctx context.Context, c *change, key string) bool {
	pins, err := p.store.Pins(ctx, c.record.Cluster.ID)
	if err != nil || pins[key] == "" {
		return false
	}
	entries, _ := p.shared.Cache.List()
	return slices.ContainsFunc(entries, func(entry artifact.Entry) bool { return entry.Pin == pins[key] })
}
