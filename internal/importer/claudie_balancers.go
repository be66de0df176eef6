package importer

import (
	"cmp"
	"slices"
	"strings"

	"github.com/drover/drover/api"
)

// apiPort marks the role that stands before the API servers.
const apiPort = 6443

// readFront makes a balancer of each role on each pool of one of Claudie's balancer clusters.
func (k *kubeDraft) readFront(front *field) {
	type role struct {
		from     *field
		balancer api.Balancer
	}
	var roles []role
	for _, reference := range front.get("roles").items() {
		if definition, found := resolve(reference, "role", k.roles); found {
			if balancer, usable := k.balancerOf(definition); usable {
				roles = append(roles, role{definition, balancer})
			}
		}
	}
	if len(roles) == 0 {
		front.drop("none of its roles carries over")
		return
	}
	name := front.get("name")
	name.drop("its pools and balancers are part of the cluster that it serves")
	dns := k.readDNS(front.get("dns"), toLabel(name.required()))
	// The name goes on one balancer, and leads to every port of its pool. Kubeconfigs use it if that is the API's.
	slices.SortStableFunc(roles, func(a, b role) int { return strings.Compare(b.balancer.Target.Name, a.balancer.Target.Name) })
	for i, reference := range front.get("pools").items() {
		pool, found := k.addPool(reference, api.BalancerRole)
		if !found {
			continue
		}
		if i > 0 && front.get("dns").isSet() {
			reference.change("a name leads to one pool, so clients reach %s only by its addresses", pool)
		}
		for _, r := range roles {
			label := labelFor(r.from.get("name").text(), r.from.get("name"))
			label = unique(k.spec.Balancers, label, toLabel(label+"-"+pool))
			r.balancer.Pool, r.balancer.DNS, dns = pool, dns, nil
			k.spec.Balancers[label] = r.balancer
			k.trace(k.path+".balancers."+label, r.from)
			k.trace(k.path+".balancers."+label+".dns", front.get("dns"))
		}
	}
}

func (k *kubeDraft) balancerOf(role *field) (api.Balancer, bool) {
	if role.get("protocol").oneOf("tcp", "udp") == "udp" {
		role.drop("balancers carry only TCP; send UDP straight to the nodes")
		return api.Balancer{}, false
	}
	settings, pools := role.get("settings"), role.get("targetPools")
	balancer := api.Balancer{
		Port: role.get("port").number(), Target: api.BalancerTarget{Port: role.get("targetPort").number()},
		ProxyProtocol: settings.get("proxyProtocol").flag(!settings.isSet()), Sticky: settings.get("stickySessions").flag(false),
	}
	if balancer.Target.Port == apiPort {
		if balancer.ProxyProtocol && settings.isSet() {
			settings.get("proxyProtocol").drop("an API server cannot read the PROXY protocol")
		}
		pools.change("the balancer serves the API of every control node")
		return api.Balancer{Port: balancer.Port, Target: api.BalancerTarget{Name: "api"}, Sticky: balancer.Sticky}, true
	}
	for _, reference := range pools.items() {
		made := k.made[reference.text()]
		if len(made) == 0 {
			reference.drop("%s does not use this pool", strings.TrimPrefix(k.path, "clusters."))
		}
		balancer.Target.Pools = append(balancer.Target.Pools, made...)
	}
	balancer.Target.Pools = slices.Compact(slices.Sorted(slices.Values(balancer.Target.Pools)))
	if len(balancer.Target.Pools) == 0 {
		role.drop("%s has none of its target pools", strings.TrimPrefix(k.path, "clusters."))
	}
	return balancer, len(balancer.Target.Pools) > 0
}

// readDNS leaves the records to the user at a service that Drover cannot update.
func (k *kubeDraft) readDNS(given *field, fallback string) *api.DNS {
	if !given.isSet() {
		return nil
	}
	account, found := resolve(given.get("provider"), "provider", k.providers)
	if !found {
		return nil
	}
	zone, host := strings.ToLower(strings.TrimSuffix(given.get("dnsZone").required(), ".")), given.get("hostname")
	inZone := func(name string) string { return strings.TrimSuffix(strings.ToLower(name), "."+zone) + "." + zone }
	dns := &api.DNS{Name: inZone(cmp.Or(host.text(), fallback)), Zone: zone}
	if host.peek() == "" {
		host.change("the name is %s, where Claudie made one up", dns.Name)
	}
	if !strings.Contains(zone, ".") {
		given.get("dnsZone").note(Placeholder, "it is not a domain; put the zone's domain in the balancer's dns")
	}
	for _, alternative := range given.get("alternativeNames").items() {
		dns.Aliases = append(dns.Aliases, inZone(alternative.text()))
	}
	account.get("name").settle()
	if kind := account.get("providerType").text(); kind != "aws" {
		dns.Manual = true
		given.get("provider").note(Placeholder, "Drover keeps records in Route 53 or by RFC 2136, and not at %s; point %s at the balancer's nodes yourself", kind, dns.Name)
		return dns
	}
	dns.Route53 = &api.Route53{}
	dns.Route53.AccessKey, dns.Route53.SecretKey = awsKeys(account)
	return dns
}
