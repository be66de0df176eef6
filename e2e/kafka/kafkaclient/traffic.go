//go:build e2e

package kafkaclient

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
	// Orders is the topic that traffic uses.
	Orders = "orders"
	// MinInSync is the min.insync.replicas of every cluster with several brokers.
	MinInSync = 2

	sendEvery  = 100 * time.Millisecond
	watchEvery = 250 * time.Millisecond
)

// A Traffic is a producer, a consumer group, and a watcher of in-sync sets.
type Traffic struct {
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

// StartTraffic returns once records are flowing. They do until the test ends.
func StartTraffic(c *harness.Cluster) *Traffic {
	t, via := c.T, For(c)
	t.Helper()
	f := &Traffic{acknowledged: map[string]bool{}, consumed: map[string]bool{}, shortfalls: map[string]string{}}
	producer := via.Connect(t, kgo.RequiredAcks(kgo.AllISRAcks()), kgo.RecordPartitioner(kgo.RoundRobinPartitioner()))
	consumer := via.Connect(t, kgo.ConsumeTopics(Orders), kgo.ConsumerGroup("shipping"))
	watcher := via.Connect(t)

	var sender, readers sync.WaitGroup
	sending, stop := context.WithCancel(t.Context())
	f.stopSending = func() { stop(); sender.Wait() }
	sender.Go(func() { every(sending, sendEvery, func() { f.send(t.Context(), producer) }) })
	readers.Go(func() { every(t.Context(), sendEvery, func() { f.consume(t.Context(), consumer) }) })
	readers.Go(func() { every(t.Context(), watchEvery, func() { f.watch(t.Context(), watcher) }) })
	t.Cleanup(func() { f.stopSending(); readers.Wait() })
	f.Check(t)
	return f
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

func (f *Traffic) send(ctx context.Context, producer *kgo.Client) {
	f.mu.Lock()
	value := strconv.Itoa(f.sent)
	f.sent++
	f.mu.Unlock()
	producer.Produce(ctx, &kgo.Record{Topic: Orders, Value: []byte(value)}, func(_ *kgo.Record, err error) {
		f.mu.Lock()
		defer f.mu.Unlock()
		if f.acknowledged[value] = err == nil; err != nil {
			f.failedSends = append(f.failedSends, fmt.Sprintf("%s record %s: %v", time.Now().Format(harness.Clock), value, err))
		}
	})
}

func (f *Traffic) consume(ctx context.Context, consumer *kgo.Client) {
	records := consumer.PollFetches(ctx).Records()
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, record := range records {
		f.consumed[string(record.Value)] = true
	}
}

// watch takes one look. A partition with a single replica has no minimum that could be kept.
func (f *Traffic) watch(ctx context.Context, watcher *kgo.Client) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	metadata, err := kmsg.NewPtrMetadataRequest().RequestWith(ctx, watcher)
	if err != nil {
		return // The next look goes to another broker, and check insists that looks succeed.
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.looks++
	for _, p := range PartitionsOf(metadata) {
		if len(p.Replicas) > 1 && len(p.ISR) < MinInSync && !f.excused && f.shortfalls[p.Name] == "" {
			f.shortfalls[p.Name] = fmt.Sprintf("%s %s had %v of %v in sync", time.Now().Format(harness.Clock), p.Name, p.ISR, p.Replicas)
		}
	}
}

// Excuse stops the watcher's complaints until the stage ends, as for a test that itself kills
// a broker while another is down.
func (f *Traffic) Excuse(t testing.TB) {
	set := func(excused bool) {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.excused = excused
	}
	set(true)
	t.Cleanup(func() { set(false) })
}

// Check waits until every record sent so far is answered and, if acknowledged, consumed. It fails
// if a send has failed, or a partition has been below its minimum, since the last check.
func (f *Traffic) Check(t testing.TB) {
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

// RequireNothingLost stops the producer, and has kcat read the topic afresh. Every acknowledged
// record must still be there, once.
func (f *Traffic) RequireNothingLost(c *harness.Cluster) {
	f.stopSending()
	f.Check(c.T)
	stored := map[string]int{}
	for _, value := range For(c).ReadAll(c.T, Orders) {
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
