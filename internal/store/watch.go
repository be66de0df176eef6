package store

import (
	"context"
	"database/sql"
	"time"

	"github.com/drover/drover/api"
)

// A Listing names a cluster of any project, and changes when its target does or an operation ends.
type Listing struct {
	ID, Project, Name string
	Serial            int64
	Busy              bool
}

// Listings lists every cluster without reading its record.
func (r Reader) Listings(ctx context.Context) ([]Listing, error) {
	return list(ctx, r, func(rows *sql.Rows) (l Listing, err error) {
		err = rows.Scan(&l.ID, &l.Project, &l.Name, &l.Serial, &l.Busy)
		return l, err
	}, `SELECT id, project, name, serial, id IN (SELECT cluster_id FROM operation WHERE phase <> 'ended') FROM cluster`)
}

// A ZoneTally counts the nodes that should serve in one zone of a project's provider.
type ZoneTally struct {
	Project, Provider, Zone string
	Nodes, Down             int
	// OneCluster is the ID of the cluster that has all those that are down, if one has.
	OneCluster string
}

// ZoneTallies leaves out the clusters that are on hold, since someone knows what ails them.
func (r Reader) ZoneTallies(ctx context.Context) ([]ZoneTally, error) {
	// A recovering node may only wait for the one to be repaired, and must not pause that.
	const down = `state IN ('unhealthy', 'unreachable', 'lost')`
	return list(ctx, r, func(rows *sql.Rows) (t ZoneTally, err error) {
		var first, last sql.NullString
		if err = rows.Scan(&t.Project, &t.Provider, &t.Zone, &t.Nodes, &t.Down, &first, &last); first == last {
			t.OneCluster = first.String
		}
		return t, err
	}, `SELECT project, provider, zone, count(*), count(CASE WHEN `+down+` THEN 1 END),
			min(CASE WHEN `+down+` THEN cluster_id END), max(CASE WHEN `+down+` THEN cluster_id END)
		FROM node_health WHERE state NOT IN ('stopped', 'changing') AND cluster_id NOT IN (SELECT cluster_id FROM hold) GROUP BY 1, 2, 3`)
}

// An Intervention is a repair or a piece of upkeep that the monitor began.
type Intervention struct {
	ClusterID, Node string
	Verb            api.Verb
	// Task is empty for a repair.
	Task  api.UpkeepTask
	Began time.Time
}

// interventionsKept is how long they are remembered.
const interventionsKept = 24 * time.Hour

// Interventions lists a cluster's of the last day, newest first.
func (r Reader) Interventions(ctx context.Context, clusterID string) ([]Intervention, error) {
	return list(ctx, r, func(rows *sql.Rows) (i Intervention, err error) {
		var began int64
		err = rows.Scan(&i.ClusterID, &i.Node, &i.Verb, &i.Task, &began)
		i.Began = time.UnixMilli(began).UTC()
		return i, err
	}, `SELECT cluster_id, node, verb, task, began FROM intervention WHERE cluster_id = $1 ORDER BY began DESC, seq DESC`, clusterID)
}

// CountInterventions counts the repairs, and the upkeep, begun in all projects after a time.
func (r Reader) CountInterventions(ctx context.Context, after time.Time) (repairs, upkeep int, err error) {
	counts, _, err := first(ctx, r, func(rows *sql.Rows) (counts [2]int, err error) {
		err = rows.Scan(&counts[0], &counts[1])
		return counts, err
	}, `SELECT count(*), count(nullif(task, '')) FROM intervention WHERE began > $1`, after.UnixMilli())
	return counts[0] - counts[1], counts[1], err
}

// AddIntervention stores one, and forgets the old.
func (t *Tx) AddIntervention(ctx context.Context, i Intervention) error {
	if err := t.exec(ctx, `DELETE FROM intervention WHERE began < $1`, i.Began.Add(-interventionsKept).UnixMilli()); err != nil {
		return err
	}
	return t.exec(ctx, `INSERT INTO intervention (cluster_id, node, verb, task, began) VALUES ($1, $2, $3, $4, $5)`,
		i.ClusterID, i.Node, string(i.Verb), string(i.Task), i.Began.UnixMilli())
}
