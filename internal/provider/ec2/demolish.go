package ec2

import (
	"context"
	"strings"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/provider/cloud"
)

const dependencyViolation = "DependencyViolation"

// demolish removes what it reads, until it reads nothing though all from before the moment must show.
func (s session) demolish(ctx context.Context, moment time.Time, read func() (survey, error)) error {
	began := time.Now()
	return s.await(ctx, "the network to go", func() (bool, error) {
		sure, late := time.Since(moment) >= s.Lag, time.Since(began) >= s.Lag
		found, err := read()
		switch {
		case err != nil:
			return false, err
		case found.empty():
			return sure, s.catchUp(ctx, moment)
		}
		// At first a blocker may be a part that does not show yet, or a machine that is nearly gone.
		if err = s.remove(ctx, found); !late {
			err = unless(err, dependencyViolation)
		}
		return false, err
	})
}

// remove takes the gateway last but for the VPC, so that what a user has put in a subnet keeps its way out.
func (s session) remove(ctx context.Context, found survey) error {
	for _, group := range found.groups {
		_, err := s.DeleteSecurityGroup(ctx, &sdk.DeleteSecurityGroupInput{GroupId: group.GroupId})
		if err := s.blame(ctx, err, "security group", where("group-id", text(group.GroupId))); err != nil {
			return err
		}
	}
	for _, vpc := range found.vpcs {
		if err := s.removeSubnets(ctx, text(vpc.VpcId)); err != nil {
			return err
		}
	}
	for _, gateway := range found.gateways {
		if err := s.removeGateway(ctx, gateway); err != nil {
			return err
		}
	}
	for _, vpc := range found.vpcs {
		_, err := s.DeleteVpc(ctx, &sdk.DeleteVpcInput{VpcId: vpc.VpcId})
		if err := s.blame(ctx, err, "VPC", where("vpc-id", text(vpc.VpcId))); err != nil {
			return err
		}
	}
	return nil
}

func (s session) removeSubnets(ctx context.Context, vpc string) error {
	subnets, err := s.subnets(ctx, append(s.ours().filters(), where("vpc-id", vpc))...)
	for _, subnet := range subnets {
		_, err := s.DeleteSubnet(ctx, &sdk.DeleteSubnetInput{SubnetId: subnet.SubnetId})
		if err := s.blame(ctx, err, "subnet", where("subnet-id", text(subnet.SubnetId))); err != nil {
			return err
		}
	}
	return err
}

func (s session) removeGateway(ctx context.Context, gateway types.InternetGateway) error {
	if vpc := attachedTo(gateway); vpc != "" {
		_, err := s.DetachInternetGateway(ctx, &sdk.DetachInternetGatewayInput{InternetGatewayId: gateway.InternetGatewayId, VpcId: &vpc})
		if err := s.blame(ctx, unless(err, "Gateway.NotAttached"), "gateway of", where("vpc-id", vpc)); err != nil {
			return err
		}
	}
	_, err := s.DeleteInternetGateway(ctx, &sdk.DeleteInternetGatewayInput{InternetGatewayId: gateway.InternetGatewayId})
	return unlessGone(err)
}

// blame passes on the error of a removal, naming what is in the way, which AWS does not.
func (s session) blame(ctx context.Context, err error, kind string, thing types.Filter) error {
	if !is(err, dependencyViolation) {
		return unlessGone(err)
	}
	const mostShown = 5
	blockers := s.blockers(ctx, thing)
	if !some(blockers) {
		return err
	}
	if len(blockers) > mostShown {
		blockers = append(blockers[:mostShown], "more")
	}
	return refusal{code: dependencyViolation, told: failure(api.CodeUnavailable, "the %s %s is still used by %s", kind, thing.Values[0], strings.Join(blockers, ", ")).
		WithRemedy("Remove what uses it, and the deletion goes on.")}
}

// blockers leaves out what it cannot list: AWS's own error is then the better one.
func (s session) blockers(ctx context.Context, thing types.Filter) (names []string) {
	interfaces, _ := s.interfaces(ctx, thing)
	for _, each := range interfaces {
		name := "the network interface " + text(each.NetworkInterfaceId)
		if each.Attachment != nil && text(each.Attachment.InstanceId) != "" {
			name += " of the instance " + text(each.Attachment.InstanceId)
		} else if text(each.Description) != "" {
			name += " (" + text(each.Description) + ")"
		}
		names = append(names, name)
	}
	switch text(thing.Name) {
	case "group-id":
		groups, _ := s.groups(ctx, where("ip-permission.group-id", thing.Values...))
		for _, each := range groups {
			if text(each.GroupId) != thing.Values[0] {
				names = append(names, "a rule of the security group "+text(each.GroupId))
			}
		}
	case "vpc-id":
		names = append(names, s.strangersIn(ctx, thing)...)
	}
	return names
}

func (s session) strangersIn(ctx context.Context, vpc types.Filter) (names []string) {
	subnets, _ := s.subnets(ctx, vpc)
	for _, each := range subnets {
		if tagsOf(each.Tags)[cloud.TagInstallation] != s.installation {
			names = append(names, "the subnet "+text(each.SubnetId))
		}
	}
	groups, _ := s.groups(ctx, vpc)
	for _, each := range groups {
		if text(each.GroupName) != "default" {
			names = append(names, "the security group "+text(each.GroupId))
		}
	}
	tables, _ := s.routeTables(ctx, vpc)
	for _, each := range tables {
		if !isMain(each) {
			names = append(names, "the route table "+text(each.RouteTableId))
		}
	}
	return names
}

func isMain(table types.RouteTable) bool {
	for _, association := range table.Associations {
		if association.Main != nil && *association.Main {
			return true
		}
	}
	return false
}
