package store

import (
	"context"
	"slices"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/caller"
)

// Project fails with api.CodeNotFound if there is none. The first always exists.
func (r Reader) Project(ctx context.Context, name string) (api.Project, error) {
	project, found, err := first(ctx, r, scanJSON[api.Project], `SELECT data FROM project WHERE name = $1`, name)
	switch {
	case err != nil || found:
		return project, err
	case name == api.DefaultProject:
		return api.Project{Name: name}, nil
	}
	return project, api.Errorf(api.CodeNotFound, "there is no project %q", name).
		WithRemedy("drover project list shows them, and drover project create makes one.")
}

// Projects lists them by name.
func (r Reader) Projects(ctx context.Context) ([]api.Project, error) {
	projects, err := list(ctx, r, scanJSON[api.Project], `SELECT data FROM project ORDER BY name`)
	if err == nil && len(projects) == 0 {
		projects = []api.Project{{Name: api.DefaultProject}}
	}
	return projects, err
}

// PutProject makes or replaces one.
func (t *Tx) PutProject(ctx context.Context, project api.Project) error {
	project.Usage, t.copyDue = nil, true
	return t.exec(ctx, `INSERT INTO project VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET data = excluded.data`, project.Name, toJSON(project))
}

// ClusterCount returns how many the context's project has.
func (r Reader) ClusterCount(ctx context.Context) (int, error) {
	count, _, err := first(ctx, r, scanValue[int], `SELECT count(*) FROM cluster WHERE project = $1`, caller.Project(ctx))
	return count, err
}

// OfAnotherProject reports whether the cluster with this ID is, or was, outside the context's project.
func (r Reader) OfAnotherProject(ctx context.Context, clusterID string) (bool, error) {
	projects, err := list(ctx, r, scanValue[string],
		`SELECT project FROM cluster WHERE id = $1 UNION SELECT project FROM operation WHERE cluster_id = $1`, clusterID)
	return slices.ContainsFunc(projects, func(project string) bool { return project != caller.Project(ctx) }), err
}

// projectHistory names the tables whose rows go with their project, so that a later one of the
// same name starts empty.
func projectHistory() []string {
	return []string{"operation", "event", "receipt", "host_key", "token", "catalogue", "operation_tally"}
}

// DeleteProject removes an empty one with its history and its tokens. The audit log and usage stay.
func (t *Tx) DeleteProject(ctx context.Context, name string) error {
	for _, held := range []struct{ what, query, remedy string }{
		{"clusters", `SELECT count(*) FROM cluster WHERE project = $1`, "Destroy or purge them first."},
		{"backups", `SELECT count(*) FROM backup WHERE project = $1`, "Remove them first, with drover backup delete."},
		{"packages", `SELECT count(*) FROM catalogue WHERE project = $1 AND NOT removed`, "Remove them first, with drover package remove."},
	} {
		count, _, err := first(ctx, t.Reader, scanValue[int], held.query, name)
		if err != nil {
			return err
		}
		if count > 0 {
			return api.Errorf(api.CodeBusy, "the project %s still has %s (%d), so it stays", name, held.what, count).WithRemedy("%s", held.remedy)
		}
	}
	if err := t.forgetRollouts(ctx, name); err != nil {
		return err
	}
	for _, table := range projectHistory() {
		if err := t.exec(ctx, `DELETE FROM `+table+` WHERE project = $1`, name); err != nil {
			return err
		}
	}
	t.copyDue = true
	return t.exec(ctx, `DELETE FROM project WHERE name = $1`, name)
}
