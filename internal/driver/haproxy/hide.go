package haproxy

import (
	"maps"
	"slices"
	"strings"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/driver"
	"github.com/drover/drover/internal/model"
)

// Values under these prefixes, followed by a target, tell a kind where its clients come in.
const throughAddresses, throughNodes = "balancer.addresses.", "balancer.nodes."

// Through returns the ADDRESS:PORT pairs that clients of a named target should be given in place
// of the members', and the nodes that have them. A DNS name outlasts its nodes, and so stands in their
// place. It is for a Kind's Endpoints, Access and Report.
func Through(view *model.View, target string) (addresses, nodes []string) {
	values := view.Facts.Values
	if values[throughAddresses+target] == "" {
		return nil, nil
	}
	return strings.Fields(values[throughAddresses+target]), strings.Fields(values[throughNodes+target])
}

func (f *front) forClients(view *model.View) *model.View {
	inner := hide(view)
	if inner == view {
		return view
	}
	values := maps.Collect(maps.All(view.Facts.Values))
	for _, target := range f.kind.Targets(inner.Target.Spec) {
		for _, l := range f.balancers.Entrances(view, target) {
			address, node := l.HostPort(), l.Node
			if given := givenName(view, l.Balancer); given != "" {
				address, node = driver.HostPort(given, l.Port), given
			}
			if !slices.Contains(strings.Fields(values[throughAddresses+target]), address) {
				values[throughAddresses+target] += " " + address
				values[throughNodes+target] += " " + node
			}
		}
	}
	inner.Facts.Values = values
	return inner
}

// hide returns the view that the kind would have with no balancers, which is the same one if there
// are none. The maps of facts that hold nothing of theirs are shared.
func hide(view *model.View) *model.View {
	hidden, concerned := map[string]bool{}, anyBalances(view.Target.Spec.Pools) || anyBalances(view.Target.FormerPools)
	note := func(node model.Node) {
		if balances(node.Roles) {
			hidden[node.Name], concerned = onlyBalances(node.Roles), true
		}
	}
	for _, node := range view.Target.Nodes {
		note(node)
	}
	for _, machine := range view.State.Machines {
		note(machine.Node)
	}
	if !concerned {
		return view
	}
	inner := *view
	inner.Target, inner.State = innerTarget(view, hidden), innerState(view.State, hidden)
	inner.Facts.Machines = without(view.Facts.Machines, func(node string) bool { return hidden[node] })
	inner.Facts.Members = without(view.Facts.Members, isBalancer)
	return &inner
}

func isBalancer(id model.MemberID) bool { return id.Name() == Role }

func innerTarget(view *model.View, hidden map[string]bool) model.Target {
	target := view.Target
	target.Spec, target.Nodes = innerSpec(target.Spec), innerNodes(target.Nodes)
	target.FormerPools = innerPools(target.FormerPools)
	target.Out = slices.DeleteFunc(slices.Clone(target.Out), func(node string) bool { return hidden[node] })
	if names := Names(view); len(names) > 0 {
		var tls api.TLS
		if target.Spec.TLS != nil {
			tls = *target.Spec.TLS
		}
		tls.Names = slices.Concat(tls.Names, names)
		target.Spec.TLS = &tls
	}
	return target
}

func innerState(state model.State, hidden map[string]bool) model.State {
	state.Machines = without(state.Machines, func(node string) bool { return hidden[node] })
	for name, machine := range state.Machines {
		machine.Node.Roles = innerRoles(machine.Node.Roles)
		state.Machines[name] = machine
	}
	state.Members = without(state.Members, isBalancer)
	state.Founders = slices.DeleteFunc(slices.Clone(state.Founders), isBalancer)
	state.Resources = without(state.Resources, func(id string) bool {
		return strings.HasPrefix(id, ListenerKind+"/") || strings.HasPrefix(id, NameKind+"/")
	})
	return state
}

func innerSpec(spec api.Spec) api.Spec {
	spec.Balancers, spec.Pools = nil, innerPools(spec.Pools)
	return spec
}

func anyBalances(pools map[string]api.Pool) bool {
	for _, pool := range pools {
		if balances(pool.Roles) {
			return true
		}
	}
	return false
}

func innerPools(pools map[string]api.Pool) map[string]api.Pool {
	inner := without(pools, func(name string) bool { return onlyBalances(pools[name].Roles) })
	for name, pool := range inner {
		pool.Roles = innerRoles(pool.Roles)
		inner[name] = pool
	}
	return inner
}

func innerNodes(nodes []model.Node) []model.Node {
	inner := make([]model.Node, 0, len(nodes))
	for _, node := range nodes {
		if !onlyBalances(node.Roles) {
			node.Roles = innerRoles(node.Roles)
			inner = append(inner, node)
		}
	}
	return inner
}

func innerRoles(roles []string) []string {
	if !balances(roles) {
		return roles
	}
	return slices.DeleteFunc(slices.Clone(roles), func(role string) bool { return role == Role })
}

func without[K comparable, V any](m map[K]V, drop func(K) bool) map[K]V {
	kept := maps.Clone(m)
	maps.DeleteFunc(kept, func(key K, _ V) bool { return drop(key) })
	return kept
}
