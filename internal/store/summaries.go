package store

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"encoding/hex"
	"slices"
	"strings"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/caller"
	"github.com/drover/drover/internal/model"
)

// digestOf gives any texts a short name that every database can index.
func digestOf(texts ...string) string {
	sum := sha256.Sum256([]byte(toJSON(texts)))
	return hex.EncodeToString(sum[:16])
}

// facetsOf leaves out what is empty. Those that are likely to match fewest clusters come first.
func facetsOf(query api.ClusterQuery) []string {
	var facets []string
	for name, value := range query.Labels {
		facets = append(facets, digestOf("label", name, value))
	}
	slices.Sort(facets)
	for _, field := range [][]string{{"manifest", query.Manifest}, {"state", string(query.State)}, {"kind", query.Kind}} {
		if field[1] != "" {
			facets = append(facets, digestOf(field...))
		}
	}
	return facets
}

func clusterFacets(cluster *model.Cluster) []string {
	spec := &cluster.Target.Spec
	return facetsOf(api.ClusterQuery{Labels: spec.Labels, Manifest: cluster.Manifest, Kind: spec.Kind, State: cluster.Lifecycle})
}

func (t *Tx) saveSummary(ctx context.Context, record model.Record) error {
	cluster, project := &record.Cluster, caller.Project(ctx)
	facets := clusterFacets(cluster)
	paused := record.Operation != nil && record.Operation.State == api.OperationPaused && !record.Operation.Upkeep
	if !stops(record) && t.unchanged(summaryKey, strings.Join(facets, " ")) {
		return nil
	}
	changed, err := t.change(ctx, `INSERT INTO summary (cluster_id, project, manifest, state, facets, paused) VALUES ($1, $2, $3, $4, $5, $6)
		ON CONFLICT (cluster_id) DO UPDATE SET manifest = excluded.manifest, state = excluded.state, facets = excluded.facets, paused = excluded.paused
		WHERE summary.facets <> excluded.facets OR summary.paused <> excluded.paused`,
		cluster.ID, project, cluster.Manifest, string(cluster.Lifecycle), strings.Join(facets, " "), paused)
	if err == nil && changed {
		err = t.saveFacets(ctx, cluster, facets)
	}
	if err != nil || !stops(record) {
		return err
	}
	return t.saveFailure(ctx, record)
}

func (t *Tx) saveFacets(ctx context.Context, cluster *model.Cluster, facets []string) error {
	err := t.exec(ctx, `DELETE FROM facet WHERE cluster_id = $1`, cluster.ID)
	for i := 0; i < len(facets) && err == nil; i++ {
		err = t.exec(ctx, `INSERT INTO facet VALUES ($1, $2, $3, $4)`, caller.Project(ctx), facets[i], cluster.Name, cluster.ID)
	}
	return err
}

// saveFailure notes how an operation stopped. Upkeep has a place of its own for that.
func (t *Tx) saveFailure(ctx context.Context, record model.Record) error {
	cluster, operation := &record.Cluster, record.Operation
	broken := cluster.Lifecycle == api.Failed
	switch {
	case operation.State == api.OperationSucceeded:
		return t.exec(ctx, `UPDATE summary SET failed = 0, failure = NULL WHERE cluster_id = $1 AND failed <> 0`, cluster.ID)
	case !broken && (operation.Upkeep || operation.State == api.OperationCanceled):
		return nil
	}
	failure := api.Failure{
		Cluster: cluster.Name, Operation: operation.ID, Type: operation.Type, Cause: operation.Cause,
		State: operation.State, Time: operation.Finished, Error: operation.Fault(),
	}
	if failure.Time.IsZero() {
		failure.Time = t.store.now().UTC()
	}
	return t.exec(ctx, `UPDATE summary SET failed = $1, failure = $2 WHERE cluster_id = $3`, failure.Time.UnixMilli(), toJSON(failure), cluster.ID)
}

// summarize makes the summaries of clusters that are older than summaries.
func (s *Store) summarize(ctx context.Context) error {
	const oldest = `SELECT c.project, c.name FROM unsummarized u JOIN cluster c ON c.id = u.cluster_id LIMIT 500`
	scan := func(rows *sql.Rows) (cluster model.Cluster, err error) {
		err = rows.Scan(&cluster.Project, &cluster.Name)
		return cluster, err
	}
	for {
		if _, left, err := first(ctx, s.Reader, scanValue[string], `SELECT cluster_id FROM unsummarized LIMIT 1`); err != nil || !left {
			return err
		}
		err := s.Update(ctx, func(tx *Tx) error {
			clusters, err := list(ctx, tx.Reader, scan, oldest)
			for i := 0; i < len(clusters) && err == nil; i++ {
				err = tx.summarizeOld(caller.In(ctx, clusters[i].Project), clusters[i].Name)
			}
			return err
		})
		if err != nil {
			return err
		}
	}
}

func (t *Tx) summarizeOld(ctx context.Context, name string) error {
	record, err := t.Record(ctx, name)
	if err != nil {
		return err
	}
	last, err := t.Operations(ctx, name, 1)
	if err != nil {
		return err
	}
	if len(last) > 0 {
		record.Operation = &last[0]
	}
	if err := t.saveSummary(ctx, record); err != nil {
		return err
	}
	return t.exec(ctx, `DELETE FROM unsummarized WHERE cluster_id = $1`, record.Cluster.ID)
}

// ClusterFailures returns, by the cluster's ID, those that stand.
func (s *Store) ClusterFailures(ctx context.Context, clusterIDs []string) (map[string]*api.Failure, error) {
	if err := s.summarize(ctx); err != nil {
		return nil, err
	}
	failures := map[string]*api.Failure{}
	_, err := list(ctx, s.Reader, func(rows *sql.Rows) (id string, err error) {
		failure := new(api.Failure)
		err = rows.Scan(&id, fromJSON(failure))
		failures[id] = failure
		return id, err
	}, `SELECT cluster_id, failure FROM summary WHERE failed <> 0 AND cluster_id`+inList(1), toJSON(clusterIDs))
	return failures, err
}
