package load

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/driver"
	"github.com/drover/drover/internal/driver/kubernetes/kube"
	"github.com/drover/drover/internal/driver/kubernetes/node"
	"github.com/drover/drover/internal/model"
)

// A pool is one of workers that autoscales.
type pool struct {
	api.Pool
	name string
	size size
	// zones has that of each of its nodes, and then of those that are imagined.
	zones []string
	added int
	// waiting are the pods that wait for it to grow, even past its bounds.
	waiting []*pod
}

// A size is what a pool's node reports of itself.
type size struct {
	// Of says of which machines this is true.
	Of          string            `json:"of"`
	Allocatable amounts           `json:"allocatable"`
	Labels      map[string]string `json:"labels"`
}

// machinesOf is the same for pools whose machines are alike.
func machinesOf(p api.Pool) string {
	machineType := ""
	if p.Machine != nil {
		machineType = p.Machine.Type
	}
	return fmt.Sprint(p.Provider, "/", machineType, "/", p.Hosts)
}

func (j *judgment) findPools(hints driver.LoadHints) {
	for name, spec := range j.target.Spec.Pools {
		if spec.Autoscale == nil || spec.Autoscale.Min == spec.Autoscale.Max || !slices.Contains(spec.Roles, node.Worker) {
			continue
		}
		p := &pool{Pool: spec, name: name, size: j.sizeOf(name, hints.Sizes[name])}
		for _, n := range j.target.Nodes {
			if n.Pool == name {
				p.zones = append(p.zones, n.Zone)
			}
		}
		j.pools = append(j.pools, p)
	}
	// The smallest machines that will do are likely the cheapest.
	rank := func(p *pool) int {
		return slices.Index([]bool{!hints.Troubled[p.name] && p.size.Allocatable != nil, !hints.Troubled[p.name], true}, true)
	}
	slices.SortFunc(j.pools, func(a, b *pool) int {
		return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(a.size.Allocatable[cpu], b.size.Allocatable[cpu]), cmp.Compare(a.name, b.name))
	})
}

// sizeOf goes by the pool's newest node, or the note of an earlier one, or a node of a like pool.
func (j *judgment) sizeOf(name, note string) size {
	machines := machinesOf(j.target.Spec.Pools[name])
	var noted size
	if json.Unmarshal([]byte(note), &noted) != nil || noted.Of != machines {
		noted = size{}
	}
	registered := map[string]registration{}
	for _, r := range j.Nodes {
		if len(r.Status.Allocatable) > 0 {
			registered[r.Name] = r
		}
	}
	newest := func(matches func(model.Node, registration) bool) size {
		for _, n := range slices.Backward(j.target.Nodes) {
			if r, found := registered[n.Name]; found && matches(n, r) {
				return size{Of: machines, Allocatable: r.Status.Allocatable, Labels: machineLabels(r.Labels)}
			}
		}
		return size{}
	}
	for _, found := range []size{
		newest(func(n model.Node, r registration) bool { return n.Pool == name && !j.warming(r) }),
		noted,
		newest(func(n model.Node, _ registration) bool { return n.Pool == name }),
		newest(func(n model.Node, _ registration) bool { return machinesOf(j.target.Pool(n.Pool)) == machines }),
	} {
		if found.Allocatable != nil {
			return found
		}
	}
	return size{Labels: map[string]string{"kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64"}}
}

// machineLabels keeps those that any like machine would have.
func machineLabels(all map[string]string) map[string]string {
	labels := maps.Clone(all)
	maps.DeleteFunc(labels, func(key, _ string) bool {
		return !slices.Contains([]string{
			"kubernetes.io/os", "kubernetes.io/arch", "beta.kubernetes.io/os", "beta.kubernetes.io/arch",
			"node.kubernetes.io/instance-type", "topology.kubernetes.io/region",
		}, key)
	})
	return labels
}

func (j *judgment) notes() map[string]string {
	notes := map[string]string{}
	for _, p := range j.pools {
		if p.size.Allocatable != nil {
			note, _ := json.Marshal(p.size) // It is plain data.
			notes[p.name] = string(note)
		}
	}
	return notes
}

func (p *pool) taints() (taints []kube.Taint) {
	for _, taint := range p.Taints {
		taints = append(taints, kube.Taint{Key: taint.Key, Value: taint.Value, Effect: taint.Effect})
	}
	return taints
}

// imagine puts on the board the node that the planner would give the pool next, with its daemons.
func (j *judgment) imagine(p *pool) *host {
	zone, crowd := "", map[string]int{}
	for _, taken := range p.zones {
		crowd[taken]++
	}
	if len(p.Zones) > 0 {
		zone = slices.MinFunc(p.Zones, func(a, b string) int { return cmp.Compare(crowd[a], crowd[b]) })
	}
	p.zones = append(p.zones, zone)
	name := fmt.Sprintf("%s-new-%d", p.name, len(p.zones))
	h := &host{name: name, pool: p.name, taints: p.taints(), size: p.size.Allocatable, used: amounts{}, labels: map[string]string{"kubernetes.io/hostname": name}}
	maps.Copy(h.labels, p.size.Labels)
	maps.Copy(h.labels, node.Labels(p.name, p.Pool, zone))
	for _, set := range j.DaemonSets {
		if daemon := set.Spec.Template; daemon != nil && daemon.selects(h) && daemon.untolerated(h.taints) == "" {
			daemon.Namespace = set.Namespace
			h.take(daemon)
		}
	}
	j.hosts = append(j.hosts, h)
	return h
}

// forget takes back the last nodes that were imagined.
func (j *judgment) forget(p *pool, nodes int) {
	j.hosts, p.zones = j.hosts[:len(j.hosts)-nodes], p.zones[:len(p.zones)-nodes]
}
