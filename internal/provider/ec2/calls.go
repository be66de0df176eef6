package ec2

import (
	"context"
	"errors"
	"net/http"
	"reflect"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	sdk "github.com/aws/aws-sdk-go-v2/service/ec2"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/drover/drover/internal/provider/cloud"
)

// A call is one action of the API. Its errors are ready for the user, and codeOf still reads them.
type call[In, Out any] func(context.Context, *In) (*Out, error)

// calls are all the actions used. They hide the SDK's client in closures: if its type could be
// reached from an interface, the linker would keep all of its hundreds of methods.
type calls struct {
	AttachInternetGateway         call[sdk.AttachInternetGatewayInput, sdk.AttachInternetGatewayOutput]
	AttachVolume                  call[sdk.AttachVolumeInput, sdk.AttachVolumeOutput]
	AuthorizeSecurityGroupIngress call[sdk.AuthorizeSecurityGroupIngressInput, sdk.AuthorizeSecurityGroupIngressOutput]
	CreateInternetGateway         call[sdk.CreateInternetGatewayInput, sdk.CreateInternetGatewayOutput]
	CreateRoute                   call[sdk.CreateRouteInput, sdk.CreateRouteOutput]
	CreateSecurityGroup           call[sdk.CreateSecurityGroupInput, sdk.CreateSecurityGroupOutput]
	CreateSubnet                  call[sdk.CreateSubnetInput, sdk.CreateSubnetOutput]
	CreateVolume                  call[sdk.CreateVolumeInput, sdk.CreateVolumeOutput]
	CreateVpc                     call[sdk.CreateVpcInput, sdk.CreateVpcOutput]
	DeleteInternetGateway         call[sdk.DeleteInternetGatewayInput, sdk.DeleteInternetGatewayOutput]
	DeleteSecurityGroup           call[sdk.DeleteSecurityGroupInput, sdk.DeleteSecurityGroupOutput]
	DeleteSubnet                  call[sdk.DeleteSubnetInput, sdk.DeleteSubnetOutput]
	DeleteVolume                  call[sdk.DeleteVolumeInput, sdk.DeleteVolumeOutput]
	DeleteVpc                     call[sdk.DeleteVpcInput, sdk.DeleteVpcOutput]
	DescribeAvailabilityZones     call[sdk.DescribeAvailabilityZonesInput, sdk.DescribeAvailabilityZonesOutput]
	DescribeImages                call[sdk.DescribeImagesInput, sdk.DescribeImagesOutput]
	DescribeInstanceTypeOfferings call[sdk.DescribeInstanceTypeOfferingsInput, sdk.DescribeInstanceTypeOfferingsOutput]
	DescribeInstanceTypes         call[sdk.DescribeInstanceTypesInput, sdk.DescribeInstanceTypesOutput]
	DescribeInstances             call[sdk.DescribeInstancesInput, sdk.DescribeInstancesOutput]
	DescribeInternetGateways      call[sdk.DescribeInternetGatewaysInput, sdk.DescribeInternetGatewaysOutput]
	DescribeNetworkInterfaces     call[sdk.DescribeNetworkInterfacesInput, sdk.DescribeNetworkInterfacesOutput]
	DescribeRouteTables           call[sdk.DescribeRouteTablesInput, sdk.DescribeRouteTablesOutput]
	DescribeSecurityGroups        call[sdk.DescribeSecurityGroupsInput, sdk.DescribeSecurityGroupsOutput]
	DescribeSubnets               call[sdk.DescribeSubnetsInput, sdk.DescribeSubnetsOutput]
	DescribeVolumes               call[sdk.DescribeVolumesInput, sdk.DescribeVolumesOutput]
	DescribeVolumesModifications  call[sdk.DescribeVolumesModificationsInput, sdk.DescribeVolumesModificationsOutput]
	DescribeVpcs                  call[sdk.DescribeVpcsInput, sdk.DescribeVpcsOutput]
	DetachInternetGateway         call[sdk.DetachInternetGatewayInput, sdk.DetachInternetGatewayOutput]
	ModifyInstanceAttribute       call[sdk.ModifyInstanceAttributeInput, sdk.ModifyInstanceAttributeOutput]
	ModifyVolume                  call[sdk.ModifyVolumeInput, sdk.ModifyVolumeOutput]
	RevokeSecurityGroupIngress    call[sdk.RevokeSecurityGroupIngressInput, sdk.RevokeSecurityGroupIngressOutput]
	RunInstances                  call[sdk.RunInstancesInput, sdk.RunInstancesOutput]
	StartInstances                call[sdk.StartInstancesInput, sdk.StartInstancesOutput]
	StopInstances                 call[sdk.StopInstancesInput, sdk.StopInstancesOutput]
	TerminateInstances            call[sdk.TerminateInstancesInput, sdk.TerminateInstancesOutput]
}

func dial(config aws.Config, pace Options) *calls {
	// The SDK would repeat a creation whose reply was lost.
	config.Retryer, config.RetryMaxAttempts = func() aws.Retryer { return aws.NopRetryer{} }, 0
	client := sdk.NewFromConfig(config)
	once := line{pace: pace, region: config.Region, credentials: config.Credentials}
	often := once
	often.repeatable = true
	return &calls{
		AttachInternetGateway:         over(often, client.AttachInternetGateway),
		AttachVolume:                  over(often, client.AttachVolume),
		AuthorizeSecurityGroupIngress: over(often, client.AuthorizeSecurityGroupIngress),
		CreateInternetGateway:         over(once, client.CreateInternetGateway),
		CreateRoute:                   over(often, client.CreateRoute),
		CreateSecurityGroup:           over(often, client.CreateSecurityGroup),
		CreateSubnet:                  over(often, client.CreateSubnet),
		CreateVolume:                  over(once, client.CreateVolume),
		CreateVpc:                     over(once, client.CreateVpc),
		DeleteInternetGateway:         over(often, client.DeleteInternetGateway),
		DeleteSecurityGroup:           over(often, client.DeleteSecurityGroup),
		DeleteSubnet:                  over(often, client.DeleteSubnet),
		DeleteVolume:                  over(often, client.DeleteVolume),
		DeleteVpc:                     over(often, client.DeleteVpc),
		DescribeAvailabilityZones:     over(often, client.DescribeAvailabilityZones),
		DescribeImages:                over(often, client.DescribeImages),
		DescribeInstanceTypeOfferings: over(often, client.DescribeInstanceTypeOfferings),
		DescribeInstanceTypes:         over(often, client.DescribeInstanceTypes),
		DescribeInstances:             over(often, client.DescribeInstances),
		DescribeInternetGateways:      over(often, client.DescribeInternetGateways),
		DescribeNetworkInterfaces:     over(often, client.DescribeNetworkInterfaces),
		DescribeRouteTables:           over(often, client.DescribeRouteTables),
		DescribeSecurityGroups:        over(often, client.DescribeSecurityGroups),
		DescribeSubnets:               over(often, client.DescribeSubnets),
		DescribeVolumes:               over(often, client.DescribeVolumes),
		DescribeVolumesModifications:  over(often, client.DescribeVolumesModifications),
		DescribeVpcs:                  over(often, client.DescribeVpcs),
		DetachInternetGateway:         over(often, client.DetachInternetGateway),
		ModifyInstanceAttribute:       over(often, client.ModifyInstanceAttribute),
		ModifyVolume:                  over(often, client.ModifyVolume),
		RevokeSecurityGroupIngress:    over(often, client.RevokeSecurityGroupIngress),
		RunInstances:                  over(once, client.RunInstances),
		StartInstances:                over(often, client.StartInstances),
		StopInstances:                 over(often, client.StopInstances),
		TerminateInstances:            over(often, client.TerminateInstances),
	}
}

// A line is the way that calls take.
type line struct {
	pace        Options
	region      string
	credentials aws.CredentialsProvider
	// repeatable is set if doing it twice is as doing it once.
	repeatable bool
}

func over[In, Out any](l line, send func(context.Context, *In, ...func(*sdk.Options)) (*Out, error)) call[In, Out] {
	return func(ctx context.Context, input *In) (*Out, error) {
		for tries := 1; ; tries++ {
			output, err := send(ctx, input)
			if err == nil {
				return output, nil
			}
			if !l.worthRetrying(err, tries) {
				return nil, l.explain(ctx, strings.TrimSuffix(reflect.TypeFor[In]().Name(), "Input"), err)
			}
			const mostDoublings = 5
			if err := cloud.Sleep(ctx, scatter(l.pace.Poll<<min(tries, mostDoublings))); err != nil {
				return nil, err
			}
		}
	}
}

func (l line) worthRetrying(err error, tries int) bool {
	const whileThrottled, whileBroken = 15, 3
	if throttled(err) {
		return tries < whileThrottled
	}
	return l.repeatable && broken(err) && !lacksCapacity(codeOf(err)) && tries < whileBroken
}

// throttled means that the request had no effect.
func throttled(err error) bool {
	return is(err, "RequestLimitExceeded", "Throttling", "ThrottlingException", "RequestThrottled", "EC2ThrottledException") ||
		statusOf(err) == http.StatusTooManyRequests
}

// broken means that it is unknown whether the request had an effect.
func broken(err error) bool {
	return codeOf(err) == "" || statusOf(err) >= http.StatusInternalServerError
}

func statusOf(err error) int {
	if reply, ok := errors.AsType[*smithyhttp.ResponseError](err); ok {
		return reply.HTTPStatusCode()
	}
	return 0
}
