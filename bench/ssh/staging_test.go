//go:build e2e && linux

package ssh_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/bench/contest"
	"github.com/drover/drover/e2e/harness"
	"github.com/drover/drover/e2e/lab"
	"github.com/drover/drover/internal/model"
)

const (
	roundTrip = 100 * time.Millisecond
	few, many = 3, 30
)

// BenchmarkStaging applies an etcd cluster to each three hosts. Only the distance is simulated:
// every host runs sshd, is sent the agent and etcd, and does its work on this computer's cores.
func BenchmarkStaging(b *testing.B) {
	tb := contest.Quiet(b)
	l := lab.New(tb)
	hosts := l.Hosts(many, lab.Options{})
	var distant []api.Host
	for _, host := range hosts {
		distant = append(distant, host.Proxy(roundTrip).Entry())
	}
	home := newHome(tb)
	side := func(count int) contest.Side {
		return contest.Side{Name: fmt.Sprint(count, "hosts"), Turn: func() contest.Times {
			home.Providers = map[string]api.Provider{"rack": l.Provider().WithHosts(distant[:count]...)}
			return stage(home, hosts[:count])
		}}
	}
	contest.Run(b, [2]contest.Side{side(few), side(many)})
}

// stage times one apply from its start: to its last accepted plan, which follows preflight, and to
// its last staged member. The apply then goes on, to show that what it staged runs.
func stage(home *harness.Home, hosts []*lab.Host) contest.Times {
	clusters := map[string]api.Spec{}
	for at := range len(hosts) / 3 {
		clusters[fmt.Sprint("coord", at)] = etcdOn("rack", oldVersion)
	}
	file := home.Manifest("fleet", clusters)
	for _, host := range hosts {
		harness.Equal(home, "what an earlier turn left", host.Run("find /var/lib -maxdepth 1 -name 'drover*'"), "")
	}
	began := time.Now()
	home.Run("apply", "-f", file, "--yes")
	var preflight, staging time.Duration
	staged := map[string]bool{}
	for name := range clusters {
		for _, event := range harness.JSON[struct{ Events []api.Event }](home, "events", name).Events {
			switch since := event.Time.Sub(began); {
			case event.Type == api.EventAccepted:
				preflight = max(preflight, since)
			case event.Type == api.EventStepDone && event.Step.Action == string(model.Stage) && since > 0:
				staging, staged[name+"/"+event.Step.Node] = max(staging, since), true
			}
		}
	}
	harness.Equal(home, "the nodes that were staged", len(staged), len(hosts))
	for _, host := range hosts {
		harness.Equal(home, "the etcds on "+host.Options.Name, host.Run("pgrep --count --exact etcd"), "1")
	}
	home.Run("destroy", "-f", file, "--yes")
	return contest.Times{"preflight": {preflight}, "staged": {staging}}
}
