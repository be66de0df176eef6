package haproxy

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/driver"
	"github.com/drover/drover/internal/model"
)

// NameKind is the kind of the resources that keep balancers' DNS names, one for each name and alias.
const NameKind = "dns"

// A name is what a resource of NameKind remembers, so that it can be removed after its declaration.
type name struct {
	Name, Balancer, Pool string
	DNS                  api.DNS
	// Certified is set if the serving certificates should have it.
	Certified bool
	// Published is set from the first time that the resource was ensured.
	Published bool
}

func (n name) id() string { return NameKind + "/" + n.Name }

func (n name) isAlias() bool { return n.Name != api.PlainName(n.DNS.Name) }

// nameIn reads a resource that is on record.
func nameIn(resource model.Resource) (n name, ok bool) {
	ok = resource.Kind == NameKind && len(resource.Parts) == 1 && json.Unmarshal([]byte(resource.Parts[0]), &n) == nil
	n.Published = ok && (n.Published || resource.Digest != "")
	return n, ok
}

func declaredNames(view *model.View) []name {
	var names []name
	balancers := view.Target.Spec.Balancers
	for _, key := range slices.Sorted(maps.Keys(balancers)) {
		balancer := balancers[key]
		for _, whole := range balancer.DNS.Names() {
			n := name{Name: whole, Balancer: key, Pool: balancer.Pool, DNS: *balancer.DNS, Certified: balancer.Target.Name != ""}
			was, _ := nameIn(view.State.Resources[n.id()])
			n.Published = was.Published
			names = append(names, n)
		}
	}
	return names
}

// keptNames are the declared ones whose records Drover keeps.
func keptNames(view *model.View) []name {
	return slices.DeleteFunc(declaredNames(view), func(n name) bool { return n.DNS.Manual })
}

// publishedNames are those on record, declared or not, in order.
func publishedNames(view *model.View) []name {
	var names []name
	for _, resource := range view.State.Resources {
		if n, _ := nameIn(resource); n.Published {
			names = append(names, n)
		}
	}
	slices.SortFunc(names, func(a, b name) int { return strings.Compare(a.Name, b.Name) })
	return names
}

// certifiedNames has a name from before it is published until its records have gone.
func certifiedNames(view *model.View) []string {
	var names []string
	for _, n := range slices.Concat(declaredNames(view), publishedNames(view)) {
		if n.Certified {
			names = append(names, n.Name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// givenName returns what a balancer's clients should call it, if anything: its name, or until that is
// published the one that it had.
func givenName(view *model.View, balancer string) string {
	declared := view.Target.Spec.Balancers[balancer].DNS.Names()
	if len(declared) == 0 {
		return ""
	}
	given := ""
	for _, n := range publishedNames(view) {
		if n.Name == declared[0] {
			return n.Name
		}
		if n.Balancer == balancer && !n.isAlias() {
			given = n.Name
		}
	}
	return given
}

// Named returns NAME:PORT for the first balancer of a named target that has a DNS name, and the
// resource that publishes it. Both are empty if there is none.
func Named(view *model.View, target string) (address, resource string) {
	for _, n := range declaredNames(view) {
		if balancer := view.Target.Spec.Balancers[n.Balancer]; balancer.Target.Name == target {
			return driver.HostPort(n.Name, balancer.Port), n.id()
		}
	}
	return "", ""
}

// listeners returns those of the name's balancer on the nodes that stay.
func (n name) listeners(view *model.View) []Listener {
	var listeners []Listener
	for _, node := range balancerNodes(view) {
		if node.Pool == n.Pool && stays(view, node) {
			listeners = append(listeners, newListener(view, record{n.Balancer, node.Name, view.Target.Spec.Balancers[n.Balancer]}))
		}
	}
	return listeners
}

// nameResources come after the listeners' proofs. Their digests leave out which nodes are down or
// withdrawn: that shows in the observation, and in the drains.
func nameResources(view *model.View) []model.Resource {
	var resources []model.Resource
	for _, n := range declaredNames(view) {
		var nodes, addresses, proofs []string
		for _, l := range n.listeners(view) {
			if proofs = append(proofs, l.ID); l.Proven {
				nodes, addresses = append(nodes, l.Node), append(addresses, l.Outward)
			}
		}
		if _, recorded := view.State.Resources[n.id()]; !recorded && len(nodes) == 0 {
			continue
		}
		note, _ := json.Marshal(n) // It is plain data.
		n.Published, n.DNS.Aliases = false, nil
		resource := model.Resource{
			ID: n.id(), Kind: NameKind, Digest: model.Digest(n), Phase: model.Between, DependsOn: proofs, Parts: []string{string(note)},
			Task: true, Reason: "give clients the name, whose records are yours to keep",
		}
		if !n.DNS.Manual {
			resource.Task, resource.Outside, resource.Digest = false, true, resource.Digest+model.Digest(addresses)
			resource.Reason = fmt.Sprintf("point it at those of %s that serve, with a TTL of %s", strings.Join(nodes, ", "), n.DNS.TTL.Or(api.DefaultTTL))
		}
		if dead := view.Facts.Values[n.id()]; dead != "" && !n.DNS.Manual {
			resource.Phase, resource.Reason = model.AtOnce, "withdraw "+dead+", where no balancer serves"
		}
		resources = append(resources, resource)
	}
	return resources
}
