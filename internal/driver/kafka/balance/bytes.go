package balance

import (
	"cmp"
	"slices"
)

// Bytes are even enough when they differ by no more than a tenth of the mean, or by leastGap.
// Without that slack, every write would call for another move.
const (
	tolerance = 10
	leastGap  = 16 << 20
)

// A swapper evens out bytes by trading large replicas for small ones, which keeps the counts.
type swapper struct {
	*layout
	// bySize holds each broker's replicas that may move, smallest first.
	bySize [][]entry
	// barred is set, by broker and rack, if none of the broker's replicas may go to the rack.
	barred map[[2]int]bool
}

// evenBytes evens out each rack, and then, as far as the spread allows, the whole cluster.
func (l *layout) evenBytes() {
	s := swapper{layout: l, barred: map[[2]int]bool{}}
	racks := make([][]int32, len(l.brokers))
	for _, b := range l.serving {
		racks[l.brokers[b].rack] = append(racks[l.brokers[b].rack], b)
	}
	for _, group := range append(racks, slices.Clone(l.serving)) {
		if len(group) > 1 {
			s.level(group)
		}
	}
}

func (s *swapper) level(group []int32) {
	var total int64
	for _, b := range group {
		total += s.brokers[b].bytes
	}
	mean := total / int64(len(group))
	slices.SortStableFunc(group, func(a, b int32) int { return cmp.Compare(s.brokers[a].bytes, s.brokers[b].bytes) })
	for _, heavy := range slices.Backward(group) {
		for _, light := range group {
			if s.gap(heavy, light, mean) > 0 && !s.barred[[2]int{int(heavy), s.brokers[light].rack}] {
				s.trade(heavy, light, mean)
			}
		}
	}
}

// gap is the difference between two brokers on either side of the mean, if it is worth closing.
func (s *swapper) gap(heavy, light int32, mean int64) int64 {
	high, low := s.brokers[heavy].bytes, s.brokers[light].bytes
	if high <= mean || low > mean || high-low <= max(mean/tolerance, leastGap) {
		return 0
	}
	return high - low
}

// trade takes the largest replicas first, since they close a gap in the fewest moves.
func (s *swapper) trade(heavy, light int32, mean int64) {
	larges := s.offers(heavy, light)
	if len(larges) == 0 {
		return
	}
	smalls := s.offers(light, heavy)
	for _, large := range slices.Backward(larges) {
		gap := s.gap(heavy, light, mean)
		if gap == 0 || large.bytes == 0 {
			return
		}
		there, fits := s.lodge(light, large.bytes)
		if !fits {
			continue
		}
		// Shifting two thirds of a gap leaves a third the other way.
		least := large.bytes - gap*2/3
		if least <= 0 && s.brokers[heavy].rack == s.brokers[light].rack && s.brokers[heavy].count > s.brokers[light].count {
			s.shift(large.part, heavy, there)
			continue
		}
		i, _ := slices.BinarySearchFunc(smalls, least, func(e entry, bytes int64) int { return cmp.Compare(e.bytes, bytes) })
		// Two replicas of much the same size would move many bytes to shift few.
		if i == len(smalls) || smalls[i].bytes*4 > large.bytes*3 {
			continue
		}
		back, fits := s.lodge(heavy, smalls[i].bytes)
		if !fits {
			continue
		}
		s.shift(large.part, heavy, there)
		s.parts[large.part].withNext = true
		s.shift(smalls[i].part, light, back)
		copy(smalls[1:], smalls[:i])
		smalls = smalls[1:]
	}
}

// offers lists the replicas that one broker could give another, smallest first.
func (s *swapper) offers(from, to int32) []entry {
	if s.bySize == nil {
		s.sortReplicas()
	}
	var offers []entry
	rackHasAny := false
	for _, e := range s.bySize[from] {
		if e.bars(s.brokers[to].rack) || s.parts[e.part].touched || !s.racksAllow(e.part, from, to) {
			continue
		}
		rackHasAny = true
		if !s.holds(to, e.part) {
			offers = append(offers, e)
		}
	}
	s.barred[[2]int{int(from), s.brokers[to].rack}] = !rackHasAny
	return offers
}

func (s *swapper) sortReplicas() {
	s.bySize = make([][]entry, len(s.brokers))
	for _, b := range s.serving {
		s.bySize[b] = make([]entry, 0, s.brokers[b].count)
	}
	for p, part := range s.parts {
		for _, r := range s.replicas(int32(p)) {
			if !part.pinned && !r.Settled && !r.Lost && s.brokers[r.Broker].state == Serving {
				s.bySize[r.Broker] = append(s.bySize[r.Broker], s.entry(int32(p), r.Broker))
			}
		}
	}
	for _, entries := range s.bySize {
		slices.SortFunc(entries, func(a, b entry) int {
			if a.bytes != b.bytes {
				return cmp.Compare(a.bytes, b.bytes)
			}
			return cmp.Compare(a.part, b.part)
		})
	}
}
