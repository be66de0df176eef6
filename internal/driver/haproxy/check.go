package haproxy

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/driver"
	"github.com/drover/drover/internal/model"
)

const highestPort = 65535

// A review collects the problems of one spec.
type review struct {
	driver.Review
	Balancers
	spec api.Spec
}

// Check finds the problems of a completed spec's balancers, and of the pools that only run them.
func (b Balancers) Check(spec api.Spec) []api.Problem {
	r := review{Balancers: b, spec: spec}
	for _, name := range slices.Sorted(maps.Keys(spec.Pools)) {
		if balances(spec.Pools[name].Roles) {
			r.checkPool(name, spec.Pools[name])
		}
	}
	for _, name := range slices.Sorted(maps.Keys(spec.Balancers)) {
		r.checkBalancer(name, spec.Balancers[name])
	}
	return r.Problems
}

func (r *review) checkPool(name string, pool api.Pool) {
	path := "pools." + name
	if port := r.metricsPort(r.spec, pool); port > highestPort {
		r.Refuse("metrics.port", "leaves no port for HAProxy's metrics on pool %s; choose a lower one", name)
	}
	if !onlyBalances(pool.Roles) {
		for _, port := range []int{statusPort, peerPort} {
			if what := r.Offer.Ports(r.spec, pool)[port]; what != "" {
				r.Refuse(path+".roles", "a balancer needs port %d, which these nodes use for %s; move that, or give the balancer a pool of its own", port, what)
			}
		}
		return
	}
	unused := map[string]bool{
		"config": len(pool.Config) > 0, "env": len(pool.Env) > 0, "heap": pool.Heap != "", "jvmOptions": len(pool.JVMOptions) > 0,
		"volumes": len(pool.Volumes) > 0, "nodes": len(pool.Nodes) > 0,
		"labels": len(pool.Labels) > 0, "annotations": len(pool.Annotations) > 0, "taints": len(pool.Taints) > 0,
	}
	for _, field := range slices.Sorted(maps.Keys(unused)) {
		if unused[field] {
			r.Refuse(path+"."+field, "does not apply to a pool that only runs balancers; leave it out")
		}
	}
}

func (r *review) checkBalancer(name string, balancer api.Balancer) {
	path := "balancers." + name
	if plain, _ := regexp.MatchString(`^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$`, name); !plain {
		r.Refuse(path, "%q is not a DNS label; use up to 63 lower-case letters, digits and hyphens", name)
	}
	switch strings.ToLower(balancer.Protocol) {
	case "", "tcp":
	case "udp":
		r.Refuse(path+".protocol", "UDP is not supported, because HAProxy balances only TCP; send UDP straight to the nodes")
	default:
		r.Refuse(path+".protocol", "%q is not a protocol that balancers serve; use tcp, which also carries HTTP and TLS", balancer.Protocol)
	}
	if r.checkHome(path+".pool", balancer.Pool) && r.checkRange(path+".port", balancer.Port) {
		r.checkClash(path+".port", name, balancer)
	}
	if balancer.Target.Name != "" {
		r.checkNamedTarget(path, balancer)
	} else {
		r.checkPoolsTarget(path+".target", balancer.Target)
		r.checkProxyProtocol(path+".proxyProtocol", balancer)
	}
}

func (r *review) checkRange(path string, port int) bool {
	if port < 1 || port > highestPort {
		r.Refuse(path, "must be a port from 1 to %d", highestPort)
		return false
	}
	return true
}

func (r *review) checkHome(path, name string) bool {
	pool, known := r.spec.Pools[name]
	switch {
	case !known:
		homes := slices.DeleteFunc(slices.Collect(maps.Keys(r.spec.Pools)), func(name string) bool { return !balances(r.spec.Pools[name].Roles) })
		if len(homes) == 0 {
			r.Refuse(path, "there is no pool %q; add one with roles: [%s]", name, Role)
		} else {
			r.Refuse(path, "there is no pool %q; %s", name, model.Suggest(name, homes))
		}
	case !balances(pool.Roles):
		r.Refuse(path, "pool %s does not have the role %s; add a pool with roles: [%[2]s], and name that", name, Role)
	case pool.Count < 1:
		r.Refuse(path, "pool %s has no nodes to listen on; raise its count, or remove this balancer", name)
	default:
		return true
	}
	return false
}

func (r *review) checkClash(path, name string, balancer api.Balancer) {
	pool := r.spec.Pools[balancer.Pool]
	taken := r.otherPorts(r.spec, pool)
	if port := r.metricsPort(r.spec, pool); port != 0 {
		taken[port] = "HAProxy's metrics"
	}
	for _, other := range slices.Sorted(maps.Keys(r.spec.Balancers)) {
		if earlier := r.spec.Balancers[other]; other < name && earlier.Pool == balancer.Pool {
			taken[earlier.Port] = "balancer " + other
		}
	}
	if what := taken[balancer.Port]; what != "" {
		r.Refuse(path, "the nodes of pool %s use port %d for %s; choose another port", balancer.Pool, balancer.Port, what)
	}
}

func (r *review) checkNamedTarget(path string, balancer api.Balancer) {
	name, offered := balancer.Target.Name, r.Offer.Targets(r.spec)
	switch {
	case !slices.Contains(offered, name):
		r.Refuse(path+".target", "%s has no target %q; %s", r.spec.Kind, name, model.Suggest(name, offered))
	case balancer.ProxyProtocol:
		r.Refuse(path+".proxyProtocol", "the target %s cannot read the PROXY protocol, so every connection would fail; leave it out", name)
	}
}

func (r *review) checkPoolsTarget(path string, target api.BalancerTarget) {
	if len(target.Pools) == 0 {
		r.Refuse(path, "needs a name (%s) or {pools, port}", strings.Join(r.Offer.Targets(r.spec), ", "))
		return
	}
	r.checkRange(path+".port", target.Port)
	for i, name := range target.Pools {
		at := fmt.Sprintf("%s.pools.%d", path, i)
		pool, known := r.spec.Pools[name]
		switch {
		case !known:
			r.Refuse(at, "there is no pool %q; %s", name, model.Suggest(name, slices.Collect(maps.Keys(r.spec.Pools))))
		case pool.Count < 1:
			r.Warn(at, "pool %s has no nodes to take connections", name)
		}
		for _, other := range slices.Sorted(maps.Keys(r.spec.Balancers)) {
			if next := r.spec.Balancers[other]; next.Pool == name && next.Port == target.Port {
				r.Refuse(at, "port %d of pool %s is balancer %s, so connections could go round for ever; name the port of what serves them", target.Port, name, other)
			}
		}
	}
}

// checkProxyProtocol refuses a pool's port that belongs to one of the kind's own members.
func (r *review) checkProxyProtocol(path string, balancer api.Balancer) {
	for _, name := range balancer.Target.Pools {
		if what := r.otherPorts(r.spec, r.spec.Pools[name])[balancer.Target.Port]; what != "" && balancer.ProxyProtocol {
			r.Refuse(path, "port %d of pool %s is for %s, which cannot read the PROXY protocol; leave it out", balancer.Target.Port, name, what)
			return
		}
	}
}
