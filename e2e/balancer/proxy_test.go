//go:build e2e

package balancer_test

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/drover/drover/e2e/harness"
	"github.com/drover/drover/internal/driver/haproxy"
	"github.com/drover/drover/internal/model"
)

const member = model.MemberID("edge-1/proxy")

// A bare proxy is a bundle that the test runs as a supervisor would, but with no check of its ports.
type bare struct {
	haproxy.Proxy
	home    *harness.Home
	address string
	process *exec.Cmd
}

func (*bare) Dial(ctx context.Context, _, address string) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, "tcp", address)
}

func newBare(t *testing.T) *bare {
	t.Helper()
	c := balancedEtcd(t, 1)
	b := &bare{home: c.Home, address: fmt.Sprintf("127.79.%d.%d", rand.IntN(250), rand.IntN(250)+1)}
	b.Status, b.Root = b.address+":10280", os.Geteuid() == 0
	harness.Must(t, os.MkdirAll(c.Path(model.SoftwareDir), 0o700))
	harness.Must(t, os.Symlink(fetched(c, haproxy.PackageName), c.Path(model.SoftwareDir, haproxy.PackageName)))
	return b
}

// load starts or reloads it.
func (b *bare) load() {
	t, bundle := b.home.T, b.Bundle()
	t.Helper()
	for _, file := range bundle.Live {
		b.home.Write(model.LiveDir+"/"+file.Path, []byte(file.Text))
	}
	command := func(words []string) *exec.Cmd {
		cmd := exec.Command("./"+words[0], words[1:]...)
		cmd.Dir, cmd.SysProcAttr = b.home.Root, &syscall.SysProcAttr{Setpgid: true}
		return cmd
	}
	if said, err := command(bundle.Run.Check).CombinedOutput(); err != nil {
		t.Fatalf("HAProxy does not like its configuration: %v\n%s", err, said)
	}
	if b.process != nil {
		harness.Eventually(t, func() error { return masterWaits(b.process.Process.Pid) })
		harness.Must(t, b.process.Process.Signal(syscall.SIGUSR2))
		return
	}
	b.process = command(bundle.Run.Command)
	b.process.Stderr = t.Output()
	harness.Must(t, b.process.Start())
	t.Cleanup(func() {
		_ = syscall.Kill(-b.process.Process.Pid, syscall.SIGKILL)
		_ = b.process.Wait()
	})
}

func (b *bare) observe() (haproxy.Sight, model.MemberFacts) {
	view := &model.View{Facts: model.Facts{Members: map[model.MemberID]model.MemberFacts{
		member: {Process: model.Process{State: model.ProcessRunning, Live: b.Bundle().Digests().Live}},
	}}}
	sight := b.Observe(context.Background(), b, view, member)
	return sight, view.Facts.Members[member]
}

func (b *bare) await(health model.Health, detail string) {
	b.home.T.Helper()
	harness.Eventually(b.home.T, func() error {
		if _, facts := b.observe(); facts.Health != health || !strings.Contains(facts.Detail, detail) {
			return fmt.Errorf("it is %q: %s", facts.Health, facts.Detail)
		}
		return nil
	})
}

func TestReloadThatDidNotTake(t *testing.T) {
	b := newBare(t)
	b.load()
	b.await(model.Healthy, "")

	release := b.home.TakePort(b.address, 8001)
	b.Frontends = []haproxy.Frontend{{Name: "web", Address: b.address, Port: 8001}}
	b.load()
	b.await(model.Unhealthy, "another program listens on "+b.address+":8001")

	harness.Eventually(t, func() error { return masterWaits(b.process.Process.Pid) })
	release()
	b.load()
	b.await(model.Healthy, "")
}

// masterWaits fails while the master is busy with a reload, and so would lose the signal for another.
func masterWaits(pid int) error {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	has := func(field string) bool {
		var mask uint64
		_, rest, _ := strings.Cut(string(status), field)
		_, _ = fmt.Sscanf(rest, "%x", &mask)
		return mask&(1<<(syscall.SIGUSR2-1)) != 0
	}
	if err == nil && (!has("SigCgt:") || has("SigBlk:")) {
		err = fmt.Errorf("process %d takes no signal to reload", pid)
	}
	return err
}

// A backend that listens and is not ready gets no connection, not even in the instant after a reload.
func TestUnreadyBackendStaysOutThroughReloads(t *testing.T) {
	b := newBare(t)
	service := haproxy.Service{ReadyPath: "/readyz"}
	for i, status := range []int{http.StatusServiceUnavailable, http.StatusOK} {
		server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(status) }))
		t.Cleanup(server.Close)
		service.Backends = append(service.Backends, haproxy.Backend{
			Name: fmt.Sprint("api-", i), ID: i + 1, Address: "127.0.0.1", Port: server.Listener.Addr().(*net.TCPAddr).Port,
		})
	}
	b.Frontends = []haproxy.Frontend{{Name: "api", Address: b.address, Port: 6443, Service: service}}
	b.load()
	harness.Eventually(t, func() error {
		if sight, _ := b.observe(); !slices.Equal(sight.Up["api"], []string{"api-1"}) {
			return fmt.Errorf("it sees %+v", sight)
		}
		return nil
	})

	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	var answered atomic.Int64
	ended := make(chan error, 1)
	go func() { ended <- requestUntil(ctx, "https://"+b.address+":6443/", &answered) }()
	for i := range 5 {
		b.Frontends[0].Name = fmt.Sprint("api:", i)
		b.load()
		b.await(model.Healthy, "")
		before := answered.Load()
		harness.Eventually(t, func() error {
			if answered.Load() < before+5 && len(ended) == 0 {
				return io.ErrNoProgress
			}
			return nil
		})
	}
	stop()
	harness.Must(t, <-ended)
}

func TestUnreadyBackendIsTheLastResort(t *testing.T) {
	b := newBare(t)
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/readyz" {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	defer server.Close()
	b.Frontends = []haproxy.Frontend{{Name: "api", Address: b.address, Port: 6443, Sticky: true, Service: haproxy.Service{
		ReadyPath: "/readyz",
		Backends:  []haproxy.Backend{{Name: "only", ID: 1, Address: "127.0.0.1", Port: server.Listener.Addr().(*net.TCPAddr).Port}},
	}}}
	b.load()
	harness.Eventually(t, func() error {
		if sight, _ := b.observe(); !slices.Equal(sight.Down["api"], []string{"only is not ready"}) || len(sight.Up["api"]) > 0 {
			return fmt.Errorf("it sees %+v", sight)
		}
		return nil
	})
	harness.Must(t, request("https://"+b.address+":6443/"))
}

// requestUntil ends at the first failure. On a computer so busy that a request is held up for as
// long as a check may take, the last resort is rightly used for a while, and is no failure.
func requestUntil(ctx context.Context, url string, answered *atomic.Int64) error {
	const checkLimit, excused = time.Second, 5 * time.Second
	for stalled := (time.Time{}); ctx.Err() == nil; answered.Add(1) {
		began := time.Now()
		err := request(url)
		if time.Since(began) >= checkLimit {
			stalled = time.Now()
		}
		if err != nil && (!errors.Is(err, errNotReady) || time.Since(stalled) > excused) {
			return fmt.Errorf("request %d: %w", answered.Load(), err)
		}
	}
	return nil
}

var errNotReady = errors.New("it reached the backend that is not ready")

// request fails unless it is answered with 200, on a new connection.
func request(url string) error {
	client := http.Client{Timeout: retryLimit, Transport: &http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}}
	response, err := client.Get(url)
	if err != nil {
		return err
	}
	response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return errNotReady
	}
	return nil
}
