//go:build e2e

package etcdclient

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/drover/drover/e2e/harness"
)

const (
	attemptTimeout = 250 * time.Millisecond
	// retryPause only keeps an attempt that is refused at once from spinning.
	retryPause = 2 * time.Millisecond
	// rivalPause and syncPause leave the processor to the writer and to etcd.
	rivalPause = 10 * time.Millisecond
	syncPause  = 100 * time.Millisecond
	// writesPerRegister keeps each key's history short enough to check.
	writesPerRegister = 256
	// longestGap is the promise: no planned change keeps a client from writing for so long.
	longestGap = time.Second
	// fewestWrites keeps a short test from checking next to nothing.
	fewestWrites = 200
)

// The two clients of a history.
const (
	writer = iota
	rival
)

// Traffic is a writer that never pauses and retries at once, and a rival that reads and writes
// the same keys. Each write also adds a key of its own to a ledger, in the same transaction, so
// that its loss shows even after it has been overwritten.
type Traffic struct {
	cluster *harness.Cluster
	client  atomic.Pointer[clientv3.Client]
	writes  atomic.Int64
	began   time.Time
	stop    func()
	// prefix keeps its keys apart from those of earlier traffic.
	prefix string

	mu      sync.Mutex
	history []attempt
}

// StartTraffic returns once a write has been acknowledged.
func StartTraffic(c *harness.Cluster) *Traffic {
	c.T.Helper()
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	tr := &Traffic{cluster: c, began: time.Now(), stop: func() { cancel(); running.Wait() }}
	tr.prefix = fmt.Sprint(tr.began.UnixNano(), "/")
	tr.Reconfigure()
	repeat := func(work func() time.Duration) {
		running.Go(func() {
			for ctx.Err() == nil {
				time.Sleep(work())
			}
		})
	}
	repeat(func() time.Duration {
		if tr.write(writer) != nil {
			return retryPause
		}
		return 0
	})
	repeat(func() time.Duration {
		tr.read()
		_ = tr.write(rival) // The history has it.
		tr.read()
		return rivalPause
	})
	repeat(func() time.Duration {
		tr.followMembers()
		return syncPause
	})
	c.T.Cleanup(tr.stop)
	tr.AwaitWrite()
	return tr
}

// Reconfigure takes up what drover env gives now, as a client that is deployed again would.
func (tr *Traffic) Reconfigure() {
	tr.cluster.T.Helper()
	if old := tr.client.Swap(For(tr.cluster).Connect(tr.cluster.T)); old != nil {
		old.Close()
	}
}

func (tr *Traffic) followMembers() {
	ctx, cancel := context.WithTimeout(context.Background(), attemptTimeout)
	defer cancel()
	client := tr.client.Load()
	list, err := client.MemberList(ctx)
	if err != nil {
		return
	}
	var endpoints []string
	for _, member := range list.Members {
		if !member.GetIsLearner() {
			endpoints = append(endpoints, member.GetClientURLs()...)
		}
	}
	if slices.Sort(endpoints); len(endpoints) > 0 && !slices.Equal(endpoints, client.Endpoints()) {
		client.SetEndpoints(endpoints...)
	}
}

func (tr *Traffic) register(write int64) string {
	return fmt.Sprint(tr.prefix, "register/", write/writesPerRegister)
}

func (tr *Traffic) ledger() string { return tr.prefix + "ledger/" }

func (tr *Traffic) write(client int) error {
	number := tr.writes.Add(1)
	a := attempt{client: client, write: true, key: tr.register(number), value: fmt.Sprintf("%09d", number)}
	return tr.record(&a, func(ctx context.Context) error {
		_, err := tr.client.Load().Txn(ctx).Then(clientv3.OpPut(a.key, a.value), clientv3.OpPut(tr.ledger()+a.value, "")).Commit()
		return err
	})
}

func (tr *Traffic) read() {
	a := attempt{client: rival, key: tr.register(tr.writes.Load())}
	_ = tr.record(&a, func(ctx context.Context) error { // The history has it.
		answer, err := tr.client.Load().Get(ctx, a.key)
		if err == nil && len(answer.Kvs) > 0 {
			a.value = string(answer.Kvs[0].Value)
		}
		return err
	})
}

func (tr *Traffic) record(a *attempt, request func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(context.Background(), attemptTimeout)
	defer cancel()
	a.began = time.Since(tr.began)
	a.err = request(ctx)
	a.ended = time.Since(tr.began)
	tr.mu.Lock()
	defer tr.mu.Unlock()
	tr.history = append(tr.history, *a)
	return a.err
}

func (tr *Traffic) attempts() []attempt {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	return slices.Clip(tr.history)
}

// AwaitWrite returns when a write that began after this call has been acknowledged, and says when that was.
func (tr *Traffic) AwaitWrite() (acknowledged time.Duration) {
	tr.cluster.T.Helper()
	now, seen := time.Since(tr.began), len(tr.attempts())
	harness.Eventually(tr.cluster.T, func() error {
		var last error
		for _, a := range tr.attempts()[seen:] {
			if last = a.err; a.client == writer && a.err == nil && a.began > now {
				acknowledged = a.ended
				return nil
			}
		}
		return fmt.Errorf("no write is acknowledged: %w", last)
	})
	return acknowledged
}

// Smoothly fails if the writer goes for longestGap without an acknowledgement during the change.
func (tr *Traffic) Smoothly(what string, change func()) {
	t := tr.cluster.T
	t.Helper()
	from := tr.AwaitWrite()
	change()
	to := tr.AwaitWrite()
	gap := widestGap(tr.attempts(), from, to)
	t.Logf("%s: the longest gap between writes is %s, from %s", what, gap.length.Round(time.Millisecond), tr.began.Add(gap.from).Format(harness.Clock))
	if gap.length >= longestGap {
		load, _ := os.ReadFile("/proc/loadavg")
		t.Errorf("%s: that is too long, at a load of %s; the attempts gave %q", what, strings.TrimSpace(string(load)), gap.errors)
	}
}

// Finish ends the traffic, and fails unless every member has every acknowledged write and the
// history is linearizable.
func (tr *Traffic) Finish() {
	tr.cluster.T.Helper()
	tr.Halt()
	tr.RequireAllIn(tr.cluster)
}

// Halt ends the traffic once it has shown that the cluster serves.
func (tr *Traffic) Halt() {
	tr.cluster.T.Helper()
	for tr.AwaitWrite(); tr.writes.Load() < fewestWrites; {
		tr.AwaitWrite()
	}
	tr.stop()
	tr.client.Load().Close()
}

// RequireAllIn checks the history of halted traffic against each member of a cluster.
func (tr *Traffic) RequireAllIn(c *harness.Cluster) {
	c.T.Helper()
	via, history := For(c), tr.attempts()
	var ledger map[string]bool
	for _, endpoint := range via.Endpoints {
		ledger = map[string]bool{}
		for _, entry := range Call(c.T, via.Only(endpoint), func(ctx context.Context, client *clientv3.Client) (*clientv3.GetResponse, error) {
			return client.Get(ctx, tr.ledger(), clientv3.WithPrefix(), clientv3.WithKeysOnly())
		}).Kvs {
			ledger[strings.TrimPrefix(string(entry.Key), tr.ledger())] = true
		}
		if lost := lostWrites(history, ledger); len(lost) > 0 {
			c.T.Fatalf("%s has lost %d acknowledged writes, from %s on", endpoint, len(lost), lost[0])
		}
	}
	harness.Must(c.T, linearizable(history, ledger))
	c.T.Logf("%d attempts are linearizable, and none of %d writes is lost", len(history), len(ledger))
}
