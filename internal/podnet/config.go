// Package podnet keeps one machine's part of a Kubernetes pod network, which joins nodes by VXLAN.
package podnet

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
)

// What the network takes on a machine.
const (
	// Port is the UDP port between nodes.
	Port = 4789
	// Name is the CNI network's, and that of the nftables table.
	Name = "drover"

	tunnelName = "drover.vx"
	bridgeName = "drover0"
	dnsLabel   = "lo:drover"
	vni        = 0x4452
	// overhead is what VXLAN over IPv4 adds to a packet.
	overhead = 50
)

// Config is all that a machine must know. It is read again while the process runs.
type Config struct {
	// DNS, if set, is an address for the machine to hold.
	DNS netip.Addr `json:"dns,omitzero"`
	// Pods is the whole cluster's network. Without it there is none to keep.
	Pods netip.Prefix `json:"pods,omitzero"`
	// Self is this machine, and Peers are the others.
	Self  Peer   `json:"self,omitzero"`
	Peers []Peer `json:"peers,omitempty"`
	// Confined keeps it from loading kernel modules.
	Confined bool `json:"confined,omitempty"`
}

// A Peer is a machine and the addresses of its pods.
type Peer struct {
	Address string       `json:"address"`
	Range   netip.Prefix `json:"range"`
}

// CNIDir returns where, in the network's folder, the container runtime finds its settings.
func CNIDir(folder string) string { return filepath.Join(folder, "cni") }

func cniFile(folder string) string { return filepath.Join(CNIDir(folder), "10-"+Name+".conflist") }

func leaseDir(folder string) string { return filepath.Join(folder, "addresses") }

func readConfig(path string) (Config, error) {
	var config Config
	data, err := os.ReadFile(path)
	if err != nil {
		return config, err
	}
	if err := json.Unmarshal(data, &config); err != nil {
		return config, fmt.Errorf("%s: %w", path, err)
	}
	if !config.Pods.IsValid() {
		return config, nil
	}
	for _, peer := range append([]Peer{config.Self}, config.Peers...) {
		if address, err := netip.ParseAddr(peer.Address); err != nil || !address.Is4() {
			return config, fmt.Errorf("%s: %q is not an IPv4 address", path, peer.Address)
		}
		if !peer.Range.Addr().Is4() || !config.Pods.Contains(peer.Range.Addr()) {
			return config, fmt.Errorf("%s: the range of %s is not in %s", path, peer.Address, config.Pods)
		}
	}
	return config, nil
}
