package kafka

import (
	"slices"

	"github.com/drover/drover/internal/driver"
	"github.com/drover/drover/internal/model"
)

// Openings implements model.Exposer.
func (*Driver) Openings(view *model.View, pool string) []model.Opening {
	var openings []model.Opening
	if slices.Contains(view.Target.Pool(pool).Roles, Broker) {
		for _, l := range listenersOf(view.Target.Spec) {
			opening := model.Opening{Purpose: "listener " + l.name, Port: l.Port, Audience: model.TrustedClients}
			if l.outward() {
				opening.Audience = driver.LoginAudience(view, pool)
			}
			openings = append(openings, opening)
		}
	}
	if metrics := view.Target.Spec.Metrics; metrics != nil {
		openings = append(openings, model.Opening{Purpose: "metrics", Port: metrics.Port, Audience: model.Scrapers})
	}
	return openings
}
