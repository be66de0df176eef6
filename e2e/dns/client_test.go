//go:build e2e

package dns_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"

	wire "github.com/miekg/dns"

	"github.com/drover/drover/e2e/harness"
)

// A client calls what env gave it. It keeps each answer of the DNS for as long as it may, calls
// every address in that, and never tries again.
type client struct {
	cluster  *harness.Cluster
	server   *bind
	endpoint *url.URL
	tls      *tls.Config
	// hold, if set, is how long it keeps an answer in place of the TTL.
	hold   time.Duration
	rounds atomic.Int64
	stop   context.CancelFunc
	ended  chan error
}

func startClient(c *harness.Cluster, server *bind, hold time.Duration) *client {
	c.T.Helper()
	env := c.Env()
	endpoint, err := url.Parse(env["ETCDCTL_ENDPOINTS"])
	harness.Must(c.T, err)
	pair, err := tls.LoadX509KeyPair(env["ETCDCTL_CERT"], env["ETCDCTL_KEY"])
	harness.Must(c.T, err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(c.Read(env["ETCDCTL_CACERT"]))
	return (&client{
		cluster: c, server: server, endpoint: endpoint, hold: hold, tls: &tls.Config{RootCAs: roots, Certificates: []tls.Certificate{pair}},
	}).start()
}

func (k *client) start() *client {
	k.cluster.T.Helper()
	ctx, stop := context.WithCancel(context.Background())
	k.stop, k.ended = stop, make(chan error, 1)
	k.cluster.T.Cleanup(stop)
	go func() { k.ended <- k.run(ctx) }()
	k.goesOn()
	return k
}

func (k *client) run(ctx context.Context) error {
	pace := time.NewTicker(50 * time.Millisecond)
	defer pace.Stop()
	var addresses []string
	for expiry := (time.Time{}); ctx.Err() == nil; <-pace.C {
		if now := time.Now(); now.After(expiry) {
			found, ttl, err := k.server.ask(k.endpoint.Hostname(), wire.TypeA)
			if len(found) == 0 {
				return errors.Join(fmt.Errorf("%s has no address", k.endpoint.Hostname()), err)
			}
			addresses, expiry = found, now.Add(max(ttl, k.hold))
		}
		for _, address := range addresses {
			// A call that outlasts its answer says nothing of the TTL.
			if err := k.call(address); err != nil && time.Now().Before(expiry) {
				return fmt.Errorf("at %s, with an answer that is good for %s more: %w", address, time.Until(expiry), err)
			}
		}
		k.rounds.Add(1)
	}
	return nil
}

func (k *client) call(address string) error {
	transport := &http.Transport{TLSClientConfig: k.tls, DisableKeepAlives: true, DialContext: func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, net.JoinHostPort(address, k.endpoint.Port()))
	}}
	response, err := (&http.Client{Transport: transport, Timeout: harness.Patience}).Get(k.endpoint.String() + "/version")
	if err != nil {
		return err
	}
	return response.Body.Close()
}

// goesOn fails unless every call so far has succeeded, and a whole round more does.
func (k *client) goesOn() {
	t := k.cluster.T
	t.Helper()
	before := k.rounds.Load()
	harness.Eventually(t, func() error {
		if len(k.ended) > 0 {
			t.Fatalf("a client failed: %v", <-k.ended)
		}
		if k.rounds.Load() < before+2 {
			return errors.New("the client stands still")
		}
		return nil
	})
}

func (k *client) finish() {
	k.cluster.T.Helper()
	k.goesOn()
	k.stop()
	harness.Must(k.cluster.T, <-k.ended)
}

// fails waits for its first failure.
func (k *client) fails() {
	k.cluster.T.Helper()
	harness.Eventually(k.cluster.T, func() error {
		if len(k.ended) == 0 {
			return errors.New("no call has failed")
		}
		return nil
	})
}
