package model

import (
	"cmp"
	"slices"
	"strings"
)

// A Mesh is all that a machine must know of its cluster's WireGuard mesh. Every machine holds the
// same, and finds itself in it by its key.
type Mesh struct {
	MeshSettings
	// Peers are in the order of their names.
	Peers []Peer `json:"peers,omitempty"`
}

// MeshSettings are a mesh without its peers.
type MeshSettings struct {
	Port int `json:"port,omitempty"`
	// MTU is zero if each machine goes by its own link.
	MTU int `json:"mtu,omitempty"`
	// Carries is set once traffic between nodes must take the tunnel. Until then it only may, so
	// that a running cluster can move over one machine at a time.
	Carries bool `json:"carries,omitempty"`
}

// A Peer is one machine of a mesh.
type Peer struct {
	Node string `json:"node"`
	// Key is its public one.
	Key string `json:"key"`
	// Address is the one that the mesh carries. The peers on its Network reach its tunnel there too.
	Address string `json:"address"`
	Network string `json:"network,omitempty"`
	// Outward is where the others try first, if that is not Address.
	Outward string `json:"outward,omitempty"`
	// LoginPort is that of its sshd, if that is not 22.
	LoginPort int `json:"loginPort,omitempty"`
}

// MeshFacts are a machine's word on its mesh. They are zero if it has no part in one.
type MeshFacts struct {
	Key string `json:"key,omitempty"`
	// Digest is that of the Mesh in effect. It is empty while the tunnel is down.
	Digest string `json:"digest,omitempty"`
	// Carries is as it was last told, whether or not the tunnel is up.
	Carries bool `json:"carries,omitempty"`
	// Kernel is set if the kernel does the encrypting.
	Kernel bool `json:"kernel,omitempty"`
	// Silent names the peers that it does not hear from.
	Silent  []string `json:"silent,omitempty"`
	Problem string   `json:"problem,omitempty"`
}

// A MeshOrder is what one step asks of a machine. Without a Mesh it asks only for a key.
type MeshOrder struct {
	// Mesh is shared by the steps of a batch, and Digest is its own.
	Mesh   *Mesh
	Digest string
	// Leave asks for the tunnel and the key to be removed.
	Leave bool
}

// A MeshChange leads from one mesh to another, in a size that does not grow with the peers that stay.
type MeshChange struct {
	// Base is the digest of the mesh that it starts from, or empty for none.
	Base     string       `json:"base,omitempty"`
	Settings MeshSettings `json:"settings"`
	Put      []Peer       `json:"put,omitempty"`
	Drop     []string     `json:"drop,omitempty"`
}

// ChangeFrom returns the change that makes the mesh out of another.
func (m Mesh) ChangeFrom(old Mesh) MeshChange {
	change, had := MeshChange{Settings: m.MeshSettings}, make(map[string]Peer, len(old.Peers))
	if len(old.Peers) > 0 {
		change.Base = Digest(old)
	}
	for _, peer := range old.Peers {
		had[peer.Node] = peer
	}
	for _, peer := range m.Peers {
		if had[peer.Node] != peer {
			change.Put = append(change.Put, peer)
		}
		delete(had, peer.Node)
	}
	for node := range had {
		change.Drop = append(change.Drop, node)
	}
	slices.Sort(change.Drop)
	return change
}

// With returns the mesh after a change. The caller sees to it that the change's base is right.
func (m Mesh) With(change MeshChange) Mesh {
	next, replaced := Mesh{MeshSettings: change.Settings, Peers: slices.Clone(change.Put)}, map[string]bool{}
	for _, node := range change.Drop {
		replaced[node] = true
	}
	for _, peer := range change.Put {
		replaced[peer.Node] = true
	}
	for _, peer := range m.Peers {
		if change.Base != "" && !replaced[peer.Node] {
			next.Peers = append(next.Peers, peer)
		}
	}
	SortPeers(next.Peers)
	return next
}

// SortPeers puts them in the order of a Mesh.
func SortPeers(peers []Peer) {
	slices.SortFunc(peers, func(a, b Peer) int { return strings.Compare(a.Node, b.Node) })
}

// Ways returns the addresses at which another peer can try this one's tunnel, likeliest first.
func (p Peer) Ways(from Peer) []string {
	ways := []string{cmp.Or(p.Outward, p.Address), p.Address}
	if p.Network == from.Network {
		slices.Reverse(ways)
	}
	return slices.Compact(ways)
}
