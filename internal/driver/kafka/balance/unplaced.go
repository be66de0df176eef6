package balance

import (
	"cmp"
	"fmt"
	"slices"
)

// A Cause says why replicas have nowhere to go.
type Cause int

// The causes.
const (
	placed Cause = iota
	// TooFewBrokers stay for the replica count.
	TooFewBrokers
	// BrokerDown means that a broker that could take them is down.
	BrokerDown
	// NoRoom is left, within FillLimit, on the brokers that could take them.
	NoRoom
)

// Unplaced is the partitions of one topic that have nowhere to go for one cause.
type Unplaced struct {
	Topic      string
	Cause      Cause
	Partitions int
	// Replicas is how many each needs, and Brokers how many brokers stay.
	Replicas, Brokers int
}

func (u Unplaced) String() string {
	switch u.Cause {
	case TooFewBrokers:
		return fmt.Sprintf("topic %s needs %d brokers for its replicas and would have %d", u.Topic, u.Replicas, u.Brokers)
	case BrokerDown:
		return fmt.Sprintf("%d of topic %s's partitions can only go to a broker that is down", u.Partitions, u.Topic)
	default:
		return fmt.Sprintf("%d of topic %s's partitions would fill a volume past %d%% on every broker that their racks allow",
			u.Partitions, u.Topic, FillLimit)
	}
}

type obstacle struct {
	topic    string
	cause    Cause
	replicas int
}

func (l *layout) unplaced() []Unplaced {
	var all []Unplaced
	for o, partitions := range l.stuck {
		all = append(all, Unplaced{Topic: o.topic, Cause: o.cause, Partitions: partitions, Replicas: o.replicas, Brokers: l.staying})
	}
	slices.SortFunc(all, func(a, b Unplaced) int {
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Cause, b.Cause), cmp.Compare(a.Replicas, b.Replicas))
	})
	return all
}
