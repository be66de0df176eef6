package balance

import (
	"fmt"
	"maps"
	"slices"
	"testing"
)

type scene struct {
	name    string
	cluster Cluster
	// group says among which brokers replicas can move.
	group func(Broker) string
}

func scenes(partitions int) []scene {
	leave := func(c Cluster, ids ...int) Cluster {
		for _, id := range ids {
			c.Brokers[id].State = Leaving
		}
		return c
	}
	anywhere := func(Broker) string { return "" }
	return []scene{
		{"3-to-6", grown(partitions, 3, 3, 3, 6), byRack},
		{"30-to-60", grown(partitions, 3, 3, 30, 60), byRack},
		{"12-to-13", grown(partitions, 3, 3, 12, 13), byRack},
		{"12-to-9", leave(grown(partitions, 3, 3, 12, 12), 0, 1, 2), byRack},
		{"replace", leave(grown(partitions, 3, 3, 12, 13), 0), byRack},
		{"2-copies-3-racks", grown(partitions, 2, 3, 6, 9), anywhere},
		{"3-copies-5-racks", leave(grown(partitions, 3, 5, 10, 15), 3), anywhere},
	}
}

func TestMovesAtMostATenthMoreThanTheFewest(t *testing.T) {
	for _, partitions := range []int{500, 5000} {
		for _, s := range scenes(partitions) {
			t.Run(fmt.Sprint(s.name, "/", partitions), func(t *testing.T) {
				result := Plan(s.cluster, Goal{Even: true})
				checkRacksEven(t, carryOut(t, s.cluster, result.Moves))
				if partitions < 5000 { // With so few, evening out the bytes may take some swaps besides.
					result.Moves = slices.DeleteFunc(result.Moves, func(m Move) bool { return m.Purpose == ForBytes })
				}
				if got, fewest := copies(result.Moves), fewestCopies(s.cluster, s.group); got*10 > fewest*11 || got < fewest {
					t.Errorf("%d copies, and the fewest possible is %d", got, fewest)
				}
			})
		}
	}
}

func TestScaleOutEvensBytesLeadersAndTopics(t *testing.T) {
	c := grown(3000, 3, 3, 3, 6)
	after := carryOut(t, c, Plan(c, Goal{Even: true}).Moves)
	_, leads, bytes := after.totals()
	sizes := slices.Sorted(maps.Values(bytes))
	if len(sizes) != 6 || sizes[5]*100 > sizes[0]*111 || slices.Max(slices.Collect(maps.Values(leads))) != 500 {
		t.Errorf("bytes %v, leaders %v", bytes, leads)
	}
	for topic := range slices.Chunk(after.Partitions, 50) {
		if counts, _, _ := (Cluster{Partitions: topic}).totals(); len(counts) != 6 {
			t.Errorf("topic %s lies on %v", topic[0].Topic, counts)
		}
	}
}

func TestBytesAreEvenedBySwaps(t *testing.T) {
	c := Cluster{Brokers: []Broker{{ID: 1, Rack: "a"}, {ID: 2, Rack: "b"}}}
	for range 4 {
		c.Partitions = append(c.Partitions, Partition{Bytes: 1000 * mib, Replicas: on(1)}, Partition{Bytes: mib, Replicas: on(2)})
	}
	moves := Plan(c, Goal{Even: true}).Moves
	counts, _, bytes := carryOut(t, c, moves).totals()
	if len(moves) != 4 || !moves[0].WithNext || moves[1].WithNext || counts[1] != 4 || bytes[1] != bytes[2] {
		t.Errorf("moves %+v give counts %v and bytes %v", moves, counts, bytes)
	}
	for i := range c.Partitions {
		c.Partitions[i].Replicas[0].Settled = true
	}
	if moves := Plan(c, Goal{Even: true}).Moves; len(moves) > 0 {
		t.Errorf("settled replicas moved: %+v", moves)
	}
}

func TestNewVolumeIsFilledInProportion(t *testing.T) {
	for _, size := range []int64{0, 1000 * mib} {
		c := Cluster{Brokers: []Broker{{ID: 1, Volumes: []Volume{{Capacity: 1 << 40}, {Capacity: 2 << 40}}}}}
		for range 12 {
			c.Partitions = append(c.Partitions, Partition{Bytes: size, Replicas: on(1)})
		}
		if moves := Plan(c, Goal{Even: true}).Moves; len(moves) != 8 || moves[0].To[0].Volume != 1 {
			t.Errorf("replicas of %d bytes: %+v", size, moves)
		}
	}
}

func TestVolumeOverflowsToAnotherBroker(t *testing.T) {
	c := Cluster{
		Brokers: []Broker{
			{ID: 1, Volumes: []Volume{{Capacity: 200, Used: 100, Emptying: true}, {Capacity: 100, Used: 35}}},
			{ID: 2, Volumes: []Volume{{Capacity: 100}}},
		},
		Partitions: []Partition{{Bytes: 50, Replicas: on(1)}, {Bytes: 50, Replicas: on(1)}},
	}
	after := carryOut(t, c, Plan(c, Goal{}).Moves)
	if got := fmt.Sprint(after.Partitions[0].Replicas, after.Partitions[1].Replicas); got != fmt.Sprint([]Replica{{Broker: 1, Volume: 1}}, on(2)) {
		t.Errorf("got %s", got)
	}
}

func TestFewerReplicasKeepTheLeaderAndTheRacks(t *testing.T) {
	c := Cluster{
		Brokers:    []Broker{{ID: 1, Rack: "a"}, {ID: 2, Rack: "a"}, {ID: 3, Rack: "b"}, {ID: 4, Rack: "c", State: Down}},
		Partitions: []Partition{{Topic: "t", Replicas: on(1, 2, 4, 3)}},
	}
	if got := brokersOf(Plan(c, Goal{Replicas: map[string]int{"t": 2}}).Moves[0].To); !slices.Equal(got, []int32{1, 3}) {
		t.Errorf("got %v", got)
	}
}

func TestFewerReplicasEvenOutWithoutCopies(t *testing.T) {
	c := Cluster{Brokers: []Broker{{ID: 1}, {ID: 2}, {ID: 3}}}
	for range 9 {
		c.Partitions = append(c.Partitions, Partition{Topic: "t", Replicas: on(1, 2, 3)})
	}
	moves := Plan(c, Goal{Replicas: map[string]int{"t": 1}, Even: true}).Moves
	checkRacksEven(t, carryOut(t, c, moves))
	if copies(moves) > 0 {
		t.Errorf("%d copies", copies(moves))
	}
}

func TestUnplacedSaysWhy(t *testing.T) {
	for want, spare := range map[string]Broker{
		"topic orders needs 2 brokers for its replicas and would have 1":                                     {State: Leaving},
		"1 of topic orders's partitions can only go to a broker that is down":                                {State: Down},
		"1 of topic orders's partitions would fill a volume past 85% on every broker that their racks allow": {Volumes: []Volume{{Capacity: 100, Used: 76}}},
	} {
		c := Cluster{
			Brokers:    []Broker{spare, {ID: 1}, {ID: 2, State: Leaving}},
			Partitions: []Partition{{Topic: "orders", Bytes: 10, Replicas: on(1, 2)}},
		}
		if result := Plan(c, Goal{}); len(result.Moves) > 0 || fmt.Sprint(result.Unplaced) != "["+want+"]" {
			t.Errorf("got %v, want %s", result, want)
		}
	}
}

func TestPlaceSpreadsATopicOverAnUnevenCluster(t *testing.T) {
	assignment, _ := Place(grown(100, 3, 3, 3, 6), "new", 12, 3)
	var topic Cluster
	for _, ids := range assignment {
		topic.Partitions = append(topic.Partitions, Partition{Replicas: on(ids...)})
	}
	counts, leads, _ := topic.totals()
	for id := range int32(6) {
		if counts[id] != 6 || leads[id] != 2 {
			t.Fatalf("replicas %v, leaders %v", counts, leads)
		}
	}
}
