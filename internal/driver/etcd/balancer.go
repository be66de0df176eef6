package etcd

import (
	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/driver"
	"github.com/drover/drover/internal/driver/haproxy"
	"github.com/drover/drover/internal/model"
)

const clientTarget = "client"

// Targets implements haproxy.Offer.
func (*Driver) Targets(api.Spec) []string { return []string{clientTarget} }

// Service implements haproxy.Offer. It has no learner, which would accept connections and refuse writes.
func (*Driver) Service(view *model.View, _ string) haproxy.Service {
	var service haproxy.Service
	for _, node := range servingNodes(view) {
		service.Backends = append(service.Backends, haproxy.BackendOf(view, node, clientPort))
	}
	return service
}

// Ports implements haproxy.Offer.
func (*Driver) Ports(spec api.Spec, _ api.Pool) map[int]string {
	ports := map[int]string{clientPort: "etcd's clients", peerPort: "etcd's peers"}
	if spec.Metrics != nil {
		ports[spec.Metrics.Port] = "etcd's metrics"
	}
	return ports
}

// entrances returns the URLs that clients are given, the balancers' if there are any, and their nodes.
func entrances(view *model.View) (urls, nodes []string) {
	addresses, nodes := haproxy.Through(view, clientTarget)
	if len(addresses) == 0 {
		nodes = servingNodes(view)
		for _, node := range nodes {
			addresses = append(addresses, driver.HostPort(driver.AddressesOf(view, node).Given, clientPort))
		}
	}
	urls = []string{}
	for _, address := range addresses {
		urls = append(urls, "https://"+address)
	}
	return urls, nodes
}
