//go:build e2e

package etcd_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"syscall"
	"testing"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/drover/drover/api"
	"github.com/drover/drover/e2e/etcd/etcdclient"
	"github.com/drover/drover/e2e/harness"
)

// A cluster keeps its data and addresses through a stop, and through the end of all its processes.
func TestLifecycleStopAndStart(t *testing.T) {
	t.Parallel()
	c := created(t, 3)
	traffic := c.startTraffic()
	c.Do("stop")
	harness.Equal(c.Home, "state", c.Status().State, api.Stopped)
	harness.Equal(c.Home, "members that run", len(c.PIDs()), 0)
	c.RequireNoStrays()

	c.Set(setting, "20000")
	c.Apply().Says("drover start coord")
	harness.Equal(c.Home, "members that run after an apply", len(c.PIDs()), 0)
	c.Do("start")
	c.requireConverged()
	traffic.AwaitWrite()

	harness.Must(t, c.KillAll())
	c.Run("why", c.Name).Says("drover start coord")
	c.Do("start")
	c.requireConverged()
	traffic.Finish()
}

// Defragmenting gives space back without a restart, also once a full database refuses writes.
func TestLifecycleDefragment(t *testing.T) {
	t.Parallel()
	const quota = 16 << 20
	c := described(t, 3)
	c.Set("quota-backend-bytes", fmt.Sprint(quota))
	c.Apply()
	pids, traffic := c.PIDs(), c.startTraffic()
	c.AsPlanned(c.Doing("defragment")...)
	traffic.Halt()

	etcdclient.Call(t, c.access(), func(ctx context.Context, client *clientv3.Client) (full bool, err error) {
		for err == nil {
			_, err = client.Put(ctx, "large", strings.Repeat("x", 512<<10))
		}
		if errors.Is(err, rpctypes.ErrNoSpace) {
			return true, nil
		}
		return false, err
	})
	c.Run("status", c.Name).Says("drover defragment coord --compact")
	c.Do("defragment", "--compact")
	c.put("after", "room")
	if size := c.largestDatabase(); size > quota/2 {
		t.Errorf("a database still has %d bytes", size)
	}
	c.requireConverged()
	c.RequireUntouched(pids)
	traffic.RequireAllIn(c.Cluster)
}

// Each member serves etcd's own metrics on the port that the manifest names.
func TestLifecycleMetrics(t *testing.T) {
	t.Parallel()
	c := created(t, 3)
	c.Spec.Metrics = &api.Metrics{Port: metricsPort}
	c.Apply()
	c.requireConverged()
	urls := c.Status().Endpoints["metrics"]
	harness.Equal(c.Home, "metrics endpoints", len(urls), 3)
	scraper := http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: harness.Patience}
	for _, url := range urls {
		answer, err := scraper.Get(strings.TrimSuffix(url, "/metrics") + "/metrics")
		harness.Must(t, err)
		page, err := io.ReadAll(answer.Body)
		harness.Must(t, errors.Join(err, answer.Body.Close()))
		if !strings.Contains(url, fmt.Sprint(":", metricsPort)) || !strings.Contains(string(page), "etcd_server_has_leader 1") {
			t.Errorf("%s does not serve etcd's metrics:\n%.300s", url, page)
		}
	}
}

// A detached change outlives its command, can be watched, and its runner leaves when it is done.
func TestLifecycleDetach(t *testing.T) {
	t.Parallel()
	c := described(t, 3)
	c.Apply("--detach").Says("drover operation watch")
	c.Run("operation", "watch", c.Name)
	c.requireConverged()

	traffic := c.startTraffic()
	c.Spec.Update.Settle = "1s"
	c.Set(setting, "20000")
	var outcome harness.Outcome
	c.Apply("--detach", "-o", "json").Decode(&outcome)
	harness.Equal(c.Home, "ended before its command", outcome.Operations[0].State.Ended(), false)
	c.Run("operation", "watch", outcome.Operations[0].ID)
	c.requireConverged()
	traffic.Finish()
}

// Nothing needs root, and no secret is open to other users.
func TestLifecycleOrdinaryUser(t *testing.T) {
	t.Parallel()
	c := described(t, 3)
	c.Spec.Source = &api.Source{Kind: api.SourcePath, Path: c.Write("software/etcd", c.Read(c.program(usual)))}
	c.DropRoot()
	c.Apply()
	traffic := c.startTraffic()
	for node, pid := range c.PIDs() {
		process, err := os.Stat(fmt.Sprint("/proc/", pid))
		harness.Must(t, err)
		harness.Equal(c.Home, node+" runs as root", process.Sys().(*syscall.Stat_t).Uid == 0, false)
	}
	for _, path := range []string{c.Dir, c.Env()["ETCDCTL_KEY"]} {
		file, err := os.Stat(path)
		harness.Must(t, err)
		harness.Equal(c.Home, "the rights of others to "+path, file.Mode().Perm()&0o077, 0)
	}
	c.Do("replace", "main-1")
	c.Do("restart")
	c.Do("backup create")
	c.requireConverged()
	traffic.Finish()
}

// A mistaken destroy with --keep can be taken back, until the cluster is purged.
func TestLifecycleKeepRecoverPurge(t *testing.T) {
	t.Parallel()
	c := created(t, 3)
	traffic := c.startTraffic()
	c.Do("destroy", "--keep", "7d")
	status := c.Status()
	harness.Equal(c.Home, "state", status.State, api.Deleted)
	harness.Equal(c.Home, "recoverable", status.RecoverableUntil.IsZero(), false)
	harness.Equal(c.Home, "members that run", len(c.PIDs()), 0)
	c.Try(c.Applying()...).Complains(harness.BadInput, "drover recover coord", "drover purge coord")

	c.Do("recover")
	c.requireConverged()
	traffic.Finish()

	c.Try(c.Doing("purge")...).Complains(harness.BadInput, "nothing to purge")
	c.Do("destroy", "--keep", "7d")
	c.Do("purge")
	c.RequireEmpty()
}

// An abandoned cluster is forgotten, listed, and goes on serving.
func TestLifecycleAbandon(t *testing.T) {
	t.Parallel()
	c := created(t, 3)
	c.put("kept", "yes")
	via, nodes := c.access(), c.Status().Nodes
	result := c.Do("destroy", "--abandon")
	harness.Equal(c.Home, "clusters", len(c.Clusters()), 0)
	via.RequireValue(t, "kept", "yes")

	// A new cluster of the same name neither adopts nor sweeps its machines.
	c.Apply()
	c.requireValue("kept", "")
	c.Do("destroy")
	via.RequireValue(t, "kept", "yes")

	for _, node := range nodes {
		result.Says(node.Folder, node.Address, fmt.Sprint(node.Members[0].PID))
		c.Crash(node)
		harness.Must(t, os.RemoveAll(node.Folder))
	}
}
