package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

// layOut chooses the target's nodes: those that exist and still fit, and new ones for the rest.
// Ailing names the nodes that should be the first to go.
func layOut(target *model.Target, state *model.State, ailing map[string]bool) {
	former, replaced := nodeSet(target.Nodes), setOf(target.Replaced)
	known := slices.Concat(target.Nodes, leavingNodes(&model.View{Target: *target, State: *state}))
	byPool := map[string][]model.Node{}
	hosts := newRoster(target.Providers)
	for _, node := range known {
		pool, ok := target.Spec.Pools[node.Pool]
		machine, recorded := state.Machines[node.Name]
		sameKind := !recorded || machine.Provider.Kind == target.Providers[node.Provider].Kind
		if ok && sameKind && hosts.keeps(&node, pool, machine) && fits(node, pool) && keepsShape(target, state, machine) && !replaced[node.Name] && !machine.Leaving {
			byPool[node.Pool] = append(byPool[node.Pool], node)
		}
	}
	for _, stray := range state.Strays {
		known = append(known, stray.Node) // It keeps its slot and its pool, in case it comes back.
	}
	target.Nodes = nil
	if !target.Delete {
		// Of nodes that could go, first those that were going anyway, then the unmade, then the ailing.
		claim := func(node model.Node) int {
			return slices.Index([]bool{!former[node.Name], !state.Machines[node.Name].Created, ailing[node.Name], true}, true)
		}
		for _, name := range sortedKeys(target.Spec.Pools) {
			kept := shrink(byPool[name], target.Spec.Pools[name].Count, claim)
			target.Nodes = append(target.Nodes, grow(target, name, kept)...)
		}
		slices.SortFunc(target.Nodes, byOrdinal)
		giveSlots(target.Nodes, known)
	}
	target.Forgotten = slices.DeleteFunc(target.Forgotten, func(name string) bool { return state.Strays[name].ID == "" })
	tidyNames(target, known)
}

// giveSlots gives each new node the lowest slot that no other has.
func giveSlots(nodes, known []model.Node) {
	old, used := nodeSet(known), map[int]bool{}
	for _, node := range known {
		used[node.Slot] = true
	}
	slot := 0
	for i := range nodes {
		if old[nodes[i].Name] {
			continue
		}
		for slot++; used[slot]; {
			slot++
		}
		nodes[i].Slot = slot
	}
}

func fits(node model.Node, pool api.Pool) bool {
	for name, volume := range node.Volumes {
		if now, kept := model.Mounted(pool.Volumes)[name]; kept && now.Path != volume.Path {
			return false
		}
	}
	return node.Provider == providerOf(pool) && slices.Equal(node.Roles, pool.Roles) &&
		(len(pool.Zones) == 0 || slices.Contains(pool.Zones, node.Zone))
}

func providerOf(pool api.Pool) string { return cmp.Or(pool.Provider, api.LocalProvider) }

// shrink keeps the nodes with the best claim, then those that leave the zones even, then the oldest.
func shrink(nodes []model.Node, size int, claim func(model.Node) int) []model.Node {
	if len(nodes) <= size {
		return nodes
	}
	slices.SortFunc(nodes, func(a, b model.Node) int { return cmp.Or(cmp.Compare(claim(b), claim(a)), byOrdinal(a, b)) })
	crowd, inZone := make(map[string]int, len(nodes)), map[string]int{}
	for _, node := range nodes {
		crowd[node.Name] = inZone[node.Zone]
		inZone[node.Zone]++
	}
	slices.SortStableFunc(nodes, func(a, b model.Node) int {
		return cmp.Or(cmp.Compare(claim(b), claim(a)), cmp.Compare(crowd[a.Name], crowd[b.Name]))
	})
	return nodes[:size]
}

// grow adds nodes, each in the pool's emptiest zone.
func grow(target *model.Target, name string, nodes []model.Node) []model.Node {
	pool, inZone := target.Spec.Pools[name], map[string]int{}
	for i := range nodes {
		nodes[i].Volumes = model.Mounted(pool.Volumes)
		inZone[nodes[i].Zone]++
	}
	for len(nodes) < pool.Count {
		zone := ""
		if len(pool.Zones) > 0 {
			zone = slices.MinFunc(pool.Zones, func(a, b string) int { return cmp.Compare(inZone[a], inZone[b]) })
		}
		inZone[zone]++
		nodes = append(nodes, newNode(target, name, zone))
	}
	return nodes
}

// newNode gives out a pool's next name.
func newNode(target *model.Target, name, zone string) model.Node {
	pool := target.Spec.Pools[name]
	target.Numbers[name]++
	target.Ordinals++
	return model.Node{
		Name: fmt.Sprintf("%s-%d", name, target.Numbers[name]), Pool: name, Zone: zone, Ordinal: target.Ordinals,
		Provider: providerOf(pool), Roles: pool.Roles, Volumes: model.Mounted(pool.Volumes),
	}
}

// tidyNames drops what the target says of nodes and pools that can no longer matter.
func tidyNames(target *model.Target, known []model.Node) {
	wanted, exists, pools := nodeSet(target.Nodes), nodeSet(known), map[string]bool{}
	for _, node := range known {
		pools[node.Pool] = true
	}
	target.Out = slices.DeleteFunc(target.Out, func(name string) bool { return !wanted[name] })
	target.Replaced = slices.DeleteFunc(sortedKeys(setOf(target.Replaced)), func(name string) bool { return !exists[name] })
	maps.DeleteFunc(target.Restarts, func(name string, _ int) bool { return name != "" && !exists[name] })
	maps.DeleteFunc(target.Reboots, func(name string, _ int) bool { return name != "" && !exists[name] })
	maps.DeleteFunc(target.FormerPools, func(name string, _ api.Pool) bool {
		_, back := target.Spec.Pools[name]
		return back || !pools[name]
	})
}
