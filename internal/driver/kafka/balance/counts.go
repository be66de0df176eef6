package balance

// A leveler moves replicas from the broker with most to the one with fewest. No broker that is
// above its final count takes any, which is why it moves so few.
type leveler struct {
	*layout
	// arrived holds, by broker, the replicas that move in this round anyway: sending them elsewhere
	// costs nothing. resident holds the others, if they may move.
	arrived, resident []pool
	// spent is set, by giver and taker, once the one has nothing for the other.
	spent []bool
}

// evenCounts moves replicas until no single move would bring two brokers' counts closer.
func (l *layout) evenCounts() {
	if !l.goal.Even && len(l.touched) == 0 {
		return
	}
	n := len(l.brokers)
	v := leveler{layout: l, spent: make([]bool, n*n)}
	full := make([]bool, n)
	for {
		taker := int32(hole)
		for _, b := range l.serving {
			if !full[b] && (taker == hole || l.compareLoad(b, taker) < 0) {
				taker = b
			}
		}
		if taker == hole {
			return
		}
		if giver := v.giver(taker); giver == hole {
			full[taker] = true
		} else {
			v.give(giver, taker)
		}
	}
}

func (v *leveler) giver(taker int32) int32 {
	giver, least := int32(hole), v.brokers[taker].count+2
	for _, b := range v.serving {
		if v.brokers[b].count >= least && !*v.isSpent(b, taker) && (giver == hole || v.compareLoad(b, giver) > 0) {
			giver = b
		}
	}
	return giver
}

func (v *leveler) isSpent(giver, taker int32) *bool {
	return &v.spent[int(taker)*len(v.brokers)+int(giver)]
}

func (v *leveler) fillPools() {
	v.arrived, v.resident = make([]pool, len(v.brokers)), make([]pool, len(v.brokers))
	if v.goal.Even {
		for _, b := range v.serving {
			v.resident[b].entries = make([]entry, 0, v.brokers[b].count)
		}
	}
	for i, part := range v.parts {
		p := int32(i)
		for _, r := range v.replicas(p) {
			switch {
			case part.pinned || r.Lost || v.brokers[r.Broker].state != Serving:
			case part.touched && position(v.former(p), r.Broker) < 0:
				v.arrived[r.Broker].add(v.entry(p, r.Broker))
			case v.goal.Even:
				v.resident[r.Broker].add(v.entry(p, r.Broker))
			}
		}
	}
}

// aim says which size of replica to give. Any will do while average ones would even out the bytes
// along with the counts: always choosing by size would move whole topics to one broker.
func (v *leveler) aim(giver, taker int32) (ideal int64, window int) {
	from, to, offers := &v.brokers[giver], &v.brokers[taker], &v.resident[giver]
	if len(offers.entries) == 0 {
		offers = &v.arrived[giver]
	}
	average := offers.bytes / int64(max(len(offers.entries), 1))
	miss := from.bytes - to.bytes - average*int64(from.count-to.count)
	if max(miss, -miss) <= from.bytes/(4*tolerance) {
		return average, 1
	}
	return average + miss/2, choice
}

// give moves one replica, or notes that it cannot.
func (v *leveler) give(giver, taker int32) {
	if v.arrived == nil {
		v.fillPools()
	}
	ideal, window := v.aim(giver, taker)
	rackHasAny := false
	acceptable := func(e entry) bool {
		if e.bars(v.brokers[taker].rack) || !v.racksAllow(e.part, giver, taker) {
			return false
		}
		rackHasAny = true
		_, fits := v.lodge(taker, e.bytes)
		return fits && !v.holds(taker, e.part)
	}
	e, found := v.arrived[giver].pick(ideal, window, acceptable)
	if !found {
		e, found = v.resident[giver].pick(ideal, window, acceptable)
	}
	if found {
		replica, _ := v.lodge(taker, e.bytes)
		v.shift(e.part, giver, replica)
		v.arrived[taker].add(v.entry(e.part, taker))
		return
	}
	for _, b := range v.serving {
		if b == taker || !rackHasAny && v.brokers[b].rack == v.brokers[taker].rack {
			*v.isSpent(giver, b) = true
		}
	}
}
