package node

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/driver/kubernetes/drain"
	"github.com/drover/drover/internal/driver/kubernetes/kube"
	"github.com/drover/drover/internal/model"
)

// ObjectsResource is the ID of the objects that workers need in the API.
const ObjectsResource = "worker-objects"

const (
	nodeKind     = "node"
	fieldManager = "drover"
	// drifted is observed in place of a digest.
	drifted = "drifted"
)

// An object is one of ObjectsResource.
type object struct {
	path string
	body kube.Object
}

func (in Input) objects() []object {
	const group = "rbac.authorization.k8s.io"
	rbac := func(kind, name string, body kube.Object) object {
		body["apiVersion"], body["kind"], body["metadata"] = group+"/v1", kind, kube.Object{"name": name}
		return object{"/apis/" + group + "/v1/" + strings.ToLower(kind) + "s/" + name, body}
	}
	binding := func(name, role, user string) object {
		return rbac("ClusterRoleBinding", name, kube.Object{
			"roleRef":  kube.Object{"apiGroup": group, "kind": "ClusterRole", "name": role},
			"subjects": []kube.Object{{"apiGroup": group, "kind": "User", "name": user}},
		})
	}
	watch := func(group string, resources ...string) kube.Object {
		return kube.Object{"apiGroups": []string{group}, "resources": resources, "verbs": []string{"list", "watch"}}
	}
	return []object{
		binding("drover:kubelet-client", "system:kubelet-api-admin", KubeletClient),
		rbac("ClusterRole", "drover:coredns", kube.Object{
			"rules": []kube.Object{watch("", "endpoints", "services", "pods", "namespaces"), watch("discovery.k8s.io", "endpointslices")},
		}),
		binding("drover:coredns", "drover:coredns", coreDNSUser),
		// This only reserves the address. Its label makes kube-proxy leave that to each node's own CoreDNS.
		{"/api/v1/namespaces/kube-system/services/kube-dns", kube.Object{
			"apiVersion": "v1", "kind": "Service",
			"metadata": kube.Object{"name": "kube-dns", "namespace": "kube-system", "labels": kube.Object{
				"k8s-app": "kube-dns", "kubernetes.io/name": "CoreDNS", "service.kubernetes.io/service-proxy-name": fieldManager,
			}},
			"spec": kube.Object{"clusterIP": DNSAddress(in.ServiceNetwork).String(), "ports": []kube.Object{
				{"name": "dns", "port": 53, "protocol": "UDP"}, {"name": "dns-tcp", "port": 53, "protocol": "TCP"},
			}},
		}},
	}
}

func (in Input) objectsDigest() string {
	var bodies []kube.Object
	for _, object := range in.objects() {
		bodies = append(bodies, object.body)
	}
	return model.Digest(bodies)
}

func nodeResource(name string) string { return nodeKind + "/" + name }

// Resources returns the objects that workers need in the API, and what pools put on each Node.
// The latter is done before old nodes are drained, since pods may need it to move.
func Resources(in Input) []model.Resource {
	if !slices.ContainsFunc(in.Nodes, IsWorker) {
		return nil
	}
	resources := []model.Resource{{
		ID: ObjectsResource, Kind: ObjectsResource, Digest: in.objectsDigest(), Phase: model.Before, Task: true,
		Reason: "access for CoreDNS and to kubelets, and the DNS Service",
	}}
	workers, wanted := in.workers(), in.wantedWorkers()
	for _, node := range workers {
		resource := model.Resource{
			ID: nodeResource(node.Name), Kind: nodeKind, Digest: model.Digest(in.wish(node)), Phase: model.Between, Task: true,
			Reason: "its pool's labels, annotations and taints",
		}
		if in.leaves(node.Name) {
			// A lone leaver is cordoned at once, and one without a Node gets no pods.
			if _, seated := in.View.Facts.Groups[Kubelet].Seats[model.NewMemberID(node.Name, Kubelet)]; !seated ||
				in.View.State.Machines[node.Name].Leaving || len(workers)-wanted == 1 {
				continue
			}
			resource.Reason = "it leaves, so pods that move should go elsewhere"
		}
		resources = append(resources, resource)
	}
	return resources
}

// Owns reports whether Do takes the step.
func Owns(step model.Step) bool {
	if step.Action == model.EnsureResource {
		return step.Resource.Kind == ObjectsResource || step.Resource.Kind == nodeKind
	}
	return step.Member.Name() == Kubelet
}

// Do carries out a step.
func Do(ctx context.Context, in Input, client *kube.Client, step model.Step) error {
	drainer := drain.Drainer{Client: client, Now: time.Now}
	switch step.Action {
	case model.Drain:
		return drainer.Drain(ctx, in.View, step)
	case model.Resume:
		return drainer.Resume(ctx, step)
	case model.Leave:
		return client.Delete(ctx, kube.NodePath(step.Member.Node()), "")
	case model.EnsureResource:
		name, isNode := strings.CutPrefix(step.Resource.ID, nodeResource(""))
		if !isNode {
			return in.applyObjects(ctx, client)
		}
		node, err := in.node(name)
		if err != nil {
			return err
		}
		return in.wish(node).grant(ctx, client, name)
	default:
		return api.Errorf(api.CodeInternal, "a worker has no step %s", step.Action)
	}
}

func (in Input) applyObjects(ctx context.Context, client *kube.Client) error {
	for _, object := range in.objects() {
		_, err := client.Apply(ctx, fieldManager, object.body)
		if kube.IsNotFound(err) {
			return model.NotYetf("the API server is still setting itself up: %v", err)
		}
		if err != nil {
			return fmt.Errorf("applying %s: %w", kube.RefOf(object.body), err)
		}
	}
	return nil
}

// objectsMissing reports whether one is known to be.
func (in Input) objectsMissing(ctx context.Context, client *kube.Client) bool {
	return slices.ContainsFunc(in.objects(), func(object object) bool {
		_, err := client.Meta(ctx, object.path)
		return kube.IsNotFound(err)
	})
}
