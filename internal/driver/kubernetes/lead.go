package kubernetes

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/drover/drover/internal/driver/kubernetes/kube"
	"github.com/drover/drover/internal/model"
)

// A scheduler gives up its lease as it stops. A controller-manager does not, so its successor would
// wait 15 s for that to run out. Drover knows when no process holds it, and frees it sooner.
const (
	// leadTask is also the key of the value that asks for it: the abandoned lease's resourceVersion.
	leadTask  = "controllers-lease"
	leasePath = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/kube-controller-manager"
	// leaseRenewal is how often a leader renews its lease, and the others try for it.
	leaseRenewal = time.Second
)

func freeLead(view *model.View) []model.Resource {
	abandoned := view.Facts.Values[leadTask]
	if abandoned == "" {
		return nil
	}
	return []model.Resource{{
		ID: leadTask, Kind: leadTask, Digest: abandoned, Phase: model.Before, Task: true,
		Reason: "free it, since the controller-manager that held it has stopped",
	}}
}

// observeLead finds a lease that has missed a renewal, and that no process believes itself to hold.
func (s *session) observeLead(ctx context.Context, view *model.View, client *kube.Client, probes []probe) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	managers := slices.DeleteFunc(slices.Clone(probes), func(p probe) bool { return p.id.Name() != controllerManager })
	if len(managers) == 0 || !allAccountedFor(view) {
		return
	}
	var lease struct {
		Metadata kube.Meta
		Spec     struct{ HolderIdentity string }
	}
	if client.Get(ctx, leasePath, &lease) != nil || lease.Spec.HolderIdentity == "" ||
		s.sameFor(&s.lease, lease.Metadata.ResourceVersion) < leaseRenewal*3/2 {
		return
	}
	for _, p := range managers {
		metrics, err := p.client.Text(ctx, "/metrics")
		if err != nil || !strings.Contains(metrics, `leader_election_master_status{name="kube-controller-manager"} 0`) {
			return
		}
	}
	view.Facts.Values[leadTask] = lease.Metadata.ResourceVersion
}

// allAccountedFor reports whether every controller-manager either answers or is known not to run.
func allAccountedFor(view *model.View) bool {
	for _, n := range placedControlNodes(view) {
		facts := view.Facts.Members[model.NewMemberID(n.Name, controllerManager)]
		state := facts.Process.State
		resting := slices.Contains([]model.ProcessState{model.ProcessUnknown, model.ProcessAbsent, model.ProcessStopped, model.ProcessDead}, state)
		if !view.Facts.Machines[n.Name].Reachable || facts.Health != model.Healthy && !resting {
			return false
		}
	}
	return true
}

// releaseLease does nothing if anyone has written the lease since it was found abandoned.
func releaseLease(ctx context.Context, client *kube.Client, resourceVersion string) error {
	err := client.Merge(ctx, leasePath, kube.Object{
		"metadata": kube.Object{"resourceVersion": resourceVersion}, "spec": kube.Object{"holderIdentity": ""},
	})
	if kube.IsConflict(err) || kube.IsNotFound(err) {
		return nil
	}
	return err
}
