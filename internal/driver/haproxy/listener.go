package haproxy

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/driver"
	"github.com/drover/drover/internal/model"
)

// ListenerKind is the kind of the tasks that prove listeners. They are done once members have
// joined and changed, and so have certificates that name the balancers, and before any is removed.
const ListenerKind = "balancer"

// A Listener is one balancer on one node.
type Listener struct {
	Balancer, Node string
	// Address is the node's own, and Outward the one for those outside its provider's network.
	Address, Outward string
	Port             int
	// ID is that of the task that proves it.
	ID string
	// Proven is set once it was seen to listen, with a healthy member behind a named target.
	Proven bool

	// mayBeNamed is Proven, or was until the public address changed. That is enough for clients that come
	// by a DNS name, since they need no certificate for the address.
	mayBeNamed bool
	spec       api.Balancer
}

// HostPort is where clients connect.
func (l Listener) HostPort() string { return driver.HostPort(l.Outward, l.Port) }

// A record is what a listener's task remembers of it, so that it can outlast its declaration.
type record struct {
	Name, Node string
	Spec       api.Balancer
}

func newListener(view *model.View, r record) Listener {
	l := Listener{Balancer: r.Name, Node: r.Node, Address: driver.AddressOf(view, r.Node), Port: r.Spec.Port, spec: r.Spec}
	l.Outward, l.spec.DNS = view.State.Machines[r.Node].Location.Outward(), nil
	l.ID = ListenerKind + "/" + r.Name + "/" + driver.HostPort(r.Node, l.Port)
	l.Proven = strings.HasPrefix(view.State.Resources[l.ID].Digest, l.proof())
	l.mayBeNamed = strings.HasPrefix(view.State.Resources[l.ID].Digest, l.innerProof())
	return l
}

// proof is the part of the task's digest that other pools or another port behind the listener leave as it is.
func (l Listener) proof() string {
	if l.Outward != l.Address {
		return l.innerProof() + model.Digest(l.Outward)
	}
	return l.innerProof()
}

func (l Listener) innerProof() string { return model.Digest([]string{l.Address, l.spec.Target.Name}) }

// formerTarget returns the pools that were behind the listener when its task was last done.
func (l Listener) formerTarget(view *model.View) api.BalancerTarget {
	if former, ok := recorded(view, view.State.Resources[l.ID]); ok && l.Proven && former.spec.ProxyProtocol == l.spec.ProxyProtocol {
		return former.spec.Target
	}
	return api.BalancerTarget{}
}

func (l Listener) frontend() string { return l.Balancer + ":" + strconv.Itoa(l.Port) }

func (l Listener) task() model.Resource {
	note, _ := json.Marshal(record{l.Balancer, l.Node, l.spec}) // It is plain data.
	task := model.Resource{
		ID: l.ID, Kind: ListenerKind, Digest: l.proof(), Phase: model.Between, Task: true,
		Reason: "see that it serves before clients are sent there", Parts: []string{string(note)},
	}
	if l.spec.Target.Name == "" {
		task.Digest += model.Digest(l.spec)
	}
	if l.Proven {
		task.Phase, task.Reason = model.After, "from now on, send connections only to its new target"
	}
	return task
}

func recorded(view *model.View, task model.Resource) (Listener, bool) {
	var r record
	if task.Kind != ListenerKind || len(task.Parts) != 1 || json.Unmarshal([]byte(task.Parts[0]), &r) != nil {
		return Listener{}, false
	}
	return newListener(view, r), true
}

// declared returns the listeners that the spec gives a node's pool.
func declared(view *model.View, node model.Node) []Listener {
	var listeners []Listener
	balancers := view.Target.Spec.Balancers
	for _, name := range slices.Sorted(maps.Keys(balancers)) {
		if balancers[name].Pool == node.Pool {
			listeners = append(listeners, newListener(view, record{name, node.Name, balancers[name]}))
		}
	}
	return listeners
}

// open adds those that the spec has dropped or moved. They stay until their tasks are forgotten,
// at the end of the pass in which their successors are proven.
func (b Balancers) open(view *model.View, node model.Node) []Listener {
	spec, listeners := view.Target.Spec, declared(view, node)
	pool := view.Target.Pool(node.Pool)
	var former []Listener
	for _, task := range view.State.Resources {
		if l, ok := recorded(view, task); ok && l.Node == node.Name && l.Proven {
			former = append(former, l)
		}
	}
	slices.SortFunc(former, func(a, b Listener) int { return strings.Compare(a.ID, b.ID) })
	for _, l := range former {
		offered := l.spec.Target.Name == "" || slices.Contains(b.Offer.Targets(spec), l.spec.Target.Name)
		taken := b.otherPorts(spec, pool)[l.Port] != "" || b.metricsPort(spec, pool) == l.Port ||
			slices.ContainsFunc(listeners, func(other Listener) bool { return other.Port == l.Port })
		if offered && !taken {
			listeners = append(listeners, l)
		}
	}
	return listeners
}

func stays(view *model.View, node model.Node) bool {
	return slices.ContainsFunc(view.Target.Nodes, func(other model.Node) bool { return other.Name == node.Name })
}

// Listeners returns the declared listeners for a named target on the nodes that are staying, oldest first.
func (Balancers) Listeners(view *model.View, target string) []Listener {
	var listeners []Listener
	for _, node := range balancerNodes(view) {
		for _, l := range declared(view, node) {
			if l.spec.Target.Name == target && stays(view, node) {
				listeners = append(listeners, l)
			}
		}
	}
	return listeners
}

// Entrances returns the listeners that clients of a named target should be given: those that are
// proven and stay, or until there is one, those on their way out.
func (b Balancers) Entrances(view *model.View, target string) []Listener {
	wanted := b.Listeners(view, target)
	if proven := slices.DeleteFunc(slices.Clone(wanted), func(l Listener) bool { return !l.Proven }); len(proven) > 0 {
		return proven
	}
	if !slices.ContainsFunc(slices.Collect(maps.Values(view.Target.Spec.Balancers)), func(b api.Balancer) bool { return b.Target.Name == target }) {
		return nil
	}
	var standIns []Listener
	for _, node := range balancerNodes(view) {
		for _, l := range b.open(view, node) {
			if l.Proven && l.spec.Target.Name == target && !view.State.Machines[node.Name].Leaving {
				standIns = append(standIns, l)
			}
		}
	}
	return standIns
}

func proofs(view *model.View) []model.Resource {
	var tasks []model.Resource
	target := &view.Target
	for _, node := range target.Nodes {
		for _, l := range declared(view, node) {
			if l.Proven || !target.Stopped && !target.Delete && !slices.Contains(target.Out, node.Name) {
				tasks = append(tasks, l.task())
			}
		}
	}
	return tasks
}

// Do proves the listener of a task of ListenerKind. Whether anything listens on a pool's port is
// up to the user, so only a named target needs a healthy backend.
func (b Balancers) Do(ctx context.Context, network driver.Dialer, view *model.View, step model.Step) error {
	l, ok := recorded(view, step.Resource)
	if !ok {
		return api.Errorf(api.CodeInternal, "%s is not a balancer's listener", step.Resource.ID)
	}
	if l.Proven {
		return nil // Only its record changes.
	}
	sight, err := b.proxy(view, view.State.Machines[l.Node].Node).look(ctx, network, l.Node)
	up, serves := sight.Up[l.frontend()]
	switch {
	case err != nil:
		return model.NotYetf("HAProxy on %s does not answer: %v", l.Node, err)
	case !serves:
		return model.NotYetf("HAProxy on %s does not listen on port %d; to see why: drover logs %s %s", l.Node, l.Port, view.Name, l.Node)
	case len(up) == 0 && l.spec.Target.Name != "":
		return model.NotYetf("%s", l.noBackend(sight))
	}
	return nil
}

func (l Listener) noBackend(sight Sight) string {
	const shown = 3
	text := fmt.Sprintf("balancer %s on %s has no healthy backend", l.Balancer, l.Node)
	if down := sight.Down[l.frontend()]; len(down) > 0 {
		text += ": " + strings.Join(down[:min(len(down), shown)], ", ")
	}
	return text
}
