// Package balance decides where Kafka's replicas go. It is pure and deterministic.
package balance

// FillLimit is the percentage of a volume's capacity past which no move fills it.
const FillLimit = 85

// NoVolume stands for a volume that is not known.
const NoVolume = -1

// A Cluster is what there is to balance.
type Cluster struct {
	// Brokers may leave some out. Those keep their replicas, get no more and count for no rack.
	Brokers    []Broker
	Partitions []Partition
}

// State says whether a broker gives and takes replicas.
type State int

// The states of a broker.
const (
	// Serving brokers give and take.
	Serving State = iota
	// Down brokers keep what they have and take nothing. Their racks still count.
	Down
	// Leaving brokers, dead or alive, give up everything.
	Leaving
)

// A Broker holds replicas. One without volumes has room for anything.
type Broker struct {
	ID      int32
	Rack    string
	State   State
	Volumes []Volume
}

// A Volume is one of a broker's log folders.
type Volume struct {
	// Capacity is zero if it is not known. Used counts everything on the file system.
	Capacity, Used int64
	Emptying       bool
}

// Fits reports whether the volume stays within FillLimit with so many more bytes.
func (v Volume) Fits(bytes int64) bool {
	return v.Capacity <= 0 || (v.Used+bytes)*100 <= v.Capacity*FillLimit
}

// A Partition has its preferred leader first among its replicas.
type Partition struct {
	Topic    string
	Bytes    int64
	Replicas []Replica
	// Pinned partitions count where they are, and do not move.
	Pinned bool
}

// A Replica is one copy of a partition.
type Replica struct {
	Broker int32
	// Volume is an index into the broker's Volumes, or NoVolume.
	Volume int16
	// Lost replicas must go to another broker.
	Lost bool
	// Settled replicas do not move merely to even out bytes.
	Settled bool
}

// A Goal says what is wanted besides emptying brokers and volumes.
type Goal struct {
	// Replicas gives the replica count by topic. Other topics keep theirs.
	Replicas map[string]int
	// Even also mends the spread over racks, and evens out replicas, bytes, volumes and leaders.
	Even bool
}

// Purpose says what a move is for.
type Purpose int

// The purposes of moves, the most pressing first.
const (
	// ForReplicas empties brokers and volumes, changes replica counts, mends racks and evens counts.
	ForReplicas Purpose = iota
	// ForBytes evens out the brokers' bytes.
	ForBytes
	// ForVolumes evens out one broker's volumes.
	ForVolumes
	// ForLeaders only reorders replicas.
	ForLeaders
)

// A Move gives a partition other replicas.
type Move struct {
	// Partition is an index into the cluster's Partitions.
	Partition int
	From, To  []Replica
	Purpose   Purpose
	// Round counts from zero. The moves of a round have one purpose and are safe in any order;
	// they may need the room that earlier rounds free.
	Round int
	// WithNext marks the first half of a swap. Alone, it would upset the replica counts.
	WithNext bool
}

// A Result is the way from a cluster to its goal.
type Result struct {
	Moves []Move
	// Unplaced is sorted by topic. Those partitions are as safe as they were.
	Unplaced []Unplaced
}

// Plan returns the moves that reach the goal. Planning again on their outcome moves nothing.
func Plan(cluster Cluster, goal Goal) Result {
	l := newLayout(cluster, goal)
	var result Result
	// Each round lowers its own measure of unevenness and raises none of a more pressing purpose,
	// so this ends.
	for round := 0; ; round++ {
		purpose := l.improve()
		if len(l.touched) == 0 {
			result.Unplaced = l.unplaced()
			return result
		}
		result.Moves = l.commit(result.Moves, purpose, round)
	}
}

// improve makes one round of moves, for the most pressing purpose that has any.
func (l *layout) improve() Purpose {
	l.relocate()
	l.evenCounts()
	if len(l.touched) > 0 || !l.goal.Even {
		return ForReplicas
	}
	if l.evenBytes(); len(l.touched) > 0 {
		return ForBytes
	}
	if l.evenVolumes(); len(l.touched) > 0 {
		return ForVolumes
	}
	l.evenLeaders()
	return ForLeaders
}
