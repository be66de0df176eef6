package store

import (
	"context"
	"database/sql"
)

// A Stage is how far an operation's present owner has taken it.
type Stage int

// The stages. They are stored.
const (
	StageQueued Stage = iota
	StageClaimed
	// StageOnTrial is that of the one suspect that its owner has just let start.
	StageOnTrial
)

// A Tenure says who runs an operation that has neither ended nor paused.
type Tenure struct {
	Operation, Project, Cluster, ClusterID string
	// Owner is the ID of a lease. It is empty, and Job is zero, if nobody was given the operation.
	Owner string
	// Orphaned is set unless Owner's process lives.
	Orphaned bool
	Job      int64
	Stage    Stage
	// Claims counts all that came before, and Crashes those since the last progress.
	Claims, Crashes int
	// Epoch is the cluster's, and Serial its target's.
	Epoch, Serial int64
}

const selectTenures = `SELECT o.id, c.project, c.name, c.id, o.owner, o.job, o.stage, o.claims, o.crashes, c.epoch, c.serial
	FROM operation o JOIN cluster c ON c.id = o.cluster_id`

func scanTenure(rows *sql.Rows) (t Tenure, err error) {
	err = rows.Scan(&t.Operation, &t.Project, &t.Cluster, &t.ClusterID, &t.Owner, &t.Job, &t.Stage, &t.Claims, &t.Crashes, &t.Epoch, &t.Serial)
	return t, err
}

func scanOwnedTenure(rows *sql.Rows, owners *census) (Tenure, error) {
	tenure, err := scanTenure(rows)
	tenure.Orphaned = !owners.alive(tenure.Owner)
	return tenure, err
}

// isActive is written so that no database takes it as a reason to read all active operations.
const isActive = `o.phase || '' = 'active'`

// Tenures returns those of the operations that have neither ended nor paused.
func (r Reader) Tenures(ctx context.Context, operationIDs []string) ([]Tenure, error) {
	return listOwned(ctx, r, scanOwnedTenure, selectTenures+` WHERE `+isActive+` AND o.id`+inList(1), toJSON(operationIDs))
}

// TenuresOf returns a lease's, or with none those that nobody was given, oldest first. A limit of zero means all.
func (r Reader) TenuresOf(ctx context.Context, owner string, limit int) ([]Tenure, error) {
	return listOwned(ctx, r, scanOwnedTenure, selectTenures+` WHERE o.phase = 'active' AND o.owner = $1 ORDER BY o.seq LIMIT $2`, owner, orAll(limit))
}

// Owners returns the leases that have operations, and the empty one if any operation has none. It
// leaps through an index, so its cost does not grow with the number of operations.
func (r Reader) Owners(ctx context.Context) ([]string, error) {
	return list(ctx, r, scanValue[string], `WITH RECURSIVE owners (id) AS (
		SELECT min(owner) FROM operation WHERE phase = 'active'
		UNION ALL SELECT (SELECT min(owner) FROM operation WHERE phase = 'active' AND owner > owners.id) FROM owners WHERE id IS NOT NULL
	) SELECT id FROM owners WHERE id IS NOT NULL`)
}

// Assign gives an active operation to a lease's job, which fences any earlier journal.
func (t *Tx) Assign(ctx context.Context, operationID, owner string, job int64) error {
	t.workChanged = true
	return t.exec(ctx, `UPDATE operation AS o SET owner = $1, job = $2, stage = 0 WHERE o.id = $3 AND `+isActive, owner, job, operationID)
}

// Release takes all of a lease's operations from it.
func (t *Tx) Release(ctx context.Context, owner string) error {
	t.workChanged = true
	return t.exec(ctx, `UPDATE operation SET owner = '', job = 0, stage = 0 WHERE phase = 'active' AND owner = $1`, owner)
}

// SetStage sets the stage of an operation that is still the job's.
func (t *Tx) SetStage(ctx context.Context, operationID string, job int64, stage Stage) error {
	return t.exec(ctx, `UPDATE operation SET stage = $1 WHERE id = $2 AND job = $3`, int(stage), operationID, job)
}

// SetCrashes sets an operation's count of crashes.
func (t *Tx) SetCrashes(ctx context.Context, operationID string, crashes int) error {
	return t.exec(ctx, `UPDATE operation SET crashes = $1 WHERE id = $2 AND crashes <> $1`, crashes, operationID)
}
