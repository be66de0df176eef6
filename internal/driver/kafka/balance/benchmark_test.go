package balance

import (
	"runtime"
	"slices"
	"testing"
	"time"
)

// BenchmarkCopies compares the replicas moved with the fewest possible, and with dealing every
// partition out afresh, in turn, within each rack.
func BenchmarkCopies(b *testing.B) {
	for _, s := range scenes(20_000) {
		b.Run(s.name, func(b *testing.B) {
			var result Result
			for b.Loop() {
				result = Plan(s.cluster, Goal{Even: true})
			}
			fewest := float64(fewestCopies(s.cluster, s.group))
			b.ReportMetric(float64(copies(result.Moves))/fewest, "x-fewest")
			b.ReportMetric(float64(roundRobinCopies(s.cluster))/fewest, "round-robin-x-fewest")
		})
	}
}

func roundRobinCopies(c Cluster) (count int) {
	racks, dealt := map[string][]int32{}, map[string]int{}
	for _, b := range c.Brokers {
		if b.State != Leaving {
			racks[b.Rack] = append(racks[b.Rack], b.ID)
		}
	}
	for _, p := range c.Partitions {
		for _, r := range p.Replicas {
			rack := c.broker(r.Broker).Rack
			count += one(racks[rack][dealt[rack]%len(racks[rack])] != r.Broker)
			dealt[rack]++
		}
	}
	return count
}

// BenchmarkGrowth plans for 20,000 and 200,000 partitions in turn, and compares the medians.
func BenchmarkGrowth(b *testing.B) {
	small, large := scenes(20_000), scenes(200_000)
	for i := range small {
		b.Run(small[i].name, func(b *testing.B) {
			var times, memory [2][]float64
			for b.Loop() {
				for size, c := range []Cluster{small[i].cluster, large[i].cluster} {
					elapsed, allocated := cost(c)
					times[size], memory[size] = append(times[size], elapsed.Seconds()), append(memory[size], float64(allocated))
				}
			}
			b.ReportMetric(median(times[1])*1000, "ms-at-200k")
			b.ReportMetric(median(memory[1])/mib, "MiB-at-200k")
			b.ReportMetric(median(times[1])/median(times[0]), "x-time")
			b.ReportMetric(median(memory[1])/median(memory[0]), "x-memory")
		})
	}
}

func cost(c Cluster) (elapsed time.Duration, allocated uint64) {
	var before, after runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&before)
	start := time.Now()
	Plan(c, Goal{Even: true})
	elapsed = time.Since(start)
	runtime.ReadMemStats(&after)
	return elapsed, after.TotalAlloc - before.TotalAlloc
}

func median(values []float64) float64 {
	slices.Sort(values)
	return values[len(values)/2]
}
