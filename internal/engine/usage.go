package engine

import (
	"context"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/caller"
	"github.com/drover/drover/internal/store"
)

var _ api.Meter = (*Engine)(nil)

// Usage implements api.Meter.
func (e *Engine) Usage(ctx context.Context, query api.UsageQuery) (api.Usage, error) {
	now := e.now().UTC()
	usage := api.Usage{From: query.From.UTC(), To: query.To.UTC(), Projects: []api.ProjectUsage{}}
	if query.To.IsZero() || query.To.After(now) {
		usage.To = now
	}
	if query.From.IsZero() {
		last := usage.To.Add(-time.Millisecond)
		usage.From = time.Date(last.Year(), last.Month(), 1, 0, 0, 0, 0, time.UTC)
	}
	usage.From, usage.To = usage.From.Truncate(time.Millisecond), usage.To.Truncate(time.Millisecond)
	if usage.From.After(usage.To) || usage.From.Year() < 1 {
		return api.Usage{}, api.Errorf(api.CodeInvalid, "usage cannot be reported from %s to %s", usage.From.Format(time.RFC3339), usage.To.Format(time.RFC3339)).
			WithRemedy("Give a start that is in the past, and before the end.")
	}
	uses, err := e.visibleUses(ctx, usage.From, usage.To, query.AllProjects)
	var total, stopped int64
	for _, use := range uses {
		if n := len(usage.Projects); n == 0 || usage.Projects[n-1].Project != use.Project {
			usage.Projects, total, stopped = append(usage.Projects, api.ProjectUsage{Project: use.Project}), 0, 0
		}
		project := &usage.Projects[len(usage.Projects)-1]
		total, stopped = total+use.Total, stopped+use.Stopped
		project.NodeTime = nodeTime(total, stopped)
		project.Clusters = append(project.Clusters, api.ClusterUsage{Name: use.Name, ID: use.ID, Kind: use.Kind, NodeTime: nodeTime(use.Total, use.Stopped)})
	}
	return usage, err
}

// visibleUses keeps from a project's own callers what an earlier project of its name has used.
func (e *Engine) visibleUses(ctx context.Context, from, to time.Time, allProjects bool) ([]store.ClusterUse, error) {
	if !caller.SeesAll(ctx) {
		project, err := e.store.Project(ctx, caller.Project(ctx))
		if err != nil {
			return nil, err
		}
		if project.Created.After(from) {
			from = project.Created
		}
	}
	return e.store.Uses(ctx, from, to, allProjects)
}

func nodeTime(total, stopped int64) api.NodeTime {
	perHour := float64(time.Hour.Milliseconds())
	return api.NodeTime{NodeHours: float64(total) / perHour, StoppedNodeHours: float64(stopped) / perHour, NodeMilliseconds: total}
}
