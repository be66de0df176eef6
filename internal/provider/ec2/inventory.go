package ec2

import (
	"context"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/provider/cloud"
)

// Inventory implements cloud.Cloud. A boot disk counts as part of its machine, and subnets and
// an attached gateway as parts of their VPC.
func (c *Cloud) Inventory(ctx context.Context, account cloud.Account) ([]api.CloudItem, error) {
	s, err := c.open(ctx, account)
	if err != nil {
		return nil, err
	}
	instances, err := s.instances(ctx, s.ours().filters()...)
	if err != nil {
		return nil, err
	}
	volumes, err := s.volumes(ctx, s.ours().filters()...)
	if err != nil {
		return nil, err
	}
	found, err := s.survey(ctx, s.ours())
	if err != nil {
		return nil, err
	}
	var items []api.CloudItem
	add := func(kind string, id *string, zone string, list []types.Tag) {
		tagged := tagsOf(list)
		items = append(items, api.CloudItem{
			Kind: kind, ID: text(id), Name: tagged[tagName], Zone: zone,
			ClusterID: tagged[cloud.TagCluster], MachineID: tagged[cloud.TagMachine], Grounds: tagged[cloud.TagGrounds],
		})
	}
	for _, each := range slices.DeleteFunc(instances, dead) {
		add(api.ItemMachine, each.InstanceId, zoneOf(each), each.Tags)
	}
	for _, each := range volumes {
		if boots := tagsOf(each.Tags)[cloud.TagVolume] == "" && attachmentOf(each).InstanceId != nil; !boots && !going(each.State) {
			add(api.ItemVolume, each.VolumeId, text(each.AvailabilityZone), each.Tags)
		}
	}
	for _, each := range found.groups {
		add(api.ItemFirewall, each.GroupId, "", each.Tags)
	}
	for _, each := range found.vpcs {
		add(api.ItemNetwork, each.VpcId, "", each.Tags)
	}
	for _, each := range found.gateways {
		if attachedTo(each) == "" {
			add(api.ItemNetwork, each.InternetGatewayId, "", each.Tags)
		}
	}
	return items, nil
}

// Sweep implements cloud.Cloud. It finds the item again by its tags, and so removes nothing of anyone else's.
func (c *Cloud) Sweep(ctx context.Context, account cloud.Account, item api.CloudItem) error {
	s, err := c.open(ctx, account)
	if err != nil {
		return err
	}
	switch item.Kind {
	case api.ItemMachine:
		return s.terminate(ctx, append(s.ours().filters(), where("instance-id", item.ID)))
	case api.ItemVolume:
		return s.deleteVolumes(ctx, append(s.ours().filters(), where("volume-id", item.ID)))
	case api.ItemFirewall, api.ItemNetwork:
		return s.demolish(ctx, time.Time{}, func() (survey, error) {
			found, err := s.survey(ctx, s.ours())
			found.groups = slices.DeleteFunc(found.groups, func(each types.SecurityGroup) bool { return text(each.GroupId) != item.ID })
			found.vpcs = slices.DeleteFunc(found.vpcs, func(each types.Vpc) bool { return text(each.VpcId) != item.ID })
			found.gateways = slices.DeleteFunc(found.gateways, func(each types.InternetGateway) bool {
				return text(each.InternetGatewayId) != item.ID && (item.ID == "" || attachedTo(each) != item.ID)
			})
			return found, err
		})
	}
	return failure(api.CodeInvalid, "Drover makes no %s there", item.Kind)
}
