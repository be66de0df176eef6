package drain

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/drover/drover/internal/driver/kubernetes/kube"
	"github.com/drover/drover/internal/model"
)

// silent reports whether the cluster has given up on hearing from the kubelet, without which no
// pod can be seen to end.
func silent(node kube.Node) bool { return node.Condition("Ready").Status == "Unknown" }

// dead reports whether a silent Node has no kubelet either. One whose kubelet runs may only have
// been cut off from the API for a while, with all its pods at work.
func dead(node kube.Node, kubelet model.MemberFacts) bool {
	state := kubelet.Process.State
	return silent(node) && state != model.ProcessRunning && state != model.ProcessSwitching
}

// hasScratch reports whether the pod has an emptyDir on disk.
func hasScratch(pod kube.Pod) bool {
	for _, volume := range pod.Spec.Volumes {
		if volume.EmptyDir != nil && volume.EmptyDir.Medium == "" {
			return true
		}
	}
	return false
}

func controllerOf(pod kube.Pod) string {
	for _, owner := range pod.OwnerReferences {
		if owner.Controller {
			return owner.Kind
		}
	}
	return ""
}

// movable leaves out the pods that have ended, and those that belong to their node.
func movable(pod kube.Pod) bool {
	_, mirror := pod.Annotations["kubernetes.io/config.mirror"]
	return !mirror && controllerOf(pod) != "DaemonSet" && pod.Status.Phase != "Succeeded" && pod.Status.Phase != "Failed"
}

// returned reports whether the pod came in spite of the cordon, as its successor would too.
func returned(pod kube.Pod, began time.Time) bool {
	return pod.CreationTimestamp.After(began) && (toleratesCordon(pod) || bornBound(pod))
}

// bornBound reports whether the pod's controller named its node. A scheduler's binding has no manager.
func bornBound(pod kube.Pod) bool {
	return !unmanaged(pod) && slices.ContainsFunc(pod.ManagedFields, func(managed kube.Managed) bool {
		var fields struct {
			Spec struct {
				NodeName *struct{} `json:"f:nodeName"`
			} `json:"f:spec"`
		}
		return managed.Operation == "Update" && json.Unmarshal(managed.FieldsV1, &fields) == nil && fields.Spec.NodeName != nil
	})
}

func toleratesCordon(pod kube.Pod) bool {
	return slices.ContainsFunc(pod.Spec.Tolerations, func(t kube.Toleration) bool {
		return (t.Effect == "" || t.Effect == "NoSchedule") && (t.Key == "node.kubernetes.io/unschedulable" || t.Key == "" && t.Operator == "Exists")
	})
}

func unmanaged(pod kube.Pod) bool { return controllerOf(pod) == "" }

func terminating(pod kube.Pod) bool { return !pod.DeletionTimestamp.IsZero() }

// onlyFinalizing reports whether nothing is left to do to the pod, which a finalizer keeps.
func onlyFinalizing(pod kube.Pod) bool {
	return pod.DeletionGracePeriodSeconds != nil && *pod.DeletionGracePeriodSeconds == 0
}

func whyLeaving(pod kube.Pod) string {
	if terminating(pod) && len(pod.Finalizers) > 0 {
		return fmt.Sprintf("pod %s has yet to end, and has the finalizer %s", pod.Title(), strings.Join(pod.Finalizers, ", "))
	}
	return "pod " + pod.Title() + " has yet to end"
}

func whyUnmanaged(pod kube.Pod) string {
	return fmt.Sprintf("pod %s has no controller to recreate it, so it is left for you to delete", pod.Title())
}

func whyOverlapping(pod kube.Pod, budgets []kube.Budget) string {
	return fmt.Sprintf("pod %s is in both budget %s and budget %s, and Kubernetes evicts no pod that is in several",
		pod.Title(), budgets[0].Title(), budgets[1].Title())
}

// strict reports whether the budget would refuse with all of its pods healthy.
func strict(budget kube.Budget) bool {
	return budget.Status.ExpectedPods > 0 && budget.Status.DesiredHealthy >= budget.Status.ExpectedPods
}

// whyBudgeted tells a budget that can never allow an eviction from one that waits for a pod.
func whyBudgeted(pod kube.Pod, budget kube.Budget, siblings []kube.Pod) string {
	held, status := fmt.Sprintf("pod %s is held by budget %s", pod.Title(), budget.Title()), budget.Status
	switch {
	case status.ObservedGeneration < budget.Generation:
		return held + ", whose pods have yet to be counted"
	case strict(budget):
		return fmt.Sprintf("%s, which is too strict: it needs %d healthy pods of %d, so none may ever go", held, status.DesiredHealthy, status.ExpectedPods)
	case status.CurrentHealthy > status.DesiredHealthy:
		// The counts were read before the evictions that used the budget up.
		return held + ", until the pods that were just evicted are replaced"
	}
	held += fmt.Sprintf(", which has %d healthy pods and needs %d", status.CurrentHealthy, status.DesiredHealthy)
	for _, sibling := range siblings {
		if !sibling.Ready() && !terminating(sibling) && movable(sibling) {
			return held + ", because pod " + sibling.Title() + " is unhealthy"
		}
	}
	return held + ", until a replacement is ready"
}
