package etcd

import (
	"context"
	"slices"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/driver"
	"github.com/drover/drover/internal/model"
)

// stepTimeout bounds a step that does not go through the whole database.
const stepTimeout = 5 * time.Second

// Do carries out one step. One that is done already succeeds.
func (s *session) Do(ctx context.Context, view *model.View, step model.Step) error {
	timeout := stepTimeout
	if step.Action == model.Maintain || step.Resource.ID == compactTask {
		timeout = upkeepTimeout
	}
	bounded, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	err := s.do(bounded, view, step)
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	case bounded.Err() != nil:
		return model.NotYetf("etcd did not answer in %s", timeout)
	default:
		return outcome(err)
	}
}

func (s *session) do(ctx context.Context, view *model.View, step model.Step) error {
	switch step.Action {
	case model.Admit:
		return s.admit(ctx, view, step.Member.Node())
	case model.Promote:
		return s.promote(ctx, view, step.Member.Node())
	case model.MoveLeader:
		return s.moveLeader(ctx, view, step.Member.Node(), step.To.Node())
	case model.Leave:
		return s.leave(ctx, view, step.Member.Node(), step.Stranger)
	case model.Maintain:
		return s.maintain(ctx, view, step.Member.Node(), step.Chore)
	case model.EnsureResource:
		return s.ensure(ctx, view, step.Resource)
	case model.DeleteResource:
		return nil // Every resource is a task, which leaves nothing behind.
	default:
		return api.Errorf(api.CodeInternal, "etcd has no step %q", step.Action)
	}
}

// healthyVoters names the nodes that can take a request for the cluster, the leader's first.
func healthyVoters(view *model.View) []string {
	group := view.Facts.Groups[Role]
	var nodes []string
	for _, node := range nodesByAge(view) {
		switch id := memberOf(node); {
		case group.Seats[id] != model.Seated || view.Facts.Members[id].Health != model.Healthy:
		case id == group.Leader:
			nodes = slices.Insert(nodes, 0, node)
		default:
			nodes = append(nodes, node)
		}
	}
	return nodes
}

// voter returns a link to a healthy voter on any node but one.
func (s *session) voter(ctx context.Context, view *model.View, except string) (*link, error) {
	for _, node := range healthyVoters(view) {
		if node != except {
			return s.link(ctx, view, node)
		}
	}
	return nil, model.NotYetf("no healthy voter can take the request")
}

// consult returns such a link, and the membership as it is now, with exact IDs.
func (s *session) consult(ctx context.Context, view *model.View, except string) (*link, *roster, error) {
	via, err := s.voter(ctx, view, except)
	if err != nil {
		return nil, nil, err
	}
	list, err := memberList(ctx, via)
	if err != nil {
		return nil, nil, err
	}
	return via, readRoster(view, list), nil
}

func (s *session) admit(ctx context.Context, view *model.View, node string) error {
	address := driver.AddressOf(view, node)
	if address == "" {
		return model.NotYetf("%s has no address yet", node)
	}
	via, roster, err := s.consult(ctx, view, node)
	if err != nil || roster.byNode[node] != nil {
		return err
	}
	if mayBeDowngrading(view) {
		return model.NotYetf("etcd lets no member join during a downgrade")
	}
	_, err = pb.NewClusterClient(via).MemberAdd(ctx, &pb.MemberAddRequest{PeerURLs: []string{peerURL(address)}, IsLearner: true})
	if is(err, rpctypes.ErrGRPCPeerURLExist, rpctypes.ErrGRPCMemberExist) {
		// Either an earlier request has just landed, which the next turn sees, or a stranger has it.
		return model.NotYetf("another seat has the address %s; etcdctl member list shows which", peerURL(address))
	}
	return err
}

func (s *session) promote(ctx context.Context, view *model.View, node string) error {
	via, roster, err := s.consult(ctx, view, node)
	if err != nil {
		return err
	}
	member := roster.byNode[node]
	if member == nil {
		return model.NotYetf("%s has no seat to promote", node)
	}
	if !member.GetIsLearner() {
		return nil
	}
	_, err = pb.NewClusterClient(via).MemberPromote(ctx, &pb.MemberPromoteRequest{ID: member.GetID()})
	return unless(err, rpctypes.ErrGRPCMemberNotLearner)
}

func (s *session) moveLeader(ctx context.Context, view *model.View, from, to string) error {
	heir, err := s.link(ctx, view, to)
	if err != nil {
		return err
	}
	return s.handOver(ctx, view, from, heir)
}

// handOver passes the lead from a node to the heir. It succeeds if that node no longer leads.
func (s *session) handOver(ctx context.Context, view *model.View, from string, heir *link) error {
	// The leader takes no writes until its heir has caught up, so that must be so beforehand.
	list, err := memberList(ctx, heir)
	if err != nil {
		return err
	}
	leader, err := s.link(ctx, view, from)
	if err != nil {
		return err
	}
	_, err = pb.NewMaintenanceClient(leader).MoveLeader(ctx, &pb.MoveLeaderRequest{TargetID: list.GetHeader().GetMemberId()})
	return unless(err, rpctypes.ErrGRPCNotLeader)
}

// leave clears the seat of a node's member, or of a stranger. It goes through another member,
// since one that removes itself stops before it answers.
func (s *session) leave(ctx context.Context, view *model.View, node, stranger string) error {
	via, roster, err := s.consult(ctx, view, node)
	if err != nil {
		return err
	}
	member := roster.byNode[node]
	if stranger != "" {
		member = roster.stranger(stranger)
	}
	if member == nil {
		return nil
	}
	status, err := memberStatus(ctx, via)
	if err != nil {
		return err
	}
	// Removing the leader would stop all writes until an election.
	if status.GetLeader() == member.GetID() {
		if stranger != "" {
			return model.NotYetf("member %s leads the cluster; move the lead with etcdctl move-leader", stranger)
		}
		if err := s.handOver(ctx, view, node, via); err != nil {
			return err
		}
	}
	_, err = pb.NewClusterClient(via).MemberRemove(ctx, &pb.MemberRemoveRequest{ID: member.GetID()})
	return unless(err, rpctypes.ErrGRPCMemberNotFound)
}

// unless drops an error that only says that the work is done already.
func unless(err, done error) error {
	if is(err, done) {
		return nil
	}
	return err
}
