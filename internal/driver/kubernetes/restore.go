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
		if slices.ContainsFunc(view.Target.Nodes, func(n model.Node) bool { return n.Name == object.Name && node.IsWorker(n) }) {
			continue
		}
		if err := client.Delete(ctx, kube.NodePath(object.Name), object.UID); err != nil {
			return err
		}
	}
	return nil
}
