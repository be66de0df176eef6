package etcd

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"sync"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"

	"github.com/drover/drover/internal/driver"
	"github.com/drover/drover/internal/model"
)

var errClosed = errors.New("the session is closed")

// A session speaks gRPC to each member directly. etcd's own client would add retries and
// balancing, which hide just what a session is there to see.
type session struct {
	network driver.Network

	mu    sync.Mutex
	links map[string]*link
	admin driver.AdminTLS
	// watching is set after the first observation.
	watching bool
	closed   bool
}

// A link is a connection to one run of one member.
type link struct {
	*grpc.ClientConn
	address string
	pid     int
	config  *tls.Config

	// served is set once the member has. The session's mutex guards it.
	served bool
}

// Open returns a session that connects when it needs to.
func (*Driver) Open(network driver.Network) driver.Session {
	return &session{network: network, links: map[string]*link{}}
}

// Close ends every connection.
func (s *session) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	var err error
	for node, link := range s.links {
		err = errors.Join(err, link.Close())
		delete(s.links, node)
	}
	return err
}

// link returns the connection to a node's member, a new one if the process or the trust has changed.
func (s *session) link(ctx context.Context, view *model.View, node string) (*link, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	config, err := s.credentials(ctx, view)
	if err != nil {
		return nil, err
	}
	fresh := &link{address: driver.AddressOf(view, node), pid: view.Facts.Members[memberOf(node)].Process.PID, config: config}
	old := s.links[node]
	if old != nil && old.address == fresh.address && old.pid == fresh.pid && old.config == config {
		return old, nil
	}
	if fresh.ClientConn, err = s.connect(node, fresh.address, config); err != nil {
		return nil, err
	}
	if old != nil {
		old.Close()
	}
	s.links[node] = fresh
	return fresh, nil
}

// ownConnection returns one for long work, which a renewed link must not cut. The caller closes it.
func (s *session) ownConnection(ctx context.Context, view *model.View, node string) (*grpc.ClientConn, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	config, err := s.credentials(ctx, view)
	if err != nil {
		return nil, err
	}
	return s.connect(node, driver.AddressOf(view, node), config)
}

// credentials needs the mutex held.
func (s *session) credentials(ctx context.Context, view *model.View) (*tls.Config, error) {
	if s.closed {
		return nil, errClosed
	}
	config, err := s.admin.Get(ctx, s.network, view)
	if err != nil {
		return nil, fmt.Errorf("making an administrator's certificate: %w", err)
	}
	return config, nil
}

func (s *session) connect(node, address string, config *tls.Config) (*grpc.ClientConn, error) {
	return grpc.NewClient("passthrough:///"+driver.HostPort(address, clientPort),
		grpc.WithTransportCredentials(credentials.NewTLS(config)),
		grpc.WithContextDialer(func(ctx context.Context, address string) (net.Conn, error) {
			return s.network.Dial(ctx, node, address)
		}),
		grpc.WithDisableRetry(),
	)
}

// keepOnly closes the links to all other nodes, so that none goes on dialling a member that is gone.
func (s *session) keepOnly(running map[string]*link) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for node, link := range s.links {
		if running[node] == nil {
			link.Close()
			delete(s.links, node)
		}
	}
}

func memberStatus(ctx context.Context, conn grpc.ClientConnInterface) (*pb.StatusResponse, error) {
	return pb.NewMaintenanceClient(conn).Status(ctx, &pb.StatusRequest{})
}

// memberList is a linearizable read: it is answered only once a quorum has confirmed the leader,
// and the member has applied all that the leader had committed.
func memberList(ctx context.Context, conn grpc.ClientConnInterface) (*pb.MemberListResponse, error) {
	return pb.NewClusterClient(conn).MemberList(requireLeader(ctx), &pb.MemberListRequest{Linearizable: true})
}

// requireLeader makes a member without a leader refuse at once, where it would wait for one.
func requireLeader(ctx context.Context) context.Context {
	return metadata.AppendToOutgoingContext(ctx, rpctypes.MetadataRequireLeaderKey, rpctypes.MetadataHasLeader)
}
