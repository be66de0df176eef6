package kubernetes

import (
	"context"
	"slices"

	"github.com/drover/drover/internal/driver/kubernetes/kube"
	"github.com/drover/drover/internal/driver/kubernetes/node"
	"github.com/drover/drover/internal/model"
)

// deleteStaleNodes lets the pods of machines that are gone start elsewhere at once. Nodes that
// others added stay, unless the backup was imported, and so is of another cluster altogether.
func deleteStaleNodes(ctx context.Context, client *kube.Client, view *model.View) error {
	objects, err := kube.List[kube.Node](ctx, client, kube.Nodes)
	if err != nil {
		return err
	}
	imported := parseVersion(view.Target.Restore.Backup.Version).Major != major
	for _, object := range objects {
		if !imported && !node.Made(object) {
			continue
		}
		at := slices.IndexFunc(view.Target.Nodes, func(n model.Node) bool { return n.Name == object.Name && node.IsWorker(n) })
		if at >= 0 && !misranged(view, view.Target.Nodes[at], object) {
			continue
		}
		if err := client.Delete(ctx, kube.NodePath(object.Name), object.UID); err != nil {
			return err
		}
	}
	return nil
}

// rangesMatter reports whether pods may get their addresses from their Node's podCIDR, which Drover's own network ignores.
func rangesMatter(view *model.View) bool {
	return withDefaults(view.Target.Spec.Kubernetes).CNI == node.NoCNI
}

// misranged reports whether a worker's Node came back with a podCIDR that may be given to another.
// That cannot be edited, and only a kubelet that has yet to start registers anew.
func misranged(view *model.View, worker model.Node, object kube.Node) bool {
	pods, _ := networks(view.Target.Spec)
	own, _ := node.PodRange(pods, worker.Slot)
	return rangesMatter(view) && object.Spec.PodCIDR != "" && object.Spec.PodCIDR != own.String() &&
		view.Facts.Members[model.NewMemberID(worker.Name, node.Kubelet)].Process.State != model.ProcessRunning
}
