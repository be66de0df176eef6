package ec2

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	sdk "github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/provider/cloud"
)

const (
	defaultDiskType = "gp3"
	// deviceLetters end the names /dev/sdf to /dev/sdz.
	deviceLetters = "fghijklmnopqrstuvwxyz"
)

// devicePaths begins with the only name that NVMe disks keep across boots. Older types have the others.
func devicePaths(volume, device string) []string {
	return []string{
		"/dev/disk/by-id/nvme-Amazon_Elastic_Block_Store_" + strings.Replace(volume, "-", "", 1),
		strings.Replace(device, "/dev/sd", "/dev/xvd", 1), device,
	}
}

func attachmentOf(volume types.Volume) types.VolumeAttachment {
	for _, each := range volume.Attachments {
		if each.State != types.VolumeAttachmentStateDetached {
			return each
		}
	}
	return types.VolumeAttachment{}
}

func going(state types.VolumeState) bool {
	return state == types.VolumeStateDeleting || state == types.VolumeStateDeleted
}

// volumesOf picks a machine's data volumes from all with its tags, by name.
func volumesOf(instance types.Instance, tagged []types.Volume) map[string]types.Volume {
	found := map[string]types.Volume{}
	for _, volume := range tagged {
		name := tagsOf(volume.Tags)[cloud.TagVolume]
		if name == "" || going(volume.State) || text(volume.AvailabilityZone) != zoneOf(instance) {
			continue
		}
		if _, taken := found[name]; !taken || text(attachmentOf(volume).InstanceId) == text(instance.InstanceId) {
			found[name] = volume
		}
	}
	return found
}

// A fitting gives one instance its volumes, and remembers what reads may not show yet.
type fitting struct {
	session
	ref      cloud.Ref
	instance types.Instance
	// created and attached are by the volume's name, and devices are those in use.
	created, attached, devices map[string]bool
}

// attachVolumes makes and attaches those that are missing, and returns all with the machine's tags.
func (s session) attachVolumes(ctx context.Context, ref cloud.Ref, instance types.Instance, disks map[string]model.Disk) (tagged []types.Volume, _ error) {
	f := fitting{session: s, ref: ref, instance: instance, created: map[string]bool{}, attached: map[string]bool{}, devices: map[string]bool{}}
	for _, mapping := range instance.BlockDeviceMappings {
		f.devices[text(mapping.DeviceName)] = true
	}
	err := s.await(ctx, "the volumes of "+text(instance.InstanceId), func() (whole bool, err error) {
		if tagged, err = s.volumes(ctx, s.ofMachine(ref).filters()...); err != nil {
			return false, err
		}
		for _, volume := range tagged {
			f.devices[text(attachmentOf(volume).Device)] = true
		}
		shown, whole := volumesOf(instance, tagged), true
		for _, name := range slices.Sorted(maps.Keys(disks)) {
			done, err := f.step(ctx, name, disks[name], shown[name])
			if err != nil {
				return false, err
			}
			whole = whole && done
		}
		return whole, nil
	})
	return tagged, err
}

func (f fitting) step(ctx context.Context, name string, disk model.Disk, volume types.Volume) (done bool, _ error) {
	held := attachmentOf(volume)
	switch {
	case volume.VolumeId == nil && !f.created[name]:
		f.created[name] = true
		return false, f.create(ctx, name, disk)
	case volume.State == types.VolumeStateError:
		return false, failure(api.CodeFailed, "the volume %s (%s) has failed", name, text(volume.VolumeId)).WithRemedy("Replace the node.")
	case text(held.InstanceId) == text(f.instance.InstanceId):
		return held.State == types.VolumeAttachmentStateAttached, nil
	case held.InstanceId != nil:
		return false, failure(api.CodeUnavailable, "the volume %s (%s) is attached to the instance %s", name, text(volume.VolumeId), text(held.InstanceId))
	case volume.State == types.VolumeStateAvailable && !f.attached[name]:
		return false, f.attach(ctx, name, volume)
	}
	return false, nil
}

// create goes through its tokens as launch does.
func (f fitting) create(ctx context.Context, name string, disk model.Disk) error {
	kind, title := types.VolumeType(cmp.Or(disk.Type, defaultDiskType)), tagsOf(f.instance.Tags)[tagName]+"-"+name
	request := sdk.CreateVolumeInput{
		AvailabilityZone: aws.String(zoneOf(f.instance)), Size: aws.Int32(int32(disk.GiB)), VolumeType: kind, Iops: iopsFor(kind, disk.GiB), Encrypted: aws.Bool(true),
		TagSpecifications: f.ofMachine(f.ref).with(cloud.TagVolume, name).with(tagName, title).on(types.ResourceTypeVolume),
	}
	for number := range mostTokens {
		request.ClientToken = aws.String(digest(f.installation, text(f.instance.InstanceId), name) + "-" + strconv.Itoa(number))
		made, err := f.CreateVolume(ctx, &request)
		switch {
		case is(err, parameterMismatch):
			shown := func(tagged []types.Volume) bool { return volumesOf(f.instance, tagged)[name].VolumeId != nil }
			earlier, err := surely(ctx, f.Options, func() ([]types.Volume, error) { return f.volumes(ctx, f.ofMachine(f.ref).filters()...) }, shown)
			if err != nil || shown(earlier) {
				return err
			}
		case err != nil || !going(made.State):
			return err
		}
	}
	return failure(api.CodeFailed, "the volume %s was made and removed %d times", name, mostTokens).WithRemedy("Replace the node.")
}

// iopsFor gives the types that need a number what gp3 has for free, as far as their size allows.
func iopsFor(kind types.VolumeType, gib int) *int32 {
	const usual, perGiB = 3000, 50
	if kind != types.VolumeTypeIo1 && kind != types.VolumeTypeIo2 {
		return nil
	}
	return aws.Int32(int32(min(usual, perGiB*gib)))
}

func (f fitting) attach(ctx context.Context, name string, volume types.Volume) error {
	for _, letter := range deviceLetters {
		device := "/dev/sd" + string(letter)
		if f.devices[device] {
			continue
		}
		_, err := f.AttachVolume(ctx, &sdk.AttachVolumeInput{VolumeId: volume.VolumeId, InstanceId: f.instance.InstanceId, Device: &device})
		switch {
		case is(err, "IncorrectState", "IncorrectInstanceState") || notFound(err):
			return nil
		case is(err, "InvalidParameterValue") && strings.Contains(err.Error(), "already in use"):
			f.devices[device] = true
		default:
			f.devices[device], f.attached[name] = true, true
			return unless(err, "VolumeInUse")
		}
	}
	return failure(api.CodeFailed, "the instance %s has no free device for the volume %s", text(f.instance.InstanceId), name)
}

func (s session) deleteVolumes(ctx context.Context, filters []types.Filter) error {
	sent := map[string]bool{}
	return s.await(ctx, "the volumes to go", func() (bool, error) {
		shown, err := s.volumes(ctx, filters...)
		left := slices.DeleteFunc(shown, func(each types.Volume) bool { return going(each.State) })
		for _, volume := range left {
			if sent[text(volume.VolumeId)] {
				continue
			}
			_, err := s.DeleteVolume(ctx, &sdk.DeleteVolumeInput{VolumeId: volume.VolumeId})
			if unlessGone(err) != nil {
				return false, err
			}
			sent[text(volume.VolumeId)] = err == nil
		}
		return !some(left), err
	})
}
