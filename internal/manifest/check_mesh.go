package manifest

import "github.com/drover/drover/api"

// The bounds of mesh.mtu. Below the least, IPv6 and pods' packets would not fit.
const (
	leastMeshMTU = 1280
	mostMeshMTU  = 65000
)

// podNetworkPort is that of VXLAN, which runs inside the mesh.
const podNetworkPort = 4789

// mesh checks network and mesh.
func (c *checker) mesh(path string, spec api.Spec) {
	const needsRoot = "a local node is a folder on this computer, with no root and no network of its own for a mesh; " +
		"give every pool another provider, such as sandbox, or remove network"
	if spec.Network == "" {
		if spec.Mesh != nil && !c.faulted.touches(path+".network") {
			c.failf(path+".mesh", "tunes a network that the cluster does not have; add network: %s, or remove it", api.WireGuard)
		}
		return
	}
	c.oneOf(path+".network", "network", spec.Network, []string{api.WireGuard})
	if tuned := spec.Mesh; tuned != nil {
		if tuned.Port < 0 || tuned.Port > maxPort {
			c.failf(path+".mesh.port", "%d is not a port; use 1 to %d", tuned.Port, maxPort)
		}
		if spec.Kind == "kubernetes" && tuned.Port == podNetworkPort {
			c.failf(path+".mesh.port", "%d is the pod network's port; choose another", tuned.Port)
		}
		if tuned.MTU != 0 && (tuned.MTU < leastMeshMTU || tuned.MTU > mostMeshMTU) {
			c.failf(path+".mesh.mtu", "%d is not a size that a mesh can carry; use %d to %d, or leave it out", tuned.MTU, leastMeshMTU, mostMeshMTU)
		}
	}
	local := len(spec.Pools) == 0 && !c.faulted.covers(path+".pools")
	for name, pool := range inOrder(spec.Pools) {
		provider, known := c.providerOf(join(path+".pools", name), pool)
		local = local || known && provider.Kind == api.LocalProvider
	}
	if local {
		c.failf(path+".network", needsRoot)
	}
}
