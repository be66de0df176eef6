package ec2

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	sdk "github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/provider/cloud"
)

const defaultType = "t3.medium"

// A machineType is one as a region offers it.
type machineType struct {
	name         string
	architecture architecture
	zones        []string
}

// An architecture has one name at AWS, and another in Go and Debian.
type architecture struct{ aws, debian string }

// A choice is a shape in the terms of a region.
type choice struct {
	machineType
	image types.Image
	// zones are those in which the machine may be, in order.
	zones []string
}

// Check implements cloud.Cloud.
func (c *Cloud) Check(ctx context.Context, account cloud.Account, zone string, shape model.Shape) (string, error) {
	s, err := c.open(ctx, account)
	if err != nil {
		return "", err
	}
	chosen, err := s.choose(ctx, zone, shape)
	if err != nil {
		return "", err
	}
	if s.network != "" {
		if err := s.checkNetwork(ctx); err != nil {
			return "", err
		}
		if _, err := s.subnetFor(ctx, s.network, chosen.zones); err != nil {
			return "", err
		}
	}
	return "linux/" + chosen.architecture.debian, nil
}

func (s session) choose(ctx context.Context, zone string, shape model.Shape) (chosen choice, err error) {
	if err := checkDisks(shape.Disks); err != nil {
		return chosen, err
	}
	if chosen.machineType, err = s.machineType(ctx, shape.Type); err != nil {
		return chosen, err
	}
	if chosen.zones, err = s.zonesMeant(ctx, zone); err != nil {
		return chosen, err
	}
	chosen.zones = slices.DeleteFunc(chosen.zones, func(each string) bool { return !slices.Contains(chosen.machineType.zones, each) })
	if len(chosen.zones) == 0 {
		return chosen, chosen.notOffered(cmp.Or(zone, s.name))
	}
	if chosen.image, err = s.image(ctx, shape.Image, chosen.architecture); err != nil {
		return chosen, err
	}
	if least := rootGiB(chosen.image); shape.DiskGiB != 0 && shape.DiskGiB < least {
		return chosen, failure(api.CodeInvalid, "the image %s does not fit a boot disk of %dGi", text(chosen.image.ImageId), shape.DiskGiB).
			WithRemedy("Set machine.disk to %dGi or more.", least)
	}
	return chosen, nil
}

func (m machineType) notOffered(place string) error {
	refused := failure(api.CodeInvalid, "the machine type %s is not offered in %s", m.name, place)
	if len(m.zones) == 0 {
		return refused.WithRemedy("Choose another type or region.")
	}
	return refused.WithRemedy("Choose another type, or one of the zones %s.", strings.Join(m.zones, ", "))
}

// zonesMeant takes a zone's name or its last letter. The empty one means all.
func (s session) zonesMeant(ctx context.Context, zone string) ([]string, error) {
	all, err := s.zones.Get(ctx, "", func() (names []string, _ error) {
		listed, err := s.DescribeAvailabilityZones(ctx, &sdk.DescribeAvailabilityZonesInput{})
		if err != nil {
			return nil, err
		}
		for _, each := range listed.AvailabilityZones {
			if each.State == types.AvailabilityZoneStateAvailable && cmp.Or(text(each.ZoneType), "availability-zone") == "availability-zone" {
				names = append(names, text(each.ZoneName))
			}
		}
		slices.Sort(names)
		return names, nil
	})
	switch {
	case err != nil || zone == "":
		return slices.Clone(all), err
	case slices.Contains(all, zone):
		return []string{zone}, nil
	case slices.Contains(all, s.name+zone):
		return []string{s.name + zone}, nil
	}
	return nil, failure(api.CodeInvalid, "the region %s has no zone %q", s.name, zone).WithRemedy("Its zones are %s.", strings.Join(all, ", "))
}

func (s session) machineType(ctx context.Context, name string) (machineType, error) {
	name = cmp.Or(name, defaultType)
	return s.models.Get(ctx, name, func() (found machineType, _ error) {
		listed, err := s.DescribeInstanceTypes(ctx, &sdk.DescribeInstanceTypesInput{InstanceTypes: []types.InstanceType{types.InstanceType(name)}})
		if is(err, "InvalidInstanceType", "InvalidParameterValue") || notFound(err) || err == nil && len(listed.InstanceTypes) == 0 {
			return found, failure(api.CodeInvalid, "the region %s has no machine type %q", s.name, name).
				WithRemedy("Name one such as %s. `aws ec2 describe-instance-types` lists them.", defaultType)
		}
		if err != nil {
			return found, err
		}
		found.name = name
		for _, known := range []architecture{{"x86_64", "amd64"}, {"arm64", "arm64"}} {
			if processor := listed.InstanceTypes[0].ProcessorInfo; processor != nil && slices.Contains(processor.SupportedArchitectures, types.ArchitectureType(known.aws)) {
				found.architecture = known
			}
		}
		if found.architecture.aws == "" {
			return found, failure(api.CodeInvalid, "the machine type %s does not run Linux on x86_64 or arm64", name)
		}
		found.zones, err = s.zonesOffering(ctx, name)
		return found, err
	})
}

func (s session) zonesOffering(ctx context.Context, machineType string) ([]string, error) {
	input := sdk.DescribeInstanceTypeOfferingsInput{LocationType: types.LocationTypeAvailabilityZone, Filters: []types.Filter{where("instance-type", machineType)}}
	zones, err := pages(ctx, s.DescribeInstanceTypeOfferings, &input, &input.NextToken, func(page *sdk.DescribeInstanceTypeOfferingsOutput) (names []string, _ *string) {
		for _, offering := range page.InstanceTypeOfferings {
			names = append(names, text(offering.Location))
		}
		return names, page.NextToken
	})
	slices.Sort(zones)
	return zones, err
}

func checkDisks(disks map[string]model.Disk) error {
	if len(disks) > len(deviceLetters) {
		return failure(api.CodeInvalid, "a machine takes at most %d volumes with a size, and %d are asked for", len(deviceLetters), len(disks))
	}
	sizes := map[string]struct{ least, most int }{
		"gp3": {1, 65536}, "gp2": {1, 16384}, "io1": {4, 16384}, "io2": {4, 65536}, "st1": {125, 16384}, "sc1": {125, 16384}, "standard": {1, 1024},
	}
	for _, name := range slices.Sorted(maps.Keys(disks)) {
		kind := cmp.Or(disks[name].Type, defaultDiskType)
		size, known := sizes[kind]
		if !known {
			return failure(api.CodeInvalid, "the volume %s has the unknown type %q", name, kind).
				WithRemedy("The types are %s.", strings.Join(slices.Sorted(maps.Keys(sizes)), ", "))
		}
		if gib := disks[name].GiB; gib < size.least || gib > size.most {
			return failure(api.CodeInvalid, "the volume %s is %dGi, and one of type %s is from %dGi to %dGi", name, gib, kind, size.least, size.most)
		}
	}
	return nil
}
