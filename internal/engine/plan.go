package engine

import (
	"context"
	"slices"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/access/privilege"
	"github.com/drover/drover/internal/artifact"
	"github.com/drover/drover/internal/driver"
	"github.com/drover/drover/internal/engine/keys"
	"github.com/drover/drover/internal/engine/world"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/plan"
	"github.com/drover/drover/internal/together"
)

// Plan implements api.Service.
func (e *Engine) Plan(ctx context.Context, request api.Request) (api.Plan, error) {
	return e.plan(ctx, request.HostKeys, func() ([]*change, error) { return e.changesOf(ctx, request) })
}

func (e *Engine) plan(ctx context.Context, hostKeys []api.HostKey, read func() ([]*change, error)) (api.Plan, error) {
	ctx, err := e.accepting(ctx, hostKeys)
	if err != nil {
		return api.Plan{}, err
	}
	changes, err := read()
	if err != nil {
		return api.Plan{}, err
	}
	if err := (&planning{Engine: e, live: true, park: true}).proposeAll(ctx, changes); err != nil {
		return api.Plan{}, err
	}
	return planOf(changes), nil
}

func planOf(changes []*change) api.Plan {
	whole := api.Plan{Clusters: make([]api.ClusterPlan, len(changes))}
	for i, c := range changes {
		whole.Clusters[i] = c.proposal.Plan
		whole.Clusters[i].Warnings = distinct(c.proposal.Plan.Warnings)
	}
	return whole
}

// distinct keeps the first of each text, since several nodes or volumes may give the same.
func distinct(texts []string) []string {
	seen := map[string]bool{}
	return slices.DeleteFunc(slices.Clone(texts), func(text string) bool {
		again := seen[text]
		seen[text] = true
		return again
	})
}

// A planning works out one request. It asks each source a question once, however many clusters have it.
type planning struct {
	*Engine
	// live is unset if only the software is wanted: then no provider's secret is read, and no host
	// is checked or counts as taken.
	live bool
	// park keeps the connections and the hosts' reports for a submission.
	park    bool
	terms   Terms
	may     privilege.Set
	patches together.Memo[string, string]
	checks  together.Memo[string, struct{}]
	// offers holds the platforms that clouds have named, and inventories what they have listed.
	offers      together.Memo[string, string]
	inventories together.Memo[string, []api.CloudItem]
}

// proposeAll fills in each change's proposal, or reports the faults of all clusters together.
func (p *planning) proposeAll(ctx context.Context, changes []*change) error {
	if slices.ContainsFunc(changes, needsKey) {
		if err := p.store.CheckKey(ctx); err != nil {
			return err
		}
	}
	if p.live {
		if err := p.sealProviders(ctx, changes); err != nil {
			return err
		}
	}
	if err := p.admitAsks(ctx, changes); err != nil {
		return err
	}
	advance(changes, func(c *change) error {
		if err := p.gather(ctx, c); err != nil || p.live && c.listsHosts() {
			return err
		}
		return p.propose(c)
	})
	if err := p.place(ctx, changes); err != nil {
		return err
	}
	advance(changes, p.admitTarget)
	if p.park {
		if err := p.showQuota(ctx, changes); err != nil {
			return err
		}
	}
	unready := p.preflight(ctx, changes)
	faults := advance(changes, func(c *change) error { return p.checkMeans(ctx, c) })
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return bothFaults(bothFaults(joinFaults(changes, faults), p.linkFaults(ctx, changes)), unready)
}

// advance does a stage of the changes that have no fault yet, and returns the faults of all.
func advance(changes []*change, stage func(*change) error) []error {
	faults := together.Each(changes, parallelClusters, func(_ int, c *change) error {
		if c.fault != nil {
			return c.fault
		}
		return stage(c)
	})
	for i, fault := range faults {
		changes[i].fault = fault
	}
	return faults
}

// needsKey is false for what must work even when the home's key is lost.
func needsKey(c *change) bool {
	command := c.ask.Command
	return command == nil || !slices.Contains([]api.Verb{api.VerbDestroy, api.VerbAbandon, api.VerbPurge}, command.Verb)
}

// gather reads all that the planner needs to know of one cluster.
func (p *planning) gather(ctx context.Context, c *change) error {
	kind, err := p.driverFor(c)
	if err != nil {
		return err
	}
	if c.ask.File != nil && (c.ask.Command == nil || c.ask.Edits()) {
		if err := p.readFile(ctx, kind, c); err != nil {
			return err
		}
	}
	if err := p.readPackage(ctx, c); err != nil {
		return err
	}
	if err := p.readLinks(ctx, c); err != nil || !c.exists() {
		return err
	}
	if c.ask.Published, err = p.store.Published(ctx, c.record.Cluster.ID); err != nil {
		return err
	}
	view, err := p.observe(ctx, kind, c.providers.reaching(c.record), p.park)
	c.facts = view.Facts
	return err
}

func (p *planning) propose(c *change) error {
	kind, err := p.driverFor(c)
	if err != nil {
		return err
	}
	c.ask.Now, c.ask.Cause, c.ask.Abilities = p.now(), p.terms.Cause, p.abilities
	if c.retry != nil {
		c.proposal, err = plan.Retry(kind, c.record, c.facts, *c.retry, c.ask.Now)
	} else {
		c.proposal, err = plan.Propose(kind, c.record, c.facts, c.ask)
	}
	return err
}

// checkMeans makes sure that the machines and the software of a proposal can be had.
func (p *planning) checkMeans(ctx context.Context, c *change) error {
	kind, err := p.driverFor(c)
	if err != nil || c.proposal.Plan.Action == api.PlanNone {
		return err
	}
	if err := p.checkAccounts(ctx, c); err != nil || c.proposal.Target.Delete {
		return err
	}
	if err := p.checkProviders(ctx, c); err != nil {
		return err
	}
	if err := p.heedPlatforms(ctx, c); err != nil {
		return err
	}
	p.warnOfEdits(ctx, c)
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
		if owner == "" {
			return api.Errorf(api.CodeInvalid, "the cluster was made alone through the API, and no manifest may own it").
				WithRemedy("Change it through the API, or give this one another name.")
		}
		return api.Errorf(api.CodeInvalid, "the cluster belongs to the manifest %q", owner).
			WithRemedy("Change it there, or give this one another name.")
	}
	if checker, ok := kind.(driver.SecretChecker); ok {
		if problems := checker.CheckSecrets(*c.ask.File); problems != nil {
			return &api.Error{Code: api.CodeInvalid, Message: "its secrets cannot be used", Problems: problems}
		}
	}
	sealed, err := keys.Seal(ctx, p.store, *c.ask.File, live, p.now())
	if err != nil {
		return err
	}
	file := &sealed.Spec
	c.ask.File, c.secrets = file, sealed.Values
	if err := p.sumArchives(ctx, kind, file, live); err != nil {
		return err
	}

	wanted, err := model.ParseVersion(file.Version)
	running, _ := model.ParseVersion(live.Version)
	if err != nil || wanted.Patch >= 0 || c.exists() && (running.Series() == wanted || live.Kind != file.Kind) {
		return nil
	}
	if packaged, ok := kind.(driver.Packaged); ok {
		c.ask.NewestPatch = newestListed(packaged, *file, wanted)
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

func (p *planning) checkArtifacts(ctx context.Context, kind driver.Driver, c *change) error {
	for _, ref := range c.proposal.Artifacts {
		if ref.Package == model.BackupPackage {
			continue
		}
		recipe, err := world.PackageOf(kind, c.proposal.Target.Spec, ref.Package)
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
