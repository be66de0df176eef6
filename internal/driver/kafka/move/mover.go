// Package move carries out the balancer's moves on a Kafka cluster. It keeps no state of its own:
// each call reads the cluster afresh, and knows its own settings there by how they are written.
package move

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/driver/kafka/balance"
	"github.com/drover/drover/internal/model"
)

// A Mover moves one cluster's replicas. Keep one for each client: its changes take turns.
type Mover struct {
	link link
	turn chan struct{}
}

// New returns a Mover that talks to the brokers through client. It does no I/O.
func New(client *kgo.Client) *Mover { return newMover(clientLink{client}) }

func newMover(link link) *Mover { return &Mover{link: link, turn: make(chan struct{}, 1)} }

// inTurn surveys the cluster and acts on it, while no other call does.
func (m *Mover) inTurn(ctx context.Context, want Want, act func(*survey) error) error {
	select {
	case m.turn <- struct{}{}:
		defer func() { <-m.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	s, err := takeSurvey(ctx, m.link, want)
	if err != nil {
		return err
	}
	return act(s)
}

// Advance starts the next wave of moves. It answers model.NotYet until want is met and no
// throttle of ours is left. Pass the whole Want, whichever part of it the step is about.
func (m *Mover) Advance(ctx context.Context, want Want) error {
	return m.inTurn(ctx, want, func(s *survey) error { return s.advance(ctx) })
}

func (s *survey) advance(ctx context.Context) error {
	if err := s.setCordons(ctx); err != nil {
		return err
	}
	if misguided := s.where(s.misguided); len(misguided) > 0 {
		canceled, err := s.cancel(ctx, misguided)
		if err != nil {
			return err
		}
		if canceled > 0 {
			return model.NotYetf("called off the moves of %s, which are no longer wanted", count(canceled, "partition"))
		}
	}
	p := s.plan()
	wave := p.nextWave()
	if len(wave) > 0 || s.busy() {
		if err := s.throttle(ctx, wave); err != nil {
			return err
		}
		if err := s.start(ctx, wave); err != nil {
			return err
		}
		return model.NotYetf("%s", p.summary())
	}
	// The marks of moves that have just ended go first, so that the next survey is surely later.
	if ended := s.where((*partition).ended); len(ended) > 0 && len(p.Moves) > 0 {
		if err := s.throttle(ctx, nil); err != nil {
			return err
		}
		return model.NotYetf("%s", p.summary())
	}
	// Leaders go before the marks of settled replicas do, or evening out bytes could begin again.
	if len(p.Moves) > 0 && p.Moves[0].Purpose == balance.ForLeaders {
		return p.reorder(ctx)
	}
	return p.finish(ctx)
}

// finish follows the last copy. Whatever it then waits for, it leaves no throttle behind.
func (p *plan) finish(ctx context.Context) error {
	if err := p.unthrottle(ctx); err != nil {
		return err
	}
	if err := p.obstacle(); err != nil || !p.want.Even {
		return err
	}
	return p.elect(ctx)
}

// Status says what has yet to move for want to be met. It changes nothing.
func (m *Mover) Status(ctx context.Context, want Want) (Progress, error) {
	s := newSurvey(m.link, want)
	if err := s.readBrokers(ctx, false); err != nil {
		return Progress{}, err
	}
	if err := s.readReassignments(ctx); err != nil {
		return Progress{}, err
	}
	draining := slices.ContainsFunc(want.Brokers, func(b Broker) bool { return b.Leaving || len(b.Empty) > 0 })
	if !want.Even && !draining && !s.throttled() && len(s.reassignments) == 0 {
		return Progress{}, nil
	}
	if err := s.readBrokers(ctx, true); err != nil {
		return Progress{}, err
	}
	if err := s.readPartitions(ctx); err != nil {
		return Progress{}, err
	}
	return s.plan().progress(s.rateInForce()), nil
}

// Stray reports whether a throttle of ours is set, or a cordon of ours on a broker that stays.
// Advance must then be called until it answers nil, even if every replica is in place.
func (m *Mover) Stray(ctx context.Context, want Want) (bool, error) {
	s := newSurvey(m.link, want)
	if err := s.readBrokers(ctx, false); err != nil {
		return false, err
	}
	theirs := false
	for _, b := range s.brokers {
		if b.throttled() || b.cordoned() && !b.Leaving {
			return true, nil
		}
		theirs = theirs || b.settings[followerRate] != ""
	}
	// Our rates are set first and removed last, so the topics matter only where a rate is the user's.
	if !theirs {
		return false, nil
	}
	if err := s.readPartitions(ctx); err != nil {
		return false, err
	}
	return len(s.where(func(p *partition) bool { return p.marked || len(p.settled) > 0 })) > 0, nil
}

// Rest cancels our moves, and removes our throttles and cordons.
func (m *Mover) Rest(ctx context.Context) error {
	return m.inTurn(ctx, Want{}, func(s *survey) error {
		ours := s.where((*partition).ours)
		canceled, err := s.cancel(ctx, ours)
		if err != nil {
			return err
		}
		if err := s.setCordons(ctx); err != nil {
			return err
		}
		if canceled < len(ours) {
			return model.NotYetf("%s cannot be called off without losing the only copy in sync, and must finish",
				count(len(ours)-canceled, "move"))
		}
		return s.unthrottle(ctx)
	})
}

// ElectPreferredLeaders hands each partition to its first replica, if that is in sync.
func (m *Mover) ElectPreferredLeaders(ctx context.Context) error {
	s := newSurvey(m.link, Want{})
	if err := s.readMetadata(ctx, anyBroker); err != nil {
		return err
	}
	return s.elect(ctx)
}

// Place chooses the brokers for count more partitions of a topic, which need not exist yet.
func (m *Mover) Place(ctx context.Context, want Want, topic string, count, replicas int) ([][]int32, error) {
	s, err := takeSurvey(ctx, m.link, want)
	if err != nil {
		return nil, err
	}
	assignment, unplaced := balance.Place(s.cluster(), topic, count, replicas)
	if unplaced != nil {
		return nil, unplacedError([]balance.Unplaced{*unplaced})
	}
	return assignment, nil
}

func unplacedError(all []balance.Unplaced) error {
	var lasting, passing []string
	for _, u := range all {
		if u.Cause == balance.TooFewBrokers {
			lasting = append(lasting, u.String())
		} else {
			passing = append(passing, u.String())
		}
	}
	if len(lasting) > 0 {
		return api.Errorf(api.CodeFailed, "%s", some(lasting)).WithRemedy("Keep more brokers, or give the topic fewer replicas.")
	}
	return model.NotYetf("%s; it goes on when a broker that can take them is up and has room", some(passing))
}
