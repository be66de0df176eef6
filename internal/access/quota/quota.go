// Package quota counts what a project has against what it may have.
package quota

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/caller"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/store"
)

// Nodes returns how many of a cluster's count. A shrink or a deletion frees none until it is done,
// since it may yet be taken back. A replacement is not counted beside the node that it replaces.
func Nodes(cluster model.Cluster) int {
	count := len(cluster.Target.Nodes)
	for _, earlier := range []*model.Target{cluster.Converged, cluster.Reprieve} {
		if earlier != nil {
			count = max(count, len(earlier.Nodes))
		}
	}
	// One that never converged has only its machines to show what is left of it.
	if cluster.Converged == nil {
		count = max(count, len(cluster.State.Machines))
	}
	return count
}

// Usage returns what the context's project has.
func Usage(ctx context.Context, db store.Reader) (api.Holdings, error) {
	records, err := db.AllRecords(ctx)
	usage := api.Holdings{Clusters: len(records)}
	for _, record := range records {
		usage.Nodes += Nodes(record.Cluster)
	}
	return usage, err
}

// Check fails with api.CodeQuota if the context's project may not have these clusters, each with so
// many nodes. What does not grow always passes, even in a project that is over its quota. In a
// transaction, the answer holds until that commits.
func Check(ctx context.Context, db store.Reader, wanted map[string]int) error {
	if len(wanted) == 0 {
		return nil
	}
	project, err := db.Project(ctx, caller.Project(ctx))
	if api.HasCode(err, api.CodeNotFound) && caller.Of(ctx).Name == "" {
		return nil // Drover itself names only projects that it has read.
	}
	if err != nil || project.Quota == (api.Quota{}) {
		return err
	}
	more, err := growth(ctx, db, wanted)
	var has api.Holdings
	switch {
	case err != nil:
	case project.Quota.Nodes != nil:
		has, err = Usage(ctx, db)
	default:
		has.Clusters, err = db.ClusterCount(ctx)
	}
	return cmp.Or(err,
		within(project.Name, "clusters", project.Quota.Clusters, has.Clusters, more.Clusters),
		within(project.Name, "nodes", project.Quota.Nodes, has.Nodes, more.Nodes))
}

func growth(ctx context.Context, db store.Reader, wanted map[string]int) (more api.Holdings, err error) {
	records, err := db.Records(ctx, slices.Collect(maps.Keys(wanted)))
	more.Clusters = len(wanted) - len(records)
	for name, nodes := range wanted {
		more.Nodes += max(0, nodes-Nodes(records[name].Cluster))
	}
	return more, err
}

func within(project, what string, limit *int, has, more int) error {
	if limit == nil || more == 0 || has+more <= *limit {
		return nil
	}
	return &api.Error{
		Code:    api.CodeQuota,
		Message: fmt.Sprintf("the project %s has a quota of %d for %s; it has %d, and this would add %d", project, *limit, what, has, more),
		Remedy:  fmt.Sprintf("Remove some first, or have an admin raise it: drover project change %s --max-%s %d", project, what, has+more),
	}
}
