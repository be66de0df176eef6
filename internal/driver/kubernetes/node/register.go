package node

import (
	"context"
	"encoding/json"
	"strings"
	"time"

	"github.com/drover/drover/internal/driver/kubernetes/kube"
	"github.com/drover/drover/internal/model"
)

const (
	// rounding covers the whole seconds in which heartbeats and a machine's clock are told.
	rounding = 2 * time.Second
	// reported is how long a kubelet that renews its lease takes, at most, to post its status.
	reported = 30 * time.Second
)

// A register is what the API holds of the kubelets.
type register struct {
	nodes  map[string]registration
	leases map[string]lease
	// anyReady is set once there is a pod network somewhere.
	anyReady bool
}

type registration struct {
	kube.Node
	heartbeat time.Time
}

func (r *registration) UnmarshalJSON(data []byte) error {
	var beats struct {
		Status struct {
			Conditions []struct {
				Type              string
				LastHeartbeatTime time.Time
			}
		}
	}
	if err := json.Unmarshal(data, &beats); err != nil {
		return err
	}
	for _, condition := range beats.Status.Conditions {
		if condition.Type == "Ready" {
			r.heartbeat = condition.LastHeartbeatTime
		}
	}
	return json.Unmarshal(data, &r.Node)
}

type lease struct {
	Metadata struct{ Name string }
	Spec     struct {
		RenewTime            time.Time
		LeaseDurationSeconds int
	}
}

// readRegister returns nil if the API does not say.
func readRegister(ctx context.Context, client *kube.Client) *register {
	nodes, err := kube.List[registration](ctx, client, kube.Nodes)
	if err != nil {
		return nil
	}
	leases, err := kube.List[lease](ctx, client, "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases")
	if err != nil {
		return nil
	}
	book := &register{nodes: map[string]registration{}, leases: map[string]lease{}}
	for _, node := range nodes {
		book.nodes[node.Name], book.anyReady = node, book.anyReady || node.Ready()
	}
	for _, lease := range leases {
		book.leases[lease.Metadata.Name] = lease
	}
	return book
}

// judge holds a kubelet that calls itself healthy to what its Node says. The register may be nil.
func (r *register) judge(l *look) {
	if r == nil {
		l.facts.Health, l.facts.Detail = model.HealthUnknown, "no API server says how its Node is"
		return
	}
	node, registered := r.nodes[l.node.Name]
	ready := node.Condition("Ready")
	switch {
	case !registered && l.facts.Process.Uptime > reported && l.View.State.Members[l.id].Joined:
		l.facts.Detail = "its Node was deleted; a restart of the node registers it again"
	case !registered:
		l.facts.Detail = "it has yet to register its Node"
	case !r.current(l, node):
		l.facts.Detail = "its Node has no fresh heartbeat from it"
	default:
		l.facts.Version = release(node.Status.NodeInfo.KubeletVersion)
		// The add-on that brings the network is applied only once the members are healthy. So is a
		// new Node's podCIDR, for which many such add-ons wait.
		awaitsAddon := l.CNI == NoCNI && (!r.anyReady || node.Spec.PodCIDR == "") && strings.HasPrefix(ready.Message, "container runtime network not ready")
		if node.Ready() || awaitsAddon {
			return
		}
		l.facts.Detail = "its Node is not Ready: " + ready.Message
	}
	l.facts.Health = model.Unhealthy
}

// current reports whether a Node's status is the word of the kubelet that runs now. All times are
// from the node's own clock.
func (r *register) current(l *look, node registration) bool {
	process := l.facts.Process
	started := l.clock.Add(-process.Uptime)
	held, leased := r.leases[node.Name]
	renewed := leased && l.clock.Sub(held.Spec.RenewTime) < time.Duration(held.Spec.LeaseDurationSeconds)*time.Second
	if process.Uptime > reported {
		return renewed && held.Spec.RenewTime.After(started)
	}
	return node.heartbeat.After(started.Add(-rounding)) && release(node.Status.NodeInfo.KubeletVersion) == process.BundleVersion
}
