package plan

import (
	"fmt"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/drover/drover/internal/model"
)

// The book keeps counts as a batch fills. Its twin counts afresh for every question.
func TestGuardBookAgreesWithCountingAfresh(t *testing.T) {
	member := rapid.Map(rapid.IntRange(0, 7), func(i int) model.MemberID { return model.MemberID(fmt.Sprint(i)) })
	some := rapid.SliceOfDistinct(member, rapid.ID)
	rapid.Check(t, func(t *rapid.T) {
		var guards []model.Guard
		for i := range rapid.IntRange(0, 6).Draw(t, "guards") {
			guards = append(guards, model.Guard{
				Name: fmt.Sprint(i), Members: some.Draw(t, "members"), Behind: some.Draw(t, "behind"), Need: rapid.IntRange(1, 4).Draw(t, "need"),
			})
		}
		down := setOf(some.Draw(t, "down"))
		book := newGuardBook(guards, func(id model.MemberID) bool { return !down[id] })
		for _, id := range some.Draw(t, "batch") {
			allowed, waived := judgeAfresh(guards, down, id)
			blocking, waives := book.judge(id)
			if (blocking < 0) != allowed || allowed && !slices.Equal(waives, waived) {
				t.Fatalf("%s: the book says %d %v, and counting says %t %v", id, blocking, waives, allowed, waived)
			}
			if allowed {
				book.take(id)
				down[id] = true
			}
		}
	})
}

func judgeAfresh(guards []model.Guard, down map[model.MemberID]bool, id model.MemberID) (allowed bool, waived []string) {
	for _, guard := range guards {
		others := slices.DeleteFunc(slices.Clone(guard.Members), func(other model.MemberID) bool { return other == id })
		up := slices.DeleteFunc(slices.Clone(others), func(other model.MemberID) bool {
			return down[other] || slices.Contains(guard.Behind, other)
		})
		switch {
		case len(others) == len(guard.Members) || len(up) >= guard.Need:
		case len(others) < guard.Need && len(up) == len(others):
			waived = append(waived, guard.Name)
		default:
			return false, nil
		}
	}
	return true, waived
}
