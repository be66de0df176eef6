package plan

import (
	"slices"

	"github.com/drover/drover/internal/model"
)

// drainsEnough reports whether one of the member's roles has as many final drains under way as it allows.
// A guard cannot say so, since new members make up for any number of old ones.
func (p *planner) drainsEnough(m *member) bool {
	return m.has(func(role model.Role) bool {
		if role.Drains == 0 {
			return false
		}
		begun := 0
		for other := range p.each {
			if other.leaving && other.holdsData() && other.healthy() && (other.facts.Cordoned || other.taken) && other != m && slices.Contains(other.Roles, role.Name) {
				begun++
			}
		}
		return begun >= role.Drains
	})
}

// warnOfDrains says what each drain will wait for, and what the first few will discard.
func (d *draft) warnOfDrains(prospect Prospect) {
	const shown = 3
	seen, discarding := map[model.MemberID]bool{}, 0
	for _, step := range slices.Concat(prospect.Batches...) {
		if step.Action != model.Drain || seen[step.Member] {
			continue
		}
		seen[step.Member] = true
		facts := d.facts.Members[step.Member]
		if facts.Obstacle != "" {
			d.warn("the drain of " + step.Node + " will wait: " + facts.Obstacle)
		}
		if facts.Scratch == "" {
			continue
		}
		if discarding++; discarding <= shown {
			d.warn("the drain of " + step.Node + " discards " + facts.Scratch)
		}
	}
	if discarding > shown {
		d.warn("draining " + count(discarding-shown, "more node") + " discards such data too")
	}
}
