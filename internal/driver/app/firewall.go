package app

import (
	"maps"
	"slices"

	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/pack"
)

// Openings implements model.Exposer. A package does not say whether its clients must log in.
func (d *Driver) Openings(view *model.View, pool string) []model.Opening {
	c, err := d.cluster(view)
	if err != nil {
		return nil
	}
	var openings []model.Opening
	for _, id := range slices.Sorted(maps.Keys(c.byID)) {
		m := c.byID[id]
		if m.node.Pool != pool {
			continue
		}
		scope, _ := c.scope(m) // Goal refuses ports that do not render.
		if port := scope.Ports[pack.MetricsPort]; port != 0 {
			openings = append(openings, model.Opening{Purpose: "metrics", Port: port, Audience: model.Scrapers})
		}
		for _, name := range sortedKeys(c.pkg.Endpoints) {
			endpoint := c.pkg.Endpoints[name]
			if port := scope.Ports[endpoint.Port]; port != 0 && endpoint.Role == id.Name() && endpoint.Port != pack.MetricsPort {
				openings = append(openings, model.Opening{Purpose: name, Port: port, Audience: model.TrustedClients})
			}
		}
	}
	return slices.Compact(openings)
}
