package haproxy

import (
	"fmt"
	"maps"
	"slices"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/driver"
	"github.com/drover/drover/internal/model"
)

// Openings lists the ports of a pool's balancers, and those that they pass connections to on its
// nodes. Audience says who may reach a target that the kind offers.
func (b Balancers) Openings(view *model.View, pool string, audience func(target string) model.Audience) []model.Opening {
	var openings []model.Opening
	spec := view.Target.Spec
	for _, name := range slices.Sorted(maps.Keys(spec.Balancers)) {
		balancer := spec.Balancers[name]
		if slices.Contains(balancer.Target.Pools, pool) {
			openings = append(openings, model.Opening{Purpose: "behind balancer " + name, Port: balancer.Target.Port, Audience: model.Peers})
		}
		if balancer.Pool != pool {
			continue
		}
		opening := model.Opening{Purpose: "balancer " + name, Port: balancer.Port, Audience: model.AnyClients}
		if balancer.Target.Name != "" {
			opening.Audience = audience(balancer.Target.Name)
		}
		openings = append(openings, opening)
	}
	if described := view.Target.Pool(pool); slices.Contains(described.Roles, api.BalancerRole) && spec.Metrics != nil {
		openings = append(openings, model.Opening{Purpose: "metrics", Port: b.metricsPort(spec, described), Audience: model.Scrapers})
	}
	return openings
}

// walledOff warns of a balancer that clients are given at a public address, which the firewall
// keeps closed since its target needs no login.
func walledOff(view *model.View, node model.Node, l Listener) []string {
	site, firewall := view.State.Grounds[node.Provider], view.Target.Spec.Firewall
	if l.Outward == l.Address || firewall != nil && len(firewall.Clients) > 0 {
		return nil
	}
	if config := site.Provider; config.Kind == api.ExecProvider && (config.Can == nil || !slices.Contains(*config.Can, api.CanGrounds)) {
		return nil // The firewall is the user's own.
	}
	if !slices.ContainsFunc(site.Rules, func(rule model.Rule) bool {
		return rule.Protocol == "tcp" && rule.Port == l.Port && !slices.Contains(rule.Sources, "0.0.0.0/0")
	}) {
		return nil
	}
	return []string{fmt.Sprintf("balancer %s is closed at %s, since its target needs no login. Put your clients' addresses in firewall.clients, or use %s from the private network",
		l.Balancer, l.HostPort(), driver.HostPort(l.Address, l.Port))}
}

// Openings implements model.Exposer. A balancer is no more open than what is behind it.
func (f *front) Openings(view *model.View, pool string) []model.Opening {
	exposer, ok := f.kind.(model.Exposer)
	if !ok {
		return f.balancers.Openings(view, pool, func(string) model.Audience { return model.TrustedClients })
	}
	inner := hide(view)
	openings := f.balancers.Openings(view, pool, func(target string) model.Audience { return audienceOf(f.kind, exposer, inner, target) })
	if !slices.Equal(view.Target.Pool(pool).Roles, []string{api.BalancerRole}) {
		openings = append(openings, exposer.Openings(inner, pool)...)
	}
	return openings
}

// audienceOf goes by the port of the target's backends, or before there are any, by all of the kind's ports.
func audienceOf(offer Offer, exposer model.Exposer, inner *model.View, target string) model.Audience {
	// A balancer is given at its public address even in a network of the user's own.
	view := new(*inner)
	view.Target.Providers = nil
	backends := offer.Service(view, target).Backends
	for pool := range view.Target.Spec.Pools {
		for _, opening := range exposer.Openings(view, pool) {
			if opening.Audience == model.TrustedClients && (len(backends) == 0 || backends[0].Port == opening.Port) {
				return model.TrustedClients
			}
		}
	}
	return model.AnyClients
}
