package node

import (
	"slices"

	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/podnet"
)

// networkFolder is emptied by a reboot, as the addresses that pods hold should be.
const networkFolder = "/run/drover-network"

// peers returns the nodes of the pod network that have machines.
func (in Input) peers() []podnet.Peer {
	var peers []podnet.Peer
	for _, node := range in.Nodes {
		address := in.View.State.Machines[node.Name].Location.Address
		if pods, ok := PodRange(in.PodNetwork, node.Slot); ok && address != "" && in.networked(node) {
			peers = append(peers, podnet.Peer{Address: address, Range: pods})
		}
	}
	slices.SortFunc(peers, func(a, b podnet.Peer) int { return a.Range.Addr().Compare(b.Range.Addr()) })
	return peers
}

func (m machine) network(peers []podnet.Peer) model.Bundle {
	const file = "network.json"
	config := podnet.Config{Confined: m.Traits.Confined}
	if IsWorker(m.node) {
		config.DNS = DNSAddress(m.ServiceNetwork)
	}
	if m.CNI == VXLAN {
		pods, _ := PodRange(m.PodNetwork, m.node.Slot) // The node fits.
		config.Pods, config.Self = m.PodNetwork, podnet.Peer{Address: m.Address, Range: pods}
		config.Peers = slices.DeleteFunc(slices.Clone(peers), func(peer podnet.Peer) bool { return peer.Range == pods })
	}
	command := func(words ...string) []string { return append([]string{model.Self, "agent", "podnet"}, words...) }
	health := onLoopback(networkHealthPort)
	return model.Bundle{
		Run: model.Run{
			Command: command("run", inLive(file), networkFolder, health),
			Check:   command("check", inLive(file)),
			Cleanup: [][]string{command("cleanup", networkFolder)},
			Listen:  []string{health}, ReloadSignal: "HUP", Root: true, Owns: []string{networkFolder},
		},
		Live: []model.File{jsonFile(file, config)},
	}
}
