package balance

import (
	"fmt"
	"math/rand/v2"
	"slices"

	"pgregory.net/rapid"
)

const mib = 1 << 20

type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

func (c Cluster) broker(id int32) *Broker {
	for i := range c.Brokers {
		if c.Brokers[i].ID == id {
			return &c.Brokers[i]
		}
	}
	return nil
}

func (c Cluster) volumeOf(r Replica) *Volume {
	if b := c.broker(r.Broker); b != nil && r.Volume != NoVolume && len(b.Volumes) > 0 {
		return &b.Volumes[r.Volume]
	}
	return nil
}

// stayingRacks counts the racks of those brokers that are listed and do not leave.
func (c Cluster) stayingRacks(ids []int32) int {
	racks := map[string]bool{}
	for _, id := range ids {
		if b := c.broker(id); b != nil && b.State != Leaving {
			racks[b.Rack] = true
		}
	}
	return len(racks)
}

func (c Cluster) ids() (ids []int32) {
	for _, b := range c.Brokers {
		ids = append(ids, b.ID)
	}
	return ids
}

func (c Cluster) totals() (counts, leads map[int32]int, bytes map[int32]int64) {
	counts, leads, bytes = map[int32]int{}, map[int32]int{}, map[int32]int64{}
	for _, p := range c.Partitions {
		leads[p.Replicas[0].Broker]++
		for _, r := range p.Replicas {
			counts[r.Broker]++
			bytes[r.Broker] += p.Bytes
		}
	}
	return counts, leads, bytes
}

func brokersOf(replicas []Replica) (ids []int32) {
	for _, r := range replicas {
		ids = append(ids, r.Broker)
	}
	return ids
}

func on(ids ...int32) (replicas []Replica) {
	for _, id := range ids {
		replicas = append(replicas, Replica{Broker: id})
	}
	return replicas
}

// missing returns the replicas whose place is not among others.
func missing(replicas, others []Replica) []Replica {
	return slices.DeleteFunc(slices.Clone(replicas), func(r Replica) bool {
		return slices.ContainsFunc(others, func(o Replica) bool { return o.Broker == r.Broker && o.Volume == r.Volume })
	})
}

// copies counts the replicas that go to another broker.
func copies(moves []Move) (count int) {
	for _, move := range moves {
		for _, r := range move.To {
			count += one(position(move.From, r.Broker) < 0)
		}
	}
	return count
}

// carryOut makes the moves in their worst order, all of a round's copies before any deletion, and
// checks that each is safe.
func carryOut(t failer, before Cluster, moves []Move) Cluster {
	t.Helper()
	c := Cluster{Brokers: slices.Clone(before.Brokers), Partitions: slices.Clone(before.Partitions)}
	for i := range c.Brokers {
		c.Brokers[i].Volumes = slices.Clone(c.Brokers[i].Volumes)
	}
	freed := map[*Volume]int64{}
	for i, move := range moves {
		p := &c.Partitions[move.Partition]
		checkMove(t, c, *p, move)
		for _, r := range missing(move.To, move.From) {
			if v := c.volumeOf(r); v != nil {
				if v.Used += p.Bytes; v.Emptying || v.Capacity > 0 && v.Used*100 > v.Capacity*85 {
					t.Fatalf("%+v fills %+v", move, *v)
				}
			}
		}
		for _, r := range missing(move.From, move.To) {
			if v := c.volumeOf(r); v != nil {
				freed[v] += p.Bytes
			}
		}
		p.Replicas = move.To
		if i+1 == len(moves) || moves[i+1].Round != move.Round {
			for v, bytes := range freed {
				v.Used -= bytes
			}
			clear(freed)
		}
	}
	return c
}

func checkMove(t failer, c Cluster, p Partition, move Move) {
	t.Helper()
	from, to := brokersOf(move.From), brokersOf(move.To)
	if p.Pinned || !slices.Equal(from, brokersOf(p.Replicas)) {
		t.Fatalf("%+v does not apply to %+v", move, p)
	}
	if len(slices.Compact(slices.Sorted(slices.Values(to)))) != len(to) {
		t.Fatalf("%+v names a broker twice", move)
	}
	unknown := len(slices.DeleteFunc(slices.Clone(to), func(id int32) bool { return c.broker(id) != nil || len(to) >= len(from) }))
	if c.stayingRacks(to)+unknown < min(c.stayingRacks(from), len(to)) {
		t.Fatalf("%+v loses a rack", move)
	}
	for _, r := range missing(move.To, move.From) {
		if b := c.broker(r.Broker); b == nil || b.State != Serving {
			t.Fatalf("%+v goes to a broker that takes nothing", move)
		}
	}
}

// anyCluster draws a small cluster. A troubled one has full volumes, brokers that are down or not
// listed, and replicas that are pinned, lost or settled.
func anyCluster(t *rapid.T, troubled bool) (Cluster, Goal) {
	sometimes := func(label string) bool { return rapid.IntRange(0, 5).Draw(t, label) == 5 }
	var c Cluster
	racks := rapid.IntRange(1, 4).Draw(t, "racks")
	for i := range rapid.IntRange(1, 8).Draw(t, "brokers") {
		b := Broker{ID: int32(100 - 7*i), Rack: fmt.Sprint(rapid.IntRange(1, racks).Draw(t, "rack"))}
		if sometimes("leaving") {
			b.State = Leaving
		} else if troubled && sometimes("down") {
			b.State = Down
		}
		for v := range rapid.IntRange(1, 3).Draw(t, "volumes") {
			volume := Volume{Capacity: 1 << 40, Emptying: (v > 0 || troubled) && sometimes("emptying")}
			if troubled {
				volume.Capacity = rapid.Int64Range(0, 12).Draw(t, "capacity") * 500 * mib
			}
			b.Volumes = append(b.Volumes, volume)
		}
		c.Brokers = append(c.Brokers, b)
	}
	for range rapid.IntRange(0, 40).Draw(t, "partitions") {
		p := Partition{
			Topic: fmt.Sprint("t", rapid.IntRange(0, 3).Draw(t, "topic")),
			Bytes: rapid.Int64Range(0, 1000).Draw(t, "size") * mib, Pinned: troubled && sometimes("pinned"),
		}
		order := rapid.Permutation(c.Brokers).Draw(t, "order")
		for _, b := range order[:rapid.IntRange(1, min(4, len(order))).Draw(t, "replicas")] {
			r := Replica{Broker: b.ID, Volume: int16(rapid.IntRange(0, len(b.Volumes)-1).Draw(t, "volume"))}
			r.Lost, r.Settled = troubled && sometimes("lost") && sometimes("lost"), troubled && sometimes("settled")
			b.Volumes[r.Volume].Used += p.Bytes
			p.Replicas = append(p.Replicas, r)
		}
		c.Partitions = append(c.Partitions, p)
	}
	if troubled && sometimes("unlisted") {
		c.Brokers = c.Brokers[1:]
	}
	goal := Goal{Even: rapid.Bool().Draw(t, "even")}
	if sometimes("recount") {
		goal.Replicas = map[string]int{"t0": rapid.IntRange(1, 5).Draw(t, "count")}
	}
	return c, goal
}

// grown returns a rack-safe cluster whose partitions lie at random on the first old brokers.
// Topics have 50 partitions, and sizes that differ a thousandfold.
func grown(partitions, replicas, racks, old, brokers int) Cluster {
	random := rand.New(rand.NewPCG(1, 2))
	var c Cluster
	for id := range brokers {
		c.Brokers = append(c.Brokers, Broker{ID: int32(id), Rack: fmt.Sprint(id % racks), Volumes: []Volume{{Capacity: 1 << 50}}})
	}
	var topic string
	var size int64
	for i := range partitions {
		if i%50 == 0 {
			topic, size = fmt.Sprint("t", i/50), mib<<random.IntN(11)
		}
		p := Partition{Topic: topic, Bytes: size + random.Int64N(size)}
		for _, rack := range random.Perm(racks)[:replicas] {
			id := rack + racks*random.IntN(old/racks)
			p.Replicas = append(p.Replicas, Replica{Broker: int32(id)})
			c.Brokers[id].Volumes[0].Used += p.Bytes
		}
		c.Partitions = append(c.Partitions, p)
	}
	return c
}

// fewestCopies is a lower bound on the copies that bring every group of brokers within one of even,
// where no replica changes group: each broker must at least be filled to its share.
func fewestCopies(c Cluster, group func(Broker) string) int {
	counts, _, _ := c.totals()
	totals, staying := map[string]int{}, map[string][]int{}
	for _, b := range c.Brokers {
		totals[group(b)] += counts[b.ID]
		if b.State != Leaving {
			staying[group(b)] = append(staying[group(b)], counts[b.ID])
		}
	}
	fewest := 0
	for name, held := range staying {
		slices.Sort(held)
		slices.Reverse(held)
		for i, count := range held {
			fewest += max(0, totals[name]/len(held)+one(i < totals[name]%len(held))-count)
		}
	}
	return fewest
}

func byRack(b Broker) string { return b.Rack }

func checkRacksEven(t failer, c Cluster) {
	t.Helper()
	counts, _, _ := c.totals()
	for _, a := range c.Brokers {
		for _, b := range c.Brokers {
			if a.Rack == b.Rack && a.State == Serving && b.State == Serving && counts[a.ID] > counts[b.ID]+1 {
				t.Fatalf("brokers %d and %d of one rack hold %d and %d", a.ID, b.ID, counts[a.ID], counts[b.ID])
			}
		}
	}
}
