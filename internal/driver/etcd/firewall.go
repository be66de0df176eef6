package etcd

import (
	"github.com/drover/drover/internal/driver"
	"github.com/drover/drover/internal/model"
)

// Openings implements model.Exposer. Every client needs a certificate.
func (*Driver) Openings(view *model.View, pool string) []model.Opening {
	openings := []model.Opening{{Purpose: "clients", Port: clientPort, Audience: driver.LoginAudience(view, pool)}}
	if metrics := view.Target.Spec.Metrics; metrics != nil {
		openings = append(openings, model.Opening{Purpose: "metrics", Port: metrics.Port, Audience: model.Scrapers})
	}
	return openings
}
