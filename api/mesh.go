package api

// WireGuard is the value of Spec.Network that asks for an encrypted mesh.
const WireGuard = "wireguard"

// DefaultMeshPort is the UDP port of a mesh that names none.
const DefaultMeshPort = 51820

// A Mesh tunes the network wireguard.
type Mesh struct {
	Port int `json:"port,omitempty" doc:"The UDP port on which nodes reach one another. Default 51820."`
	MTU  int `json:"mtu,omitempty" doc:"The largest packet inside the mesh."`
}

// MeshPort returns the UDP port of the cluster's mesh, or zero if it has none.
func (s Spec) MeshPort() int {
	switch {
	case s.Network != WireGuard:
		return 0
	case s.Mesh != nil && s.Mesh.Port != 0:
		return s.Mesh.Port
	default:
		return DefaultMeshPort
	}
}
