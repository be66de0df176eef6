package balance

import (
	"cmp"
	"slices"
)

// hole is the broker of a replica that has yet to be placed.
const hole = -1

// relocate makes the moves that are not a matter of evenness.
func (l *layout) relocate() {
	clear(l.stuck)
	for i := range l.parts {
		p := int32(i)
		if l.parts[p].pinned {
			continue
		}
		forced := l.forced(p)
		mend := l.goal.Even && l.spread(l.replicas(p)) < min(l.racks, int(l.parts[p].want))
		if !forced && !mend {
			continue
		}
		cause := l.refit(p, l.goal.Even)
		if cause != placed && forced && l.goal.Even {
			cause = l.refit(p, false)
		}
		if cause != placed {
			topic := l.cluster.Partitions[p].Topic
			l.stuck[obstacle{topic, cause, cmp.Or(max(l.goal.Replicas[topic], 0), int(l.parts[p].want))}]++
		}
	}
}

func (l *layout) forced(p int32) bool {
	for _, r := range l.replicas(p) {
		if l.evicted(r) || l.onEmptyingVolume(r) {
			return true
		}
	}
	return l.parts[p].count != l.parts[p].want
}

func (l *layout) evicted(r Replica) bool { return r.Lost || l.brokers[r.Broker].state == Leaving }

func (l *layout) onEmptyingVolume(r Replica) bool {
	v := l.volume(r)
	return v != nil && v.Emptying && l.brokers[r.Broker].state == Serving
}

// refit gives a partition a full set of replicas that may stay, or else leaves it as it is.
func (l *layout) refit(p int32, mend bool) Cause {
	want := int(l.parts[p].want)
	if want > l.staying {
		return TooFewBrokers
	}
	next, kept := l.keep(p)
	for ; kept > want; kept-- {
		next[l.mostExpendable(next)].Broker = hole
	}
	racks := min(l.racks, want)
	if !mend {
		racks = min(racks, l.spread(l.replicas(p)))
	}
	for ; l.spread(next)+want-kept < racks; kept-- {
		// A replica on a broker that is not listed stays, and may be in any rack.
		i := l.mostExpendable(next)
		if l.repeats(next, i) == 0 {
			break
		}
		next[i].Broker = hole
	}
	for ; kept < want; kept++ {
		replica, cause := l.newcomer(p, next)
		if cause != placed {
			return cause
		}
		if i := position(next, hole); i >= 0 {
			next[i] = replica
		} else {
			next = append(next, replica)
		}
	}
	next = slices.DeleteFunc(next, func(r Replica) bool { return r.Broker == hole })
	if !slices.Equal(next, l.replicas(p)) {
		l.set(p, next)
	}
	return placed
}

// keep returns a partition's replicas with a hole for each that must leave its broker.
func (l *layout) keep(p int32) (next []Replica, kept int) {
	l.scratch = append(l.scratch[:0], l.replicas(p)...)
	next = l.scratch
	for i, r := range next {
		stays := !l.evicted(r)
		if stays && l.onEmptyingVolume(r) {
			next[i], stays = l.lodge(r.Broker, l.parts[p].bytes)
		}
		if stays {
			kept++
		} else {
			next[i].Broker = hole
		}
	}
	return next, kept
}

// repeats counts the other replicas in the rack of replica i.
func (l *layout) repeats(replicas []Replica, i int) int {
	rack := l.brokers[replicas[i].Broker].rack
	if rack == noRack {
		return 0
	}
	return l.inRack(replicas, rack) - 1
}

// mostExpendable picks the replica to drop: unlisted, in a crowded rack, down, following, or fullest.
// When evening out, a leader is not spared: that could cost a copy.
func (l *layout) mostExpendable(replicas []Replica) int {
	best, highest := -1, [5]int{}
	for i, r := range replicas {
		if r.Broker == hole {
			continue
		}
		b := &l.brokers[r.Broker]
		rank := [5]int{one(b.rack == noRack), l.repeats(replicas, i), one(b.state == Down), one(i > 0 || l.goal.Even), b.count}
		if best < 0 || slices.Compare(rank[:], highest[:]) >= 0 {
			best, highest = i, rank
		}
	}
	return best
}

// newcomer picks one more replica. While a rack has none, it must go to such a rack.
func (l *layout) newcomer(p int32, next []Replica) (Replica, Cause) {
	needsRack := l.spread(next) < l.racks
	best, fewest, cause := Replica{Broker: hole}, 0, TooFewBrokers
	for i := range l.brokers {
		b, candidate := int32(i), &l.brokers[i]
		if candidate.state == Leaving || candidate.rack == noRack || position(next, b) >= 0 {
			continue
		}
		repeats := l.inRack(next, candidate.rack)
		if needsRack && repeats > 0 {
			continue
		}
		if best.Broker != hole && cmp.Or(cmp.Compare(repeats, fewest), l.compareLoad(b, best.Broker)) >= 0 {
			continue
		}
		replica, fits := l.lodge(b, l.parts[p].bytes)
		switch {
		case candidate.state == Down:
			cause = BrokerDown
		case fits && !l.holds(b, p):
			best, fewest = replica, repeats
		case cause != BrokerDown:
			cause = NoRoom
		}
	}
	if best.Broker == hole {
		return best, cause
	}
	return best, placed
}

func (l *layout) compareLoad(a, b int32) int {
	x, y := &l.brokers[a], &l.brokers[b]
	return cmp.Or(cmp.Compare(x.count, y.count), cmp.Compare(x.bytes, y.bytes))
}

func one(condition bool) int {
	if condition {
		return 1
	}
	return 0
}
