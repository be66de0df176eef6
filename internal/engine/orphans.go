package engine

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/access/privilege"
	"github.com/drover/drover/internal/caller"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/provider"
	"github.com/drover/drover/internal/store"
	"github.com/drover/drover/internal/together"
)

var _ api.OrphanService = (*Engine)(nil)

// parallelSweeps is how many items of one kind are removed at once.
const parallelSweeps = 8

// An account is one way into a cloud.
type account struct {
	name   string
	config api.Provider
}

// A sighting is an item, with the account that showed it.
type sighting struct {
	api.Orphan
	config api.Provider
}

// Orphans implements api.OrphanService.
func (e *Engine) Orphans(ctx context.Context, search api.OrphanSearch) (api.OrphanList, error) {
	list, found, err := e.findOrphans(ctx, search)
	for _, orphan := range found {
		list.Orphans = append(list.Orphans, orphan.Orphan)
	}
	return list, err
}

// RemoveOrphans implements api.OrphanService. One that cannot be removed stops no other.
func (e *Engine) RemoveOrphans(ctx context.Context, removal api.OrphanRemoval) (api.OrphanList, error) {
	list, found, err := e.findOrphans(ctx, removal.OrphanSearch)
	if err != nil {
		return list, err
	}
	for _, kind := range itemKinds() {
		doomed := slices.DeleteFunc(slices.Clone(found), func(orphan sighting) bool {
			return orphan.Kind != kind || !slices.Contains(removal.Items, orphan.CloudItem)
		})
		for i, err := range together.Each(doomed, parallelSweeps, func(_ int, orphan sighting) error { return e.sweep(ctx, orphan) }) {
			if doomed[i].Removed = err == nil; err != nil {
				doomed[i].Problem = sentence(api.AsError(err))
			}
			list.Orphans = append(list.Orphans, doomed[i].Orphan)
		}
	}
	return list, ctx.Err()
}

func itemKinds() []string {
	return []string{api.ItemMachine, api.ItemVolume, api.ItemFirewall, api.ItemNetwork, api.ItemKey}
}

// sweep writes to the audit log first, so that nothing is removed without a trace.
func (e *Engine) sweep(ctx context.Context, orphan sighting) error {
	entry := api.AuditEntry{
		Project: caller.Project(ctx), Action: "remove-orphan", Target: "providers/" + orphan.Provider,
		Detail: fmt.Sprintf("%s %s of the cluster %s", orphan.Kind, orphan.ID, cmp.Or(orphan.Cluster, orphan.ClusterID)),
	}
	if err := e.store.Update(ctx, func(tx *store.Tx) error { return tx.Audit(ctx, entry) }); err != nil {
		return err
	}
	return e.shared.WithCloud(ctx, orphan.Provider, orphan.config, func(cloud provider.OnDemand, config api.Provider) error {
		if err := cloud.Sweep(ctx, config, orphan.CloudItem); err != nil {
			return redactorOf(config).Error(err)
		}
		return nil
	})
}

// findOrphans reads the database after the clouds. Everything is on record before it is made, so
// whatever a cloud has shown is on record by then, even in the middle of its creation.
func (e *Engine) findOrphans(ctx context.Context, search api.OrphanSearch) (list api.OrphanList, found []sighting, err error) {
	list = api.OrphanList{Orphans: []api.Orphan{}, Providers: []string{}}
	accounts, err := e.accounts(ctx, search.Providers)
	if err != nil {
		return list, nil, err
	}
	for _, account := range accounts {
		list.Providers = append(list.Providers, account.name)
	}
	list.Providers = slices.Compact(list.Providers)
	seen, err := e.sightings(ctx, accounts)
	if err != nil || len(seen) == 0 {
		return list, nil, err
	}
	byCluster := map[string][]sighting{}
	for _, item := range seen {
		byCluster[item.ClusterID] = append(byCluster[item.ClusterID], item)
	}
	known, err := e.store.Provenances(ctx, slices.Collect(maps.Keys(byCluster)))
	if err != nil {
		return list, nil, err
	}
	for id, items := range byCluster {
		switch of, traced := known[id]; {
		case id == "" || of.Frozen || traced && of.Project != caller.Project(ctx):
		case of.Abandoned && !slices.Contains(search.Abandoned, of.Name):
			list.Abandoned = append(list.Abandoned, of.Name)
		default:
			found = append(found, unrecorded(items, of)...)
		}
	}
	list.Abandoned = slices.Compact(slices.Sorted(slices.Values(list.Abandoned)))
	kinds := itemKinds()
	slices.SortFunc(found, func(a, b sighting) int {
		return cmp.Or(cmp.Compare(slices.Index(kinds, a.Kind), slices.Index(kinds, b.Kind)), cmp.Compare(a.Name, b.Name), cmp.Compare(a.ID, b.ID))
	})
	return list, found, nil
}

// unrecorded returns those of one cluster's items that its state does not have.
func unrecorded(items []sighting, of store.Provenance) (found []sighting) {
	state := cmp.Or(of.State, &model.State{})
	// originals holds, for each machine on record, the cloud's ID if the cloud shows that.
	originals := map[string]string{}
	for _, machine := range state.Machines {
		originals[machine.ID] = ""
		for _, item := range items {
			if item.Kind == api.ItemMachine && item.MachineID == machine.ID && item.ID == machine.Location.CloudID {
				originals[item.MachineID] = item.ID
			}
		}
	}
	for _, item := range items {
		original, recorded := originals[item.MachineID]
		switch item.Kind {
		case api.ItemMachine:
			recorded = recorded && (original == "" || original == item.ID) // Otherwise it is a second copy.
		case api.ItemVolume:
		default:
			_, recorded = state.Grounds[item.Grounds]
		}
		// What a living cluster's tags do not explain is left alone.
		if unexplained := of.State != nil && item.MachineID == "" && item.Grounds == ""; !recorded && !unexplained {
			item.Cluster = of.Name
			found = append(found, item)
		}
	}
	return found
}

// sightings lists each item once, however many providers lead to its account.
func (e *Engine) sightings(ctx context.Context, accounts []account) ([]sighting, error) {
	inventories := make([][]api.CloudItem, len(accounts))
	errs := together.Each(accounts, parallelSweeps, func(i int, account account) (err error) {
		inventories[i], err = e.inventory(ctx, account.name, account.config)
		return err
	})
	var all []sighting
	listed := map[api.CloudItem]bool{}
	for i, account := range accounts {
		if errs[i] != nil {
			return nil, fmt.Errorf("the provider %s cannot be searched: %w", account.name, errs[i])
		}
		for _, item := range inventories[i] {
			if !listed[item] {
				listed[item], all = true, append(all, sighting{api.Orphan{CloudItem: item, Provider: account.name}, account.config})
			}
		}
	}
	return all, nil
}

// accounts returns, by name, the clouds among the given providers, or else those of the project's clusters.
func (e *Engine) accounts(ctx context.Context, given map[string]api.Provider) ([]account, error) {
	may, err := privilege.Of(ctx, e.store.Reader)
	if err != nil {
		return nil, err
	}
	if len(given) == 0 {
		return e.storedAccounts(ctx, may)
	}
	if err := e.checkProviderList(given); err != nil {
		return nil, err
	}
	var accounts []account
	for _, name := range slices.Sorted(maps.Keys(given)) {
		if !given[name].OnDemand() {
			continue
		}
		// A ref without a value would be filled in with whoever's secret it names.
		for path, secret := range given[name].Secrets() {
			if len(secret.Value) == 0 {
				return nil, at("providers."+name+"."+path, api.Errorf(api.CodeInvalid, "has no value; its file or variable is empty, or the caller did not read it"))
			}
		}
		config, err := may.Settle(given[name], api.Provider{})
		if err = cmp.Or(err, may.Machines(config)); err != nil {
			return nil, at("providers."+name, err)
		}
		accounts = append(accounts, account{name, config})
	}
	return accounts, nil
}

// storedAccounts leaves out those that the caller could not have chosen.
func (e *Engine) storedAccounts(ctx context.Context, may privilege.Set) ([]account, error) {
	records, err := e.store.AllRecords(ctx)
	distinct := map[string]account{}
	for _, record := range records {
		for name, config := range record.Cluster.Target.Providers {
			if config.OnDemand() && may.Machines(config) == nil {
				distinct[name+" "+model.Digest(config)] = account{name, config}
			}
		}
	}
	accounts := make([]account, 0, len(distinct))
	for _, key := range slices.Sorted(maps.Keys(distinct)) {
		accounts = append(accounts, distinct[key])
	}
	return accounts, err
}
