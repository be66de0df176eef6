package kubernetes

import (
	"cmp"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/driver"
	"github.com/drover/drover/internal/driver/kubernetes/node"
	"github.com/drover/drover/internal/model"
)

// clientLifetime is short because Kubernetes revokes no certificate.
const clientLifetime = 24 * time.Hour

// Administrator is a member of system:masters, and so can mend RBAC too.
func (*Driver) Administrator() driver.Identity {
	return driver.Identity{CommonName: "drover-admin", Groups: []string{masters}, Lifetime: clientLifetime}
}

// Endpoints lists the API, the balancers' ports, and where each component serves its metrics.
func (d *Driver) Endpoints(view *model.View) map[string][]string {
	endpoints := balancers().Endpoints(view)
	endpoints[apiTarget] = []string{}
	if published := publishedEndpoint(view); published.address != "" {
		endpoints[apiTarget] = []string{"https://" + published.address}
	}
	if view.Target.Spec.Metrics == nil {
		return endpoints
	}
	if urls := d.etcd.Endpoints(datastoreView(view))["metrics"]; len(urls) > 0 {
		endpoints["etcd-metrics"] = urls
	}
	list := func(name, scheme string, port int) {
		for _, n := range view.Target.Nodes {
			if view.State.Members[model.NewMemberID(n.Name, name)].Given != "" {
				endpoints[name+"-metrics"] = append(endpoints[name+"-metrics"], scheme+"://"+driver.HostPort(addressOf(view, n.Name), port))
			}
		}
	}
	list(apiServer, "https", apiPort)
	list(controllerManager, "https", controllerManagerPort)
	list(scheduler, "https", schedulerPort)
	list(node.Kubelet, "https", node.KubeletPort)
	list(node.KubeProxy, "http", node.KubeProxyMetricsPort)
	list(node.CoreDNS, "http", node.CoreDNSMetricsPort)
	return endpoints
}

// Access returns a kubeconfig that stands alone, so that it can be copied.
func (*Driver) Access(view *model.View, credentials driver.Credentials) (api.Access, []string) {
	const file = "kubeconfig"
	published := publishedEndpoint(view)
	if published.address == "" {
		return api.Access{}, nil
	}
	config := kubeconfig(view.Name,
		kubeCluster{Server: "https://" + published.address, CAs: credentials.CAs},
		kubeUser{Cert: credentials.Cert, Key: credentials.Key})
	// The user's own name outlasts every node, and so stands in their place.
	given := cmp.Or(published.member.Node(), published.address)
	return api.Access{
		ClusterID: view.ID, Variables: map[string]string{}, Files: map[string][]byte{file: config},
		FileVariables: map[string]string{"KUBECONFIG": file}, Example: "kubectl get namespaces",
	}, []string{given}
}
