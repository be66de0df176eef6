package haproxy

import (
	"slices"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/dns"
	"github.com/drover/drover/internal/model"
)

// startingTime is how long a balancer that does not answer yet keeps its address in a name.
const startingTime = 15 * time.Second

// A pointing decides, without I/O, where a name should lead.
type pointing struct {
	name
	view  *model.View
	entry dns.Entry
	nodes []model.Node
}

func newPointing(view *model.View, n name, entry dns.Entry) pointing {
	return pointing{n, view, entry, balancerNodes(view)}
}

func (p pointing) address(node string) string { return p.view.State.Machines[node].Location.Outward() }

func (p pointing) lists(node string) bool { return slices.Contains(p.entry.Addresses, p.address(node)) }

// own returns the addresses of all balancer nodes.
func (p pointing) own() []string {
	var addresses []string
	for _, node := range p.nodes {
		addresses = append(addresses, p.address(node.Name))
	}
	return addresses
}

// serves holds for an unhealthy HAProxy too, which only runs its former configuration.
func (p pointing) serves(node string) bool {
	facts := p.view.Facts.Members[MemberOf(node)]
	return facts.Process.State == model.ProcessRunning && facts.Health != model.HealthUnknown
}

// returns reports whether a balancer that does not serve is about to, as when its cluster starts.
func (p pointing) returns(node string) bool {
	process := p.view.Facts.Members[MemberOf(node)].Process
	return process.State == model.ProcessSwitching || process.State == model.ProcessRunning && process.Uptime < startingTime ||
		process.State == model.ProcessStopped && !slices.Contains(p.view.Target.Out, node)
}

// closes reports whether the node stays, and is no longer the balancer's. No drain comes before its port closes.
func (p pointing) closes(node model.Node) bool { return node.Pool != p.Pool && stays(p.view, node) }

// records returns what the name should hold with these nodes withdrawn. A node is added once it is
// proven and serves, and stays until it is dead or withdrawn. The last that serve are never taken
// away, and where none does nothing is.
func (p pointing) records(out []string) dns.Records {
	var ready []string
	for _, l := range p.listeners(p.view) {
		if l.mayBeNamed && p.serves(l.Node) {
			ready = append(ready, l.Node)
		}
	}
	want := dns.Records{TTL: p.DNS.TTL.Or(api.DefaultTTL)}
	var returning, lastResort []string
	for _, node := range p.nodes {
		listed, address := p.lists(node.Name), p.address(node.Name)
		withdrawn := slices.Contains(out, node.Name) || listed && p.closes(node) && len(ready) > 0
		if withdrawn {
			want.Out = append(want.Out, node.Name)
		}
		switch usable := slices.Contains(ready, node.Name) || listed && p.serves(node.Name); {
		case usable && withdrawn:
			lastResort = append(lastResort, address)
		case usable:
			want.Addresses = append(want.Addresses, address)
		case listed && !withdrawn && p.returns(node.Name):
			returning = append(returning, address)
		}
	}
	if len(want.Addresses) == 0 {
		want.Addresses = lastResort
	}
	if want.Addresses = append(want.Addresses, returning...); len(want.Addresses) == len(returning) {
		want.Addresses = slices.Clone(p.entry.Addresses)
	}
	slices.Sort(want.Addresses)
	slices.Sort(want.Out)
	want.Addresses = slices.Compact(want.Addresses)
	return want
}

// dead returns the addresses that should go, and at which no balancer serves.
func (p pointing) dead(want dns.Records) []string {
	return slices.DeleteFunc(slices.Clone(p.entry.Addresses), func(address string) bool {
		return slices.Contains(want.Addresses, address) ||
			slices.ContainsFunc(p.nodes, func(node model.Node) bool { return p.address(node.Name) == address && p.serves(node.Name) })
	})
}

// closing returns a node that was withdrawn because its port is about to close, if there is one.
func (p pointing) closing() (node string, found bool) {
	for _, node := range p.nodes {
		if p.closes(node) && slices.Contains(p.entry.Out, node.Name) {
			return node.Name, true
		}
	}
	return "", false
}

// isLast reports whether the name would lead to the node even if that were withdrawn.
func (p pointing) isLast(node string) bool {
	return p.lists(node) && slices.Contains(p.records(append(slices.Clone(p.entry.Out), node)).Addresses, p.address(node))
}

// drain says how far a node's withdrawal has come. One that is the last may stop at once, since
// waiting would spare no client. It leaves only after a drain, so that a plan shows one wherever a
// successor is on its way.
func (p pointing) drain(node model.Node, now time.Time) (cordoned, drained, empty bool) {
	marked := slices.Contains(p.entry.Out, node.Name)
	switch {
	case p.lists(node.Name):
		drained = p.isLast(node.Name)
		empty = drained && marked
	case marked || node.Pool == p.Pool:
		drained = p.entry.Left(now) == 0 && (marked || !slices.Contains(p.records(p.entry.Out).Addresses, p.address(node.Name)))
		empty = drained
	default:
		drained, empty = true, true
	}
	return marked && !p.closes(node), drained, empty
}
