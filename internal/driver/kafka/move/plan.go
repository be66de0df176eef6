package move

import (
	"fmt"
	"slices"

	"github.com/drover/drover/internal/driver/kafka/balance"
	"github.com/drover/drover/internal/model"
)

// A plan is what the balancer makes of a survey, taking the moves under way as done.
type plan struct {
	*survey
	balance.Result
}

func (s *survey) plan() *plan {
	// Evening out around a broker that is down would have to be undone when it returns.
	goal := balance.Goal{Replicas: s.want.Replicas, Even: s.want.Even && !slices.ContainsFunc(s.brokers, (*broker).missing)}
	return &plan{s, balance.Plan(s.cluster(), goal)}
}

// missing reports whether a broker should serve and does not.
func (b *broker) missing() bool { return b.wanted && !b.Leaving && !b.answers }

func (b *broker) emptying(folder int16) bool { return slices.Contains(b.Empty, b.folders[folder].Dir) }

// volume takes one that is offline, or that the user has cordoned, for full.
func (b *broker) volume(i int16) balance.Volume {
	folder := b.folders[i]
	v := balance.Volume{Emptying: b.emptying(i) || folder.ErrorCode != 0}
	if folder.TotalBytes > 0 {
		v.Capacity, v.Used = folder.TotalBytes, folder.TotalBytes-folder.UsableBytes
	}
	if folder.IsCordoned && !b.cordoned() {
		v.Capacity = max(v.Capacity, 1)
		v.Used = 2 * v.Capacity
	}
	return v
}

// losesVolume reports whether a volume that is to be emptied is offline.
func (b *broker) losesVolume() bool {
	for i, folder := range b.folders {
		if folder.ErrorCode != 0 && b.emptying(int16(i)) {
			return true
		}
	}
	return false
}

func (s *survey) cluster() balance.Cluster {
	cluster := balance.Cluster{Partitions: make([]balance.Partition, len(s.partitions))}
	incoming := s.incoming()
	for _, b := range s.brokers {
		if !b.wanted {
			continue
		}
		given := balance.Broker{ID: b.ID, Rack: b.Rack}
		if b.Leaving {
			given.State = balance.Leaving
		} else if !b.answers {
			given.State = balance.Down
		}
		for i := range int16(len(b.folders)) {
			v := b.volume(i)
			v.Used += incoming[site{b.ID, i}]
			given.Volumes = append(given.Volumes, v)
		}
		cluster.Brokers = append(cluster.Brokers, given)
	}
	for i, p := range s.partitions {
		cluster.Partitions[i] = balance.Partition{Topic: p.topic, Bytes: p.bytes(), Replicas: s.replicas(p), Pinned: p.moving() || p.leader < 0}
	}
	return cluster
}

// replicas says where a partition will be once its moves end.
func (s *survey) replicas(p *partition) []balance.Replica {
	target := p.target()
	replicas := make([]balance.Replica, len(target))
	for i, id := range target {
		r := balance.Replica{Broker: id, Volume: balance.NoVolume}
		r.Settled = slices.Contains(p.settled, id) || s.lists[p.topic].allSettled()
		if future, found := logOn(p.futures, id); found {
			r.Volume = future.folder
		} else if current, found := logOn(p.logs, id); found {
			r.Volume = current.folder
		} else if slices.Contains(p.offline, id) {
			r.Lost = s.broker(id).losesVolume()
		}
		replicas[i] = r
	}
	return replicas
}

// A site is a broker's volume.
type site struct {
	broker int32
	folder int16
}

// underWay calls visit with each copy that is being made, and the bytes that it lacks.
func (p *partition) underWay(visit func(to site, lacks int64)) {
	for _, id := range p.adding {
		l, found := logOn(p.logs, id)
		if !found {
			l.folder = balance.NoVolume
		}
		visit(site{id, l.folder}, p.bytes()-l.bytes)
	}
	for _, l := range p.futures {
		visit(site{l.broker, l.folder}, max(0, p.bytes()-l.bytes))
	}
}

// incoming is the bytes that have yet to arrive on each volume. A copy that has not begun could
// land on any of its broker's.
func (s *survey) incoming() map[site]int64 {
	incoming := map[site]int64{}
	for _, p := range s.where((*partition).moving) {
		p.underWay(func(to site, lacks int64) {
			for i := range int16(len(s.broker(to.broker).folders)) {
				if to.folder == i || to.folder == balance.NoVolume {
					incoming[site{to.broker, i}] += lacks
				}
			}
		})
	}
	return incoming
}

// misguided reports whether a move of ours leads where it no longer should.
func (s *survey) misguided(p *partition) bool {
	if !p.ours() {
		return false
	}
	for _, id := range p.adding {
		if b := s.broker(id); b.Leaving || !b.unfenced || b.answers && slices.Contains(p.offline, id) {
			return true
		}
	}
	for _, l := range p.futures {
		if b := s.broker(l.broker); b.Leaving || b.emptying(l.folder) {
			return true
		}
	}
	wanted := s.want.Replicas[p.topic]
	return p.reassigning() && wanted > 0 && wanted != len(p.target())
}

// misplaced reports whether a partition stands in the way of the Want.
func (s *survey) misplaced(p *partition) bool {
	if wanted := s.want.Replicas[p.topic]; wanted > 0 && wanted != len(p.replicas) {
		return true
	}
	onEmptying := func(l log) bool { return s.broker(l.broker).emptying(l.folder) }
	return slices.ContainsFunc(p.replicas, func(id int32) bool { return s.broker(id).Leaving }) ||
		slices.ContainsFunc(p.logs, onEmptying) || slices.ContainsFunc(p.futures, onEmptying)
}

// obstacle says why the Want is not met although nothing of ours moves, or is nil if it is met.
func (p *plan) obstacle() error {
	if len(p.Unplaced) > 0 {
		return unplacedError(p.Unplaced)
	}
	var reasons []string
	for _, b := range p.brokers {
		if b.missing() && (p.want.Even || len(b.Empty) > 0 || b.unfenced && len(p.Moves) > 0) {
			reasons = append(reasons, b.Name+" does not answer")
		}
	}
	for _, stuck := range p.where(p.misplaced) {
		switch {
		case stuck.moving():
			reasons = append(reasons, fmt.Sprintf("%s is in a move that Drover did not start", stuck))
		case stuck.leader < 0:
			reasons = append(reasons, fmt.Sprintf("%s has no leader to copy from", stuck))
		}
	}
	for _, move := range p.Moves {
		if stuck := p.partitions[move.Partition]; move.Round == 0 && shrinksInSync(stuck, move) {
			reasons = append(reasons, fmt.Sprintf("%s would be left with too few replicas in sync", stuck))
		}
	}
	switch {
	case len(reasons) > 0:
		return model.NotYetf("%s", some(reasons))
	case len(p.Moves) > 0:
		return model.NotYetf("%s", p.summary())
	}
	return nil
}

func brokersOf(replicas []balance.Replica) []int32 {
	ids := make([]int32, len(replicas))
	for i, r := range replicas {
		ids[i] = r.Broker
	}
	return ids
}

// arrivals are the copies that a move makes, and departures those that it deletes.
func arrivals(move balance.Move) []balance.Replica   { return elsewhere(move.To, move.From) }
func departures(move balance.Move) []balance.Replica { return elsewhere(move.From, move.To) }

func elsewhere(replicas, others []balance.Replica) (found []balance.Replica) {
	for _, r := range replicas {
		if !slices.ContainsFunc(others, func(o balance.Replica) bool { return o.Broker == r.Broker && o.Volume == r.Volume }) {
			found = append(found, r)
		}
	}
	return found
}
