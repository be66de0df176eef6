package store

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/caller"
	"github.com/drover/drover/internal/model"
)

// A standing is what is counted and metered of a cluster.
type standing struct {
	kind    string
	state   api.Lifecycle
	scraped bool
	metered
}

type metered struct {
	nodes   int
	stopped bool
}

func standingOf(cluster *model.Cluster) standing {
	spec := &cluster.Target.Spec
	now := standing{kind: spec.Kind, state: cluster.Lifecycle, scraped: spec.Metrics != nil}
	now.stopped = cluster.Lifecycle == api.Stopped || cluster.Lifecycle == api.Deleted
	for _, machine := range cluster.State.Machines {
		if machine.Created && !machine.Vacated {
			now.nodes++
		}
	}
	return now
}

// saveStanding shares the transaction that stores the cluster, so no crash can lose or repeat a span.
func (t *Tx) saveStanding(ctx context.Context, cluster *model.Cluster) error {
	now := standingOf(cluster)
	if t.unchanged(standingKey, fmt.Sprint(now)) {
		return nil
	}
	var since int64
	before, found, err := first(ctx, t.Reader, func(rows *sql.Rows) (s standing, err error) {
		err = rows.Scan(&s.kind, &s.state, &s.scraped, &s.nodes, &s.stopped, &since)
		return s, err
	}, `SELECT kind, state, scraped, nodes, stopped, since FROM standing WHERE cluster_id = $1`, cluster.ID)
	if err != nil || found && before == now {
		return err
	}
	if !found || before.metered != now.metered {
		// Replicas' clocks differ, and spans must not overlap.
		since = max(since, t.store.now().UnixMilli())
		if err := t.endSpan(ctx, cluster.ID, since); err != nil {
			return err
		}
	}
	return t.exec(ctx, `INSERT INTO standing VALUES ($1, $2, $3, $4, $5, $6, $7) ON CONFLICT (cluster_id) DO UPDATE SET kind = excluded.kind,
		state = excluded.state, scraped = excluded.scraped, nodes = excluded.nodes, stopped = excluded.stopped, since = excluded.since`,
		cluster.ID, now.kind, string(now.state), now.scraped, now.nodes, now.stopped, since)
}

func (t *Tx) endSpan(ctx context.Context, clusterID string, at int64) error {
	return t.exec(ctx, `INSERT INTO usage_span SELECT c.project, c.id, c.name, s.kind, s.nodes, s.stopped, s.since, CAST($2 AS BIGINT)
		FROM standing s JOIN cluster c ON c.id = s.cluster_id WHERE c.id = $1 AND s.nodes > 0 AND s.since < CAST($2 AS BIGINT)`, clusterID, at)
}

// StartMeters begins to meter the clusters that have not been saved since before there were meters.
func (s *Store) StartMeters(ctx context.Context) error {
	const unmetered = `SELECT data FROM cluster c WHERE NOT EXISTS (SELECT 1 FROM standing WHERE cluster_id = c.id) LIMIT 500`
	for {
		if clusters, err := list(ctx, s.Reader, scanValue[string], unmetered); err != nil || len(clusters) == 0 {
			return err
		}
		err := s.Update(ctx, func(tx *Tx) error {
			clusters, err := list(ctx, tx.Reader, scanJSON[model.Cluster], unmetered)
			for i := 0; i < len(clusters) && err == nil; i++ {
				err = tx.saveStanding(ctx, &clusters[i])
			}
			return err
		})
		if err != nil {
			return err
		}
	}
}

// A ClusterUse is the time for which one cluster's nodes had machines, summed over them.
type ClusterUse struct {
	Project, ID, Name, Kind string
	// Stopped is a part of Total. Both are in milliseconds, as a large cluster's year is too long for a time.Duration.
	Total, Stopped int64
}

// Uses lists, by project and name, what was used between two instants, in the context's project or in all.
func (r Reader) Uses(ctx context.Context, from, to time.Time, allProjects bool) ([]ClusterUse, error) {
	return list(ctx, r, func(rows *sql.Rows) (u ClusterUse, err error) {
		err = rows.Scan(&u.Project, &u.Name, &u.ID, &u.Kind, &u.Total, &u.Stopped)
		return u, err
	}, `SELECT project, cluster, cluster_id, kind, CAST(sum(used) AS BIGINT), CAST(sum(CASE WHEN stopped THEN used ELSE 0 END) AS BIGINT)
		FROM (SELECT spans.*, nodes * (CASE WHEN ended < $2 THEN ended ELSE $2 END - CASE WHEN began > $1 THEN began ELSE $1 END) AS used
			FROM (SELECT project, cluster_id, cluster, kind, nodes, stopped, began, ended FROM usage_span WHERE ended > $1
				UNION ALL SELECT c.project, c.id, c.name, s.kind, s.nodes, s.stopped, s.since, CAST($2 AS BIGINT)
				FROM standing s JOIN cluster c ON c.id = s.cluster_id) spans) clipped
		WHERE used > 0 AND (project = $3 OR $4) GROUP BY 1, 2, 3, 4 ORDER BY 1, 2, 3`,
		from.UnixMilli(), to.UnixMilli(), caller.Project(ctx), allProjects)
}

// ScrapedClusters calls visit with each cluster that serves metrics, in the context's project or in all.
func (r Reader) ScrapedClusters(ctx context.Context, allProjects bool, visit func(model.Cluster)) error {
	_, err := list(ctx, r, func(rows *sql.Rows) (none struct{}, err error) {
		var cluster model.Cluster
		if err = rows.Scan(&cluster.Project, fromJSON(&cluster)); err == nil {
			visit(cluster)
		}
		return none, err
	}, `SELECT c.project, c.data FROM standing s JOIN cluster c ON c.id = s.cluster_id
		WHERE s.scraped AND NOT s.stopped AND (c.project = $1 OR $2) ORDER BY c.project, c.name`, caller.Project(ctx), allProjects)
	return err
}

// A StateTally counts a project's clusters of one kind in one state.
type StateTally struct {
	Project, Kind string
	State         api.Lifecycle
	Clusters      int
}

// StateTallies counts the clusters of every project.
func (r Reader) StateTallies(ctx context.Context) ([]StateTally, error) {
	return list(ctx, r, func(rows *sql.Rows) (t StateTally, err error) {
		err = rows.Scan(&t.Project, &t.Kind, &t.State, &t.Clusters)
		return t, err
	}, `SELECT c.project, s.kind, s.state, count(*) FROM standing s JOIN cluster c ON c.id = s.cluster_id GROUP BY 1, 2, 3`)
}

// An OperationTally counts a project's operations that ended alike.
type OperationTally struct {
	Project, Type string
	Result        api.OperationState
	// Code is that of their error, if they had one.
	Code  api.Code
	Total int64
	Took  time.Duration
}

func (t *Tx) tallyOperation(ctx context.Context, operation *model.Operation) error {
	if !operation.State.Ended() {
		return nil
	}
	var code api.Code
	if operation.Error != nil && operation.State == api.OperationFailed {
		code = operation.Error.Code
	}
	return t.exec(ctx, `INSERT INTO operation_tally VALUES ($1, $2, $3, $4, 1, $5) ON CONFLICT (project, type, result, code)
		DO UPDATE SET total = operation_tally.total + 1, took = operation_tally.took + excluded.took`,
		caller.Project(ctx), cmp.Or(operation.Type, "unknown"), string(operation.State), string(code),
		max(operation.Finished.Sub(operation.Created).Milliseconds(), 0))
}

// OperationTallies counts all operations that have ended, in every project.
func (r Reader) OperationTallies(ctx context.Context) ([]OperationTally, error) {
	return list(ctx, r, func(rows *sql.Rows) (t OperationTally, err error) {
		var took int64
		err = rows.Scan(&t.Project, &t.Type, &t.Result, &t.Code, &t.Total, &took)
		t.Took = time.Duration(took) * time.Millisecond
		return t, err
	}, `SELECT project, type, result, code, total, took FROM operation_tally`)
}

// An Unfinished is an operation that has not ended.
type Unfinished struct {
	Project string
	State   api.OperationState `json:"state"`
	Created time.Time          `json:"created"`
}

// UnfinishedOperations lists those of every project.
func (r Reader) UnfinishedOperations(ctx context.Context) ([]Unfinished, error) {
	return list(ctx, r, func(rows *sql.Rows) (u Unfinished, err error) {
		err = rows.Scan(fromJSON(&u), &u.Project)
		return u, err
	}, `SELECT data, project FROM operation WHERE phase <> 'ended'`)
}
