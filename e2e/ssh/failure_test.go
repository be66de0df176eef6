//go:build e2e

package ssh_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/e2e/etcd/etcdclient"
	"github.com/drover/drover/e2e/harness"
	"github.com/drover/drover/e2e/lab"
	"github.com/drover/drover/internal/host"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/provider/ssh"
)

// With systemd, members come back from a reboot or a power cut while no Drover runs. Without it they need an apply.
func TestFailureReboots(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	hosts := r.lab.Hosts(2, lab.Options{Systemd: true, Disks: map[string]int{"/mnt/data": 400}})
	plain := r.lab.Host(lab.Options{Disks: map[string]int{"/mnt/data": 400}})
	r.editPool(func(pool *api.Pool) { pool.Volumes = map[string]api.Volume{"data": {Path: "/mnt/data"}} })
	traffic := r.create(append(hosts, plain)...)

	plain.Reboot()
	hosts[0].Reboot()
	traffic.AwaitWrite()
	for _, host := range hosts {
		host.PowerOff()
	}
	for _, host := range hosts {
		host.PowerOn()
	}
	traffic.AwaitWrite()

	harness.Equal(r.Home, "the member without systemd", r.nodeOn(plain).Members[0].State, "dead")
	r.Run("why", r.Name).Says(r.nodeOn(plain).Name)
	pids := r.PIDs()
	r.Apply()
	r.RequireUntouched(pids)
	r.requireConverged()
	traffic.Finish()
}

// A connection that breaks while software is sent is made again, and leaves no half behind.
func TestFailureCutUpload(t *testing.T) {
	t.Parallel()
	harness.New(t).Fetch(etcdSpec(newest))
	r := newRig(t)
	hosts := r.lab.Hosts(3, lab.Options{Minimal: true})
	proxy := hosts[0].Proxy(0)
	r.use(hosts...)
	r.Providers[rack].AllHosts()[0] = proxy.Entry()
	r.Apply()
	traffic := etcdclient.StartTraffic(r.Cluster)

	proxy.CutAfter(3 << 20)
	r.Spec.Version = newest
	r.Apply()
	harness.Equal(r.Home, "cuts", proxy.Cuts(), 1)
	const artifacts = "ls -A /var/lib/drover/*/artifacts"
	harness.Equal(r.Home, "the software behind the cut", hosts[0].Run(artifacts), hosts[1].Run(artifacts))
	r.requireConverged()
	traffic.Finish()
}

// A roll stands still while a zone is cut off, the other zones serve, and it goes on by itself.
func TestFailureZoneCutInMidRoll(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	zones := map[string][]*lab.Host{
		"a": r.lab.Hosts(2, lab.Options{Zone: "a", Systemd: true}),
		"b": r.lab.Hosts(2, lab.Options{Zone: "b", Minimal: true}),
		"c": r.lab.Hosts(1, lab.Options{Zone: "c"}),
	}
	traffic := r.createWithDefaults(slices.Concat(zones["a"], zones["b"], zones["c"])...)
	nodes := r.Status().Nodes

	r.Set(setting, "20000")
	roll := r.Start(r.Applying()...)
	first := roll.Await(`step \d+ of \d+: restart (main-\d+), done`)[1]
	cut := zones["a"]
	if nodes[slices.IndexFunc(nodes, func(node api.NodeStatus) bool { return node.Name == first })].Zone == "a" {
		cut = zones["b"]
	}
	r.lab.Cut(cut...)
	t.Cleanup(r.lab.Heal)
	roll.Await(waitsFor("(" + regexp.QuoteMeta(cut[0].Address) + "|" + regexp.QuoteMeta(cut[1].Address) + ")"))
	traffic.AwaitWrite()
	r.Run("why", r.Name).Says(cut[0].Address, cut[1].Address)
	harness.Equal(r.Home, "members that run outside the zone", len(r.PIDs()), 3)

	r.lab.Heal()
	roll.Wait().Exits(harness.Done)
	r.requireConverged()
	traffic.Finish()
}

// A full disk holds up a change, which restarts nobody until there is room.
func TestFailureFullDisk(t *testing.T) {
	t.Parallel()
	const disk = "/mnt/drover"
	harness.New(t).Fetch(etcdSpec(newest))
	r := newRig(t)
	hosts := r.lab.Hosts(3, lab.Options{Systemd: true, Disks: map[string]int{disk: 700}})
	r.use(hosts...)
	r.edit(func(p *api.Provider) { p.Folder = disk })
	r.Apply()
	traffic, pids := etcdclient.StartTraffic(r.Cluster), r.PIDs()

	free := hosts[2].Fill(disk)
	r.Spec.Version = newest
	upgrade := r.Start(r.Applying()...)
	upgrade.Await(waitsFor("(full|space)"))
	r.Run("why", r.Name).Says(r.nodeOn(hosts[2]).Name, "no space left")
	traffic.AwaitWrite()
	r.RequireUntouched(harness.Except(pids, r.nodeOn(hosts[2]).Name))

	free()
	upgrade.Wait().Exits(harness.Done)
	r.requireConverged()
	traffic.Finish()
}

// A host that boots without its data disk writes nothing under the mount point, and is not replaced.
func TestFailureMissingMount(t *testing.T) {
	t.Parallel()
	const disk = "/mnt/data"
	r := newRig(t)
	hosts := r.lab.Hosts(3, lab.Options{Systemd: true, Disks: map[string]int{disk: 400}})
	r.editPool(func(pool *api.Pool) { pool.Volumes = map[string]api.Volume{"data": {Path: disk}} })
	traffic := r.create(hosts...)
	bare := hosts[1]
	node := r.nodeOn(bare).Name

	bare.Run("mv /etc/lab/mount /etc/lab/later; touch /etc/lab/mount")
	bare.Reboot()
	pids := r.PIDs()
	r.Set(setting, "20000")
	roll := r.Start(r.Applying()...)
	roll.Await(waitsFor(disk))
	r.Run("why", r.Name).Says(node, disk)
	harness.Equal(r.Home, "what is under the mount point", bare.Run("ls -A "+disk), "")
	r.RequireUntouched(pids)

	bare.Run("mv /etc/lab/later /etc/lab/mount; sh /etc/lab/mount")
	roll.Wait().Exits(harness.Done)
	harness.Equal(r.Home, "the node on the host", r.nodeOn(bare).Name, node)
	r.requireConverged()
	traffic.Finish()
}

// Drover is killed again and again through each kind of change, and the same command finishes it.
func TestFailureDroverIsKilled(t *testing.T) {
	t.Parallel()
	r, random := newRig(t), harness.Random(t)
	hosts := r.mixedHosts()
	r.use(hosts...)
	r.KillThroughout(random, r.Applying()...)
	r.requireConverged()
	traffic := etcdclient.StartTraffic(r.Cluster)

	r.Set(setting, "20000")
	r.KillThroughout(random, r.Applying()...)
	r.requireConverged()

	hosts[0] = r.lab.Host(lab.Options{Zone: "a", Systemd: true})
	r.list(hosts...)
	r.KillThroughout(random, r.Applying()...)
	r.requireConverged()

	for _, command := range [][]string{r.Doing("replace", hosts[0].Address), r.Doing("restart", "--reboot")} {
		r.KillAfter(random, 2, command...)
		for r.Status().Operation != nil && r.KillAfter(random, 1+random.IntN(3), r.Applying()...) {
			traffic.AwaitWrite()
		}
		r.requireOn(hosts...)
		r.requireConverged()
	}
	traffic.Finish()

	for len(r.Clusters()) > 0 {
		r.KillAfter(random, 1+random.IntN(3), r.Doing("destroy")...)
	}
	r.RequireEmpty()
}

// A dead host is replaced without it, and wiped if it comes back. A cluster is destroyed without one too.
func TestFailureLostHosts(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	hosts := r.lab.Hosts(4, lab.Options{Systemd: true})
	traffic := r.create(hosts[:3]...)
	r.list(hosts...)
	r.Apply()
	dead := r.hostOf(r.leader())

	r.powerOff(dead)
	r.Run("status", r.Name).Says("degraded", dead.Address)
	r.Do("replace", dead.Address).Says(dead.Address + " does not answer")
	r.requireConverged()
	r.Run("status", r.Name).Says("drover host forget coord " + dead.Address)
	r.Apply()

	pids := r.PIDs()
	r.powerOn(dead)
	r.Run("status", r.Name).Says(dead.Address + " is back")
	r.Apply()
	r.requireClean(dead)
	r.RequireUntouched(pids)
	r.requireConverged()
	traffic.Finish()

	dead = hosts[3]
	r.powerOff(dead)
	r.Do("destroy").Says("left behind", "host release")
	r.RequireEmpty()
	r.powerOn(dead)
	r.Run("host", "release", "-f", r.File(), dead.Address, "--yes")
	r.requireClean(dead)
}

// A dead host that leaves the manifest is replaced by the one that takes its place there.
func TestFailureADeadHostIsDropped(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	hosts := r.lab.Hosts(4, lab.Options{Minimal: true})
	traffic := r.create(hosts[:3]...)
	r.powerOff(hosts[0])
	r.list(hosts[1:]...)
	r.Apply()
	r.requireOn(hosts[1:]...)
	r.Do("host forget", hosts[0].Address)
	harness.Equal(r.Home, "warnings", strings.Join(r.Status().Warnings, "\n"), "")
	r.requireConverged()
	traffic.Finish()
}

// Once another Drover has changed the cluster, the machine refuses the one before, old connection or new.
func TestFailureAnOldEpochIsRefused(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	server := r.lab.Host(lab.Options{Systemd: true})
	r.use(server)
	r.Apply()
	node, claim := r.nodeOn(server), map[string]string{}
	for line := range strings.Lines(server.Run("cat /var/lib/drover.claim")) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), " ")
		claim[name] = value
	}
	source := ssh.New(ssh.Options{
		Installation: func(context.Context) (string, error) { return claim["installation"], nil },
		HostKeys:     noPins{}, Home: t.TempDir(), Getenv: func(string) string { return "" }, Executable: os.Getenv("DROVER_E2E_PROGRAM"),
	})
	defer source.Close()
	machine := model.Machine{
		ID: path.Base(node.Folder), Provider: r.lab.OpenProvider(server), Created: true,
		Location: model.Location{Folder: node.Folder, Platform: "linux/" + runtime.GOARCH},
	}

	// This connection takes the place of the apply's.
	epoch, err := strconv.ParseInt(server.Run(`grep -aho '"epoch":[0-9]*' `+node.Folder+`/fence.* | cut -d: -f2 | sort -n | tail -1`), 10, 64)
	harness.Must(t, err)
	fence := host.Claim{Cluster: claim["cluster"], Epoch: epoch, Connection: 1 << 40}
	old, err := source.Connect(t.Context(), machine, fence)
	harness.Must(t, err)
	defer old.Close()
	harness.Must(t, old.Authorize(t.Context(), nil))

	r.Do("restart", "--allow", "outage")
	pids := r.PIDs()
	fence.Connection++
	_, again := source.Connect(t.Context(), machine, fence)
	for what, err := range map[string]error{
		"a stop": old.Stop(t.Context(), node.Members[0].Name), "a new connection": again, "a deletion": source.Delete(t.Context(), machine, fence),
	} {
		harness.Equal(r.Home, fmt.Sprintf("%s, which gave %v, is refused", what, err), errors.Is(err, model.ErrFenced), true)
	}
	r.RequireUntouched(pids)
	r.requireConverged()
}
