package balance

import "slices"

// Place chooses the brokers for count more partitions of a topic, the preferred leader first.
// It spreads the topic itself before it evens the cluster. A broker that is down or full is taken
// only where the spread or the count needs it: an empty replica copies nothing.
func Place(cluster Cluster, topic string, count, replicas int) ([][]int32, *Unplaced) {
	l := newLayout(cluster, Goal{})
	if replicas > l.staying || len(l.serving) == 0 {
		cause := BrokerDown
		if replicas > l.staying {
			cause = TooFewBrokers
		}
		return nil, &Unplaced{Topic: topic, Cause: cause, Partitions: count, Replicas: replicas, Brokers: l.staying}
	}
	p := placer{layout: l, tallies: make([]placement, len(l.brokers))}
	for i, partition := range cluster.Partitions {
		p.note(l.replicas(int32(i)), partition.Topic == topic)
	}
	var assignment [][]int32
	for range count {
		chosen := p.choose(replicas)
		p.note(chosen, true)
		ids := make([]int32, len(chosen))
		for i, r := range chosen {
			l.tally(r, 0, 1)
			ids[i] = l.brokers[r.Broker].id
		}
		assignment = append(assignment, ids)
	}
	return assignment, nil
}

type placer struct {
	*layout
	tallies []placement
}

// A placement counts a broker's replicas and leaders of the topic, and its leaders in all.
type placement struct{ replicas, leads, allLeads int }

func (p *placer) note(replicas []Replica, ofTopic bool) {
	for i, r := range replicas {
		t := &p.tallies[r.Broker]
		t.replicas += one(ofTopic)
		t.leads += one(ofTopic && i == 0)
		t.allLeads += one(i == 0)
	}
}

func (p *placer) choose(count int) []Replica {
	var chosen []Replica
	for len(chosen) < count {
		best, lowest := int32(hole), [7]int{}
		for i, candidate := range p.brokers {
			b, t := int32(i), p.tallies[i]
			if candidate.state == Leaving || candidate.rack == noRack || position(chosen, b) >= 0 {
				continue
			}
			_, fits := p.lodge(b, 0)
			rank := [7]int{p.inRack(chosen, candidate.rack), one(candidate.state == Down), one(!fits), t.replicas, candidate.count}
			if len(chosen) == 0 {
				rank = [7]int{0, rank[1], rank[2], t.leads, t.replicas, t.allLeads, candidate.count}
			}
			if best == hole || slices.Compare(rank[:], lowest[:]) < 0 {
				best, lowest = b, rank
			}
		}
		chosen = append(chosen, Replica{Broker: best, Volume: NoVolume})
	}
	return chosen
}
