//go:build e2e

package kubernetes_test

import (
	"crypto/tls"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/e2e/harness"
	"github.com/drover/drover/e2e/images"
	"github.com/drover/drover/e2e/lab"
)

// workers is a cluster on SSH hosts, with the test images.
type workers struct {
	*plane
	hosts []*lab.Host
}

// newWorkers gives each pool the hosts whose label pool names it.
func newWorkers(t *testing.T, pools map[string]api.Pool, hosts ...lab.Options) *workers {
	t.Helper()
	site := lab.New(t)
	w := &workers{plane: newPlane(t, newerRelease)}
	for _, options := range hosts {
		w.hosts = append(w.hosts, site.Host(options))
	}
	w.Providers = map[string]api.Provider{"site": site.Provider(w.hosts...)}
	for name, pool := range pools {
		pool.Provider, pool.Hosts = "site", workerPool(name)
		pools[name] = pool
	}
	w.Spec.Pools, w.Spec.Kubernetes.Images = pools, images.Spec(t)
	w.Fetch(w.Spec)
	return w
}

func workerPool(name string) map[string]string { return map[string]string{"pool": name} }

func (w *workers) hostOf(node string) *lab.Host {
	w.T.Helper()
	address := w.Node(node).Address
	return w.hosts[slices.IndexFunc(w.hosts, func(host *lab.Host) bool { return host.ClusterAddress == address })]
}

// The pods resolve their own Service all the time, and have a volume, a host port and a budget.
const workerApplication = `
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: %d
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers:
      - name: web
        image: %s
        imagePullPolicy: Never
        env: [{name: WATCH, value: web.default.svc.cluster.local.}]
        ports: [{containerPort: 8080, hostPort: 8080}]
        readinessProbe: {httpGet: {port: 8080}, periodSeconds: 1, timeoutSeconds: 5}
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec: {selector: {app: web}, ports: [{port: 80, targetPort: 8080}]}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: web}
spec: {selector: {matchLabels: {app: web}}, minAvailable: 1}
`

// deploy puts one pod on each of so many nodes.
func (w *workers) deploy(pods int) {
	w.T.Helper()
	w.kubectl("apply", "--filename", w.Write("web.yaml", fmt.Appendf(nil, workerApplication, pods, images.Web)))
	w.awaitPods(pods)
}

type workerPod struct{ name, node, address, container string }

// pods returns those that are ready and stay.
func (w *workers) pods() []workerPod {
	w.T.Helper()
	var list struct {
		Items []struct {
			Metadata struct{ Name, DeletionTimestamp string }
			Spec     struct{ NodeName string }
			Status   struct {
				PodIP             string
				ContainerStatuses []struct {
					ContainerID string
					Ready       bool
				}
			}
		}
	}
	harness.Must(w.T, json.Unmarshal([]byte(w.kubectl("get", "pods", "--selector=app=web", "--output=json")), &list))
	var pods []workerPod
	for _, pod := range list.Items {
		if containers := pod.Status.ContainerStatuses; pod.Metadata.DeletionTimestamp == "" && len(containers) == 1 && containers[0].Ready {
			pods = append(pods, workerPod{pod.Metadata.Name, pod.Spec.NodeName, pod.Status.PodIP, containers[0].ContainerID})
		}
	}
	return pods
}

func (w *workers) awaitPods(count int) {
	w.T.Helper()
	harness.Eventually(w.T, func() error {
		if pods := w.pods(); len(pods) != count {
			return fmt.Errorf("the pods that are ready are %v", pods)
		}
		return nil
	})
}

func (w *workers) field(object, path string) string {
	w.T.Helper()
	return w.kubectl("get", object, "--output=jsonpath={"+path+"}")
}

func (w *workers) exec(pod string, args ...string) string {
	w.T.Helper()
	return w.kubectl(append([]string{"exec", pod, "--", "/web"}, args...)...)
}

func (w *workers) tryExec(pod string, args ...string) error {
	_, err := w.tryKubectl(w.Env()["KUBECONFIG"], append([]string{"exec", pod, "--", "/web"}, args...)...)
	return err
}

// undisturbed fails if a change restarts a container, or makes one of the pods' lookups fail.
func (w *workers) undisturbed(change func()) {
	w.T.Helper()
	tally := func(pod workerPod) (resolved, failed int) {
		_, err := fmt.Sscan(w.exec(pod.name, "fetch", "http://127.0.0.1:8080/tally"), &resolved, &failed)
		harness.Must(w.T, err)
		return resolved, failed
	}
	before, counts := w.pods(), map[string]int{}
	for _, pod := range before {
		counts[pod.name], _ = tally(pod)
	}
	change()
	w.awaitPods(len(before))
	if after := w.pods(); !slices.Equal(before, after) {
		w.T.Fatalf("the pods were %v, and are %v", before, after)
	}
	for _, pod := range before {
		if resolved, failed := tally(pod); failed > 0 || resolved == counts[pod.name] {
			w.T.Fatalf("%s has resolved its name %d times, and failed to %d times:\n%s", pod.name, resolved, failed, w.kubectl("logs", pod.name, "--tail=9"))
		}
	}
}

// askKubelet verifies its certificate, and shows none.
func (w *workers) askKubelet(node string) (status string, state *tls.ConnectionState) {
	w.T.Helper()
	transport := &http.Transport{TLSClientConfig: &tls.Config{RootCAs: w.client().TLS.RootCAs}, DisableKeepAlives: true}
	response, err := (&http.Client{Transport: transport, Timeout: harness.Patience}).Get("https://" + w.Node(node).Address + ":10250/pods")
	harness.Must(w.T, err)
	defer response.Body.Close()
	return response.Status, response.TLS
}

func (w *workers) anonymousStatus(node string) string {
	status, _ := w.askKubelet(node)
	return status
}

func (w *workers) servingSerial(node string) string {
	_, state := w.askKubelet(node)
	return state.PeerCertificates[0].SerialNumber.String()
}

// requireBare fails unless a host has no process, mount, link, cgroup or rule of a worker's. The
// rules can be read only while the host has Drover's nft.
func (w *workers) requireBare(on *lab.Host) {
	w.T.Helper()
	harness.Equal(w.Home, "what is left on "+on.Options.Name, on.Run(`set +e
		cat /proc/[0-9]*/comm 2>/dev/null | grep -E '^(web|containerd|coredns|kube|haproxy)'
		grep -E 'kubelet|drover-containerd|netns' /proc/self/mounts
		grep -E 'drover|veth' /proc/net/dev
		grep 10.96.0.10 /proc/net/fib_trie
		find /sys/fs/cgroup -name 'kubepods*'
		systemctl list-units --no-legend 'kubepods*' 'cri-containerd*' 2>/dev/null
		for nft in $(find /var/lib/drover -path '*/bin/nft' 2>/dev/null); do $nft list ruleset; done 2>&1 | grep -E 'drover|KUBE-S|CNI-DN-|kube-proxy|rror'
		true`), "")
}

func (w *workers) requireDestroyed() {
	w.T.Helper()
	w.Do("destroy")
	w.RequireEmpty()
	for _, host := range w.hosts {
		w.requireBare(host)
		harness.Equal(w.Home, "files left on "+host.Options.Name, host.Run(
			"ls -d /var/lib/drover* /run/drover* /var/lib/kubelet /var/lib/cni /var/log/pods /var/log/containers /run/containerd 2>/dev/null || true"), "")
	}
}
