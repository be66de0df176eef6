//go:build e2e && linux

package monitor_test

import (
	"os/exec"
	"testing"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/bench/contest"
	"github.com/drover/drover/e2e/harness"
	"github.com/drover/drover/e2e/lab"
	"github.com/drover/drover/internal/driver"
	"github.com/drover/drover/internal/driver/etcd"
	"github.com/drover/drover/internal/driver/haproxy"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/provider"
	"github.com/drover/drover/internal/provider/ssh"
)

const checksInTurn = 20

// A redialler can drop all of its SSH connections, as the pool does in a fleet beyond its size.
type redialler struct {
	*ssh.Provider
	options ssh.Options
}

func (r *redialler) hangUp() {
	_ = r.Close()
	r.Provider = ssh.New(r.options)
}

// BenchmarkCheck reports the server's processor time for one check of three etcd members on SSH
// hosts, with its reads of the store, beside that of OpenSSH's client running true on one host.
func BenchmarkCheck(b *testing.B) {
	tb, ctx := contest.Quiet(b), b.Context()
	l := lab.New(tb)
	hosts := l.Hosts(3, lab.Options{})
	c := &harness.Cluster{Home: harness.New(tb), Name: "coord", Spec: api.Spec{
		Kind: "etcd", Version: "3.6.17", Update: api.Update{Settle: "0s"}, Pools: map[string]api.Pool{"main": {Count: 3, Provider: "rack"}},
	}}
	c.Providers = map[string]api.Provider{"rack": l.Provider(hosts...)}
	c.Apply()

	ledger := new(engine.Ledger)
	rack := &redialler{options: ssh.Options{Installation: ledger.Installation, HostKeys: ledger, Home: c.Root, Getenv: func(string) string { return "" }}}
	rack.Provider = ssh.New(rack.options)
	e, err := engine.Open(ctx, engine.Options{
		Home: c.Dir, Cache: b.TempDir(), Ledger: ledger,
		Drivers: map[string]driver.Driver{"etcd": haproxy.Front(etcd.New())}, Providers: map[string]provider.Provider{api.SSHProvider: rack},
	})
	harness.Must(tb, err)
	defer e.Close()

	read := func() model.Record {
		record, err := e.Store().Record(ctx, c.Name)
		harness.Must(tb, err)
		_, err = e.Store().Condition(ctx, record.Cluster.ID)
		harness.Must(tb, err)
		return record
	}
	var lookout *engine.Lookout
	examine := func() {
		found, err := e.Examine(ctx, read())
		harness.Must(tb, err)
		harness.Equal(c.Home, "the health", found.Health, api.Healthy)
		lookout = found.Lookout
		rack.hangUp()
	}
	probe := func() { harness.Equal(c.Home, "whether it is unchanged", lookout.Unchanged(ctx, read()), true) }
	hangUp := func() {
		lookout.HangUp()
		rack.hangUp()
	}
	times := contest.Times{}
	measure := func(name string, check func()) {
		times.Add(name, cpu(tb, func() {
			for range checksInTurn {
				check()
			}
		})/checksInTurn)
	}
	for b.Loop() {
		measure("full", examine)
		measure("probe-new", func() { probe(); hangUp() })
		probe()
		measure("probe-kept", probe)
		hangUp()
		times.Add("ssh-true", sshTrue(tb, l, hosts[0]))
	}
	for name, samples := range times {
		b.ReportMetric(contest.Median(samples).Seconds()*1000, name+"-cpu-ms")
	}
	// In a large fleet no connection is kept, and one check in ten is a full one.
	each := (9*contest.Median(times["probe-new"]) + contest.Median(times["full"])) / 10
	b.ReportMetric(float64(time.Minute/each), "clusters/core")
	b.ReportMetric(0, "ns/op")
}

func sshTrue(tb testing.TB, l *lab.Lab, to *lab.Host) time.Duration {
	var spent time.Duration
	for range checksInTurn {
		command := exec.CommandContext(tb.Context(), "ssh", "-F", "/dev/null", "-i", l.KeyFile, "-o", "IdentityAgent=none", "-o", "BatchMode=yes",
			"-o", "UserKnownHostsFile="+l.KnownHosts, lab.SudoUser+"@"+to.Address, "true")
		if output, err := command.CombinedOutput(); err != nil {
			tb.Fatalf("ssh: %v: %s", err, output)
		}
		spent += command.ProcessState.UserTime() + command.ProcessState.SystemTime()
	}
	return spent / checksInTurn
}
