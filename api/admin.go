package api

import (
	"context"
	"io"
	"net/http"
	"time"
)

// AdminService looks after Drover's own database, for all projects. Its errors are *Error.
type AdminService interface {
	// BackUpDatabase streams one consistent snapshot, without the key to its secrets.
	BackUpDatabase(ctx context.Context) (io.ReadCloser, error)
	// TakeOver brings a restored database up to date with its machines, and lets it act again.
	TakeOver(ctx context.Context, request TakeoverRequest) (Takeover, error)
}

// A Snapshot describes a backup of Drover's own database.
type Snapshot struct {
	Created      time.Time `json:"created"`
	Installation string    `json:"installation"`
	// Schema is the number of the database's last migration.
	Schema int `json:"schema"`
	// KeyID names the key that its secrets need. It is empty if there are none.
	KeyID string `json:"keyId,omitempty"`
	// HasKey is set if the file holds that key too.
	HasKey   bool `json:"hasKey,omitempty"`
	Clusters int  `json:"clusters"`
}

// A Rotation is a change of the key to a database's secrets.
type Rotation struct {
	KeyID   string `json:"keyId"`
	KeyFile string `json:"keyFile"`
	// FormerID names the key that earlier snapshots need, which is now in FormerFile.
	FormerID   string `json:"formerId"`
	FormerFile string `json:"formerFile"`
	Secrets    int    `json:"secrets"`
}

// A TakeoverRequest asks for the clusters that await it to be taken over.
type TakeoverRequest struct {
	// DryRun changes nothing, in the database or on any machine.
	DryRun bool `json:"dryRun,omitempty"`
	// Accept names clusters, as NAME or PROJECT/NAME, to take over although machines that could
	// know better are gone or do not answer.
	Accept []string `json:"accept,omitempty"`
	// Providers are further places to look for clusters that were made since the backup. Their
	// secrets have their values.
	Providers []Provider `json:"providers,omitempty"`
}

// A TakeoverResult says what a takeover makes of one cluster.
type TakeoverResult string

// The results of a takeover.
const (
	// TakeoverCurrent: the database knew all that the machines do.
	TakeoverCurrent TakeoverResult = "current"
	// TakeoverUpdated: the machines knew something newer, which is kept.
	TakeoverUpdated TakeoverResult = "updated"
	// TakeoverFound: the cluster was made after the backup.
	TakeoverFound TakeoverResult = "found"
	// TakeoverGone: none of its machines exists. It stays on record, frozen.
	TakeoverGone TakeoverResult = "gone"
	// TakeoverFrozen: it cannot be taken over safely, and nothing acts on it.
	TakeoverFrozen TakeoverResult = "frozen"
)

// A Takeover reports on each cluster that awaited one.
type Takeover struct {
	DryRun   bool              `json:"dryRun,omitempty"`
	Clusters []ClusterTakeover `json:"clusters"`
	// Notes say what no machine can tell, and what was left alone.
	Notes []string `json:"notes,omitempty"`
}

// A ClusterTakeover is one cluster's part of a Takeover.
type ClusterTakeover struct {
	Project string         `json:"project"`
	Name    string         `json:"name"`
	Result  TakeoverResult `json:"result"`
	// Revision and Nodes are the cluster's after the takeover, and Epoch the highest on its machines before.
	Revision int      `json:"revision"`
	Nodes    []string `json:"nodes"`
	Epoch    int64    `json:"epoch"`
	// Changes lead from the restored spec to the one that is kept.
	Changes []Change `json:"changes,omitempty"`
	// Reasons say why it stays frozen, and Remedy what to do about it.
	Reasons []string `json:"reasons,omitempty"`
	Remedy  string   `json:"remedy,omitempty"`
	Notes   []string `json:"notes,omitempty"`
}

var _ AdminService = (*Client)(nil)

// BackUpDatabase streams a backup of Drover's own database. The caller closes it.
func (c *Client) BackUpDatabase(ctx context.Context) (io.ReadCloser, error) {
	response, err := c.send(ctx, wideCall(http.MethodPost, "admin", "backup").harmless()) //nolint:bodyclose // The stream closes it.
	if err != nil {
		return nil, err
	}
	return stream{ctx, response}, nil
}

// TakeOver lets a restored database act again.
func (c *Client) TakeOver(ctx context.Context, request TakeoverRequest) (Takeover, error) {
	return receive[Takeover](ctx, c, withJSON(wideCall(http.MethodPost, "admin", "takeover"), request))
}
