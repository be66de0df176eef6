package fakehetzner

import (
	"fmt"
	"maps"
	"net/http"
	"net/netip"
	"slices"
)

type subnet struct {
	Type string       `json:"type"`
	Zone string       `json:"network_zone"`
	Span netip.Prefix `json:"ip_range"`
}

type network struct {
	record
	span    netip.Prefix
	subnets []subnet
	leases  map[*server]netip.Addr
}

func (n *network) gateway() netip.Addr { return n.span.Addr().Next() }

func (n *network) json() object {
	subnets, servers := []object{}, []int64{}
	for _, each := range n.subnets {
		subnets = append(subnets, object{"type": each.Type, "network_zone": each.Zone, "ip_range": each.Span.String(), "gateway": n.gateway().String()})
	}
	for each := range n.leases {
		servers = append(servers, each.id)
	}
	slices.Sort(servers)
	return n.with(object{
		"ip_range": n.span.String(), "subnets": subnets, "servers": servers, "routes": []object{},
		"protection": object{"delete": false}, "expose_routes_to_vswitch": false,
	})
}

// vacancy returns the lowest free address, so one that a deleted server had comes again.
func (n *network) vacancy(place location) (address netip.Addr, free bool) {
	taken := slices.Collect(maps.Values(n.leases))
	for _, each := range n.subnets {
		for address = each.Span.Addr().Next(); each.Zone == place.zone && each.Span.Contains(address.Next()); address = address.Next() {
			if address != n.gateway() && !slices.Contains(taken, address) {
				return address, true
			}
		}
	}
	return address, false
}

func noSubnet() reply {
	return refuse(http.StatusUnprocessableEntity, "no_subnet_available", "no subnet or IP is available in the server's network zone")
}

func (f *Fake) createNetwork(asked struct {
	naming
	Span    netip.Prefix `json:"ip_range"`
	Subnets []subnet
}) reply {
	if refusal := f.networks.refuses(asked.naming, nameForm); refusal != nil {
		return *refusal
	}
	if !asked.Span.Addr().IsPrivate() || asked.Span.Bits() > 24 || asked.Span != asked.Span.Masked() {
		return invalid("ip_range", "must be a private network of at least /24")
	}
	for _, each := range asked.Subnets {
		_, known := pick(locations(), func(it location) bool { return it.zone == each.Zone })
		if !known || each.Zone != asked.Subnets[0].Zone || !asked.Span.Contains(each.Span.Addr()) || each.Span.Bits() < asked.Span.Bits() {
			return invalid("subnets", "must be within the range, and in one network zone")
		}
	}
	it := &network{record: f.newRecord(asked.naming), span: asked.Span, subnets: asked.Subnets, leases: map[*server]netip.Addr{}}
	f.networks[it.id] = it
	return created(object{"network": it.json()})
}

// deleteNetwork takes it away from its servers, as Hetzner's does.
func (f *Fake) deleteNetwork(it *network, _ *http.Request) reply {
	for each := range it.leases {
		delete(each.private, it)
	}
	delete(f.networks, it.id)
	return noContent()
}

// joining reserves an address, for which there must be a vacancy.
func (f *Fake) joining(it *server, to *network) step {
	address, _ := to.vacancy(it.place)
	to.leases[it] = address
	return step{
		command: "attach_to_network",
		work: func() error {
			if err := f.machines.Join(it.machine(), netip.PrefixFrom(address, to.span.Bits())); err != nil {
				return fmt.Errorf("joining %s: %w", to.name, err)
			}
			return f.filter(it)
		},
		then: func() { it.private[to] = address }, failed: func() { delete(to.leases, it) },
	}
}

func (f *Fake) attachToNetwork(it *server, request *http.Request) reply {
	return decoded(func(asked struct{ Network int64 }) reply {
		to := f.networks[asked.Network]
		if to == nil {
			return notFound()
		}
		if to.leases[it].IsValid() {
			return refuse(http.StatusUnprocessableEntity, "server_already_attached", "server is already attached to the network")
		}
		if _, free := to.vacancy(it.place); !free {
			return noSubnet()
		}
		return f.onServer(it, f.joining(it, to))
	})(request)
}
