//go:build e2e

// Package app_test runs the real drover on packages: the built-in ones under their real clients,
// and one that only reports on its hooks.
package app_test

import (
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/e2e/harness"
)

func TestMain(m *testing.M) { os.Exit(harness.Main(m)) }

// newCluster creates three nodes of a package.
func newCluster(h *harness.Home, pkg, version string, config map[string]string) *harness.Cluster {
	h.T.Helper()
	c := &harness.Cluster{Home: h, Name: "app", Spec: api.Spec{
		Kind: "app", Package: new(api.ParsePackageRef(pkg)), Version: version, Source: &api.Source{Kind: api.SourceRegistry},
		Config: config, Update: api.Update{Settle: "300ms"}, Pools: map[string]api.Pool{"main": {Count: 3}},
	}}
	h.Fetch(c.Spec)
	c.Apply()
	c.RequireAtRest()
	return c
}

// A client is a real one, which finds the cluster by the settings that it was last given.
type client interface {
	// follow takes the output of drover env.
	follow(env map[string]string)
	put(key string) error
	keys() (map[string]bool, error)
	close()
}

// A ledger writes without pause, and remembers each write that was acknowledged.
type ledger struct {
	cluster *harness.Cluster
	client  client
	serial  atomic.Int64
	writers sync.WaitGroup
	stop    chan struct{}

	mu    sync.Mutex
	acked []string
}

func newLedger(c *harness.Cluster, client client) *ledger {
	l := &ledger{cluster: c, client: client}
	l.resume()
	c.T.Cleanup(func() {
		l.pause()
		client.close()
	})
	return l
}

func (l *ledger) resume() {
	const writers, pace = 2, 5 * time.Millisecond
	l.client.follow(l.cluster.Env())
	stop := make(chan struct{})
	l.stop = stop
	for range writers {
		l.writers.Go(func() {
			for {
				select {
				case <-stop:
					return
				case <-time.After(pace):
				}
				if key := fmt.Sprint("k", l.serial.Add(1)); l.client.put(key) == nil {
					l.mu.Lock()
					l.acked = append(l.acked, key)
					l.mu.Unlock()
				}
			}
		})
	}
}

func (l *ledger) pause() {
	if l.stop != nil {
		close(l.stop)
		l.writers.Wait()
		l.stop = nil
	}
}

func (l *ledger) written() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.acked[:len(l.acked):len(l.acked)]
}

// check fails unless the cluster is at rest, takes writes, and has every one that it acknowledged.
func (l *ledger) check(after string) map[string]bool {
	t := l.cluster.T
	t.Helper()
	l.cluster.RequireAtRest()
	l.client.follow(l.cluster.Env())
	before := len(l.written())
	var want []string
	var have map[string]bool
	harness.Eventually(t, func() (err error) {
		if want = l.written(); len(want) == before {
			return fmt.Errorf("no write succeeds after %s", after)
		}
		have, err = l.client.keys()
		return err
	})
	for _, key := range want {
		if !have[key] {
			t.Fatalf("after %s, the acknowledged write %s is lost", after, key)
		}
	}
	t.Logf("after %s: all %d acknowledged writes are there; %d others failed", after, len(want), int(l.serial.Load())-len(l.written()))
	return have
}
