package hetzner

import (
	"cmp"
	"context"
	"net"
	"slices"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/provider/cloud"
)

const zonesRemedy = "A private network stays within one network zone. Give the pools of each a provider of their own, and set network: wireguard."

// ensureNetwork makes a network with one subnet, which serves all locations of its network zone.
func (s session) ensureNetwork(ctx context.Context, name string, ours labels, grounds model.Grounds) error {
	places, err := s.namedPlaces(ctx, grounds.Zones)
	if err != nil {
		return err
	}
	var network *hcloud.Network
	if s.ownNetwork != "" {
		network, err = s.usersNetwork(ctx)
	} else {
		network, err = s.obtainNetwork(ctx, name, ours, grounds.Subnet, places)
	}
	for _, place := range places {
		err = cmp.Or(err, reaches(network, place))
	}
	return err
}

// namedPlaces looks up the zones that are not left to the cloud, which must share a network zone.
func (p *project) namedPlaces(ctx context.Context, zones []string) (places []*hcloud.Location, err error) {
	offer, err := p.catalogue(ctx)
	if err != nil {
		return nil, err
	}
	for _, zone := range slices.DeleteFunc(slices.Clone(zones), func(zone string) bool { return zone == "" }) {
		place, err := offer.location(zone)
		if err != nil {
			return nil, err
		}
		if places = append(places, place); place.NetworkZone != places[0].NetworkZone {
			return nil, api.Errorf(api.CodeInvalid, "%s is in the network zone %s, and %s in %s",
				places[0].Name, places[0].NetworkZone, place.Name, place.NetworkZone).WithRemedy(zonesRemedy)
		}
	}
	return places, nil
}

func (p *project) obtainNetwork(ctx context.Context, name string, ours labels, subnet string, places []*hcloud.Location) (*hcloud.Network, error) {
	const smallest = 24
	address, span, err := net.ParseCIDR(subnet)
	if err != nil || address.To4() == nil || !address.IsPrivate() {
		return nil, api.Errorf(api.CodeInvalid, "the subnet %q is no private IPv4 range, such as 10.42.0.0/16", subnet)
	}
	if bits, _ := span.Mask.Size(); bits > smallest {
		return nil, api.Errorf(api.CodeInvalid, "the subnet %s is too small: a network is at least a /%d", subnet, smallest)
	}
	if len(places) == 0 {
		offer, err := p.catalogue(ctx)
		if err != nil {
			return nil, err
		}
		if places, err = offer.places("", ""); err != nil {
			return nil, err
		}
	}
	subnets := []hcloud.NetworkSubnet{{Type: hcloud.NetworkSubnetTypeCloud, IPRange: span, NetworkZone: cmp.Or(places[0].NetworkZone, defaultNetworkZone)}}
	return making[hcloud.Network]{
		name: name, doing: "create the network " + name, byName: p.client.Network.GetByName,
		find: func() (*hcloud.Network, error) { return first(p.networks(ctx, ours)) },
		request: func() (*hcloud.Network, error) {
			return plain(p.client.Network.Create(ctx, hcloud.NetworkCreateOpts{Name: name, IPRange: span, Subnets: subnets, Labels: ours}))
		},
	}.obtain(ctx, p)
}

// network returns the one that a machine joins, or nil.
func (s session) network(ctx context.Context, ref cloud.Ref) (*hcloud.Network, error) {
	if s.ownNetwork != "" {
		return s.usersNetwork(ctx)
	}
	return first(s.networks(ctx, s.ofGrounds(ref.ClusterID, ref.Grounds)))
}

func (s session) usersNetwork(ctx context.Context) (*hcloud.Network, error) {
	network, err := call(ctx, s.project, "read the network "+s.ownNetwork, func() (*hcloud.Network, error) {
		return plain(s.client.Network.Get(ctx, s.ownNetwork))
	})
	switch {
	case err != nil:
		return nil, err
	case network == nil:
		all, err := call(ctx, s.project, "list networks", func() ([]*hcloud.Network, error) { return s.client.Network.All(ctx) })
		if err != nil {
			return nil, err
		}
		return nil, api.Errorf(api.CodeInvalid, "the token's project has no network %q; %s",
			s.ownNetwork, model.Suggest(s.ownNetwork, names(all, func(network *hcloud.Network) string { return network.Name })))
	case networkZoneOf(network) == "":
		return nil, api.Errorf(api.CodeInvalid, "the network %s has no subnet for servers", network.Name).WithRemedy("Add one of the type cloud in Hetzner's console.")
	}
	return network, nil
}

// networkZoneOf is empty for a network with no subnet for servers, and for none.
func networkZoneOf(network *hcloud.Network) hcloud.NetworkZone {
	if network == nil {
		return ""
	}
	for _, subnet := range network.Subnets {
		if subnet.Type != hcloud.NetworkSubnetTypeVSwitch {
			return subnet.NetworkZone
		}
	}
	return ""
}

// reaches says why a server in that place cannot join the network.
func reaches(network *hcloud.Network, place *hcloud.Location) error {
	zone := networkZoneOf(network)
	if zone == "" || place.NetworkZone == "" || zone == place.NetworkZone {
		return nil
	}
	return api.Errorf(api.CodeInvalid, "%s is in the network zone %s, and the network %s in %s", place.Name, place.NetworkZone, network.Name, zone).
		WithRemedy(zonesRemedy)
}

// deleteNetwork spares one that is in use, which Hetzner would take away from running servers.
func (p *project) deleteNetwork(ctx context.Context, network *hcloud.Network) error {
	if len(network.Servers) > 0 {
		return p.blocked(ctx, "the network "+network.Name, network.Servers[0].ID)
	}
	if len(network.LoadBalancers) > 0 {
		return api.Errorf(api.CodeUnavailable, "the network %s is still used by the load balancer %d", network.Name, network.LoadBalancers[0].ID).
			WithRemedy("Drover goes on once that is detached or deleted.")
	}
	return p.remove(ctx, "delete the network "+network.Name, func() (*hcloud.Response, error) { return p.client.Network.Delete(ctx, network) })
}
