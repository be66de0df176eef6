package ec2_test

import (
	"fmt"
	"slices"
	"testing"

	sdk "github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/drover/drover/api"
	"github.com/drover/drover/e2e/cloud/motoproxy"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/testenv/moto"
)

func (r *rig) group() types.SecurityGroup {
	listed, err := r.user().DescribeSecurityGroups(r.t.Context(), &sdk.DescribeSecurityGroupsInput{})
	r.must(err)
	return listed.SecurityGroups[0]
}

func TestTheFirewallHasExactlyTheRules(t *testing.T) {
	r := start(t, motoproxy.Options{})
	id := r.raise().ID
	_, err := r.user().AuthorizeSecurityGroupIngress(t.Context(), &sdk.AuthorizeSecurityGroupIngressInput{GroupId: r.group().GroupId, IpPermissions: []types.IpPermission{
		{IpProtocol: new("tcp"), FromPort: new(int32(1)), ToPort: new(int32(9999)), IpRanges: []types.IpRange{{CidrIp: new("0.0.0.0/0")}}},
	}})
	r.must(err)
	r.grounds.Rules[1].Sources = []string{"192.0.2.7/24", "2001:db8::/32"}
	r.grounds.Rules = append(r.grounds.Rules, model.Rule{Purpose: "the mesh's port", Protocol: "udp", Port: 51820, Sources: []string{"198.51.100.1/32"}})
	r.prepare()
	var got []string
	for _, opening := range r.memory.Machines()[id].Openings {
		got = append(got, fmt.Sprint(opening))
	}
	slices.Sort(got)
	if want := []string{"{ 0 0 [10.42.0.0/16]}", "{tcp 22 22 [192.0.2.0/24]}", "{udp 51820 51820 [198.51.100.1/32]}"}; !slices.Equal(got, want) {
		t.Errorf("it lets in %v, want %v", got, want)
	}
	before := r.proxy.Requests()
	r.prepare()
	for _, action := range []string{"AuthorizeSecurityGroupIngress", "RevokeSecurityGroupIngress", "CreateRoute", "CreateSubnet"} {
		if r.proxy.Requests()[action] != before[action] {
			t.Errorf("unchanged grounds took a %s", action)
		}
	}
}

func TestARangeThatNoVPCCanHave(t *testing.T) {
	r := start(t, motoproxy.Options{})
	for _, r.grounds.Subnet = range []string{"10.0.0.0/8", "10.0.0.0/26", "fd00::/20"} {
		r.wantError(r.EnsureGrounds(t.Context(), r.account, r.grounds, ""), api.CodeInvalid, r.grounds.Subnet, "/16 to /25")
	}
	r.wantCount(0, 0, 0, 0)
}

func TestDeletionNamesItsBlockerAndThenFinishes(t *testing.T) {
	r := start(t, motoproxy.Options{})
	shown, user, ctx := r.instance(r.raise().ID), r.user(), t.Context()
	r.wantError(r.DeleteGrounds(ctx, r.account, r.grounds), api.CodeUnavailable, "of the instance "+*shown.InstanceId)

	card, err := user.CreateNetworkInterface(ctx, &sdk.CreateNetworkInterfaceInput{SubnetId: shown.SubnetId, Groups: []string{*r.group().GroupId}, Description: new("ELB net/shop")})
	r.must(err)
	other, err := user.CreateSecurityGroup(ctx, &sdk.CreateSecurityGroupInput{VpcId: shown.VpcId, GroupName: new("theirs"), Description: new("theirs")})
	r.must(err)
	r.must(r.Delete(ctx, r.account, r.order.Ref))
	r.wantError(r.DeleteGrounds(ctx, r.account, r.grounds), api.CodeUnavailable, *card.NetworkInterface.NetworkInterfaceId, "ELB net/shop")

	_, err = user.DeleteNetworkInterface(ctx, &sdk.DeleteNetworkInterfaceInput{NetworkInterfaceId: card.NetworkInterface.NetworkInterfaceId})
	r.must(err)
	r.wantError(r.DeleteGrounds(ctx, r.account, r.grounds), api.CodeUnavailable, *shown.VpcId, "the security group "+*other.GroupId)

	_, err = user.DeleteSecurityGroup(ctx, &sdk.DeleteSecurityGroupInput{GroupId: other.GroupId})
	r.must(err)
	r.destroy()
	r.wantCount(0, 0, 0, 0)
}

func TestTwinsAreRemovedAndTheVPCInUseIsKept(t *testing.T) {
	r := start(t, motoproxy.Options{})
	first, tags := r.raise(), r.group().Tags
	for range 3 {
		_, err := r.user().CreateVpc(t.Context(), &sdk.CreateVpcInput{CidrBlock: &r.grounds.Subnet, TagSpecifications: []types.TagSpecification{{ResourceType: types.ResourceTypeVpc, Tags: tags}}})
		r.must(err)
	}
	_, err := r.user().CreateInternetGateway(t.Context(), &sdk.CreateInternetGatewayInput{TagSpecifications: []types.TagSpecification{{ResourceType: types.ResourceTypeInternetGateway, Tags: tags}}})
	r.must(err)
	if again := r.raise(); again.ID != first.ID {
		t.Errorf("it was %+v, and is %+v", first, again)
	}
	r.wantCount(1, 1, 1, 1)
}

func TestAUsersOwnVPCIsUsedAndLeft(t *testing.T) {
	r := start(t, motoproxy.Options{})
	r.account.Config.Network = "vpc-0123"
	r.wantError(r.check(), api.CodeInvalid, `no VPC "vpc-0123"`)

	vpc, err := r.user().CreateVpc(t.Context(), &sdk.CreateVpcInput{CidrBlock: new("10.9.0.0/16")})
	r.must(err)
	r.account.Config.Network = *vpc.Vpc.VpcId
	r.wantError(r.check(), api.CodeInvalid, "no IPv4 subnet in us-east-1a")

	for number, key := range []string{"other", "drover-machines", "other"} {
		_, err := r.user().CreateSubnet(t.Context(), &sdk.CreateSubnetInput{
			VpcId: vpc.Vpc.VpcId, AvailabilityZone: &r.order.Zone, CidrBlock: new(fmt.Sprintf("10.9.%d.0/24", number)),
			TagSpecifications: []types.TagSpecification{{ResourceType: types.ResourceTypeSubnet, Tags: []types.Tag{{Key: &key, Value: new("yes")}}}},
		})
		r.must(err)
	}
	if made := r.raise(); made.Private[:len("10.9.1.")] != "10.9.1." || made.Public != "" {
		t.Errorf("it is %+v, and should be in the tagged subnet, which is private", made)
	}
	r.must(r.Sweep(t.Context(), r.account, api.CloudItem{Kind: api.ItemNetwork, ID: *vpc.Vpc.VpcId}))
	r.destroy()
	r.wantCount(0, 0, 0, 1)
	if deleted := r.proxy.Requests()["DeleteSubnet"]; deleted != 0 {
		t.Errorf("%d of the user's subnets were deleted", deleted)
	}
}

func TestAWholeLifeOnMotoWithoutTheProxy(t *testing.T) {
	r := cluster(t, api.Provider{Endpoint: moto.URL(t)}, 0)
	r.account.Installation = fmt.Sprintf("%p", r)
	r.order.Shape.Forwards = true
	r.must(r.check())
	first := r.raise()
	r.grounds.Rules[1].Sources = []string{"192.0.2.0/24"}
	r.order.Shape.Type, r.order.Shape.Disks["data"] = "t3.large", model.Disk{GiB: 20}
	r.raise()
	if now := r.reshape(); now.ID != first.ID || now.Type != "t3.large" || now.Disks["data"].GiB != 20 || !now.Running || now.Public == "" {
		t.Errorf("it was %+v, and is %+v", first, now)
	}
	for _, want := range []int{4, 0} {
		if items, err := r.Inventory(t.Context(), r.account); len(items) != want || err != nil {
			t.Errorf("the inventory is %+v (%v), want %d items", items, err, want)
		}
		r.destroy()
	}
}
