package move

import (
	"slices"

	"github.com/drover/drover/internal/driver/kafka/balance"
)

// A wave is bounded so that a cancel wastes little, free space is measured often, and each copy
// gets enough of the throttle to outrun its producers.
const (
	mostMoving          = 400
	mostCopiesPerBroker = 50
	// secondsAhead is how much work, at the throttle, a broker is given beyond its first copy.
	secondsAhead = 30
)

// A load is what is under way.
type load struct {
	partitions int
	copies     map[int32]int
	bytes      map[int32]int64
	// bySize is by the capacity of the volume. Volumes of one size may be one file system, whose
	// free space each would count as its own.
	bySize map[int64]int64
}

// nextWave picks the moves to start now.
func (p *plan) nextWave() (wave []balance.Move) {
	if !p.steady() {
		return nil
	}
	l := load{copies: map[int32]int{}, bytes: map[int32]int64{}, bySize: map[int64]int64{}}
	for _, moving := range p.where((*partition).ours) {
		l.partitions++
		moving.underWay(func(to site, lacks int64) { l.add(to.broker, p.volume(to), lacks) })
	}
	for rest := p.Moves; len(rest) > 0 && l.partitions < mostMoving; {
		if rest[0].Round > 0 || rest[0].Purpose == balance.ForLeaders {
			break
		}
		together := rest[:1]
		if rest[0].WithNext {
			together = rest[:2]
		}
		rest = rest[len(together):]
		if slices.ContainsFunc(together, func(move balance.Move) bool { return !p.admits(l, move) }) {
			continue
		}
		for _, move := range together {
			l.partitions++
			for _, r := range arrivals(move) {
				l.add(r.Broker, p.volume(site{r.Broker, r.Volume}), p.partitions[move.Partition].bytes())
			}
		}
		wave = append(wave, together...)
	}
	return wave
}

// steady reports whether the survey can be planned on. It cannot while a broker is neither
// answering nor fenced, or just after a move has ended: the witness may still show the old and the
// new replicas together, and the partition would keep that many.
func (s *survey) steady() bool {
	return !slices.ContainsFunc(s.brokers, func(b *broker) bool { return b.missing() && b.unfenced }) &&
		!slices.ContainsFunc(s.partitions, func(p *partition) bool { return p.ended() && s.showsBoth(p) })
}

// showsBoth reports whether a partition has newcomers and also all the replicas that it started with.
func (s *survey) showsBoth(p *partition) bool {
	var former []int32
	for _, text := range s.lists[p.topic].entries[leaderList] {
		if number, broker, ours := parseEntry(text); ours && number == p.number && broker < settledMark {
			former = append(former, broker)
		}
	}
	return len(former) > 0 && len(p.replicas) > len(former) && len(without(former, p.replicas)) == 0
}

func (s *survey) volume(at site) balance.Volume {
	if at.folder == balance.NoVolume {
		return balance.Volume{}
	}
	return s.broker(at.broker).volume(at.folder)
}

func (l load) add(broker int32, v balance.Volume, bytes int64) {
	l.copies[broker]++
	l.bytes[broker] += bytes
	l.bySize[v.Capacity] += bytes
}

func (p *plan) admits(l load, move balance.Move) bool {
	moved := p.partitions[move.Partition]
	if shrinksInSync(moved, move) {
		return false
	}
	for _, r := range arrivals(move) {
		copies, v := l.copies[r.Broker], p.volume(site{r.Broker, r.Volume})
		if copies >= mostCopiesPerBroker || copies > 0 && (l.bytes[r.Broker]+moved.bytes())/secondsAhead > p.want.Throttle {
			return false
		}
		if !v.Fits(l.bySize[v.Capacity] + moved.bytes()) {
			return false
		}
	}
	return true
}

// shrinksInSync reports whether a move drops a replica that is in sync and keeps one that is not.
func shrinksInSync(p *partition, move balance.Move) bool {
	target := brokersOf(move.To)
	lagging := without(p.replicas, p.inSync)
	return len(without(target, lagging)) < min(len(p.inSync), len(target))
}
