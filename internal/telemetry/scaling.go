package telemetry

import "context"

func (s *scrape) scaling(ctx context.Context) ([]*family, error) {
	count := newFamily("drover_autoscale_decisions_total", "Changes that the autoscaler began, and needs that it refused.", "action", "result")
	tallies, err := s.db.ScalingTallies(ctx)
	for _, tally := range tallies {
		count.add(float64(tally.Total), tally.Project, tally.Action, tally.Result)
	}
	return []*family{count}, err
}
