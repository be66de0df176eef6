package store

import (
	"context"
	"database/sql"
	"time"

	"github.com/drover/drover/api"
)

// A HealthTally counts a project's clusters that are alike in their condition.
type HealthTally struct {
	Project string
	Health  api.Health
	// Stopped ones are so on purpose, and Frozen ones were left alone by a takeover.
	Stopped, Frozen bool
	Drifted         bool
	Upkeep          api.UpkeepState
	Clusters        int
	// Expire is when the first of their certificates does. It is zero if none is known.
	Expire time.Time
}

// HealthTallies counts the clusters of every project.
func (r Reader) HealthTallies(ctx context.Context) ([]HealthTally, error) {
	return list(ctx, r, func(rows *sql.Rows) (t HealthTally, err error) {
		var expires sql.NullInt64
		if err = rows.Scan(&t.Project, &t.Health, &t.Stopped, &t.Frozen, &t.Drifted, &t.Upkeep, &t.Clusters, &expires); expires.Valid {
			t.Expire = time.UnixMilli(expires.Int64).UTC()
		}
		return t, err
	}, `SELECT c.project, coalesce(h.health, 'unknown'), coalesce(s.stopped, FALSE), f.cluster_id IS NOT NULL,
			coalesce(h.drifted, FALSE), coalesce(u.state, 'none'), count(*), min(nullif(h.expires, 0))
		FROM cluster c LEFT JOIN health h ON h.cluster_id = c.id LEFT JOIN upkeep u ON u.cluster_id = c.id
		LEFT JOIN standing s ON s.cluster_id = c.id LEFT JOIN frozen f ON f.cluster_id = c.id GROUP BY 1, 2, 3, 4, 5, 6 ORDER BY 1, 2, 3, 4, 5, 6`)
}

// A NodeTally counts the nodes in one state in one zone of a project's provider.
type NodeTally struct {
	Project, Provider, Zone string
	Balancer                bool
	State                   NodeState
	Nodes                   int
}

// NodeTallies counts the nodes of every project.
func (r Reader) NodeTallies(ctx context.Context) ([]NodeTally, error) {
	return list(ctx, r, func(rows *sql.Rows) (t NodeTally, err error) {
		err = rows.Scan(&t.Project, &t.Provider, &t.Zone, &t.Balancer, &t.State, &t.Nodes)
		return t, err
	}, `SELECT project, provider, zone, balancer, state, count(*) FROM node_health GROUP BY 1, 2, 3, 4, 5 ORDER BY 1, 2, 3, 4, 5`)
}
