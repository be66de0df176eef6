package ec2

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	sdk "github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/provider/cloud"
)

const (
	mostUserData = 16 << 10
	// defaultRootGiB has room for software and images, which the 8 GiB of most AMIs has not.
	defaultRootGiB = 20
	// mostTokens bounds the launches that may fail for one machine.
	mostTokens = 100

	parameterMismatch = "IdempotentParameterMismatch"
)

// Ensure implements cloud.Cloud.
func (c *Cloud) Ensure(ctx context.Context, account cloud.Account, order cloud.Order) (cloud.Instance, error) {
	s, err := c.open(ctx, account)
	if err != nil {
		return cloud.Instance{}, err
	}
	tagged, err := s.instances(ctx, s.ofMachine(order.Ref).filters()...)
	if err != nil {
		return cloud.Instance{}, err
	}
	instance, err := living(tagged)
	if err != nil {
		if instance, err = s.launch(ctx, order, tagged); err != nil {
			return cloud.Instance{}, err
		}
	}
	instance, err = s.steer(ctx, text(instance.InstanceId), course{})
	if ended, ok := errors.AsType[terminated](err); ok {
		err = ended.failedLaunch(s.name)
	}
	if err != nil {
		return cloud.Instance{}, err
	}
	if err := s.setForwarding(ctx, instance, order.Shape.Forwards); err != nil {
		return cloud.Instance{}, err
	}
	volumes, err := s.attachVolumes(ctx, order.Ref, instance, order.Shape.Disks)
	return describe(instance, volumes), err
}

// launch walks one fixed series of client tokens, and passes over one only when it is sure that
// no living instance came of it. So however reads lag, every try ends at the same instance.
func (s session) launch(ctx context.Context, order cloud.Order, ended []types.Instance) (types.Instance, error) {
	request, err := s.launchRequest(ctx, order)
	if err != nil {
		return types.Instance{}, err
	}
	var firstMismatch time.Time
	for number := range mostTokens {
		token := digest(s.installation, order.ClusterID, order.ID) + "-" + strconv.Itoa(number)
		if slices.ContainsFunc(ended, func(each types.Instance) bool { return text(each.ClientToken) == token }) {
			continue
		}
		request.ClientToken = &token
		launched, err := s.RunInstances(ctx, request)
		switch {
		case is(err, parameterMismatch):
			// The manifest was corrected, or the image's name leads to a newer one.
			firstMismatch = cmp.Or(firstMismatch, time.Now())
			if earlier, err := s.launchedBefore(ctx, order.Ref, firstMismatch); err != nil || some(earlier) {
				instance, _ := living(earlier)
				return instance, err
			}
		case is(err, "IdempotentInstanceTerminated"):
		case err != nil:
			return types.Instance{}, err
		case some(launched.Instances) && !dead(launched.Instances[0]):
			return launched.Instances[0], nil
		}
	}
	return types.Instance{}, failure(api.CodeFailed, "%d launches of %s have failed", mostTokens, order.Node).
		WithRemedy("The AWS console gives each instance's reason. Then replace the node.")
}

func (s session) launchedBefore(ctx context.Context, ref cloud.Ref, moment time.Time) ([]types.Instance, error) {
	if err := s.catchUp(ctx, moment); err != nil {
		return nil, err
	}
	tagged, err := s.instances(ctx, s.ofMachine(ref).filters()...)
	return slices.DeleteFunc(tagged, dead), err
}

func (s session) launchRequest(ctx context.Context, order cloud.Order) (*sdk.RunInstancesInput, error) {
	if len(order.UserData) > mostUserData {
		return nil, failure(api.CodeInvalid, "the user data of %s is %d bytes, and at most %d are taken", order.Node, len(order.UserData), mostUserData)
	}
	chosen, err := s.choose(ctx, order.Zone, order.Shape)
	if err != nil {
		return nil, err
	}
	card, err := s.networkCard(ctx, order.Ref, chosen.zones)
	if err != nil {
		return nil, err
	}
	tagged := s.ofMachine(order.Ref).with(tagName, strings.TrimPrefix(order.Shape.Cluster+"-"+order.Node, "-"))
	return &sdk.RunInstancesInput{
		MinCount: aws.Int32(1), MaxCount: aws.Int32(1), InstanceType: types.InstanceType(chosen.name), ImageId: chosen.image.ImageId,
		UserData:          aws.String(base64.StdEncoding.EncodeToString([]byte(order.UserData))),
		NetworkInterfaces: []types.InstanceNetworkInterfaceSpecification{card},
		TagSpecifications: tagged.on(types.ResourceTypeInstance, types.ResourceTypeVolume),
		BlockDeviceMappings: []types.BlockDeviceMapping{{DeviceName: chosen.image.RootDeviceName, Ebs: &types.EbsBlockDevice{
			VolumeSize: aws.Int32(int32(cmp.Or(order.Shape.DiskGiB, max(defaultRootGiB, rootGiB(chosen.image))))),
			VolumeType: defaultDiskType, Encrypted: aws.Bool(true), DeleteOnTermination: aws.Bool(true),
		}}},
		// The user data holds a key, and a pod is one hop further than its machine.
		MetadataOptions: &types.InstanceMetadataOptionsRequest{
			HttpEndpoint: types.InstanceMetadataEndpointStateEnabled, HttpTokens: types.HttpTokensStateRequired, HttpPutResponseHopLimit: aws.Int32(1),
		},
	}, nil
}

func (s session) networkCard(ctx context.Context, ref cloud.Ref, zones []string) (card types.InstanceNetworkInterfaceSpecification, _ error) {
	filters := s.ofGrounds(ref.ClusterID, ref.Grounds).filters()
	if s.network != "" {
		filters = append(filters, where("vpc-id", s.network))
	}
	groups, err := surely(ctx, s.Options, func() ([]types.SecurityGroup, error) { return s.groups(ctx, filters...) }, some)
	if err != nil {
		return card, err
	}
	if len(groups) != 1 {
		return card, failure(api.CodeUnavailable, "%s shows %d security groups for the cluster, and should show one", s.name, len(groups))
	}
	subnet, err := s.subnetFor(ctx, text(groups[0].VpcId), zones)
	return types.InstanceNetworkInterfaceSpecification{
		DeviceIndex: aws.Int32(0), SubnetId: subnet.SubnetId, Groups: []string{text(groups[0].GroupId)}, DeleteOnTermination: aws.Bool(true),
		AssociatePublicIpAddress: aws.Bool(s.network == "" || aws.ToBool(subnet.MapPublicIpOnLaunch)),
	}, err
}

// setForwarding turns off the check that drops packets for addresses that are not the machine's own.
func (s session) setForwarding(ctx context.Context, instance types.Instance, forwards bool) error {
	if checked := instance.SourceDestCheck == nil || *instance.SourceDestCheck; !forwards || !checked {
		return nil
	}
	_, err := s.ModifyInstanceAttribute(ctx, &sdk.ModifyInstanceAttributeInput{
		InstanceId: instance.InstanceId, SourceDestCheck: &types.AttributeBooleanValue{Value: aws.Bool(false)},
	})
	return err
}
