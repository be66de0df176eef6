package api

import (
	"context"
	"net/http"
)

// A CloudItem is something in a cloud that is tagged as this installation's.
type CloudItem struct {
	// Kind is one of the Item constants.
	Kind string `json:"kind"`
	// ID and Name are the cloud's own.
	ID   string `json:"id"`
	Name string `json:"name,omitempty"`
	Zone string `json:"zone,omitempty"`
	// ClusterID is from its tags. So is MachineID on a machine or volume, and Grounds on the rest.
	ClusterID string `json:"clusterId"`
	MachineID string `json:"machineId,omitempty"`
	Grounds   string `json:"grounds,omitempty"`
}

// The kinds of CloudItem, in the order in which they can be removed.
const (
	ItemMachine  = "machine"
	ItemVolume   = "volume"
	ItemFirewall = "firewall"
	ItemNetwork  = "network"
	ItemKey      = "key"
)

// OrphanService finds what is tagged in a cloud as this installation's and belongs to no cluster.
// The engine and Client implement it.
type OrphanService interface {
	// Orphans changes nothing.
	Orphans(ctx context.Context, search OrphanSearch) (OrphanList, error)
	// RemoveOrphans searches again, and removes those of the items that are still orphans.
	RemoveOrphans(ctx context.Context, removal OrphanRemoval) (OrphanList, error)
}

// An OrphanSearch says where to look.
type OrphanSearch struct {
	// Providers, whose secrets have their values, take the place of those that the project's clusters have.
	Providers map[string]Provider `json:"providers,omitempty"`
	// Abandoned names the abandoned clusters whose things count as orphans.
	Abandoned []string `json:"abandoned,omitempty"`
}

// An OrphanRemoval is a search with the items that a person has agreed to lose.
type OrphanRemoval struct {
	OrphanSearch
	Items []CloudItem `json:"items"`
}

// An Orphan is an item that no cluster has on record.
type Orphan struct {
	CloudItem
	// Provider names the one through which it was found.
	Provider string `json:"provider"`
	// Cluster is the name of the one that it was made for, if that is still known.
	Cluster string `json:"cluster,omitempty"`
	Removed bool   `json:"removed,omitempty"`
	// Problem says why it could not be removed.
	Problem string `json:"problem,omitempty"`
}

// An OrphanList has its orphans in the order in which they can be removed.
type OrphanList struct {
	Orphans []Orphan `json:"orphans"`
	// Providers names those that were searched.
	Providers []string `json:"providers"`
	// Abandoned names the abandoned clusters whose things were seen and left out.
	Abandoned []string `json:"abandoned,omitempty"`
}

var _ OrphanService = (*Client)(nil)

// Orphans lists what is tagged as this installation's and belongs to no cluster.
func (c *Client) Orphans(ctx context.Context, search OrphanSearch) (OrphanList, error) {
	return receive[OrphanList](ctx, c, withJSON(newCall(http.MethodPost, "orphans", "search"), search))
}

// RemoveOrphans removes those of the items that are still orphans.
func (c *Client) RemoveOrphans(ctx context.Context, removal OrphanRemoval) (OrphanList, error) {
	return receive[OrphanList](ctx, c, withJSON(newCall(http.MethodPost, "orphans", "remove"), removal))
}
