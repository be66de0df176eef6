//go:build e2e && linux

package cloud_test

import (
	"context"
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/e2e/cloud/fakehetzner"
	"github.com/drover/drover/e2e/etcd/etcdclient"
	"github.com/drover/drover/e2e/harness"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/provider/cloud"
	"github.com/drover/drover/internal/provider/cloud/cloudtest"
)

func TestShortCloud(t *testing.T) {
	play(t, fakehetzner.Start, scenario{nodes: 1, run: fromACredential})
}

type scenario struct {
	name  string
	nodes int
	run   func(*rig)
}

// TestClouds plays each scenario on each cloud. All end by destroying what they made.
func TestClouds(t *testing.T) {
	for _, cloud := range emulators() {
		for _, s := range []scenario{
			{"FromACredential", 3, fromACredential},
			{"Killed", 3, killed},
			{"Resize", 3, resize},
			{"NewImage", 3, newImage},
			{"StopAndStart", 1, stopAndStart},
			{"Mistakes", 2, mistakes},
			{"DeletedByHand", 3, deletedByHand},
			{"Orphans", 1, orphans},
			{"Takeover", 1, takeover},
		} {
			t.Run(cloud.name+"/"+s.name, func(t *testing.T) { play(t, cloud.start, s) })
		}
	}
}

func play(t *testing.T, start cloudtest.Start, s scenario) {
	r := newRig(t, start, s.nodes)
	s.run(r)
	if len(r.Clusters()) > 0 {
		r.Do("destroy")
	}
	r.requireNoTrace()
}

func fromACredential(r *rig) {
	r.Plan()
	harness.Equal(r.Home, "things after a plan", len(r.census()), 0)
	applied := r.Run(r.Applying()...)
	status := r.RequireAtRest()
	applied.Says("https://" + status.Nodes[0].Public + ":2379")
	r.RequireNothingToDo()
	client := r.fromOutside()
	client.Put(r.t, "greeting", "hello")
	client.RequireValue(r.t, "greeting", "hello")

	node := status.Nodes[0]
	r.Run("ssh", r.Name, node.Name, "--", "sudo", "cloud-init", "schema", "--system").Says("Valid cloud-config")
	shown := strings.Fields(r.on(node, "ssh-keyscan -t ed25519 127.0.0.1 2>/dev/null"))
	if len(shown) != 3 || strings.Contains(r.metal.Machines()[r.machineOf(node)].UserData, shown[2]) {
		r.t.Fatalf("sshd shows %q, want a key that is not in the user data", shown)
	}
	if conn, err := net.DialTimeout("tcp", node.Public+":2380", time.Second); err == nil {
		conn.Close()
		r.t.Fatal("the firewall lets a stranger reach the peers' port")
	}
}

func killed(r *rig) {
	r.shape(r.Types[0], r.Images[0], 10)
	// The first kills come just as the cloud has carried out a request whose reply is lost.
	for call := 1; len(r.metal.Machines()) < 3; call += 3 {
		crash := make(chan struct{})
		r.trap.Set(cloudtest.Fault{Call: call, After: true, Crash: func() { close(crash) }})
		command := r.Start(r.Applying()...)
		r.eventually(func(context.Context) error {
			select {
			case <-crash:
			default:
				if len(r.metal.Machines()) < 3 {
					return fmt.Errorf("request %d never came", call)
				}
			}
			return nil
		})
		command.Kill()
		r.trap.Clear()
	}
	// The rest come while the machines boot and are set up.
	random := harness.Random(r.t)
	for range 4 {
		command := r.Start(r.Applying()...)
		if command.AwaitProgress(1) {
			time.Sleep(time.Duration(random.IntN(2000)) * time.Millisecond)
		}
		command.Kill()
	}
	r.Apply()
	for _, node := range r.RequireAtRest().Nodes {
		r.requireDisk(node, 10)
	}
	harness.Equal(r.Home, "disks", len(r.metal.Disks()), 3)
	r.KillAfter(random, 3, r.Doing("destroy")...)
}

func cloudIDs(status api.Status) (ids []string) {
	for _, node := range status.Nodes {
		ids = append(ids, node.CloudID)
	}
	return ids
}

func resize(r *rig) {
	r.shape(r.Types[0], r.Images[0], 10)
	r.Apply()
	before := cloudIDs(r.Status())
	traffic := etcdclient.StartTraffic(r.Cluster)
	for _, machineType := range r.Types {
		r.shape(machineType, r.Images[0], 20)
		r.Apply(r.ifReaddressed()...)
		traffic.AwaitWrite()
		for _, node := range r.RequireAtRest().Nodes {
			harness.Equal(r.Home, "type of "+node.Name, node.Type, machineType)
			r.requireDisk(node, 20)
		}
	}
	traffic.Finish()
	status := r.Status()
	harness.Equal(r.Home, "the same machines", slices.Equal(cloudIDs(status), before), true)
	item := r.itemOf(status.Nodes[0])
	found, err := r.New().Find(r.t.Context(), r.account(), refOf(item))
	harness.Must(r.t, err)
	harness.Equal(r.Home, "the cloud's own word on the type", found.Type, r.Types[1])
	r.RequireNothingToDo()
}

func refOf(item api.CloudItem) cloud.Ref {
	return cloud.Ref{ClusterID: item.ClusterID, Grounds: "cloud", ID: item.MachineID}
}

func newImage(r *rig) {
	r.shape(r.Types[0], r.Images[0], 10)
	r.Apply()
	before := cloudIDs(r.Status())
	traffic := etcdclient.StartTraffic(r.Cluster)
	r.shape(r.Types[0], r.Images[1], 10)
	r.Apply("--allow", "outage") // The last address that env gave is retired.
	traffic.Finish()
	status := r.RequireAtRest()
	etcdclient.RequireVoters(r.Cluster, status.Nodes)
	if slices.ContainsFunc(cloudIDs(status), func(id string) bool { return slices.Contains(before, id) }) {
		r.t.Fatalf("the machines were %v, and are %v", before, cloudIDs(status))
	}
	harness.Equal(r.Home, "disks", len(r.metal.Disks()), 3)
}

func stopAndStart(r *rig) {
	r.shape(r.Types[0], r.Images[0], 10)
	r.Apply()
	etcdclient.For(r.Cluster).Put(r.t, "greeting", "hello")
	node := r.Status().Nodes[0]
	requireBack := func() {
		r.t.Helper()
		now := r.RequireAtRest().Nodes[0]
		harness.Equal(r.Home, "public address", now.Public, r.metal.Machines()[r.machineOf(now)].Public.String())
		r.fromOutside().RequireValue(r.t, "greeting", "hello")
	}
	r.Do("stop")
	harness.Equal(r.Home, "power", r.metal.Machines()[r.machineOf(node)].On, false)
	harness.Equal(r.Home, "state", r.Status().State, api.Stopped)
	r.Do("start")
	requireBack()

	// Somebody else stops and starts it. The disk comes back by itself, and Drover finds the machine.
	shape := model.Shape{Cluster: r.Name, Type: r.Types[0], Disks: map[string]model.Disk{"data": {GiB: 10}}}
	for _, shape.Off = range []bool{true, false} {
		r.eventually(func(ctx context.Context) error {
			_, err := r.New().Reshape(ctx, r.account(), refOf(r.itemOf(node)), shape)
			return err
		})
	}
	r.awaitBoot(node)
	r.requireDisk(node, 10)
	public, allowed := r.metal.Machines()[r.machineOf(node)].Public.String(), r.ifReaddressed()
	r.applyUntil("health", func(status api.Status) bool { return status.Nodes[0].Public == public && status.Health == api.Healthy }, allowed...)
	requireBack()
}

func mistakes(r *rig) {
	refused := func(words ...string) {
		r.t.Helper()
		result := r.Try(r.Applying()...)
		said := strings.ToLower(result.Stdout + result.Stderr)
		for _, word := range append(words, r.Config.Kind) {
			if result.Status != harness.Failed && result.Status != harness.BadInput || !strings.Contains(said, word) {
				r.t.Fatalf("apply exits %d, and should fail and say %q", result.Status, word)
			}
		}
	}
	r.shape(r.Types[0], r.Images[0], 10)
	r.use(r.Refused)
	refused()
	r.use(r.Config)
	r.shape("no-such-type", r.Images[0], 10)
	refused("no-such-type")
	harness.Equal(r.Home, "things", len(r.census()), 0)

	r.shape(r.Types[0], r.Images[0], 10)
	r.Limit(1)
	r.Resize("main", 3)
	refused("limit")
	r.Resize("main", 1)
	r.Apply()
	r.RequireAtRest()
	harness.Equal(r.Home, "disks", len(r.metal.Disks()), 1)
}

func deletedByHand(r *rig) {
	r.shape(r.Types[0], r.Images[0], 10)
	r.Apply()
	etcdclient.For(r.Cluster).Put(r.t, "greeting", "hello")
	item, whole := r.itemOf(r.Status().Nodes[1]), r.census()
	r.eventually(func(ctx context.Context) error { return r.New().Sweep(ctx, r.account(), item) })
	r.applyUntil("main-4", func(status api.Status) bool { return status.Nodes[2].Name == "main-4" })
	status := r.RequireAtRest()
	harness.Equal(r.Home, "the same number of each thing", maps.Equal(r.census(), whole), true)
	etcdclient.For(r.Cluster).RequireValue(r.t, "greeting", "hello")

	// A machine that does not answer holds up no deletion.
	r.on(status.Nodes[0], "ip link set eth0 down")
}

func orphans(r *rig) {
	r.Apply()
	whole := r.census()
	harness.Equal(r.Home, "orphans at first", len(harness.JSON[api.OrphanList](r.Home, "orphans").Orphans), 0)

	// As after Drover's database was restored from an older backup.
	ref := refOf(r.itemOf(r.Status().Nodes[0]))
	ref.ID = "coord-main-9-" + ref.ClusterID
	r.eventually(func(ctx context.Context) error {
		_, err := r.New().Ensure(ctx, r.account(), cloud.Order{
			Ref: ref, Node: "main-9", UserData: "#cloud-config\n{}\n",
			Shape: model.Shape{Cluster: r.Name, Disks: map[string]model.Disk{"data": {GiB: 10}}},
		})
		return err
	})
	var kinds []string
	for _, orphan := range harness.JSON[api.OrphanList](r.Home, "orphans").Orphans {
		harness.Equal(r.Home, "the orphan's machine", orphan.MachineID, ref.ID)
		kinds = append(kinds, orphan.Kind)
	}
	harness.Equal(r.Home, "orphans", strings.Join(kinds, " "), "machine volume")
	harness.Equal(r.Home, "machines after a listing", len(r.metal.Machines()), 2)

	// A home that knows nothing owns nothing.
	r.Setenv("DROVER_HOME", r.Path("empty"))
	r.Try("orphans", "-f", r.File(), "--remove", "--yes")
	r.Setenv("DROVER_HOME", r.Dir)
	harness.Equal(r.Home, "machines after a stranger's sweep", len(r.metal.Machines()), 2)

	r.Run("orphans", "--remove", "--yes")
	harness.Equal(r.Home, "only the orphans went", maps.Equal(r.census(), whole), true)
	r.RequireAtRest()
}

// takeover goes back to a backup that is older than the cluster, and so lacks its seed.
func takeover(r *rig) {
	r.Run("token", "create", "first", "--role", "viewer") // There is no database to back up until something is stored.
	r.Run("admin", "backup", "drover.backup")
	r.Apply()
	r.Run("admin", "restore", "drover.backup", "--yes")
	r.Try("orphans", "-f", r.File(), "--remove", "--yes").Complains(harness.Failed, "admin takeover")
	r.Run("admin", "takeover", "-f", r.File()).Says("found on its machines")
	r.Run("orphans", "--remove", "--yes").Says("No orphans")
	r.RequireAtRest()
	r.RequireNothingToDo()
}
