package store

import (
	"context"
	"database/sql"
	"maps"
	"slices"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/caller"
	"github.com/drover/drover/internal/model"
)

// Scaling is what the autoscaler remembers of a cluster. Its maps are made.
type Scaling struct {
	// Last holds, by pool, the last change that it began.
	Last map[string]api.ScalingDecision `json:"last,omitempty"`
	// Refusals holds, by need, those that still stand.
	Refusals map[string]ScalingRefusal `json:"refusals,omitempty"`
	Alerts   map[string]HeardAlert     `json:"alerts,omitempty"`
	// Sizes holds the driver's notes.
	Sizes map[string]string `json:"sizes,omitempty"`
}

// A ScalingRefusal has been told in an event, and is not told again while its obstacle is the same.
type ScalingRefusal struct {
	api.ScalingDecision
	Pool     string `json:"pool"`
	Obstacle string `json:"obstacle"`
}

// A HeardAlert stands for all alerts of one name that ask the same of one pool.
type HeardAlert struct {
	Name   string            `json:"name"`
	Pool   string            `json:"pool"`
	Action api.ScalingAction `json:"action"`
	Volume string            `json:"volume,omitempty"`
	// By is the gibibytes to add to the volume, or zero for the default.
	By int `json:"by,omitempty"`
	// Firing says when each set of labels that has not resolved was last heard of.
	Firing map[string]time.Time `json:"firing,omitempty"`
	// Heard is by Drover's clock, and Started, the latest start, by the sender's.
	Heard   time.Time `json:"heard"`
	Started time.Time `json:"started,omitzero"`
	// Answered is set once it has been acted on, and Told once an event has said that it came again.
	Answered bool `json:"answered,omitempty"`
	Told     bool `json:"told,omitempty"`
	// Operation is the one that answered it.
	Operation string `json:"operation,omitempty"`
	// Tries counts the operations of this episode, and Before is the pool's size as the last began.
	Tries  int    `json:"tries,omitempty"`
	Before string `json:"before,omitempty"`
}

func newScaling() Scaling {
	return Scaling{
		Last: map[string]api.ScalingDecision{}, Refusals: map[string]ScalingRefusal{}, Alerts: map[string]HeardAlert{}, Sizes: map[string]string{},
	}
}

// Autoscales reports whether any of a spec's pools has bounds.
func Autoscales(spec api.Spec) bool {
	for _, pool := range spec.Pools {
		if pool.Autoscale != nil {
			return true
		}
	}
	return false
}

// enrolScaling costs nothing for a cluster without bounds, so it is the autoscaler that drops a row.
func (t *Tx) enrolScaling(ctx context.Context, cluster *model.Cluster) error {
	if !Autoscales(cluster.Target.Spec) {
		return nil
	}
	return t.exec(ctx, `INSERT INTO scaling VALUES ($1, '{}') ON CONFLICT DO NOTHING`, cluster.ID)
}

// A ScalingListing is a cluster that autoscales, or did until lately.
type ScalingListing struct {
	Listing
	Scaling
	Held bool
}

// ScalingListings lists those of every project, without reading a record.
func (r Reader) ScalingListings(ctx context.Context) ([]ScalingListing, error) {
	return list(ctx, r, func(rows *sql.Rows) (ScalingListing, error) {
		l := ScalingListing{Scaling: newScaling()}
		var hold *api.Hold
		err := rows.Scan(&l.ID, &l.Project, &l.Name, &l.Serial, &l.Busy, fromJSON(&l.Scaling), fromJSON(&hold))
		l.Held = hold.Lasts(r.store.now())
		return l, err
	}, `SELECT c.id, c.project, c.name, c.serial, c.id IN (SELECT cluster_id FROM operation WHERE phase <> 'ended'), s.data, d.data
		FROM scaling s JOIN cluster c ON c.id = s.cluster_id LEFT JOIN hold d ON d.cluster_id = c.id`)
}

// Scaling returns a cluster's, which is empty if there is none.
func (r Reader) Scaling(ctx context.Context, clusterID string) (Scaling, error) {
	scaling := newScaling()
	_, _, err := first(ctx, r, func(rows *sql.Rows) (bool, error) { return true, rows.Scan(fromJSON(&scaling)) },
		`SELECT data FROM scaling WHERE cluster_id = $1`, clusterID)
	return scaling, err
}

// SetScaling stores that of a cluster that autoscales.
func (t *Tx) SetScaling(ctx context.Context, clusterID string, scaling Scaling) error {
	return t.exec(ctx, `UPDATE scaling SET data = $1 WHERE cluster_id = $2`, toJSON(scaling), clusterID)
}

// DropScaling forgets a cluster that no longer autoscales.
func (t *Tx) DropScaling(ctx context.Context, clusterID string) error {
	return t.exec(ctx, `DELETE FROM scaling WHERE cluster_id = $1`, clusterID)
}

// PoolScalings says where a cluster's pools that autoscale stand. It reads nothing if there is none.
func (r Reader) PoolScalings(ctx context.Context, cluster *model.Cluster) (pools []api.PoolScaling, err error) {
	spec := &cluster.Target.Spec
	if !Autoscales(*spec) {
		return nil, nil
	}
	scaling, err := r.Scaling(ctx, cluster.ID)
	for _, name := range slices.Sorted(maps.Keys(spec.Pools)) {
		pool := spec.Pools[name]
		if pool.Autoscale == nil {
			continue
		}
		shown := api.PoolScaling{Pool: name, Min: pool.Autoscale.Min, Max: pool.Autoscale.Max, Count: pool.Count}
		if last, decided := scaling.Last[name]; decided {
			shown.Last = &last
		}
		for _, need := range slices.Sorted(maps.Keys(scaling.Refusals)) {
			if refusal := scaling.Refusals[need]; refusal.Pool == name || refusal.Pool == "" {
				shown.Refused = append(shown.Refused, refusal.ScalingDecision)
			}
		}
		pools = append(pools, shown)
	}
	return pools, err
}

// The results of a scaling decision.
const (
	ScalingBegun   = "begun"
	ScalingRefused = "refused"
)

// TellScaling adds a decision to the cluster's events, and counts it.
func (t *Tx) TellScaling(ctx context.Context, cluster string, decision api.ScalingDecision) error {
	result := ScalingBegun
	if decision.Operation == "" {
		result = ScalingRefused
	}
	err := t.exec(ctx, `INSERT INTO scaling_tally VALUES ($1, $2, $3, 1)
		ON CONFLICT (project, action, result) DO UPDATE SET total = scaling_tally.total + 1`, caller.Project(ctx), string(decision.Action), result)
	if err != nil {
		return err
	}
	return t.AddEvents(ctx, []api.Event{{Cluster: cluster, Operation: decision.Operation, Type: api.EventAutoscale, Message: decision.Message}})
}

// A ScalingTally counts a project's decisions that are alike.
type ScalingTally struct {
	Project, Action, Result string
	Total                   int64
}

// ScalingTallies counts those of every project.
func (r Reader) ScalingTallies(ctx context.Context) ([]ScalingTally, error) {
	return list(ctx, r, func(rows *sql.Rows) (t ScalingTally, err error) {
		err = rows.Scan(&t.Project, &t.Action, &t.Result, &t.Total)
		return t, err
	}, `SELECT project, action, result, total FROM scaling_tally`)
}
