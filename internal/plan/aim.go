package plan

import (
	"cmp"
	"maps"
	"slices"

	"github.com/drover/drover/internal/model"
)

// An aim is a driver's goal with what is costly to derive from it, so that a forecast can keep it
// over many batches.
type aim struct {
	goal  model.Goal
	trust model.Trust
	// nodes are the target's, then from index wanted on those that are leaving.
	nodes  []model.Node
	wanted int
	// places parallels goal.Members.
	places []place
	index  map[model.MemberID]int
	// grounds are by provider.
	grounds map[string]model.Grounds
	woven   *weaving
}

// A place is where a member stands in a goal.
type place struct {
	node    *model.Node
	want    model.Digests
	roles   []model.Role
	rank    int
	leaving bool
	founder bool
	// neighbours indexes all members of its node. It is nil if there is no other.
	neighbours []int
}

func newAim(rules model.Rules, view *model.View) (*aim, error) {
	target := &view.Target
	a := &aim{
		trust:  passTrust(view.State.Trust, target.Trust),
		nodes:  slices.Concat(target.Nodes, leavingNodes(view)),
		wanted: len(target.Nodes),
	}
	goal, err := rules.Goal(view, model.Pass{Nodes: a.nodes, Trust: a.trust})
	if err != nil {
		return nil, err
	}
	a.goal = goal
	position := make(map[string]int, len(a.nodes))
	for i, node := range a.nodes {
		position[node.Name] = i
	}
	founders := setOf(view.State.Founders)
	a.places = make([]place, len(goal.Members))
	a.index = make(map[model.MemberID]int, len(goal.Members))
	for i := range goal.Members {
		member := &goal.Members[i]
		at := position[member.ID.Node()]
		member.Bundle.Restarts = target.Restarts[""] + target.Restarts[member.ID.Node()]
		p := place{node: &a.nodes[at], want: member.Bundle.Digests(), leaving: at >= a.wanted, founder: founders[member.ID]}
		// A member with several roles starts and changes with the first of them.
		for rank, role := range goal.Roles {
			if !slices.Contains(member.Roles, role.Name) {
				continue
			}
			if len(p.roles) == 0 {
				p.rank = rank
			}
			p.roles = append(p.roles, role)
		}
		a.places[i], a.index[member.ID] = p, i
	}
	if len(goal.Members) > len(a.nodes) {
		a.findNeighbours()
	}
	a.grounds = wantedGrounds(rules, view, a)
	return a, nil
}

func (a *aim) findNeighbours() {
	onNode := make(map[*model.Node][]int, len(a.nodes))
	for i, p := range a.places {
		onNode[p.node] = append(onNode[p.node], i)
	}
	for i, p := range a.places {
		if len(onNode[p.node]) > 1 {
			a.places[i].neighbours = onNode[p.node]
		}
	}
}

// leavingNodes returns the nodes that have a machine and no place in the target, oldest first.
func leavingNodes(view *model.View) []model.Node {
	wanted := nodeSet(view.Target.Nodes)
	var leaving []model.Node
	for name, machine := range view.State.Machines {
		if !wanted[name] {
			leaving = append(leaving, machine.Node)
		}
	}
	slices.SortFunc(leaving, byOrdinal)
	return leaving
}

func byOrdinal(a, b model.Node) int { return cmp.Compare(a.Ordinal, b.Ordinal) }

func nodeSet(nodes []model.Node) map[string]bool {
	set := make(map[string]bool, len(nodes))
	for _, node := range nodes {
		set[node.Name] = true
	}
	return set
}

func nodeNames(nodes []model.Node) []string {
	names := make([]string, len(nodes))
	for i, node := range nodes {
		names[i] = node.Name
	}
	return names
}

func setOf[T comparable](items []T) map[T]bool {
	set := make(map[T]bool, len(items))
	for _, item := range items {
		set[item] = true
	}
	return set
}

func sortedKeys[K cmp.Ordered, V any](m map[K]V) []K { return slices.Sorted(maps.Keys(m)) }
