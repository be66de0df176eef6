package kafka

import (
	"slices"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/driver"
	"github.com/drover/drover/internal/driver/haproxy"
	"github.com/drover/drover/internal/model"
)

// bootstrapTarget stands for the listener that env prefers, unless one has that name.
const bootstrapTarget = "bootstrap"

// Targets implements haproxy.Offer.
func (*Driver) Targets(spec api.Spec) []string {
	targets := []string{bootstrapTarget}
	for _, l := range listenersOf(spec) {
		if l.name != bootstrapTarget {
			targets = append(targets, l.name)
		}
	}
	return targets
}

func targetListener(spec api.Spec, target string) listener {
	// With a password, no listener is left out.
	all := usableListeners(spec, driver.Credentials{Password: "any"})
	return all[max(slices.IndexFunc(all, func(l listener) bool { return l.name == target }), 0)]
}

// Service implements haproxy.Offer.
func (*Driver) Service(view *model.View, target string) haproxy.Service {
	var service haproxy.Service
	port := targetListener(view.Target.Spec, target).Port
	for _, node := range servingBrokers(view) {
		service.Backends = append(service.Backends, haproxy.BackendOf(view, node.Name, port))
	}
	return service
}

// Ports implements haproxy.Offer.
func (*Driver) Ports(spec api.Spec, pool api.Pool) map[int]string {
	ports := map[int]string{}
	if slices.Contains(pool.Roles, Controller) {
		ports[controllerPort] = "Kafka's controllers"
	}
	if slices.Contains(pool.Roles, Broker) {
		ports[replicationPort] = "Kafka's replication"
		for _, l := range listenersOf(spec) {
			ports[l.Port] = "listener " + l.name
		}
	}
	if spec.Metrics != nil {
		ports[spec.Metrics.Port] = "Kafka's metrics"
	}
	return ports
}

// balancers returns the addresses of those in front of the listener, and their nodes.
func (l listener) balancers(view *model.View) (addresses, nodes []string) {
	addresses, nodes = haproxy.Through(view, l.name)
	if len(addresses) == 0 && targetListener(view.Target.Spec, bootstrapTarget).name == l.name {
		return haproxy.Through(view, bootstrapTarget)
	}
	return addresses, nodes
}

// givenNodes names the nodes that clients of the listeners need one of, in order to find the rest.
func givenNodes(view *model.View, listeners []listener, brokers []model.Node) []string {
	if !slices.ContainsFunc(listeners, func(l listener) bool { addresses, _ := l.balancers(view); return len(addresses) == 0 }) {
		_, nodes := listeners[0].balancers(view)
		return nodes
	}
	var nodes []string
	for _, node := range brokers {
		nodes = append(nodes, node.Name)
	}
	return nodes
}
