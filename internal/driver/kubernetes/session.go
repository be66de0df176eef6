package kubernetes

import (
	"context"
	"crypto/tls"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/driver"
	"github.com/drover/drover/internal/driver/etcd"
	"github.com/drover/drover/internal/driver/haproxy"
	"github.com/drover/drover/internal/driver/kubernetes/addon"
	"github.com/drover/drover/internal/driver/kubernetes/kube"
	"github.com/drover/drover/internal/driver/kubernetes/node"
	"github.com/drover/drover/internal/model"
)

// A session speaks to each member directly, so that it depends on no endpoint.
type session struct {
	network   driver.Network
	datastore driver.Session
	pool      *kube.Pool
	addons    *addon.Keeper
	names     *haproxy.Publisher

	mu sync.Mutex
	// runs holds what is known of each member's present process.
	runs map[model.MemberID]run
	// watching is set after the first observation.
	watching bool
	// lease is the controllers' as last seen, and grace the one that is running out.
	lease, grace stopwatch
}

// A stopwatch says since when something has been the same.
type stopwatch struct {
	what  string
	since time.Time
}

func (s *session) sameFor(watch *stopwatch, what string) time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	if watch.what != what {
		*watch = stopwatch{what, time.Now()}
	}
	return time.Since(watch.since)
}

// Open returns a session that connects when it needs to.
func (d *Driver) Open(network driver.Network) driver.Session {
	return &session{
		network: network, datastore: d.etcd.Open(datastoreNetwork{network}),
		pool: kube.NewPool(network), addons: addon.NewKeeper(network), names: haproxy.NewPublisher(network),
	}
}

// Close ends every connection.
func (s *session) Close() error {
	s.pool.Close()
	return s.datastore.Close()
}

func tlsAs(ctx context.Context, network driver.Network, view *model.View, purpose string, identity driver.Identity) (*tls.Config, error) {
	issuer, ok := network.(driver.Issuer)
	if !ok {
		return nil, api.Errorf(api.CodeInternal, "Kubernetes needs a network that issues certificates")
	}
	return issuer.TLSAs(ctx, view, purpose, identity)
}

func (s *session) credentials(ctx context.Context, view *model.View) (*tls.Config, error) {
	config, err := tlsAs(ctx, s.network, view, "", driver.Identity{CommonName: "drover", Groups: []string{masters}, Lifetime: clientLifetime})
	if err != nil {
		return nil, fmt.Errorf("making an administrator's certificate: %w", err)
	}
	return config, nil
}

// healthyServers lists those that stay before those that leave.
func healthyServers(view *model.View) []kube.Server {
	var servers []kube.Server
	for _, n := range controlNodes(allNodes(view)) {
		if view.Facts.Members[model.NewMemberID(n.Name, apiServer)].Health == model.Healthy {
			servers = append(servers, kube.Server{Node: n.Name, Address: serverAddress(view, n.Name)})
		}
	}
	return servers
}

// Do passes a step on to the part that it belongs to.
func (s *session) Do(ctx context.Context, view *model.View, step model.Step) error {
	switch resource := step.Resource; {
	case step.Role == etcd.Role || step.Member.Name() == etcd.Role || strings.HasPrefix(resource.ID, etcdPrefix):
		step.Resource = datastoreResource(resource)
		return s.datastore.Do(ctx, datastoreView(view), step)
	case s.names.Owns(step):
		return s.names.Do(ctx, view, step)
	case resource.Kind == haproxy.ListenerKind:
		return balancers().Do(ctx, s.network, view, step)
	case resource.Kind == networksTask:
		return nil // Its record is all that there is to it.
	case resource.Kind == graceResource:
		return s.awaitGrace(view, resource)
	}
	servers := healthyServers(view)
	if len(servers) == 0 {
		return model.NotYetf("no API server is ready")
	}
	config, err := s.credentials(ctx, view)
	if err != nil {
		return err
	}
	return s.doThrough(ctx, view, step, config, servers)
}

func (s *session) doThrough(ctx context.Context, view *model.View, step model.Step, config *tls.Config, servers []kube.Server) error {
	client := s.pool.Client(config, servers...)
	switch resource := step.Resource; {
	case resource.Kind == proofResource:
		return s.prove(ctx, view, config, servers, parseEndpoint(resource.Digest))
	case resource.Kind == infoResource:
		address, _, _ := strings.Cut(resource.Digest, " ")
		return publishInfo(ctx, client, address, config.RootCAs)
	case resource.Kind == staleNodesTask:
		return deleteStaleNodes(ctx, client, view)
	case resource.Kind == firstCallTask:
		return s.callKubelet(ctx, view, config, servers)
	case resource.Kind == leadTask:
		return releaseLease(ctx, client, resource.Digest)
	case node.Owns(step):
		return node.Do(ctx, presentWorkers(view), client, step)
	case addon.Handles(resource):
		return s.addons.Do(ctx, client, view, step)
	default:
		return api.Errorf(api.CodeInternal, "Kubernetes has no step %q for %s%s", step.Action, step.Member, resource.ID)
	}
}
