package store

import (
	"context"
	"database/sql"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/caller"
	"github.com/drover/drover/internal/model"
)

// A RolloutOrder is what was asked, and by whom. It never changes.
type RolloutOrder struct {
	// Spec names its secrets by ref.
	Spec   api.RolloutSpec `json:"spec"`
	Caller caller.Caller   `json:"caller"`
	// Addresses holds, by path, the refs of the URLs of which Spec has only the origins. An order
	// from before it has its URLs whole.
	Addresses map[string]string `json:"addresses,omitempty"`
	// Undoes is the ID of the rollout that it rolls back, if any.
	Undoes string `json:"undoes,omitempty"`
}

const selectRollouts = `SELECT attended, progress FROM rollout`

func scanRollout(rows *sql.Rows) (rollout model.Rollout, err error) {
	var attended int64
	err = rows.Scan(&attended, fromJSON(&rollout))
	rollout.Attended = time.UnixMilli(attended)
	return rollout, err
}

// Rollout returns one of any project. It fails with api.CodeNotFound if there is none.
func (r Reader) Rollout(ctx context.Context, id string) (model.Rollout, error) {
	rollout, found, err := first(ctx, r, scanRollout, selectRollouts+` WHERE id = $1`, id)
	if err == nil && !found {
		err = api.Errorf(api.CodeNotFound, "the rollout is gone")
	}
	return rollout, err
}

// RolloutNamed returns the newest with a name.
func (r Reader) RolloutNamed(ctx context.Context, name string) (rollout model.Rollout, found bool, err error) {
	return first(ctx, r, scanRollout, selectRollouts+` WHERE project = $1 AND name = $2 ORDER BY seq DESC LIMIT 1`, caller.Project(ctx), name)
}

// Rollouts lists the project's, newest first.
func (r Reader) Rollouts(ctx context.Context) ([]model.Rollout, error) {
	return list(ctx, r, scanRollout, selectRollouts+` WHERE project = $1 ORDER BY seq DESC`, caller.Project(ctx))
}

// ActiveRollouts lists the IDs of those, in all projects, that can go on without a person.
func (r Reader) ActiveRollouts(ctx context.Context) ([]string, error) {
	return list(ctx, r, scanValue[string], `SELECT id FROM rollout WHERE active = 1 ORDER BY seq`)
}

// UnfinishedRollouts lists those of all projects that have not ended.
func (r Reader) UnfinishedRollouts(ctx context.Context) ([]model.Rollout, error) {
	// Only one that has ended has an outcome, and quotes within texts are escaped.
	return list(ctx, r, scanRollout, selectRollouts+` WHERE progress NOT LIKE '%,"outcome":"%'`)
}

// RolloutOrder returns what a rollout was asked to do.
func (r Reader) RolloutOrder(ctx context.Context, id string) (RolloutOrder, error) {
	order, _, err := first(ctx, r, scanJSON[RolloutOrder], `SELECT data FROM rollout_order WHERE rollout = $1`, id)
	return order, err
}

// AddRollout stores a new one, and keeps the secrets that its order names.
func (t *Tx) AddRollout(ctx context.Context, rollout model.Rollout, order RolloutOrder, secrets map[string]*api.Secret) error {
	t.copyDue = true
	if err := t.holdSecrets(ctx, rollout.ID, secrets); err != nil {
		return err
	}
	if err := t.exec(ctx, `INSERT INTO rollout_order VALUES ($1, $2)`, rollout.ID, toJSON(order)); err != nil {
		return err
	}
	return t.exec(ctx, `INSERT INTO rollout (id, project, name, active, progress) VALUES ($1, $2, $3, 1, $4)`,
		rollout.ID, rollout.Project, rollout.Name, toJSON(rollout))
}

// SaveRollout stores a rollout's progress.
func (t *Tx) SaveRollout(ctx context.Context, rollout model.Rollout, active bool) error {
	return t.exec(ctx, `UPDATE rollout SET active = $1, progress = $2 WHERE id = $3`, oneIf(active), toJSON(rollout), rollout.ID)
}

// AttendRollout notes until when a process promises to run it.
func (t *Tx) AttendRollout(ctx context.Context, id string, until time.Time) error {
	return t.exec(ctx, `UPDATE rollout SET attended = $1 WHERE id = $2`, millisOrZero(until), id)
}

// forgetRollouts drops a project's, with all that belongs to them.
func (t *Tx) forgetRollouts(ctx context.Context, project string) error {
	if err := t.dropRollouts(ctx, `project`, project); err != nil {
		return err
	}
	return t.exec(ctx, `DELETE FROM calendar WHERE project = $1`, project)
}

// DropRollout removes one, with its targets, notifications and secrets.
func (t *Tx) DropRollout(ctx context.Context, id string) error { return t.dropRollouts(ctx, `id`, id) }

func (t *Tx) dropRollouts(ctx context.Context, column, value string) error {
	chosen := ` IN (SELECT id FROM rollout WHERE ` + column + ` = $1)`
	t.sweepSecrets = true
	for _, statement := range []string{
		`DELETE FROM delivery WHERE receiver IN (SELECT id FROM receiver WHERE rollout` + chosen + `)`,
		`DELETE FROM receiver WHERE rollout` + chosen,
		`DELETE FROM rollout_target WHERE rollout` + chosen,
		`DELETE FROM rollout_order WHERE rollout` + chosen,
		`DELETE FROM secret_use WHERE holder` + chosen,
		`DELETE FROM rollout WHERE ` + column + ` = $1`,
	} {
		if err := t.exec(ctx, statement, value); err != nil {
			return err
		}
	}
	return nil
}

// ClustersAfter returns a page of the project's clusters, by name.
func (r Reader) ClustersAfter(ctx context.Context, name string, limit int) ([]model.Cluster, error) {
	return list(ctx, r, func(rows *sql.Rows) (cluster model.Cluster, err error) {
		err = rows.Scan(fromJSON(&cluster), &cluster.Project)
		return cluster, err
	}, `SELECT data, project FROM cluster WHERE project = $1 AND name > $2 ORDER BY name LIMIT $3`, caller.Project(ctx), name, limit)
}

// Serial returns that of a cluster's target, or zero if the cluster is gone.
func (r Reader) Serial(ctx context.Context, clusterID string) (int64, error) {
	serial, _, err := first(ctx, r, scanValue[int64], `SELECT serial FROM cluster WHERE id = $1`, clusterID)
	return serial, err
}

func oneIf(holds bool) int {
	if holds {
		return 1
	}
	return 0
}

func millisOrZero(moment time.Time) int64 {
	if moment.IsZero() {
		return 0
	}
	return moment.UnixMilli()
}
