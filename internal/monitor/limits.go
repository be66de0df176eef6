package monitor

import (
	"context"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/store"
)

// The limits on one cluster in clusterSpan. A cluster that needs more has a cause that repair does not cure.
const (
	clusterSpan         = time.Hour
	clusterRepairs      = 6
	clusterReplacements = 3
)

const (
	// fleetSpan is the time in which Options.RepairLimit counts.
	fleetSpan = 10 * time.Minute
	// upkeepPerMinute paces upkeep that can wait, as when many windows open together.
	upkeepPerMinute = 60
)

// withinLimits fails with api.CodeRateLimited if one more repair would be too many.
func (v *visit) withinLimits(ctx context.Context, from store.Reader, verb api.Verb) error {
	past, err := from.Interventions(ctx, v.record.Cluster.ID)
	if err != nil {
		return err
	}
	repairs, replacements := 0, 0
	for _, earlier := range past {
		if earlier.Task != "" || v.now.Sub(earlier.Began) >= clusterSpan {
			continue
		}
		if repairs++; earlier.Verb == api.VerbReplace && verb == api.VerbReplace {
			replacements++
		}
		if repairs == clusterRepairs || replacements == clusterReplacements {
			return api.Errorf(api.CodeRateLimited, "the cluster has had as many repairs as it may in an hour, and gets no more before %s", moment(earlier.Began.Add(clusterSpan))).
				WithRemedy("Look for their cause: drover events %s", v.watch.name)
		}
	}
	if repairs, _, err = from.CountInterventions(ctx, v.now.Add(-fleetSpan)); err == nil && repairs >= v.options.RepairLimit {
		return api.Errorf(api.CodeRateLimited, "the fleet has had as many repairs as it may in ten minutes, so this one waits its turn")
	}
	return err
}

func (v *visit) withinPace(ctx context.Context, from store.Reader) error {
	_, begun, err := from.CountInterventions(ctx, v.now.Add(-time.Minute))
	if err == nil && begun >= upkeepPerMinute {
		return api.Errorf(api.CodeRateLimited, "as much upkeep has begun as may in a minute")
	}
	return err
}
