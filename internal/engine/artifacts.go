package engine

import (
	"context"
	"maps"
	"slices"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/artifact"
	"github.com/drover/drover/internal/driver"
	"github.com/drover/drover/internal/engine/world"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/plan"
)

// Artifacts implements api.Service.
func (e *Engine) Artifacts(ctx context.Context) ([]api.Artifact, error) {
	entries, err := e.shared.Cache.List()
	if err == nil {
		entries, err = e.ownArtifacts(ctx, entries)
	}
	return artifactsOf(entries), err
}

func artifactsOf(entries []artifact.Entry) []api.Artifact {
	list := []api.Artifact{}
	for _, entry := range entries {
		if shown := entry.Artifact(); !slices.Contains(list, shown) {
			list = append(list, shown)
		}
	}
	return list
}

// FetchArtifacts implements api.Service. It fetches what building each cluster anew would stage,
// and what takes one that exists to its spec. It needs no secret, and reaches no machine.
func (e *Engine) FetchArtifacts(ctx context.Context, file api.Manifest) ([]api.Artifact, error) {
	g := &gathering{planning: &planning{Engine: e}}
	if err := g.addManifest(ctx, file); err != nil {
		return nil, err
	}
	return g.artifacts(), nil
}

// A gathering fetches the software of clusters ahead of their changes.
type gathering struct {
	planning *planning
	// request is set if the software is for another computer, which may have nothing.
	request *api.BundleRequest
	cargo   []artifact.Cargo
}

func (g *gathering) artifacts() []api.Artifact {
	entries := make([]artifact.Entry, len(g.cargo))
	for i, item := range g.cargo {
		entries[i] = item.Entry
	}
	return artifactsOf(entries)
}

func (g *gathering) addManifest(ctx context.Context, file api.Manifest) error {
	changes, err := g.planning.changesOf(ctx, api.Request{Manifest: &file})
	if err != nil {
		return err
	}
	changes = slices.DeleteFunc(changes, func(c *change) bool { return c.ask.File == nil })
	errs := make([]error, len(changes))
	for i, c := range changes {
		if errs[i] = g.planning.admitFetch(ctx, c); errs[i] == nil {
			errs[i] = g.addCluster(ctx, c)
		}
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return joinFaults(changes, errs)
}

// addCluster plans the cluster anew at each version that it will have, so that none is observed.
func (g *gathering) addCluster(ctx context.Context, c *change) error {
	kind, err := g.planning.driver(c.ask.File.Kind)
	if err != nil {
		return err
	}
	spec, live := withoutSecrets(*c.ask.File), c.record.Cluster.Target.Spec
	if !c.exists() || c.record.Cluster.Manifest != c.ask.Manifest || live.Kind != spec.Kind {
		c.record, live = newRecord(c.name()), api.Spec{}
	}
	if g.request != nil && g.request.From[c.name()] != "" {
		live = api.Spec{Version: g.request.From[c.name()], Source: artifact.AccessorySource(spec.Source)}
	}
	running, unknown := model.ParseVersion(live.Version)
	if wanted, _ := model.ParseVersion(spec.Version); unknown == nil && wanted == running.Series() {
		spec.Version = live.Version
	}
	reached, err := g.addSpec(ctx, kind, c, spec)
	if err != nil || unknown != nil || reached == running {
		return err
	}
	for _, stone := range steppingStones(driver.PackagesOf(kind, spec)[0], running, reached) {
		spec.Version, spec.Source = stone.String(), artifact.AccessorySource(spec.Source)
		// Only an early patch needs a step within its own series.
		if _, err := g.addSpec(ctx, kind, c, spec); err != nil && (stone.Series() != running.Series() || !api.HasCode(err, api.CodeInvalid)) {
			return err
		}
	}
	if g.request != nil {
		// Members are staged at the old version until their turn, and a failed change goes back to it.
		spec.Version, spec.Source = live.Version, live.Source
		_, err = g.addSpec(ctx, kind, c, spec)
	}
	return err
}

// steppingStones returns the versions that a change may pass through.
func steppingStones(recipe artifact.Package, from, to model.Version) []model.Version {
	if !recipe.Stepwise || from.Series() == to.Series() {
		return nil
	}
	var stones []model.Version
	for _, text := range recipe.Known {
		known, _ := model.ParseVersion(text)
		up := from.Compare(known) < 0 && known.Compare(to.Series()) < 0
		down := to.Compare(known) < 0 && known.Compare(from.Series()) < 0
		if up || down {
			stones = append(stones, known)
		}
	}
	return stones
}

// withoutSecrets drops the parts of a spec that hold them, none of which has a say in its software.
func withoutSecrets(spec api.Spec) api.Spec {
	spec.TLS, spec.SecretConfig, spec.Backups = nil, nil, nil
	spec.Balancers = maps.Clone(spec.Balancers)
	for name, balancer := range spec.Balancers {
		balancer.DNS = nil
		spec.Balancers[name] = balancer
	}
	if spec.Kafka != nil {
		kafka := *spec.Kafka
		kafka.Users, spec.Kafka = nil, &kafka
	}
	if spec.Kubernetes != nil {
		kubernetes := *spec.Kubernetes
		kubernetes.Addons, spec.Kubernetes = nil, &kubernetes
	}
	return spec
}

// addSpec fetches what a new cluster like c, but with this spec, would stage, and returns its version.
func (g *gathering) addSpec(ctx context.Context, kind driver.Driver, c *change, spec api.Spec) (model.Version, error) {
	fresh := &change{record: newRecord(c.name()), ask: plan.Ask{File: &spec, Manifest: c.ask.Manifest, Providers: c.ask.Providers, Overwrite: true}}
	err := g.planning.readFile(ctx, kind, fresh)
	if err != nil {
		return model.Version{}, err
	}
	// A package may require that a secret is named, though none is read here.
	fresh.ask.File.SecretConfig = map[string]*api.Secret{}
	for name := range c.ask.File.SecretConfig {
		fresh.ask.File.SecretConfig[name] = &api.Secret{Ref: "unread"}
	}
	fresh.ask.Now = g.planning.now()
	if fresh.proposal, err = plan.Propose(kind, fresh.record, model.Facts{}, fresh.ask); err != nil {
		return model.Version{}, err
	}
	if fresh.platforms, fresh.remote, err = g.platformsOf(ctx, c); err != nil {
		return model.Version{}, err
	}
	var pins map[string]string
	if c.exists() {
		if pins, err = g.planning.store.Pins(ctx, c.record.Cluster.ID); err != nil {
			return model.Version{}, err
		}
	}
	for _, need := range needsOf(driver.PackagesOf(kind, fresh.proposal.Target.Spec), fresh.proposal.Artifacts) {
		for _, platform := range g.planning.platformsNeeding(fresh, need.recipe) {
			item, err := g.planning.shared.Cache.Load(ctx, need.recipe, need.ref, platform, pins[world.PinKey(need.ref, platform)])
			if err == nil {
				g.add(item)
			} else if !need.optional || !api.HasCode(err, api.CodeInvalid) {
				return model.Version{}, at(sourcePath(need.ref.Source), err)
			}
		}
	}
	return model.ParseVersion(fresh.proposal.Target.Spec.Version)
}

func (g *gathering) add(item artifact.Cargo) {
	if !slices.Contains(g.cargo, item) {
		g.cargo = append(g.cargo, item)
	}
}

// platformsOf also reports whether any machine may lack what this computer has.
func (g *gathering) platformsOf(ctx context.Context, c *change) (platforms []string, remote bool, err error) {
	if g.request != nil && len(g.request.Platforms) > 0 {
		return g.request.Platforms, true, nil
	}
	for _, machine := range c.record.Cluster.State.Machines {
		if platform := machine.Location.Platform; platform != "" {
			platforms = append(platforms, platform)
		}
	}
	remote = g.request != nil
	for _, name := range slices.Sorted(maps.Keys(c.ask.File.Pools)) {
		pool := c.ask.File.Pools[name]
		config, listed := c.ask.Providers[pool.Provider]
		if !listed {
			config = api.Provider{Kind: pool.Provider}
		}
		if config.Kind != "" && config.Kind != api.LocalProvider {
			remote = true
			continue
		}
		platform, err := g.planning.shared.Providers[api.LocalProvider].Check(ctx, api.Provider{Kind: api.LocalProvider}, pool)
		if err == nil {
			platforms = append(platforms, platform)
		} else if g.request == nil {
			return nil, false, at("pools."+name+".provider", err)
		}
	}
	if len(platforms) == 0 {
		platforms = []string{usualPlatform}
	}
	slices.Sort(platforms)
	return slices.Compact(platforms), remote, nil
}

type need struct {
	recipe artifact.Package
	ref    model.ArtifactRef
	// optional is set for a tool that the user's own URL or path may lack.
	optional bool
}

// needsOf adds the tools that ship with the software, such as the one for a restore.
func needsOf(recipes []artifact.Package, refs []model.ArtifactRef) []need {
	var needs []need
	for _, ref := range refs {
		for _, recipe := range recipes {
			if tool := recipe.ShipsWith == ref.Package && !recipe.OnDemand; tool || recipe.Name == ref.Package {
				named := model.ArtifactRef{Package: recipe.Name, Version: ref.Version, Source: ref.Source, Recipe: ref.Recipe}
				needs = append(needs, need{recipe, named, tool && sourcePath(ref.Source) == "source"})
			}
		}
	}
	return needs
}
