package farm

import (
	"maps"
	"slices"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

// Servers returns a copy of a cluster's, by node.
func (c *Cloud) Servers(cluster string) map[string]Server {
	c.farm.mu.Lock()
	defer c.farm.mu.Unlock()
	servers := map[string]Server{}
	for _, server := range c.servers {
		if server.Shape.Cluster == cluster {
			servers[server.Node] = model.Clone(*server)
		}
	}
	return servers
}

// Grounds returns a cluster's, by provider.
func (c *Cloud) Grounds(cluster string) map[string]model.Grounds {
	c.farm.mu.Lock()
	defer c.farm.mu.Unlock()
	all := map[string]model.Grounds{}
	for grounds := range maps.Values(c.grounds) {
		if grounds.Cluster == cluster {
			all[grounds.Name] = grounds
		}
	}
	return all
}

// Bill counts the machines that were ever made, and the things that exist now.
func (c *Cloud) Bill() (created, existing int) {
	c.farm.mu.Lock()
	defer c.farm.mu.Unlock()
	return c.created, len(c.servers) + len(c.grounds) + len(c.spares)
}

// Leak puts an item in an account that no call has made.
func (c *Cloud) Leak(token string, item api.CloudItem) {
	c.farm.mu.Lock()
	defer c.farm.mu.Unlock()
	c.spares[item] = token
}

// Terminate deletes a node's machine behind the engine's back.
func (c *Cloud) Terminate(cluster, node string) {
	c.on(cluster, node, func(id string, server *Server) { c.remove(server.on.account, id) })
}

// Unplug powers a node's machine off behind the engine's back.
func (c *Cloud) Unplug(cluster, node string) {
	c.on(cluster, node, func(id string, server *Server) { server.Shape.Off, c.farm.machines[id].off = true, true })
}

// Cycle stops and starts a node's machine behind the engine's back, and returns its new public address.
func (c *Cloud) Cycle(cluster, node string) (address string) {
	c.on(cluster, node, func(_ string, server *Server) {
		address = c.publicAddress()
		server.Location.Public = address
	})
	return address
}

// Renumber sets the private address with which a node's machine next comes back.
func (c *Cloud) Renumber(cluster, node, address string) {
	c.on(cluster, node, func(_ string, server *Server) { server.Location.Address = address })
}

// on panics as the farm's does.
func (c *Cloud) on(cluster, node string, use func(id string, server *Server)) {
	c.farm.mu.Lock()
	defer c.farm.mu.Unlock()
	for _, id := range slices.Sorted(maps.Keys(c.servers)) {
		if server := c.servers[id]; server.Shape.Cluster == cluster && server.Node == node {
			use(id, server)
			return
		}
	}
	panic("the cloud has no node " + node + " of " + cluster)
}
