package store

import (
	"context"
	"database/sql"
	"math"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/caller"
	"github.com/drover/drover/internal/model"
)

const selectRecords = `SELECT c.data, c.project, o.data, coalesce(o.owner, '') FROM cluster c
	LEFT JOIN operation o ON o.cluster_id = c.id AND o.phase <> 'ended' WHERE c.project = $1`

// Record fails with api.CodeNotFound if there is no such cluster.
func (r Reader) Record(ctx context.Context, name string) (model.Record, error) {
	records, err := r.records(ctx, selectRecords+` AND c.name = $2`, caller.Project(ctx), name)
	if err != nil {
		return model.Record{}, err
	}
	if len(records) == 0 {
		return model.Record{}, noCluster(name)
	}
	return records[0], nil
}

// Records returns, by name, those of the named clusters that exist.
func (r Reader) Records(ctx context.Context, names []string) (map[string]model.Record, error) {
	records, err := r.records(ctx, selectRecords+` AND c.name`+inList(2), caller.Project(ctx), toJSON(names))
	byName := make(map[string]model.Record, len(records))
	for _, record := range records {
		byName[record.Cluster.Name] = record
	}
	return byName, err
}

// AllRecords lists every cluster by name.
func (r Reader) AllRecords(ctx context.Context) ([]model.Record, error) {
	return r.records(ctx, selectRecords+` ORDER BY c.name`, caller.Project(ctx))
}

// Owned lists a manifest's clusters by name.
func (r Reader) Owned(ctx context.Context, manifest string) ([]model.Record, error) {
	return r.records(ctx, selectRecords+` AND c.manifest = $2 ORDER BY c.name`, caller.Project(ctx), manifest)
}

func (r Reader) records(ctx context.Context, query string, args ...any) ([]model.Record, error) {
	return listOwned(ctx, r, func(rows *sql.Rows, owners *census) (record model.Record, err error) {
		var owner string
		err = rows.Scan(fromJSON(&record.Cluster), &record.Cluster.Project, fromJSON(&record.Operation), &owner)
		if record.Operation != nil {
			owners.mark(record.Operation, owner)
		}
		return record, err
	}, query, args...)
}

// Operation fails with api.CodeNotFound if there is none.
func (r Reader) Operation(ctx context.Context, id string) (model.Operation, error) {
	operations, err := r.operations(ctx, ` AND id = $2`, caller.Project(ctx), id)
	if err != nil {
		return model.Operation{}, err
	}
	if len(operations) == 0 {
		return model.Operation{}, api.Errorf(api.CodeNotFound, "there is no operation %q", id).
			WithRemedy("drover operation list shows them.")
	}
	return operations[0], nil
}

// Operations lists those of a cluster name, or of all if it is empty, newest first. A limit of zero means all.
func (r Reader) Operations(ctx context.Context, cluster string, limit int) ([]model.Operation, error) {
	if cluster == "" {
		return r.operations(ctx, ` ORDER BY seq DESC LIMIT $2`, caller.Project(ctx), orAll(limit))
	}
	return r.operations(ctx, ` AND cluster = $2 ORDER BY seq DESC LIMIT $3`, caller.Project(ctx), cluster, orAll(limit))
}

func (r Reader) operations(ctx context.Context, rest string, args ...any) ([]model.Operation, error) {
	return listOwned(ctx, r, func(rows *sql.Rows, owners *census) (operation model.Operation, err error) {
		var owner string
		err = rows.Scan(fromJSON(&operation), &owner)
		owners.mark(&operation, owner)
		return operation, err
	}, `SELECT data, owner FROM operation WHERE project = $1`+rest, args...)
}

// Revisions lists a cluster's, newest first, without their Changes.
func (r Reader) Revisions(ctx context.Context, clusterID string) ([]api.Revision, error) {
	return r.newestRevisions(ctx, clusterID, 0)
}

func (r Reader) newestRevisions(ctx context.Context, clusterID string, limit int) ([]api.Revision, error) {
	return list(ctx, r, func(rows *sql.Rows) (revision api.Revision, err error) {
		var created int64
		err = rows.Scan(&revision.Number, &created, &revision.Cause, &revision.Converged, fromJSON(&revision.Spec))
		revision.Created = time.UnixMilli(created).UTC()
		return revision, err
	}, `SELECT number, created, cause, converged, data FROM revision WHERE cluster_id = $1 ORDER BY number DESC LIMIT $2`, clusterID, orAll(limit))
}

func orAll(limit int) int {
	if limit <= 0 {
		return math.MaxInt
	}
	return limit
}
