// Package node renders and observes the members that make a machine a Kubernetes worker.
package node

import (
	"net/netip"
	"slices"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

// The roles of a pool that this package acts on.
const (
	Worker       = "worker"
	ControlPlane = "control-plane"
)

// The pod networks.
const (
	VXLAN = "vxlan"
	NoCNI = "none"
)

// KubeletClient is the user as whom API servers must call kubelets.
const KubeletClient = "kube-apiserver-kubelet-client"

// Input is what the control plane settles for the workers.
type Input struct {
	// View is the whole cluster's.
	View *model.View
	// Nodes are all of the cluster's, of any role, with those on their way out.
	Nodes []model.Node
	// Trust is that of the cluster's own CAs. Only Members reads it.
	Trust model.Trust
	// Version is the Kubernetes version for workers in this pass.
	Version string

	PodNetwork, ServiceNetwork netip.Prefix
	Domain                     string
	// CNI is VXLAN or NoCNI.
	CNI string

	// Servers are the API servers that workers may use. Their certificates name "kubernetes".
	Servers []Server
	// ServerRole is the role of the API servers in the goal.
	ServerRole string
	// BeforeNodes are the resources that the members which use their Node wait for, before they first start.
	BeforeNodes []string
}

// A Server is one API server.
type Server struct {
	Node string
	// Address is HOST:PORT.
	Address string
}

// IsWorker reports whether a node runs pods.
func IsWorker(node model.Node) bool { return slices.Contains(node.Roles, Worker) }

// DNSAddress returns the tenth address of the Services' network.
func DNSAddress(services netip.Prefix) netip.Addr {
	address := services.Masked().Addr()
	for range 10 {
		address = address.Next()
	}
	return address
}

// PodRange returns the /24 of an IPv4 network that belongs to a slot, if there is one.
func PodRange(pods netip.Prefix, slot int) (netip.Prefix, bool) {
	if !pods.Addr().Is4() || pods.Bits() > 24 || slot < 1 || slot > 1<<(24-pods.Bits()) {
		return netip.Prefix{}, false
	}
	base, index := pods.Masked().Addr().As4(), slot-1
	first := [4]byte{base[0] | byte(index>>16), base[1] | byte(index>>8), base[2] | byte(index)}
	return netip.PrefixFrom(netip.AddrFrom4(first), 24), true
}

func (in Input) spec() api.Kubernetes {
	if spec := in.View.Target.Spec.Kubernetes; spec != nil {
		return *spec
	}
	return api.Kubernetes{}
}

func (in Input) images() api.Images {
	if images := in.spec().Images; images != nil {
		return *images
	}
	return api.Images{}
}

// location stands in for a machine that has yet to be made.
func (in Input) location(node model.Node) model.Location {
	location := in.View.State.Machines[node.Name].Location
	if location.Address == "" {
		location.Address = node.Name + ".invalid"
	}
	return location
}

// workers includes those on their way out.
func (in Input) workers() []model.Node {
	return slices.DeleteFunc(slices.Clone(in.Nodes), func(node model.Node) bool { return !IsWorker(node) })
}

// leaves reports whether a node is on its way out. Those come last in Nodes.
func (in Input) leaves(name string) bool {
	leaving := in.Nodes[min(len(in.View.Target.Nodes), len(in.Nodes)):]
	return slices.ContainsFunc(leaving, func(node model.Node) bool { return node.Name == name })
}

// wantedWorkers counts those that are to stay.
func (in Input) wantedWorkers() int {
	count := 0
	for _, node := range in.View.Target.Nodes {
		if IsWorker(node) {
			count++
		}
	}
	return count
}

// networked reports whether a node runs the network member. A control node does so that its API
// server reaches webhooks, which are pods.
func (in Input) networked(node model.Node) bool {
	if IsWorker(node) {
		return true
	}
	if in.CNI != VXLAN || !slices.Contains(node.Roles, ControlPlane) {
		return false
	}
	if location := in.location(node); location.Folder != "" {
		return location.Traits.Root
	}
	return !in.local(node) && slices.ContainsFunc(in.Nodes, IsWorker)
}

func (in Input) local(node model.Node) bool {
	return node.Provider == "local" || in.View.Target.Providers[node.Provider].Kind == "local"
}
