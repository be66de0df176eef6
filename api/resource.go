package api

import (
	"context"
	"encoding/json"
	"time"
)

// Resources treats clusters and manifests one by one. The engine implements it, the server serves
// it, and Client calls it. Its errors are *Error. Each change honours WithIdempotencyKey.
type Resources interface {
	// ClusterPage reads what is stored, and observes nothing.
	ClusterPage(ctx context.Context, query ClusterQuery) (ClusterList, error)
	OperationPage(ctx context.Context, query OperationQuery) (OperationList, error)
	ManifestPage(ctx context.Context, page Page) (ManifestList, error)

	// Cluster returns what a cluster is asked to be, and its ETag.
	Cluster(ctx context.Context, name string) (cluster Cluster, etag string, err error)
	// CreateCluster fails with CodeExists if the name is taken.
	CreateCluster(ctx context.Context, cluster Cluster, options ChangeOptions) (Receipt, error)
	// PutCluster creates a cluster, or replaces its whole spec.
	PutCluster(ctx context.Context, cluster Cluster, options ChangeOptions) (Receipt, error)
	// PatchCluster merges a JSON merge patch into the spec, as an override.
	PatchCluster(ctx context.Context, name string, patch json.RawMessage, options ChangeOptions) (Receipt, error)
	// DeleteCluster is its own consent to the loss of the data.
	DeleteCluster(ctx context.Context, name string, options ChangeOptions) (Receipt, error)

	ManifestStatus(ctx context.Context, name string) (ManifestStatus, error)
	// Manifest returns one of the live specs, and its ETag.
	Manifest(ctx context.Context, name string) (manifest Manifest, etag string, err error)
	// PutManifest applies it.
	PutManifest(ctx context.Context, manifest Manifest, options ChangeOptions) (Receipt, error)
	// DeleteManifest deletes all of its clusters.
	DeleteManifest(ctx context.Context, name string, options ChangeOptions) (Receipt, error)
}

// A Cluster is what one cluster is asked to be.
type Cluster struct {
	Name      string              `json:"name,omitempty" doc:"Its name, which a PUT may leave to the path."`
	Manifest  string              `json:"manifest,omitempty" doc:"Its owner, which cannot be changed. A cluster that is made alone has none."`
	Spec      Spec                `json:"spec"`
	Providers map[string]Provider `json:"providers,omitempty" doc:"Sources of machines, as in a manifest."`
	HostKeys  []HostKey           `json:"hostKeys,omitempty" doc:"Accepted keys of hosts whose keys were unknown."`
}

// ChangeOptions go with a change of a cluster or a manifest.
type ChangeOptions struct {
	// Allow lists accepted risks, as Submission.Allow does.
	Allow []string
	// DryRun only plans.
	DryRun bool
	// IfMatch and IfNoneMatch are as the HTTP headers: ETags, or * for any.
	IfMatch, IfNoneMatch string
	// Overwrite is for PutManifest: it wins over fields that commands changed.
	Overwrite bool
	// Keep is for a deletion: clusters are only stopped, and can be recovered for this long.
	Keep Duration
}

// A Receipt answers a change. It has no operation if there was nothing to do, or after a dry run.
type Receipt struct {
	Accepted
	// ETag is that of the cluster or the manifest as the change left it.
	ETag string `json:"etag,omitempty"`
}

// The sizes of a page.
const (
	DefaultPageSize = 100
	MaxPageSize     = 1000
)

// A Page selects part of a list.
type Page struct {
	// After is the Next of the page before, and empty for the first.
	After string
	// Limit is the most to return. Zero means DefaultPageSize.
	Limit int
}

// A ClusterQuery selects the clusters that meet all of its conditions. With several, a page can be
// short or empty and still have a Next.
type ClusterQuery struct {
	Page
	Labels         map[string]string
	Manifest, Kind string
	State          Lifecycle
	Health         Health
}

// An OperationQuery selects operations.
type OperationQuery struct {
	Page
	Cluster string
}

// A Failure says which operation failed, paused or was canceled short of a working cluster, and why.
type Failure struct {
	Cluster   string `json:"cluster"`
	Operation string `json:"operation"`
	// Type, Cause and State are the operation's.
	Type  string         `json:"type,omitempty"`
	Cause string         `json:"cause"`
	State OperationState `json:"state"`
	Time  time.Time      `json:"time"`
	Error *Error         `json:"error"`
}

// ManifestState sums up a manifest's clusters.
type ManifestState string

// The states of a manifest. The first that fits is the one.
const (
	// ManifestFailed has a cluster that has failed, or whose operation has paused.
	ManifestFailed ManifestState = "failed"
	// ManifestDeleting has only clusters that are being deleted or can be recovered.
	ManifestDeleting ManifestState = "deleting"
	// ManifestApplying has a cluster with work under way.
	ManifestApplying ManifestState = "applying"
	ManifestReady    ManifestState = "ready"
)

// ManifestStatus is where a manifest stands. One exists for as long as it owns a cluster.
type ManifestStatus struct {
	Name  string        `json:"name"`
	State ManifestState `json:"state"`
	// Clusters counts them by state.
	Clusters map[Lifecycle]int `json:"clusters"`
	// LastError is the newest among the failures that its clusters show.
	LastError *Failure `json:"lastError,omitempty"`
}

// ManifestList holds manifests, by name.
type ManifestList struct {
	Manifests []ManifestStatus `json:"manifests"`
	// Next, if set, is where the next page begins.
	Next string `json:"next,omitempty"`
}
