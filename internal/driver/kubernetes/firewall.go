package kubernetes

import (
	"slices"

	"github.com/drover/drover/internal/driver"
	"github.com/drover/drover/internal/driver/kubernetes/node"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/podnet"
)

// Openings implements model.Exposer. Node ports stay closed: a balancer publishes them.
func (*Driver) Openings(view *model.View, pool string) []model.Opening {
	openings := balancers().Openings(view, pool, func(string) model.Audience { return model.AnyClients })
	roles, metrics := view.Target.Pool(pool).Roles, view.Target.Spec.Metrics
	scraped := func(ports ...int) {
		for _, port := range ports {
			openings = append(openings, model.Opening{Purpose: "metrics", Port: port, Audience: model.Scrapers})
		}
	}
	if slices.Contains(roles, node.ControlPlane) {
		openings = append(openings, model.Opening{Purpose: "api", Port: apiPort, Audience: driver.LoginAudience(view, pool)})
		if metrics != nil {
			scraped(metrics.Port, apiPort, controllerManagerPort, schedulerPort)
		}
	}
	if slices.Contains(roles, node.Worker) && metrics != nil {
		scraped(node.KubeletPort, node.KubeProxyMetricsPort, node.CoreDNSMetricsPort)
	}
	if slices.Contains(roles, node.Worker) || slices.Contains(roles, node.ControlPlane) {
		openings = append(openings, model.Opening{Purpose: "pods", Port: podnet.Port, UDP: true, Audience: model.Peers})
	}
	return openings
}
