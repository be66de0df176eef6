package api

import (
	"context"
	"encoding/csv"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"time"
)

// Meter reports how much projects have used. The engine and Client implement it.
type Meter interface {
	Usage(ctx context.Context, query UsageQuery) (Usage, error)
}

// A UsageQuery selects a span of time. By default it is the present month so far, in UTC.
type UsageQuery struct {
	From, To time.Time
	// AllProjects is for an admin of the whole server.
	AllProjects bool
}

// Usage is what was used from From until just before To, which is never in the future.
type Usage struct {
	From     time.Time      `json:"from"`
	To       time.Time      `json:"to"`
	Projects []ProjectUsage `json:"projects"`
}

// NodeTime is the time for which nodes had machines.
type NodeTime struct {
	NodeHours float64 `json:"nodeHours"`
	// StoppedNodeHours is the part of NodeHours in which their cluster was stopped.
	StoppedNodeHours float64 `json:"stoppedNodeHours"`
	// NodeMilliseconds is NodeHours without rounding.
	NodeMilliseconds int64 `json:"nodeMilliseconds"`
}

// ProjectUsage sums a project's clusters.
type ProjectUsage struct {
	Project string `json:"project"`
	NodeTime
	Clusters []ClusterUsage `json:"clusters"`
}

// ClusterUsage is that of one cluster, which need not exist any more.
type ClusterUsage struct {
	Name string `json:"name"`
	// ID tells apart clusters that have had the same name.
	ID   string `json:"id"`
	Kind string `json:"kind"`
	NodeTime
}

// WriteCSV writes a header and a row for each cluster.
func (u Usage) WriteCSV(to io.Writer) error {
	hours := func(value float64) string { return strconv.FormatFloat(value, 'f', 6, 64) }
	rows := [][]string{{"project", "cluster", "id", "kind", "from", "to", "node_hours", "stopped_node_hours", "node_milliseconds"}}
	for _, project := range u.Projects {
		for _, cluster := range project.Clusters {
			rows = append(rows, []string{
				project.Project, cluster.Name, cluster.ID, cluster.Kind, u.From.Format(time.RFC3339Nano), u.To.Format(time.RFC3339Nano),
				hours(cluster.NodeHours), hours(cluster.StoppedNodeHours), strconv.FormatInt(cluster.NodeMilliseconds, 10),
			})
		}
	}
	return csv.NewWriter(to).WriteAll(rows)
}

var _ Meter = (*Client)(nil)

// Usage reports the node-hours of the client's project, or of all.
func (c *Client) Usage(ctx context.Context, query UsageQuery) (Usage, error) {
	call := newCall(http.MethodGet, "usage").withQuery(url.Values{})
	for name, instant := range map[string]time.Time{"from": query.From, "to": query.To} {
		if !instant.IsZero() {
			call.query.Set(name, instant.Format(time.RFC3339Nano))
		}
	}
	call.wide = query.AllProjects
	return receive[Usage](ctx, c, call)
}

// A ScrapeGroup is an entry in Prometheus's HTTP service discovery.
type ScrapeGroup struct {
	Targets []string          `json:"targets"`
	Labels  map[string]string `json:"labels"`
}
