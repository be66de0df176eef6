package plan

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

// Hosts returns the IDs of the user's hosts that a cluster has or is about to take.
func Hosts(cluster model.Cluster) []string {
	held := map[string]bool{}
	for _, node := range cluster.Target.Nodes {
		held[node.Host] = true
	}
	for _, machines := range []map[string]model.Machine{cluster.State.Machines, cluster.State.Strays} {
		for _, machine := range machines {
			held[machine.Node.Host] = true
		}
	}
	delete(held, "")
	return sortedKeys(held)
}

// A roster is the hosts that each provider lists, by the provider's name and the host's ID.
type roster map[string]map[string]api.Host

func newRoster(providers map[string]api.Provider) roster {
	r := roster{}
	for name, provider := range providers {
		if provider.Kind != api.SSHProvider {
			continue
		}
		r[name] = map[string]api.Host{}
		for _, host := range provider.AllHosts() {
			r[name][host.ID()] = host
		}
	}
	return r
}

// keeps reports whether the node can stay where it is, and gives it the zone that its host now has.
func (r roster) keeps(node *model.Node, pool api.Pool, machine model.Machine) bool {
	hosts, lists := r[node.Provider]
	if !lists {
		return node.Host == ""
	}
	host, listed := hosts[node.Host]
	moved := machine.Created && host.ClusterAddress != "" && !sameAddress(host.ClusterAddress, machine.Location.Address)
	if !listed || !suits(host, pool) || moved {
		return false
	}
	node.Zone = host.Zone
	return true
}

// sameAddress sees through the many ways to write an IPv6 address.
func sameAddress(a, b string) bool {
	first, firstErr := netip.ParseAddr(a)
	second, secondErr := netip.ParseAddr(b)
	return a == b || firstErr == nil && secondErr == nil && first.Unmap() == second.Unmap()
}

func suits(host api.Host, pool api.Pool) bool {
	for key, value := range pool.Hosts {
		if have, ok := host.Labels[key]; !ok || have != value {
			return false
		}
	}
	return len(pool.Zones) == 0 || slices.Contains(pool.Zones, host.Zone)
}

// A readiness says how soon a host could take a new node.
type readiness int

const (
	hostFree readiness = iota
	// hostIdle is held by a leaving node that never started, and so needs no guard to go.
	hostIdle
	hostLeaving
	hostSilent
	hostInUse
)

// placeNodes gives each new node of a provider that lists hosts the readiest one, in the pool's emptiest zone.
func (d *draft) placeNodes() error {
	target := &d.target
	d.unplaceDisplaced()
	homeless, suitable := map[string][]*model.Node{}, map[string][]api.Host{}
	for i := range target.Nodes {
		if node := &target.Nodes[i]; node.Host == "" && target.Providers[node.Provider].Kind == api.SSHProvider {
			homeless[node.Pool] = append(homeless[node.Pool], node)
		}
	}
	if len(homeless) == 0 {
		return nil
	}
	for name := range homeless {
		suitable[name] = suitableHosts(target, name)
	}
	// The pools with the least choice go first.
	pools := sortedKeys(homeless)
	slices.SortStableFunc(pools, func(a, b string) int { return cmp.Compare(len(suitable[a]), len(suitable[b])) })
	ready := d.readiness()
	for _, name := range pools {
		if short := placePool(target, name, homeless[name], suitable[name], ready); short > 0 {
			return d.tooFewHosts(name, suitable[name], short)
		}
	}
	return nil
}

func suitableHosts(target *model.Target, name string) []api.Host {
	pool := target.Spec.Pools[name]
	return slices.DeleteFunc(slices.Clone(target.Providers[providerOf(pool)].AllHosts()), func(host api.Host) bool { return !suits(host, pool) })
}

// unplaceDisplaced takes its host from each node that waited for an old one which now stays.
func (d *draft) unplaceDisplaced() {
	machines, stays := d.cluster.State.Machines, map[string]bool{}
	for _, node := range d.target.Nodes {
		if _, recorded := machines[node.Name]; recorded && node.Host != "" {
			stays[node.Host] = true
		}
	}
	for i, node := range d.target.Nodes {
		if _, recorded := machines[node.Name]; !recorded && stays[node.Host] {
			d.target.Nodes[i].Host = ""
		}
	}
}

// useSpares moves the nodes that wait for an old one's host to hosts that have come free since.
func (d *draft) useSpares() {
	state, held := &d.cluster.State, map[string]bool{}
	for _, machines := range []map[string]model.Machine{state.Strays, state.Machines} {
		for _, machine := range machines {
			if machine.Node.Host != "" && !machine.Vacated {
				held[machine.Node.Host] = true
			}
		}
	}
	if len(held) == 0 {
		return
	}
	ready := d.readiness()
	for i := range d.target.Nodes {
		node := &d.target.Nodes[i]
		if _, recorded := state.Machines[node.Name]; recorded || !held[node.Host] {
			continue
		}
		spares := slices.DeleteFunc(suitableHosts(&d.target, node.Pool), func(host api.Host) bool { return ready[host.ID()] != hostFree })
		if len(spares) > 0 {
			node.Host = ""
			placePool(&d.target, node.Pool, []*model.Node{node}, spares, ready)
		}
	}
}

func (d *draft) readiness() map[string]readiness {
	ready, state, served := map[string]readiness{}, &d.cluster.State, map[string]bool{}
	for id, marks := range state.Members {
		served[id.Node()] = served[id.Node()] || marks.HadData || marks.Given != ""
	}
	for _, machines := range []map[string]model.Machine{state.Strays, state.Machines} {
		for name, machine := range machines {
			switch seen := d.facts.Machines[name]; {
			case !seen.Reachable && !seen.Gone:
				ready[machine.Node.Host] = hostSilent
			case served[name]:
				ready[machine.Node.Host] = hostLeaving
			default:
				ready[machine.Node.Host] = hostIdle
			}
		}
	}
	for id, holder := range d.ask.Taken {
		if holder != d.cluster.Name {
			ready[id] = hostInUse
		}
	}
	for _, node := range d.target.Nodes {
		ready[node.Host] = hostInUse
	}
	d.withholdOtherZones(ready)
	return ready
}

// placePool returns how many nodes are left without a host.
func placePool(target *model.Target, pool string, nodes []*model.Node, hosts []api.Host, ready map[string]readiness) int {
	type offer struct {
		id, zone string
		ready    readiness
	}
	var offers []offer
	for _, host := range hosts {
		if id := host.ID(); ready[id] != hostInUse {
			offers = append(offers, offer{id, host.Zone, ready[id]})
		}
	}
	if len(offers) < len(nodes) {
		return len(nodes) - len(offers)
	}
	crowd := map[string]int{}
	for _, node := range target.Nodes {
		if node.Pool == pool && node.Host != "" {
			crowd[node.Zone]++
		}
	}
	for _, node := range nodes {
		best := slices.MinFunc(offers, func(a, b offer) int {
			return cmp.Or(cmp.Compare(a.ready, b.ready), cmp.Compare(crowd[a.zone], crowd[b.zone]))
		})
		node.Host, node.Zone, ready[best.id] = best.id, best.zone, hostInUse
		crowd[best.zone]++
		offers = slices.DeleteFunc(offers, func(o offer) bool { return o.id == best.id })
	}
	return 0
}

func (d *draft) tooFewHosts(name string, suitable []api.Host, short int) error {
	pool, holders := d.target.Spec.Pools[name], map[string]bool{}
	for _, host := range suitable {
		if holder := d.ask.Taken[host.ID()]; holder != "" && holder != d.cluster.Name {
			holders["the cluster "+holder] = true
		}
	}
	for _, node := range d.target.Nodes {
		if node.Pool != name && slices.ContainsFunc(suitable, func(host api.Host) bool { return host.ID() == node.Host }) {
			holders["the pool "+node.Pool] = true
		}
	}
	message := fmt.Sprintf("the pool needs %s, and the provider %s has only %d for it", count(pool.Count, "host"), providerOf(pool), pool.Count-short)
	if len(holders) > 0 {
		message += ", as others belong to " + list(sortedKeys(holders))
	}
	return invalid("pools."+name+".count", message+"; list more hosts, or lower the count")
}

// takeLogins reaches the hosts as the ask's providers say, and leaves which hosts there are alone.
func (d *draft) takeLogins() {
	for name, given := range d.ask.Providers {
		stored := d.target.Providers[name]
		if stored.OnDemand() && given.Kind == stored.Kind {
			d.target.Providers[name] = given
		}
		if stored.Kind != api.SSHProvider || given.Kind != stored.Kind {
			continue
		}
		hosts := slices.Clone(stored.AllHosts())
		for i := range hosts {
			if host, listed := given.Host(hosts[i].ID()); listed {
				hosts[i].User, hosts[i].Bastion, hosts[i].HostKey = host.User, host.Bastion, host.HostKey
			}
		}
		given.Folder = stored.Folder
		d.target.Providers[name] = given.WithHosts(hosts...)
	}
}

// providerChanges lists how the providers that the cluster already had have changed.
func providerChanges(from, to map[string]api.Provider) []api.Change {
	var changes []api.Change
	for _, name := range sortedKeys(from) {
		was, now, path := from[name], to[name], "providers."+name
		if model.Digest(was) == model.Digest(now) {
			continue
		}
		if model.Digest(was.WithHosts()) != model.Digest(now.WithHosts()) {
			changes = append(changes, api.Change{Path: path, To: "new settings"})
		}
		hosts := newRoster(map[string]api.Provider{"was": was, "now": now})
		for _, id := range sortedKeys(setOf(slices.Concat(sortedKeys(hosts["was"]), sortedKeys(hosts["now"])))) {
			old, wasListed := hosts["was"][id]
			host, listed := hosts["now"][id]
			switch {
			case !listed:
				changes = append(changes, api.Change{Path: path + ".hosts", From: id})
			case !wasListed:
				changes = append(changes, api.Change{Path: path + ".hosts", To: id})
			case model.Digest(old) != model.Digest(host):
				changes = append(changes, api.Change{Path: path + ".hosts", From: id, To: id + " with new settings"})
			}
		}
	}
	return changes
}
