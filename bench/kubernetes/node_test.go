//go:build e2e && linux

package kubernetes_test

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/bench/contest"
	"github.com/drover/drover/e2e/harness"
	"github.com/drover/drover/e2e/images"
	"github.com/drover/drover/internal/sandbox"
	"github.com/drover/drover/internal/testenv"
)

// patience bounds a command.
const patience = 10 * time.Minute

// A tool keeps one cluster of one node, from begin to end. Only create and upgrade are timed.
type tool interface {
	begin()
	create()
	upgrade()
	end()
	address() string
	kubeconfig() []byte
	// run runs a script on the node, as root.
	run(script string) string
}

// BenchmarkKubeadm creates and upgrades one node, on a new sandbox host with systemd for each turn.
func BenchmarkKubeadm(b *testing.B) {
	testenv.Need(b, sandbox.Privileged() && sandbox.FindSystemd("/") != "", "the hosts need root and systemd's programs")
	tb := contest.Quiet(b)
	ours, etcd := newDrover(tb)
	theirs := newKubeadm(newShelf(tb), etcd)
	contest.Run(b, [2]contest.Side{
		{Name: "drover", Turn: func() contest.Times { return turn(tb, ours) }},
		{Name: "kubeadm", Turn: func() contest.Times { return turn(tb, theirs) }},
	})
}

// turn stops each clock once the tool has returned, the Node is Ready at the version, and kube-proxy is healthy.
// The Node itself may be Ready sooner, which is noted too.
func turn(tb testing.TB, t tool) contest.Times {
	t.begin()
	times := contest.Times{}
	timed := func(task, version string, change func()) {
		began := time.Now()
		change()
		took := time.Since(began)
		cluster := connect(tb, t.kubeconfig(), t.address())
		defer cluster.client.CloseIdleConnections()
		// Finding the cluster is not the tool's time, unless it has left something to wait for.
		if cluster.ready(version) != nil {
			harness.Eventually(tb, func() error { return cluster.ready(version) })
			took = time.Since(began)
		}
		times.Add(task, took)
		if version == oldVersion {
			node, err := cluster.nodeStatus()
			harness.Must(tb, err)
			times.Add("node-ready", node.readySince().Sub(began))
		}
		// A new kubelet may yet restart kubeadm's static pods, which is not counted against it.
		harness.Eventually(tb, func() error { return checkPrograms(t, version) })
		cluster.runPod(task)
	}
	timed("create", oldVersion, t.create)
	timed("upgrade", newVersion, t.upgrade)
	t.end()
	return times
}

// checkPrograms asks the very programs that run on the node for their versions.
func checkPrograms(t tool, version string) error {
	running := t.run(`for process in /proc/[0-9]*; do
		read name 2>/dev/null <$process/comm || continue
		case $name in
		coredns) echo $name ;;
		etcd | kube-* | kubelet) echo $name $($process/exe --version | head -n 1) ;;
		esac
	done`)
	wanted := []string{"coredns", "etcd etcd Version: " + etcdVersion}
	for _, name := range []string{"kube-apiserver", "kube-controller", "kube-scheduler", "kube-proxy", "kubelet"} {
		wanted = append(wanted, fmt.Sprintf("%s Kubernetes v%s", name, version))
	}
	for _, line := range wanted {
		if !strings.Contains(running, line) {
			return fmt.Errorf("the node does not run %s, but:\n%s", line, running)
		}
	}
	return nil
}

type drover struct{ *harness.Cluster }

// newDrover fetches the software of both versions, and also returns the etcd among it.
func newDrover(tb testing.TB) (d drover, etcd string) {
	d = drover{&harness.Cluster{Home: harness.New(tb), Name: "apps", Spec: api.Spec{
		Kind: "kubernetes", Update: api.Update{Settle: "0s"}, Kubernetes: &api.Kubernetes{Images: images.Spec(tb)},
		Pools: map[string]api.Pool{"node": {Count: 1, Roles: []string{"control-plane", "worker"}, Provider: "booted"}},
	}}}
	d.Patience, d.Providers = patience, map[string]api.Provider{"booted": {Kind: api.SandboxProvider, Systemd: true}}
	var fetched []api.Artifact
	for _, d.Spec.Version = range []string{oldVersion, newVersion} {
		fetched = d.Fetch(d.Spec)
	}
	at := slices.IndexFunc(fetched, func(artifact api.Artifact) bool { return artifact.Package == "etcd" })
	return d, filepath.Join(fetched[at].Path, "etcd")
}

func (drover) begin() {}

func (d drover) create() {
	d.Spec.Version = oldVersion
	d.Apply()
}

func (d drover) upgrade() {
	d.Spec.Version = newVersion
	d.Apply("--allow", "irreversible", "--allow", "outage")
}

func (d drover) end() { d.Do("destroy") }

func (d drover) address() string { return d.Status().Nodes[0].Address }

func (d drover) kubeconfig() []byte { return d.Read(d.Env()["KUBECONFIG"]) }

func (d drover) run(script string) string { return d.Run("ssh", d.Name, "node-1", "--", script).Stdout }
