//go:build e2e

// Package ledger writes to a cluster of any kind, and checks that no acknowledged write is lost.
package ledger

import (
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/drover/drover/e2e/harness"
)

// A Client is a real one, which finds the cluster by the settings that it was last given.
type Client interface {
	// Follow takes the output of drover env.
	Follow(env map[string]string)
	Put(key string) error
	Keys() (map[string]bool, error)
	Close()
}

// A Ledger has two writers, and remembers each write that was acknowledged.
type Ledger struct {
	Client Client

	cluster *harness.Cluster
	pace    time.Duration
	serial  atomic.Int64
	writers sync.WaitGroup
	stop    chan struct{}

	mu    sync.Mutex
	acked []string
	// lastAck and longestGap are since LongestGap was last called.
	lastAck    time.Time
	longestGap time.Duration
}

// New writes until the test ends. Each writer rests for pace between writes.
func New(c *harness.Cluster, client Client, pace time.Duration) *Ledger {
	l := &Ledger{cluster: c, Client: client, pace: pace, lastAck: time.Now()}
	l.Resume()
	c.T.Cleanup(func() {
		l.Pause()
		client.Close()
	})
	return l
}

// Resume starts the writers, on what drover env gives now.
func (l *Ledger) Resume() {
	const writers = 2
	l.Client.Follow(l.cluster.Env())
	stop := make(chan struct{})
	l.stop = stop
	for range writers {
		l.writers.Go(func() {
			for {
				select {
				case <-stop:
					return
				case <-time.After(l.pace):
				}
				if key := fmt.Sprint("k", l.serial.Add(1)); l.Client.Put(key) == nil {
					l.acknowledge(key)
				}
			}
		})
	}
}

func (l *Ledger) acknowledge(key string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.acked, l.longestGap, l.lastAck = append(l.acked, key), max(l.longestGap, time.Since(l.lastAck)), time.Now()
}

// Pause returns once the writers have stopped.
func (l *Ledger) Pause() {
	if l.stop != nil {
		close(l.stop)
		l.writers.Wait()
		l.stop = nil
	}
}

// Written returns the keys that were acknowledged.
func (l *Ledger) Written() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.acked[:len(l.acked):len(l.acked)]
}

// Rewind expects only what Written gave earlier, as after a restore. The writers must be paused.
func (l *Ledger) Rewind(written []string) { l.acked = written }

// LongestGap returns the longest time without an acknowledgement since it was last called.
func (l *Ledger) LongestGap() time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	gap := max(l.longestGap, time.Since(l.lastAck))
	l.longestGap, l.lastAck = 0, time.Now()
	return gap
}

// Check fails unless the cluster is at rest, and Verify passes.
func (l *Ledger) Check(after string) map[string]bool {
	l.cluster.T.Helper()
	l.cluster.RequireAtRest()
	return l.Verify(after)
}

// Verify fails unless the cluster takes writes, and has every one that it acknowledged. It returns all its keys.
func (l *Ledger) Verify(after string) map[string]bool {
	t := l.cluster.T
	t.Helper()
	l.Client.Follow(l.cluster.Env())
	before := len(l.Written())
	var want []string
	var have map[string]bool
	harness.Eventually(t, func() (err error) {
		if want = l.Written(); len(want) == before {
			return fmt.Errorf("no write succeeds after %s", after)
		}
		have, err = l.Client.Keys()
		return err
	})
	for _, key := range want {
		if !have[key] {
			t.Fatalf("after %s, the acknowledged write %s is lost", after, key)
		}
	}
	t.Logf("after %s: all %d acknowledged writes are there; %d others failed", after, len(want), int(l.serial.Load())-len(l.Written()))
	return have
}

// SetOf returns keys as Client.Keys does.
func SetOf(names []string) map[string]bool {
	set := map[string]bool{}
	for _, name := range names {
		set[name] = true
	}
	return set
}
