//go:build e2e

package autoscale_test

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/e2e/harness"
	"github.com/drover/drover/e2e/images"
	"github.com/drover/drover/e2e/kubernetes/kubeclient"
	"github.com/drover/drover/internal/sandbox"
	"github.com/drover/drover/internal/testenv"
)

const release = "1.34.3"

// kubectl returns a function that runs the real one, which must succeed.
func (s *scaled) kubectl() func(input string, args ...string) string {
	s.T.Helper()
	program := kubeclient.Kubectl(s.T, release)
	variables := []string{"KUBECONFIG=" + s.Env()["KUBECONFIG"], "HOME=" + s.Path("kubectl")}
	return func(input string, args ...string) string {
		s.T.Helper()
		command := exec.CommandContext(s.T.Context(), program, args...)
		command.Env, command.Stdin, command.Stderr = variables, strings.NewReader(input), s.T.Output()
		output, err := command.Output()
		harness.Must(s.T, err)
		return strings.TrimSpace(string(output))
	}
}

// deployment has pods that take a host port, so that each needs a node of its own.
func deployment(name string, pods int, cpu, spec string) string {
	return fmt.Sprintf(`
apiVersion: apps/v1
kind: Deployment
metadata: {name: %[1]s}
spec:
  replicas: %d
  selector: {matchLabels: {app: %[1]s}}
  template:
    metadata: {labels: {app: %[1]s}}
    spec:
      terminationGracePeriodSeconds: 1
      containers:
      - {name: web, image: %[3]s, imagePullPolicy: Never, ports: [{containerPort: 8080, hostPort: 8080}], resources: {requests: {cpu: %[4]q}}}
      %[5]s
`, name, pods, images.Web, cpu, spec)
}

// A pool grows from no nodes for the pods that wait, and each node goes again once it is idle.
func TestKubernetes(t *testing.T) {
	testenv.Need(t, sandbox.Privileged(), "sandbox hosts need root")
	s := create(t, "apps", api.Spec{
		Kind: "kubernetes", Version: release, Kubernetes: &api.Kubernetes{Images: images.Spec(t)},
		Pools: map[string]api.Pool{
			"control": {Count: 1, Roles: []string{"control-plane"}, Provider: api.SandboxProvider},
			"work": {
				Roles: []string{"worker"}, Provider: api.SandboxProvider, Labels: map[string]string{"tier": "web"},
				Autoscale: &api.Autoscale{Min: 0, Max: 3, Cooldown: "2s", IdleFor: "3s"},
			},
		},
	})
	kubectl := s.kubectl()
	deploy := func(pods int) {
		kubectl(deployment("web", pods, "10m", "nodeSelector: {tier: web}"), "apply", "--filename=-")
		kubectl("", "rollout", "status", "deployment/web", "--timeout=3m")
	}
	podOn := func(node string) string {
		return kubectl("", "get", "pods", "--output=name", "--field-selector=spec.nodeName="+node)
	}

	kubectl(deployment("misfit", 1, "10m", "nodeSelector: {tier: db}"), "apply", "--filename=-")
	s.decides("its node selector or affinity does not match")
	s.requireNodes("work", "")

	deploy(1)
	deploy(2)
	s.does("adding a node to work, because pod default/web-")
	s.Apply()
	s.requireNodes("work", "work-1 work-2")

	// It is the older node that empties, though a plain scale would remove the newer.
	kubectl("", "annotate", podOn("work-1"), "controller.kubernetes.io/pod-deletion-cost=-1")
	kubectl("", "annotate", podOn("work-2"), "cluster-autoscaler.kubernetes.io/safe-to-evict=false")
	deploy(1)
	s.does("removing work-1, because it has been idle for 3s")
	s.requireNodes("work", "work-2")

	// The last worker goes too, once it has no pods.
	deploy(0)
	s.does("removing work-2, because")
	s.requireNodes("work", "")

	// The size of its nodes is remembered, through a restart too.
	s.server.Restart()
	kubectl("", "delete", "deployment/misfit")
	kubectl(deployment("huge", 1, "9000", ""), "apply", "--filename=-")
	harness.Eventually(t, func() error {
		if refused := fmt.Sprint(s.Status().Autoscale[0].Refused); !strings.Contains(refused, "more cpu than a node has") {
			return fmt.Errorf("it refuses %s", refused)
		}
		return nil
	})
	harness.Equal(s.Home, "nodes added", len(s.decisions("adding a node to work, because")), 2)
	t.Log(s.Run("status", s.Name).Stdout, s.decisions(""))
	s.Do("destroy")
}
