package balance

// weight is what a replica adds to a volume's load. An empty one weighs something, since it will
// grow: volumes of small replicas are evened by count, and those of large ones by bytes.
func weight(bytes int64) int64 { return bytes + leastGap }

// share is a volume's part of its broker's load, relative to the others.
func share(volumes []volume, i int) float64 {
	for _, v := range volumes {
		if v.Capacity <= 0 {
			return 1
		}
	}
	return float64(volumes[i].Capacity)
}

// evenVolumes loads each broker's volumes in proportion to their capacity.
func (l *layout) evenVolumes() {
	var pools [][]pool
	for _, b := range l.serving {
		volumes := l.brokers[b].volumes
		spent := map[[2]int]bool{}
		for {
			pair, excess := widestGap(volumes, spent)
			if excess == 0 {
				break
			}
			if pools == nil {
				pools = l.volumePools()
			}
			// Anything below twice the excess would be an improvement, but only just.
			e, found := pools[b][pair[0]].pick(excess-weight(0), choice, func(e entry) bool {
				return weight(e.bytes)*3 <= excess*4 && volumes[pair[1]].Fits(e.bytes)
			})
			if found {
				l.shift(e.part, b, Replica{Broker: b, Volume: int16(pair[1])})
			}
			spent[pair] = !found
		}
	}
}

// widestGap returns the volumes to move from and to, and the load that would level the two.
func widestGap(volumes []volume, spent map[[2]int]bool) (pair [2]int, excess int64) {
	for i, from := range volumes {
		for j, to := range volumes {
			if i == j || from.Emptying || to.Emptying || spent[[2]int{i, j}] {
				continue
			}
			a, b := share(volumes, i), share(volumes, j)
			both := float64(from.load + to.load)
			fair := both * a / (a + b)
			over := float64(from.load) - fair
			if over > min(fair, both-fair)/(2*tolerance) && int64(over) > excess {
				pair, excess = [2]int{i, j}, int64(over)
			}
		}
	}
	return pair, excess
}

// volumePools is by broker and volume.
func (l *layout) volumePools() [][]pool {
	pools := make([][]pool, len(l.brokers))
	for b := range pools {
		pools[b] = make([]pool, len(l.brokers[b].volumes))
	}
	for p, part := range l.parts {
		for _, r := range l.replicas(int32(p)) {
			if !part.pinned && !r.Settled && !r.Lost && r.Volume != NoVolume {
				pools[r.Broker][r.Volume].add(entry{bytes: part.bytes, part: int32(p)})
			}
		}
	}
	return pools
}
