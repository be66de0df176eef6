package ec2

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	sdk "github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/drover/drover/api"
)

// The publishers' accounts. Anyone can give an image any name, so a search always names its owner.
const debianAccount, canonicalAccount = "136693071363", "099720109477"

const amazonLinux = "amazon-linux-2023"

// A search finds images by a pattern of their name.
type search struct{ owner, name string }

// searchesFor returns where to look for a name, in order.
func searchesFor(name string, arch architecture) []search {
	system, version, _ := strings.Cut(name, "-")
	numbered := version != "" && strings.Trim(version, "0123456789.") == ""
	debian := func(version string) search {
		return search{debianAccount, "debian-" + version + "-" + arch.debian + "-*"}
	}
	amazon, own := search{"amazon", "al2023-ami-2023.*-" + arch.aws}, search{"self", name}
	switch {
	case name == "":
		// Debian publishes none in some partitions of AWS.
		return []search{debian("12"), amazon}
	case name == amazonLinux:
		return []search{amazon}
	case system == "debian" && numbered:
		return []search{debian(version), own}
	case system == "ubuntu" && numbered:
		return []search{{canonicalAccount, "ubuntu/images/hvm-ssd*/ubuntu-*-" + version + "-" + arch.debian + "-server-*"}, own}
	}
	return []search{own}
}

// image takes an AMI's ID, the short name of a system, or the name of one of the account's own images.
func (s session) image(ctx context.Context, name string, arch architecture) (types.Image, error) {
	return s.images.Get(ctx, name+" "+arch.aws, func() (types.Image, error) {
		if strings.HasPrefix(name, "ami-") {
			return s.imageByID(ctx, name, arch)
		}
		for _, each := range searchesFor(name, arch) {
			found, err := s.listImages(ctx, sdk.DescribeImagesInput{
				Owners:  []string{each.owner},
				Filters: []types.Filter{where("name", each.name), where("architecture", arch.aws), where("state", "available")},
			})
			if err != nil {
				return types.Image{}, err
			}
			if some(found) {
				return slices.MaxFunc(found, func(a, b types.Image) int {
					return cmp.Or(cmp.Compare(text(a.CreationDate), text(b.CreationDate)), cmp.Compare(text(a.Name), text(b.Name)))
				}), nil
			}
		}
		return types.Image{}, failure(api.CodeInvalid, "the region %s has no image %q for %s", s.name, cmp.Or(name, "debian-12"), arch.aws).
			WithRemedy("Give an AMI's ID, the name of an image of your own, or one such as debian-12, ubuntu-24.04 or %s.", amazonLinux)
	})
}

func (s session) imageByID(ctx context.Context, id string, arch architecture) (types.Image, error) {
	found, err := s.listImages(ctx, sdk.DescribeImagesInput{ImageIds: []string{id}})
	if err != nil && !strings.HasPrefix(codeOf(err), "InvalidAMIID") {
		return types.Image{}, err
	}
	if !some(found) {
		return types.Image{}, failure(api.CodeInvalid, "the region %s has no image %q that this account may use", s.name, id).
			WithRemedy("An image has another ID in each region.")
	}
	switch image := found[0]; {
	case image.State != types.ImageStateAvailable:
		return image, failure(api.CodeInvalid, "the image %s is %s, and cannot be booted", id, image.State)
	case string(image.Architecture) != arch.aws:
		return image, failure(api.CodeInvalid, "the image %s is for %s, and the machine type is %s", id, image.Architecture, arch.aws).
			WithRemedy("Choose an image and a type of one architecture.")
	case image.RootDeviceType == types.DeviceTypeInstanceStore:
		return image, failure(api.CodeInvalid, "the image %s does not boot from EBS, so its machines could not be stopped", id)
	default:
		return image, nil
	}
}

func (s session) listImages(ctx context.Context, input sdk.DescribeImagesInput) ([]types.Image, error) {
	return pages(ctx, s.DescribeImages, &input, &input.NextToken,
		func(page *sdk.DescribeImagesOutput) ([]types.Image, *string) { return page.Images, page.NextToken })
}

func rootGiB(image types.Image) int {
	for _, mapping := range image.BlockDeviceMappings {
		if text(mapping.DeviceName) == text(image.RootDeviceName) && mapping.Ebs != nil {
			return int(aws.ToInt32(mapping.Ebs.VolumeSize))
		}
	}
	return 0
}
