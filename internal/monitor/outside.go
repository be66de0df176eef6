package monitor

import (
	"context"
	"strings"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/engine"
)

// mendOutside begins an operation when DNS records differ, as when a name leads to a dead balancer.
// It does not wait for repair.after, since clients fail meanwhile and no member is stopped for it.
func (v *visit) mendOutside(ctx context.Context) error {
	if len(v.found.Outside) == 0 || v.record.Operation != nil || v.condition.Hold != nil || engine.UpkeepObstacle(v.record) != nil ||
		policyOf(&v.record.Cluster.Target, "").mode == modeOff {
		return nil
	}
	if v.withinLimits(ctx, v.store.Reader, api.VerbStart) != nil {
		v.lookAgain(v.now.Add(v.options.Interval))
		return nil // What a repair says of the limits stands.
	}
	names := strings.Join(v.found.Outside, ", ")
	return v.intervene(ctx, "repair: ensure "+names, measure{verb: api.VerbStart, trouble: names + " differs from the balancers that serve", done: "mended"})
}
