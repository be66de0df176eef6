package ec2

import (
	"cmp"
	"context"
	"encoding/binary"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	sdk "github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/drover/drover/api"
)

const (
	everywhere = "0.0.0.0/0"
	// zoneBits divide a VPC among eight zones. AWS takes ranges from /16 to /28.
	zoneBits, widest, narrowest = 3, 16, 28 - zoneBits
	// tagPreferred marks the subnets of a user's own VPC that machines should go in.
	tagPreferred = "drover-machines"
)

// subnetRanges returns a range for each zone. It follows from the zone's letter, so AWS refuses
// a second try at a subnet as a conflict.
func (s site) subnetRanges(ctx context.Context) (map[string]string, error) {
	whole, err := netip.ParsePrefix(s.Subnet)
	if err != nil || !whole.Addr().Is4() || whole.Bits() < widest || whole.Bits() > narrowest {
		return nil, failure(api.CodeInvalid, "a VPC cannot have the range %q", s.Subnet).
			WithRemedy("Set the provider's subnet to an IPv4 range from /%d to /%d, such as 10.42.0.0/16.", widest, narrowest)
	}
	bits, ranges := whole.Bits()+zoneBits, map[string]string{}
	named := s.Zones
	if len(named) == 0 {
		named = []string{""}
	}
	for _, each := range named {
		zones, err := s.zonesMeant(ctx, each)
		if err != nil {
			return nil, err
		}
		for _, zone := range zones {
			first, index := whole.Masked().Addr().As4(), uint32(zone[len(zone)-1]-'a')%(1<<zoneBits)
			binary.BigEndian.PutUint32(first[:], binary.BigEndian.Uint32(first[:])+index<<(32-bits))
			ranges[zone] = netip.PrefixFrom(netip.AddrFrom4(first), bits).String()
		}
	}
	return ranges, nil
}

func (s site) ensureVPC(ctx context.Context, found survey) (string, error) {
	if some(found.vpcs) {
		return s.furthest(ctx, found)
	}
	made, err := s.CreateVpc(ctx, &sdk.CreateVpcInput{CidrBlock: &s.Subnet, TagSpecifications: s.tagging(types.ResourceTypeVpc)})
	if err != nil {
		return "", err
	}
	id := text(made.Vpc.VpcId)
	return id, s.await(ctx, "the VPC "+id, func() (bool, error) {
		shown, err := s.vpcs(ctx, where("vpc-id", id))
		return some(shown) && shown[0].State == types.VpcStateAvailable, err
	})
}

func attachedTo(gateway types.InternetGateway) string {
	if !some(gateway.Attachments) {
		return ""
	}
	return text(gateway.Attachments[0].VpcId)
}

func (s site) ensureGateway(ctx context.Context, found survey, vpc string) (id string, _ error) {
	for _, gateway := range found.gateways {
		switch attachedTo(gateway) {
		case vpc:
			return text(gateway.InternetGatewayId), nil
		case "":
			id = text(gateway.InternetGatewayId)
		}
	}
	if id == "" {
		made, err := s.CreateInternetGateway(ctx, &sdk.CreateInternetGatewayInput{TagSpecifications: s.tagging(types.ResourceTypeInternetGateway)})
		if err != nil {
			return "", err
		}
		id = text(made.InternetGateway.InternetGatewayId)
	}
	err := s.await(ctx, "the gateway "+id, func() (bool, error) {
		_, err := s.AttachInternetGateway(ctx, &sdk.AttachInternetGatewayInput{InternetGatewayId: &id, VpcId: &vpc})
		return !notFound(err), unlessGone(unless(err, "Resource.AlreadyAssociated"))
	})
	return id, err
}

// ensureRoute uses the main route table, which comes and goes with the VPC.
func (s site) ensureRoute(ctx context.Context, vpc, gateway string) error {
	sent := false
	return s.await(ctx, "the route out of "+vpc, func() (bool, error) {
		tables, err := s.routeTables(ctx, where("vpc-id", vpc), where("association.main", "true"))
		if !some(tables) {
			return false, err
		}
		routed := slices.ContainsFunc(tables[0].Routes, func(route types.Route) bool { return text(route.DestinationCidrBlock) == everywhere })
		if routed || sent {
			return routed, nil
		}
		_, err = s.CreateRoute(ctx, &sdk.CreateRouteInput{RouteTableId: tables[0].RouteTableId, DestinationCidrBlock: aws.String(everywhere), GatewayId: &gateway})
		sent = !notFound(err)
		return false, unlessGone(unless(err, "RouteAlreadyExists"))
	})
}

func (s site) ensureSubnets(ctx context.Context, vpc string, ranges map[string]string) error {
	sent := map[string]bool{}
	return s.await(ctx, "the subnets of "+vpc, func() (bool, error) {
		shown, err := s.subnets(ctx, where("vpc-id", vpc))
		if err != nil {
			return false, err
		}
		whole := true
		for _, zone := range slices.Sorted(maps.Keys(ranges)) {
			at := slices.IndexFunc(shown, func(subnet types.Subnet) bool { return text(subnet.AvailabilityZone) == zone })
			whole = whole && at >= 0 && shown[at].State == types.SubnetStateAvailable
			if at >= 0 || sent[zone] {
				continue
			}
			_, err := s.CreateSubnet(ctx, &sdk.CreateSubnetInput{
				VpcId: &vpc, AvailabilityZone: &zone, CidrBlock: aws.String(ranges[zone]), TagSpecifications: s.tagging(types.ResourceTypeSubnet),
			})
			if err := unless(err, "InvalidSubnet.Conflict"); err != nil {
				return false, err
			}
			sent[zone] = true
		}
		return whole, nil
	})
}

func (s session) checkNetwork(ctx context.Context) error {
	found, err := s.vpcs(ctx, where("vpc-id", s.network))
	if err != nil || some(found) {
		return err
	}
	return failure(api.CodeInvalid, "the region %s has no VPC %q", s.name, s.network).
		WithRemedy("Set the provider's network to a VPC's ID, or leave it out and the cluster gets a VPC of its own.")
}

// subnetFor picks the same subnet each time, since a client token holds only within one zone.
func (s session) subnetFor(ctx context.Context, vpc string, zones []string) (types.Subnet, error) {
	found, err := surely(ctx, s.Options, func() ([]types.Subnet, error) {
		return s.subnets(ctx, where("vpc-id", vpc), where("availability-zone", zones...))
	}, func(found []types.Subnet) bool { return some(found) || s.network != "" })
	if err != nil {
		return types.Subnet{}, err
	}
	found = slices.DeleteFunc(found, func(subnet types.Subnet) bool { return aws.ToBool(subnet.Ipv6Native) })
	if !some(found) {
		return types.Subnet{}, failure(api.CodeInvalid, "the VPC %s has no IPv4 subnet in %s", vpc, strings.Join(zones, " or ")).
			WithRemedy("Add one, or give the pool other zones.")
	}
	rank := func(subnet types.Subnet) int {
		if _, preferred := tagsOf(subnet.Tags)[tagPreferred]; preferred {
			return 0
		}
		if aws.ToBool(subnet.MapPublicIpOnLaunch) {
			return 1
		}
		return 2
	}
	return slices.MinFunc(found, func(a, b types.Subnet) int {
		return cmp.Or(rank(a)-rank(b), cmp.Compare(text(a.AvailabilityZone), text(b.AvailabilityZone)), cmp.Compare(text(a.SubnetId), text(b.SubnetId)))
	}), nil
}
