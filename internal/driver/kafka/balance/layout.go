package balance

import (
	"cmp"
	"slices"
)

// noRack is the rack of a broker that the cluster does not list.
const noRack = -1

// A layout is a cluster being rearranged. Its replicas name brokers by index, not by id.
type layout struct {
	cluster Cluster
	goal    Goal
	brokers []broker
	// serving lists the brokers that give and take, and staying counts those that do not leave.
	serving []int32
	staying int
	// racks counts the racks with a broker that stays.
	racks int

	parts []part
	// now holds every partition's replicas end to end, and was the same at the start of the round.
	now, was []Replica
	touched  []int32
	stuck    map[obstacle]int
	scratch  []Replica
}

type broker struct {
	id      int32
	rack    int
	state   State
	count   int
	bytes   int64
	volumes []volume
}

// A volume's Used grows as soon as a replica is sent to it, but shrinks only when the round ends.
type volume struct {
	Volume
	load int64
}

type part struct {
	bytes                     int64
	start                     int32
	count, had, want          int16
	pinned, touched, withNext bool
}

func newLayout(cluster Cluster, goal Goal) *layout {
	l := &layout{cluster: cluster, goal: goal, parts: make([]part, len(cluster.Partitions)), stuck: map[obstacle]int{}}
	index := l.addBrokers()
	var size int32
	for p, partition := range cluster.Partitions {
		count := len(partition.Replicas)
		want := count
		// A count that cannot be met is reported, and needs no room.
		if wanted := goal.Replicas[partition.Topic]; wanted > 0 {
			want = min(wanted, max(count, l.staying)+1)
		}
		l.parts[p] = part{
			bytes: partition.Bytes, start: size, pinned: partition.Pinned || count == 0,
			count: int16(count), had: int16(count), want: int16(want),
		}
		size += int32(max(count, want))
	}
	l.now = make([]Replica, size)
	for p, partition := range cluster.Partitions {
		for i, replica := range partition.Replicas {
			b, listed := index[replica.Broker]
			if !listed {
				b = int32(len(l.brokers))
				index[replica.Broker] = b
				l.brokers = append(l.brokers, broker{id: replica.Broker, rack: noRack, state: Down})
			}
			replica.Broker = b
			if replica.Volume < 0 || int(replica.Volume) >= len(l.brokers[b].volumes) {
				replica.Volume = NoVolume
			}
			l.now[int(l.parts[p].start)+i] = replica
			l.tally(replica, partition.Bytes, 1)
		}
	}
	l.was = slices.Clone(l.now)
	return l
}

// addBrokers returns their indexes by id.
func (l *layout) addBrokers() map[int32]int32 {
	sorted := slices.SortedFunc(slices.Values(l.cluster.Brokers), func(a, b Broker) int { return cmp.Compare(a.ID, b.ID) })
	index := map[int32]int32{}
	racks, stayingRacks := map[string]int{}, map[string]bool{}
	for i, given := range sorted {
		if _, seen := racks[given.Rack]; !seen {
			racks[given.Rack] = len(racks)
		}
		b := broker{id: given.ID, rack: racks[given.Rack], state: given.State}
		for _, v := range given.Volumes {
			b.volumes = append(b.volumes, volume{Volume: v})
		}
		if b.state != Leaving {
			l.staying++
			stayingRacks[given.Rack] = true
		}
		if b.state == Serving {
			l.serving = append(l.serving, int32(i))
		}
		index[b.id] = int32(i)
		l.brokers = append(l.brokers, b)
	}
	l.racks = len(stayingRacks)
	return index
}

func (l *layout) replicas(p int32) []Replica {
	part := &l.parts[p]
	return l.now[part.start:][:part.count]
}

func (l *layout) former(p int32) []Replica {
	part := &l.parts[p]
	return l.was[part.start:][:part.had]
}

func (l *layout) volume(r Replica) *volume {
	if r.Volume == NoVolume {
		return nil
	}
	return &l.brokers[r.Broker].volumes[r.Volume]
}

// tally adds a replica to its broker and volume, or with a sign of -1 takes it off.
func (l *layout) tally(r Replica, bytes, sign int64) {
	b := &l.brokers[r.Broker]
	b.count += int(sign)
	b.bytes += sign * bytes
	if v := l.volume(r); v != nil {
		v.load += sign * weight(bytes)
	}
}

// occupy changes the used bytes of those replicas' volumes that are not among others.
func (l *layout) occupy(replicas, others []Replica, bytes int64) {
	for _, r := range replicas {
		i := position(others, r.Broker)
		if v := l.volume(r); v != nil && (i < 0 || others[i].Volume != r.Volume) {
			v.Used += bytes
		}
	}
}

// set gives a partition other replicas, which must not share memory with its present ones.
func (l *layout) set(p int32, replicas []Replica) {
	part := &l.parts[p]
	for _, r := range l.replicas(p) {
		l.tally(r, part.bytes, -1)
	}
	l.occupy(l.replicas(p), l.former(p), -part.bytes)
	part.count = int16(copy(l.now[part.start:], replicas))
	for _, r := range replicas {
		l.tally(r, part.bytes, 1)
	}
	l.occupy(replicas, l.former(p), part.bytes)
	if !part.touched {
		part.touched = true
		l.touched = append(l.touched, p)
	}
}

// shift puts a replica in the place of the one on broker from, so that leadership goes with it.
func (l *layout) shift(p, from int32, to Replica) {
	l.scratch = append(l.scratch[:0], l.replicas(p)...)
	l.scratch[position(l.scratch, from)] = to
	l.set(p, l.scratch)
}

// commit ends the round, and appends its moves.
func (l *layout) commit(moves []Move, purpose Purpose, round int) []Move {
	size := 0
	for _, p := range l.touched {
		size += int(l.parts[p].count + l.parts[p].had)
	}
	arena := make([]Replica, 0, size)
	export := func(replicas []Replica) []Replica {
		for _, r := range replicas {
			r.Broker = l.brokers[r.Broker].id
			arena = append(arena, r)
		}
		return slices.Clip(arena[len(arena)-len(replicas):])
	}
	moves = slices.Grow(moves, len(l.touched))
	for _, p := range l.touched {
		part, from, to := &l.parts[p], l.former(p), l.replicas(p)
		if !slices.Equal(from, to) {
			moves = append(moves, Move{
				Partition: int(p), From: export(from), To: export(to),
				Purpose: purpose, Round: round, WithNext: part.withNext,
			})
		}
		l.occupy(from, to, -part.bytes)
		copy(l.was[part.start:], to)
		part.had, part.touched, part.withNext = part.count, false, false
	}
	l.touched = l.touched[:0]
	return moves
}

// lodge finds a broker's lightest volume with room for a replica.
func (l *layout) lodge(b int32, bytes int64) (Replica, bool) {
	volumes := l.brokers[b].volumes
	best, least := NoVolume, 0.0
	for i, v := range volumes {
		if v.Emptying || !v.Fits(bytes) {
			continue
		}
		if load := float64(v.load+weight(bytes)) / share(volumes, i); best == NoVolume || load < least {
			best, least = i, load
		}
	}
	return Replica{Broker: b, Volume: int16(best)}, best != NoVolume || len(volumes) == 0
}

// holds reports whether a broker has a partition, or had it when the round began. Such a broker
// cannot take it: its old copy is still there.
func (l *layout) holds(b, p int32) bool {
	return position(l.replicas(p), b) >= 0 || l.parts[p].touched && position(l.former(p), b) >= 0
}

// inRack counts the replicas in a rack.
func (l *layout) inRack(replicas []Replica, rack int) int {
	count := 0
	for _, r := range replicas {
		if r.Broker != hole && l.brokers[r.Broker].rack == rack {
			count++
		}
	}
	return count
}

// spread counts the racks that hold replicas.
func (l *layout) spread(replicas []Replica) int {
	racks := 0
	for i, r := range replicas {
		if r.Broker == hole {
			continue
		}
		if rack := l.brokers[r.Broker].rack; rack != noRack && l.inRack(replicas[:i], rack) == 0 {
			racks++
		}
	}
	return racks
}

// racksAllow reports whether moving a replica leaves its partition spread at least as well.
func (l *layout) racksAllow(p, from, to int32) bool {
	source, target := l.brokers[from].rack, l.brokers[to].rack
	replicas := l.replicas(p)
	// A replica that is stuck on its way out cannot stand for its rack.
	return source == target || l.inRack(replicas, target) < l.inRack(replicas, source) && !slices.ContainsFunc(replicas, l.evicted)
}

func position(replicas []Replica, broker int32) int {
	for i, r := range replicas {
		if r.Broker == broker {
			return i
		}
	}
	return -1
}
