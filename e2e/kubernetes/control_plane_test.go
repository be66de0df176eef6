//go:build e2e

package kubernetes_test

import (
	"bytes"
	"fmt"
	"maps"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/e2e/harness"
	"github.com/drover/drover/e2e/kubernetes/kubeclient"
)

// The releases of Kubernetes under test.
const (
	olderRelease = "1.33.4"
	newerRelease = "1.34.3"
)

// A plane is a cluster with the real kubectl pointed at it.
type plane struct {
	*harness.Cluster
	program string
	// stranded is set while a stage has not run to its end.
	stranded bool
}

// newPlane describes a control plane on local machines, and fetches its software.
func newPlane(t *testing.T, version string) *plane {
	t.Helper()
	p := &plane{program: kubeclient.Kubectl(t, newerRelease), Cluster: &harness.Cluster{Home: harness.New(t), Name: "apps", Spec: api.Spec{
		Kind: "kubernetes", Version: version, Kubernetes: &api.Kubernetes{},
		Pools: map[string]api.Pool{"control": {Count: 1, Roles: []string{"control-plane"}}},
	}}}
	p.Patience = 10 * time.Minute
	p.Fetch(p.Spec)
	return p
}

// stage runs a subtest, unless one before it ended early.
func (p *plane) stage(name string, body func()) {
	parent := p.T.(*testing.T)
	if p.stranded {
		return
	}
	parent.Run(name, func(t *testing.T) {
		p.T, p.stranded = t, true
		defer func() { p.T = parent }()
		body()
		p.stranded = false
	})
}

// kubeconfig returns a copy of what env gives now.
func (p *plane) kubeconfig() string {
	p.T.Helper()
	return p.Write(fmt.Sprintf("kubeconfig-%d", time.Now().UnixNano()), p.Read(p.Env()["KUBECONFIG"]))
}

func (p *plane) tryKubectl(kubeconfig string, args ...string) (string, error) {
	command := exec.Command(p.program, append([]string{"--request-timeout=20s"}, args...)...)
	var complaints bytes.Buffer
	command.Env, command.Stderr = []string{"KUBECONFIG=" + kubeconfig, "HOME=" + p.Path("kubectl")}, &complaints
	output, err := command.Output()
	if err != nil {
		err = fmt.Errorf("kubectl %s: %w\n%s", args[0], err, &complaints)
	}
	return strings.TrimSpace(string(output)), err
}

// kubectl must succeed, with what env gives now.
func (p *plane) kubectl(args ...string) string {
	p.T.Helper()
	output, err := p.tryKubectl(p.Env()["KUBECONFIG"], args...)
	harness.Must(p.T, err)
	return output
}

// asToken returns a kubeconfig for the present endpoint, with a token in place of the certificate.
func (p *plane) asToken(token string) string {
	p.T.Helper()
	config := p.kubeconfig()
	for _, edit := range [][]string{{"set-credentials", "token", "--token=" + token}, {"set-context", "--current", "--user=token"}} {
		_, err := p.tryKubectl(config, append([]string{"config"}, edit...)...)
		harness.Must(p.T, err)
	}
	return config
}

func (p *plane) endpoint() string {
	p.T.Helper()
	return strings.TrimPrefix(p.Status().Endpoints["api"][0], "https://")
}

// processes returns the PID of each member, by NODE/MEMBER.
func (p *plane) processes() map[string]int {
	p.T.Helper()
	pids := map[string]int{}
	for _, node := range p.Status().Nodes {
		for _, member := range node.Members {
			pids[node.Name+"/"+member.Name] = member.PID
		}
	}
	return pids
}

// requireRestarted fails unless, of the members that are still there, just the named have a new process.
func (p *plane) requireRestarted(before map[string]int, want ...string) {
	p.T.Helper()
	var got []string
	now := p.processes()
	for _, member := range slices.Sorted(maps.Keys(before)) {
		if pid, exists := now[member]; exists && pid != before[member] {
			got = append(got, member)
		}
	}
	harness.Equal(p.Home, "restarted", strings.Join(got, " "), strings.Join(want, " "))
}

// requireSettled fails unless all members are healthy, Kubernetes' own on Spec's version, with nothing left to do.
func (p *plane) requireSettled() {
	p.T.Helper()
	status := p.Status()
	harness.Equal(p.Home, "state", status.State, api.Ready)
	harness.Equal(p.Home, "health", status.Health, api.Healthy)
	for _, node := range status.Nodes {
		for _, member := range node.Members {
			harness.Equal(p.Home, "health of "+node.Name+"/"+member.Name, member.Health, "healthy")
			if slices.Contains([]string{"apiserver", "controller-manager", "scheduler", "kubelet"}, member.Name) {
				harness.Equal(p.Home, "version of "+node.Name+"/"+member.Name, member.Version, p.Spec.Version)
			}
		}
	}
	p.RequireNothingToDo()
}

// requireControllers fails unless a controller-manager leads: only that gives a new namespace its account.
func (p *plane) requireControllers() {
	p.T.Helper()
	namespace := fmt.Sprintf("probe-%d", time.Now().UnixNano())
	p.kubectl("create", "namespace", namespace)
	config := p.kubeconfig()
	harness.Eventually(p.T, func() error {
		_, err := p.tryKubectl(config, "get", "serviceaccount", "default", "--namespace", namespace)
		return err
	})
}

func requireContains(t testing.TB, what, text, want string) {
	t.Helper()
	if !strings.Contains(text, want) {
		t.Fatalf("%s lacks %q:\n%.2000s", what, want, text)
	}
}
