// Package drain empties Kubernetes nodes by eviction. All that it remembers is on the Node, so any
// call can be repeated by any process.
package drain

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/driver/kubernetes/kube"
	"github.com/drover/drover/internal/model"
)

const (
	defaultTimeout = 5 * time.Minute
	// linger is how long after its last pod has gone a node is left alone, for proxies and
	// balancers to stop sending connections there.
	linger = 2 * time.Second
)

// A Drainer drains the nodes of kubelet members. A Node has its node's name.
type Drainer struct {
	// Client may be nil for Observe, while no API server answers.
	Client *kube.Client
	Now    func() time.Time
}

func policyOf(view *model.View) api.Drain {
	if spec := view.Target.Spec.Kubernetes; spec != nil && spec.Drain != nil {
		return *spec.Drain
	}
	return api.Drain{}
}

// An attempt is one call of Drain.
type attempt struct {
	Drainer
	node    kube.Node
	note    note
	budgets []kube.Budget
	timeout time.Duration
	// force is the user's consent, and late is set once the time is up.
	force, late bool
}

// Drain takes the step's node one move further. It answers model.NotYet until the node is drained.
func (d Drainer) Drain(ctx context.Context, view *model.View, step model.Step) error {
	node, err := d.node(ctx, step.Node)
	if kube.IsNotFound(err) || err == nil && dead(node, view.Facts.Members[step.Member]) {
		return nil
	}
	if err != nil {
		return err
	}
	policy := policyOf(view)
	a := attempt{Drainer: d, node: node, timeout: policy.Timeout.Or(defaultTimeout), force: policy.Force}
	if err := a.cordon(ctx); err != nil {
		return err
	}
	a.late = d.Now().Sub(a.note.Began) >= a.timeout
	pods, err := d.podsToMove(ctx, node, a.note, a.force && a.late)
	if err != nil {
		return err
	}
	if a.budgets, err = kube.List[kube.Budget](ctx, d.Client, kube.Budgets); err != nil {
		return err
	}
	if len(pods) > 0 {
		return a.moveAll(ctx, pods)
	}
	return a.finish(ctx)
}

// Resume lets pods onto the step's node again, unless someone else had cordoned it.
func (d Drainer) Resume(ctx context.Context, step model.Step) error {
	node, err := d.node(ctx, step.Node)
	if kube.IsNotFound(err) {
		return nil
	}
	found, ours := noteOf(node)
	if err != nil || !ours {
		return err
	}
	patch := kube.Object{"metadata": kube.Object{"annotations": kube.Object{annotation: nil}}}
	if !found.WasCordoned {
		patch["spec"] = kube.Object{"unschedulable": nil}
	}
	return d.Client.Merge(ctx, kube.NodePath(node.Name), patch)
}

func (d Drainer) node(ctx context.Context, name string) (node kube.Node, err error) {
	err = d.Client.Get(ctx, kube.NodePath(name), &node)
	return node, err
}

// podsToMove lists those that keep the node from being drained.
func (d Drainer) podsToMove(ctx context.Context, node kube.Node, n note, forced bool) ([]kube.Pod, error) {
	pods, err := kube.List[kube.Pod](ctx, d.Client, kube.Pods+"?fieldSelector="+url.QueryEscape("spec.nodeName="+node.Name))
	return slices.DeleteFunc(pods, func(pod kube.Pod) bool {
		return !movable(pod) || returned(pod, n.Began) || forced && onlyFinalizing(pod) || silent(node) && terminating(pod)
	}), err
}

func (a *attempt) moveAll(ctx context.Context, pods []kube.Pod) error {
	// The note comes first, so that no budget is forgotten if Drover dies after an eviction.
	next := a.note
	next.Moved, next.Emptied, next.Done = true, time.Time{}, false
	for _, budget := range a.budgets {
		if slices.ContainsFunc(pods, budget.Covers) && !slices.Contains(next.Budgets, budget.Title()) {
			next.Budgets = append(slices.Clone(next.Budgets), budget.Title())
		}
	}
	if err := a.remember(ctx, next); err != nil {
		return err
	}
	var blocked, leaving []string
	for _, pod := range pods {
		obstacle, err := a.move(ctx, pod)
		switch {
		case err != nil:
			return fmt.Errorf("evicting pod %s: %w", pod.Title(), err)
		case obstacle != "":
			blocked = append(blocked, obstacle)
		default:
			leaving = append(leaving, whyLeaving(pod))
		}
	}
	reason := list(append(blocked, leaving...))
	if a.late && !a.force {
		return model.NotYetf("%s is not empty after %s: %s. It goes on when that clears; to delete the pods anyway, set kubernetes.drain.force",
			a.node.Name, a.timeout, reason)
	}
	return model.NotYetf("%s", reason)
}

// move asks a pod to go, and says what keeps it if it may not.
func (a *attempt) move(ctx context.Context, pod kube.Pod) (obstacle string, err error) {
	forced := a.force && a.late
	switch {
	case terminating(pod) && forced && a.Now().After(pod.DeletionTimestamp):
		return "", unlessGone(a.Client.DeleteNow(ctx, pod.Path(), pod.UID))
	case terminating(pod):
		return "", nil
	case forced:
		return "", unlessGone(a.Client.Delete(ctx, pod.Path(), pod.UID))
	case unmanaged(pod) && !a.force:
		return whyUnmanaged(pod), nil
	}
	covering := slices.DeleteFunc(slices.Clone(a.budgets), func(budget kube.Budget) bool { return !budget.Covers(pod) })
	err = unlessGone(a.Client.Evict(ctx, pod))
	refusal, refused := errors.AsType[*kube.StatusError](err)
	switch {
	case !refused:
		return "", err
	case len(covering) > 1:
		return whyOverlapping(pod, covering), nil
	case refusal.Budgeted() && len(covering) == 1:
		return whyBudgeted(pod, covering[0], a.podsOf(ctx, covering[0])), nil
	}
	return fmt.Sprintf("the eviction of pod %s is refused: %s", pod.Title(), refusal.Message), nil
}

// unlessGone drops the error for a pod that has gone, or whose name another has taken.
func unlessGone(err error) error {
	if kube.IsNotFound(err) || kube.IsConflict(err) {
		return nil
	}
	return err
}

// podsOf only serves to explain, so it gives none if they cannot be listed.
func (d Drainer) podsOf(ctx context.Context, budget kube.Budget) []kube.Pod {
	if budget.Spec.Selector == nil {
		return nil
	}
	path := "/api/v1/namespaces/" + url.PathEscape(budget.Namespace) + "/pods?labelSelector=" + url.QueryEscape(budget.Spec.Selector.String())
	pods, _ := kube.List[kube.Pod](ctx, d.Client, path)
	return pods
}

// finish waits, on a node that its pods have left, for their budgets and their endpoints. The
// budgets get no longer than the drain, since the node itself may be what they lack.
func (a *attempt) finish(ctx context.Context) error {
	next := a.note
	if next.Moved && next.Emptied.IsZero() {
		next.Emptied = a.Now()
		if err := a.remember(ctx, next); err != nil {
			return err
		}
	}
	for _, budget := range a.budgets {
		if status := budget.Status; !a.late && status.CurrentHealthy < status.DesiredHealthy && slices.Contains(next.Budgets, budget.Title()) {
			return model.NotYetf("budget %s has %d healthy pods and needs %d", budget.Title(), status.CurrentHealthy, status.DesiredHealthy)
		}
	}
	if since := a.Now().Sub(next.Emptied); next.Moved && since.Abs() < linger {
		return model.NotYetf("its pods have left, and their connections are moving")
	}
	next.Done = true
	return a.remember(ctx, next)
}

func list(items []string) string {
	const shown = 3
	if len(items) <= shown {
		return strings.Join(items, "; ")
	}
	return fmt.Sprintf("%s; and %d more", strings.Join(items[:shown], "; "), len(items)-shown)
}
