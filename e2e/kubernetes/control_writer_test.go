//go:build e2e

package kubernetes_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/drover/drover/e2e/harness"
	"github.com/drover/drover/e2e/kubernetes/kubeclient"
)

const clientPatience = 5 * time.Second

func (p *plane) client() *kubeclient.Client {
	p.T.Helper()
	client, err := kubeclient.Read(p.Env()["KUBECONFIG"])
	harness.Must(p.T, err)
	return client
}

// A writer creates objects throughout a change, and takes a new env every second.
type writer struct {
	client  atomic.Pointer[kubeclient.Client]
	written []string
	faults  []error
	slowest time.Duration
}

// underWrites fails if a write during the change outlasts its retries, or is missing afterwards.
func (p *plane) underWrites(change func()) {
	p.T.Helper()
	var w writer
	w.client.Store(p.client())
	path := p.Env()["KUBECONFIG"]
	ctx, stop := context.WithCancel(p.T.Context())
	var group sync.WaitGroup
	group.Go(func() { every(ctx, 100*time.Millisecond, func() { w.write(p.T) }) })
	group.Go(func() { every(ctx, time.Second, func() { w.reload(p.Dir, p.Name, path) }) })
	func() {
		defer group.Wait()
		defer stop()
		change()
	}()
	p.T.Logf("%d writes, the slowest in %s", len(w.written), w.slowest.Round(time.Millisecond))
	if err := errors.Join(w.faults...); err != nil {
		p.T.Error(err)
	}
	if len(w.written) == 0 {
		p.T.Fatal("nothing was written")
	}
	stored := p.kubectl("get", "configmaps", "--selector=written", "--output=name") + "\n"
	for _, name := range w.written {
		requireContains(p.T, "the cluster", stored, "/"+name+"\n")
	}
}

func every(ctx context.Context, interval time.Duration, act func()) {
	for ticks := time.Tick(interval); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
			act()
		}
	}
}

// retried is a client that tries for up to clientPatience. It logs what kept it for over a second.
func retried(t testing.TB, what string, try func() error) (took time.Duration, err error) {
	began := time.Now()
	first := try()
	for err = first; err != nil && time.Since(began) < clientPatience; err = try() {
		time.Sleep(50 * time.Millisecond)
	}
	if took = time.Since(began); err != nil {
		err = fmt.Errorf("the %s at %s failed: %w", what, began.Format(harness.Clock), err)
	} else if took > time.Second {
		t.Logf("the %s at %s took %s; its first try gave: %v", what, began.Format(harness.Clock), took.Round(time.Millisecond), first)
	}
	return took, err
}

func (w *writer) write(t testing.TB) {
	name := fmt.Sprintf("write-%d", time.Now().UnixNano())
	took, err := retried(t, "write", func() error { return w.client.Load().Create(name) })
	if w.slowest, w.faults = max(w.slowest, took), append(w.faults, err); err == nil {
		w.written = append(w.written, name)
	}
}

// reload keeps its connection while the endpoint and the CAs are the same, and what it has if env fails.
func (w *writer) reload(home, cluster, path string) {
	command := exec.Command(os.Getenv("DROVER_E2E_PROGRAM"), "env", cluster)
	command.Env = append(os.Environ(), "DROVER_HOME="+home)
	if command.Run() != nil {
		return
	}
	if next, err := kubeclient.Read(path); err == nil && (next.Server != w.client.Load().Server || next.CAs != w.client.Load().CAs) {
		w.client.Swap(next).HTTP.CloseIdleConnections()
	}
}
