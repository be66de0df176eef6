//go:build e2e

// Package etcdclient checks an etcd cluster as its clients see it.
package etcdclient

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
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

// An Access is what drover env gave a client at one time.
type Access struct {
	Endpoints []string
	TLS       *tls.Config
	// Dial is as in harness.Home.
	Dial func(ctx context.Context, address string) (net.Conn, error)
}

// For returns what drover env gives now.
func For(c *harness.Cluster) Access {
	c.T.Helper()
	return From(c.Home, c.Env())
}

// From reads the variables of drover env.
func From(c *harness.Home, env map[string]string) Access {
	c.T.Helper()
	pair, err := tls.LoadX509KeyPair(env["ETCDCTL_CERT"], env["ETCDCTL_KEY"])
	harness.Must(c.T, err)
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(c.Read(env["ETCDCTL_CACERT"])) {
		c.T.Fatal("ETCDCTL_CACERT holds no certificate")
	}
	return Access{
		Endpoints: strings.Split(env["ETCDCTL_ENDPOINTS"], ","),
		TLS:       &tls.Config{RootCAs: roots, Certificates: []tls.Certificate{pair}},
		Dial:      c.Dial,
	}
}

// Connect returns a client that is closed when the test ends, if not before.
func (a Access) Connect(t testing.TB) *clientv3.Client {
	t.Helper()
	client, err := clientv3.New(clientv3.Config{
		Endpoints: a.Endpoints, TLS: a.TLS, Logger: zap.NewNop(),
		DialOptions: []grpc.DialOption{grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: reconnectPause, Multiplier: 1, MaxDelay: reconnectPause},
			MinConnectTimeout: 5 * time.Second,
		}), grpc.WithContextDialer(a.Dial)},
	})
	harness.Must(t, err)
	t.Cleanup(func() { client.Close() })
	return client
}

// Only narrows the access to one member.
func (a Access) Only(endpoint string) Access { return Access{[]string{endpoint}, a.TLS, a.Dial} }

// Call makes a request on a new connection, and repeats it until it succeeds.
func Call[Answer any](t testing.TB, via Access, request func(context.Context, *clientv3.Client) (Answer, error)) (answer Answer) {
	t.Helper()
	client := via.Connect(t)
	defer client.Close()
	harness.Eventually(t, func() (err error) {
		ctx, cancel := context.WithTimeout(context.Background(), 15*time.Second)
		defer cancel()
		answer, err = request(ctx, client)
		return err
	})
	return answer
}

// RequireValue asks every member. An empty value means that the key must not exist.
func (a Access) RequireValue(t testing.TB, key, want string) {
	t.Helper()
	for _, endpoint := range a.Endpoints {
		got := ""
		for _, pair := range Call(t, a.Only(endpoint), func(ctx context.Context, client *clientv3.Client) (*clientv3.GetResponse, error) {
			return client.Get(ctx, key)
		}).Kvs {
			got = string(pair.Value)
		}
		if got != want {
			t.Fatalf("%s holds %q under %q, want %q", endpoint, got, key, want)
		}
	}
}

// Members returns etcd's own list.
func Members(c *harness.Cluster) []*pb.Member {
	c.T.Helper()
	return Call(c.T, For(c), func(ctx context.Context, client *clientv3.Client) (*clientv3.MemberListResponse, error) {
		return client.MemberList(ctx)
	}).Members
}

// Handshake returns the certificate that a member presents, if each accepts the other's.
func (a Access) Handshake(endpoint string) (*x509.Certificate, error) {
	config := a.TLS.Clone()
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

// Presented returns each member's certificate.
func (a Access) Presented(t testing.TB) []*x509.Certificate {
	t.Helper()
	var certificates []*x509.Certificate
	for _, endpoint := range a.Endpoints {
		certificate, err := a.Handshake(endpoint)
		harness.Must(t, err)
		certificates = append(certificates, certificate)
	}
	return certificates
}

// RequireRefused fails unless the handshake with each member fails in TLS itself.
func (a Access) RequireRefused(t testing.TB, who string) {
	t.Helper()
	for _, endpoint := range a.Endpoints {
		if _, err := a.Handshake(endpoint); err == nil || !strings.Contains(err.Error(), "tls: ") {
			t.Fatalf("the handshake of %s with %s gives %v, want a refusal", who, endpoint, err)
		}
	}
}

// Put returns the revision of the write.
func (a Access) Put(t testing.TB, key, value string) int64 {
	t.Helper()
	return Call(t, a, func(ctx context.Context, client *clientv3.Client) (*clientv3.PutResponse, error) {
		return client.Put(ctx, key, value)
	}).Header.GetRevision()
}
