package engine

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/provider"
	"github.com/drover/drover/internal/together"
)

// An outpost is the nodes that a cluster has, or will have, on one provider's network.
type outpost struct {
	name   string
	config api.Provider
	// pool is that of its first node.
	pool string
	// proven is set if its members already work with those of the other proven ones, with no mesh.
	proven bool
	// hosts are those of the user's own whose addresses are known, in Location.
	hosts []model.Machine
	ports []int
}

// checkRoutes refuses each change whose nodes would be on networks that cannot reach each other.
func (p *planning) checkRoutes(ctx context.Context, changes []*change, all []*inspection) []error {
	inspected := map[*change][]*inspection{}
	for _, in := range all {
		inspected[in.change] = append(inspected[in.change], in)
	}
	faults := together.Each(changes, parallelClusters, func(_ int, c *change) error {
		if !p.live || c.fault != nil || c.proposal.Target.Delete || c.proposal.Plan.Action == api.PlanNone {
			return nil
		}
		outposts := c.outposts(inspected[c])
		for i, far := range outposts {
			fault := podsOverlap(c.proposal.Target.Spec, far)
			for _, near := range outposts[:i] {
				if fault == nil {
					fault = p.checkRoute(ctx, c, near, far)
				}
			}
			if fault != nil {
				return at("clusters."+c.name()+".pools."+far.pool+".provider", fault)
			}
		}
		return nil
	})
	return slices.DeleteFunc(faults, func(fault error) bool { return fault == nil })
}

// outposts includes the nodes that leave, since those that follow them must reach them first.
func (c *change) outposts(inspected []*inspection) (outposts []*outpost) {
	target, state := &c.proposal.Target, &c.record.Cluster.State
	living := state.Life == target.Life && state.Bootstrapped && state.Generation == target.Restore.Generation
	machines := map[string]model.Machine{}
	for name, machine := range state.Machines {
		if living && !c.facts.Machines[name].Gone {
			machines[name] = machine
		}
	}
	for _, node := range target.Nodes {
		if _, made := machines[node.Name]; !made {
			machines[node.Name] = model.Machine{Node: node}
		}
	}
	ports, started := map[string][]int{}, map[string]bool{}
	for id, marks := range state.Members {
		started[id.Node()] = started[id.Node()] || living && marks.Given != ""
	}
	for _, in := range inspected {
		machine := machines[in.demand.Machine.Node.Name]
		machine.Location.Address = cmp.Or(machine.Location.Address, in.report.Address)
		machines[machine.Node.Name], ports[machine.Node.Name] = machine, in.demand.Ports
	}
	for _, machine := range slices.SortedFunc(maps.Values(machines), olderFirst) {
		machine = machine.Through(target.Providers)
		index := slices.IndexFunc(outposts, func(o *outpost) bool { return o.holds(machine) })
		if index < 0 {
			index, outposts = len(outposts), append(outposts, &outpost{name: machine.Node.Provider, config: machine.Provider, pool: machine.Node.Pool})
		}
		o := outposts[index]
		o.proven = o.proven || started[machine.Node.Name] && !state.Mesh.Carries
		if o.ports = append(o.ports, ports[machine.Node.Name]...); machine.Node.Host != "" && machine.Location.Address != "" {
			o.hosts = append(o.hosts, machine)
		}
	}
	return outposts
}

func olderFirst(a, b model.Machine) int { return cmp.Compare(a.Node.Ordinal, b.Node.Ordinal) }

func (o *outpost) holds(machine model.Machine) bool {
	switch config := machine.Provider; {
	case config.Kind != o.config.Kind:
		return false
	case config.Kind == api.SandboxProvider:
		return config.Subnet == o.config.Subnet
	}
	return o.config.Kind == api.LocalProvider || machine.Node.Provider == o.name
}

func (p *planning) checkRoute(ctx context.Context, c *change, near, far *outpost) error {
	if fault := cmp.Or(overlap(near, far), overlap(far, near)); fault != nil {
		return fault
	}
	kinds := []string{near.config.Kind, far.config.Kind}
	if near.proven && far.proven || slices.Contains(kinds, api.LocalProvider) { // Another check refuses a move from local.
		return nil
	}
	shutIn := slices.Contains(kinds, api.SandboxProvider) && kinds[0] != kinds[1]
	if c.proposal.Target.Spec.MeshPort() != 0 {
		if shutIn && c.proposal.Plan.Action == api.PlanCreate {
			c.proposal.Plan.Warnings = append(c.proposal.Plan.Warnings,
				fmt.Sprintf("sandbox hosts have no route off this computer, so the mesh between %s and %s will wait for one", near.name, far.name))
		}
		return nil
	}
	var why string
	switch {
	case shutIn:
		return api.Errorf(api.CodeInvalid, "the providers %s and %s have no route between them: sandbox hosts have none off this computer", near.name, far.name).
			WithRemedy("Keep the cluster on one of them. Providers that can reach each other's public addresses are joined by network: wireguard.")
	case near.private() || far.private():
		why = "Drover makes a private network for each that only its own machines are on"
	default:
		if why = p.probe(ctx, c, near, far); why == "" {
			return nil
		}
	}
	return api.Errorf(api.CodeInvalid, "the providers %s and %s have no route between them: %s", near.name, far.name, why).
		WithRemedy("Give the cluster network: wireguard, which needs only the UDP port %d between them; or put its nodes on one network.", api.DefaultMeshPort)
}

// private is false for a network of the user's own, which may have any routes.
func (o *outpost) private() bool {
	return o.config.Kind == api.SandboxProvider || o.config.OnDemand() && o.config.Network == ""
}

// overlap refuses addresses that could be either's, which not even a mesh could tell apart.
func overlap(near, far *outpost) error {
	own, err := netip.ParsePrefix(near.config.Subnet)
	if err != nil {
		return nil // It has none, or Drover picks one that is free.
	}
	const remedy = "Give one of them another subnet."
	if other, err := netip.ParsePrefix(far.config.Subnet); err == nil && own.Overlaps(other) {
		return api.Errorf(api.CodeInvalid, "the subnets of the providers %s and %s overlap: %s and %s", near.name, far.name, own, other).WithRemedy(remedy)
	}
	for _, host := range far.hosts {
		if address, err := netip.ParseAddr(host.Location.Address); err == nil && own.Contains(address) {
			return api.Errorf(api.CodeInvalid, "%s of the provider %s is in the subnet %s of the provider %s", address, far.name, own, near.name).WithRemedy(remedy)
		}
	}
	return nil
}

// podsOverlap refuses a subnet whose addresses Kubernetes would also give to pods or Services.
func podsOverlap(spec api.Spec, o *outpost) error {
	own, err := netip.ParsePrefix(o.config.Subnet)
	if err != nil || spec.Kubernetes == nil {
		return nil
	}
	for _, text := range []string{spec.Kubernetes.PodNetwork, spec.Kubernetes.ServiceNetwork} {
		if inner, err := netip.ParsePrefix(text); err == nil && inner.Overlaps(own) {
			return api.Errorf(api.CodeInvalid, "the subnet %s of the provider %s overlaps %s, which pods or Services use", own, o.name, inner).
				WithRemedy("Give the provider another subnet, or set kubernetes.podNetwork and kubernetes.serviceNetwork.")
		}
	}
	return nil
}

// probe says what shows that two sets of hosts are apart, or nothing. One answer, either way and on
// any of the members' ports, is enough, since a firewall may let in only what each role needs.
func (p *planning) probe(ctx context.Context, c *change, near, far *outpost) string {
	const sample = 3
	type attempt struct {
		from    model.Machine
		address string
	}
	ports := slices.Compact(slices.Sorted(slices.Values(slices.Concat(near.ports, far.ports, p.servedPorts(c)))))
	var attempts []attempt
	for i := range min(len(near.hosts), len(far.hosts), sample) {
		for _, port := range ports {
			attempts = append(attempts,
				attempt{near.hosts[i], net.JoinHostPort(far.hosts[i].Location.Address, strconv.Itoa(port))},
				attempt{far.hosts[i], net.JoinHostPort(near.hosts[i].Location.Address, strconv.Itoa(port))})
		}
	}
	ctx, answered := context.WithTimeout(ctx, preflightLimit)
	defer answered()
	together.Each(attempts, parallelHosts, func(_ int, try attempt) error {
		silent := false
		err := p.shared.WithProvider(ctx, c.providers.opened(try.from), func(source provider.Provider, from model.Machine) error {
			prober, can := source.(provider.Prober)
			silent = can && prober.Silent(ctx, from, try.address)
			return nil
		})
		if !silent {
			answered()
		}
		return err
	})
	if len(attempts) == 0 || ctx.Err() != nil {
		return ""
	}
	return fmt.Sprintf("%s gets no answer at %s, nor the other way round", attempts[0].from.Node.Host, attempts[0].address)
}

// servedPorts are those of the nodes that a cluster has, of which a plan may demand nothing.
func (p *planning) servedPorts(c *change) (ports []int) {
	kind, err := p.driverFor(c)
	if err != nil || !c.exists() {
		return nil
	}
	for _, endpoints := range kind.Endpoints(viewOf(c.record)) {
		for _, endpoint := range endpoints {
			if port, err := strconv.Atoi(endpoint[strings.LastIndexByte(endpoint, ':')+1:]); err == nil {
				ports = append(ports, port)
			}
		}
	}
	return ports
}
