package etcd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/driver"
	"github.com/drover/drover/internal/model"
)

// snapshotSilence is how long a member may send nothing of a snapshot.
const snapshotSilence = time.Minute

// Backup writes a snapshot as etcdctl does. Without a quorum it comes from the member that has
// applied the most, and may then lack the last writes.
func (*Driver) Backup(ctx context.Context, from driver.Session, view *model.View, to io.Writer) error {
	s, ok := from.(*session)
	if !ok {
		return api.Errorf(api.CodeInternal, "a backup of etcd needs a session of its driver")
	}
	probes, err := s.probeAll(ctx, view)
	if err != nil {
		return err
	}
	node := newSurvey(view, probes).bestSource()
	if node == "" {
		return api.Errorf(api.CodeUnavailable, "no member of %s can give a backup: none that votes is running and answers", view.Name).
			WithRemedy("See drover status %s. A stopped cluster must be started first.", view.Name)
	}
	conn, err := s.ownConnection(ctx, view, node)
	if err != nil {
		return err
	}
	defer conn.Close()
	err = outcome(copySnapshot(ctx, conn, to))
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if notYet, ok := errors.AsType[*model.NotYet](err); ok {
		return api.Errorf(api.CodeUnavailable, "the snapshot from %s broke off: %s", node, notYet.Reason)
	}
	return err
}

// bestSource prefers a follower that has just served a linearizable read, and so holds every
// acknowledged write, then the leader, then whoever has applied the most.
func (s survey) bestSource() string {
	var best *probe
	bestRank := 0
	for i, p := range s.probes {
		if !s.belongs(p) || p.status.GetIsLearner() {
			continue
		}
		rank := 1
		if p.list != nil {
			rank++
			if p.status.GetLeader() != p.memberID() {
				rank++
			}
		}
		if rank > bestRank || rank == bestRank && p.status.GetRaftAppliedIndex() > best.status.GetRaftAppliedIndex() {
			best, bestRank = &s.probes[i], rank
		}
	}
	if best == nil {
		return ""
	}
	return best.node
}

func copySnapshot(ctx context.Context, conn grpc.ClientConnInterface, to io.Writer) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	silence := time.AfterFunc(snapshotSilence, cancel)
	defer silence.Stop()
	stream, err := pb.NewMaintenanceClient(conn).Snapshot(ctx, &pb.SnapshotRequest{})
	if err != nil {
		return err
	}
	for size := int64(0); ; {
		part, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			if !endsInHash(size) {
				return model.NotYetf("it ended without its checksum")
			}
			return nil
		}
		if err != nil {
			return err
		}
		silence.Stop()
		if _, err := to.Write(part.GetBlob()); err != nil {
			return fmt.Errorf("writing the backup: %w", err)
		}
		size += int64(len(part.GetBlob()))
		silence.Reset(snapshotSilence)
	}
}
