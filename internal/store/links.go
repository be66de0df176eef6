package store

import (
	"cmp"
	"context"
	"database/sql"
	"slices"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/caller"
	"github.com/drover/drover/internal/model"
)

// saveLinks indexes a cluster's producers, and keeps the secrets that it has of them. A cluster
// lets go of its last link only as an operation stops.
func (t *Tx) saveLinks(ctx context.Context, cluster *model.Cluster, stopped bool) error {
	producers := cluster.Producers()
	if len(producers) == 0 && !stopped {
		return nil
	}
	if err := t.exec(ctx, `DELETE FROM link WHERE consumer_id = $1`, cluster.ID); err != nil {
		return err
	}
	for producer, declared := range producers {
		if err := t.exec(ctx, `INSERT INTO link VALUES ($1, $2, $3, $4)`, cluster.ID, caller.Project(ctx), producer, declared); err != nil {
			return err
		}
	}
	secrets := map[string]*api.Secret{}
	for _, link := range cluster.Target.Links {
		for _, ref := range link.Refs() {
			secrets[ref] = &api.Secret{Ref: ref}
		}
	}
	return t.holdSecrets(ctx, cluster.ID, secrets)
}

// Consumers lists, by name, the clusters that link to any of the producers or may still use them.
func (r Reader) Consumers(ctx context.Context, producers ...string) ([]model.Record, error) {
	// In one query, SQLite would walk all of the project's clusters for the few that have links.
	ids, err := list(ctx, r, scanValue[string], `SELECT consumer_id FROM link WHERE project = $1 AND producer`+inList(2), caller.Project(ctx), toJSON(producers))
	if err != nil || len(ids) == 0 {
		return nil, err
	}
	consumers, err := r.records(ctx, selectRecords+` AND c.id`+inList(2), caller.Project(ctx), toJSON(ids))
	slices.SortFunc(consumers, func(a, b model.Record) int { return cmp.Compare(a.Cluster.Name, b.Cluster.Name) })
	return consumers, err
}

// Links returns, by consumer, the producers that the specs of the project name.
func (r Reader) Links(ctx context.Context) (api.Outline, error) {
	links := api.Outline{}
	_, err := list(ctx, r, func(rows *sql.Rows) (consumer string, err error) {
		var producer string
		err = rows.Scan(&consumer, &producer)
		links[consumer] = append(links[consumer], producer)
		return consumer, err
	}, `SELECT c.name, l.producer FROM link l JOIN cluster c ON c.id = l.consumer_id WHERE l.project = $1 AND l.declared ORDER BY l.producer`,
		caller.Project(ctx))
	return links, err
}
