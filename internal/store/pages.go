package store

import (
	"context"
	"database/sql"
	"slices"
	"strconv"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/caller"
	"github.com/drover/drover/internal/model"
)

// mostSifted bounds the clusters that one page tests against conditions that no index covers.
const mostSifted = 2 * api.MaxPageSize

// A sieve is a query for clusters' names, as it is built.
type sieve struct {
	text string
	args []any
}

func (s *sieve) param(value any) string {
	s.args = append(s.args, value)
	return "$" + strconv.Itoa(len(s.args))
}

// ClusterPage returns a page of records by name, and where the next begins. Its Limit must be set.
// Its cost does not depend on how many clusters there are.
func (s *Store) ClusterPage(ctx context.Context, query api.ClusterQuery) (records []model.Record, next string, err error) {
	if err := s.summarize(ctx); err != nil {
		return nil, "", err
	}
	names, next, err := s.sift(ctx, query)
	if err != nil {
		return nil, "", err
	}
	if len(names) > query.Limit {
		names, next = names[:query.Limit], names[query.Limit-1]
	}
	byName, err := s.Records(ctx, names)
	for _, name := range names {
		if record, exists := byName[name]; exists {
			records = append(records, record)
		}
	}
	return records, next, err
}

// sift returns up to one name more than the limit, and the horizon if it stopped short of the end.
func (r Reader) sift(ctx context.Context, query api.ClusterQuery) (names []string, horizon string, err error) {
	q, id := &sieve{text: `SELECT f.name FROM cluster f WHERE f.project = $1 AND f.name > $2`, args: []any{caller.Project(ctx), query.After}}, "f.id"
	facets := facetsOf(query)
	if len(facets) > 0 {
		q.text, id = `SELECT f.name FROM facet f WHERE f.project = $1 AND f.name > $2 AND f.digest = `+q.param(facets[0]), "f.cluster_id"
		facets = facets[1:]
	}
	if len(facets) > 0 || query.Health != "" {
		if horizon, _, err = first(ctx, r, scanValue[string], q.text+` ORDER BY f.name LIMIT 1 OFFSET `+strconv.Itoa(mostSifted), q.args...); err != nil {
			return nil, "", err
		}
	}
	if horizon != "" {
		q.text += ` AND f.name <= ` + q.param(horizon)
	}
	for _, facet := range facets {
		q.text += ` AND EXISTS (SELECT 1 FROM facet o WHERE o.project = $1 AND o.name = f.name AND o.digest = ` + q.param(facet) + `)`
	}
	if query.Health != "" {
		q.text += ` AND coalesce((SELECT h.health FROM health h WHERE h.cluster_id = ` + id + `), 'unknown') = ` + q.param(string(query.Health))
	}
	q.text += ` ORDER BY f.name LIMIT ` + q.param(query.Limit+1)
	names, err = list(ctx, r, scanValue[string], q.text, q.args...)
	return names, horizon, err
}

// NamesAround returns the clusters' names that sort next to one, at most limit on each side.
func (r Reader) NamesAround(ctx context.Context, name string, limit int) ([]string, error) {
	const names = `SELECT name FROM cluster WHERE project = $1 AND name `
	before, err := list(ctx, r, scanValue[string], names+`< $2 ORDER BY name DESC LIMIT $3`, caller.Project(ctx), name, limit)
	if err != nil {
		return nil, err
	}
	after, err := list(ctx, r, scanValue[string], names+`> $2 ORDER BY name LIMIT $3`, caller.Project(ctx), name, limit)
	return slices.Concat(before, after), err
}

// OperationPage returns up to Limit operations, newest first, from before the one that After names.
func (r Reader) OperationPage(ctx context.Context, query api.OperationQuery) ([]model.Operation, error) {
	q := &sieve{args: []any{caller.Project(ctx)}}
	if query.Cluster != "" {
		q.text += ` AND cluster = ` + q.param(query.Cluster)
	}
	if query.After != "" {
		seq, found, err := first(ctx, r, scanValue[int64], `SELECT seq FROM operation WHERE project = $1 AND id = $2`, caller.Project(ctx), query.After)
		if err != nil {
			return nil, err
		}
		if !found {
			return nil, api.Errorf(api.CodeInvalid, "after: this is not the next of a page of operations")
		}
		q.text += ` AND seq < ` + q.param(seq)
	}
	q.text += ` ORDER BY seq DESC LIMIT ` + q.param(query.Limit)
	return r.operations(ctx, q.text, q.args...)
}

// An EventSpan gives the IDs of the first and the last event that are kept, in any project.
type EventSpan struct{ First, Last int64 }

// EventSpan is zero while there is no event.
func (r Reader) EventSpan(ctx context.Context) (EventSpan, error) {
	span, _, err := first(ctx, r, func(rows *sql.Rows) (span EventSpan, err error) {
		err = rows.Scan(&span.First, &span.Last)
		return span, err
	}, `SELECT coalesce((SELECT min(id) FROM event), 0), coalesce((SELECT max(id) FROM event), 0)`)
	return span, err
}
