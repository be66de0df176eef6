//go:build e2e

package etcd_test

import (
	"context"
	"io"
	"os"
	"testing"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/drover/drover/api"
	"github.com/drover/drover/e2e/etcd/etcdclient"
	"github.com/drover/drover/e2e/harness"
)

func (c *cluster) backup() api.Backup {
	c.T.Helper()
	return harness.JSON[api.Backup](c.Home, "backup", "create", c.Name)
}

func (c *cluster) backups() []api.Backup {
	c.T.Helper()
	return harness.JSON[struct{ Backups []api.Backup }](c.Home, "backup", "list", c.Name).Backups
}

// backedUp returns a cluster, traffic that its backup holds, and the backup.
func backedUp(t *testing.T) (*cluster, *traffic, api.Backup) {
	t.Helper()
	c := created(t, 3)
	traffic := c.startTraffic()
	traffic.Halt()
	return c, traffic, c.backup()
}

// requireRestored fails unless the cluster holds the traffic and not the key "later", and its
// revision has passed one that a client saw.
func (c *cluster) requireRestored(traffic *traffic, seen int64) {
	c.T.Helper()
	c.requireConverged()
	traffic.RequireAllIn(c.Cluster)
	c.requireValue("later", "")
	if revision := c.put("restored", "yes"); revision <= seen {
		c.T.Fatalf("the revision went back from %d to %d", seen, revision)
	}
}

// A restore needs consent, drops what came later, and moves the revision forward, so that a
// client's watch fails and its cache is filled again. Clients keep their settings.
func TestBackupRestoreInPlace(t *testing.T) {
	t.Parallel()
	c, traffic, backup := backedUp(t)
	via, pids := c.access(), c.PIDs()
	c.put("later", "yes")
	c.Try(c.Doing("backup restore", backup.ID)...).Complains(harness.Consent, "--allow data-loss")
	c.RequireUntouched(pids)
	c.requireValue("later", "yes")

	// The second restore must pass the revisions that the first one jumped to.
	for range 2 {
		seen := c.put("later", "yes")
		c.AsPlanned(c.Doing("backup restore", backup.ID, "--allow", "data-loss")...)
		c.requireRestored(traffic, seen)
		harness.Equal(c.Home, "the end of a watch from before", etcdclient.Call(t, via, func(ctx context.Context, client *clientv3.Client) (error, error) {
			answer := <-client.Watch(ctx, "later", clientv3.WithRev(seen))
			return answer.Err(), ctx.Err()
		}), rpctypes.ErrCompacted)
	}

	// What was restored is a cluster like any other.
	c.Do("replace", "main-1")
	c.Do("restart")
	c.requireConverged()
	traffic.RequireAllIn(c.Cluster)
}

// A backup that is taken under load holds every write that was acknowledged before it began.
func TestBackupUnderLoad(t *testing.T) {
	t.Parallel()
	c := created(t, 3)
	traffic := c.startTraffic()
	revision := c.put("before", "yes")
	backup := c.backup()
	traffic.Finish()
	if backup.Position < revision {
		t.Errorf("the backup is at revision %d, before %d", backup.Position, revision)
	}
	c.Do("backup restore", backup.ID, "--allow", "data-loss")
	c.requireValue("before", "yes")
}

// With most members' data gone, nothing forms a new cluster by itself, and a restore is the way out.
func TestBackupRestoreAfterQuorumLoss(t *testing.T) {
	t.Parallel()
	c, traffic, backup := backedUp(t)
	seen, nodes := c.put("later", "yes"), c.Status().Nodes
	c.loseData(nodes[0])
	c.Crash(nodes[1])
	harness.Must(t, os.RemoveAll(nodes[1].Folder))
	c.awaitHealth(api.Unavailable)

	c.Run("why", c.Name).Says("drover backup restore coord")
	c.Try(c.Doing("replace", nodes[0].Name)...).Complains(harness.BadInput, "drover backup restore coord")
	c.Try(c.Applying("--timeout", "5s")...).Complains(harness.Waiting, "drover backup restore coord")
	c.RequireUntouched(map[string]int{nodes[2].Name: nodes[2].Members[0].PID})

	c.Do("backup restore", backup.ID, "--allow", "data-loss")
	c.requireRestored(traffic, seen)
}

// A backup makes a second cluster, and the first is not touched.
func TestBackupRestoreIntoNewCluster(t *testing.T) {
	t.Parallel()
	c, traffic, backup := backedUp(t)
	c.put("later", "yes")
	pids := c.PIDs()
	clone := named(c.Home, "clone", c.Spec)
	clone.Do("backup restore", backup.ID)
	clone.requireAtRest()
	traffic.RequireAllIn(clone.Cluster)
	clone.requireValue("later", "")
	clone.put("cloned", "yes")

	c.requireValue("later", "yes")
	c.requireValue("cloned", "")
	c.requireAtRest()

	// The copy belongs to the same manifest, which can name it, and cannot drop it without consent.
	c.Try(c.Applying()...).Complains(harness.Consent, "--allow data-loss:clone")
	c.Run("plan", "--check", "-f", c.Manifest(c.Name, map[string]api.Spec{c.Name: c.Spec, clone.Name: clone.Spec}))
	c.RequireUntouched(pids)
}

// A backup outlives its cluster, and carries all that it takes to bring that back.
func TestBackupRestoreAfterDestroy(t *testing.T) {
	t.Parallel()
	c, traffic, backup := backedUp(t)
	seen := c.put("later", "yes")
	c.Do("destroy")
	c.RequireEmpty()
	harness.Equal(c.Home, "backups", len(c.backups()), 1)
	c.Do("backup restore", backup.ID)
	c.requireRestored(traffic, seen)
}

// A snapshot that etcd's own client took of an older release is restored in another home.
func TestBackupFromPlainSnapshot(t *testing.T) {
	t.Parallel()
	origin := described(t, 1)
	origin.useVersion(oldest)
	origin.Apply()
	traffic := origin.startTraffic()
	traffic.Halt()
	snapshot := etcdclient.Call(t, origin.access(), func(ctx context.Context, client *clientv3.Client) ([]byte, error) {
		stream, err := client.Snapshot(ctx)
		if err != nil {
			return nil, err
		}
		defer stream.Close()
		return io.ReadAll(stream)
	})
	origin.Do("destroy")

	c := created(t, 3)
	seen := c.put("later", "yes")
	imported := harness.JSON[api.Backup](c.Home, "backup", "import", c.Name, c.Write("snapshot.db", snapshot))
	c.requireValue("later", "yes")
	c.Do("backup restore", imported.ID, "--allow", "data-loss")
	c.requireRestored(traffic, seen)
}

// A backup that is damaged or missing is found out before any member stops.
func TestBackupDamaged(t *testing.T) {
	t.Parallel()
	c, traffic, backup := backedUp(t)
	c.put("later", "yes")
	pids, whole := c.PIDs(), c.Read(backup.Path)
	flipped := append([]byte{}, whole...)
	flipped[len(flipped)/2] ^= 0xff

	for name, content := range map[string][]byte{"flipped.db": flipped, "cut.db": whole[:len(whole)/3], "text.db": []byte("no snapshot"), "empty.db": nil} {
		c.Try("backup", "import", c.Name, c.Write(name, content)).Complains(harness.BadInput, "the file is not a usable etcd snapshot")
	}
	harness.Equal(c.Home, "backups", len(c.backups()), 1)
	c.Try(c.Doing("backup restore", "no-such-backup", "--allow", "data-loss")...).Complains(harness.BadInput, "no-such-backup")

	restore := c.Doing("backup restore", backup.ID, "--allow", "data-loss")
	harness.Must(t, os.Remove(backup.Path))
	c.Try(restore...).Complains(harness.Failed, backup.ID)
	harness.Must(t, os.WriteFile(backup.Path, flipped, 0o600))
	c.Try(restore...).Complains(harness.Failed, backup.ID, "damaged")

	// No later command carries out the restore that failed.
	harness.Must(t, os.WriteFile(backup.Path, whole, 0o600))
	c.Apply()
	c.RequireUntouched(pids)
	c.requireValue("later", "yes")
	c.requireConverged()
	traffic.RequireAllIn(c.Cluster)
}
