package load

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/drover/drover/internal/driver"
)

// placeWaiting finds each unschedulable pod a node, the largest first. One that fits a node that
// exists is left to the scheduler, so no misjudgment can add node after node.
func (j *judgment) placeWaiting() (shortages []driver.Shortage, unhelped string) {
	waiting := slices.DeleteFunc(slices.Clone(j.Pods), func(p *pod) bool { return !p.unschedulable() })
	slices.SortStableFunc(waiting, func(a, b *pod) int {
		return cmp.Or(cmp.Compare(b.requests()[cpu], a.requests()[cpu]), cmp.Compare(b.requests()[memory], a.requests()[memory]))
	})
	present := len(j.hosts)
	var hopeless []*pod
	var objections string
	for _, p := range waiting {
		if h := j.place(p); h != nil {
			if h.awaited = true; slices.Index(j.hosts, h) >= present {
				j.pool(h.pool).await(p)
			}
		} else if why := j.growFor(p); why != "" {
			hopeless, objections = append(hopeless, p), cmp.Or(objections, why)
		}
	}
	for _, p := range j.pools {
		if len(p.waiting) > 0 {
			shortages = append(shortages, driver.Shortage{Pool: p.name, Nodes: p.added, Reason: cannotRun(p.waiting)})
		}
	}
	if hopeless != nil {
		unhelped = cannotRun(hopeless) + ", and no new node would help (" + objections + ")"
	}
	return shortages, unhelped
}

func (p *pool) await(waiting *pod) { p.waiting = append(p.waiting, waiting) }

// growFor gives the pod a new node in the first pool that has room, or says why none would do.
func (j *judgment) growFor(waiting *pod) string {
	var full *pool
	var objections []string
	for _, p := range j.pools {
		h, nodes, objection := j.tryNew(p, waiting)
		switch {
		case objection != "":
			objections = append(objections, "in "+p.name+", "+objection)
		case p.Count+p.added+nodes > p.Autoscale.Max:
			full = cmp.Or(full, p)
		default:
			h.take(waiting)
			p.added += nodes
			p.await(waiting)
			return ""
		}
		j.forget(p, nodes)
	}
	if full != nil {
		full.await(waiting)
		return ""
	}
	return strings.Join(objections, "; ")
}

// tryNew imagines new nodes until one takes the pod. It may take one in each zone to reach the right one.
func (j *judgment) tryNew(p *pool, waiting *pod) (h *host, nodes int, objection string) {
	for nodes < max(len(p.Zones), 1) {
		h, nodes = j.imagine(p), nodes+1
		if objection = j.rulesFor(waiting)(h); objection == "" {
			break
		}
	}
	return h, nodes, objection
}

func cannotRun(pods []*pod) string {
	if len(pods) == 1 {
		return "pod " + pods[0].Title() + " cannot be scheduled"
	}
	return fmt.Sprintf("pod %s and %d more cannot be scheduled", pods[0].Title(), len(pods)-1)
}
