//go:build e2e

package kafka_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/drover/drover/e2e/harness"
)

const (
	orders = "orders"

	sendEvery  = 100 * time.Millisecond
	watchEvery = 250 * time.Millisecond
)

// A traffic is a producer, a consumer group, and a watcher of in-sync sets.
type traffic struct {
	stopSending func()
	mu          sync.Mutex
	sent, looks int
	// acknowledged and consumed hold the values of records.
	acknowledged, consumed map[string]bool
	failedSends            []string
	// shortfalls holds the first sight of each partition below its minimum.
	shortfalls map[string]string
	excused    bool
}

// startTraffic returns once records are flowing. They do until the test ends.
func (c *cluster) startTraffic() {
	t, via := c.T, c.access()
	t.Helper()
	f := &traffic{acknowledged: map[string]bool{}, consumed: map[string]bool{}, shortfalls: map[string]string{}}
	producer := via.connect(t, kgo.RequiredAcks(kgo.AllISRAcks()), kgo.RecordPartitioner(kgo.RoundRobinPartitioner()))
	consumer := via.connect(t, kgo.ConsumeTopics(orders), kgo.ConsumerGroup("shipping"))
	watcher := via.connect(t)

	var sender, readers sync.WaitGroup
	sending, stop := context.WithCancel(t.Context())
	f.stopSending = func() { stop(); sender.Wait() }
	sender.Go(func() { every(sending, sendEvery, func() { f.send(t.Context(), producer) }) })
	readers.Go(func() { every(t.Context(), sendEvery, func() { f.consume(t.Context(), consumer) }) })
	readers.Go(func() { every(t.Context(), watchEvery, func() { f.watch(t.Context(), watcher) }) })
	t.Cleanup(func() { f.stopSending(); readers.Wait() })
	c.traffic = f
	f.check(t)
}

func every(ctx context.Context, pause time.Duration, do func()) {
	for ctx.Err() == nil {
		do()
		select {
		case <-ctx.Done():
		case <-time.After(pause):
		}
	}
}

func (f *traffic) send(ctx context.Context, producer *kgo.Client) {
	f.mu.Lock()
	value := strconv.Itoa(f.sent)
	f.sent++
	f.mu.Unlock()
	producer.Produce(ctx, &kgo.Record{Topic: orders, Value: []byte(value)}, func(_ *kgo.Record, err error) {
		f.mu.Lock()
		defer f.mu.Unlock()
		if f.acknowledged[value] = err == nil; err != nil {
			f.failedSends = append(f.failedSends, fmt.Sprintf("%s record %s: %v", time.Now().Format(harness.Clock), value, err))
		}
	})
}

func (f *traffic) consume(ctx context.Context, consumer *kgo.Client) {
	records := consumer.PollFetches(ctx).Records()
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, record := range records {
		f.consumed[string(record.Value)] = true
	}
}

// watch takes one look. A partition with a single replica has no minimum that could be kept.
func (f *traffic) watch(ctx context.Context, watcher *kgo.Client) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	metadata, err := kmsg.NewPtrMetadataRequest().RequestWith(ctx, watcher)
	if err != nil {
		return // The next look goes to another broker, and check insists that looks succeed.
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.looks++
	for _, p := range partitionsOf(metadata) {
		if len(p.Replicas) > 1 && len(p.ISR) < minInSync && !f.excused && f.shortfalls[p.name] == "" {
			f.shortfalls[p.name] = fmt.Sprintf("%s %s had %v of %v in sync", time.Now().Format(harness.Clock), p.name, p.ISR, p.Replicas)
		}
	}
}

// excuse stops the watcher's complaints until the stage ends. It is for a test that itself kills
// a broker while another is down.
func (f *traffic) excuse(t testing.TB) {
	set := func(excused bool) {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.excused = excused
	}
	set(true)
	t.Cleanup(func() { set(false) })
}

// check waits until every record sent so far is answered and, if acknowledged, consumed. It fails
// if a send has failed, or a partition has been below its minimum, since the last check.
func (f *traffic) check(t testing.TB) {
	if f == nil {
		return
	}
	t.Helper()
	f.mu.Lock()
	sent, looks := max(f.sent, 1), f.looks
	f.mu.Unlock()
	harness.Eventually(t, func() error {
		f.mu.Lock()
		defer f.mu.Unlock()
		for number := range sent {
			value := strconv.Itoa(number)
			if acknowledged, answered := f.acknowledged[value]; !answered || acknowledged && !f.consumed[value] {
				return fmt.Errorf("record %s is not consumed; acknowledged: %t", value, acknowledged)
			}
		}
		if f.looks == looks {
			return errors.New("the watcher gets no answer")
		}
		return nil
	})
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.failedSends) > 0 {
		t.Errorf("%d sends failed, first: %s", len(f.failedSends), f.failedSends[0])
	}
	for _, shortfall := range slices.Sorted(maps.Values(f.shortfalls)) {
		t.Error(shortfall)
	}
	f.failedSends, f.shortfalls = nil, map[string]string{}
}

// requireNothingLost stops the producer, and has kcat read the topic afresh. Every acknowledged
// record must still be there, once.
func requireNothingLost(c *cluster) {
	f := c.traffic
	f.stopSending()
	f.check(c.T)
	stored := map[string]int{}
	for _, value := range c.access().readAll(c.T, orders) {
		stored[value]++
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	for value, acknowledged := range f.acknowledged {
		if acknowledged && stored[value] != 1 {
			c.T.Fatalf("the acknowledged record %s is stored %d times", value, stored[value])
		}
	}
	c.T.Logf("%d records were sent and are stored, and the watcher looked %d times", f.sent, f.looks)
}
