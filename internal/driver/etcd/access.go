package etcd

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/driver"
	"github.com/drover/drover/internal/model"
)

// Endpoints lists the URLs for clients, and for metrics if they are served.
func (*Driver) Endpoints(view *model.View) map[string][]string {
	urls, _ := entrances(view)
	endpoints := map[string][]string{"client": urls}
	for _, node := range servingNodes(view) {
		address := driver.AddressOf(view, node)
		if metrics := view.Target.Spec.Metrics; metrics != nil {
			endpoints["metrics"] = append(endpoints["metrics"], metricsURL(address, metrics.Port))
		}
	}
	return endpoints
}

// Access returns the settings that etcdctl reads.
func (d *Driver) Access(view *model.View, credentials driver.Credentials) (api.Access, []string) {
	const cas, cert, key = "ca.crt", "client.crt", "client.key"
	_, nodes := entrances(view)
	return api.Access{
		ClusterID:     view.ID,
		Variables:     map[string]string{"ETCDCTL_ENDPOINTS": strings.Join(d.Endpoints(view)["client"], ",")},
		Files:         map[string][]byte{cas: credentials.CAs, cert: credentials.Cert, key: credentials.Key},
		FileVariables: map[string]string{"ETCDCTL_CACERT": cas, "ETCDCTL_CERT": cert, "ETCDCTL_KEY": key},
		Example:       "etcdctl put greeting hello",
	}, nodes
}

// servingNodes are the voters that are staying. Those that the target has dropped stand in only
// until the first of their successors votes.
func servingNodes(view *model.View) []string {
	wanted := map[string]bool{}
	for _, node := range view.Target.Nodes {
		wanted[node.Name] = true
	}
	var staying, dropped []string
	for _, node := range nodesByAge(view) {
		switch {
		case view.State.Machines[node].Leaving || seatOf(view, memberOf(node)) != model.Seated:
		case wanted[node]:
			staying = append(staying, node)
		default:
			dropped = append(dropped, node)
		}
	}
	if len(staying) == 0 {
		return dropped
	}
	return staying
}

// nodesByAge names the nodes whose machines exist, oldest first.
func nodesByAge(view *model.View) []string {
	machines := view.State.Machines
	nodes := slices.SortedFunc(maps.Keys(machines), func(a, b string) int {
		return cmp.Or(cmp.Compare(machines[a].Node.Ordinal, machines[b].Node.Ordinal), cmp.Compare(a, b))
	})
	return slices.DeleteFunc(nodes, func(node string) bool { return driver.AddressOf(view, node) == "" })
}
