package move

import (
	"fmt"
	"slices"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/driver/kafka/balance"
)

// A tally adds up what has yet to move.
type tally struct {
	*survey
	flows map[int32]BrokerProgress
	bytes int64
	// work is the bytes that must pass each of a broker's three throttles.
	work map[lane]int64
}

type lane struct {
	broker int32
	rate   string
}

// progress counts the moves under way, whoever started them, and those still to start.
func (p *plan) progress(rate int64) Progress {
	t := tally{survey: p.survey, flows: map[int32]BrokerProgress{}, work: map[lane]int64{}}
	partitions := map[*partition]bool{}
	for _, moving := range p.where((*partition).moving) {
		partitions[moving] = true
		t.addUnderWay(moving)
	}
	for _, move := range p.Moves {
		if move.Purpose == balance.ForLeaders {
			continue
		}
		moved, from, to := p.partitions[move.Partition], brokersOf(move.From), brokersOf(move.To)
		partitions[moved] = true
		for _, r := range arrivals(move) {
			t.arrive(moved, site{r.Broker, r.Volume}, moved.bytes(), slices.Contains(from, r.Broker))
		}
		for _, r := range departures(move) {
			t.add(site{r.Broker, r.Volume}, Flow{ReplicasOut: 1, BytesOut: moved.bytes()}, slices.Contains(to, r.Broker))
		}
	}
	if len(partitions) == 0 {
		return Progress{}
	}
	var most int64
	for _, bytes := range t.work {
		most = max(most, bytes)
	}
	const longest = 100 * 365 * 24 * 60 * 60
	estimate := time.Duration(min(most/rate+min(most%rate, 1), longest)) * time.Second
	return Progress{Brokers: t.flows, Moves: &api.MoveStatus{Partitions: len(partitions), BytesLeft: t.bytes, Throttle: rate, Estimate: estimate}}
}

func (t *tally) addUnderWay(p *partition) {
	var most int64
	p.underWay(func(to site, lacks int64) {
		within := !slices.Contains(p.adding, to.broker)
		t.arrive(p, to, lacks, within)
		if !within {
			most = max(most, lacks)
		} else if current, found := logOn(p.logs, to.broker); found {
			t.add(site{to.broker, current.folder}, Flow{ReplicasOut: 1, BytesOut: lacks}, true)
		}
	})
	for _, id := range p.removing {
		from := site{id, balance.NoVolume}
		if current, found := logOn(p.logs, id); found {
			from.folder = current.folder
		}
		t.add(from, Flow{ReplicasOut: 1, BytesOut: most}, false)
	}
}

func (t *tally) arrive(p *partition, to site, bytes int64, within bool) {
	t.add(to, Flow{ReplicasIn: 1, BytesIn: bytes}, within)
	t.bytes += bytes
	if within {
		t.work[lane{to.broker, volumeRate}] += bytes
	} else {
		t.work[lane{to.broker, followerRate}] += bytes
		t.work[lane{p.leader, leaderRate}] += bytes
	}
}

func (t *tally) add(at site, flow Flow, within bool) {
	progress := t.flows[at.broker]
	if !within {
		progress.Flow = progress.plus(flow)
	}
	if progress.Volumes == nil {
		progress.Volumes = map[string]Flow{}
	}
	if at.folder != balance.NoVolume {
		folder := t.broker(at.broker).folders[at.folder].Dir
		progress.Volumes[folder] = progress.Volumes[folder].plus(flow)
	}
	t.flows[at.broker] = progress
}

func (f Flow) plus(g Flow) Flow {
	return Flow{f.ReplicasIn + g.ReplicasIn, f.ReplicasOut + g.ReplicasOut, f.BytesIn + g.BytesIn, f.BytesOut + g.BytesOut}
}

func (p *plan) summary() string {
	moves := p.progress(p.want.Throttle).Moves
	if moves == nil {
		return "the last moves are ending"
	}
	return fmt.Sprintf("%s to move, %s left, about %s at %s/s",
		count(moves.Partitions, "partition"), size(moves.BytesLeft), moves.Estimate, size(moves.Throttle))
}

func size(bytes int64) string {
	value, units := float64(bytes)/1024, []string{"KiB", "MiB", "GiB", "TiB"}
	for value >= 1024 && len(units) > 1 {
		value, units = value/1024, units[1:]
	}
	return fmt.Sprintf("%.1f %s", value, units[0])
}
