package kafka

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/driver"
	"github.com/drover/drover/internal/driver/kafka/move"
	"github.com/drover/drover/internal/model"
)

const (
	// probeLimit is how long a node has to answer before its health is unknown.
	probeLimit = 4 * time.Second
	// readLimit is for each read that grows with the number of partitions.
	readLimit = 8 * time.Second
	// answeringValue names the brokers that answered and are not fenced.
	answeringValue = "answering"
)

var errClosed = errors.New("the session is closed")

// A session asks each node about itself over a link of its own, which never retries and never
// turns to another node. Changes go through one client of the whole cluster.
type session struct {
	network driver.Network

	mu sync.Mutex
	// links are by ADDRESS:PORT.
	links   map[string]*link
	cluster *clusterClient
	// looks counts observations, and looked is when the last began.
	looks  int
	looked time.Time
	closed bool
}

// A link is a connection to one listener of one run of one member.
type link struct {
	client *kgo.Client
	pid    int
	config *tls.Config
}

// Request implements kmsg.Requestor.
func (l *link) Request(ctx context.Context, request kmsg.Request) (kmsg.Response, error) {
	return l.client.SeedBrokers()[0].Request(ctx, request)
}

// A clusterClient serves for as long as the same brokers answer.
type clusterClient struct {
	*kgo.Client
	mover   *move.Mover
	brokers string
	config  *tls.Config
}

// Open returns a session that connects when it needs to.
func (*Driver) Open(network driver.Network) driver.Session {
	return &session{network: network, links: map[string]*link{}}
}

// Close ends every connection.
func (s *session) Close() error {
	s.keepLinks(nil)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.cluster != nil {
		s.cluster.Close()
	}
	s.cluster, s.closed = nil, true
	return nil
}

// keepLinks closes all links but those to the given addresses.
func (s *session) keepLinks(addresses map[string]bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for address, link := range s.links {
		if !addresses[address] {
			link.client.Close()
			delete(s.links, address)
		}
	}
}

func (s *session) credentials(ctx context.Context, view *model.View) (*tls.Config, error) {
	config, err := s.network.TLS(ctx, view)
	if err != nil {
		return nil, fmt.Errorf("making an administrator's certificate: %w", err)
	}
	return config, nil
}

// link returns the connection to a node's port, a new one if the process or the trust has changed.
func (s *session) link(view *model.View, config *tls.Config, node string, port int) (*link, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return nil, errClosed
	}
	address, pid := driver.HostPort(driver.AddressOf(view, node), port), view.Facts.Members[memberOf(node)].Process.PID
	old := s.links[address]
	if old != nil && old.pid == pid && old.config == config {
		return old, nil
	}
	client, err := s.connect(config, map[string]string{address: node}, address)
	if err != nil {
		return nil, err
	}
	if old != nil {
		old.client.Close()
	}
	s.links[address] = &link{client, pid, config}
	return s.links[address], nil
}

// client returns the client of the whole cluster, or NotYet if no broker answers.
func (s *session) client(ctx context.Context, view *model.View) (*clusterClient, error) {
	config, err := s.credentials(ctx, view)
	if err != nil {
		return nil, err
	}
	var seeds []string
	for node := range strings.FieldsSeq(view.Facts.Values[answeringValue]) {
		seeds = append(seeds, driver.HostPort(driver.AddressOf(view, node), replicationPort))
	}
	if len(seeds) == 0 {
		return nil, model.NotYetf("no broker answers")
	}
	nodes, runs := map[string]string{}, []int{}
	for _, node := range only(existingNodes(view), isBroker) {
		nodes[driver.HostPort(driver.AddressOf(view, node.Name), replicationPort)] = node.Name
		runs = append(runs, node.Ordinal, view.Facts.Members[memberOf(node.Name)].Process.PID)
	}
	brokers := fmt.Sprint(seeds, runs)

	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.closed:
		return nil, errClosed
	case s.cluster != nil && s.cluster.brokers == brokers && s.cluster.config == config:
		return s.cluster, nil
	}
	client, err := s.connect(config, nodes, seeds...)
	if err != nil {
		return nil, err
	}
	if s.cluster != nil {
		s.cluster.Close()
	}
	s.cluster = &clusterClient{client, move.New(client), brokers, config}
	return s.cluster, nil
}

// connect returns a client that reaches only the given addresses, each from its node's machine.
// With no config it speaks plaintext.
func (s *session) connect(config *tls.Config, nodes map[string]string, seeds ...string) (*kgo.Client, error) {
	dial := func(ctx context.Context, _, address string) (net.Conn, error) {
		node, ours := nodes[address]
		if !ours {
			return nil, fmt.Errorf("%s is not the address of a node", address)
		}
		ctx, cancel := context.WithTimeout(ctx, probeLimit)
		defer cancel()
		conn, err := s.network.Dial(ctx, node, address)
		if err != nil || config == nil {
			return conn, err
		}
		named := config.Clone()
		named.ServerName, _, _ = net.SplitHostPort(address)
		secured := tls.Client(conn, named)
		if err := secured.HandshakeContext(ctx); err != nil {
			conn.Close()
			return nil, err
		}
		return secured, nil
	}
	return kgo.NewClient(
		kgo.SeedBrokers(seeds...), kgo.Dialer(dial), kgo.ClientID("drover"), kgo.DisableClientMetrics(),
		// The loop repeats a step that could not be done, and has looked again by then.
		kgo.RequestRetries(2), kgo.RetryTimeout(readLimit), kgo.MetadataMinAge(100*time.Millisecond),
	)
}

// unanswered makes a request that got no answer a reason to wait.
func unanswered(what string, err error) error {
	return api.Errorf(api.CodeUnavailable, "%s got no answer: %v", what, err)
}

// refusal returns nil for success, NotYet for what may pass, and else Kafka's own words.
func refusal(code int16, message *string) error {
	cause := kerr.TypedErrorForCode(code)
	if cause == nil {
		return nil
	}
	words := cause.Description
	if message != nil && *message != "" {
		words = *message
	}
	if cause.Retriable {
		return model.NotYetf("Kafka says: %s", words)
	}
	return api.Errorf(api.CodeFailed, "Kafka refuses (%s): %s", cause.Message, words)
}
