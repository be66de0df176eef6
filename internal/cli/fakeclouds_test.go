package cli

import (
	"context"
	"slices"

	"github.com/drover/drover/api"
)

func (f *fake) Orphans(_ context.Context, search api.OrphanSearch) (api.OrphanList, error) {
	list := api.OrphanList{Orphans: []api.Orphan{}, Providers: []string{}}
	if cloud, given := search.Providers["cloud"]; given {
		f.record("search with %q", cloud.Token.Value)
		list.Providers, list.Abandoned = []string{"cloud"}, []string{"old"}
		list.Orphans = append(list.Orphans, api.Orphan{Provider: "cloud", Cluster: "coord", CloudItem: api.CloudItem{Kind: api.ItemMachine, ID: "41", Name: "coord-main-9", Zone: "fsn1"}})
	}
	if _, given := search.Providers["other"]; given {
		list.Providers = []string{"other"}
		list.Orphans = append(list.Orphans, api.Orphan{Provider: "other", CloudItem: api.CloudItem{Kind: api.ItemMachine, ID: "52", ClusterID: "k3v7q2m5xa"}})
	}
	if slices.Contains(search.Abandoned, "old") {
		list.Abandoned, list.Orphans = nil, append(list.Orphans, api.Orphan{Provider: "cloud", Cluster: "old", CloudItem: api.CloudItem{Kind: api.ItemNetwork, ID: "7"}})
	}
	return list, nil
}

// RemoveOrphans cannot remove a network.
func (f *fake) RemoveOrphans(_ context.Context, removal api.OrphanRemoval) (list api.OrphanList, err error) {
	for _, item := range removal.Items {
		f.record("remove %s", item.ID)
		list.Providers = []string{"cloud"}
		list.Orphans = append(list.Orphans, api.Orphan{CloudItem: item, Removed: item.Kind != api.ItemNetwork, Problem: "it is in use"})
	}
	return list, nil
}
