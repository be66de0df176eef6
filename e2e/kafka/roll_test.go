//go:build e2e

package kafka_test

import (
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/e2e/harness"
)

// Six brokers in three racks, with separate controllers, restart under traffic in at most four
// batches, and no slower than one at a time. Run it with -benchtime 1x.
func BenchmarkRoll(b *testing.B) {
	c := described(b, separate(6))
	c.create()
	c.startTraffic()
	value := 400
	roll := func(most api.Share) (int, time.Duration) {
		value++
		c.Spec.Update.MaxParallel = most
		c.editPool("data", func(pool *api.Pool) { pool.Config = map[string]string{restartSetting: strconv.Itoa(value)} })
		took := c.Apply().Took
		batches := c.restartBatches()
		harness.Equal(c.Home, "restarts", len(slices.Concat(batches...)), 6)
		c.requireConverged()
		c.traffic.Check(b)
		return len(batches), took
	}

	var parallel, serial time.Duration
	var parallelBatches, serialBatches int
	for b.Loop() {
		// The parallel roll goes first, so that whatever has yet to warm up counts against it.
		batches, took := roll("")
		parallelBatches, parallel = max(parallelBatches, batches), parallel+took
		serialBatches, took = roll("1")
		serial += took
	}
	requireNothingLost(c)
	b.ReportMetric(float64(parallelBatches), "batches")
	b.ReportMetric(float64(serialBatches), "serial-batches")
	b.ReportMetric(parallel.Seconds()/float64(b.N), "seconds")
	b.ReportMetric(serial.Seconds()/float64(b.N), "serial-seconds")
	if parallelBatches > 4 || serialBatches != 6 || parallel > serial {
		b.Errorf("%d batches took %v, and one at a time %d batches took %v", parallelBatches, parallel, serialBatches, serial)
	}
}
