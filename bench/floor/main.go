//go:build linux

// Command floor is the baseline for creating and upgrading etcd: the same programs, TLS and
// safety waits as Drover's, with no store, agent or supervisor.
//
//	floor create|upgrade|destroy FOLDER SUBNET [ETCD VERSION]
//
// SUBNET is the first three parts of a loopback address.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"golang.org/x/sync/errgroup"
)

func main() {
	if err := run(os.Args[1], os.Args[2], os.Args[3], os.Args[4:]); err != nil {
		log.Fatal(err)
	}
}

func run(verb, folder, subnet string, software []string) error {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	defer cancel()
	var members []*member
	for i := 1; i <= 3; i++ {
		members = append(members, &member{folder: folder, name: fmt.Sprint("m", i), address: fmt.Sprintf("%s.%d", subnet, i)})
	}
	switch verb {
	case "create":
		return create(ctx, members, software[0])
	case "upgrade":
		return upgrade(ctx, members, software[0], software[1])
	default:
		return all(members, func(m *member) error { return m.stop(syscall.SIGKILL) })
	}
}

func all(members []*member, do func(*member) error) error {
	var group errgroup.Group
	for _, m := range members {
		group.Go(func() error { return do(m) })
	}
	return group.Wait()
}

func create(ctx context.Context, members []*member, program string) error {
	if err := writeCertificates(members); err != nil {
		return err
	}
	return all(members, func(m *member) error {
		if err := errors.Join(m.start(program, members), m.connect()); err != nil {
			return err
		}
		return m.awaitHealth(ctx)
	})
}

// upgrade takes a snapshot, restarts the followers and then the leader, each only while the others
// are healthy, and waits for every member's storage to reach the new version.
func upgrade(ctx context.Context, members []*member, program, version string) error {
	if err := errors.Join(all(members, (*member).connect), snapshot(ctx, members[0])); err != nil {
		return err
	}
	status, err := members[0].status(ctx)
	if err != nil {
		return err
	}
	ids := map[*member]uint64{}
	for _, m := range members {
		own, err := m.status(ctx)
		if err != nil {
			return err
		}
		ids[m] = own.GetHeader().GetMemberId()
	}
	leader := slices.IndexFunc(members, func(m *member) bool { return ids[m] == status.GetLeader() })
	members[leader], members[2] = members[2], members[leader]
	for i, m := range members {
		if err := all(members, func(m *member) error { return m.awaitHealth(ctx) }); err != nil {
			return err
		}
		if i == 2 {
			if _, err := pb.NewMaintenanceClient(m.conn).MoveLeader(ctx, &pb.MoveLeaderRequest{TargetID: ids[members[0]]}); err != nil {
				return err
			}
		}
		if err := errors.Join(m.stop(syscall.SIGTERM), m.start(program, members), m.connect(), m.awaitHealth(ctx)); err != nil {
			return err
		}
	}
	series := version[:strings.LastIndexByte(version, '.')]
	return all(members, func(m *member) error {
		return poll(ctx, func() bool {
			status, err := m.status(ctx)
			return err == nil && strings.HasPrefix(status.GetStorageVersion(), series)
		})
	})
}

func snapshot(ctx context.Context, m *member) error {
	stream, err := pb.NewMaintenanceClient(m.conn).Snapshot(ctx, &pb.SnapshotRequest{})
	if err != nil {
		return err
	}
	file, err := os.Create(filepath.Join(m.folder, "snapshot"))
	if err != nil {
		return err
	}
	defer file.Close()
	for {
		chunk, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return file.Sync()
		}
		if err == nil {
			_, err = file.Write(chunk.GetBlob())
		}
		if err != nil {
			return err
		}
	}
}

func poll(ctx context.Context, met func() bool) error {
	ticker := time.NewTicker(5 * time.Millisecond)
	defer ticker.Stop()
	for !met() {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-ticker.C:
		}
	}
	return nil
}
