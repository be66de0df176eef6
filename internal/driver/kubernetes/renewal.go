package kubernetes

import (
	"context"
	"crypto/tls"
	"slices"
	"strconv"

	"github.com/drover/drover/internal/driver/kubernetes/kube"
	"github.com/drover/drover/internal/driver/kubernetes/node"
	"github.com/drover/drover/internal/model"
)

// An API server finds its new certificate during its next call to a kubelet, and then closes all
// connections to kubelets, that one included. firstCallTask makes that call, so that no user's fails.
const firstCallTask = "kubelet-calls"

func afterRenewal(view *model.View) []model.Resource {
	if view.Target.Renewals == 0 || !slices.ContainsFunc(view.Target.Nodes, node.IsWorker) {
		return nil
	}
	return []model.Resource{{
		ID: firstCallTask, Kind: firstCallTask, Digest: strconv.Itoa(view.Target.Renewals), Phase: model.After, Task: true,
		Reason: "have each API server call a kubelet with its new certificate",
	}}
}

func (s *session) callKubelet(ctx context.Context, view *model.View, config *tls.Config, servers []kube.Server) error {
	at := slices.IndexFunc(view.Target.Nodes, func(n model.Node) bool {
		return view.Facts.Members[model.NewMemberID(n.Name, node.Kubelet)].Health == model.Healthy
	})
	if at < 0 {
		return nil
	}
	for _, server := range servers {
		// This is the call that fails.
		_, _ = askFor(ctx, s.pool.Client(config, server), kube.NodePath(view.Target.Nodes[at].Name)+"/proxy/healthz", patience)
	}
	return ctx.Err()
}
