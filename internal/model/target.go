// Package model holds the words that the planner, the drivers and the engine share.
package model

import (
	"slices"
	"time"

	"github.com/drover/drover/api"
)

// A Target is all that has been asked of a cluster: its spec, its exact nodes, and what commands
// added. Commands only edit the target, so resuming one is the same as running it.
type Target struct {
	// Serial grows with every acceptance, retry and undo.
	Serial int64 `json:"serial"`
	// Revision grows when Spec changes, and Cause says what changed it.
	Revision int      `json:"revision"`
	Cause    string   `json:"cause"`
	Spec     api.Spec `json:"spec"`
	// Overrides are the paths in Spec that commands changed.
	Overrides []string `json:"overrides,omitempty"`
	// Providers holds those that the pools name.
	Providers map[string]api.Provider `json:"providers,omitempty"`
	// Abilities are those of the providers on demand. Platforms holds the OS/ARCH of machine types,
	// by PROVIDER/TYPE, where that has kept a machine from being resized.
	Abilities map[string]Abilities `json:"abilities,omitempty"`
	Platforms map[string]string    `json:"platforms,omitempty"`

	// Links holds what the cluster has of each of Spec.Links, under the same name.
	Links map[string]Link `json:"links,omitempty"`

	// Nodes are those that should exist, oldest first. Any other machine is on its way out.
	Nodes []Node `json:"nodes"`
	// Numbers holds the last number given in each pool, and Ordinals the last in the cluster.
	Numbers  map[string]int `json:"numbers,omitempty"`
	Ordinals int            `json:"ordinals"`
	// Replaced names nodes that are never taken back.
	Replaced []string `json:"replaced,omitempty"`
	// FormerPools describes pools that the spec has dropped and that may still have machines.
	FormerPools map[string]api.Pool `json:"formerPools,omitempty"`

	// Life grows when a cluster is asked for again while it is being deleted. The deletion is
	// finished first, and the new life starts empty.
	Life int `json:"life,omitempty"`
	// Authorities counts the CAs generated so far.
	Authorities int `json:"authorities,omitempty"`

	Stopped bool `json:"stopped,omitempty"`
	Delete  bool `json:"delete,omitempty"`
	// KeepUntil is set on a cluster that was destroyed but can still be recovered.
	KeepUntil time.Time `json:"keepUntil,omitzero"`
	// Out names the nodes that are stopped for work on their hosts.
	Out []string `json:"out,omitempty"`
	// Restarts counts the restarts asked of each node, and of all under the empty name.
	Restarts map[string]int `json:"restarts,omitempty"`
	// Reboots counts the reboots asked for, as Restarts does.
	Reboots map[string]int `json:"reboots,omitempty"`
	// Forsaken names the leaving nodes whose hosts are not waited for.
	Forsaken []string `json:"forsaken,omitempty"`
	// Forgotten names the strays that are no longer looked for.
	Forgotten []string `json:"forgotten,omitempty"`
	// Renewals counts the times that new certificates were asked for.
	Renewals int `json:"renewals,omitempty"`
	// Chores counts the times that each piece of upkeep was asked for.
	Chores map[string]int `json:"chores,omitempty"`
	// Finalized is the version for which finalizing was asked.
	Finalized string `json:"finalized,omitempty"`
	// Throttle bounds the bytes a second that each member moves. Zero leaves it to the driver.
	Throttle int64   `json:"throttle,omitempty"`
	Trust    Trust   `json:"trust"`
	Restore  Restore `json:"restore,omitzero"`
}

// Upkeep that commands ask for.
const (
	ChoreDefragment = "defragment"
	ChoreCompact    = "compact"
	ChoreRebalance  = "rebalance"
	// ChoreFinalize is offered by kinds whose upgrades end with a step that cannot be taken back.
	ChoreFinalize = "finalize"
)

// Pool describes a pool, even one that the spec has dropped.
func (t *Target) Pool(name string) api.Pool {
	if pool, ok := t.Spec.Pools[name]; ok {
		return pool
	}
	return t.FormerPools[name]
}

// A Node is one machine's place in a cluster.
type Node struct {
	Name string `json:"name"`
	Pool string `json:"pool"`
	Zone string `json:"zone,omitempty"`
	// Ordinal is unique in the cluster and never reused.
	Ordinal int `json:"ordinal"`
	// Slot counts from 1, and is unique among the nodes that exist at once. It is zero on a node
	// that was made before slots were.
	Slot int `json:"slot,omitempty"`
	// Provider, Host, Roles and the paths of Volumes are fixed for the node's life.
	Provider string `json:"provider"`
	// Host is the api.Host.ID of one of the user's own.
	Host    string                `json:"host,omitempty"`
	Roles   []string              `json:"roles,omitempty"`
	Volumes map[string]api.Volume `json:"volumes,omitempty"`
}

// A Restore asks that every member start again from one backup.
type Restore struct {
	// Generation counts restores. One is under way while it differs from the state's.
	Generation int        `json:"generation"`
	Backup     api.Backup `json:"backup"`
	// Beyond is a position past any that the cluster's clients can have seen.
	Beyond int64 `json:"beyond"`
}

// An Authority names a CA: one that Drover generated for the cluster, or the user's own.
type Authority struct {
	// Generation counts generated CAs from 1. It is zero for the user's own.
	Generation int `json:"generation,omitempty"`
	// CertRef and KeyRef name the stored secrets of the user's own.
	CertRef string `json:"certRef,omitempty"`
	KeyRef  string `json:"keyRef,omitempty"`
	// Purpose, if set, names a separate CA that Drover generates, and that rotates with this one.
	Purpose string `json:"purpose,omitempty"`
}

// Trust says which CA signs members' certificates, and which are accepted.
type Trust struct {
	Signer Authority `json:"signer"`
	// Trusted includes Signer. The newest comes last.
	Trusted []Authority `json:"trusted"`
}

// Equal reports whether the two say the same.
func (t Trust) Equal(other Trust) bool {
	return t.Signer == other.Signer && slices.Equal(t.Trusted, other.Trusted)
}

// Newest returns the CA that signs clients' certificates, which so outlast a rotation.
func (t Trust) Newest() Authority {
	if len(t.Trusted) == 0 {
		return t.Signer
	}
	return t.Trusted[len(t.Trusted)-1]
}

// For returns the same trust among the separate CAs for a purpose.
func (t Trust) For(purpose string) Trust {
	if len(t.Trusted) == 0 {
		return t
	}
	t.Signer.Purpose, t.Trusted = purpose, slices.Clone(t.Trusted)
	for i := range t.Trusted {
		t.Trusted[i].Purpose = purpose
	}
	return t
}
