package node

import (
	"cmp"
	"slices"

	"github.com/drover/drover/internal/model"
)

// The members of a worker. Each has the one role of its own name.
const (
	Network    = "network"
	APIProxy   = "api-proxy"
	CoreDNS    = "coredns"
	KubeProxy  = "kube-proxy"
	Containerd = "containerd"
	Kubelet    = "kubelet"
)

// Names lists the members of a worker, in the order of Roles.
func Names() []string { return []string{Network, APIProxy, CoreDNS, KubeProxy, Containerd, Kubelet} }

// Roles follow the control plane's in a goal, but for the first. They stop from the last, so pods end while they
// still have names and Services.
func Roles(in Input) []model.Role {
	proxy := []string{in.ServerRole, APIProxy}
	kubelet := []string{in.ServerRole, APIProxy, Network, Containerd}
	// Pods that move to a new node need names at once. The first node has none to wait for it.
	if in.hadWorker() {
		proxy = append(proxy, CoreDNS)
		kubelet = append(kubelet, CoreDNS)
	} else if len(in.Servers) == 1 && in.View.Target.Restore.Generation == 0 {
		// It starts beside a first API server, and retries quickly. kube-proxy would back off for seconds.
		kubelet = kubelet[1:]
	}
	return []model.Role{
		{Name: Network, Needs: &model.Needs{}},
		{Name: APIProxy, Needs: &model.Needs{}},
		{Name: CoreDNS, Needs: &model.Needs{Roles: []string{in.ServerRole, APIProxy, Network}, Resources: []string{ObjectsResource}}},
		{Name: KubeProxy, Needs: &model.Needs{Roles: proxy, Resources: in.BeforeNodes}},
		{Name: Containerd, Needs: &model.Needs{}},
		{
			Name: Kubelet, Registers: true, DrainToRestart: true, DrainToRemove: true,
			Keep: in.keep(), Drains: in.share(max(in.wantedWorkers(), len(in.workers())-in.wantedWorkers())),
			Needs: &model.Needs{Roles: kubelet, Resources: in.BeforeNodes},
		},
	}
}

func (in Input) hadWorker() bool {
	return slices.ContainsFunc(in.workers(), func(node model.Node) bool {
		// A first kubelet registers before the rest of its node has started.
		members := in.View.State.Members
		return members[model.NewMemberID(node.Name, Kubelet)].Joined && members[model.NewMemberID(node.Name, KubeProxy)].Given != "" &&
			members[model.NewMemberID(node.Name, CoreDNS)].Given != ""
	})
}

// share is how many of some workers may be drained at once: a quarter of them, by default.
func (in Input) share(workers int) int {
	down, _ := cmp.Or(in.View.Target.Spec.Update.MaxParallel, "25%").Of(workers) // A malformed share gives one.
	return down
}

// keep leaves room for the pods of the workers that are drained.
func (in Input) keep() int {
	if workers := in.wantedWorkers(); workers > 0 {
		return max(workers-in.share(workers), 1)
	}
	// Draining the last worker that serves is an outage. Any that is broken may just go.
	for _, node := range in.workers() {
		if facts := in.View.Facts.Members[model.NewMemberID(node.Name, Kubelet)]; facts.Health == model.Healthy && !facts.Cordoned {
			return 1
		}
	}
	return 0
}
