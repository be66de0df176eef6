package load

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/drover/drover/internal/driver"
	"github.com/drover/drover/internal/driver/kubernetes/drain"
	"github.com/drover/drover/internal/driver/kubernetes/kube"
)

// idleBelow is the share of a node that its pods must ask for less than.
const idleBelow = 0.5

// Workloads already carry the Cluster Autoscaler's annotations, so they mean the same here.
const (
	safeToEvict  = "cluster-autoscaler.kubernetes.io/safe-to-evict"
	keepThisNode = "cluster-autoscaler.kubernetes.io/scale-down-disabled"
)

// idleNodes lists those of the pools that are above their least.
func (j *judgment) idleNodes() (idle []driver.IdleNode) {
	objects, shares := make([]kube.Node, len(j.hosts)), map[string]float64{}
	for i, h := range j.hosts {
		objects[i] = h.object()
	}
	copies := drain.LastCopies(j.Volumes, objects)
	// The hosts are in the order of the nodes. Backwards, the later name goes first among equals.
	for i, h := range slices.Backward(j.hosts) {
		p := j.pool(h.pool)
		if p == nil || p.Count <= p.Autoscale.Min || h.awaited {
			continue
		}
		pods := slices.DeleteFunc(slices.Clone(h.pods), func(p *pod) bool { return p.ofNode() || p.ending() })
		if shares[h.name] = shareOf(h, pods); shares[h.name] >= idleBelow {
			continue
		}
		found := driver.IdleNode{Node: h.name, Pool: h.pool, Use: describeUse(pods, shares[h.name]), Keeps: j.keeps(j.Nodes[i], pods)}
		found.Last = len(j.hosts) == 1 && len(pods) == 0
		if last := copies[h.name]; len(last) > 0 {
			found.Keeps = "it has the last copy of " + last[0]
		} else if !j.fitElsewhere(h, pods) {
			continue
		}
		idle = append(idle, found)
	}
	slices.SortStableFunc(idle, func(a, b driver.IdleNode) int { return cmp.Compare(shares[a.Node], shares[b.Node]) })
	return idle
}

// shareOf returns the most that the pods ask for of any one of the host's resources.
func shareOf(h *host, pods []*pod) (share float64) {
	asked := amounts{}
	for _, p := range pods {
		asked.add(p.requests(), 1)
	}
	for name, amount := range asked {
		if h.size[name] > 0 {
			share = max(share, float64(amount/h.size[name]))
		}
	}
	return share
}

func describeUse(pods []*pod, share float64) string {
	if len(pods) == 0 {
		return "it has no pods to move"
	}
	return fmt.Sprintf("its pods ask for %.0f%% of it, and fit elsewhere", 100*share)
}

// fitElsewhere leaves the board as it was.
func (j *judgment) fitElsewhere(leaving *host, pods []*pod) bool {
	others := board{reach: j.reach, hosts: slices.DeleteFunc(slices.Clone(j.hosts), func(h *host) bool { return h == leaving })}
	var takers []*host
	for _, p := range pods {
		taker := others.place(p)
		if taker == nil {
			break
		}
		takers = append(takers, taker)
	}
	for _, taker := range slices.Backward(takers) {
		taker.giveBack()
	}
	return len(takers) == len(pods)
}

// keeps says why a node must not be drained, or nothing.
func (j *judgment) keeps(r registration, pods []*pod) string {
	switch {
	case r.Annotations[keepThisNode] == "true":
		return "it has the annotation " + keepThisNode
	case r.Spec.Unschedulable:
		return "someone has cordoned it"
	}
	for _, p := range pods {
		if reason := j.pins(p); reason != "" {
			return "pod " + p.Title() + " " + reason
		}
	}
	return ""
}

func (j *judgment) pins(p *pod) string {
	covering := slices.DeleteFunc(slices.Clone(j.Budgets), func(b kube.Budget) bool { return !b.Covers(kube.Pod{Meta: p.Meta}) })
	hasFiles := slices.ContainsFunc(p.Spec.Volumes, func(v podVolume) bool { return v.HostPath != nil || v.EmptyDir != nil && v.EmptyDir.Medium == "" })
	switch {
	case p.controller() == "":
		return "has no controller to recreate it"
	case p.Annotations[safeToEvict] == "false":
		return "is annotated as not safe to evict"
	case hasFiles && p.Annotations[safeToEvict] != "true":
		return "keeps files on the node, and lacks the annotation " + safeToEvict + `: "true"`
	case len(covering) > 1:
		return "is in several disruption budgets, so it cannot be evicted"
	case len(covering) == 1 && covering[0].Status.DisruptionsAllowed < 1:
		return "is held by budget " + covering[0].Title()
	}
	return ""
}
