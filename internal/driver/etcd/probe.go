package etcd

import (
	"context"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc/connectivity"

	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/together"
)

const (
	// patience is how long a member gets to answer in one observation.
	patience = 900 * time.Millisecond
	// A member in its first startingTime that has yet to serve gets only startingPatience, since
	// the next observation takes up the same connection.
	startingTime     = 30 * time.Second
	startingPatience = 250 * time.Millisecond
	// askAgain is the pause between attempts within one observation.
	askAgain = 10 * time.Millisecond
)

// A probe is what one member answered.
type probe struct {
	node string
	// status is nil if the member did not answer, and list if it served no linearizable read.
	status *pb.StatusResponse
	list   *pb.MemberListResponse
	// err is nil if it serves, as far as the member itself can tell.
	err error
}

// probeAll asks every running member at once, and returns the answers oldest node first.
func (s *session) probeAll(ctx context.Context, view *model.View) ([]probe, error) {
	var probes []probe
	links := map[string]*link{}
	for _, node := range nodesByAge(view) {
		if view.Facts.Members[memberOf(node)].Process.State != model.ProcessRunning {
			continue
		}
		link, err := s.link(ctx, view, node)
		if err != nil {
			return nil, err
		}
		links[node], probes = link, append(probes, probe{node: node})
	}
	s.keepOnly(links)

	var group together.Group
	for i := range probes {
		p, link := &probes[i], links[probes[i].node]
		wait := s.patienceFor(link, view.Facts.Members[memberOf(p.node)].Process)
		group.Go(func() { p.ask(ctx, link, wait) })
	}
	group.Wait()
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	s.remember(probes, links)
	return probes, nil
}

func (s *session) patienceFor(link *link, process model.Process) time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	// A first observation may be the only one, as for a status, and so takes its time.
	if s.watching && !link.served && process.Uptime < startingTime {
		return startingPatience
	}
	return patience
}

func (s *session) remember(probes []probe, links map[string]*link) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, p := range probes {
		links[p.node].served = links[p.node].served || p.err == nil
	}
	s.watching = true
}

// ask tries until the member serves or the wait is over, so that it is seen as soon as it does.
func (p *probe) ask(ctx context.Context, link *link, wait time.Duration) {
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	for {
		if link.GetState() == connectivity.TransientFailure {
			link.ResetConnectBackoff()
		}
		status, list, err := askOnce(ctx, link)
		if status != nil {
			p.status = status
		}
		// An attempt that the deadline cut short says less than the one before it.
		if p.err == nil || !timedOut(err) {
			p.list, p.err = list, err
		}
		if err == nil || denied(err) {
			return
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(askAgain):
		}
	}
}

// askOnce sends both requests together, and so takes one round trip.
func askOnce(ctx context.Context, link *link) (*pb.StatusResponse, *pb.MemberListResponse, error) {
	var list *pb.MemberListResponse
	var listErr error
	var group together.Group
	group.Go(func() { list, listErr = memberList(ctx, link) })
	status, err := memberStatus(ctx, link)
	group.Wait()
	switch {
	case err != nil:
		return nil, nil, err
	case status.GetLeader() == 0:
		return status, nil, rpctypes.ErrGRPCNoLeader
	case status.GetIsLearner():
		return status, nil, nil // A learner serves no linearizable reads.
	default:
		return status, list, listErr
	}
}

func (p *probe) memberID() uint64 { return p.status.GetHeader().GetMemberId() }

func (p *probe) clusterID() uint64 { return p.status.GetHeader().GetClusterId() }
