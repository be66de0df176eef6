package balance

import (
	"fmt"
	"reflect"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestMovesAreSafeAndFinal(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c, goal := anyCluster(t, true)
		given := fmt.Sprint(c)
		result := Plan(c, goal)
		if fmt.Sprint(c) != given {
			t.Fatalf("the input was changed")
		}
		again := Plan(carryOut(t, c, result.Moves), goal)
		if len(again.Moves) > 0 || !reflect.DeepEqual(again.Unplaced, result.Unplaced) {
			t.Fatalf("a second run gives %+v", again)
		}
		slices.Reverse(c.Brokers)
		if !reflect.DeepEqual(Plan(c, goal), result) {
			t.Fatalf("the order of the brokers changed the result")
		}
	})
}

func mustMove(c Cluster, goal Goal, p Partition) bool {
	for _, r := range p.Replicas {
		b := c.broker(r.Broker)
		if r.Lost || b != nil && (b.State == Leaving || b.State == Serving && c.volumeOf(r).Emptying) {
			return true
		}
	}
	return goal.Replicas[p.Topic] != 0 && goal.Replicas[p.Topic] != len(p.Replicas)
}

func TestWhatIsLeftUndoneIsNamed(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c, goal := anyCluster(t, true)
		result := Plan(c, goal)
		after := carryOut(t, c, result.Moves)
		for _, p := range after.Partitions {
			named := slices.ContainsFunc(result.Unplaced, func(u Unplaced) bool { return u.Topic == p.Topic })
			if !p.Pinned && mustMove(after, goal, p) && !named {
				t.Fatalf("%+v is neither placed nor named", p)
			}
		}
	})
}

func TestOnlyWhatMustMoveDoes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c, goal := anyCluster(t, false)
		goal.Even = false
		for _, move := range Plan(c, goal).Moves {
			p := c.Partitions[move.Partition]
			stay := slices.DeleteFunc(slices.Clone(p.Replicas), func(r Replica) bool { return c.broker(r.Broker).State == Leaving })
			// A partition that shrinks may need a copy all the same, to keep its racks.
			forRacks := len(move.To) < len(move.From) && c.stayingRacks(brokersOf(move.To)) > c.stayingRacks(brokersOf(stay))
			if !mustMove(c, goal, p) || !forRacks && copies([]Move{move}) != max(0, len(move.To)-len(stay)) {
				t.Fatalf("%+v is more than is needed", move)
			}
		}
	})
}

func TestWithRoomTheGoalIsMet(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c, goal := anyCluster(t, false)
		goal.Even = true
		result := Plan(c, goal)
		if len(result.Unplaced) > 0 {
			if u := result.Unplaced[0]; u.Cause != TooFewBrokers || u.Replicas <= u.Brokers {
				t.Fatalf("%v", u)
			}
			return
		}
		after := carryOut(t, c, result.Moves)
		checkRacksEven(t, after)
		for _, p := range after.Partitions {
			if mustMove(after, goal, p) || after.stayingRacks(brokersOf(p.Replicas)) != min(len(p.Replicas), c.stayingRacks(c.ids())) {
				t.Fatalf("%+v is not where it belongs", p)
			}
		}
	})
}

// tinyCluster draws one that is small enough to search in full.
func tinyCluster(t *rapid.T, racks, replicas, partitions int) Cluster {
	var c Cluster
	for id := range rapid.IntRange(max(racks, replicas), 6).Draw(t, "brokers") {
		c.Brokers = append(c.Brokers, Broker{ID: int32(id), Rack: fmt.Sprint(id % racks)})
	}
	for range rapid.IntRange(1, partitions).Draw(t, "partitions") {
		c.Partitions = append(c.Partitions, Partition{Replicas: on(rapid.Permutation(c.ids()).Draw(t, "order")[:replicas]...)})
	}
	return c
}

// exactCopies searches every rack-safe assignment with the given counts for the fewest copies.
func exactCopies(c Cluster, counts map[int32]int) int {
	var left [6]int
	for id, count := range counts {
		left[id] = count
	}
	reached := map[[6]int]int{left: 0}
	for _, p := range c.Partitions {
		next := map[[6]int]int{}
		for set := range 1 << len(c.Brokers) {
			ids := slices.DeleteFunc(c.ids(), func(id int32) bool { return set>>id&1 == 0 })
			if len(ids) != len(p.Replicas) || c.stayingRacks(ids) != min(len(ids), c.stayingRacks(c.ids())) {
				continue
			}
			added := copies([]Move{{From: p.Replicas, To: on(ids...)}})
			for left, cost := range reached {
				for _, id := range ids {
					left[id]--
				}
				if known, seen := next[left]; slices.Min(left[:]) >= 0 && (!seen || cost+added < known) {
					next[left] = cost + added
				}
			}
		}
		reached = next
	}
	return reached[[6]int{}]
}

func TestCopiesAgainstAnExactSearch(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		racks := rapid.IntRange(1, 3).Draw(t, "racks")
		replicas := racks
		if racks == 1 {
			replicas = rapid.IntRange(1, 3).Draw(t, "replicas")
		}
		c := tinyCluster(t, racks, replicas, 7)
		for i, p := range c.Partitions {
			if c.stayingRacks(brokersOf(p.Replicas)) < racks {
				c.Partitions[i].Replicas = on(c.ids()[:replicas]...)
			}
		}
		result := Plan(c, Goal{Even: true})
		counts, _, _ := carryOut(t, c, result.Moves).totals()
		if got, exact, bound := copies(result.Moves), exactCopies(c, counts), fewestCopies(c, byRack); got != exact || got != bound {
			t.Fatalf("%d copies, where a search needs %d and the bound is %d", got, exact, bound)
		}
	})
}

func squares(leads map[int32]int) (sum int) {
	for _, count := range leads {
		sum += count * count
	}
	return sum
}

func evenestLeaders(partitions []Partition, leads map[int32]int) int {
	if len(partitions) == 0 {
		return squares(leads)
	}
	var sums []int
	for _, r := range partitions[0].Replicas {
		leads[r.Broker]++
		sums = append(sums, evenestLeaders(partitions[1:], leads))
		leads[r.Broker]--
	}
	return slices.Min(sums)
}

func TestLeadersAgainstAnExactSearch(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c := tinyCluster(t, rapid.IntRange(1, 3).Draw(t, "racks"), rapid.IntRange(1, 3).Draw(t, "replicas"), 8)
		after := carryOut(t, c, Plan(c, Goal{Even: true}).Moves)
		if _, leads, _ := after.totals(); squares(leads) != evenestLeaders(after.Partitions, map[int32]int{}) {
			t.Fatalf("leaders %v could be more even", leads)
		}
	})
}

func TestPlacedPartitionsAreSpread(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c, _ := anyCluster(t, true)
		count, replicas := rapid.IntRange(1, 20).Draw(t, "count"), rapid.IntRange(1, 4).Draw(t, "copies")
		assignment, unplaced := Place(c, "new", count, replicas)
		states := map[State]int{}
		for _, b := range c.Brokers {
			states[b.State]++
		}
		if possible := states[Serving] > 0 && states[Serving]+states[Down] >= replicas; possible != (unplaced == nil) || possible != (len(assignment) == count) {
			t.Fatalf("got %v, %v", assignment, unplaced)
		}
		for _, ids := range assignment {
			leaving := slices.ContainsFunc(ids, func(id int32) bool { return c.broker(id).State == Leaving })
			distinct := len(slices.Compact(slices.Sorted(slices.Values(ids))))
			if leaving || distinct != replicas || c.broker(ids[0]).State != Serving || c.stayingRacks(ids) != min(replicas, c.stayingRacks(c.ids())) {
				t.Fatalf("%v is badly placed", ids)
			}
		}
	})
}
