package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/drover/drover/internal/model"
)

func majority(voters int) int { return voters/2 + 1 }

// A guardBook counts who is up in each guard while a batch is filled, so that judging a member
// costs only its own guards.
type guardBook struct {
	guards []model.Guard
	up     []int
	// entries lists each member's guards, at its index.
	index   map[model.MemberID]int
	entries [][]guardEntry
	// taken lists those that take was given.
	taken []model.MemberID
}

type guardEntry struct {
	guard          int
	counts, behind bool
}

// newGuardBook takes whether each member in the index is up. One of unknown health is not, nor is
// one that the index lacks.
func newGuardBook(guards []model.Guard, index map[model.MemberID]int, isUp func(model.MemberID) bool) *guardBook {
	book := &guardBook{guards: guards, up: make([]int, len(guards)), index: index, entries: make([][]guardEntry, len(index))}
	up := make([]bool, len(index))
	for id, at := range index {
		up[at] = isUp(id)
	}
	// Counting first spares the lists from growing, which would cost more than all the rest.
	sizes := make([]int, len(index))
	for _, guard := range guards {
		for _, id := range guard.Members {
			if at, known := index[id]; known {
				sizes[at]++
			}
		}
	}
	for at, size := range sizes {
		book.entries[at] = make([]guardEntry, 0, size)
	}
	for i, guard := range guards {
		var behind map[model.MemberID]bool
		if len(guard.Behind) > 0 {
			behind = setOf(guard.Behind)
		}
		for _, id := range guard.Members {
			at, known := index[id]
			if !known {
				continue
			}
			counts := up[at] && !behind[id]
			if counts {
				book.up[i]++
			}
			book.entries[at] = append(book.entries[at], guardEntry{guard: i, counts: counts, behind: behind[id]})
		}
	}
	return book
}

// judge returns the index of a guard that forbids taking the member down, or -1 and the guards
// that must be waived. A guard that could not hold with everyone healthy is waived, but only
// while all its other members are up, to keep the outage short.
func (b *guardBook) judge(id model.MemberID) (blocking int, waives []string) {
	for _, entry := range b.entries[b.index[id]] {
		guard, left := &b.guards[entry.guard], b.up[entry.guard]
		if entry.counts {
			left--
		}
		switch {
		case left >= guard.Need:
		case left == len(guard.Members)-1:
			waives = append(waives, guard.Name)
		default:
			return entry.guard, nil
		}
	}
	return -1, waives
}

// take counts the member as down from now on.
func (b *guardBook) take(id model.MemberID) {
	b.taken = append(b.taken, id)
	b.recount(id, false)
}

// recount counts the member as up or down, whatever it was before.
func (b *guardBook) recount(id model.MemberID, up bool) {
	entries := b.entries[b.index[id]]
	for i, entry := range entries {
		if entry.counts {
			b.up[entry.guard]--
		}
		if entries[i].counts = up && !entry.behind; entries[i].counts {
			b.up[entry.guard]++
		}
	}
}

// quorumGuard returns the guard of a role's voters, strangers included.
func quorumGuard(role string, group model.Group) model.Guard {
	guard := model.Guard{Name: "the " + role + " quorum"}
	for _, id := range sortedKeys(group.Seats) {
		if group.Seats[id] == model.Seated {
			guard.Members = append(guard.Members, id)
		}
	}
	for _, stranger := range group.Strangers {
		if stranger.Seat == model.Seated {
			guard.Members = append(guard.Members, model.MemberID(stranger.ID))
		}
	}
	guard.Need = majority(len(guard.Members))
	return guard
}

// withPendingLeaves adds to a quorum the one without the voters that were told to leave, since
// that may land at any moment.
func (p *planner) withPendingLeaves(now model.Guard) []model.Guard {
	after := now
	after.Members = slices.DeleteFunc(slices.Clone(now.Members), func(id model.MemberID) bool {
		m := p.lookup(id)
		return m != nil && m.committed
	})
	if after.Need = majority(len(after.Members)); len(after.Members) == len(now.Members) {
		return []model.Guard{now}
	}
	return []model.Guard{now, after}
}

// keepGuard returns the guard of a role's members that have started and not left for good.
func (p *planner) keepGuard(role model.Role) model.Guard {
	guard := model.Guard{Name: "the " + role.Name + " role", Need: role.Keep}
	for m := range p.each {
		if slices.Contains(m.Roles, role.Name) && m.marks.Given != "" && (!m.leaving || m.running()) {
			guard.Members = append(guard.Members, m.ID)
		}
	}
	return guard
}

func (p *planner) isUp(id model.MemberID) bool {
	m := p.lookup(id)
	return m != nil && m.steady() && !m.unconfirmed()
}

func (p *planner) guards() *guardBook {
	if p.book != nil {
		return p.book
	}
	var ofRoles []model.Guard
	for _, role := range p.goal.Roles {
		if group, known := p.group(role); known && role.Quorum {
			ofRoles = append(ofRoles, p.withPendingLeaves(quorumGuard(role.Name, group))...)
		}
		if role.Keep > 0 {
			ofRoles = append(ofRoles, p.keepGuard(role))
		}
	}
	observed := p.view.Facts.Guards
	if p.book = p.formerBook; p.book == nil || !slices.EqualFunc(p.book.guards[len(observed):], ofRoles, sameGuard) {
		p.book = newGuardBook(slices.Concat(observed, ofRoles), p.index, p.isUp)
	}
	return p.book
}

func sameGuard(a, b model.Guard) bool {
	return a.Name == b.Name && a.Need == b.Need && slices.Equal(a.Members, b.Members) && slices.Equal(a.Behind, b.Behind)
}

// A refusal is why a member may not be touched now.
type refusal struct{ reason, remedy string }

// mayStop judges taking a member down, and returns the guards that doing so waives.
// The refusal is a function because most are never shown.
func (p *planner) mayStop(m *member) ([]string, func() refusal) {
	for _, role := range m.roles {
		if _, known := p.group(role); !known && (role.Quorum || role.Registers) && p.view.State.Bootstrapped {
			return nil, func() refusal { return p.noMembership(role) }
		}
	}
	book := p.guards()
	blocking, waives := book.judge(m.ID)
	if blocking >= 0 {
		return nil, func() refusal { return p.explain(book.guards[blocking], m.ID) }
	}
	return waives, nil
}

func (p *planner) noMembership(role model.Role) refusal {
	if p.quorumLost() {
		return refusal{"too many " + role.Name + " members are lost to form a majority", p.quorumRemedy()}
	}
	return refusal{
		"no " + role.Name + " member has a current view of the membership, so nothing is known to be safe",
		"It goes on when a majority answers" + p.lastResort(),
	}
}

// explain says why a guard would not hold without one member, which may be none of its own.
func (p *planner) explain(guard model.Guard, without model.MemberID) refusal {
	const shown = 3
	var why refusal
	var conditions []string
	up, behind := 0, setOf(guard.Behind)
	for _, id := range guard.Members {
		m := p.lookup(id)
		switch {
		case id == without:
		case p.isUp(id) && !behind[id]:
			up++
		case len(conditions) == shown:
		case m == nil:
			conditions = append(conditions, fmt.Sprintf("member %s belongs to no node", id))
		default:
			conditions = append(conditions, p.condition(m))
			if why.remedy == "" {
				why.remedy = p.remedy(m)
			}
		}
	}
	why.reason = fmt.Sprintf("%s would have %s and needs %d", guard.Name, count(up, "healthy member"), guard.Need)
	why.reason = strings.Join(append([]string{why.reason}, conditions...), "; ")
	return why
}

// holdsAfter judges a change of a role's voters on the membership that it leads to.
func (p *planner) holdsAfter(role model.Role, group model.Group, joins, leaves model.MemberID) *refusal {
	guard := quorumGuard(role.Name, group)
	guard.Members = slices.DeleteFunc(guard.Members, func(id model.MemberID) bool { return id == leaves })
	if joins != "" {
		guard.Members = append(guard.Members, joins)
	}
	guard.Need = majority(len(guard.Members))
	up := 0
	for _, id := range guard.Members {
		if p.isUp(id) {
			up++
		}
	}
	// A learner that has not started cannot count, and with every voter up it need not.
	if up >= guard.Need || joins != "" && !p.isUp(joins) && up == len(guard.Members)-1 {
		return nil
	}
	why := p.explain(guard, "")
	return &why
}
