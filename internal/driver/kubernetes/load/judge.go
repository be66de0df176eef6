package load

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/drover/drover/internal/driver"
	"github.com/drover/drover/internal/driver/kubernetes/kube"
	"github.com/drover/drover/internal/driver/kubernetes/node"
	"github.com/drover/drover/internal/model"
)

// warmUp is how long a new node may take to lose its first taints and to report its devices.
const warmUp = 3 * time.Minute

// A judgment is one reading of a survey.
type judgment struct {
	*Survey
	board
	target *model.Target
	// pools are those of workers that autoscale, the one to grow first.
	pools []*pool
}

// Judge says which pools must grow for the pods that wait, and which nodes could go.
func (s *Survey) Judge(target *model.Target, hints driver.LoadHints) driver.Load {
	j := &judgment{Survey: s, board: board{reach: reachOf(s)}, target: target}
	j.findPools(hints)
	j.layOut()
	present := slices.Clone(j.hosts)
	load := driver.Load{Sizes: j.notes()}
	load.Shortages, load.Unhelped = j.placeWaiting()
	j.hosts = present
	load.Idle = j.idleNodes()
	return load
}

// layOut puts the nodes and their pods on the board.
func (j *judgment) layOut() {
	poolOf, byName := map[string]string{}, map[string]*host{}
	for _, n := range j.target.Nodes {
		poolOf[n.Name] = n.Pool
	}
	for _, r := range j.Nodes {
		h := &host{
			name: r.Name, pool: poolOf[r.Name], labels: r.Labels, taints: r.Spec.Taints, size: amounts{}, used: amounts{},
			closed: r.Spec.Unschedulable || !r.ready(),
		}
		if leaving := h.pool == "" && node.Made(h.object()); leaving {
			h.closed = true
		}
		maps.Copy(h.size, r.Status.Allocatable)
		// The controller takes these off a while after the node is ready.
		h.taints = slices.DeleteFunc(slices.Clone(h.taints), func(t kube.Taint) bool {
			return t.Key == "node.kubernetes.io/not-ready" || t.Key == "node.kubernetes.io/unreachable"
		})
		if of := j.pool(h.pool); of != nil && j.warming(r) {
			h.taints = of.taints()
			for name, amount := range of.size.Allocatable {
				if strings.Contains(name, "/") && h.size[name] == 0 {
					h.size[name] = amount
				}
			}
		}
		j.hosts, byName[h.name] = append(j.hosts, h), h
	}
	for _, p := range j.Pods {
		if h := byName[p.Spec.NodeName]; h != nil {
			h.take(p)
		} else if h = byName[p.Status.NominatedNodeName]; h != nil {
			h.take(p)
			h.awaited = true
		}
	}
}

func (j *judgment) warming(r registration) bool { return j.Time.Sub(r.CreationTimestamp) < warmUp }

func (j *judgment) pool(name string) *pool {
	if at := slices.IndexFunc(j.pools, func(p *pool) bool { return p.name == name }); at >= 0 {
		return j.pools[at]
	}
	return nil
}
