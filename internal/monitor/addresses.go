package monitor

import (
	"context"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/engine"
)

// followAddresses begins an operation when a machine answers at another address than is on record,
// since names and firewalls still have the old one. No member is stopped for it.
func (v *visit) followAddresses(ctx context.Context) error {
	if len(v.found.Readdressed) == 0 || v.record.Operation != nil || v.condition.Hold != nil || engine.UpkeepObstacle(v.record) != nil ||
		policyOf(&v.record.Cluster.Target, "").mode == modeOff {
		return nil
	}
	node := v.found.Readdressed[0]
	return v.intervene(ctx, "repair: locate "+node, measure{verb: api.VerbStart, trouble: node + " has a new address", done: "recorded"})
}
