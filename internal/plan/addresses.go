package plan

import (
	"fmt"
	"slices"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

// riskAddresses finds clients that would be left with no address that works. That is an outage
// unless a balancer or a name is left standing.
func (d *draft) riskAddresses(view *model.View, prospect Prospect) {
	if d.target.Delete || d.target.Life != d.cluster.Target.Life {
		return
	}
	before, after := answering(&d.cluster.Target), answering(&d.target)
	for _, step := range slices.Concat(prospect.Batches...) {
		if step.Action == model.Resize && d.losesGivenAddress(view, step) {
			after[step.Node] = false
		}
	}
	for _, given := range d.ask.Published {
		if !slices.ContainsFunc(given, func(name string) bool { return before[name] }) ||
			slices.ContainsFunc(given, func(name string) bool { return after[name] }) {
			continue
		}
		reason := fmt.Sprintf("clients were once given the addresses of %s, and none of those remains; they need a new drover env %s", list(given), d.cluster.Name)
		if spec := d.target.Spec; len(frontPools(&d.target)) > 0 || spec.Kubernetes != nil && spec.Kubernetes.Endpoint != "" {
			d.warn(reason)
		} else {
			d.risk(api.RiskOutage, reason)
		}
		return
	}
}

// losesGivenAddress reports whether a resize that is newly asked for costs a node the public address that its clients use.
func (d *draft) losesGivenAddress(view *model.View, step model.Step) bool {
	machine := view.State.Machines[step.Node]
	exposer, exposes := d.rules.(model.Exposer)
	return exposes && readdresses(machine, step) && !machine.Confirmed().Off && step.Shape.Type != typeOf(d.cluster.Target.Pool(machine.Node.Pool)) &&
		slices.ContainsFunc(exposer.Openings(view, machine.Node.Pool), func(o model.Opening) bool { return o.Audience == model.AnyClients })
}

// readdresses reports whether a step is expected to find another public address. One that is on no
// interface is only lent to a machine while that runs.
func readdresses(machine model.Machine, step model.Step) bool {
	boots := step.Action == model.PowerOn || step.Action == model.Resize && step.Shape.Type != machine.Confirmed().Type
	return machine.Location.Public != "" && (step.Action == model.Locate || boots && machine.Location.Translated)
}

// answering returns the nodes and the names at which the cluster's own clients could be served.
func answering(target *model.Target) map[string]bool {
	nodes, fronts := map[string]bool{}, frontPools(target)
	for _, node := range target.Nodes {
		nodes[node.Name] = fronts[node.Pool] || !slices.Equal(node.Roles, []string{api.BalancerRole})
	}
	for _, balancer := range target.Spec.Balancers {
		for _, name := range balancer.DNS.Names() {
			nodes[name] = balancer.Target.Name != ""
		}
	}
	return nodes
}

// frontPools returns the pools whose balancers stand before the cluster's own service.
func frontPools(target *model.Target) map[string]bool {
	pools := map[string]bool{}
	for _, balancer := range target.Spec.Balancers {
		if balancer.Target.Name != "" && target.Spec.Pools[balancer.Pool].Count > 0 {
			pools[balancer.Pool] = true
		}
	}
	return pools
}
