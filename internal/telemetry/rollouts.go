package telemetry

import (
	"context"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/fleet/course"
)

func (s *scrape) rollouts(ctx context.Context) ([]*family, error) {
	count := newFamily("drover_rollouts", "Rollouts that have not ended.", "state")
	projects, err := s.db.Projects(ctx)
	if err != nil {
		return nil, err
	}
	for _, project := range projects {
		count.add(0, project.Name, string(api.RolloutPaused))
	}
	rollouts, err := s.db.UnfinishedRollouts(ctx)
	for _, rollout := range rollouts {
		count.add(1, rollout.Project, string(course.Describe(&rollout, s.now).State))
	}
	return []*family{count}, err
}
