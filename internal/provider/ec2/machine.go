package ec2

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	sdk "github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/drover/drover/internal/provider"
	"github.com/drover/drover/internal/provider/cloud"
)

func stateOf(instance types.Instance) types.InstanceStateName {
	if instance.State == nil {
		return types.InstanceStateNamePending
	}
	return instance.State.Name
}

func zoneOf(instance types.Instance) string {
	if instance.Placement == nil {
		return ""
	}
	return text(instance.Placement.AvailabilityZone)
}

func dead(instance types.Instance) bool {
	return stateOf(instance) == types.InstanceStateNameShuttingDown || stateOf(instance) == types.InstanceStateNameTerminated
}

// living picks the machine from the instances with its tags, among which failed launches linger.
func living(tagged []types.Instance) (types.Instance, error) {
	alive := slices.DeleteFunc(slices.Clone(tagged), dead)
	switch {
	case some(alive):
		return slices.MinFunc(alive, func(a, b types.Instance) int {
			return cmp.Or(len(b.BlockDeviceMappings)-len(a.BlockDeviceMappings), cmp.Compare(text(a.InstanceId), text(b.InstanceId)))
		}), nil
	case some(tagged):
		return types.Instance{}, fmt.Errorf("ec2: the instance %s was terminated: %w", text(tagged[0].InstanceId), provider.ErrGone)
	}
	return types.Instance{}, fmt.Errorf("ec2: %w", cloud.ErrAbsent)
}

// instancesOf asks for the instance by its ID too, before it says that none is alive.
func (s session) instancesOf(ctx context.Context, ref cloud.Ref) ([]types.Instance, error) {
	ours := s.ofMachine(ref)
	tagged, err := s.instances(ctx, ours.filters()...)
	if _, none := living(tagged); err != nil || none == nil || ref.CloudID == "" {
		return tagged, err
	}
	named, err := s.instances(ctx, where("instance-id", ref.CloudID))
	if err != nil || !some(named) || dead(named[0]) {
		return tagged, err
	}
	has := tagsOf(named[0].Tags)
	for key, value := range ours {
		if has[key] != value {
			return nil, fmt.Errorf("ec2: %w", ref.Untagged(s.installation))
		}
	}
	return named, nil
}

func describe(instance types.Instance, volumes []types.Volume) cloud.Instance {
	shown := cloud.Instance{
		ID: text(instance.InstanceId), Zone: zoneOf(instance), Type: string(instance.InstanceType),
		Running: stateOf(instance) == types.InstanceStateNameRunning,
		Private: text(instance.PrivateIpAddress), Public: text(instance.PublicIpAddress), Translated: text(instance.PublicIpAddress) != "",
		Disks: map[string]cloud.Attachment{},
	}
	for name, volume := range volumesOf(instance, volumes) {
		if held := attachmentOf(volume); text(held.InstanceId) == shown.ID {
			shown.Disks[name] = cloud.Attachment{GiB: int(aws.ToInt32(volume.Size)), Devices: devicePaths(text(volume.VolumeId), text(held.Device))}
		}
	}
	return shown
}

// Find implements cloud.Cloud.
func (c *Cloud) Find(ctx context.Context, account cloud.Account, ref cloud.Ref) (cloud.Instance, error) {
	s, err := c.open(ctx, account)
	if err != nil {
		return cloud.Instance{}, err
	}
	tagged, err := s.instancesOf(ctx, ref)
	if err != nil {
		return cloud.Instance{}, err
	}
	instance, err := living(tagged)
	if err != nil {
		return cloud.Instance{}, err
	}
	volumes, err := s.volumes(ctx, s.ofMachine(ref).filters()...)
	return describe(instance, volumes), err
}

// Delete implements cloud.Cloud.
func (c *Cloud) Delete(ctx context.Context, account cloud.Account, ref cloud.Ref) error {
	s, err := c.open(ctx, account)
	if err != nil {
		return err
	}
	if ref.CloudID != "" {
		if _, err := s.instancesOf(ctx, ref); err != nil {
			return err
		}
	}
	began, filters := time.Now(), s.ofMachine(ref).filters()
	remove := func() error {
		if err := s.terminate(ctx, filters); err != nil {
			return err
		}
		return s.deleteVolumes(ctx, filters)
	}
	if err := remove(); err != nil {
		return err
	}
	// What a crashed process had just made may not have shown.
	if err := s.catchUp(ctx, began); err != nil {
		return err
	}
	return remove()
}

// terminate returns when they are gone, since only then are their volumes and security group free.
func (s session) terminate(ctx context.Context, filters []types.Filter) error {
	sent := map[string]bool{}
	return s.await(ctx, "the instance to terminate", func() (bool, error) {
		shown, err := s.instances(ctx, filters...)
		left := slices.DeleteFunc(shown, func(each types.Instance) bool { return stateOf(each) == types.InstanceStateNameTerminated })
		for _, instance := range left {
			id := text(instance.InstanceId)
			if dead(instance) || sent[id] {
				continue
			}
			_, err := s.TerminateInstances(ctx, &sdk.TerminateInstancesInput{InstanceIds: []string{id}})
			if unlessGone(err) != nil {
				return false, err
			}
			sent[id] = err == nil
		}
		return !some(left), err
	})
}
