package kubernetes

import (
	"maps"
	"slices"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/driver/haproxy"
	"github.com/drover/drover/internal/driver/kubernetes/node"
	"github.com/drover/drover/internal/model"
)

// apiTarget is what a balancer for the API has as its target.
const apiTarget = "api"

// offer is what the cluster tells its balancers.
type offer struct{}

func balancers() haproxy.Balancers { return haproxy.Balancers{Offer: offer{}} }

func (offer) Targets(api.Spec) []string { return []string{apiTarget} }

// Service lists every control node that has an address. The check decides which get connections.
func (offer) Service(view *model.View, _ string) haproxy.Service {
	service := haproxy.Service{ReadyPath: readyPath}
	for _, n := range placedControlNodes(view) {
		service.Backends = append(service.Backends, haproxy.BackendOf(view, n.Name, apiPort))
	}
	return service
}

func (offer) Ports(spec api.Spec, pool api.Pool) map[int]string {
	ports := map[int]string{}
	if slices.Contains(pool.Roles, node.ControlPlane) {
		maps.Copy(ports, map[int]string{
			apiPort: "the API server", controllerManagerPort: "the controller-manager", schedulerPort: "the scheduler",
			2379: "etcd", 2380: "etcd's peers",
		})
		if spec.Metrics != nil {
			ports[spec.Metrics.Port] = "etcd's metrics"
		}
	}
	if slices.Contains(pool.Roles, node.Worker) {
		maps.Copy(ports, node.Ports())
	}
	return ports
}

// placedControlNodes returns those that have machines, oldest first whether or not they stay.
func placedControlNodes(view *model.View) []model.Node {
	var nodes []model.Node
	for _, machine := range view.State.Machines {
		if machine.Location.Address != "" && isControl(machine.Node) {
			nodes = append(nodes, machine.Node)
		}
	}
	slices.SortFunc(nodes, byOrdinal)
	return nodes
}
