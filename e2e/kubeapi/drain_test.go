//go:build e2e

package kubeapi_test

import (
	"fmt"
	"path"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/e2e/harness"
	"github.com/drover/drover/internal/driver/kubernetes/addon"
	"github.com/drover/drover/internal/driver/kubernetes/kube"
	"github.com/drover/drover/internal/model"
)

func TestDrainAndResume(t *testing.T) {
	s := newScene(t)
	s.pod("web", s.name, replicaSet)
	s.pod("daemon", s.name, strings.Replace(replicaSet, "ReplicaSet", "DaemonSet", 1))
	s.pod("mirror", s.name, "annotations: {kubernetes.io/config.mirror: x}")
	s.pod("finished", s.name, "")
	s.setReady(s.path("finished"), "Succeeded", "False")
	s.budget("web", 2, 2)
	expect(t, s.facts() == model.MemberFacts{}, "nothing is in the way")

	s.waits("/web has yet to end")
	s.end("web")
	s.budget("web", 0, 2)
	s.now = s.now.Add(time.Minute)
	s.waits("budget " + s.name + "/web has 0 healthy pods and needs 1")
	s.budget("web", 1, 2)
	s.finishes()
	for _, pod := range []string{"daemon", "mirror", "finished"} {
		expect(t, s.state(pod) == "running", pod+" is left alone")
	}
	for range 2 {
		harness.Must(t, s.drainer().Resume(t.Context(), s.step()))
		expect(t, !s.cordoned() && !s.facts().Cordoned && !s.facts().Drained, "it takes pods again")
	}
}

func TestStrictBudget(t *testing.T) {
	s := newScene(t)
	s.pod("web", s.name, replicaSet)
	s.budget("tenant", 1, 1)
	why := []string{"pod " + s.name + "/web", "budget " + s.name + "/tenant", "too strict"}
	says(t, s.facts().Obstacle, why...)
	s.waits(why...)
	s.now = s.now.Add(6 * time.Minute)
	s.waits(append(why, "not empty after 5m", "kubernetes.drain.force")...)
	expect(t, s.state("web") == "running", "the time limit deletes nothing")

	s.view.Target.Spec.Kubernetes.Drain.Force, s.view.Target.Spec.Kubernetes.Drain.Timeout = true, "10m"
	s.waits(why...)
	s.now = s.now.Add(5 * time.Minute)
	s.waits("has yet to end")
	s.end("web")
	s.finishes()
}

func TestUnhealthyPodUsesUpBudget(t *testing.T) {
	s := newScene(t)
	s.pod("dns-1", s.name, replicaSet)
	s.pod("dns-2", "elsewhere", replicaSet)
	s.setReady(s.path("dns-2"), "Running", "False")
	s.budget("dns", 1, 2)
	s.waits("/dns-1 is held by budget", "/dns-2 is unhealthy")
	s.budget("dns", 2, 2)
	s.waits("has yet to end")
	s.end("dns-1")
	s.finishes()
}

func TestPodsThatNeverStartOrEnd(t *testing.T) {
	s := newScene(t)
	s.pending("creating", s.name, replicaSet)
	s.pod("stuck", s.name, replicaSet+", finalizers: [example.com/keep]")
	s.waits("/creating has yet to end")
	s.now = s.now.Add(6 * time.Minute)
	s.waits("not empty after 5m", "/creating", "finalizer example.com/keep")
	s.view.Target.Spec.Kubernetes.Drain.Force = true
	s.waits()
	expect(t, s.state("creating") == "gone", "force ends it")
	s.finishes()
}

func TestSameNameElsewhere(t *testing.T) {
	s := newScene(t)
	s.pod("kafka-0", s.name, replicaSet)
	var before kube.Pod
	harness.Must(t, s.client.Get(t.Context(), s.path("kafka-0"), &before))
	s.waits()
	s.end("kafka-0")
	s.pod("kafka-0", "elsewhere", replicaSet)
	expect(t, kube.IsConflict(s.client.Evict(t.Context(), before)), "an eviction that lands late is refused")
	s.finishes()
	expect(t, s.state("kafka-0") == "running", "its successor is left alone")
}

// A pod whose template names the node never meets the scheduler, so no cordon keeps it away.
func TestAPodThatIsBoundFromItsBirth(t *testing.T) {
	s := newScene(t)
	s.now = s.now.Add(-time.Minute)
	create := func(name, node string) {
		objects, err := addon.Parse(fmt.Appendf(nil, "{apiVersion: v1, kind: Pod, metadata: {name: %s, %s}, spec: {nodeName: %q, containers: [{name: c, image: i}]}}",
			name, replicaSet, node))
		harness.Must(t, err)
		harness.Must(t, s.client.Create(t.Context(), path.Dir(s.path(name)), objects[0], nil))
	}
	create("scheduled", "")
	harness.Must(t, s.client.Create(t.Context(), s.path("scheduled")+"/binding", kube.Object{
		"apiVersion": "v1", "kind": "Binding", "metadata": kube.Object{"name": "scheduled"}, "target": kube.Object{"name": s.name},
	}, nil))
	s.merge(s.path("scheduled"), kube.Object{"metadata": kube.Object{"labels": kube.Object{"edited": "since"}}})
	s.waits("/scheduled has yet to end")
	s.end("scheduled")
	create("successor", s.name)
	s.finishes()
	expect(t, s.state("successor") == "running", "it is not evicted for ever")
}

func TestOverlappingBudgets(t *testing.T) {
	s := newScene(t)
	s.pod("web", s.name, replicaSet)
	s.budget("one", 3, 3)
	s.budget("two", 3, 3)
	s.waits("/one", "/two", "several")
}

func TestUnmanagedPod(t *testing.T) {
	s := newScene(t)
	s.pod("bare", s.name, "")
	says(t, s.facts().Obstacle, "/bare has no controller")
	s.waits("/bare has no controller")
	s.view.Target.Spec.Kubernetes.Drain.Force = true
	s.waits("has yet to end")
	s.end("bare")
	s.finishes()
}

func TestUsersCordon(t *testing.T) {
	s := newScene(t)
	s.merge(kube.NodePath(s.name), kube.Object{"spec": kube.Object{"unschedulable": true}})
	expect(t, s.facts() == model.MemberFacts{}, "the cordon is not taken for a drain")
	harness.Must(t, s.drainer().Drain(t.Context(), s.view, s.step()))
	expect(t, s.facts().Drained, "a node without pods is drained at once")
	harness.Must(t, s.drainer().Resume(t.Context(), s.step()))
	expect(t, s.cordoned() && !s.facts().Cordoned, "the cordon stays")
}

func TestDeadNodes(t *testing.T) {
	s := newScene(t)
	s.pod("web", s.name, replicaSet)
	s.view.Facts.Machines[s.name] = model.MachineFacts{}
	expect(t, !s.facts().Empty, "a node that only Drover cannot reach is not empty")
	s.view.Facts.Machines[s.name] = model.MachineFacts{Gone: true}
	expect(t, s.facts().Empty, "one whose machine is gone is")
	clear(s.view.Facts.Machines)
	s.setReady(kube.NodePath(s.name), "Running", "Unknown")
	expect(t, s.facts().Empty, "a silent one is")
	harness.Must(t, s.client.Delete(t.Context(), kube.NodePath(s.name), ""))
	expect(t, s.facts().Empty, "one that is not registered is")
	harness.Must(t, s.drainer().Drain(t.Context(), s.view, s.step()))
	harness.Must(t, s.drainer().Resume(t.Context(), s.step()))
}

func TestLocalVolume(t *testing.T) {
	s := newScene(t)
	s.node("neighbour")
	volume := func(name, label string) {
		s.put(`{apiVersion: v1, kind: PersistentVolume, metadata: {name: %s}, spec: {capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce],
  local: {path: /data}, claimRef: {namespace: shop, name: db},
  nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: %s, operator: In, values: [%s]}]}]}}}}`, name, label, s.name)
	}
	volume("zonal", "zone")
	expect(t, s.facts().LastCopy == "", "a volume that another node reaches is safe")
	volume("pinned", "host")
	says(t, s.facts().LastCopy, "volume pinned", "shop/db")
}

func TestASilentNodeWhoseKubeletRuns(t *testing.T) {
	s := newScene(t)
	s.kubelet = model.ProcessRunning
	s.pod("web", s.name, replicaSet)
	s.budget("web", 1, 1)
	s.setReady(kube.NodePath(s.name), "Running", "Unknown")
	expect(t, !s.facts().Empty, "its pods may be at work")
	s.waits("/web is held by budget")
	s.budget("web", 2, 2)
	s.waits("has yet to end")
	// Nothing will report the pod's end.
	s.finishes()
}

func TestALocalVolumeOutlivesItsNode(t *testing.T) {
	s := newScene(t)
	s.put(`{apiVersion: v1, kind: PersistentVolume, metadata: {name: orphan}, spec: {capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce],
  local: {path: /data}, claimRef: {namespace: shop, name: old},
  nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [%s]}]}]}}}}`, s.name)
	harness.Must(t, s.client.Delete(t.Context(), kube.NodePath(s.name), ""))
	says(t, s.facts().LastCopy, "volume orphan")
}

func TestEmptyDirsAreNamed(t *testing.T) {
	s := newScene(t)
	for name, source := range map[string]string{"disk": "{}", "memory": "{medium: Memory}"} {
		s.put("{apiVersion: v1, kind: Pod, metadata: {namespace: %s, name: %s, %s}, spec: {nodeName: %[1]s, containers: [{name: c, image: i}], volumes: [{name: v, emptyDir: %[4]s}]}}",
			s.name, name, replicaSet, source)
	}
	expect(t, s.facts().Scratch == "the emptyDir volumes of pod "+s.name+"/disk", "only the one on disk is named")
}
