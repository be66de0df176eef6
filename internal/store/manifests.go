package store

import (
	"context"
	"database/sql"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/caller"
)

// A ManifestTally counts a manifest's clusters.
type ManifestTally struct {
	Project, Name string
	State         api.ManifestState
	Clusters      map[api.Lifecycle]int
	// Failures counts those that show one, and Paused those whose operation has paused.
	Failures, Paused int
}

func (t ManifestTally) state() api.ManifestState {
	all := 0
	for _, count := range t.Clusters {
		all += count
	}
	switch {
	case t.Clusters[api.Failed]+t.Paused > 0:
		return api.ManifestFailed
	case t.Clusters[api.Deleting]+t.Clusters[api.Deleted] == all:
		return api.ManifestDeleting
	case t.Clusters[api.Creating]+t.Clusters[api.Updating]+t.Clusters[api.Deleting] > 0:
		return api.ManifestApplying
	}
	return api.ManifestReady
}

// ManifestTallies lists the manifests of every project.
func (s *Store) ManifestTallies(ctx context.Context) ([]ManifestTally, error) {
	return s.manifestTallies(ctx, ``)
}

func (s *Store) manifestTallies(ctx context.Context, condition string, args ...any) ([]ManifestTally, error) {
	if err := s.summarize(ctx); err != nil {
		return nil, err
	}
	var tallies []ManifestTally
	_, err := list(ctx, s.Reader, func(rows *sql.Rows) (state api.Lifecycle, err error) {
		var row ManifestTally
		var count int
		err = rows.Scan(&row.Project, &row.Name, &state, &count, &row.Failures, &row.Paused)
		if last := len(tallies) - 1; last < 0 || tallies[last].Project != row.Project || tallies[last].Name != row.Name {
			tallies = append(tallies, ManifestTally{Project: row.Project, Name: row.Name, Clusters: map[api.Lifecycle]int{}})
		}
		tally := &tallies[len(tallies)-1]
		tally.Clusters[state], tally.Failures, tally.Paused = count, tally.Failures+row.Failures, tally.Paused+row.Paused
		tally.State = tally.state()
		return state, err
	}, `SELECT project, manifest, state, count(*), count(failure), count(CASE WHEN paused THEN 1 END) FROM summary
		WHERE manifest <> ''`+condition+` GROUP BY 1, 2, 3 ORDER BY 1, 2`, args...)
	return tallies, err
}

// ManifestNames lists, in order, at most limit of those that come after a name.
func (r Reader) ManifestNames(ctx context.Context, after string, limit int) ([]string, error) {
	return list(ctx, r, scanValue[string], `SELECT DISTINCT manifest FROM cluster WHERE project = $1 AND manifest > $2 ORDER BY manifest LIMIT $3`,
		caller.Project(ctx), after, limit)
}

// Manifests describes those of the named that own a cluster, in order.
func (s *Store) Manifests(ctx context.Context, names []string) ([]api.ManifestStatus, error) {
	tallies, err := s.manifestTallies(ctx, ` AND project = $1 AND manifest`+inList(2), caller.Project(ctx), toJSON(names))
	manifests := make([]api.ManifestStatus, len(tallies))
	for i, tally := range tallies {
		manifests[i] = api.ManifestStatus{Name: tally.Name, State: tally.State, Clusters: tally.Clusters}
		if tally.Failures > 0 && err == nil {
			manifests[i].LastError, _, err = first(ctx, s.Reader, scanJSON[*api.Failure],
				`SELECT failure FROM summary WHERE project = $1 AND manifest = $2 ORDER BY failed DESC LIMIT 1`, tally.Project, tally.Name)
		}
	}
	return manifests, err
}
