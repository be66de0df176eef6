package plan

import (
	"slices"

	"github.com/drover/drover/internal/model"
)

// mayBegin reports whether all is there that the member needs for its first start.
func (p *planner) mayBegin(m *member) bool {
	needs := m.needs()
	if needs == nil {
		for rank, serves := range p.servingRanks(m) {
			if rank < m.rank && !serves {
				return false
			}
		}
		return true
	}
	for _, role := range needs.Roles {
		if !p.anyOnNode(m, func(other *member) bool { return slices.Contains(other.Roles, role) }) && !p.servesAnywhere(role) {
			return false
		}
	}
	return p.nodeReadyFor(m) && !slices.ContainsFunc(needs.Resources, func(id string) bool {
		// Its record is not enough, since a restore may have taken it away.
		if at := slices.IndexFunc(p.goal.Resources, func(r model.Resource) bool { return r.ID == id }); at >= 0 {
			return !p.met(p.goal.Resources[at])
		}
		return p.view.State.Resources[id].Digest == ""
	})
}

func (m *member) needs() *model.Needs {
	if len(m.roles) == 0 {
		return nil
	}
	return m.roles[0].Needs
}

// nodeReadyFor reports whether the members that it needs on its own node serve, and vote if they should.
func (p *planner) nodeReadyFor(m *member) bool {
	needs := m.needs()
	return needs == nil || !p.anyOnNode(m, func(other *member) bool {
		needed := other != m && other.has(func(role model.Role) bool { return slices.Contains(needs.Roles, role.Name) })
		return needed && (!other.healthy() || other.has(votes) && !p.hasVote(other))
	})
}

// lacksRole reports whether the member runs while a role that it needs serves nowhere.
func (p *planner) lacksRole(m *member) bool {
	needs := m.needs()
	return needs != nil && m.running() && slices.ContainsFunc(needs.Roles, func(role string) bool { return !p.servesAnywhere(role) })
}

// servingRanks says, by rank, whether a role has a healthy member.
func (p *planner) servingRanks(m *member) map[int]bool {
	if p.serving == nil && m.rank > 0 {
		p.serving = map[int]bool{}
		for other := range p.each {
			p.serving[other.rank] = p.serving[other.rank] || other.healthy()
		}
	}
	return p.serving
}

// servesAnywhere is also true of a role that the cluster has no member for.
func (p *planner) servesAnywhere(role string) bool {
	if p.servingRoles == nil {
		p.servingRoles = map[string]bool{}
		for m := range p.each {
			for _, name := range m.Roles {
				p.servingRoles[name] = p.servingRoles[name] || m.healthy()
			}
		}
	}
	serves, exists := p.servingRoles[role]
	return serves || !exists
}

// anyOnNode reports whether the test holds for a member of this one's node, itself included.
func (p *planner) anyOnNode(m *member, test func(*member) bool) bool {
	if m.neighbours == nil {
		return test(m)
	}
	return slices.ContainsFunc(m.neighbours, func(at int) bool { return test(&p.members[at]) })
}
