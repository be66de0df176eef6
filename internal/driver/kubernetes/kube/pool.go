// Package kube is a small client for the Kubernetes API, which it reaches through machines' agents.
package kube

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/drover/drover/internal/driver"
)

const (
	// connectLimit bounds reaching one server, and requestLimit one request to it.
	connectLimit = 3 * time.Second
	requestLimit = 20 * time.Second
	idleLimit    = time.Minute
	idlePerHost  = 8
)

// A Server is an API server at HOST:PORT, as reached from a node.
type Server struct{ Node, Address string }

// A Pool keeps connections for the clients that it makes. It is safe for concurrent use.
type Pool struct {
	dialer driver.Dialer
	// answered is the server that last did, which is asked first.
	answered atomic.Pointer[Server]

	mu    sync.Mutex
	links map[linkKey]*link
}

// A connection is good for one identity under one CA.
type linkKey struct {
	server   Server
	identity string
}

type link struct {
	transport *http.Transport
	config    atomic.Pointer[tls.Config]
}

// NewPool does no I/O.
func NewPool(dialer driver.Dialer) *Pool { return &Pool{dialer: dialer, links: map[linkKey]*link{}} }

// Client returns a client that tries the servers in turn. Making one costs little.
func (p *Pool) Client(config *tls.Config, servers ...Server) *Client {
	return &Client{pool: p, config: config, identity: identityOf(config), servers: servers}
}

// Close drops the connections.
func (p *Pool) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, link := range p.links {
		link.transport.CloseIdleConnections()
	}
	clear(p.links)
}

func identityOf(config *tls.Config) string {
	if len(config.Certificates) == 0 || len(config.Certificates[0].Certificate) == 0 {
		return config.ServerName
	}
	leaf, err := x509.ParseCertificate(config.Certificates[0].Certificate[0])
	if err != nil {
		return config.ServerName // The handshake will say what is wrong with it.
	}
	return config.ServerName + string(leaf.RawSubject) + string(leaf.RawIssuer) + string(leaf.AuthorityKeyId)
}

func (p *Pool) transport(key linkKey, config *tls.Config) *http.Transport {
	p.mu.Lock()
	defer p.mu.Unlock()
	l := p.links[key]
	if l == nil {
		l = &link{}
		l.transport = &http.Transport{
			IdleConnTimeout: idleLimit, MaxIdleConnsPerHost: idlePerHost,
			DialTLSContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
				return p.connect(ctx, key.server, l.config.Load())
			},
		}
		p.links[key] = l
	}
	l.config.Store(config)
	return l.transport
}

func (p *Pool) connect(ctx context.Context, server Server, config *tls.Config) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, connectLimit)
	defer cancel()
	conn, err := p.dialer.Dial(ctx, server.Node, server.Address)
	if err != nil {
		return nil, err
	}
	config = config.Clone()
	config.NextProtos = nil
	if config.ServerName == "" {
		config.ServerName, _, _ = net.SplitHostPort(server.Address)
	}
	secured := tls.Client(conn, config)
	if err := secured.HandshakeContext(ctx); err != nil {
		conn.Close()
		return nil, err
	}
	return secured, nil
}
