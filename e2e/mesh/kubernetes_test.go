//go:build e2e && linux

package mesh_test

import (
	"bytes"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/e2e/harness"
	"github.com/drover/drover/e2e/images"
	"github.com/drover/drover/e2e/kubernetes/kubeclient"
)

const release = "1.34.3"

// A pod takes its node's port 8080, so no node has room for two.
const pod = `
apiVersion: v1
kind: Pod
metadata: {name: %s, labels: {app: %[1]s}}
spec:
  nodeSelector: {side: %s}
  terminationGracePeriodSeconds: 1
  containers:
  - name: web
    image: ` + images.Web + `
    imagePullPolicy: Never
    ports: [{containerPort: 8080, hostPort: 8080}]
    readinessProbe: {httpGet: {port: 8080}, periodSeconds: 1, timeoutSeconds: 5}
---
apiVersion: v1
kind: Service
metadata: {name: %[1]s}
spec: {selector: {app: %[1]s}, ports: [{port: 80, targetPort: 8080}]}
`

// A span is Kubernetes with a worker in the east, beside its control plane, and one in the west.
type span struct {
	*harness.Cluster
	program, kubeconfig string
}

func newSpan(t *testing.T, network, west string) *span {
	t.Helper()
	worker := func(side, provider string) api.Pool {
		return api.Pool{Count: 1, Roles: []string{"worker"}, Provider: provider, Labels: map[string]string{"side": side}}
	}
	s := &span{Cluster: onIslands(t, "apps", api.Spec{
		Kind: "kubernetes", Version: release, Network: network, Kubernetes: &api.Kubernetes{Images: images.Spec(t)},
		Update: api.Update{Settle: "0s"},
		Pools: map[string]api.Pool{
			"control": {Count: 1, Roles: []string{"control-plane"}, Provider: "east"}, "east": worker("east", "east"), "west": worker("west", west),
		},
	})}
	s.Patience = 10 * time.Minute
	s.program = kubeclient.Kubectl(t, release)
	return s
}

// kubectl tries until it succeeds.
func (s *span) kubectl(args ...string) (answer string) {
	s.T.Helper()
	if s.kubeconfig == "" {
		s.kubeconfig = s.Env()["KUBECONFIG"]
	}
	harness.Eventually(s.T, func() error {
		command := exec.Command(s.program, args...)
		var complaints bytes.Buffer
		command.Env, command.Stderr = []string{"KUBECONFIG=" + s.kubeconfig, "HOME=" + s.Path("kubectl")}, &complaints
		output, err := command.Output()
		if answer = strings.TrimSpace(string(output)); err != nil {
			return fmt.Errorf("kubectl %q: %w\n%s", args, err, &complaints)
		}
		return nil
	})
	return answer
}

// run starts pods, each on the side that its name begins with, and waits until they are ready.
func (s *span) run(names ...string) {
	s.T.Helper()
	for _, name := range names {
		s.kubectl("apply", "--filename", s.Write(name+".yaml", fmt.Appendf(nil, pod, name, name[:len("east")])))
	}
	s.kubectl(slices.Concat([]string{"wait", "pods", "--for=condition=Ready", "--timeout=5m"}, names)...)
}

// fetch has a pod ask for a page, in a request that fills several packets with the marker.
func (s *span) fetch(from, page string) string {
	s.T.Helper()
	return s.kubectl("exec", from, "--", "/web", "fetch", "http://"+page+"?"+strings.Repeat(marker, 400))
}

func (s *span) addressOf(pod string) string {
	return s.kubectl("get", "pod", pod, "--output=jsonpath={.status.podIP}")
}

func (s *span) requireTalk(from, to string) {
	s.T.Helper()
	harness.Equal(s.Home, "who answers for the Service "+to, s.fetch(from, to+"/"), to)
	harness.Equal(s.Home, "the address that "+to+" sees", s.fetch(from, s.addressOf(to)+":8080/peer"), s.addressOf(from))
}

func TestKubernetesAcrossTwoNetworks(t *testing.T) {
	s := newSpan(t, api.WireGuard, "west")
	west := s.Spec.Pools["west"]
	west.Autoscale = &api.Autoscale{Min: 1, Max: 2, Cooldown: "1s", IdleFor: "5s"}
	s.Spec.Pools["west"] = west
	apart := s.Providers["west"]
	s.Providers["west"] = api.Provider{Kind: api.SandboxProvider, Subnet: "10.244.7.0/24"}
	s.Try(s.Applying()...).Complains(harness.BadInput, "overlaps 10.244.0.0/16")
	s.Providers["west"] = apart
	s.Apply()
	wire := tap(t, hostOf(s.Cluster, "west-1"))
	wire.filter("ip", "udp dport 51820 accept\ndrop")
	s.run("east", "west")
	s.requireTalk("east", "west")
	s.requireTalk("west", "east")
	// On its way to a node, a pod's packet gets its own node's address.
	harness.Equal(s.Home, "the address that a host port sees", s.fetch("east", s.Node("west-1").Address+":8080/peer"), s.Node("east-1").Address)
	mtu, err := hostOf(s.Cluster, "west-1").Output(t.Context(), "sh", "-c", "cat /sys/class/net/veth*/mtu")
	harness.Must(t, err)
	harness.Equal(s.Home, "a pod's MTU", strings.TrimSpace(mtu), "1370")

	pids := processes(s.Cluster)
	s.StartServer("--monitor-interval", "3s")
	s.run("west-pending")
	s.requireTalk("east", "west-pending")
	nodes := s.Status().Nodes
	harness.Equal(s.Home, "nodes with the pod that was pending", len(nodes), 4)
	wire.requireSealed(nodes)
	s.kubectl("delete", "pod", "west-pending")
	harness.Eventually(t, func() error {
		if status := s.Status(); len(status.Nodes) != 3 || status.Operation != nil {
			return fmt.Errorf("there are still %d nodes", len(status.Nodes))
		}
		return nil
	})
	s.requireTalk("west", "east")
	wire.requireSealed(s.Status().Nodes)
	requireSame(s.Cluster, pids)
}

// The same request is seen on the wire of a cluster that has no mesh, until it gets one.
func TestKubernetesGetsAMeshUnderItsPods(t *testing.T) {
	s := newSpan(t, "", "east")
	s.Apply()
	wire, nodes := tap(t, hostOf(s.Cluster, "west-1")), s.Status().Nodes
	s.run("east", "west")
	s.requireTalk("east", "west")
	if _, plain, marked := wire.seen(nodes); len(plain) == 0 || marked == 0 {
		t.Fatalf("with no mesh, the tap sees %d packets, and %d with the marker", len(plain), marked)
	}

	pids := processes(s.Cluster)
	s.Spec.Network = api.WireGuard
	s.Apply()
	s.RequireNothingToDo()
	wire.forget()
	s.requireTalk("east", "west")
	s.requireTalk("west", "east")
	wire.requireSealed(nodes)
	requireSame(s.Cluster, pids)
}
