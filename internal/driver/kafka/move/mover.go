// Package move carries out the balancer's moves on a Kafka cluster. It keeps no state of its own.
package move

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kgo"
)

// A Mover moves one cluster's replicas. Keep one for each client: its calls take turns.
type Mover struct{ client *kgo.Client }

// New returns a Mover that talks to the brokers through client. It does no I/O.
func New(client *kgo.Client) *Mover { return &Mover{client: client} }

// Advance starts the next wave of moves. It answers model.NotYet until want is met and no
// throttle of ours is left. Pass the whole Want, whichever part of it the step is about.
func (m *Mover) Advance(ctx context.Context, want Want) error { return errors.ErrUnsupported }

// Status says what has yet to move for want to be met. It changes nothing.
func (m *Mover) Status(ctx context.Context, want Want) (Progress, error) {
	return Progress{}, errors.ErrUnsupported
}

// Stray reports whether a throttle of ours is set, or a cordon of ours on a broker that stays.
// Advance must then be called until it answers nil, even if every replica is in place.
func (m *Mover) Stray(ctx context.Context, want Want) (bool, error) {
	return false, errors.ErrUnsupported
}

// Rest cancels our moves, and removes our throttles and cordons.
func (m *Mover) Rest(ctx context.Context) error { return errors.ErrUnsupported }

// ElectPreferredLeaders hands each partition to its first replica, if that is in sync.
func (m *Mover) ElectPreferredLeaders(ctx context.Context) error { return errors.ErrUnsupported }

// Place chooses the brokers for count more partitions of a topic, which need not exist yet.
func (m *Mover) Place(ctx context.Context, want Want, topic string, count, replicas int) ([][]int32, error) {
	return nil, errors.ErrUnsupported
}

// Sets reports whether key is a broker or topic setting that a Mover sets for a time.
// Code that removes undeclared settings must leave these alone.
func Sets(key string) bool {
	switch key {
	case "leader.replication.throttled.rate", "follower.replication.throttled.rate",
		"replica.alter.log.dirs.io.max.bytes.per.second", "cordoned.log.dirs",
		"leader.replication.throttled.replicas", "follower.replication.throttled.replicas":
		return true
	}
	return false
}
