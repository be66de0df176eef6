package balance

// choice is how many replicas a pick compares when their size matters.
const choice = 16

// A pool holds the replicas that a broker or a volume could give away.
type pool struct {
	entries []entry
	bytes   int64
	cursor  int
}

type entry struct {
	bytes int64
	part  int32
}

// add mixes a replica in among the others, so that a run of picks takes from many topics.
func (p *pool) add(part int32, bytes int64) {
	p.bytes += bytes
	last := len(p.entries)
	p.entries = append(p.entries, entry{bytes, part})
	i := scramble(uint64(part)<<32|uint64(last)) % uint64(last+1)
	p.entries[i], p.entries[last] = p.entries[last], p.entries[i]
}

// pick removes an acceptable replica: of the next window of them, the one nearest in size to ideal.
// If it finds none, there is none.
func (p *pool) pick(ideal int64, window int, acceptable func(entry) bool) (entry, bool) {
	best, nearest := -1, int64(0)
	for seen := 0; seen < len(p.entries) && (best < 0 || seen < window); seen++ {
		if p.cursor++; p.cursor >= len(p.entries) {
			p.cursor = 0
		}
		e := p.entries[p.cursor]
		if distance := max(e.bytes-ideal, ideal-e.bytes); (best < 0 || distance < nearest) && acceptable(e) {
			best, nearest = p.cursor, distance
		}
	}
	if best < 0 {
		return entry{}, false
	}
	picked, last := p.entries[best], len(p.entries)-1
	p.entries[best], p.entries = p.entries[last], p.entries[:last]
	p.bytes -= picked.bytes
	return picked, true
}

func scramble(x uint64) uint64 {
	const odd = 0x9e3779b97f4a7c15
	x *= odd
	x = (x ^ x>>32) * odd
	return x >> 32
}
