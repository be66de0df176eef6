package api

import (
	"cmp"
	"context"
	"encoding/json"
	"io"
	"iter"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
)

var _ Resources = (*Client)(nil)

func (p Page) values(filters map[string]string) url.Values {
	values := url.Values{"limit": {strconv.Itoa(cmp.Or(p.Limit, DefaultPageSize))}, "after": {p.After}}
	for name, value := range filters {
		values.Set(name, value)
	}
	maps.DeleteFunc(values, func(_ string, value []string) bool { return value[0] == "" })
	return values
}

// ClusterPage returns clusters by name, with the health that was last stored.
func (c *Client) ClusterPage(ctx context.Context, query ClusterQuery) (ClusterList, error) {
	values := query.values(map[string]string{"manifest": query.Manifest, "kind": query.Kind, "state": string(query.State), "health": string(query.Health)})
	for _, name := range slices.Sorted(maps.Keys(query.Labels)) {
		values.Add("label", name+"="+query.Labels[name])
	}
	return receive[ClusterList](ctx, c, newCall(http.MethodGet, "clusters").withQuery(values))
}

// OperationPage returns operations, newest first.
func (c *Client) OperationPage(ctx context.Context, query OperationQuery) (OperationList, error) {
	return receive[OperationList](ctx, c, newCall(http.MethodGet, "operations").withQuery(query.values(map[string]string{"cluster": query.Cluster})))
}

// ManifestPage returns manifests by name.
func (c *Client) ManifestPage(ctx context.Context, page Page) (ManifestList, error) {
	return receive[ManifestList](ctx, c, newCall(http.MethodGet, "manifests").withQuery(page.values(nil)))
}

// EachCluster goes through all pages of clusters. An error is the last that it yields.
func (c *Client) EachCluster(ctx context.Context, query ClusterQuery) iter.Seq2[Status, error] {
	return paged(query.Page, func(page Page) ([]Status, string, error) {
		query.Page = page
		list, err := c.ClusterPage(ctx, query)
		return list.Clusters, list.Next, err
	})
}

// EachOperation is EachCluster for operations.
func (c *Client) EachOperation(ctx context.Context, query OperationQuery) iter.Seq2[Operation, error] {
	return paged(query.Page, func(page Page) ([]Operation, string, error) {
		list, err := c.OperationPage(ctx, OperationQuery{Page: page, Cluster: query.Cluster})
		return list.Operations, list.Next, err
	})
}

// EachManifest is EachCluster for manifests.
func (c *Client) EachManifest(ctx context.Context) iter.Seq2[ManifestStatus, error] {
	return paged(Page{}, func(page Page) ([]ManifestStatus, string, error) {
		list, err := c.ManifestPage(ctx, page)
		return list.Manifests, list.Next, err
	})
}

func paged[T any](first Page, read func(Page) (items []T, next string, err error)) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		for page := first; ; {
			items, next, err := read(page)
			if err != nil {
				var none T
				yield(none, err)
				return
			}
			for _, item := range items {
				if !yield(item, nil) {
					return
				}
			}
			if page.After = next; next == "" {
				return
			}
		}
	}
}

// Cluster returns what a cluster is asked to be, and its ETag.
func (c *Client) Cluster(ctx context.Context, name string) (cluster Cluster, etag string, err error) {
	return receiveTagged[Cluster](ctx, c, newCall(http.MethodGet, "clusters", name, "spec"))
}

// CreateCluster makes a cluster that no manifest owns.
func (c *Client) CreateCluster(ctx context.Context, cluster Cluster, options ChangeOptions) (Receipt, error) {
	return c.change(ctx, withJSON(newCall(http.MethodPost, "clusters"), cluster), options)
}

// PutCluster creates a cluster, or replaces its whole spec.
func (c *Client) PutCluster(ctx context.Context, cluster Cluster, options ChangeOptions) (Receipt, error) {
	return c.change(ctx, withJSON(newCall(http.MethodPut, "clusters", cluster.Name), cluster), options)
}

// PatchCluster merges a JSON merge patch into a cluster's spec, as an override.
func (c *Client) PatchCluster(ctx context.Context, name string, patch json.RawMessage, options ChangeOptions) (Receipt, error) {
	return c.change(ctx, withJSON(newCall(http.MethodPatch, "clusters", name), patch), options)
}

// DeleteCluster destroys a cluster with its data.
func (c *Client) DeleteCluster(ctx context.Context, name string, options ChangeOptions) (Receipt, error) {
	return c.change(ctx, newCall(http.MethodDelete, "clusters", name), options)
}

// ManifestStatus says where a manifest stands.
func (c *Client) ManifestStatus(ctx context.Context, name string) (ManifestStatus, error) {
	return receive[ManifestStatus](ctx, c, newCall(http.MethodGet, "manifests", name))
}

// Manifest returns one of the live specs, and its ETag.
func (c *Client) Manifest(ctx context.Context, name string) (manifest Manifest, etag string, err error) {
	return receiveTagged[Manifest](ctx, c, newCall(http.MethodGet, "manifests", name, "spec"))
}

// PutManifest applies a manifest.
func (c *Client) PutManifest(ctx context.Context, manifest Manifest, options ChangeOptions) (Receipt, error) {
	return c.change(ctx, withJSON(newCall(http.MethodPut, "manifests", manifest.Name), manifest), options)
}

// DeleteManifest destroys all of a manifest's clusters with their data.
func (c *Client) DeleteManifest(ctx context.Context, name string, options ChangeOptions) (Receipt, error) {
	return c.change(ctx, newCall(http.MethodDelete, "manifests", name), options)
}

func (c *Client) change(ctx context.Context, change call, options ChangeOptions) (Receipt, error) {
	query := url.Values{"allow": options.Allow}
	if options.DryRun {
		query.Set("dryRun", "true")
	}
	if options.Overwrite {
		query.Set("overwrite", "true")
	}
	if options.Keep != "" {
		query.Set("keep", string(options.Keep))
	}
	change = change.withQuery(query).withHeader("If-Match", options.IfMatch).withHeader("If-None-Match", options.IfNoneMatch)
	return receive[Receipt](ctx, c, c.keyed(ctx, change))
}

// BackupReader gives out the files of backups. The engine and Client implement it.
type BackupReader interface {
	// OpenBackup streams a backup's file. The caller closes it.
	OpenBackup(ctx context.Context, id string) (io.ReadCloser, error)
}

// OpenBackup streams a backup's file. The caller closes it.
func (c *Client) OpenBackup(ctx context.Context, id string) (io.ReadCloser, error) {
	response, err := c.send(ctx, newCall(http.MethodPost, "backups", id, "download").harmless()) //nolint:bodyclose // The stream closes it.
	if err != nil {
		return nil, err
	}
	return stream{ctx, response}, nil
}
