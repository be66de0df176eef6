//go:build e2e && linux

package cloud_test

import (
	"context"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/e2e/cloud/fakehetzner"
	"github.com/drover/drover/e2e/etcd/etcdclient"
	"github.com/drover/drover/e2e/harness"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/provider/cloud/cloudtest"
)

// What is tested here is the same in every cloud, so one will do.

func TestADiskIsFormattedOnce(t *testing.T) {
	source, metal := inCloud(t, fakehetzner.Start)
	machine := source.Machine
	machine.ID, machine.Node.Name = "coord-main-1-"+cloudtest.ClusterID, "main-1"
	ensure := func() error {
		_, err := source.Provider.Ensure(t.Context(), machine)
		return err
	}
	harness.Eventually(t, ensure)
	disk := slices.Collect(maps.Values(metal.Disks()))[0]
	run := func(script string) string {
		t.Helper()
		output, err := metal.Try(disk.Machine, "device="+disk.Device+" point="+model.DiskPath("data")+"; "+script)
		harness.Must(t, err)
		return output
	}
	refused := func(words string) {
		t.Helper()
		const fingerprint = "head -c 8M $device | cksum"
		before := run(fingerprint)
		if err := ensure(); !api.HasCode(err, api.CodeFailed) || !strings.Contains(err.Error(), words) || run(fingerprint) != before {
			t.Fatalf("got %v, want %q and the disk as it was", err, words)
		}
	}

	// As if Drover had died just after formatting it.
	run("echo kept >$point/file; umount $point; rm /var/lib/drover.disks/data; : >/etc/fstab")
	harness.Must(t, ensure())
	harness.Must(t, ensure())
	if got := run("cat $point/file; grep -c $point /etc/fstab"); got != "kept\n1" {
		t.Fatalf("the file and the number of lines in fstab are %q", got)
	}

	run("umount $point; wipefs -aq $device")
	refused("was in use and now shows no file system")
	run("rm /var/lib/drover.disks/data; mkfs.ext4 -qF $device")
	refused("Drover did not put there")
	run("wipefs -aq $device; echo 'label: gpt' | sfdisk -q --no-tell-kernel --no-reread $device")
	refused("Drover did not put there")
}

func TestNoMemberStartsWithoutItsDisk(t *testing.T) {
	play(t, fakehetzner.Start, scenario{nodes: 1, run: func(r *rig) {
		r.shape(r.Types[0], r.Images[0], 10)
		r.Apply()
		etcdclient.For(r.Cluster).Put(t, "greeting", "hello")
		node := r.Status().Nodes[0]
		id := slices.Collect(maps.Keys(r.metal.Disks()))[0]
		disk := r.metal.Disks()[id]
		reboot := func(meanwhile func() error) {
			harness.Must(t, r.metal.PowerOff(disk.Machine))
			harness.Must(t, meanwhile())
			harness.Must(t, r.metal.PowerOn(disk.Machine))
			r.awaitBoot(node)
		}

		reboot(func() error { return r.metal.Detach(id) })
		if result := r.Try(r.Applying("--timeout", "10s")...); result.Status == harness.Done {
			t.Fatal("apply succeeds without the disk")
		}
		harness.Equal(r.Home, "members that run", len(r.PIDs()), 0)
		harness.Equal(r.Home, "what is in the mount point", r.on(node, "ls -A "+model.DiskPath("data")), "")

		reboot(func() error { return r.metal.Attach(id, disk.Machine, disk.Device) })
		r.Apply()
		etcdclient.For(r.Cluster).RequireValue(t, "greeting", "hello")
	}})
}

func (r *rig) awaitBoot(node api.NodeStatus) {
	r.t.Helper()
	r.eventually(func(context.Context) error {
		_, err := r.metal.Try(r.machineOf(node), "test -e /run/cloud-init/result.json")
		return err
	})
}

func TestKeysOutliveARotationAndARestore(t *testing.T) {
	play(t, fakehetzner.Start, scenario{nodes: 1, run: func(r *rig) {
		r.Apply()
		r.Run("admin", "rotate-key")
		r.RequireAtRest()
		r.Run("admin", "backup", "drover.backup")
		r.Run("admin", "restore", "drover.backup", "--yes")
		r.Run("admin", "takeover").Says("Took over 1 cluster")
		r.RequireAtRest()
	}})
}
