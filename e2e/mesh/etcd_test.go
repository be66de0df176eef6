//go:build e2e && linux

package mesh_test

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/e2e/etcd/etcdclient"
	"github.com/drover/drover/e2e/harness"
	"github.com/drover/drover/e2e/lab"
)

// A rack is etcd on SSH hosts, of which the first has systemd and the second a strict reverse path filter.
type rack struct {
	*harness.Cluster
	lab      *lab.Lab
	hosts    []*lab.Host
	wire     *wire
	pristine map[*lab.Host]string
}

// traces shows all that a mesh changes on a host, with no tool that a bare one lacks.
const traces = `grep -o '.*:' /proc/net/dev; grep -o '|--.*' /proc/net/fib_trie | sort -u
	grep -c . /proc/net/udp; grep . /proc/sys/net/ipv4/conf/*/rp_filter
	ls -d /run/drover* /run/wireguard /var/lib/drover /etc/systemd/system/drover* 2>/dev/null || true`

// keepers lists the mesh's processes whose command has the word.
const keepers = `for p in /proc/[0-9]*; do case "$(tr '\0' ' ' 2>/dev/null <$p/cmdline)" in "drover agent mesh %s"*) echo ${p#/proc/};; esac; done`

func newRack(t *testing.T, network string, hosts int) *rack {
	t.Helper()
	r := &rack{lab: lab.New(t), pristine: map[*lab.Host]string{}}
	r.Cluster = &harness.Cluster{Home: harness.New(t), Name: "coord", Spec: etcdSpec(""), Spontaneous: etcdclient.Spontaneous}
	r.Fetch(r.Spec)
	r.HideSSH()
	r.hosts = append(r.lab.Hosts(1, lab.Options{Systemd: true}), r.lab.Hosts(hosts-1, lab.Options{})...)
	r.hosts[1].Run("echo 1 >/proc/sys/net/ipv4/conf/all/rp_filter")
	for _, host := range r.hosts {
		r.pristine[host] = host.Run(traces)
	}
	r.Providers = map[string]api.Provider{"rack": r.lab.Provider(r.hosts...)}
	r.Spec.Network, r.Spec.Pools = network, map[string]api.Pool{"main": {Count: 3, Provider: "rack"}}
	r.wire = tap(t, r.hosts[0].Sandbox)
	return r
}

func (r *rack) requireClean(hosts ...*lab.Host) {
	r.T.Helper()
	for _, host := range hosts {
		harness.Equal(r.Home, "what is on "+host.Address, host.Run(traces+"\n"+fmt.Sprintf(keepers, "")), r.pristine[host])
	}
}

// requireKeyStays looks for a host's private key in all that Drover has stored or said.
func (r *rack) requireKeyStays(host *lab.Host) {
	r.T.Helper()
	key := []byte(host.Run("cat /var/lib/drover/*/mesh/key"))
	harness.Must(r.T, filepath.WalkDir(r.Dir, func(path string, entry fs.DirEntry, err error) error {
		if content, _ := os.ReadFile(path); err == nil && entry.Type().IsRegular() && bytes.Contains(content, key) {
			return fmt.Errorf("%s holds a private key", path)
		}
		return err
	}))
	harness.Equal(r.Home, "a private key was printed", bytes.Contains([]byte(r.Transcript()), key), false)
}

// A node joins and a host reboots, and no packet leaves the mesh.
func TestShortEtcd(t *testing.T) {
	r := newRack(t, api.WireGuard, 3)
	r.Resize("main", 1)
	r.Apply()
	etcdclient.For(r.Cluster).Put(t, "greeting", "hello")
	pids := processes(r.Cluster)
	r.Resize("main", 3)
	r.Apply()
	requireSame(r.Cluster, pids)

	r.hosts[0].Reboot()
	awaitHealth(r.Cluster, api.Healthy, "")
	etcdclient.For(r.Cluster).RequireValue(t, "greeting", "hello")
	r.wire.requireSealed(r.Status().Nodes)
	r.requireKeyStays(r.hosts[0])

	r.Do("destroy")
	r.requireClean(r.hosts...)
}

func TestNodesAndTunnelsComeAndGoUnderAClient(t *testing.T) {
	r := newRack(t, api.WireGuard, 4)
	r.Apply()
	traffic, pids := etcdclient.StartTraffic(r.Cluster), processes(r.Cluster)
	keeper := r.hosts[1].Run(fmt.Sprintf(keepers, "keep"))

	r.Resize("main", 4)
	r.AsPlanned(r.Applying()...)
	nodes := r.RequireAtRest().Nodes
	r.Resize("main", 3)
	r.Apply()
	r.wire.requireSealed(nodes)
	requireSame(r.Cluster, pids)
	harness.Equal(r.Home, "the keeper of a node that stayed", r.hosts[1].Run(fmt.Sprintf(keepers, "keep")), keeper)
	r.requireClean(r.hosts[3])

	for _, host := range r.hosts[:2] {
		host.Run("kill -9 $(" + fmt.Sprintf(keepers, "keep") + ")")
	}
	traffic.AwaitWrite()
	r.hosts[0].Reboot()
	awaitHealth(r.Cluster, api.Healthy, "")
	traffic.Finish()
	r.wire.requireSealed(nodes[:3])
	r.requireKeyStays(r.hosts[0])
	r.RequireNothingToDo()

	r.Do("destroy")
	r.requireClean(r.hosts...)
}

func TestSwitchingOnAndOffUnderAClient(t *testing.T) {
	r := newRack(t, "", 3)
	r.Apply()
	traffic, pids, nodes := etcdclient.StartTraffic(r.Cluster), processes(r.Cluster), r.Status().Nodes
	if _, plain, _ := r.wire.seen(nodes); len(plain) == 0 {
		t.Fatal("the tap sees nothing of a cluster without a mesh")
	}

	// A firewall in the way makes it wait, and costs clients nothing.
	r.Spec.Network = api.WireGuard
	r.wire.filter("bridge", "udp dport 51820 drop")
	traffic.Smoothly("switching on", func() {
		waiting := r.Start(r.Applying()...)
		waiting.Await("Let UDP pass both ways on port 51820")
		r.wire.filter("bridge", "")
		waiting.Wait().Exits(harness.Done)
	})
	traffic.AwaitWrite()
	r.wire.forget()
	r.RequireAtRest()
	r.wire.requireSealed(nodes)

	r.Spec.Mesh = &api.Mesh{Port: 4500}
	r.Try(r.Applying()...).Exits(harness.Consent).Says("outage", "from port 51820 to 4500")
	r.Apply("--allow", "outage")
	r.RequireAtRest()

	r.Spec.Network, r.Spec.Mesh = "", nil
	traffic.Smoothly("switching off", func() { r.AsPlanned(r.Applying()...) })
	for _, host := range r.hosts {
		harness.Equal(r.Home, "what is left of the mesh", host.Run("set +e; grep drover /proc/net/dev; ls /var/lib/drover/*/mesh /etc/systemd/system/*_mesh* 2>/dev/null; "+
			fmt.Sprintf(keepers, "")+" || true"), "")
	}
	requireSame(r.Cluster, pids)
	r.RequireNothingToDo()
	traffic.Finish()
}

func TestDroverIsKilledThroughout(t *testing.T) {
	r, random := newRack(t, "", 4), harness.Random(t)
	r.Apply()
	traffic, pids := etcdclient.StartTraffic(r.Cluster), processes(r.Cluster)
	r.Spec.Network = api.WireGuard
	r.KillThroughout(random, r.Applying()...)
	traffic.AwaitWrite()
	r.wire.forget()
	r.Resize("main", 4)
	r.KillThroughout(random, r.Applying()...)
	r.wire.requireSealed(r.RequireAtRest().Nodes)
	r.Spec.Network = ""
	r.KillThroughout(random, r.Applying()...)
	r.RequireAtRest()
	requireSame(r.Cluster, pids)
	traffic.Finish()
}

func TestABrokenMeshIsShownAndMended(t *testing.T) {
	r := newRack(t, api.WireGuard, 4)
	r.Apply()
	traffic, nodes := etcdclient.StartTraffic(r.Cluster), r.Status().Nodes

	r.hosts[1].Run("kill -9 $(" + fmt.Sprintf(keepers, "watch") + ") $(" + fmt.Sprintf(keepers, "keep") + ")")
	awaitHealth(r.Cluster, api.Degraded, "the mesh on main-2 is down")
	r.Run("why", r.Name).Says("the mesh on main-2 is down", "drover start coord")
	r.Do("start")

	r.wire.filter("bridge", fmt.Sprintf("ip saddr %s udp dport 51820 drop", r.hosts[2].Address))
	awaitHealth(r.Cluster, api.Degraded, "main-1 does not hear from main-3")
	r.wire.filter("bridge", "")
	awaitHealth(r.Cluster, api.Healthy, "")

	// A host without systemd starts nothing at its boot, and its member waits for the mesh.
	r.hosts[2].Reboot()
	r.Do("start")

	// A node that is dead keeps no other from joining.
	r.hosts[2].PowerOff()
	r.Do("replace", "main-3")
	traffic.Finish()
	r.wire.requireSealed(append(nodes, r.Node("main-4")))

	// Another build of the agent takes over no tunnel until that ends.
	keeper := r.hosts[1].Run(fmt.Sprintf(keepers, "keep"))
	first := os.Getenv("DROVER_E2E_PROGRAM")
	next := r.Write("next-drover", append(r.Read(first), "another build"...))
	upgraded := "--agent=linux/" + runtime.GOARCH + "=" + next
	r.Do("restart", "main-2", upgraded)
	harness.Equal(r.Home, "the keeper after an upgrade", r.hosts[1].Run(fmt.Sprintf(keepers, "keep")), keeper)
	harness.Equal(r.Home, "the end of the host's program", r.hosts[1].Run("tail -c 13 /var/lib/drover/*/self/drover"), "another build")
	r.hosts[1].Run("kill -9 " + keeper)
	awaitHealth(r.Cluster, api.Healthy, "")

	// The replaced host comes back with the agent that it had.
	r.hosts[2].PowerOn()
	harness.Eventually(t, func() error {
		r.Do("start", upgraded) // It gives a host that it has replaced only a moment to answer.
		_, err := r.hosts[2].Try("test ! -e /var/lib/drover")
		return err
	})
	r.requireClean(r.hosts[2])
}

func TestHostsWithNoRouteAreRefusedUntilTheyHaveAMesh(t *testing.T) {
	r := newRack(t, "", 3)
	r.Providers = map[string]api.Provider{"here": r.lab.Provider(r.hosts[:2]...), "there": r.lab.Provider(r.hosts[2])}
	r.Spec.Pools = map[string]api.Pool{"a": {Count: 2, Provider: "here"}, "b": {Count: 1, Provider: "there"}}
	r.Plan()

	far := r.hosts[2].Address
	near := "{" + r.hosts[0].Address + ", " + r.hosts[1].Address + "}"
	r.wire.filter("bridge", fmt.Sprintf("udp dport 51820 accept\nip saddr %s ip daddr %s drop\nip saddr %[2]s ip daddr %[1]s drop", far, near))
	r.Try(r.Applying()...).Complains(harness.BadInput, "here and there have no route between them", "network: wireguard")
	r.requireClean(r.hosts...)

	r.Spec.Network = api.WireGuard
	r.Apply()
	r.RequireAtRest()
	r.Spec.Network = ""
	r.Try(r.Applying()...).Complains(harness.BadInput, "no route between them")
}
