package store

import (
	"cmp"
	"context"
	"database/sql"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

const selectTargets = `SELECT data FROM rollout_target WHERE rollout = $1`

func (r Reader) targets(ctx context.Context, rest string, args ...any) ([]model.RolloutTarget, error) {
	return list(ctx, r, scanJSON[model.RolloutTarget], selectTargets+rest, args...)
}

// Target returns a rollout's by its position.
func (r Reader) Target(ctx context.Context, rollout string, position int) (model.RolloutTarget, error) {
	target, _, err := first(ctx, r, scanJSON[model.RolloutTarget], selectTargets+` AND place = $2`, rollout, position)
	return target, err
}

// TargetsNamed returns a rollout's targets with a cluster's name. Each is of another project.
func (r Reader) TargetsNamed(ctx context.Context, rollout, cluster string) ([]model.RolloutTarget, error) {
	return r.targets(ctx, ` AND cluster = $2`, rollout, cluster)
}

// Targets lists a rollout's after a position, in order. An empty state means any, and a limit of zero all.
func (r Reader) Targets(ctx context.Context, rollout string, state api.RolloutState, after, limit int) ([]model.RolloutTarget, error) {
	if state == "" {
		return r.targets(ctx, ` AND place > $2 ORDER BY place LIMIT $3`, rollout, after, orAll(limit))
	}
	// The sum keeps the database from reading every row in order for the few that have the state.
	return r.targets(ctx, ` AND state = $2 AND place + 0 > $3 ORDER BY place + 0 LIMIT $4`, rollout, string(state), after, orAll(limit))
}

// TargetsInWave lists some of a wave's that have a state: retries first, then those that are due first.
func (r Reader) TargetsInWave(ctx context.Context, rollout string, wave int, state api.RolloutState, limit int) ([]model.RolloutTarget, error) {
	return r.targets(ctx, ` AND state = $2 AND wave = $3 ORDER BY tier, due, place LIMIT $4`, rollout, string(state), wave, orAll(limit))
}

// DueTargets lists some of a wave's waiting targets whose time has come, retries first.
func (r Reader) DueTargets(ctx context.Context, rollout string, wave int, now time.Time, limit int) ([]model.RolloutTarget, error) {
	return r.targets(ctx, ` AND state = 'waiting' AND wave = $2 AND tier IN (0, 1) AND due <= $3 ORDER BY tier, due, place LIMIT $4`,
		rollout, wave, now.UnixMilli(), limit)
}

// An Ending is a running target whose operation no longer runs.
type Ending struct {
	Target model.RolloutTarget
	// Operation is nil if it is gone.
	Operation *api.Operation
	// Exists is unset if the cluster is gone.
	Exists bool
}

// Endings lists a rollout's.
func (r Reader) Endings(ctx context.Context, rollout string) ([]Ending, error) {
	endings, err := list(ctx, r, func(rows *sql.Rows) (ending Ending, err error) {
		var clusters int
		err = rows.Scan(fromJSON(&ending.Target), fromJSON(&ending.Operation), &clusters)
		ending.Exists = clusters > 0
		return ending, err
	}, `SELECT t.data, (SELECT o.data FROM operation o WHERE o.id = t.operation),
			(SELECT count(*) FROM cluster c WHERE c.id = t.cluster_id)
		FROM rollout_target t WHERE t.rollout = $1 AND t.state = 'running' AND t.operation <> ''
		AND coalesce((SELECT o.phase FROM operation o WHERE o.id = t.operation), '') <> 'active'`, rollout)
	// A restored database sets operations aside without ending them.
	return slices.DeleteFunc(endings, func(e Ending) bool {
		return e.Operation != nil && phaseOf(e.Operation.State) == phaseActive
	}), err
}

// A Rival is another rollout's part in a cluster.
type Rival struct {
	Rollout model.Rollout
	Target  model.RolloutTarget
}

// Rivals lists the other rollouts that are changing a cluster, or have changed it. With recent,
// it leaves out those that stand still.
func (r Reader) Rivals(ctx context.Context, rollout string, target model.RolloutTarget, recent bool) ([]Rival, error) {
	return list(ctx, r, func(rows *sql.Rows) (rival Rival, err error) {
		err = rows.Scan(fromJSON(&rival.Rollout), fromJSON(&rival.Target))
		return rival, err
	}, `SELECT r.progress, t.data FROM rollout_target t JOIN rollout r ON r.id = t.rollout
		WHERE t.cluster = $1 AND t.cluster_id = $2 AND t.rollout <> $3 AND t.state IN ('running', 'succeeded') AND r.active >= $4`,
		target.Cluster, target.ClusterID, rollout, oneIf(recent))
}

// TargetFailures groups a rollout's failed targets by cause, the commonest first.
func (r Reader) TargetFailures(ctx context.Context, rollout string) ([]api.FailureGroup, error) {
	const named = 10
	var groups []api.FailureGroup
	places := map[string]int{}
	_, err := list(ctx, r, func(rows *sql.Rows) (none struct{}, err error) {
		var cause, cluster string
		err = rows.Scan(&cause, &cluster)
		if _, known := places[cause]; !known {
			places[cause], groups = len(groups), append(groups, api.FailureGroup{Cause: cause})
		}
		group := &groups[places[cause]]
		if group.Count++; group.Count <= named {
			group.Clusters = append(group.Clusters, cluster)
		}
		return none, err
	}, `SELECT cause, cluster FROM rollout_target WHERE rollout = $1 AND state = 'failed' ORDER BY place + 0`, rollout)
	slices.SortStableFunc(groups, func(a, b api.FailureGroup) int { return cmp.Compare(b.Count, a.Count) })
	return groups, err
}

// PutTargets stores a rollout's, each in place of the one at its position.
func (t *Tx) PutTargets(ctx context.Context, rollout string, targets []model.RolloutTarget) error {
	return putRows(ctx, t, `INSERT INTO rollout_target`, `ON CONFLICT (rollout, place) DO UPDATE SET state = excluded.state,
		tier = excluded.tier, due = excluded.due, operation = excluded.operation, cause = excluded.cause, data = excluded.data`,
		targets, func(target model.RolloutTarget) []any {
			return []any{rollout, target.Position, target.ClusterID, target.Cluster, string(target.State), target.Wave,
				oneIf(!target.Retry), millisOrZero(target.Due), target.Operation, target.Cause, toJSON(target)}
		})
}

// DropTargets removes all of a rollout's.
func (t *Tx) DropTargets(ctx context.Context, rollout string) error {
	return t.exec(ctx, `DELETE FROM rollout_target WHERE rollout = $1`, rollout)
}

// putRows inserts many rows in few statements, of which there are only two forms to prepare.
func putRows[T any](ctx context.Context, t *Tx, before, after string, items []T, columns func(T) []any) error {
	const batch = 16
	for len(items) > 0 {
		size := 1
		if len(items) >= batch {
			size = batch
		}
		var args []any
		rows := make([]string, size)
		for i, item := range items[:size] {
			values := columns(item)
			marks := make([]string, len(values))
			for j := range values {
				marks[j] = "$" + strconv.Itoa(len(args)+j+1)
			}
			rows[i], args = "("+strings.Join(marks, ", ")+")", append(args, values...)
		}
		if err := t.exec(ctx, before+" VALUES "+strings.Join(rows, ", ")+" "+after, args...); err != nil {
			return err
		}
		items = items[size:]
	}
	return nil
}
