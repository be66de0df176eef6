package balance

// choice is how many replicas a pick compares when their size matters.
const choice = 16

// A pool holds the replicas that a broker or a volume could give away.
type pool struct {
	entries  []entry
	bytes    int64
	cursor   int
	shuffled bool
}

type entry struct {
	bytes int64
	part  int32
	// barred has a bit for those of the first 32 racks that it could not go to when it was listed.
	// Searching by it spares a look at the partition, which in a large cluster misses the CPU's cache.
	barred uint32
}

// entry returns one for the replica of a partition on a broker.
func (l *layout) entry(p, broker int32) entry {
	e := entry{bytes: l.parts[p].bytes, part: p}
	for _, r := range l.replicas(p) {
		if rack := l.brokers[r.Broker].rack; r.Broker != broker && rack != noRack && !l.racksAllow(p, broker, r.Broker) {
			e.barred |= 1 << rack
		}
	}
	return e
}

func (e entry) bars(rack int) bool { return e.barred>>rack&1 != 0 }

func (p *pool) add(e entry) {
	p.bytes += e.bytes
	p.entries = append(p.entries, e)
}

// shuffle makes a run of picks take from many topics.
func (p *pool) shuffle() {
	for i, e := range p.entries {
		j := scramble(uint64(e.part)<<32|uint64(i)) % uint64(i+1)
		p.entries[i], p.entries[j] = p.entries[j], e
	}
	p.shuffled = true
}

// pick removes an acceptable replica: of the next window of them, the one nearest in size to ideal.
// If it finds none, there is none.
func (p *pool) pick(ideal int64, window int, acceptable func(entry) bool) (entry, bool) {
	if !p.shuffled {
		p.shuffle()
	}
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
