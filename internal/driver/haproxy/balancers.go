package haproxy

import (
	"cmp"
	"context"
	"maps"
	"net/netip"
	"slices"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/driver"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/together"
)

const (
	// Role names the role of a balancer node, and its member.
	Role = api.BalancerRole
	// statusPort and peerPort are bound on loopback.
	statusPort, peerPort = 10280, statusPort + 1

	parallelLooks = 16
)

// An Offer is what a kind of cluster tells its balancers. Its methods are pure.
type Offer interface {
	// Targets lists the names that a balancer's target may have. None reads the PROXY protocol.
	Targets(spec api.Spec) []string
	// Service returns the members behind one of those that should get new connections.
	Service(view *model.View, target string) Service
	// Ports names, by port, what the kind's own members bind on the nodes of a pool.
	Ports(spec api.Spec, pool api.Pool) map[int]string
}

// Balancers runs the balancers of a kind's specs, with one member on each node that has the Role.
type Balancers struct{ Offer Offer }

// MemberOf names a node's balancer.
func MemberOf(node string) model.MemberID { return model.NewMemberID(node, Role) }

func balances(roles []string) bool { return slices.Contains(roles, Role) }

func onlyBalances(roles []string) bool {
	return len(roles) > 0 && !slices.ContainsFunc(roles, func(role string) bool { return role != Role })
}

// existing returns the nodes that pass the test and have a machine, leaving ones included, oldest first.
func existing(view *model.View, test func(model.Node) bool) []model.Node {
	var nodes []model.Node
	for _, machine := range view.State.Machines {
		if machine.Location.Address != "" && test(machine.Node) {
			nodes = append(nodes, machine.Node)
		}
	}
	slices.SortFunc(nodes, func(a, b model.Node) int { return cmp.Compare(a.Ordinal, b.Ordinal) })
	return nodes
}

func balancerNodes(view *model.View) []model.Node {
	return existing(view, func(node model.Node) bool { return balances(node.Roles) })
}

// Names returns the addresses of all balancer nodes and the DNS names over them, for the serving certificates behind them.
func Names(view *model.View) []string {
	var names []string
	for _, node := range balancerNodes(view) {
		location := view.State.Machines[node.Name].Location
		names = append(names, slices.Compact([]string{location.Address, location.Outward()})...)
	}
	return append(names, certifiedNames(view)...)
}

// Extend adds the balancers to a goal: their role after the others, their members, a task
// that proves each listener, and their DNS names. It adds nothing if no node has the role.
func (b Balancers) Extend(goal *model.Goal, view *model.View, pass model.Pass) {
	nodes := slices.DeleteFunc(slices.Clone(pass.Nodes), func(node model.Node) bool { return !balances(node.Roles) })
	if len(nodes) == 0 {
		return
	}
	// Only the nodes of one pool can stand in for each other, so with several each has a role.
	keep := map[string]int{}
	for _, node := range nodes {
		keep[node.Pool] = 0
	}
	for _, balancer := range view.Target.Spec.Balancers {
		keep[balancer.Pool] = 1
	}
	roleOf := func(pool string) string {
		if len(keep) == 1 {
			return Role
		}
		return pool + " " + Role
	}
	published := len(keptNames(view)) > 0
	if len(keep) > 1 {
		goal.Roles = append(goal.Roles, model.Role{Name: Role})
	}
	for _, pool := range slices.Sorted(maps.Keys(keep)) {
		goal.Roles = append(goal.Roles, model.Role{Name: roleOf(pool), Keep: keep[pool], DrainToRestart: published})
	}
	for _, node := range nodes {
		goal.Members = append(goal.Members, model.Member{
			ID: MemberOf(node.Name), Roles: slices.Compact([]string{Role, roleOf(node.Pool)}), Bundle: b.proxy(view, node).Bundle(),
			Published: published,
		})
	}
	goal.Resources = slices.Concat(goal.Resources, proofs(view), nameResources(view))
}

func (b Balancers) proxy(view *model.View, node model.Node) Proxy {
	location := view.State.Machines[node.Name].Location
	proxy := Proxy{Status: driver.HostPort(loopback(location.Address), statusPort), Root: location.Traits.Root}
	if port := b.metricsPort(view.Target.Spec, view.Target.Pool(node.Pool)); port != 0 {
		proxy.Metrics = driver.HostPort(location.Address, port)
	}
	public := ""
	if !location.Translated && location.Public != location.Address {
		public = location.Public
	}
	for _, l := range b.open(view, node) {
		proxy.Frontends = append(proxy.Frontends, Frontend{
			Name: l.frontend(), Address: l.Address, Public: public, Port: l.Port,
			Service: b.service(view, l), ProxyProtocol: l.spec.ProxyProtocol, Sticky: l.spec.Sticky,
		})
	}
	return proxy
}

// loopback returns an address that only the machine itself reaches. Local machines share one
// loopback interface, on which each has its own.
func loopback(address string) string {
	if ip, err := netip.ParseAddr(address); err == nil && ip.IsLoopback() {
		return address
	}
	return "127.0.0.1"
}

// metricsPort is the spec's, or the next that the node's other roles leave free. It is zero for none.
func (b Balancers) metricsPort(spec api.Spec, pool api.Pool) int {
	if spec.Metrics == nil {
		return 0
	}
	port, taken := spec.Metrics.Port, b.otherPorts(spec, pool)
	for taken[port] != "" {
		port++
	}
	return port
}

// otherPorts names what is bound on a pool's nodes besides balancers' ports and their metrics.
func (b Balancers) otherPorts(spec api.Spec, pool api.Pool) map[int]string {
	ports := map[int]string{statusPort: "HAProxy's status", peerPort: "HAProxy's reloads"}
	if !onlyBalances(pool.Roles) {
		maps.Copy(ports, b.Offer.Ports(spec, pool))
	}
	return ports
}

// service keeps the pools that a target has dropped until all else is done, since the nodes that
// take over from them may have yet to be made.
func (b Balancers) service(view *model.View, l Listener) Service {
	target, former := l.spec.Target, l.formerTarget(view)
	if target.Name != "" {
		return b.Offer.Service(view, target.Name)
	}
	var service Service
	for _, node := range existing(view, func(node model.Node) bool { return !view.State.Machines[node.Name].Leaving }) {
		if slices.Contains(target.Pools, node.Pool) {
			service.Backends = append(service.Backends, BackendOf(view, node.Name, target.Port))
		} else if slices.Contains(former.Pools, node.Pool) {
			service.Backends = append(service.Backends, BackendOf(view, node.Name, former.Port))
		}
	}
	return service
}

// BackendOf returns a port of a node as a backend.
func BackendOf(view *model.View, node string, port int) Backend {
	return Backend{Name: node, ID: view.State.Machines[node].Node.Ordinal, Address: driver.AddressOf(view, node), Port: port}
}

// Observe sets the health of the balancers' members, and warns of listeners with nothing behind
// them. It follows the kind's own observations, on which the backends may depend.
func (b Balancers) Observe(ctx context.Context, network driver.Dialer, view *model.View) {
	nodes := balancerNodes(view)
	facts, sights := make([]model.MemberFacts, len(nodes)), make([]Sight, len(nodes))
	var looks together.ErrGroup
	looks.SetLimit(parallelLooks)
	for i, node := range nodes {
		facts[i] = view.Facts.Members[MemberOf(node.Name)]
		proxy := b.proxy(view, node)
		looks.Go(func() error {
			sights[i] = proxy.judge(ctx, network, node.Name, &facts[i])
			return nil
		})
	}
	_ = looks.Wait() // None of them fails.
	for i, node := range nodes {
		if facts[i].Process.State != model.ProcessRunning {
			continue
		}
		view.Facts.Members[MemberOf(node.Name)] = facts[i]
		for _, l := range declared(view, node) {
			view.Facts.Warnings = append(view.Facts.Warnings, walledOff(view, node, l)...)
			if up, serves := sights[i].Up[l.frontend()]; serves && len(up) == 0 {
				view.Facts.Warnings = append(view.Facts.Warnings, l.noBackend(sights[i]))
			}
		}
	}
}

// Endpoints lists the proven listeners under balancer/NAME, their DNS names under dns/NAME, and HAProxy's metrics.
func (b Balancers) Endpoints(view *model.View) map[string][]string {
	endpoints := map[string][]string{}
	for key, balancer := range view.Target.Spec.Balancers {
		if given := givenName(view, key); given != "" {
			endpoints[NameKind+"/"+key] = []string{driver.HostPort(given, balancer.Port)}
		}
	}
	for _, node := range balancerNodes(view) {
		for _, l := range declared(view, node) {
			if l.Proven && stays(view, node) {
				endpoints[ListenerKind+"/"+l.Balancer] = append(endpoints[ListenerKind+"/"+l.Balancer], l.HostPort())
			}
		}
		if port := b.metricsPort(view.Target.Spec, view.Target.Pool(node.Pool)); port != 0 {
			endpoints["balancer-metrics"] = append(endpoints["balancer-metrics"], "http://"+driver.HostPort(driver.AddressOf(view, node.Name), port))
		}
	}
	return endpoints
}
