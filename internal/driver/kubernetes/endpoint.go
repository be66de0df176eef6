package kubernetes

import (
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/driver"
	"github.com/drover/drover/internal/driver/haproxy"
	"github.com/drover/drover/internal/model"
)

// The resources that move the endpoint, in order. Their phase comes after new names are in the
// certificates and before any living node is removed, so a failed proof deletes nothing.
const (
	proofResource = "endpoint"
	infoResource  = "cluster-info"
	graceResource = "endpoint-grace"
)

const (
	// endpointRole is a second role of the member that clients call, so that stopping it needs consent.
	endpointRole = "API endpoint"
	defaultGrace = 10 * time.Second
)

// An endpoint is an address of the API that clients may be given.
type endpoint struct {
	// address is HOST:PORT.
	address string
	// member listens there. It is empty for a name.
	member model.MemberID
}

func (e endpoint) String() string { return strings.TrimSpace(e.address + " " + string(e.member)) }

func parseEndpoint(text string) endpoint {
	address, member, _ := strings.Cut(text, " ")
	return endpoint{address, model.MemberID(member)}
}

func (e endpoint) host() string {
	host, _, _ := net.SplitHostPort(e.address)
	return host
}

// title names it for people. A plan does not know a new machine's address.
func (e endpoint) title() string {
	if e.member == "" {
		return e.address
	}
	_, port, _ := net.SplitHostPort(e.address)
	return fmt.Sprintf("port %s of %s", port, e.member.Node())
}

// fromInside returns where a node calls the endpoint. It need not resolve a balancer's name, nor be
// let in at a public address.
func (e endpoint) fromInside(view *model.View) string {
	if e.member.Name() == apiServer {
		return serverAddress(view, e.member.Node())
	}
	named, _ := haproxy.Named(view, apiTarget)
	for _, listener := range balancers().Listeners(view, apiTarget) {
		if e.address == listener.HostPort() || e.address == named && listener.Proven && !slices.Contains(view.Target.Out, listener.Node) {
			return driver.HostPort(listener.Address, listener.Port)
		}
	}
	return e.address
}

func serverEndpoint(view *model.View, name string) endpoint {
	return endpoint{driver.HostPort(addressesOf(view, name).Given, apiPort), model.NewMemberID(name, apiServer)}
}

// heldEndpoints returns those that clients may be using. The last is the published one, and the
// others are within their grace.
func heldEndpoints(state *model.State) []endpoint {
	proof := state.Resources[proofResource]
	var held []endpoint
	if proof.Digest == "" || state.Resources[graceResource].Digest != graceDigest(proof) {
		for _, former := range proof.Parts {
			held = append(held, parseEndpoint(former))
		}
	}
	if proof.Digest != "" {
		held = append(held, parseEndpoint(proof.Digest))
	}
	return held
}

func graceDigest(proof model.Resource) string {
	return model.Digest(append([]string{proof.Digest}, proof.Parts...))
}

// wantedEndpoint is the user's own name, or else a balancer's, or else a balancer, or else a control
// node. Among equals it stays where it is. It also returns the tasks that must precede its proof.
func wantedEndpoint(view *model.View, held []endpoint) (wanted endpoint, after []string) {
	var choices []endpoint
	for _, listener := range balancers().Listeners(view, apiTarget) {
		choices, after = append(choices, endpoint{listener.HostPort(), haproxy.MemberOf(listener.Node)}), append(after, listener.ID)
	}
	if own := withDefaults(view.Target.Spec.Kubernetes).Endpoint; own != "" {
		return endpoint{address: own}, after
	}
	if named, publishing := haproxy.Named(view, apiTarget); named != "" {
		return endpoint{address: named}, append(after, publishing)
	}
	if len(choices) == 0 {
		for _, n := range controlNodes(view.Target.Nodes) {
			choices = append(choices, serverEndpoint(view, n.Name))
		}
	}
	for _, present := range slices.Backward(held) {
		if present.member.Name() == apiServer {
			present = serverEndpoint(view, present.member.Node()) // Its public address may have changed.
		}
		if slices.Contains(choices, present) {
			return present, after
		}
	}
	if len(choices) == 0 {
		return endpoint{}, nil // The cluster is being deleted.
	}
	return choices[max(slices.IndexFunc(choices, func(e endpoint) bool { return !slices.Contains(view.Target.Out, e.member.Node()) }), 0)], after
}

// A move takes clients from the endpoints that they hold to the wanted one, which may be the same.
type move struct {
	view   *model.View
	held   []endpoint
	wanted endpoint
	after  []string
}

func newMove(view *model.View) move {
	m := move{view: view, held: heldEndpoints(&view.State)}
	m.wanted, m.after = wantedEndpoint(view, m.held)
	return m
}

// hosts returns the names that every API server must answer to, besides its node's.
func (m move) hosts() []string {
	hosts := haproxy.Names(m.view)
	if tls := m.view.Target.Spec.TLS; tls != nil {
		hosts = append(hosts, tls.Names...)
	}
	for _, e := range append(slices.Clone(m.held), m.wanted) {
		if e.member == "" && e.address != "" {
			hosts = append(hosts, e.host())
		}
	}
	return hosts
}

func (m move) resources(trust model.Trust) []model.Resource {
	proof := model.Resource{
		ID: proofResource, Kind: proofResource, Digest: m.wanted.String(), Phase: model.Between, DependsOn: m.after,
		Reason: "call the API through " + m.wanted.title() + ", which env then gives",
	}
	// The proof's record notes the endpoints that it took over from, since nothing else would remember them.
	if recorded := m.view.State.Resources[proofResource]; recorded.Digest == proof.Digest {
		proof.Parts = recorded.Parts
	} else {
		for _, e := range m.held {
			proof.Parts = append(proof.Parts, e.String())
		}
	}
	resources := []model.Resource{proof, {
		ID: infoResource, Kind: infoResource, Digest: m.wanted.address + " " + model.Digest(trust.Trusted), Phase: model.Between,
		DependsOn: []string{proofResource}, Reason: "publish the endpoint and the CAs inside the cluster",
	}}
	former := slices.DeleteFunc(slices.Clone(proof.Parts), func(text string) bool { return text == proof.Digest })
	if len(former) > 0 {
		resources = append(resources, m.grace(proof, parseEndpoint(former[len(former)-1])))
	}
	return resources
}

func (m move) grace(proof model.Resource, former endpoint) model.Resource {
	grace := model.Resource{
		ID: graceResource, Kind: graceResource, Digest: graceDigest(proof), Phase: model.Between, Task: true, DependsOn: []string{infoResource},
		Reason: fmt.Sprintf("clients of %s get %s to take a new drover env %s", former.title(), graceOf(m.view.Target.Spec), m.view.Name),
	}
	// Where the endpoint's node goes, the planner asks for consent by itself.
	closes := former.member == "" || former.member.Name() == haproxy.Role && stays(m.view, former.member.Node())
	if closes && m.wanted.member.Name() == apiServer {
		grace.EnsureRisk, grace.Reason = api.RiskOutage, grace.Reason+", and no balancer or name is left"
	}
	return grace
}

func graceOf(spec api.Spec) time.Duration {
	return withDefaults(spec.Kubernetes).EndpointGrace.Or(defaultGrace)
}

// guard puts the published endpoint's member in a guard of its own, since its peers cannot stand
// in for it. One without peers has a guard already.
func (m move) guard(goal *model.Goal) {
	if len(m.held) == 0 {
		return
	}
	published, at, peers := m.held[len(m.held)-1].member, -1, 0
	for i, member := range goal.Members {
		switch {
		case member.ID == published:
			at = i
		case member.ID.Name() == published.Name():
			peers++
		}
	}
	if at >= 0 && peers > 0 {
		goal.Roles = append(goal.Roles, model.Role{Name: endpointRole, Keep: 1})
		goal.Members[at].Roles = append(goal.Members[at].Roles, endpointRole)
	}
}

// publishedEndpoint returns what clients should use now. While the proven endpoint is down,
// that is another balancer or an API server that serves. It is zero if none has started.
func publishedEndpoint(view *model.View) endpoint {
	var choices []endpoint
	if held := heldEndpoints(&view.State); len(held) > 0 {
		choices = held[len(held)-1:]
		for _, listener := range balancers().Entrances(view, apiTarget) {
			choices = append(choices, endpoint{listener.HostPort(), haproxy.MemberOf(listener.Node)})
		}
	}
	for _, n := range controlNodes(allNodes(view)) {
		choices = append(choices, serverEndpoint(view, n.Name))
	}
	choices = slices.DeleteFunc(choices, func(e endpoint) bool {
		return e.member != "" && (view.State.Members[e.member].Given == "" || view.State.Machines[e.member.Node()].Leaving)
	})
	if len(choices) == 0 {
		return endpoint{}
	}
	// A member that is only restarting keeps its clients.
	if first := choices[0]; first.member == "" || view.Facts.Members[first.member].Process.State == model.ProcessRunning ||
		view.Facts.Members[first.member].Process.State == model.ProcessSwitching {
		return first
	}
	return choices[max(slices.IndexFunc(choices, func(e endpoint) bool { return view.Facts.Members[e.member].Health == model.Healthy }), 0)]
}
