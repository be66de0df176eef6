package engine

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/access/privilege"
	"github.com/drover/drover/internal/artifact"
	"github.com/drover/drover/internal/caller"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/store"
)

// admitAsks checks what the changes bring, before anything that they name is read or called.
func (p *planning) admitAsks(ctx context.Context, changes []*change) (err error) {
	if p.may, err = privilege.Of(ctx, p.store.Reader); err != nil {
		return err
	}
	for _, c := range changes {
		if c.fault == nil {
			c.fault = merge(append(c.settleProviders(p.may), c.refusedReach(p.may)...))
		}
	}
	return nil
}

func placeRefusals(refusals []privilege.Refusal) (faults []error) {
	for _, refusal := range refusals {
		faults = append(faults, at(refusal.Path, refusal.Cause))
	}
	return faults
}

// heldSpecs are those that the cluster has, or could go back to by itself.
func (c *change) heldSpecs() (specs []api.Spec) {
	cluster := &c.record.Cluster
	for _, target := range []*model.Target{&cluster.Target, cluster.Converged, cluster.Reprieve} {
		if target != nil && c.exists() {
			specs = append(specs, target.Spec)
		}
	}
	return specs
}

func (c *change) refusedReach(may privilege.Set) []error {
	if may.All() || c.ask.File == nil {
		return nil
	}
	held := c.heldSpecs()
	if applied := c.record.Cluster.Applied; applied != nil {
		held = append(held, *applied) // A command's override may stand in its place.
	}
	return placeRefusals(may.Reach(*c.ask.File, held))
}

func providerName(pool api.Pool) string { return cmp.Or(pool.Provider, api.LocalProvider) }

func poolsUse(spec *api.Spec, provider string) bool {
	return spec != nil && slices.ContainsFunc(slices.Collect(maps.Values(spec.Pools)), func(pool api.Pool) bool { return providerName(pool) == provider })
}

// heldProvider returns the one of that name on which the cluster runs, or the zero one. Every
// cluster stores all of its manifest's, so being stored is not enough.
func (c *change) heldProvider(name string) api.Provider {
	if slices.ContainsFunc(c.heldSpecs(), func(spec api.Spec) bool { return poolsUse(&spec, name) }) {
		return c.record.Cluster.Target.Providers[name]
	}
	return api.Provider{}
}

// settleProviders leaves a change only providers that its caller may use. One that is refused and
// that no pool names is passed over, so it holds up no deletion and no other provider's cluster.
func (c *change) settleProviders(may privilege.Set) (faults []error) {
	settled := maps.Clone(c.ask.Providers)
	for _, name := range slices.Sorted(maps.Keys(settled)) {
		settle := may.Settle
		if c.ask.Backup != nil || slices.Contains(c.storedLogins, name) {
			settle = may.SettleStored
		}
		var err error
		if settled[name], err = settle(settled[name], c.heldProvider(name)); err == nil {
			continue
		}
		delete(settled, name)
		if !poolsUse(c.ask.File, name) {
			continue
		}
		for _, pool := range slices.Sorted(maps.Keys(c.ask.File.Pools)) {
			if providerName(c.ask.File.Pools[pool]) == name {
				faults = append(faults, at("pools."+pool+".provider", err))
			}
		}
	}
	if c.bringsProviders() {
		c.providers.byName = settled
	}
	c.ask.Providers = settled
	return faults
}

// admitTarget checks a proposal, however it came about, before any new host or source is asked.
// What contacts nothing until it is applied can still be planned, and is only barred.
func (p *planning) admitTarget(c *change) error {
	target := &c.proposal.Target
	if p.may.All() || target.Delete {
		return nil
	}
	held := c.heldSpecs()
	faults := placeRefusals(p.may.Reach(target.Spec, held))
	var barred []privilege.Refusal
	var borrowed error
	for _, name := range slices.Sorted(maps.Keys(target.Spec.Pools)) {
		provider, path := providerName(target.Spec.Pools[name]), "pools."+name+".provider"
		config := cmp.Or(target.Providers[provider], api.Provider{Kind: api.LocalProvider})
		switch err := p.may.Machines(config); {
		case err == nil:
		case c.heldProvider(provider).Kind == config.Kind:
			borrowed = err
		case config.Kind == api.SSHProvider:
			faults = append(faults, at(path, err))
		default:
			barred = append(barred, privilege.Refusal{Path: path, Cause: err})
		}
	}
	for _, node := range slices.Sorted(maps.Keys(c.record.Cluster.State.Machines)) {
		borrowed = cmp.Or(borrowed, p.may.Machines(c.record.Cluster.State.Machines[node].Provider))
	}
	if borrowed != nil {
		barred = append(barred, privilege.Widening(borrowed, target.Spec, held)...)
	}
	for _, refusal := range barred {
		c.warn("you could not apply this: " + refusal.Path + ": " + sentence(api.AsError(refusal.Cause)))
	}
	c.barred = merge(placeRefusals(barred))
	return merge(faults)
}

func (c *change) warn(text string) { c.proposal.Plan.Warnings = append(c.proposal.Plan.Warnings, text) }

// checkBarred refuses a submission of what its caller could only plan.
func checkBarred(changes []*change) error {
	barred := make([]error, len(changes))
	for i, c := range changes {
		barred[i] = c.barred
	}
	if err := joinFaults(changes, barred); err != nil {
		refusal := api.AsError(err)
		refusal.Message = "nothing was changed, since the project is not allowed all that this needs"
		return refusal
	}
	return nil
}

// audit records a change in the transaction that stores it.
func (c *change) audit(ctx context.Context, tx *store.Tx, record model.Record) error {
	entry := api.AuditEntry{
		Project: caller.Project(ctx), Action: "apply", Target: "clusters/" + c.name(),
		Detail: "revision " + strconv.Itoa(record.Cluster.Target.Revision),
	}
	if operation := record.Operation; operation != nil {
		entry.Action, entry.Operation, entry.Detail = operation.Type, operation.ID, operation.Cause+", "+entry.Detail
	}
	if c.retry != nil {
		entry.Action = "retry"
	}
	for _, risk := range c.proposal.Plan.Risks {
		entry.Detail += ", accepting " + string(risk)
	}
	return tx.Audit(ctx, entry)
}

// admitFetch checks the sources of a cluster whose software alone is wanted.
func (e *Engine) admitFetch(ctx context.Context, c *change) error {
	may, err := privilege.Of(ctx, e.store.Reader)
	if err != nil {
		return err
	}
	return merge(c.refusedReach(may))
}

// admitImport guards the cache, from which every project's software comes.
func (e *Engine) admitImport(ctx context.Context) error {
	may, err := privilege.Of(ctx, e.store.Reader)
	if err == nil && !may.All() {
		return api.Errorf(api.CodeForbidden, "only an admin may import a bundle, since all projects run what is in the cache").
			WithRemedy("Go on without --bundle, once an admin has run: drover artifact import FILE")
	}
	return err
}

// ownArtifacts leaves out what only other projects' URLs and paths have put in the cache.
func (e *Engine) ownArtifacts(ctx context.Context, entries []artifact.Entry) ([]artifact.Entry, error) {
	if caller.SeesAll(ctx) {
		return entries, nil
	}
	records, err := e.store.AllRecords(ctx)
	named := map[string]bool{string(api.SourceRelease): true, string(api.SourceRegistry): true}
	for _, record := range records {
		spec := record.Cluster.Target.Spec
		for _, source := range append(slices.Collect(maps.Values(archivesOf(spec))), spec.Source) {
			if source != nil {
				named[artifact.Describe(*source)] = true
			}
		}
	}
	return slices.DeleteFunc(entries, func(entry artifact.Entry) bool { return !named[entry.Source] }), err
}

// admitRelease returns the provider of a host that is to be wiped, as its caller may use it.
func (e *Engine) admitRelease(ctx context.Context, config api.Provider) (api.Provider, error) {
	may, err := privilege.Of(ctx, e.store.Reader)
	if err != nil {
		return config, err
	}
	return may.Settle(config, api.Provider{})
}

// admitShell keeps a login on a machine to those who could have chosen it.
func (e *Engine) admitShell(ctx context.Context, machine model.Machine) error {
	may, err := privilege.Of(ctx, e.store.Reader)
	if err != nil {
		return err
	}
	if err := may.Machines(machine.Provider); err != nil {
		return fmt.Errorf("a shell on %s reaches beyond its cluster, and %w", machine.Node.Name, err)
	}
	return nil
}

// checkOurs refuses a host that holds a machine of another project, and does not say whose.
func (e *Engine) checkOurs(ctx context.Context, host, clusterID string) error {
	theirs, err := e.store.OfAnotherProject(ctx, clusterID)
	if err == nil && theirs {
		return api.Errorf(api.CodeForbidden, "%s is claimed by another project, so it is left as it is", host).WithRemedy("Release it from that project.")
	}
	return err
}
