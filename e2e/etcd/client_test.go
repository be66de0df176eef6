//go:build e2e

package etcd_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"strings"
	"testing"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"

	"github.com/drover/drover/e2e/harness"
)

// reconnectPause takes the place of gRPC's second, which would hide a member that is back.
const reconnectPause = 30 * time.Millisecond

// An access is what drover env gave a client at one time.
type access struct {
	endpoints []string
	tls       *tls.Config
}

func (c *cluster) access() access {
	c.T.Helper()
	return c.accessFrom(c.Env())
}

func (c *cluster) accessFrom(env map[string]string) access {
	c.T.Helper()
	pair, err := tls.LoadX509KeyPair(env["ETCDCTL_CERT"], env["ETCDCTL_KEY"])
	harness.Must(c.T, err)
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(c.Read(env["ETCDCTL_CACERT"])) {
		c.T.Fatal("ETCDCTL_CACERT holds no certificate")
	}
	return access{
		endpoints: strings.Split(env["ETCDCTL_ENDPOINTS"], ","),
		tls:       &tls.Config{RootCAs: roots, Certificates: []tls.Certificate{pair}},
	}
}

// connect returns a client that is closed when the test ends, if not before.
func (a access) connect(t testing.TB) *clientv3.Client {
	t.Helper()
	client, err := clientv3.New(clientv3.Config{
		Endpoints: a.endpoints, TLS: a.tls, Logger: zap.NewNop(),
		DialOptions: []grpc.DialOption{grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: reconnectPause, Multiplier: 1, MaxDelay: reconnectPause},
			MinConnectTimeout: 5 * time.Second,
		})},
	})
	harness.Must(t, err)
	t.Cleanup(func() { client.Close() })
	return client
}

// only narrows the access to one member.
func (a access) only(endpoint string) access { return access{[]string{endpoint}, a.tls} }

// call makes a request on a new connection, and repeats it until it succeeds.
func call[Answer any](t testing.TB, via access, request func(context.Context, *clientv3.Client) (Answer, error)) (answer Answer) {
	t.Helper()
	client := via.connect(t)
	defer client.Close()
	harness.Eventually(t, func() (err error) {
		ctx, cancel := context.WithTimeout(context.Background(), 15*time.Second)
		defer cancel()
		answer, err = request(ctx, client)
		return err
	})
	return answer
}

// put returns the revision of the write.
func (c *cluster) put(key, value string) int64 {
	c.T.Helper()
	return call(c.T, c.access(), func(ctx context.Context, client *clientv3.Client) (*clientv3.PutResponse, error) {
		return client.Put(ctx, key, value)
	}).Header.GetRevision()
}

// requireValue asks every member. An empty value means that the key must not exist.
func (c *cluster) requireValue(key, want string) {
	c.T.Helper()
	c.access().requireValue(c.T, key, want)
}

func (a access) requireValue(t testing.TB, key, want string) {
	t.Helper()
	for _, endpoint := range a.endpoints {
		got := ""
		for _, pair := range call(t, a.only(endpoint), func(ctx context.Context, client *clientv3.Client) (*clientv3.GetResponse, error) {
			return client.Get(ctx, key)
		}).Kvs {
			got = string(pair.Value)
		}
		if got != want {
			t.Fatalf("%s holds %q under %q, want %q", endpoint, got, key, want)
		}
	}
}

func (c *cluster) members() []*pb.Member {
	c.T.Helper()
	return call(c.T, c.access(), func(ctx context.Context, client *clientv3.Client) (*clientv3.MemberListResponse, error) {
		return client.MemberList(ctx)
	}).Members
}

// largestDatabase returns the size of the largest member's file.
func (c *cluster) largestDatabase() (bytes int64) {
	c.T.Helper()
	via := c.access()
	for _, endpoint := range via.endpoints {
		bytes = max(bytes, call(c.T, via, func(ctx context.Context, client *clientv3.Client) (*clientv3.StatusResponse, error) {
			return client.Status(ctx, endpoint)
		}).DbSize)
	}
	return bytes
}

// handshake returns the certificate that a member presents, if each accepts the other's.
func (a access) handshake(endpoint string) (*x509.Certificate, error) {
	config := a.tls.Clone()
	// In TLS 1.3 a client would learn of its refusal only later. It must also offer its
	// certificate to a member that does not ask for that CA.
	config.MaxVersion = tls.VersionTLS12
	config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
		if len(config.Certificates) == 0 {
			return &tls.Certificate{}, nil
		}
		return &config.Certificates[0], nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), harness.Patience)
	defer cancel()
	conn, err := (&tls.Dialer{Config: config}).DialContext(ctx, "tcp", strings.TrimPrefix(endpoint, "https://"))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", endpoint, err)
	}
	defer conn.Close()
	return conn.(*tls.Conn).ConnectionState().PeerCertificates[0], nil
}

// presented returns each member's certificate.
func (a access) presented(t testing.TB) []*x509.Certificate {
	t.Helper()
	var certificates []*x509.Certificate
	for _, endpoint := range a.endpoints {
		certificate, err := a.handshake(endpoint)
		harness.Must(t, err)
		certificates = append(certificates, certificate)
	}
	return certificates
}

// requireRefused fails unless the handshake with each member fails in TLS itself.
func (a access) requireRefused(t testing.TB, who string) {
	t.Helper()
	for _, endpoint := range a.endpoints {
		if _, err := a.handshake(endpoint); err == nil || !strings.Contains(err.Error(), "tls: ") {
			t.Fatalf("the handshake of %s with %s gives %v, want a refusal", who, endpoint, err)
		}
	}
}
