package store

import (
	"cmp"
	"context"
	"database/sql"
	"slices"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/caller"
	"github.com/drover/drover/internal/model"
)

// NodeState sums up a node's members.
type NodeState string

// The states of a node.
const (
	NodeHealthy NodeState = "healthy"
	// NodeRecovering runs, and will serve once it has caught up or another node is back.
	NodeRecovering NodeState = "recovering"
	// NodeUnhealthy answers, and has a member that does not serve.
	NodeUnhealthy   NodeState = "unhealthy"
	NodeUnreachable NodeState = "unreachable"
	// NodeLost has lost its machine or its data.
	NodeLost NodeState = "lost"
	// NodeStopped is out, or in a stopped cluster.
	NodeStopped NodeState = "stopped"
	// NodeChanging is being added or removed.
	NodeChanging NodeState = "changing"
)

// Down reports whether a node that should serve does not.
func (s NodeState) Down() bool {
	return s == NodeRecovering || s == NodeUnhealthy || s == NodeUnreachable || s == NodeLost
}

// NodeHealth is what was last observed of a node.
type NodeHealth struct {
	Name     string    `json:"name"`
	Provider string    `json:"provider,omitempty"`
	Zone     string    `json:"zone,omitempty"`
	Balancer bool      `json:"balancer,omitempty"`
	State    NodeState `json:"state"`
	Drifted  bool      `json:"drifted,omitempty"`
	// DownSince is when it was first seen down.
	DownSince time.Time `json:"downSince,omitzero"`
}

// NewNodeHealth returns a node's in a state.
func NewNodeHealth(node model.Node, state NodeState) NodeHealth {
	return NodeHealth{Name: node.Name, Provider: node.Provider, Zone: node.Zone, Balancer: slices.Contains(node.Roles, api.BalancerRole), State: state}
}

// An Observation is what was last seen of a cluster.
type Observation struct {
	Health api.Health `json:"health"`
	// Since is when Health last changed.
	Since   time.Time    `json:"since,omitzero"`
	Drifted bool         `json:"drifted,omitempty"`
	Nodes   []NodeHealth `json:"nodes,omitempty"`
	// Renew and Expire are the earliest such times among the certificates in use.
	Renew  time.Time         `json:"renew,omitzero"`
	Expire time.Time         `json:"expire,omitzero"`
	Repair *api.RepairStatus `json:"repair,omitempty"`
}

// A Condition is what is kept about a cluster beside its record.
type Condition struct {
	// Observation has the health api.UnknownHealth until there is one.
	Observation
	// Hold is nil unless one lasts.
	Hold *api.Hold
	// Upkeep has the state api.UpkeepNone if there is none.
	Upkeep api.Upkeep
}

// Annotate adds to a status what no observation shows.
func (c Condition) Annotate(status *api.Status) {
	status.Hold = c.Hold
	if status.Health != api.Healthy {
		status.Repair = c.Repair
	}
	if c.Upkeep.State != api.UpkeepNone && c.Upkeep.State != "" || c.Upkeep.LastFailure != nil {
		status.Maintenance = &c.Upkeep
	}
	// A rollout is planned maintenance too.
	if operation := status.Operation; operation != nil && operation.Upkeep && c.Upkeep.State == api.UpkeepNone {
		status.Maintenance = &api.Upkeep{State: api.UpkeepPlanned, Reason: operation.Cause, Operation: operation.ID, LastFailure: c.Upkeep.LastFailure}
	}
}

// Describe fills in a status that is made without observing the cluster.
func (c Condition) Describe(status *api.Status) {
	status.Health, status.Drifted, status.CertificatesExpire = cmp.Or(c.Health, api.UnknownHealth), c.Drifted, c.Expire
	c.Annotate(status)
}

// Conditions returns those of the clusters, in any project, by ID.
func (r Reader) Conditions(ctx context.Context, clusterIDs []string) (map[string]Condition, error) {
	conditions := make(map[string]Condition, len(clusterIDs))
	_, err := list(ctx, r, func(rows *sql.Rows) (id string, err error) {
		c := Condition{Observation: Observation{Health: api.UnknownHealth}, Upkeep: api.Upkeep{State: api.UpkeepNone}}
		err = rows.Scan(&id, fromJSON(&c.Observation), fromJSON(&c.Hold), fromJSON(&c.Upkeep))
		if !c.Hold.Lasts(r.store.now()) {
			c.Hold = nil
		}
		conditions[id] = c
		return id, err
	}, `SELECT c.id, h.data, d.data, u.data FROM cluster c LEFT JOIN health h ON h.cluster_id = c.id
		LEFT JOIN hold d ON d.cluster_id = c.id LEFT JOIN upkeep u ON u.cluster_id = c.id WHERE c.id`+inList(1), toJSON(clusterIDs))
	return conditions, err
}

// Condition returns one cluster's, or the zero value if it does not exist.
func (r Reader) Condition(ctx context.Context, clusterID string) (Condition, error) {
	conditions, err := r.Conditions(ctx, []string{clusterID})
	return conditions[clusterID], err
}

// Observe stores what was seen of a cluster of the context's project.
func (t *Tx) Observe(ctx context.Context, clusterID string, seen Observation) error {
	var expires int64
	if !seen.Expire.IsZero() {
		expires = seen.Expire.UnixMilli()
	}
	changed, err := t.change(ctx, `INSERT INTO health (cluster_id, health, drifted, expires, data) VALUES ($1, $2, $3, $4, $5)
		ON CONFLICT (cluster_id) DO UPDATE SET health = excluded.health, drifted = excluded.drifted, expires = excluded.expires, data = excluded.data
		WHERE health.data <> excluded.data`, clusterID, string(seen.Health), seen.Drifted, expires, toJSON(seen))
	if err != nil || !changed {
		return err
	}
	if err := t.uncount(ctx, clusterID); err != nil {
		return err
	}
	if err := t.exec(ctx, `DELETE FROM node_health WHERE cluster_id = $1`, clusterID); err != nil {
		return err
	}
	for _, node := range seen.Nodes {
		err := t.exec(ctx, `INSERT INTO node_health (cluster_id, node, project, provider, zone, balancer, state) VALUES ($1, $2, $3, $4, $5, $6, $7)`,
			clusterID, node.Name, caller.Project(ctx), node.Provider, node.Zone, node.Balancer, string(node.State))
		if err != nil {
			return err
		}
	}
	return nil
}

// concludeCondition notes what the end of an operation says of its cluster.
func (t *Tx) concludeCondition(ctx context.Context, record model.Record) error {
	cluster, operation := &record.Cluster, record.Operation
	if !operation.State.Ended() {
		return nil
	}
	before, err := t.Condition(ctx, cluster.ID)
	if err != nil {
		return err
	}
	if err := t.concludeUpkeep(ctx, record, before.Upkeep); err != nil || operation.State != api.OperationSucceeded {
		return err
	}
	// An operation succeeds only once it has seen every member as the target wants it.
	seen := Observation{Health: api.Healthy, Since: before.Since}
	for _, node := range cluster.Target.Nodes {
		state := NodeHealthy
		if cluster.Target.Stopped || slices.Contains(cluster.Target.Out, node.Name) {
			state, seen.Health = NodeStopped, api.Degraded
		}
		seen.Nodes = append(seen.Nodes, NewNodeHealth(node, state))
	}
	if cluster.Target.Stopped {
		seen.Health = api.Unavailable
	}
	if seen.Health != before.Health {
		seen.Since = operation.Finished
	}
	// Any operation renews the certificates that are due.
	if cluster.Target.Stopped || operation.Finished.Before(before.Renew) {
		seen.Renew, seen.Expire = before.Renew, before.Expire
	}
	return t.Observe(ctx, cluster.ID, seen)
}
