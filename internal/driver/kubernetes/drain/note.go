package drain

import (
	"context"
	"encoding/json"
	"time"

	"github.com/drover/drover/internal/driver/kubernetes/kube"
	"github.com/drover/drover/internal/model"
)

// annotation holds the note of a Node that Drover is draining.
const annotation = "drover/drain"

type note struct {
	Began time.Time `json:"began"`
	// WasCordoned is set if the cordon is someone else's.
	WasCordoned bool `json:"wasCordoned,omitempty"`
	// Moved is set once there was a pod to move, and Budgets names those of all such pods.
	Moved   bool     `json:"moved,omitempty"`
	Budgets []string `json:"budgets,omitempty"`
	// Emptied is when the last of them was seen to have gone.
	Emptied time.Time `json:"emptied,omitzero"`
	Done    bool      `json:"done,omitempty"`
}

func noteOf(node kube.Node) (n note, ours bool) {
	text, ours := node.Annotations[annotation]
	if ours && json.Unmarshal([]byte(text), &n) != nil {
		return note{}, true
	}
	return n, ours
}

func (n note) metadata() kube.Object {
	text, _ := json.Marshal(n) // It is plain data.
	return kube.Object{"annotations": kube.Object{annotation: string(text)}}
}

// cordon begins the drain, or goes on with the one that the Node records.
func (a *attempt) cordon(ctx context.Context) error {
	found, ours := noteOf(a.node)
	switch {
	case !ours:
		found = note{Began: a.Now(), WasCordoned: a.node.Spec.Unschedulable}
	case found.Began.IsZero():
		found.Began = a.Now()
	case a.node.Spec.Unschedulable:
		a.note = found
		return nil
	default:
		found.WasCordoned, found.Done = false, false
	}
	a.note = found
	// The version makes sure that nobody has cordoned it since it was read.
	metadata := found.metadata()
	metadata["resourceVersion"] = a.node.ResourceVersion
	err := a.Client.Merge(ctx, kube.NodePath(a.node.Name), kube.Object{"metadata": metadata, "spec": kube.Object{"unschedulable": true}})
	if kube.IsConflict(err) {
		return model.NotYetf("its Node changed while it was being cordoned")
	}
	return err
}

func (a *attempt) remember(ctx context.Context, next note) error {
	if model.Digest(next) == model.Digest(a.note) {
		return nil
	}
	a.note = next
	return a.Client.Merge(ctx, kube.NodePath(a.node.Name), kube.Object{"metadata": next.metadata()})
}
