package balance

// An election passes preferred leadership along chains of brokers that share partitions. When no
// chain leads from a broker to one with two fewer, no order of the replicas is more even.
type election struct {
	*layout
	leads []int
	// handovers lists, by leader and follower, their partitions. Some may have changed hands since.
	handovers [][]int32
	// previous and queue are the search's.
	previous, queue []int32
}

func (l *layout) evenLeaders() {
	n := len(l.brokers)
	e := election{layout: l, leads: make([]int, n), previous: make([]int32, n)}
	for _, part := range l.parts {
		if part.count > 0 {
			e.leads[l.now[part.start].Broker]++
		}
	}
	done := make([]bool, n)
	for {
		busiest, fewest := int32(hole), len(l.parts)
		for _, b := range l.serving {
			fewest = min(fewest, e.leads[b])
			if !done[b] && (busiest == hole || e.leads[b] > e.leads[busiest]) {
				busiest = b
			}
		}
		if busiest == hole || e.leads[busiest] < fewest+2 {
			return
		}
		done[busiest] = !e.relieve(busiest)
	}
}

// relieve passes one leadership down the shortest chain that helps.
func (e *election) relieve(busiest int32) bool {
	if e.handovers == nil {
		e.handovers = make([][]int32, len(e.brokers)*len(e.brokers))
		for p := range e.parts {
			e.offer(int32(p))
		}
	}
	end := e.search(busiest)
	if end == hole {
		return false
	}
	e.leads[busiest]--
	e.leads[end]++
	for to := end; to != busiest; to = e.previous[to] {
		p := e.shared(e.previous[to], to)
		e.scratch = append(e.scratch[:0], e.replicas(p)...)
		i := position(e.scratch, to)
		e.scratch[0], e.scratch[i] = e.scratch[i], e.scratch[0]
		e.set(p, e.scratch)
		e.offer(p)
	}
	return true
}

func (e *election) search(start int32) int32 {
	for b := range e.previous {
		e.previous[b] = hole
	}
	e.previous[start] = start
	e.queue = append(e.queue[:0], start)
	end := int32(hole)
	for i := 0; i < len(e.queue) && end == hole; i++ {
		for _, to := range e.serving {
			if e.previous[to] != hole || e.shared(e.queue[i], to) < 0 {
				continue
			}
			e.previous[to] = e.queue[i]
			e.queue = append(e.queue, to)
			if e.leads[to] <= e.leads[start]-2 && (end == hole || e.leads[to] < e.leads[end]) {
				end = to
			}
		}
	}
	return end
}

func (e *election) offer(p int32) {
	if e.parts[p].pinned {
		return
	}
	replicas := e.replicas(p)
	for _, r := range replicas[1:] {
		if !r.Lost {
			list := &e.handovers[int(replicas[0].Broker)*len(e.brokers)+int(r.Broker)]
			*list = append(*list, p)
		}
	}
}

// shared returns a partition that from leads and to follows, or -1.
func (e *election) shared(from, to int32) int32 {
	list := &e.handovers[int(from)*len(e.brokers)+int(to)]
	for ; len(*list) > 0; *list = (*list)[:len(*list)-1] {
		if p := (*list)[len(*list)-1]; e.replicas(p)[0].Broker == from {
			return p
		}
	}
	return -1
}
