package etcd

import (
	"context"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

// upkeepTimeout bounds work that goes through the whole database.
const upkeepTimeout = 15 * time.Minute

func (s *session) ensure(ctx context.Context, view *model.View, resource model.Resource) error {
	version, _ := parseVersion(resource.Digest)
	switch {
	case resource.ID == clusterVersionTask:
		return s.awaitStorage(ctx, view, version.Minor)
	case resource.ID == downgradeTask && resource.Digest == noDowngrade:
		return s.endDowngrade(ctx, view)
	case resource.ID == downgradeTask:
		return s.beginDowngrade(ctx, view, version.Minor)
	case resource.ID == compactTask:
		return s.compact(ctx, view)
	case resource.ID == disarmTask:
		return s.disarm(ctx, view)
	default:
		return api.Errorf(api.CodeInternal, "etcd has no task %q", resource.ID)
	}
}

// survey takes a new look, and needs a quorum.
func (s *session) survey(ctx context.Context, view *model.View) (survey, error) {
	probes, err := s.probeAll(ctx, view)
	if err != nil {
		return survey{}, err
	}
	result := newSurvey(view, probes)
	if result.roster == nil {
		return survey{}, model.NotYetf("etcd has no quorum")
	}
	return result, nil
}

func (s *session) awaitStorage(ctx context.Context, view *model.View, minor int) error {
	survey, err := s.survey(ctx, view)
	if err != nil {
		return err
	}
	if laggards := survey.storage().laggards(minor); laggards != "" {
		return model.NotYetf("etcd has yet to move every member's storage to %s: %s", series(minor), laggards)
	}
	return nil
}

func (s *session) beginDowngrade(ctx context.Context, view *model.View, minor int) error {
	survey, err := s.survey(ctx, view)
	if err != nil {
		return err
	}
	storage := survey.storage()
	if digest, _ := survey.downgradeDigest(storage); digest == noDowngrade {
		// An upgrade that has only just ended must first come to rest, or etcd refuses.
		if laggards := storage.laggards(minor + 1); laggards != "" {
			return model.NotYetf("a downgrade starts with every member's storage at %s: %s", series(minor+1), laggards)
		}
		// etcd validates the request as part of enabling it.
		err := s.downgrade(ctx, view, pb.DowngradeRequest_ENABLE, minor)
		if err != nil && !is(err, rpctypes.ErrGRPCDowngradeInProcess, rpctypes.ErrGRPCInvalidDowngradeTargetVersion) {
			return err
		}
	} else if digest == series(minor).String() {
		return nil
	}
	return model.NotYetf("etcd has yet to move every member's storage to %s: %s", series(minor), storage.laggards(minor))
}

// endDowngrade cancels a downgrade. etcd ends a finished one by itself, but only within 5 s.
func (s *session) endDowngrade(ctx context.Context, view *model.View) error {
	survey, err := s.survey(ctx, view)
	if err != nil {
		return err
	}
	for _, p := range survey.probes {
		if p.list == nil || p.status.GetDowngradeInfo() == nil || !survey.belongs(p) {
			continue
		}
		link, err := s.link(ctx, view, p.node)
		if err != nil {
			return err
		}
		return cancelDowngrade(ctx, link)
	}
	// Members of 3.5 neither report a downgrade nor cancel one on request, but they refuse a second.
	err = s.downgrade(ctx, view, pb.DowngradeRequest_VALIDATE, oldestMinor-1)
	if is(err, rpctypes.ErrGRPCDowngradeInProcess) {
		return model.NotYetf("etcd has yet to notice that the downgrade is complete")
	}
	return err
}

func cancelDowngrade(ctx context.Context, via *link) error {
	_, err := pb.NewMaintenanceClient(via).Downgrade(ctx, &pb.DowngradeRequest{Action: pb.DowngradeRequest_CANCEL})
	if unless(err, rpctypes.ErrGRPCNoInflightDowngrade) != nil {
		return err
	}
	// etcd answers a cancellation that failed as it does one that worked.
	status, err := memberStatus(ctx, via)
	if status.GetDowngradeInfo().GetEnabled() {
		return model.NotYetf("etcd has yet to cancel the downgrade")
	}
	return err
}

func (s *session) downgrade(ctx context.Context, view *model.View, action pb.DowngradeRequest_DowngradeAction, minor int) error {
	via, err := s.voter(ctx, view, "")
	if err != nil {
		return err
	}
	_, err = pb.NewMaintenanceClient(via).Downgrade(ctx, &pb.DowngradeRequest{Action: action, Version: series(minor).String()})
	return err
}

// compact asks every voter in turn. Only the first request compacts, but each is answered once
// that member has freed its pages, which a defragmentation can then give back.
func (s *session) compact(ctx context.Context, view *model.View) error {
	_, err := s.voter(ctx, view, "")
	if err != nil {
		return err
	}
	request := &pb.CompactionRequest{Revision: view.Facts.Position, Physical: true}
	for _, node := range healthyVoters(view) {
		conn, err := s.ownConnection(ctx, view, node)
		if err != nil {
			return err
		}
		_, err = pb.NewKVClient(conn).Compact(requireLeader(ctx), request)
		conn.Close()
		if unless(err, rpctypes.ErrGRPCCompacted) != nil {
			return err
		}
	}
	return nil
}

func (s *session) maintain(ctx context.Context, view *model.View, node, chore string) error {
	if chore != model.ChoreDefragment {
		return api.Errorf(api.CodeInternal, "etcd's members have no chore %q", chore)
	}
	conn, err := s.ownConnection(ctx, view, node)
	if err != nil {
		return err
	}
	defer conn.Close()
	_, err = pb.NewMaintenanceClient(conn).Defragment(ctx, &pb.DefragmentRequest{})
	return err
}

// disarm clears the alarms for a full database. If it is still full, the next write raises one again.
func (s *session) disarm(ctx context.Context, view *model.View) error {
	via, err := s.voter(ctx, view, "")
	if err != nil {
		return err
	}
	maintenance := pb.NewMaintenanceClient(via)
	raised, err := maintenance.Alarm(ctx, &pb.AlarmRequest{Action: pb.AlarmRequest_GET, Alarm: pb.AlarmType_NOSPACE})
	if err != nil {
		return err
	}
	for _, alarm := range raised.GetAlarms() {
		request := &pb.AlarmRequest{Action: pb.AlarmRequest_DEACTIVATE, MemberID: alarm.GetMemberID(), Alarm: pb.AlarmType_NOSPACE}
		if _, err := maintenance.Alarm(ctx, request); err != nil {
			return err
		}
	}
	return nil
}
