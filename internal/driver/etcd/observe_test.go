package etcd

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

// answers are those of three healthy members with the IDs 1 to 3, of which the first leads.
func answers() []probe {
	list := &pb.MemberListResponse{Header: &pb.ResponseHeader{ClusterId: 7}}
	var probes []probe
	for id := uint64(1); id <= 3; id++ {
		node := fmt.Sprint("main-", id)
		list.Members = append(list.Members, &pb.Member{ID: id, Name: node, PeerURLs: []string{peerURL(fmt.Sprint("127.9.0.", id))}})
		probes = append(probes, probe{node: node, list: list, status: &pb.StatusResponse{
			Header:  &pb.ResponseHeader{ClusterId: 7, MemberId: id, Revision: int64(id)},
			Version: "3.7.4", StorageVersion: "3.7.0", Leader: 1, RaftAppliedIndex: id, DowngradeInfo: &pb.DowngradeInfo{},
		}})
	}
	return probes
}

func TestReport(t *testing.T) {
	silence := status.Error(codes.DeadlineExceeded, "")
	foreign := func(p []probe) {
		p[0].status.Header.ClusterId, p[0].status.Header.Revision = 8, 99
		p[0].list = &pb.MemberListResponse{Header: p[0].status.Header, Members: p[0].list.Members[:1]}
	}
	for name, test := range map[string]struct {
		edit func([]probe)
		want string
	}{
		"all is well": {func([]probe) {}, "healthy healthy healthy; 3 seats, 0 strangers; revision 3; 3.7, off; backup main-3"},
		"one is silent": {func(p []probe) { p[2] = probe{node: "main-3", err: silence} },
			"healthy healthy ; 3 seats, 0 strangers; revision 2; 3.7 in part, off; backup main-2"},
		"one lags": {func(p []probe) { p[2].list, p[2].err = nil, silence },
			"healthy healthy down; 3 seats, 0 strangers; revision 3; 3.7, off; backup main-2"},
		"no quorum": {func(p []probe) {
			for i := range p {
				p[i].list, p[i].err = nil, rpctypes.ErrGRPCNoLeader
			}
		}, "down down down; 0 seats, 0 strangers; revision 3; , ; backup main-3"},
		"one has other data": {foreign, "down healthy healthy; 3 seats, 0 strangers; revision 3; 3.7 in part, off; backup main-3"},
		"and it alone answers": {func(p []probe) {
			foreign(p)
			p[1], p[2] = probe{node: "main-2", err: silence}, probe{node: "main-3", err: silence}
		}, "down  ; 0 seats, 0 strangers; revision 0; , ; backup "},
		"one has another's ID": {func(p []probe) { p[2].status.Header.MemberId = 2 },
			"healthy healthy down; 3 seats, 0 strangers; revision 2; 3.7 in part, off; backup main-2"},
		"an address was reused": {func(p []probe) { p[0].list.Members[2].Name = "old-9" },
			"healthy healthy down; 2 seats, 1 strangers; revision 2; 3.7 in part, off; backup main-2"},
		"corrupt": {func(p []probe) { p[1].status.Errors = []string{"memberID:2 alarm:CORRUPT "} },
			"healthy down healthy; 3 seats, 0 strangers; revision 3; 3.7, off; backup main-3"},
		"a new database": {func(p []probe) {
			p[0].status.StorageVersion, p[1].status.StorageVersion, p[2].status.StorageVersion = "3.5.0", "3.5.0", ""
		},
			"healthy healthy healthy; 3 seats, 0 strangers; revision 3; , off; backup main-3"},
		"a downgrade begins": {func(p []probe) {
			p[1].status.StorageVersion, p[1].status.DowngradeInfo = "3.6.0", &pb.DowngradeInfo{Enabled: true, TargetVersion: "3.6.0"}
		}, "healthy healthy healthy; 3 seats, 0 strangers; revision 3; 3.7 in part, 3.6 in part; backup main-3"},
	} {
		view, probes := steadyView(), answers()
		view.Facts = noFacts()
		test.edit(probes)
		survey := newSurvey(view, probes)
		survey.report(view)
		facts, group := view.Facts, view.Facts.Groups[Role]
		got := fmt.Sprintf("%s %s %s; %d seats, %d strangers; revision %d; %s, %s; backup %s",
			facts.Members["main-1/etcd"].Health, facts.Members["main-2/etcd"].Health, facts.Members["main-3/etcd"].Health,
			len(group.Seats), len(group.Strangers), facts.Position, facts.Resources[clusterVersionTask], facts.Resources[downgradeTask], survey.bestSource())
		if got != test.want {
			t.Errorf("%s:\n got %s\nwant %s", name, got, test.want)
		}
	}
}

func TestOutcome(t *testing.T) {
	for _, err := range []error{rpctypes.ErrGRPCUnhealthy, rpctypes.ErrGRPCLearnerNotReady, rpctypes.ErrGRPCTooManyLearners, rpctypes.ErrGRPCNoLeader, rpctypes.ErrGRPCTimeout} {
		if wait, ok := errors.AsType[*model.NotYet](outcome(err)); !ok || strings.Contains(wait.Reason, "rpc error") {
			t.Errorf("%v became %v", err, outcome(err))
		}
	}
	for _, err := range []error{rpctypes.ErrGRPCPermissionDenied, rpctypes.ErrGRPCCorrupt} {
		if !api.HasCode(outcome(err), api.CodeFailed) {
			t.Errorf("%v became %v", err, outcome(err))
		}
	}
	if !errors.Is(outcome(model.ErrFenced), model.ErrFenced) {
		t.Error("an error that is not etcd's was changed")
	}
}

func TestTellingLines(t *testing.T) {
	const (
		info    = `{"level":"info","msg":"closing etcd server","name":"main-1"}` + "\n"
		warn    = `{"level":"warn","caller":"a.go:1","msg":"slow disk","took":3}` + "\n"
		badFlag = "flag provided but not defined: -x\nUsage:\n  etcd [flags]\n    Start an etcd server.\n"
	)
	for log, want := range map[string]string{
		badFlag + badFlag: "flag provided but not defined: -x",
		warn + info + `{"level":"fatal","msg":"discovery failed","error":"port in use","stacktrace":"a\nb"}`: "port in use",
		info + "panic: bad page\n\ngoroutine 1 [running]:\nmain.main()\n\tmain.go:3\n":                       "panic: bad page",
		info + warn + info: "slow disk took=3",
		info:               "closing etcd server name=main-1",
		"Usage:":           "Usage:",
	} {
		if got := tellingLines(log); got != want {
			t.Errorf("%q became %q, want %q", log, got, want)
		}
	}
}
