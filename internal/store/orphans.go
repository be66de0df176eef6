package store

import (
	"context"
	"database/sql"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/caller"
	"github.com/drover/drover/internal/model"
)

// A Provenance is what the database knows of a cluster's ID, in any project.
type Provenance struct {
	Project, Name string
	// State is nil unless the cluster exists.
	State     *model.State
	Abandoned bool
	// Frozen is set if it was not taken over after a restore, so that State may be out of date.
	Frozen bool
}

// Provenances returns, by ID, those of the clusters that exist or have left a trace. It fails if
// the database is in no position to say that something is unknown.
func (s *Store) Provenances(ctx context.Context, ids []string) (map[string]Provenance, error) {
	found := map[string]Provenance{}
	err := s.view(ctx, func(view Reader) error {
		if err := view.checkUsed(ctx); err != nil {
			return err
		}
		frozen, err := view.Frozen(ctx)
		if err != nil {
			return err
		}
		for _, query := range []string{
			`SELECT DISTINCT cluster_id, project, cluster, 'null', FALSE FROM operation WHERE cluster_id`,
			`SELECT cluster_id, project, name, 'null', TRUE FROM abandoned WHERE cluster_id`,
			`SELECT id, project, name, data, FALSE FROM cluster WHERE id`,
		} {
			_, err := list(ctx, view, func(rows *sql.Rows) (id string, err error) {
				var next Provenance
				var cluster *model.Cluster
				if err = rows.Scan(&id, &next.Project, &next.Name, fromJSON(&cluster), &next.Abandoned); cluster != nil {
					next.State = &cluster.State
				}
				_, next.Frozen = frozen[id]
				found[id] = next
				return id, err
			}, query+inList(1), toJSON(ids))
			if err != nil {
				return err
			}
		}
		return nil
	})
	return found, err
}

func (r Reader) checkUsed(ctx context.Context) error {
	if err := r.CheckMayAct(ctx, ""); err != nil {
		return err
	}
	used, _, err := first(ctx, r, scanValue[bool],
		`SELECT EXISTS (SELECT 1 FROM cluster) OR EXISTS (SELECT 1 FROM operation) OR EXISTS (SELECT 1 FROM usage_span)`)
	if err == nil && !used {
		return api.Errorf(api.CodeFailed, "the database has never held a cluster, so it cannot say that anything is an orphan").
			WithRemedy("Check DROVER_HOME and DROVER_DATABASE. If the database was lost, restore it with drover admin restore.")
	}
	return err
}

// NoteAbandoned keeps what a cluster has in clouds from being taken for orphans, unless a search names it.
func (t *Tx) NoteAbandoned(ctx context.Context, clusterID, name string) error {
	return t.exec(ctx, `INSERT INTO abandoned VALUES ($1, $2, $3) ON CONFLICT DO NOTHING`, clusterID, caller.Project(ctx), name)
}
