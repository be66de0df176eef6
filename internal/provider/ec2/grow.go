package ec2

import (
	"context"
	"maps"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	sdk "github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/drover/drover/internal/model"
)

// growVolumes returns them once the machine can use their new sizes. One that is larger than asked is left so.
func (s session) growVolumes(ctx context.Context, volumes map[string]types.Volume, disks map[string]model.Disk) ([]types.Volume, error) {
	for _, name := range slices.Sorted(maps.Keys(disks)) {
		volume := volumes[name]
		size := max(aws.ToInt32(volume.Size), int32(disks[name].GiB))
		if err := s.grow(ctx, text(volume.VolumeId), size, size > aws.ToInt32(volume.Size)); err != nil {
			return nil, err
		}
		volume.Size = &size
		volumes[name] = volume
	}
	return slices.Collect(maps.Values(volumes)), nil
}

// grow waits even where no change is needed, since a volume shows its new size before it has it.
func (s session) grow(ctx context.Context, id string, size int32, needed bool) error {
	read := func() ([]types.VolumeModification, error) {
		all, err := s.modifications(ctx, where("volume-id", id))
		// So AWS may say of a volume that was never modified.
		return all, unless(err, "InvalidVolumeModification.NotFound")
	}
	reaches := func(each types.VolumeModification) bool { return aws.ToInt32(each.TargetSize) >= size }
	underWay := func(all []types.VolumeModification) bool {
		return slices.ContainsFunc(all, func(each types.VolumeModification) bool {
			return reaches(each) && each.ModificationState != types.VolumeModificationStateFailed
		})
	}
	if needed {
		// AWS refuses a second modification while one runs, which may be that of an earlier try.
		if _, refused := s.ModifyVolume(ctx, &sdk.ModifyVolumeInput{VolumeId: &id, Size: &size}); refused != nil {
			if earlier, err := surely(ctx, s.Options, read, underWay); err != nil || !underWay(earlier) {
				return refused
			}
		}
	}
	return s.await(ctx, "the volume "+id+" to grow", func() (bool, error) {
		all, err := read()
		if err != nil {
			return false, err
		}
		ours := slices.DeleteFunc(all, func(each types.VolumeModification) bool { return !reaches(each) })
		if !some(ours) {
			return !needed, nil
		}
		latest := slices.MaxFunc(ours, func(a, b types.VolumeModification) int {
			return aws.ToTime(a.StartTime).Compare(aws.ToTime(b.StartTime))
		})
		if needed && latest.ModificationState == types.VolumeModificationStateFailed {
			return false, judge("the modification of "+id, s.name, string(latest.ModificationState), text(latest.StatusMessage))
		}
		return latest.ModificationState != types.VolumeModificationStateModifying, nil
	})
}
