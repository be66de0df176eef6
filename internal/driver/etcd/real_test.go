//go:build e2e && linux

package etcd

import (
	"bytes"
	"crypto/tls"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/driver"
	"github.com/drover/drover/internal/model"
)

func onEachMinor(t *testing.T, test func(t *testing.T, version string)) {
	for _, version := range New().Packages()[0].Known {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			test(t, version)
		})
	}
}

func (l *lab) put(key string, size int) error {
	_, err := pb.NewKVClient(l.conn("main-1")).Put(l.t.Context(), &pb.PutRequest{Key: []byte(key), Value: make([]byte, size)})
	return err
}

func (l *lab) hasKept(node string) bool {
	answer, err := pb.NewKVClient(l.conn(node)).Range(l.t.Context(), &pb.RangeRequest{Key: []byte("kept")})
	must(l.t, err)
	return answer.GetCount() == 1
}

func (l *lab) enableAuth() {
	auth, ctx := pb.NewAuthClient(l.conn("main-1")), l.t.Context()
	_, user := auth.UserAdd(ctx, &pb.AuthUserAddRequest{Name: "root", Password: "secret"})
	_, role := auth.RoleAdd(ctx, &pb.AuthRoleAddRequest{Name: "root"})
	_, grant := auth.UserGrantRole(ctx, &pb.AuthUserGrantRoleRequest{User: "root", Role: "root"})
	_, enable := auth.AuthEnable(ctx, &pb.AuthEnableRequest{})
	must(l.t, errors.Join(user, role, grant, enable))
}

func TestRealMembershipWithAuthentication(t *testing.T) {
	onEachMinor(t, func(t *testing.T, version string) {
		l := newLab(t, version, 1, nil)
		l.found()
		if tasks := goalOf(t, l.view).Resources; len(tasks) != 0 {
			t.Errorf("a new cluster has tasks: %+v", tasks)
		}
		must(t, l.put("kept", 1))
		l.enableAuth()
		l.join()
		l.join()
		l.do(model.Step{Action: model.MoveLeader, Member: "main-1/etcd", To: "main-2/etcd"})
		if leader := l.view.Facts.Groups[Role].Leader; leader != "main-2/etcd" {
			t.Fatalf("the leader is %s", leader)
		}

		// A request that lands after its node is gone leaves a stranger.
		late := addNode(l.view, l.subnet)
		l.do(model.Step{Action: model.Admit, Member: memberOf(late)})
		delete(l.view.State.Machines, late)
		l.observe()
		strangers := l.view.Facts.Groups[Role].Strangers
		if len(strangers) != 1 || !strangers[0].Abandoned {
			t.Fatalf("the strangers are %+v", strangers)
		}
		l.do(model.Step{Action: model.Leave, Stranger: strangers[0].ID})

		l.do(model.Step{Action: model.Leave, Member: "main-2/etcd"})
		group := l.view.Facts.Groups[Role]
		if len(group.Seats) != 2 || len(group.Strangers) != 0 || l.health("main-2") == model.Healthy || !l.hasKept("main-3") {
			t.Errorf("after the leader left: %+v", l.view.Facts)
		}
	})
}

func TestRealUpgradeAndDowngrade(t *testing.T) {
	t.Parallel()
	l := newLab(t, "3.5.37", 3, nil)
	l.found()
	must(t, l.put("kept", 1))
	travel := func(target string, through ...string) {
		l.view.Target.Spec.Version = target
		for _, version := range through {
			l.pass()
			for _, node := range l.nodes() {
				if got := l.view.Facts.Members[memberOf(node)].Version; got != version || !l.hasKept(node) {
					t.Fatalf("on the way to %s, %s runs %s, want %s with its data", target, node, got, version)
				}
			}
		}
		if tasks := goalOf(t, l.view).Resources; len(tasks) != 0 {
			t.Fatalf("at %s there are still tasks: %+v", target, tasks)
		}
	}
	travel("3.7.4", "3.6.17", "3.7.4")

	// A downgrade that has reached one member is given up.
	l.view.Target.Spec.Version = "3.6.17"
	l.ensure(model.Before)
	l.roll("main-1")
	travel("3.7.4", "3.7.4")

	travel("3.5.37", "3.6.17", "3.5.37")
	l.join()
}

func TestRealRollbackWhileAnOldMemberRemains(t *testing.T) {
	t.Parallel()
	l := newLab(t, "3.6.17", 3, nil)
	l.found()
	l.view.Target.Spec.Version = "3.7.4"
	l.roll("main-1", "main-2")
	l.view.Target.Spec.Version = "3.6.17"
	if goal := goalOf(t, l.view); goal.Floor != "" || goal.Hold {
		t.Errorf("floor %q, hold %t", goal.Floor, goal.Hold)
	}
	l.pass()
}

func TestRealJoinDuringDowngrade(t *testing.T) {
	t.Parallel()
	l := newLab(t, "3.7.4", 3, nil)
	l.found()
	l.view.Target.Spec.Version = "3.6.17"
	l.ensure(model.Before)
	l.roll("main-1")
	node := addNode(l.view, l.subnet)
	l.ensure(model.Before)
	l.do(model.Step{Action: model.Admit, Member: memberOf(node)})
	l.start(node)
	l.awaitHealthy(node)
	l.do(model.Step{Action: model.Promote, Member: memberOf(node)})
	l.pass()
}

func TestRealCertificates(t *testing.T) {
	onEachMinor(t, func(t *testing.T, version string) {
		l := newLab(t, version, 1, nil)
		l.found()
		config, err := l.TLS(t.Context(), l.view)
		must(t, err)
		address := driver.AddressOf(l.view, "main-1")

		l.view.Target.Spec.TLS = &api.TLS{Names: []string{"etcd.example.com"}}
		l.stage("main-1")
		// A client that dials an address sends no server name.
		conn, err := tls.Dial("tcp", driver.HostPort(address, clientPort), config)
		must(t, err)
		defer conn.Close()
		if names := conn.ConnectionState().PeerCertificates[0].DNSNames; !slices.Contains(names, "etcd.example.com") {
			t.Errorf("the running member still serves a certificate for %v", names)
		}

		client := &http.Client{Transport: &http.Transport{TLSClientConfig: config, DisableKeepAlives: true}}
		if answer, err := client.Get(peerURL(address) + "/version"); err == nil {
			answer.Body.Close()
			t.Error("the peer port accepted a client's certificate")
		}
		answer, err := client.Post(ClientURL(address)+"/v3/kv/range", "application/json", strings.NewReader(`{"key": "YQ=="}`))
		must(t, err)
		defer answer.Body.Close()
		if answer.StatusCode != http.StatusOK {
			t.Errorf("the HTTP gateway answered %s", answer.Status)
		}
	})
}

func TestRealFullDatabase(t *testing.T) {
	onEachMinor(t, func(t *testing.T, version string) {
		l := newLab(t, version, 3, map[string]string{"quota-backend-bytes": "4000000"})
		l.found()
		l.await("the alarm", func() bool { return is(l.put("big", 400_000), rpctypes.ErrGRPCNoSpace) })
		l.await("a warning", func() bool { return len(l.view.Facts.Warnings) == 1 })
		if warning := l.view.Facts.Warnings[0]; !strings.Contains(warning, "drover defragment coord --compact") {
			t.Errorf("the warning is %q", warning)
		}
		l.awaitHealthy(l.nodes()...)

		l.view.Target.Chores = map[string]int{model.ChoreCompact: 1, model.ChoreDefragment: 1}
		l.ensure(model.Before)
		for _, node := range l.nodes() {
			l.do(model.Step{Action: model.Maintain, Member: memberOf(node), Chore: model.ChoreDefragment})
		}
		l.ensure(model.After)
		must(t, l.put("big", 400_000))
		if l.observe(); len(l.view.Facts.Warnings) != 0 {
			t.Errorf("still warned: %q", l.view.Facts.Warnings)
		}
	})
}

func TestRealRestoreAfterLostQuorum(t *testing.T) {
	onEachMinor(t, func(t *testing.T, version string) {
		l := newLab(t, version, 3, nil)
		l.found()
		must(t, l.put("kept", 1))
		l.stop("main-2", syscall.SIGKILL)
		must(t, l.running["main-3"].Process.Signal(syscall.SIGSTOP))
		l.await("the quorum to go", func() bool { return l.health("main-1") == model.Unhealthy && l.health("main-3") == model.HealthUnknown })
		if _, known := l.view.Facts.Groups[Role]; known {
			t.Error("a group is reported without a quorum")
		}
		var snapshot bytes.Buffer
		must(t, New().Backup(t.Context(), l.session, l.view, &snapshot))
		l.stop("main-1", syscall.SIGKILL)
		l.stop("main-3", syscall.SIGKILL)
		copied, err := os.ReadFile(filepath.Join(l.dir, "main-1", dataDir, "member/snap/db"))
		must(t, err)

		for _, data := range [][]byte{snapshot.Bytes(), copied} {
			l.write("b1", model.BackupFile, data)
			contents, err := New().Inspect(filepath.Join(l.dir, "b1", model.BackupFile))
			must(t, err)
			if contents.Position != 2 || contents.Version != version[:3]+".0" {
				t.Errorf("the backup holds %+v", contents)
			}
			l.restore(api.Backup{ID: "b1", Bytes: int64(len(data)), Position: contents.Position, Version: contents.Version}, 5_000_000_000)
			if l.view.Facts.Position <= 5_000_000_000 || !l.hasKept("main-2") {
				t.Errorf("restored to revision %d", l.view.Facts.Position)
			}
		}
		l.join()
	})
}

func TestRealRestoreIntoTheNextMinor(t *testing.T) {
	t.Parallel()
	l := newLab(t, "3.5.37", 1, nil)
	l.found()
	must(t, l.put("kept", 1))
	for _, version := range []string{"3.6.17", "3.7.4"} {
		var snapshot bytes.Buffer
		must(t, New().Backup(t.Context(), l.session, l.view, &snapshot))
		l.write("b1", model.BackupFile, snapshot.Bytes())
		l.view.Target.Spec.Version = version
		l.restore(api.Backup{ID: "b1", Bytes: int64(snapshot.Len())}, 0)
		l.await("the storage to follow", func() bool { return l.view.Facts.Resources[clusterVersionTask] == version[:3] })
		if !l.hasKept("main-1") {
			t.Fatalf("%s lacks the key", version)
		}
	}
}

func (l *lab) restore(backup api.Backup, beyond int64) {
	for _, node := range l.nodes() {
		l.stop(node, syscall.SIGKILL)
		must(l.t, os.RemoveAll(filepath.Join(l.dir, node, model.VolumesDir)))
	}
	l.view.State.Generation++
	l.view.Target.Restore = model.Restore{Generation: l.view.State.Generation, Backup: backup, Beyond: beyond}
	l.view.State.Members, l.view.Facts = map[model.MemberID]model.MemberMarks{}, noFacts()
	l.found()
}

func TestRealRefusedSettings(t *testing.T) {
	onEachMinor(t, func(t *testing.T, version string) {
		for setting, want := range map[string]string{
			"snapshot-cuont=5":          "flag provided but not defined: -snapshot-cuont",
			"snapshot-count=many":       `invalid value "many" for flag -snapshot-count`,
			"heartbeat-interval=900":    "should be at least as 5 times as --heartbeat-interval",
			"auto-compaction-mode=soon": "unknown auto-compaction-mode",
			"auth-token=magic":          "invalid auth options",
		} {
			key, value, _ := strings.Cut(setting, "=")
			l := newLab(t, version, 1, map[string]string{key: value})
			l.start("main-1")
			if err := l.running["main-1"].Wait(); err == nil {
				t.Fatalf("etcd took %s", setting)
			}
			if got := tellingLines(l.log("main-1")); !strings.Contains(got, want) || strings.Contains(got, "\n") {
				t.Errorf("%s: got %q, want one line with %q", setting, got, want)
			}
		}
	})
}
