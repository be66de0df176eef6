//go:build e2e

package kubernetes_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/e2e/harness"
	"github.com/drover/drover/e2e/images"
	"github.com/drover/drover/e2e/lab"
)

// Two workers, one with systemd and one with nothing but sshd, serve pods.
func TestWorkersRunPods(t *testing.T) {
	w := newWorkers(t, map[string]api.Pool{
		"control": {Count: 1, Roles: []string{"control-plane"}},
		"work": {
			Count: 2, Roles: []string{"worker"},
			Labels:      map[string]string{"tier": "web", "old": "x", "node-role.kubernetes.io/web": ""},
			Annotations: map[string]string{"example.test/note": "a \"b\"\n$(c)"},
			Taints:      []api.Taint{{Key: "old", Value: "x", Effect: "PreferNoSchedule"}},
		},
	}, lab.Options{Labels: workerPool("control")}, lab.Options{Labels: workerPool("work"), Systemd: true}, lab.Options{Labels: workerPool("work"), Minimal: true})
	w.Set("kubelet.maxPods", "42")
	w.Apply()
	w.requireSettled()
	w.deploy(2)

	w.stage("pods reach each other, and a Service by name", w.requireNetwork)
	w.stage("the kubelet has its settings, and lets no stranger in", func() {
		harness.Equal(w.Home, "room for pods", w.field("node/work-1", ".status.capacity.pods"), "42")
		stranger := w.tryExec(w.pods()[0].name, "fetch", "http://"+w.Node("work-1").Address+":10255/pods")
		requireContains(w.T, "the read-only port's answer", fmt.Sprint(stranger), "connection refused")
		harness.Equal(w.Home, "the answer to an anonymous request", w.anonymousStatus("work-1"), "401 Unauthorized")
	})
	w.stage("labels, annotations and taints follow the pool", w.changeLabels)
	w.stage("a node that is out holds nothing, and comes back", func() {
		w.Do("node out", "work-2")
		w.requireBare(w.hostOf("work-2"))
		w.Do("node in", "work-2")
		w.requireSettled()
		w.kubectl("delete", "pod", w.pods()[0].name)
		w.awaitPods(2)
		w.requireNetwork()
	})
	w.stage("destroy leaves nothing", w.requireDestroyed)
}

func (w *workers) requireNetwork() {
	pods := w.pods()
	harness.Equal(w.Home, "the pods share a node", pods[0].node == pods[1].node, false)
	for i, pod := range pods {
		other := pods[1-i]
		harness.Equal(w.Home, "the address that its peer sees", w.exec(pod.name, "fetch", "http://"+other.address+":8080/peer"), pod.address)
		answered := map[string]bool{}
		harness.Eventually(w.T, func() error {
			if answered[w.exec(pod.name, "fetch", "http://web/")] = true; !answered[pod.name] || !answered[other.name] {
				return fmt.Errorf("through the Service, %s reaches only %v", pod.name, answered)
			}
			return nil
		})
		requireContains(w.T, "the pod's log", w.kubectl("logs", pod.name), pod.name+" serves")
	}
	// This is the way of a webhook: from the API server to a pod.
	requireContains(w.T, "the answer by the API's proxy", w.kubectl("get", "--raw", "/api/v1/namespaces/default/services/web:80/proxy/"), "web-")
}

func (w *workers) changeLabels() {
	const node = "node/work-1"
	taints := func() string { return w.field(node, ".spec.taints[*].key") }
	harness.Equal(w.Home, "the annotation", w.field(node, `.metadata.annotations.example\.test/note`), "a \"b\"\n$(c)")
	requireContains(w.T, "the labels", w.field(node, ".metadata.labels"), `"node-role.kubernetes.io/web":""`)
	harness.Equal(w.Home, "taints", taints(), "old")
	w.kubectl("label", node, "theirs=1")
	w.kubectl("taint", "node", "work-1", "theirs:PreferNoSchedule")

	before, pool := w.processes(), w.Spec.Pools["work"]
	pool.Labels, pool.Annotations = map[string]string{"tier": "api"}, nil
	pool.Taints = []api.Taint{{Key: "new", Effect: "PreferNoSchedule"}}
	w.Spec.Pools["work"] = pool
	w.Apply()
	w.requireRestarted(before)
	harness.Equal(w.Home, "taints", taints(), "theirs new")
	harness.Equal(w.Home, "labels", w.kubectl("get", "nodes", "--output=name", "--selector=tier=api,theirs,!old,!node-role.kubernetes.io/web"), node)
	harness.Equal(w.Home, "the annotation is left", strings.Contains(w.field(node, ".metadata.annotations"), "example.test"), false)

	w.kubectl("label", node, "tier-")
	w.Apply()
	harness.Equal(w.Home, "the label that was taken off", w.field(node, ".metadata.labels.tier"), "api")
	w.kubectl("taint", "node", "work-1", "theirs-")
}

func newLoneWorker(t *testing.T, options lab.Options) (*workers, *lab.Host) {
	t.Helper()
	options.Labels = workerPool("all")
	w := newWorkers(t, map[string]api.Pool{"all": {Count: 1, Roles: []string{"control-plane", "worker"}}}, options)
	return w, w.hosts[0]
}

// One node has both roles, under systemd and its cgroup driver. It takes changes that must cost its pod nothing.
func TestWorkerAloneUnderSystemd(t *testing.T) {
	w, host := newLoneWorker(t, lab.Options{Systemd: true})
	w.Apply()
	w.requireSettled()
	w.deploy(1)
	requireContains(t, "the pods' cgroups", host.Run("cat /proc/[0-9]*/cgroup 2>/dev/null; true"), "kubepods.slice")

	w.stage("new certificates, DNS settings and mirrors cost the pod nothing", func() {
		before, old := w.processes(), w.servingSerial("all-1")
		w.undisturbed(func() {
			w.Set("coredns.log", "true")
			w.Spec.Kubernetes.Images.Mirrors = map[string][]string{"drover.test": {"http://127.0.0.1:5000"}}
			w.Apply()
			w.Do("rotate-certificates")
			harness.Eventually(w.T, func() error {
				if w.servingSerial("all-1") == old {
					return fmt.Errorf("the kubelet still serves certificate %s", old)
				}
				return nil
			})
			requireContains(w.T, "CoreDNS's log", w.Run("logs", w.Name, "all-1", "--member", "coredns", "--lines", "3").Stdout, "IN web.default.svc")
		})
		w.requireRestarted(before, "all-1/api-proxy", "all-1/kubelet")
	})
	w.stage("containerd and kube-proxy restart under running pods", func() {
		const extra = "drover.test/extra:1"
		before := w.processes()
		w.undisturbed(func() {
			w.Spec.Kubernetes.Images.Archives["extra"] = &api.Source{Kind: api.SourcePath, Path: images.Archive(w.T, extra)}
			w.Set("kube-proxy.iptables-sync-period", "20s")
			w.Apply()
		})
		w.requireRestarted(before, "all-1/containerd", "all-1/kube-proxy")
		w.kubectl("run", "extra", "--image="+extra, "--image-pull-policy=Never")
		w.kubectl("wait", "pod/extra", "--for=condition=Ready", "--timeout=3m")
		w.kubectl("delete", "pod/extra")
	})
	w.stage("its members restart under a running pod", func() {
		before := w.processes()
		w.undisturbed(func() {
			pool := w.Spec.Pools["all"]
			pool.Env = map[string]string{"GOTRACEBACK": "all"}
			w.Spec.Pools["all"] = pool
			w.Apply("--allow", "outage")
		})
		for _, member := range []string{"containerd", "coredns", "kube-proxy", "kubelet"} {
			harness.Equal(w.Home, member+" has its old process", w.processes()["all-1/"+member] == before["all-1/"+member], false)
		}
		harness.Equal(w.Home, "instances of CoreDNS", host.Run("cat /proc/[0-9]*/comm 2>/dev/null | grep -cx coredns"), "1")
	})
	w.stage("stop ends the pod in good order, and start brings it back", func() {
		pod := w.pods()[0].name
		w.Do("stop")
		w.requireBare(host)
		requireContains(w.T, "the pod's last words", host.Run("cat /var/lib/kubelet/pods/*/containers/web/*"), pod+" ends in good order")
		w.Do("start")
		w.requireSettled()
		harness.Eventually(w.T, func() error { return w.tryExec(pod, "fetch", "http://web/") })
	})
	w.stage("all comes back after a reboot, without Drover", func() {
		pod := w.pods()[0].name
		host.Reboot()
		harness.Eventually(w.T, func() error { return w.tryExec(pod, "fetch", "http://web/") })
	})
	w.stage("destroy leaves nothing", w.requireDestroyed)
}

// With no network of Drover's, the cluster is ready for an add-on to bring one.
func TestWorkerTakesAnotherNetwork(t *testing.T) {
	w, host := newLoneWorker(t, lab.Options{})
	w.Spec.Kubernetes.CNI = "none"
	w.Set("kube-proxy.proxy-mode", "nftables")
	w.Set("coredns.stub.corp.test", "127.0.0.1:5353")
	w.Apply()
	w.requireSettled()
	harness.Equal(w.Home, "Ready", w.field("node/all-1", `.status.conditions[?(@.type=="Ready")].status`), "False")

	// This is what an add-on's pod would do on the host.
	host.Run(fmt.Sprintf(`echo 1 > /proc/sys/net/ipv4/ip_forward && mkdir -p /etc/cni/net.d && echo '{"cniVersion": "1.0.0",
		"name": "theirs", "plugins": [{"type": "bridge", "isDefaultGateway": true, "hairpinMode": true,
		"ipam": {"type": "host-local", "dataDir": "/run/theirs", "subnet": %q}}]}' > /etc/cni/net.d/10.conflist`, w.field("node/all-1", ".spec.podCIDR")))
	w.deploy(1)
	harness.Equal(w.Home, "the API's address", w.exec(w.pods()[0].name, "resolve", "kubernetes"), "10.96.0.1")
	harness.Eventually(t, func() error { return w.tryExec(w.pods()[0].name, "fetch", "http://web/") })

	// An image of an archive comes back if it is collected.
	ctr := "$(find /var/lib/drover -path '*/bin/ctr') --address /run/drover-containerd/containerd.sock --namespace k8s.io images "
	host.Run(ctr + "remove " + images.Pause)
	harness.Eventually(t, func() error {
		_, err := host.Try(ctr + "list | grep " + images.Pause + " | grep pinned=pinned")
		return err
	})
	w.requireSettled()
	w.requireDestroyed()
}
