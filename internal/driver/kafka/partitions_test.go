package kafka

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/drover/drover/internal/model"
)

func numbered(id int32) model.MemberID { return model.MemberID(strconv.Itoa(int(id))) }

func TestGuardsAreOneForEachDistinctCase(t *testing.T) {
	l := newLayout().add("a", 2, []int32{1, 2, 3}, []int32{3, 1, 2}, []int32{1, 2, 3}).add("b", 2, []int32{2, 3, 1}).
		add("c", 1, []int32{1, 2, 3}).add("d", 2, []int32{1}, []int32{1}).add("e", 1, []int32{1})
	l.metadata.Topics[0].Partitions[2].ISR = []int32{3, 1}
	want := "[{partition a/0 [1 2 3] [] 2} {partition a/2 [1 2 3] [2] 2} {partition c/0 [1 2 3] [] 1} {topic d [1] [] 1} {topic e [1] [] 1}]"
	if got := fmt.Sprint(l.guards(numbered)); got != want {
		t.Errorf("\n got %s\nwant %s", got, want)
	}
	slices.Reverse(l.metadata.Topics[0].Partitions)
	if got := fmt.Sprint(l.guards(numbered)); got != want {
		t.Errorf("the order of Kafka's answer counts: %s", got)
	}
}

func TestAReplicaThatIsBeingMadeNeitherLagsNorCounts(t *testing.T) {
	l := newLayout().add("a", 2, []int32{4, 1, 2, 3}, []int32{1, 2, 3}, []int32{1, 2, 3})
	partitions := l.metadata.Topics[0].Partitions
	partitions[0].ISR, partitions[1].ISR = []int32{1, 2, 3}, []int32{1, 2}
	partitions[2].ISR, partitions[2].Leader = []int32{1}, -1
	l.moving[partitionID{"a", 0}] = reassignment{Replicas: []int32{4, 1, 2, 3}, AddingReplicas: []int32{4}, RemovingReplicas: []int32{3}}
	held := l.holdings()
	if got := fmt.Sprint(held[4].replicas, held[4].lagging, held[3].lagging, l.copies()); got != "1 [] [a/1] map[a:3]" {
		t.Errorf("got %s", got)
	}
}

// BenchmarkGuards does all that an observation does with the partitions of 60 brokers in 3 racks.
func BenchmarkGuards(b *testing.B) {
	const perTopic, perRack = 50, 20
	for _, count := range []int{20_000, 200_000} {
		b.Run(strconv.Itoa(count), func(b *testing.B) {
			l, random := newLayout(), rand.New(rand.NewPCG(1, 2))
			for topic := range count / perTopic {
				partitions := make([][]int32, perTopic)
				for i := range partitions {
					partitions[i] = []int32{random.Int32N(perRack), perRack + random.Int32N(perRack), 2*perRack + random.Int32N(perRack)}
				}
				l.add("topic-"+strconv.Itoa(topic), 2, partitions...)
			}
			b.ReportAllocs()
			for b.Loop() {
				b.ReportMetric(float64(len(l.guards(numbered))), "guards")
				l.holdings()
				l.copies()
			}
		})
	}
}
