package ec2_test

import (
	"errors"
	"net/http"
	"testing"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/drover/drover/api"
	"github.com/drover/drover/e2e/cloud/motoproxy"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/provider"
	"github.com/drover/drover/internal/provider/cloud"
	"github.com/drover/drover/internal/provider/cloud/cloudtest"
	"github.com/drover/drover/internal/provider/ec2"
)

func TestAMachineIsGuardedAndTagged(t *testing.T) {
	r := start(t, motoproxy.Options{})
	r.order.Shape.Forwards, r.order.Shape.DiskGiB = true, 30
	r.order.Shape.Disks["log"] = model.Disk{GiB: 4, Type: "io2"}
	made := r.raise()
	shown := r.instance(made.ID)
	if metadata := shown.MetadataOptions; metadata.HttpTokens != types.HttpTokensStateRequired || *metadata.HttpPutResponseHopLimit != 1 {
		t.Errorf("pods could read its user data: %+v", metadata)
	}
	if *shown.SourceDestCheck || !made.Translated || made.Disks["data"].Devices[2] == made.Disks["log"].Devices[2] {
		t.Errorf("it is %+v, and checks sources: %t", made, *shown.SourceDestCheck)
	}
	listed, err := r.user().DescribeVolumes(t.Context(), &sdk.DescribeVolumesInput{
		Filters: []types.Filter{{Name: new("tag:" + cloud.TagMachine), Values: []string{r.order.ID}}},
	})
	r.must(err)
	sizes := int32(0)
	for _, volume := range listed.Volumes {
		if *volume.Encrypted {
			sizes += *volume.Size
		}
	}
	if sizes != 30+10+4 {
		t.Errorf("%d GiB are tagged and encrypted", sizes)
	}
}

func TestAMachineWithoutAZoneGoesWhereItsTypeIs(t *testing.T) {
	r := start(t, motoproxy.Options{})
	r.grounds.Zones, r.order.Zone, r.order.Shape = []string{""}, "", model.Shape{}
	if made := r.raise(); made.Zone != "us-east-1a" || made.Type != "t3.medium" {
		t.Errorf("it is %+v", made)
	}
	r.destroy()
	r.wantCount(0, 0, 0, 0)
}

// loseLaunch makes an instance that no read shows yet, and whose reply is lost.
func (r *rig) loseLaunch(lag time.Duration) {
	r.t.Helper()
	r.prepare()
	r.must(r.check())
	time.Sleep(lag) // The grounds must be older than the lag that follows.
	r.proxy.SetLag(lag)
	const readsBeforeALaunch = 3
	r.trap.Set(cloudtest.Fault{Call: readsBeforeALaunch + 1, After: true})
	r.wantError(r.tryEnsure(), api.CodeUnavailable, "RunInstances")
	r.trap.Clear()
	r.Cloud = ec2.New(ec2.Options{Lag: lag, Poll: lag / 20})
}

func TestACorrectedManifestKeepsTheInstanceThatWasLaunched(t *testing.T) {
	r := start(t, motoproxy.Options{})
	r.loseLaunch(400 * time.Millisecond)
	r.order.Shape.Type = "t3.large"
	first := r.ensure()
	r.wantCount(1, 1, 1, 1)
	if now := r.reshape(); now.ID != first.ID || now.Type != "t3.large" {
		t.Errorf("it was %+v, and is %+v", first, now)
	}
}

func TestDeleteWaitsForWhatDoesNotShowYet(t *testing.T) {
	r := start(t, motoproxy.Options{})
	r.loseLaunch(400 * time.Millisecond)
	r.must(r.Delete(t.Context(), r.account, r.order.Ref))
	r.wantCount(0, 0, 1, 1)
}

func TestASpentTokenIsPassedOver(t *testing.T) {
	r := start(t, motoproxy.Options{})
	r.prepare()
	r.proxy.Refuse("RunInstances", motoproxy.Refusal{Code: "IdempotentParameterMismatch"}, motoproxy.Refusal{Code: "IdempotentInstanceTerminated"})
	r.proxy.Refuse("CreateVolume", motoproxy.Refusal{Code: "IdempotentParameterMismatch"})
	r.ensure()
	r.wantCount(1, 1, 1, 1)
}

func TestLackOfCapacityOrQuotaIsGotPast(t *testing.T) {
	r := start(t, motoproxy.Options{})
	r.prepare()
	r.proxy.Refuse("RunInstances", motoproxy.Refusal{Status: http.StatusInternalServerError, Code: "InsufficientInstanceCapacity"})
	r.wantError(r.tryEnsure(), api.CodeUnavailable, "no capacity", "another machine type or zone")

	r.proxy.Doom("Client.VolumeLimitExceeded")
	r.wantError(r.tryEnsure(), api.CodeFailed, "quota", "VolumeLimitExceeded")

	r.order.Shape.Type = "t3.micro"
	r.proxy.Refuse("CreateVolume", motoproxy.Refusal{Code: "VolumeLimitExceeded"})
	r.wantError(r.tryEnsure(), api.CodeFailed, "quota")

	r.order.Shape.Disks["data"] = model.Disk{GiB: 5}
	if made := r.ensure(); made.Type != "t3.micro" || made.Disks["data"].GiB != 5 {
		t.Errorf("it is %+v", made)
	}
	r.destroy()
	r.wantCount(0, 0, 0, 0)
}

func TestAMachineTerminatedByHandIsGone(t *testing.T) {
	r := start(t, motoproxy.Options{})
	if _, err := r.Find(t.Context(), r.account, r.order.Ref); !errors.Is(err, cloud.ErrAbsent) {
		t.Errorf("before it was made: %v", err)
	}
	_, err := r.user().TerminateInstances(t.Context(), &sdk.TerminateInstancesInput{InstanceIds: []string{r.raise().ID}})
	r.must(err)
	if _, err := r.Find(t.Context(), r.account, r.order.Ref); !errors.Is(err, provider.ErrGone) || !errors.Is(r.tryReshape(), provider.ErrGone) {
		t.Errorf("afterwards: %v", err)
	}
	r.destroy()
	r.wantCount(0, 0, 0, 0)
}

func TestAStartGivesTheNewAddress(t *testing.T) {
	r := start(t, motoproxy.Options{Lag: motoproxy.Lag})
	first := r.raise()
	r.order.Shape.Off = true
	r.reshape()
	r.order.Shape.Off = false
	now := r.reshape()
	if truth := r.memory.Machines()[now.ID].Public.String(); now.Public == first.Public || now.Public != truth || now.Private != first.Private {
		t.Errorf("it was %+v, is at %s, and is said to be %+v", first, truth, now)
	}
}

func TestARefusedResizeStopsNothing(t *testing.T) {
	r := start(t, motoproxy.Options{})
	r.raise()
	for kind, want := range map[string]string{"t4g.small": "which is arm64", "t9.vast": "no machine type"} {
		r.order.Shape.Type = kind
		r.wantError(r.tryReshape(), api.CodeInvalid, want)
	}
	if stops := r.proxy.Requests()["StopInstances"]; stops != 0 {
		t.Errorf("it was stopped %d times", stops)
	}
}

func TestAResizeWithoutCapacityCanBeTakenBack(t *testing.T) {
	r := start(t, motoproxy.Options{})
	r.raise()
	r.order.Shape.Type = "t3.large"
	r.proxy.Refuse("StartInstances", motoproxy.Refusal{Status: http.StatusInternalServerError, Code: "InsufficientInstanceCapacity"})
	r.wantError(r.tryReshape(), api.CodeFailed, "no capacity") // The loop then puts the former type back at once.
	r.proxy.Doom("Server.InsufficientInstanceCapacity")
	r.wantError(r.tryReshape(), api.CodeFailed, "no capacity")
	r.order.Shape.Type = "t3.small"
	if now := r.reshape(); !now.Running || now.Type != "t3.small" {
		t.Errorf("it is %+v", now)
	}
}

func TestVolumesGrowWithinTheLimits(t *testing.T) {
	r := start(t, motoproxy.Options{Modify: 50 * time.Millisecond})
	r.raise()
	for gib := 11; gib <= 14; gib++ {
		r.order.Shape.Disks["data"] = model.Disk{GiB: gib}
		r.reshape()
		for _, disk := range r.memory.Disks() {
			if disk.GiB != gib {
				t.Fatalf("the machine has %d GiB of %d", disk.GiB, gib)
			}
		}
	}
	r.order.Shape.Disks["data"] = model.Disk{GiB: 15}
	r.wantError(r.tryReshape(), api.CodeUnavailable, "maximum modification rate")

	r.order.Shape.Disks = map[string]model.Disk{"data": {GiB: 10}, "more": {GiB: 1}}
	if now := r.reshape(); now.Disks["data"].GiB != 14 || now.Disks["more"].GiB != 1 || r.proxy.Requests()["StopInstances"] != 0 {
		t.Errorf("it is %+v, after %v", now, r.proxy.Requests())
	}
}

func TestAVolumeIsUsableWhileItIsOptimized(t *testing.T) {
	r := start(t, motoproxy.Options{Optimize: time.Hour})
	r.raise()
	r.order.Shape.Disks["data"] = model.Disk{GiB: 20}
	r.reshape()
	r.order.Shape.Disks["data"] = model.Disk{GiB: 30}
	r.wantError(r.tryReshape(), api.CodeUnavailable, "IncorrectModificationState")
}

func TestAVolumeThatWasNeverModifiedIsNoError(t *testing.T) {
	r := start(t, motoproxy.Options{})
	r.raise()
	r.proxy.Refuse("DescribeVolumesModifications", motoproxy.Refusal{Code: "InvalidVolumeModification.NotFound"})
	r.order.Shape.Off = true
	if now := r.reshape(); now.Running {
		t.Errorf("it is %+v", now)
	}
}
