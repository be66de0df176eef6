package store

import (
	"context"
	"database/sql"
)

// A Tenure says who runs an operation that has neither ended nor paused.
type Tenure struct {
	Operation, Project, Cluster, ClusterID string
	// Owner is the ID of a lease. It is empty, and Job is zero, if nobody was given the operation.
	Owner string
	// Orphaned is set unless Owner's process lives.
	Orphaned bool
	Job      int64
	// Crashes counts those since the last progress.
	Crashes int
	// Epoch is the cluster's, and Serial its target's.
	Epoch, Serial int64
}

// Tenures returns those of the operations that have neither ended nor paused.
func (r Reader) Tenures(ctx context.Context, operationIDs []string) ([]Tenure, error) {
	return listOwned(ctx, r, func(rows *sql.Rows, owners *census) (t Tenure, err error) {
		err = rows.Scan(&t.Operation, &t.Project, &t.Cluster, &t.ClusterID, &t.Owner, &t.Job, &t.Crashes, &t.Epoch, &t.Serial)
		t.Orphaned = !owners.alive(t.Owner)
		return t, err
	}, `SELECT o.id, c.project, c.name, c.id, o.owner, o.job, o.crashes, c.epoch, c.serial
		FROM operation o JOIN cluster c ON c.id = o.cluster_id WHERE o.phase = 'active' AND o.id`+inList(1), toJSON(operationIDs))
}

// Assign gives an active operation to a lease's job, which fences any earlier journal.
func (t *Tx) Assign(ctx context.Context, operationID, owner string, job int64) error {
	return t.exec(ctx, `UPDATE operation SET owner = $1, job = $2 WHERE id = $3 AND phase = 'active'`, owner, job, operationID)
}

// Release takes all of a lease's operations from it.
func (t *Tx) Release(ctx context.Context, owner string) error {
	return t.exec(ctx, `UPDATE operation SET owner = '', job = 0 WHERE owner = $1`, owner)
}

// SetCrashes sets an operation's count of crashes.
func (t *Tx) SetCrashes(ctx context.Context, operationID string, crashes int) error {
	return t.exec(ctx, `UPDATE operation SET crashes = $1 WHERE id = $2 AND crashes <> $1`, crashes, operationID)
}
