package cli

import (
	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/cli/screen"
)

func scalingLines(pools []api.PoolScaling) (lines []screen.Text) {
	for _, pool := range pools {
		lines = append(lines, screen.Format("  autoscale: %s has %d, between %d and %d", pool.Pool, pool.Count, pool.Min, pool.Max))
		if last := pool.Last; last != nil {
			lines = append(lines, screen.Format("    last, at %s: %s", moment(last.Time), last.Message))
		}
		for _, refusal := range pool.Refused {
			lines = append(lines, screen.Format("    since %s: %s", moment(refusal.Time), refusal.Message))
		}
	}
	return lines
}
