package monitor

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/caller"
	"github.com/drover/drover/internal/store"
	"github.com/drover/drover/internal/together"
)

// So that a small fleet is still repaired, fewer nodes than these are never an outage.
const (
	leastOfZone  = 2
	leastOfFleet = 3
)

const outageRemedy = "Repair goes on when they are back. Until then drover start and drover replace still work, and a cluster on hold is not counted."

// outage says why repairs in a project are paused, if they are. So much fails at once for one
// cause, which new machines would not cure, and might make worse.
func outage(zones []store.ZoneTally, project string) error {
	nodes, down, clusters := 0, 0, map[string]bool{}
	for _, zone := range zones {
		if zone.Project == project && zone.Zone != "" && zone.Down == zone.Nodes && zone.Down >= leastOfZone {
			return api.Errorf(api.CodeBusy, "repair is paused, since every node in zone %s is down", zone.Zone).WithRemedy(outageRemedy)
		}
		if nodes, down = nodes+zone.Nodes, down+zone.Down; zone.Down > 0 {
			clusters[zone.OneCluster] = true
		}
	}
	if several := len(clusters) > 1 || clusters[""]; several && down >= leastOfFleet && 5*down >= nodes {
		return api.Errorf(api.CodeBusy, "repair is paused, since a fifth or more of the fleet's nodes are down").WithRemedy(outageRemedy)
	}
	return nil
}

// checkFleet fails during an outage, and while it is too soon to tell: the first cluster to be
// seen broken must not be repaired just because the others have yet to be checked.
func (v *visit) checkFleet(ctx context.Context, verdict verdict) error {
	few, late := v.roster.fleet()
	keep := v.options.Interval / 12
	if few != nil {
		keep = 0
	}
	if err := v.checkZones(ctx, keep); err != nil {
		return err
	}
	if few != nil {
		v.survey(ctx, few)
		return v.checkZones(ctx, 0)
	}
	// By then every replica has been round its share.
	known := verdict.downSince.Add(v.options.Interval * 5 / 4)
	if verdict.verb == api.VerbReplace && (late || v.now.Before(known)) {
		v.lookAgain(known)
		return api.Errorf(api.CodeBusy, "the rest of the fleet is checked first, in case this is part of an outage")
	}
	return nil
}

func (v *visit) checkZones(ctx context.Context, keep time.Duration) error {
	zones, err := v.zones.get(ctx, v.store, v.now, keep)
	if err != nil {
		return err
	}
	return outage(zones, v.watch.project)
}

// survey brings the stored health of the other clusters up to date.
func (v *visit) survey(ctx context.Context, fleet []store.Listing) {
	others := slices.DeleteFunc(slices.Clone(fleet), func(other store.Listing) bool { return other.ID == v.watch.id })
	together.Each(others, smallFleet, func(_ int, other store.Listing) error {
		ctx, look := caller.In(ctx, other.Project), &visit{Monitor: v.Monitor, watch: &watch{}}
		if err := look.load(ctx, other.ID, other.Name); err != nil || look.leftToOperation() {
			return err // Its own check will meet the same, and say so.
		}
		return look.examine(ctx)
	})
}

// A zoneCache spares the store a count of all nodes for each broken cluster of an outage.
type zoneCache struct {
	mu    sync.Mutex
	zones []store.ZoneTally
	read  time.Time
}

func (c *zoneCache) get(ctx context.Context, from *store.Store, now time.Time, keep time.Duration) ([]store.ZoneTally, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if keep > 0 && now.Sub(c.read) < keep {
		return c.zones, nil
	}
	zones, err := from.ZoneTallies(ctx)
	if err == nil {
		c.zones, c.read = zones, now
	}
	return zones, err
}
