package api

import (
	"context"
	"io"
	"net/http"
	"net/url"
	"strconv"
)

// Plan says what a request would do, and changes nothing.
func (c *Client) Plan(ctx context.Context, request Request) (Plan, error) {
	return receive[Plan](ctx, c, withJSON(newCall(http.MethodPost, "plans").harmless(), request))
}

// Submit starts or joins one operation for each cluster that the request changes.
func (c *Client) Submit(ctx context.Context, submission Submission) (Accepted, error) {
	return receive[Accepted](ctx, c, c.keyed(ctx, withJSON(newCall(http.MethodPost, "operations"), submission)))
}

// Operations lists those of a cluster, or of all if it is empty, newest first.
func (c *Client) Operations(ctx context.Context, cluster string) ([]Operation, error) {
	list, err := receive[OperationList](ctx, c, newCall(http.MethodGet, "operations").withQuery(url.Values{"cluster": {cluster}}))
	return list.Operations, err
}

// Operation returns one operation.
func (c *Client) Operation(ctx context.Context, id string) (Operation, error) {
	return receive[Operation](ctx, c, newCall(http.MethodGet, "operations", id))
}

// Cancel ends an operation where it stands.
func (c *Client) Cancel(ctx context.Context, id string) (Operation, error) {
	return receive[Operation](ctx, c, newCall(http.MethodPost, "operations", id, "cancel").harmless())
}

// Retry takes up an operation that did not succeed, and returns the operation to follow.
func (c *Client) Retry(ctx context.Context, id string, allow []string) (Operation, error) {
	return receive[Operation](ctx, c, c.keyed(ctx, withJSON(newCall(http.MethodPost, "operations", id, "retry"), Consent{Allow: allow})))
}

// Events returns the events that the query selects, oldest first.
func (c *Client) Events(ctx context.Context, query EventQuery) ([]Event, error) {
	list, err := receive[EventList](ctx, c, newCall(http.MethodGet, "events").withQuery(url.Values{
		"cluster":   {query.Cluster},
		"operation": query.Operations,
		"after":     {strconv.FormatInt(query.After, 10)},
		"limit":     {strconv.Itoa(query.Limit)},
		"latest":    {strconv.FormatBool(query.Latest)},
		"wait":      {query.Wait.String()},
	}))
	return list.Events, err
}

// Clusters returns the live state of every cluster.
func (c *Client) Clusters(ctx context.Context) ([]Status, error) {
	list, err := receive[ClusterList](ctx, c, newCall(http.MethodGet, "clusters"))
	return list.Clusters, err
}

// Names lists the clusters with their nodes, without observing them.
func (c *Client) Names(ctx context.Context) (map[string][]string, error) {
	list, err := receive[NameList](ctx, c, newCall(http.MethodGet, "names"))
	return list.Names, err
}

// Status returns a cluster's live state.
func (c *Client) Status(ctx context.Context, cluster string) (Status, error) {
	return receive[Status](ctx, c, newCall(http.MethodGet, "clusters", cluster))
}

// Why says what a cluster waits for.
func (c *Client) Why(ctx context.Context, cluster string) (Why, error) {
	return receive[Why](ctx, c, newCall(http.MethodGet, "clusters", cluster, "why"))
}

// Access issues what a client needs to reach a cluster as a user, or with none as the administrator.
func (c *Client) Access(ctx context.Context, cluster, user string) (Access, error) {
	return receive[Access](ctx, c, newCall(http.MethodPost, "clusters", cluster, "access").harmless().withQuery(url.Values{"user": {user}}))
}

// Logs streams a member's log. The caller closes it.
func (c *Client) Logs(ctx context.Context, query LogQuery) (io.ReadCloser, error) {
	call := newCall(http.MethodGet, "clusters", query.Cluster, "nodes", query.Node, "logs").withQuery(url.Values{
		"lines":  {strconv.Itoa(query.Lines)},
		"follow": {strconv.FormatBool(query.Follow)},
	})
	if query.Member != "" {
		call.query.Set("member", query.Member)
	}
	response, err := c.send(ctx, call) //nolint:bodyclose // The stream closes it.
	if err != nil {
		return nil, err
	}
	return stream{ctx, response}, nil
}

// History lists a cluster's revisions, newest first.
func (c *Client) History(ctx context.Context, cluster string) ([]Revision, error) {
	list, err := receive[RevisionList](ctx, c, newCall(http.MethodGet, "clusters", cluster, "revisions"))
	return list.Revisions, err
}

// Export returns a manifest of the live specs, and with handover their keys and inventory.
func (c *Client) Export(ctx context.Context, manifest string, handover bool) (Export, error) {
	return receive[Export](ctx, c, withJSON(newCall(http.MethodPost, "manifests", manifest, "export").harmless(), ExportOptions{Handover: handover}))
}

// CreateBackup takes a backup of a cluster.
func (c *Client) CreateBackup(ctx context.Context, cluster string) (Backup, error) {
	return receive[Backup](ctx, c, newCall(http.MethodPost, "clusters", cluster, "backups"))
}

// Backups lists those of a cluster, which need not exist any more, newest first.
func (c *Client) Backups(ctx context.Context, cluster string) ([]Backup, error) {
	list, err := receive[BackupList](ctx, c, newCall(http.MethodGet, "clusters", cluster, "backups"))
	return list.Backups, err
}

// ImportBackup uploads a file that the software itself wrote, as a backup of the cluster.
func (c *Client) ImportBackup(ctx context.Context, cluster string, data io.Reader) (Backup, error) {
	call := newCall(http.MethodPost, "clusters", cluster, "backups", "import")
	// The transport closes a body that it can, and this one is the caller's.
	call.body, call.contentType = io.NopCloser(data), "application/octet-stream"
	return receive[Backup](ctx, c, call)
}

// DeleteBackup removes a backup and its file.
func (c *Client) DeleteBackup(ctx context.Context, id string) error {
	response, err := c.send(ctx, newCall(http.MethodDelete, "backups", id))
	if err != nil {
		return err
	}
	return response.Body.Close()
}

// Artifacts lists the software in the cache.
func (c *Client) Artifacts(ctx context.Context) ([]Artifact, error) {
	list, err := receive[ArtifactList](ctx, c, newCall(http.MethodGet, "artifacts"))
	return list.Artifacts, err
}

// FetchArtifacts puts all that a manifest needs into the cache.
func (c *Client) FetchArtifacts(ctx context.Context, manifest Manifest) ([]Artifact, error) {
	list, err := receive[ArtifactList](ctx, c, withJSON(newCall(http.MethodPost, "artifacts"), manifest))
	return list.Artifacts, err
}
