package kubernetes

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"strings"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/driver"
	"github.com/drover/drover/internal/driver/kubernetes/node"
	"github.com/drover/drover/internal/model"
)

const (
	podPath, servicePath = "kubernetes.podNetwork", "kubernetes.serviceNetwork"
	// nodeBits is the size of each node's part of the pod network.
	nodeBits = 24
	// networksTask records the fields that cannot change. Unlike a mark, it outlasts a restore.
	networksTask = "networks"
)

// withDefaults returns a copy that states the fields that cannot change, so that a stored spec
// keeps its meaning whatever later releases default to.
func withDefaults(given *api.Kubernetes) *api.Kubernetes {
	var k api.Kubernetes
	if given != nil {
		k = *given
	}
	k.PodNetwork, k.ServiceNetwork = cmp.Or(k.PodNetwork, "10.244.0.0/16"), cmp.Or(k.ServiceNetwork, "10.96.0.0/16")
	k.Domain, k.CNI = cmp.Or(k.Domain, "cluster.local"), cmp.Or(k.CNI, node.VXLAN)
	return &k
}

// networks returns those of a spec that has been checked.
func networks(spec api.Spec) (pods, services netip.Prefix) {
	k := withDefaults(spec.Kubernetes)
	pods, _ = netip.ParsePrefix(k.PodNetwork)
	services, _ = netip.ParsePrefix(k.ServiceNetwork)
	return pods, services
}

func (r *review) checkNetworks(spec api.Spec) {
	k := spec.Kubernetes
	pods := r.checkNetwork(podPath, k.PodNetwork, 8, nodeBits)
	services := r.checkNetwork(servicePath, k.ServiceNetwork, 12, 28)
	if pods.Overlaps(services) {
		r.Refuse(servicePath, "%s overlaps the pod network, %s; give the two separate ranges", services, pods)
	}
	nodes := 0
	for _, pool := range spec.Pools {
		nodes += min(max(pool.Count, 0), api.MaxNodes+1)
	}
	if pods.IsValid() && countOf(spec, node.Worker) > 0 {
		switch room := 1 << (nodeBits - pods.Bits()); {
		case nodes > room:
			r.Refuse(podPath, "%s has a /%d for %d nodes, and the cluster has %d; use a larger network or fewer nodes", pods, nodeBits, room, nodes)
		case nodes == room:
			r.Warn(podPath, "%s has a /%d for just these %d nodes, so no new node can join before an old one has left", pods, nodeBits, room)
		}
	}
	if !isDNSName(k.Domain) {
		r.Refuse("kubernetes.domain", "%q is not a DNS name; use lower-case letters, digits, dashes and dots, as in cluster.local", k.Domain)
	}
	if choices := []string{node.VXLAN, node.NoCNI}; k.CNI != node.VXLAN && k.CNI != node.NoCNI {
		r.Refuse("kubernetes.cni", "there is no pod network %q; %s", k.CNI, model.Suggest(k.CNI, choices))
	}
}

// checkNetwork returns the zero prefix for one that it refuses.
func (r *review) checkNetwork(path, text string, fewestBits, mostBits int) netip.Prefix {
	network, err := netip.ParsePrefix(text)
	switch {
	case err != nil:
		r.Refuse(path, "%q is not a network; write ADDRESS/BITS, such as 10.200.0.0/16", text)
	case !network.Addr().Is4():
		r.Refuse(path, "%s is IPv6, and only IPv4 is served", network)
	case network != network.Masked():
		r.Refuse(path, "%s has bits set beyond its length; did you mean %s?", network, network.Masked())
	case network.Bits() < fewestBits || network.Bits() > mostBits:
		r.Refuse(path, "a /%d is too large or too small; use a /%d to a /%d", network.Bits(), fewestBits, mostBits)
	case isReserved(network):
		r.Refuse(path, "%s has addresses that cannot be routed; use a private range, such as one in 10.0.0.0/8", network)
	default:
		return network
	}
	return netip.Prefix{}
}

func isReserved(network netip.Prefix) bool {
	for _, reserved := range []string{"0.0.0.0/8", "127.0.0.0/8", "169.254.0.0/16", "224.0.0.0/4"} {
		if network.Overlaps(netip.MustParsePrefix(reserved)) {
			return true
		}
	}
	return false
}

func isDNSName(name string) bool {
	for label := range strings.SplitSeq(name, ".") {
		if label == "" || len(label) > 63 || strings.Trim(label, "-") != label || strings.Trim(label, "abcdefghijklmnopqrstuvwxyz0123456789-") != "" {
			return false
		}
	}
	return len(name) <= 253
}

// checkAddresses refuses networks that hold a node's own address.
func checkAddresses(view *model.View) error {
	pods, services := networks(view.Target.Spec)
	for _, n := range view.Target.Nodes {
		switch address := knownAddress(view, n); {
		case pods.Contains(address):
			return invalid(podPath, "%s holds %s, the address of %s; use a range that no host is in", pods, address, n.Name)
		case services.Contains(address):
			return invalid(servicePath, "%s holds %s, the address of %s; use a range that no host is in", services, address, n.Name)
		}
	}
	return nil
}

// knownAddress returns a machine's address, or the one that its host's entry promises. It may be zero.
func knownAddress(view *model.View, n model.Node) netip.Addr {
	if address, err := netip.ParseAddr(view.State.Machines[n.Name].Location.Address); err == nil {
		return address
	}
	host, _ := view.Target.Providers[n.Provider].Host(n.Host)
	text := cmp.Or(host.ClusterAddress, host.Address)
	if name, _, err := net.SplitHostPort(text); err == nil {
		text = name
	}
	address, _ := netip.ParseAddr(text)
	return address
}

// fixedNetworks returns the record of the fields that cannot change, and refuses a change to them.
func fixedNetworks(view *model.View) (model.Resource, error) {
	k := withDefaults(view.Target.Spec.Kubernetes)
	paths := []string{podPath, servicePath, "kubernetes.domain", "kubernetes.cni"}
	values := []string{k.PodNetwork, k.ServiceNetwork, k.Domain, k.CNI}
	for i, was := range view.State.Resources[networksTask].Parts {
		if i < len(values) && values[i] != was {
			return model.Resource{}, invalid(paths[i], "is %s and cannot change, since pods and Services hold on to it; put it back, or create another cluster", was)
		}
	}
	return model.Resource{
		ID: networksTask, Kind: networksTask, Digest: strings.Join(values, " "), Parts: values, Phase: model.Before, Task: true,
		Reason: "fix pods to " + k.PodNetwork + " and Services to " + k.ServiceNetwork + " for the cluster's life",
	}, nil
}

func invalid(path, format string, args ...any) error {
	return driver.Invalid(api.Problem{Path: path, Message: fmt.Sprintf(format, args...)})
}
