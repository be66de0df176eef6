package drain

import (
	"context"
	"fmt"
	"slices"

	"github.com/drover/drover/internal/driver/kubernetes/kube"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/together"
)

// A survey is what is read of the cluster in four requests, however many nodes it has.
type survey struct {
	nodes   []kube.Node
	budgets []kube.Budget
	volumes []kube.Volume
	// pods is the first page only, so in a large cluster an unmanaged pod may go without a warning.
	pods    []kube.Pod
	allPods bool
}

func (d Drainer) survey(ctx context.Context) (s survey, err error) {
	var reads together.ErrGroup
	reads.Go(func() (err error) { s.nodes, err = kube.List[kube.Node](ctx, d.Client, kube.Nodes); return err })
	reads.Go(func() (err error) { s.budgets, err = kube.List[kube.Budget](ctx, d.Client, kube.Budgets); return err })
	reads.Go(func() (err error) { s.volumes, err = kube.List[kube.Volume](ctx, d.Client, kube.Volumes); return err })
	reads.Go(func() error {
		pods, next, err := kube.Page[kube.Pod](ctx, d.Client, kube.Pods, "")
		s.pods, s.allPods = pods, next == ""
		return err
	})
	err = reads.Wait()
	return s, err
}

// Observe fills in Cordoned, Drained, Empty, Obstacle, Scratch and LastCopy for the kubelets. After an
// error, only a member whose machine is gone counts as empty.
func (d Drainer) Observe(ctx context.Context, view *model.View, kubelets []model.MemberID) error {
	for _, id := range kubelets {
		if view.Facts.Machines[id.Node()].Gone {
			facts := view.Facts.Members[id]
			facts.Drained, facts.Empty = true, true
			view.Facts.Members[id] = facts
		}
	}
	if d.Client == nil || len(kubelets) == 0 {
		return nil
	}
	s, err := d.survey(ctx)
	if err != nil {
		return err
	}
	policy := policyOf(view)
	obstacles, scratch := d.obstacles(ctx, s, policy.Force), s.scratch()
	nodes := make(map[string]kube.Node, len(s.nodes))
	for _, node := range s.nodes {
		nodes[node.Name] = node
	}
	copies := LastCopies(s.volumes, slices.Concat(s.nodes, unregistered(kubelets, nodes)))
	for _, id := range kubelets {
		facts := view.Facts.Members[id]
		node, registered := nodes[id.Node()]
		found, ours := noteOf(node)
		drained := !registered || dead(node, facts) || view.Facts.Machines[id.Node()].Gone
		if !drained && found.Done && node.Spec.Unschedulable {
			pods, err := d.podsToMove(ctx, node, found, policy.Force)
			if err != nil {
				return err
			}
			drained = len(pods) == 0
		}
		facts.Cordoned, facts.Drained, facts.Empty = ours, drained, drained
		if !drained {
			facts.Obstacle, facts.Scratch = list(obstacles[node.Name]), s.describeScratch(scratch[node.Name])
		}
		if !view.Facts.Machines[id.Node()].Gone {
			facts.LastCopy = list(copies[id.Node()])
		}
		view.Facts.Members[id] = facts
	}
	return nil
}

// obstacles says, by node, what a drain would wait for.
func (d Drainer) obstacles(ctx context.Context, s survey, force bool) map[string][]string {
	found := map[string][]string{}
	inTheWay := func(pod kube.Pod) bool { return movable(pod) && !terminating(pod) && pod.Spec.NodeName != "" }
	for _, budget := range s.budgets {
		if budget.Status.DisruptionsAllowed > 0 || budget.Status.ExpectedPods == 0 {
			continue
		}
		pods := slices.DeleteFunc(slices.Clone(s.pods), func(pod kube.Pod) bool { return !budget.Covers(pod) })
		if !s.allPods {
			pods = d.podsOf(ctx, budget)
		}
		for _, pod := range pods {
			if inTheWay(pod) && pod.Status.Phase != "Pending" {
				found[pod.Spec.NodeName] = append(found[pod.Spec.NodeName], whyBudgeted(pod, budget, pods))
			}
		}
	}
	for _, pod := range s.pods {
		if inTheWay(pod) && unmanaged(pod) && !force {
			found[pod.Spec.NodeName] = append(found[pod.Spec.NodeName], whyUnmanaged(pod))
		}
	}
	return found
}

// scratch names, by node, the pods whose eviction deletes files.
func (s survey) scratch() map[string][]string {
	found := map[string][]string{}
	for _, pod := range s.pods {
		if movable(pod) && !terminating(pod) && hasScratch(pod) {
			found[pod.Spec.NodeName] = append(found[pod.Spec.NodeName], "pod "+pod.Title())
		}
	}
	return found
}

func (s survey) describeScratch(pods []string) string {
	switch {
	case !s.allPods:
		return "the emptyDir volumes of any of its pods"
	case len(pods) > 0:
		return "the emptyDir volumes of " + list(pods)
	}
	return ""
}

// unregistered stands in for the Nodes that are missing, since deleting one deletes no volume.
func unregistered(kubelets []model.MemberID, registered map[string]kube.Node) []kube.Node {
	var nodes []kube.Node
	for _, id := range kubelets {
		if _, found := registered[id.Node()]; !found {
			nodes = append(nodes, kube.Node{Meta: kube.Meta{Name: id.Node(), Labels: map[string]string{"kubernetes.io/hostname": id.Node()}}})
		}
	}
	return nodes
}

// LastCopies names, by node, the claimed volumes that no other node can reach.
func LastCopies(volumes []kube.Volume, nodes []kube.Node) map[string][]string {
	found := map[string][]string{}
	for _, volume := range volumes {
		claim := volume.Spec.ClaimRef
		if claim == nil || len(volume.Spec.NodeAffinity.Required.NodeSelectorTerms) == 0 {
			continue
		}
		first := slices.IndexFunc(nodes, volume.Reaches)
		if first >= 0 && !slices.ContainsFunc(nodes[first+1:], volume.Reaches) {
			name := nodes[first].Name
			found[name] = append(found[name], fmt.Sprintf("the local persistent volume %s of claim %s/%s", volume.Name, claim.Namespace, claim.Name))
		}
	}
	return found
}
