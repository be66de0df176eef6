//go:build e2e

package kubeapi_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/e2e/harness"
	"github.com/drover/drover/internal/driver/kubernetes/addon"
	"github.com/drover/drover/internal/driver/kubernetes/drain"
	"github.com/drover/drover/internal/driver/kubernetes/kube"
	"github.com/drover/drover/internal/model"
)

const replicaSet = `ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web, uid: u1, controller: true}]`

// A scene is a namespace and a node of the same name, with a clock that the test moves.
type scene struct {
	t      *testing.T
	client *kube.Client
	view   *model.View
	name   string
	now    time.Time
	// kubelet is the state of the node's.
	kubelet model.ProcessState
}

func newScene(t *testing.T) *scene {
	t.Helper()
	s := &scene{t: t, client: connect(t), view: newView(), name: strings.ToLower(strings.TrimPrefix(t.Name(), "Test")), now: time.Now()}
	s.put("{apiVersion: v1, kind: Namespace, metadata: {name: %s}}", s.name)
	s.node(s.name)
	return s
}

func (s *scene) put(format string, args ...any) {
	s.t.Helper()
	objects, err := addon.Parse(fmt.Appendf(nil, format, args...))
	harness.Must(s.t, err)
	_, err = s.client.Apply(s.t.Context(), "test", objects[0])
	harness.Must(s.t, err)
}

func (s *scene) merge(path string, patch kube.Object) {
	s.t.Helper()
	harness.Must(s.t, s.client.Merge(s.t.Context(), path, patch))
}

func (s *scene) setReady(path, phase, status string) {
	s.t.Helper()
	s.merge(path+"/status", kube.Object{"status": kube.Object{"phase": phase, "conditions": []kube.Object{{"type": "Ready", "status": status}}}})
}

func (s *scene) node(name string) {
	s.t.Helper()
	s.put("{apiVersion: v1, kind: Node, metadata: {name: %s, labels: {host: %[1]s, zone: %s}}}", name, s.name)
	s.setReady(kube.NodePath(name), "Running", "True")
}

func (s *scene) path(pod string) string { return "/api/v1/namespaces/" + s.name + "/pods/" + pod }

// pending makes a pod that has not started, and pod one that is ready.
func (s *scene) pending(name, node, metadata string) {
	s.t.Helper()
	s.put("{apiVersion: v1, kind: Pod, metadata: {namespace: %s, name: %s, labels: {app: web}, %s}, spec: {nodeName: %s, containers: [{name: c, image: i}]}}",
		s.name, name, metadata, node)
}

func (s *scene) pod(name, node, metadata string) {
	s.t.Helper()
	s.pending(name, node, metadata)
	s.setReady(s.path(name), "Running", "True")
}

// budget covers every pod of the scene, and has the counts that its controller would give it.
func (s *scene) budget(name string, healthy, expected int) {
	const needs = 1
	s.t.Helper()
	s.put("{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {namespace: %s, name: %s}, spec: {minAvailable: %d, selector: {matchLabels: {app: web}}}}", s.name, name, needs)
	path := "/apis/policy/v1/namespaces/" + s.name + "/poddisruptionbudgets/" + name
	meta, err := s.client.Meta(s.t.Context(), path)
	harness.Must(s.t, err)
	s.merge(path+"/status", kube.Object{"status": kube.Object{
		"observedGeneration": meta.Generation, "disruptionsAllowed": max(healthy-needs, 0),
		"currentHealthy": healthy, "desiredHealthy": needs, "expectedPods": expected,
	}})
}

// state is running, ending or gone.
func (s *scene) state(pod string) string {
	s.t.Helper()
	meta, err := s.client.Meta(s.t.Context(), s.path(pod))
	if kube.IsNotFound(err) {
		return "gone"
	}
	harness.Must(s.t, err)
	if meta.DeletionTimestamp.IsZero() {
		return "running"
	}
	return "ending"
}

// end does what a kubelet does once a pod's containers have stopped.
func (s *scene) end(pod string) {
	s.t.Helper()
	expect(s.t, s.state(pod) == "ending", pod+" was asked to end")
	harness.Must(s.t, s.client.DeleteNow(s.t.Context(), s.path(pod), ""))
}

// drainer is new each time, as after a crash.
func (s *scene) drainer() drain.Drainer {
	return drain.Drainer{Client: s.client, Now: func() time.Time { return s.now }}
}

func (s *scene) step() model.Step {
	id := model.NewMemberID(s.name, "kubelet")
	s.view.Facts.Members[id] = model.MemberFacts{Process: model.Process{State: s.kubelet}}
	return model.Step{Node: s.name, Member: id}
}

// waits fails unless the drain is not done, for a reason with the parts.
func (s *scene) waits(parts ...string) {
	s.t.Helper()
	err := s.drainer().Drain(s.t.Context(), s.view, s.step())
	if _, ok := errors.AsType[*model.NotYet](err); !ok {
		s.t.Fatalf("the drain does not wait: %v", err)
	}
	says(s.t, err.Error(), parts...)
	expect(s.t, !s.facts().Drained && s.facts().Cordoned, "it is cordoned, and not drained")
}

// finishes fails unless all that is left is for connections to move.
func (s *scene) finishes() {
	s.t.Helper()
	s.waits("connections are moving")
	s.now = s.now.Add(3 * time.Second)
	harness.Must(s.t, s.drainer().Drain(s.t.Context(), s.view, s.step()))
	expect(s.t, s.facts().Drained && s.facts().Empty, "it is drained")
}

func (s *scene) facts() model.MemberFacts {
	s.t.Helper()
	id := s.step().Member
	harness.Must(s.t, s.drainer().Observe(s.t.Context(), s.view, []model.MemberID{id}))
	return s.view.Facts.Members[id]
}

func (s *scene) cordoned() bool {
	s.t.Helper()
	var node kube.Node
	harness.Must(s.t, s.client.Get(s.t.Context(), kube.NodePath(s.name), &node))
	return node.Spec.Unschedulable
}
