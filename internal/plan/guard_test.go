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
	index := map[model.MemberID]int{}
	for i := range 8 {
		index[model.MemberID(fmt.Sprint(i))] = i
	}
	rapid.Check(t, func(t *rapid.T) {
		var guards []model.Guard
		for i := range rapid.IntRange(0, 6).Draw(t, "guards") {
			guards = append(guards, model.Guard{
				Name: fmt.Sprint(i), Members: some.Draw(t, "members"), Behind: some.Draw(t, "behind"), Need: rapid.IntRange(1, 4).Draw(t, "need"),
			})
		}
		down := setOf(some.Draw(t, "down"))
		book := newGuardBook(guards, index, func(id model.MemberID) bool { return !down[id] })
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

// BenchmarkGuards judges every broker against the guards of 20,000 and of 200,000 partitions, none
// of which shares its guard with another.
func BenchmarkGuards(b *testing.B) {
	const brokers = 60
	var ids []model.MemberID
	index := map[model.MemberID]int{}
	for i := range brokers {
		ids = append(ids, model.MemberID(fmt.Sprint("data-", i)))
		index[ids[i]] = i
	}
	for _, partitions := range []int{20_000, 200_000} {
		guards := make([]model.Guard, partitions)
		for i := range guards {
			guards[i] = model.Guard{Members: []model.MemberID{ids[i%20], ids[20+i/20%20], ids[40+i/400%20]}, Need: 2}
		}
		b.Run(fmt.Sprint(partitions), func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				book, batch := newGuardBook(guards, index, func(model.MemberID) bool { return true }), 0
				for _, id := range ids {
					if blocking, _ := book.judge(id); blocking < 0 {
						book.take(id)
						batch++
					}
				}
				if batch != brokers/3 {
					b.Fatalf("a batch of %d is not one rack", batch)
				}
			}
		})
	}
}

func TestAQuorumMustAlsoHoldOnceAVoterThatWasToldToLeaveHasLeft(t *testing.T) {
	index := map[model.MemberID]int{"a": 0, "b": 1, "c": 2, "dead": 3, "leaver": 4}
	quorum := model.Guard{Members: sortedKeys(index), Need: 3}
	for _, told := range []bool{false, true} {
		p := planner{aim: &aim{index: index}, members: make([]member, len(index))}
		p.lookup("leaver").committed = told
		book := newGuardBook(p.withPendingLeaves(quorum), index, func(id model.MemberID) bool { return id != "dead" })
		if blocking, _ := book.judge("a"); blocking >= 0 != told {
			t.Errorf("told to leave: %t; a guard forbids stopping another voter: %t", told, blocking >= 0)
		}
	}
}
