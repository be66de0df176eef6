package move

import "github.com/drover/drover/api"

// DefaultThrottle is the rate, in bytes a second for each broker, of a Want that gives none.
const DefaultThrottle = 50 << 20

// Want says where replicas belong. Calls that overlap in time should agree on Brokers.
type Want struct {
	// Brokers lists every broker that has joined, leaving and dead ones included.
	// A broker that is not listed keeps its replicas and gets no more.
	Brokers []Broker
	// Replicas gives the replica count by topic. Other topics keep theirs.
	Replicas map[string]int
	// Even also mends the spread over racks, and evens out replicas, bytes, volumes and leaders.
	// Without it, only what must move does.
	Even bool
	// Throttle is in bytes a second for each broker. Zero means DefaultThrottle.
	Throttle int64
}

// A Broker is one that Drover runs.
type Broker struct {
	ID int32
	// Name is the node's, for messages.
	Name, Rack string
	Leaving    bool
	// Empty lists the log folders to empty, as absolute paths.
	Empty []string
}

// Progress says what has yet to move.
type Progress struct {
	// Moves is nil if nothing has.
	Moves *api.MoveStatus
	// Brokers holds the brokers that give or take something.
	Brokers map[int32]BrokerProgress
}

// BrokerProgress says what has yet to move between a broker and the others.
type BrokerProgress struct {
	Flow
	// Volumes is by log folder, and includes moves within the broker.
	Volumes map[string]Flow
}

// A Flow is what has yet to arrive and to leave.
type Flow struct {
	ReplicasIn, ReplicasOut int
	BytesIn, BytesOut       int64
}
