//go:build e2e && linux

package ssh_test

import (
	"context"
	"strings"
	"testing"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/client/pkg/v3/transport"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"

	"github.com/drover/drover/api"
	"github.com/drover/drover/bench/contest"
	"github.com/drover/drover/e2e/harness"
	"github.com/drover/drover/e2e/lab"
)

// unchangedRuns is how often a turn times a run with nothing to do, which is short and so noisy.
const unchangedRuns = 3

// A tool keeps one etcd cluster on the hosts, from begin to end.
type tool interface {
	begin()
	// apply says whether the tool, by its own account, changed anything.
	apply(version string) (took time.Duration, changed bool)
	client() transport.TLSInfo
	backedUp() bool
	end()
}

// BenchmarkAnsible creates and upgrades etcd on the same three hosts, reinstalled for each turn.
func BenchmarkAnsible(b *testing.B) {
	tb := contest.Quiet(b)
	l := lab.New(tb)
	hosts := rack{tb, l.Hosts(3, lab.Options{Systemd: true})}
	home := newHome(tb)
	home.Providers = map[string]api.Provider{"rack": l.Provider(hosts.hosts...)}
	ansible := &playbook{lab: l, hosts: hosts.hosts, program: installAnsible(tb), etcd: map[string]string{
		oldVersion: etcdProgram(home, oldVersion), newVersion: etcdProgram(home, newVersion),
	}}
	contest.Run(b, [2]contest.Side{
		{Name: "drover", Turn: func() contest.Times { return hosts.turn(drover{&harness.Cluster{Home: home, Name: "coord"}}) }},
		{Name: "ansible", Turn: func() contest.Times { return hosts.turn(ansible) }},
	})
}

type drover struct{ *harness.Cluster }

func (drover) begin() {}

func (d drover) apply(version string) (time.Duration, bool) {
	d.Spec = etcdOn("rack", version)
	result := d.Apply()
	return result.Took, !strings.Contains(result.Stdout+result.Stderr, "No changes")
}

func (d drover) client() transport.TLSInfo {
	env := d.Env()
	return transport.TLSInfo{CertFile: env["ETCDCTL_CERT"], KeyFile: env["ETCDCTL_KEY"], TrustedCAFile: env["ETCDCTL_CACERT"]}
}

func (d drover) backedUp() bool {
	return len(harness.JSON[struct{ Backups []api.Backup }](d.Home, "backup", "list", d.Name).Backups) > 0
}

func (d drover) end() { d.Do("destroy") }

// A rack judges both tools by what their hosts do.
type rack struct {
	testing.TB
	hosts []*lab.Host
}

func (r rack) turn(t tool) contest.Times {
	for _, host := range r.hosts {
		host.Rebuild()
		host.Trust()
		host.Run("systemctl is-system-running --wait")
	}
	t.begin()
	times := contest.Times{}
	timed := func(task, version string, changes bool) {
		before := r.processes()
		took, changed := t.apply(version)
		for at, now := range r.processes() {
			if changed != changes || now == "" || (now != before[at]) != changes {
				r.Fatalf("%s: the tool's word on a change is %t, and etcd on %s went from %q to %q", task, changed, r.hosts[at].Address, before[at], now)
			}
		}
		times.Add(task, took)
	}
	timed("create", oldVersion, true)
	client := t.client()
	r.on(r.hosts[0], client, func(ctx context.Context, conn *grpc.ClientConn) error {
		_, err := pb.NewKVClient(conn).Put(ctx, &pb.PutRequest{Key: []byte("witness")})
		return err
	})
	r.requireServing(client, oldVersion)
	for range unchangedRuns {
		timed("unchanged", oldVersion, false)
	}
	timed("upgrade", newVersion, true)
	r.requireServing(client, newVersion)
	if !t.backedUp() {
		r.Fatal("the upgrade took no backup")
	}
	t.end()
	return times
}

// processes gives, for each host, the id of an etcd that runs in a systemd service and not as root.
func (r rack) processes() (ids []string) {
	for _, host := range r.hosts {
		ids = append(ids, host.Run(`ps -e -o pid=,uid=,unit:200=,comm= | while read pid uid unit name; do
			case $uid:$unit:$name in 0:*) ;; *.service:etcd*) echo $pid ;; esac; done`))
	}
	return ids
}

// requireServing asks each member once, since a tool must not return before they serve.
func (r rack) requireServing(client transport.TLSInfo, version string) {
	series := version[:strings.LastIndexByte(version, '.')]
	for _, host := range r.hosts {
		r.on(host, client, func(ctx context.Context, conn *grpc.ClientConn) error {
			status, err := pb.NewMaintenanceClient(conn).Status(ctx, &pb.StatusRequest{})
			harness.Must(r, err)
			if status.GetVersion() != version || version == newVersion && !strings.HasPrefix(status.GetStorageVersion(), series) {
				r.Fatalf("%s should run %s, and says %v", host.Address, version, status)
			}
			read, err := pb.NewKVClient(conn).Range(ctx, &pb.RangeRequest{Key: []byte("witness")})
			if err == nil && read.GetCount() != 1 {
				r.Fatalf("%s lacks the key that was written", host.Address)
			}
			return err
		})
		r.on(host, transport.TLSInfo{TrustedCAFile: client.TrustedCAFile}, func(ctx context.Context, conn *grpc.ClientConn) error {
			if _, err := pb.NewMaintenanceClient(conn).Status(ctx, &pb.StatusRequest{}); err == nil {
				r.Fatalf("%s serves a client that has no certificate", host.Address)
			}
			return nil
		})
	}
}

func (r rack) on(host *lab.Host, client transport.TLSInfo, use func(context.Context, *grpc.ClientConn) error) {
	config, err := client.ClientConfig()
	harness.Must(r, err)
	conn, err := grpc.NewClient("passthrough:///"+host.Address+":2379", grpc.WithNoProxy(), grpc.WithTransportCredentials(credentials.NewTLS(config)))
	harness.Must(r, err)
	defer conn.Close()
	ctx, cancel := context.WithTimeout(r.Context(), time.Minute)
	defer cancel()
	harness.Must(r, use(ctx, conn))
}
