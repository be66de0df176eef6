//go:build e2e

package balancer_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/drover/drover/e2e/harness"
)

// retryLimit is how long a client keeps trying one write.
const retryLimit = 5 * time.Second

func clientTLS(c *harness.Cluster, env map[string]string) *tls.Config {
	c.T.Helper()
	pair, err := tls.LoadX509KeyPair(env["ETCDCTL_CERT"], env["ETCDCTL_KEY"])
	harness.Must(c.T, err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(c.Read(env["ETCDCTL_CACERT"]))
	return &tls.Config{RootCAs: roots, Certificates: []tls.Certificate{pair}}
}

// A writer puts one key after another at the endpoints that env gave it when it began.
type writer struct {
	cluster      *harness.Cluster
	client       *clientv3.Client
	prefix       string
	acknowledged atomic.Int64
	stop         context.CancelFunc
	ended        chan error
}

func startWriter(c *harness.Cluster) *writer {
	c.T.Helper()
	env := c.Env()
	client, err := clientv3.New(clientv3.Config{
		Endpoints: strings.Split(env["ETCDCTL_ENDPOINTS"], ","), TLS: clientTLS(c, env), Logger: zap.NewNop(),
	})
	harness.Must(c.T, err)
	ctx, stop := context.WithCancel(context.Background())
	w := &writer{cluster: c, client: client, prefix: "writes", stop: stop, ended: make(chan error, 1)}
	c.T.Cleanup(func() { stop(); client.Close() })
	go func() { w.ended <- w.write(ctx) }()
	return w
}

func (w *writer) write(ctx context.Context) error {
	pace := time.NewTicker(10 * time.Millisecond)
	defer pace.Stop()
	for last := time.Now(); ctx.Err() == nil; <-pace.C {
		attempt, cancel := context.WithTimeout(ctx, time.Second)
		_, err := w.client.Put(attempt, fmt.Sprintf("%s/%09d", w.prefix, w.acknowledged.Load()), "")
		cancel()
		switch {
		case err == nil:
			last = time.Now()
			w.acknowledged.Add(1)
		case time.Since(last) > retryLimit && ctx.Err() == nil:
			return fmt.Errorf("no write succeeded for %s: %w", retryLimit, err)
		}
	}
	return nil
}

// goesOn fails unless every write so far has succeeded, and another does.
func (w *writer) goesOn(after string) {
	t := w.cluster.T
	t.Helper()
	before := w.acknowledged.Load()
	harness.Eventually(t, func() error {
		if len(w.ended) > 0 {
			t.Fatalf("%s: %v", after, <-w.ended)
		}
		if w.acknowledged.Load() == before {
			return errors.New("no write has succeeded since " + after)
		}
		return nil
	})
}

// finish fails unless every acknowledged write is there.
func (w *writer) finish() {
	t := w.cluster.T
	t.Helper()
	w.stop()
	harness.Must(t, <-w.ended)
	ctx, cancel := context.WithTimeout(context.Background(), retryLimit)
	defer cancel()
	want := w.acknowledged.Load()
	found, err := w.client.Get(ctx, w.prefix+"/", clientv3.WithRange(fmt.Sprintf("%s/%09d", w.prefix, want)), clientv3.WithCountOnly())
	harness.Must(t, err)
	harness.Equal(w.cluster.Home, "keys", found.Count, want)
}
