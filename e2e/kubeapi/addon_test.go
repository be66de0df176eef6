//go:build e2e

package kubeapi_test

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/e2e/harness"
	"github.com/drover/drover/internal/driver/kubernetes/addon"
	"github.com/drover/drover/internal/driver/kubernetes/kube"
	"github.com/drover/drover/internal/model"
)

// A shelf keeps a spec's add-ons as the planner would, with a new session for each look and step.
type shelf struct {
	t       *testing.T
	client  *kube.Client
	view    *model.View
	content network
}

func newShelf(t *testing.T) *shelf {
	return &shelf{t: t, client: connect(t), view: newView(), content: network{}}
}

func (s *shelf) declare(name string, documents ...string) {
	text := strings.Join(documents, "\n---\n")
	s.content[model.Digest(text)], s.view.Target.Spec.Kubernetes.Addons[name] = text, &api.Secret{Ref: model.Digest(text)}
}

func (s *shelf) due() []model.Resource {
	s.t.Helper()
	s.view.Facts = newFacts()
	harness.Must(s.t, addon.NewKeeper(s.content).Observe(s.t.Context(), s.client, s.view))
	var due []model.Resource
	for _, r := range addon.Resources(s.view) {
		if cmp.Or(s.view.Facts.Resources[r.ID], s.view.State.Resources[r.ID].Digest) != r.Digest {
			due = append(due, r)
		}
	}
	return due
}

func (s *shelf) do(action model.Action, resource model.Resource) error {
	err := addon.NewKeeper(s.content).Do(s.t.Context(), s.client, s.view, model.Step{Action: action, Resource: resource})
	if err == nil {
		s.view.State.Resources[resource.ID] = resource
	}
	return err
}

// ensure does the steps that are due, of which there must be so many.
func (s *shelf) ensure(count int) {
	s.t.Helper()
	due := s.due()
	expect(s.t, len(due) == count, fmt.Sprintf("%d steps are due, and not %+v", count, due))
	for _, resource := range due {
		harness.Must(s.t, s.do(model.EnsureResource, resource))
	}
}

func (s *shelf) drop(name string) {
	s.t.Helper()
	resource := s.view.State.Resources["addon/"+name]
	expect(s.t, resource.DeleteRisk == api.RiskDataLoss, "deleting an add-on needs consent")
	delete(s.view.Target.Spec.Kubernetes.Addons, name)
	for range 2 {
		harness.Must(s.t, s.do(model.DeleteResource, resource))
	}
	delete(s.view.State.Resources, resource.ID)
}

func (s *shelf) has(path string) bool {
	s.t.Helper()
	meta, err := s.client.Meta(s.t.Context(), path)
	if !kube.IsNotFound(err) {
		harness.Must(s.t, err)
	}
	return err == nil && meta.DeletionTimestamp.IsZero()
}

const defaults = "/api/v1/namespaces/default"

func configMap(name string) string {
	return "{apiVersion: v1, kind: ConfigMap, metadata: {name: " + name + "}, data: {since: 2024-01-01, 80: http}, immutable: no}"
}

func TestAddonLife(t *testing.T) {
	const (
		widgetPath, secretPath = "/apis/example.com/v1/namespaces/shop/widgets/w", "/api/v1/namespaces/shop/secrets/s"

		widget = "{apiVersion: example.com/v1, kind: Widget, metadata: {name: w, namespace: shop}}"
		secret = "{apiVersion: v1, kind: Secret, metadata: {name: s, namespace: shop}, stringData: {password: hunter2}}"
		base   = `apiVersion: v1
kind: List
items:
- {apiVersion: v1, kind: Namespace, metadata: {name: shop}}
- {apiVersion: v1, kind: Namespace, metadata: {name: kube-public, labels: {seen: "yes"}}}
- apiVersion: apiextensions.k8s.io/v1
  kind: CustomResourceDefinition
  metadata: {name: widgets.example.com}
  spec:
    {group: example.com, scope: Namespaced, names: {kind: Widget, plural: widgets},
     versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}`
	)
	s := newShelf(t)
	s.declare("shop", widget, secret, "# nothing", configMap("first"), base)
	s.ensure(1)
	expect(t, s.has(widgetPath) && s.has(defaults+"/configmaps/first"), "all is applied, in whatever order it was written")
	s.ensure(0)

	harness.Must(t, s.client.Merge(t.Context(), secretPath, kube.Object{"data": kube.Object{"other": "eA=="}}))
	s.ensure(0)
	harness.Must(t, s.client.Merge(t.Context(), secretPath, kube.Object{"data": kube.Object{"password": "eA=="}}))
	s.ensure(1)
	var now struct{ Data map[string][]byte }
	harness.Must(t, s.client.Get(t.Context(), secretPath, &now))
	expect(t, string(now.Data["password"]) == "hunter2" && string(now.Data["other"]) == "x", "only the declared field is put right")
	harness.Must(t, s.client.Delete(t.Context(), widgetPath, ""))
	s.ensure(1)

	s.declare("shop", secret, base)
	s.ensure(1)
	expect(t, !s.has(defaults+"/configmaps/first") && s.has(widgetPath), "only what holds no data is pruned unasked")
	prune := s.due()[0]
	expect(t, prune.EnsureRisk == api.RiskDataLoss, "the rest needs consent")
	says(t, prune.Reason, "Widget shop/w")
	s.ensure(1)
	expect(t, !s.has(widgetPath), "it goes with consent")
	s.ensure(0)

	s.drop("shop")
	expect(t, !s.has(secretPath) && !s.has("/api/v1/namespaces/shop"), "all that it made is deleted")
	expect(t, s.has("/api/v1/namespaces/kube-public"), "what it found stays")
}

func TestObjectMovesBetweenAddons(t *testing.T) {
	const path = defaults + "/configmaps/moving"
	s := newShelf(t)
	s.declare("a", configMap("moving"))
	s.ensure(1)
	before, err := s.client.Meta(t.Context(), path)
	harness.Must(t, err)
	s.declare("a", configMap("staying"))
	s.declare("b", configMap("moving"))
	s.ensure(2)
	s.ensure(0)
	after, err := s.client.Meta(t.Context(), path)
	expect(t, err == nil && after.UID == before.UID, "it was never deleted")
	s.drop("b")
	expect(t, !s.has(path), "it goes with its new add-on")
}

func TestAddonErrors(t *testing.T) {
	const secret = "hunter2"
	for document, parts := range map[string][]string{
		"a: b\nc: [hunter2\nd: }":                                                                        {"not valid YAML", "line"},
		"password: hunter2":                                                                              {"line 1", "not a Kubernetes object"},
		configMap("x") + "\n---\n" + configMap("x"):                                                      {"ConfigMap x twice"},
		"{apiVersion: v9, kind: Gadget, metadata: {name: g}, key: hunter2}":                              {"Gadget g", "no kind Gadget in v9"},
		"{apiVersion: v1, kind: Secret, metadata: {name: s}, data: {key: [hunter2]}}":                    {"Secret s"},
		"{apiVersion: v1, kind: ConfigMap, metadata: {name: c}, data: {key: {inner: hunter2}}}":          {"ConfigMap c", ".data.key"},
		"{apiVersion: v1, kind: ConfigMap, metadata: {name: c}, dat: {key: hunter2}}":                    {"ConfigMap c", ".dat"},
		`{apiVersion: v1, kind: ConfigMap, metadata: {name: c, labels: {key: "hunter2 \" "}}}`:           {"ConfigMap c", "metadata.labels"},
		"{apiVersion: v1, kind: ConfigMap, metadata: {name: c, namespace: nowhere}, data: {k: hunter2}}": {"ConfigMap nowhere/c", "not found"},
	} {
		s := newShelf(t)
		s.declare("bad", document)
		err := s.do(model.EnsureResource, s.due()[0])
		expect(t, api.HasCode(err, api.CodeFailed) || api.HasCode(err, api.CodeInvalid), fmt.Sprintf("%q fails for good, and not with %v", document, err))
		t.Log(err)
		says(t, err.Error(), append(parts, "add-on bad")...)
		expect(t, !strings.Contains(err.Error(), secret), "no value is in "+err.Error())
	}
}
