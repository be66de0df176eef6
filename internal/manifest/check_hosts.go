package manifest

import (
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/drover/drover/api"
)

// providerOf returns a pool's provider, unless that is unknown or at fault.
func (c *checker) providerOf(path string, pool api.Pool) (api.Provider, bool) {
	name := pool.Provider
	if name == "" {
		name = api.LocalProvider
	}
	if c.faulted.covers(path+".provider") || c.faulted.touches(join("providers", name)) {
		return api.Provider{}, false
	}
	if provider, defined := c.providers[name]; defined {
		return provider, true
	}
	return api.Provider{Kind: name}, builtInProvider(name)
}

// placement checks that a pool's provider has hosts for it.
func (c *checker) placement(path string, pool api.Pool) {
	provider, known := c.providerOf(path, pool)
	switch {
	case !known || c.stopped:
		return
	case provider.Kind != api.SSHProvider:
		if len(pool.Hosts) > 0 {
			c.failf(path+".hosts", "chooses among the hosts of an ssh provider, and this pool's is %s; name such a provider, or remove it", provider.Kind)
		}
		return
	case c.faulted.touches(path+".hosts") || c.faulted.touches(path+".zones"):
		return
	}
	hosts, found := c.selected(path, pool, provider.AllHosts())
	if found {
		hosts, found = c.inZones(path, pool, hosts)
	}
	if !found || pool.Count > api.MaxNodes {
		return
	}
	if pool.Count > len(hosts) {
		c.shortf(path+".count", "needs %s, one for each node, and %s has %d that the pool can use; add hosts, or lower the count",
			countOf(pool.Count, "host"), pool.Provider, len(hosts))
		return
	}
	before, listed := c.hostsUsed[pool.Provider], len(provider.AllHosts())
	c.hostsUsed[pool.Provider] += max(pool.Count, 0)
	if before <= listed && before+pool.Count > listed {
		c.shortf(path+".count", "needs %s, and other pools take %d of the %d that %s has; each host holds one node, so add hosts, or lower a count",
			countOf(pool.Count, "host"), before, listed, pool.Provider)
	}
}

// shortf only warns of too few hosts. A plan refuses that, but destroy must still read the file,
// and a command may have lowered the count.
func (c *checker) shortf(path, format string, args ...any) {
	c.report(api.Problem{Path: path, Warning: true, Message: printable(fmt.Sprintf(format, args...))})
}

// selected returns the hosts that have all the labels that a pool asks for.
func (c *checker) selected(path string, pool api.Pool, all []api.Host) (hosts []api.Host, found bool) {
	hosts, found = all, true
	for label, want := range inOrder(pool.Hosts) {
		lacks := func(host api.Host) bool { value, has := host.Labels[label]; return !has || value != want }
		if !slices.ContainsFunc(all, func(host api.Host) bool { return !lacks(host) }) {
			c.failf(join(path+".hosts", label), "no host of %s has %s", pool.Provider, missingLabel(all, label, want))
			found = false
		}
		hosts = slices.DeleteFunc(slices.Clone(hosts), lacks)
	}
	if found && len(hosts) == 0 {
		c.failf(path+".hosts", "no host of %s has all of these labels; ask for fewer, or label a host", pool.Provider)
	}
	return hosts, len(hosts) > 0
}

func missingLabel(hosts []api.Host, label, want string) string {
	labels, values := map[string]bool{}, map[string]bool{}
	for _, host := range hosts {
		for name, value := range host.Labels {
			labels[clip(name)] = true
			if name == label {
				values[clip(value)] = true
			}
		}
	}
	if len(values) == 0 {
		return "this label; " + suggest(label, slices.Collect(maps.Keys(labels)))
	}
	return fmt.Sprintf("the value %q for it; %s", clip(want), suggest(want, slices.Collect(maps.Keys(values))))
}

// inZones returns the hosts in a pool's zones, if it names any.
func (c *checker) inZones(path string, pool api.Pool, hosts []api.Host) (inside []api.Host, found bool) {
	if len(pool.Zones) == 0 {
		return hosts, true
	}
	zones := map[string][]api.Host{}
	for _, host := range hosts {
		if host.Zone != "" {
			zones[host.Zone] = append(zones[host.Zone], host)
		}
	}
	found = true
	for i, zone := range pool.Zones {
		if inside = append(inside, zones[zone]...); zones[zone] == nil {
			c.failf(path+".zones."+strconv.Itoa(i), "no host that the pool can use is in the zone %q; %s",
				zone, suggest(zone, slices.Collect(maps.Keys(zones))))
			found = false
		}
	}
	return inside, found
}

// reach checks what a cluster's local pools rule out: their nodes have only loopback addresses
// and no logins of their own.
func (c *checker) reach(path string, spec api.Spec) {
	const noLogin = "a local node is a folder on this computer, with no login to attach a key to; remove it, or name another provider"
	var local, remote string
	for name, pool := range inOrder(spec.Pools) {
		path := join(path+".pools", name)
		switch provider, known := c.providerOf(path, pool); {
		case !known:
		case provider.Kind == api.LocalProvider:
			if local = name; len(pool.SSHKeys) > 0 {
				c.failf(path+".sshKeys", noLogin)
			}
		default:
			remote = name
		}
	}
	switch {
	case local != "" && remote != "":
		c.failf(join(path+".pools", local)+".provider", "the pool is local and %s is not, and other machines cannot reach "+
			"this computer's loopback addresses; give every pool a provider other than local", clip(remote))
	case len(spec.SSHKeys) > 0 && (local != "" || len(spec.Pools) == 0 && !c.faulted.covers(path+".pools")):
		c.failf(path+".sshKeys", noLogin)
	}
}

func (c *checker) loginKeys(path string, keys []string) {
	for i, key := range keys {
		if problem := publicKeyProblem(key); problem != "" {
			c.failf(path+"."+strconv.Itoa(i), "%s", problem)
		}
	}
	c.distinct(path, keys)
}

func countOf(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return strconv.Itoa(n) + " " + noun
}
