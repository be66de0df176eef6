package ec2

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/aws"
	sdk "github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
)

// Every list takes pages of smallPage, and all but that of route tables takes largePage.
const smallPage, largePage = 100, 500

// pages reads a whole list. token is the input's. A page may be empty and yet not the last.
func pages[In, Out, Item any](ctx context.Context, describe call[In, Out], input *In, token **string, open func(*Out) ([]Item, *string)) ([]Item, error) {
	var all []Item
	for {
		page, err := describe(ctx, input)
		if err != nil {
			return nil, err
		}
		items, next := open(page)
		all = append(all, items...)
		if aws.ToString(next) == "" {
			return all, nil
		}
		*token = next
	}
}

func (c *calls) instances(ctx context.Context, filters ...types.Filter) ([]types.Instance, error) {
	input := sdk.DescribeInstancesInput{Filters: filters, MaxResults: aws.Int32(largePage)}
	return pages(ctx, c.DescribeInstances, &input, &input.NextToken, func(page *sdk.DescribeInstancesOutput) (all []types.Instance, _ *string) {
		for _, reservation := range page.Reservations {
			all = append(all, reservation.Instances...)
		}
		return all, page.NextToken
	})
}

func (c *calls) volumes(ctx context.Context, filters ...types.Filter) ([]types.Volume, error) {
	input := sdk.DescribeVolumesInput{Filters: filters, MaxResults: aws.Int32(largePage)}
	return pages(ctx, c.DescribeVolumes, &input, &input.NextToken,
		func(page *sdk.DescribeVolumesOutput) ([]types.Volume, *string) { return page.Volumes, page.NextToken })
}

func (c *calls) modifications(ctx context.Context, filters ...types.Filter) ([]types.VolumeModification, error) {
	input := sdk.DescribeVolumesModificationsInput{Filters: filters, MaxResults: aws.Int32(largePage)}
	return pages(ctx, c.DescribeVolumesModifications, &input, &input.NextToken,
		func(page *sdk.DescribeVolumesModificationsOutput) ([]types.VolumeModification, *string) {
			return page.VolumesModifications, page.NextToken
		})
}

func (c *calls) vpcs(ctx context.Context, filters ...types.Filter) ([]types.Vpc, error) {
	input := sdk.DescribeVpcsInput{Filters: filters, MaxResults: aws.Int32(largePage)}
	return pages(ctx, c.DescribeVpcs, &input, &input.NextToken,
		func(page *sdk.DescribeVpcsOutput) ([]types.Vpc, *string) { return page.Vpcs, page.NextToken })
}

func (c *calls) subnets(ctx context.Context, filters ...types.Filter) ([]types.Subnet, error) {
	input := sdk.DescribeSubnetsInput{Filters: filters, MaxResults: aws.Int32(largePage)}
	return pages(ctx, c.DescribeSubnets, &input, &input.NextToken,
		func(page *sdk.DescribeSubnetsOutput) ([]types.Subnet, *string) { return page.Subnets, page.NextToken })
}

func (c *calls) gateways(ctx context.Context, filters ...types.Filter) ([]types.InternetGateway, error) {
	input := sdk.DescribeInternetGatewaysInput{Filters: filters, MaxResults: aws.Int32(largePage)}
	return pages(ctx, c.DescribeInternetGateways, &input, &input.NextToken,
		func(page *sdk.DescribeInternetGatewaysOutput) ([]types.InternetGateway, *string) {
			return page.InternetGateways, page.NextToken
		})
}

func (c *calls) routeTables(ctx context.Context, filters ...types.Filter) ([]types.RouteTable, error) {
	input := sdk.DescribeRouteTablesInput{Filters: filters, MaxResults: aws.Int32(smallPage)}
	return pages(ctx, c.DescribeRouteTables, &input, &input.NextToken,
		func(page *sdk.DescribeRouteTablesOutput) ([]types.RouteTable, *string) {
			return page.RouteTables, page.NextToken
		})
}

func (c *calls) groups(ctx context.Context, filters ...types.Filter) ([]types.SecurityGroup, error) {
	input := sdk.DescribeSecurityGroupsInput{Filters: filters, MaxResults: aws.Int32(largePage)}
	return pages(ctx, c.DescribeSecurityGroups, &input, &input.NextToken,
		func(page *sdk.DescribeSecurityGroupsOutput) ([]types.SecurityGroup, *string) {
			return page.SecurityGroups, page.NextToken
		})
}

func (c *calls) interfaces(ctx context.Context, filters ...types.Filter) ([]types.NetworkInterface, error) {
	input := sdk.DescribeNetworkInterfacesInput{Filters: filters, MaxResults: aws.Int32(largePage)}
	return pages(ctx, c.DescribeNetworkInterfaces, &input, &input.NextToken,
		func(page *sdk.DescribeNetworkInterfacesOutput) ([]types.NetworkInterface, *string) {
			return page.NetworkInterfaces, page.NextToken
		})
}
