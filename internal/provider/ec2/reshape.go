package ec2

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/provider"
	"github.com/drover/drover/internal/provider/cloud"
)

// Reshape implements cloud.Cloud. All that can be refused beforehand comes before the machine stops.
func (c *Cloud) Reshape(ctx context.Context, account cloud.Account, ref cloud.Ref, shape model.Shape) (cloud.Instance, error) {
	s, err := c.open(ctx, account)
	if err != nil {
		return cloud.Instance{}, err
	}
	wanted := course{machineType: types.InstanceType(cmp.Or(shape.Type, defaultType)), off: shape.Off, doubted: time.Now()}
	tagged, err := surely(ctx, s.Options, func() ([]types.Instance, error) { return s.instancesOf(ctx, ref) }, some)
	if err != nil {
		return cloud.Instance{}, err
	}
	instance, err := living(tagged)
	if err != nil {
		return cloud.Instance{}, err
	}
	if err := cmp.Or(checkDisks(shape.Disks), s.checkResize(ctx, instance, wanted.machineType)); err != nil {
		return cloud.Instance{}, err
	}
	volumes, err := s.attachVolumes(ctx, ref, instance, shape.Disks)
	if err != nil {
		return cloud.Instance{}, err
	}
	if volumes, err = s.growVolumes(ctx, volumesOf(instance, volumes), shape.Disks); err != nil {
		return cloud.Instance{}, err
	}
	if instance, err = s.steer(ctx, text(instance.InstanceId), wanted); err != nil {
		return cloud.Instance{}, withoutWaiting(err)
	}
	return describe(instance, volumes), s.setForwarding(ctx, instance, shape.Forwards)
}

// withoutWaiting makes a lack of capacity final, since the machine is off for as long as it is waited out.
func withoutWaiting(err error) error {
	if refused, ok := errors.AsType[refusal](err); ok && lacksCapacity(refused.code) {
		refused.told.Code = api.CodeFailed
	}
	return err
}

func (s session) checkResize(ctx context.Context, instance types.Instance, name types.InstanceType) error {
	if instance.InstanceType == name {
		return nil
	}
	wanted, err := s.machineType(ctx, string(name))
	if err != nil {
		return err
	}
	if wanted.architecture.aws != string(instance.Architecture) {
		return failure(api.CodeInvalid, "the instance %s is %s, and cannot become a %s, which is %s", text(instance.InstanceId), instance.Architecture, name, wanted.architecture.aws).
			WithRemedy("Keep the architecture, or move to a new pool of that type.")
	}
	for _, zone := range wanted.zones {
		if zone == zoneOf(instance) {
			return nil
		}
	}
	return wanted.notOffered(zoneOf(instance))
}

// A course is where an instance should end up. Its zero value is running, of whatever type.
type course struct {
	machineType types.InstanceType
	off         bool
	// doubted is when it may last have been changed. A read soon after may show the old state and address.
	doubted time.Time
}

// A move is one request that changes an instance.
type move int

const (
	moveNone move = iota
	moveWait
	moveStop
	moveResize
	moveStart
)

func (c course) next(instance types.Instance) move {
	resize := c.machineType != "" && c.machineType != instance.InstanceType
	switch state := stateOf(instance); {
	case state == types.InstanceStateNameRunning && (resize || c.off):
		return moveStop
	case state == types.InstanceStateNameRunning:
		return moveNone
	case state != types.InstanceStateNameStopped:
		return moveWait
	case resize:
		return moveResize
	case c.off:
		return moveNone
	}
	return moveStart
}

// steer decides each move from a fresh look, so it goes on from wherever a crash left off.
func (s session) steer(ctx context.Context, id string, wanted course) (instance types.Instance, _ error) {
	last := moveNone
	err := s.await(ctx, "the instance "+id, func() (bool, error) {
		sure := time.Since(wanted.doubted) >= s.Lag
		shown, err := s.instances(ctx, where("instance-id", id))
		if !some(shown) {
			return false, err
		}
		if instance = shown[0]; dead(instance) {
			return false, terminated{instance}
		}
		next := wanted.next(instance)
		switch {
		case next == moveNone:
			return sure, s.catchUp(ctx, wanted.doubted)
		case next == moveWait, next == last && !sure:
			return false, nil
		case next == moveStart && last == moveStart && lacksCapacity(reasonOf(instance)):
			// AWS accepted the start, and has stopped the instance again.
			code := reasonOf(instance)
			return false, refusal{code: code, told: judge("the start of "+id, s.name, code, "")}
		}
		err = s.send(ctx, next, id, wanted.machineType)
		last, wanted.doubted = next, time.Now()
		return false, unless(err, "IncorrectInstanceState")
	})
	return instance, err
}

func (s session) send(ctx context.Context, next move, id string, machineType types.InstanceType) (err error) {
	switch next {
	case moveStop:
		_, err = s.StopInstances(ctx, &sdk.StopInstancesInput{InstanceIds: []string{id}})
	case moveResize:
		_, err = s.ModifyInstanceAttribute(ctx, &sdk.ModifyInstanceAttributeInput{InstanceId: &id, InstanceType: &types.AttributeValue{Value: new(string(machineType))}})
	case moveStart:
		_, err = s.StartInstances(ctx, &sdk.StartInstancesInput{InstanceIds: []string{id}})
	case moveNone, moveWait:
	}
	return err
}

// terminated is the error of an instance that ended while it was awaited.
type terminated struct{ instance types.Instance }

func (t terminated) Error() string {
	return "ec2: the instance " + text(t.instance.InstanceId) + " was terminated"
}

func (terminated) Unwrap() error { return provider.ErrGone }

// reasonOf returns the code of an instance's last change of state, without whose fault that was.
func reasonOf(instance types.Instance) string {
	if instance.StateReason == nil {
		return ""
	}
	_, code, _ := strings.Cut(text(instance.StateReason.Code), ".")
	return code
}

// failedLaunch gives the reason, for AWS accepts some launches and only then finds that it cannot make them.
func (t terminated) failedLaunch(region string) error {
	var reason types.StateReason
	if t.instance.StateReason != nil {
		reason = *t.instance.StateReason
	}
	code := reasonOf(t.instance)
	if code == "" || code == "UserInitiatedShutdown" {
		return failure(api.CodeUnavailable, "the instance %s was terminated before it was ready", text(t.instance.InstanceId))
	}
	told := judge("the launch of "+text(t.instance.InstanceId), region, code, strings.TrimPrefix(text(reason.Message), text(reason.Code)+": "))
	if text(reason.Code) == "Client.InternalError" {
		told.Code, told.Remedy = api.CodeFailed, "Check that the credentials may use the KMS keys of the image and of new volumes."
	}
	return told
}
