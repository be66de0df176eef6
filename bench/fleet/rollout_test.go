//go:build e2e && linux

// Package fleet_test measures rollouts through the real API, store and engine, on simulated machines.
package fleet_test

import (
	"flag"
	"fmt"
	"os"
	"runtime/debug"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/bench/contest"
	"github.com/drover/drover/bench/planted"
	"github.com/drover/drover/e2e/harness"
	"github.com/drover/drover/internal/daemon"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/queue/baseline"
	"github.com/drover/drover/internal/sim/farm"
	"github.com/drover/drover/internal/testenv"
)

var (
	large    = flag.Int("clusters", 10_000, "the larger fleet, which is ten times the smaller")
	parallel = flag.Int("parallel-targets", 100, "how many targets run at once")
)

// bareCommits is how many each of the baseline's jobs makes.
const bareCommits = 10

// A service is servers on one database, with a fleet of three-node clusters.
type service struct {
	*testing.B
	client   *api.Client
	machines *farm.Farm
	servers  []*daemon.Daemon
	clusters int
}

func start(b *testing.B, database string, replicas, clusters int) *service {
	s := &service{B: b, machines: farm.New(), clusters: clusters}
	options := daemon.Options{Engine: engine.Options{
		Home: b.TempDir(), Database: database, Cache: b.TempDir(), Drivers: s.machines.Drivers(), Providers: s.machines.Providers(),
	}}
	options.Settings.Access.Rate = 1_000_000
	planted.Fleet(b, s.machines, options.Engine, clusters)
	for range replicas {
		server, err := daemon.Start(b.Context(), options)
		harness.Must(b, err)
		s.servers = append(s.servers, server)
	}
	issued, err := s.servers[0].Parts.Access.CreateToken(b.Context(), api.TokenRequest{Name: "bench", Role: api.RoleAdmin})
	harness.Must(b, err)
	s.client = api.NewClient(s.servers[0].URL, nil).WithToken(issued.Secret)
	return s
}

func (s *service) close() {
	for _, server := range s.servers {
		harness.Must(s, server.Close())
	}
}

func (s *service) spec(name string) api.RolloutSpec {
	return api.RolloutSpec{
		APIVersion: api.Version, Name: name, Select: api.Selection{Include: []api.Selector{{Kind: farm.Kind}}},
		Change: api.Amendment{"config": []byte(`{"size": "` + name + `"}`)},
		Waves:  []api.WaveSpec{{Size: "1"}, {Size: api.RestOfFleet, Parallel: api.Share(fmt.Sprint(*parallel))}},
	}
}

// roll changes a setting on every cluster, which restarts each member.
func (s *service) roll() time.Duration {
	starts, began := s.machines.Counts().Starts, time.Now()
	rollout, err := s.client.StartRollout(s.Context(), s.spec("timed"))
	for ; err == nil && !rollout.State.Ended() && rollout.State != api.RolloutPaused; rollout, err = s.client.Rollout(s.Context(), "timed") {
		time.Sleep(50 * time.Millisecond)
	}
	took := time.Since(began)
	if restarts := s.machines.Counts().Starts - starts; err != nil || rollout.Counts.Succeeded != s.clusters || restarts != 3*s.clusters {
		s.Fatalf("after %d restarts: %+v, %v", restarts, rollout, err)
	}
	return took
}

// single returns the median cost of querying, and of canceling, one target of a rollout that waits.
func (s *service) single() (query, cancel time.Duration) {
	const samples = 50
	spec := s.spec("idle")
	spec.Waves[0].Approval, spec.Waves[1].Approval = true, true
	_, err := s.client.StartRollout(s.Context(), spec)
	harness.Must(s, err)
	times := contest.Times{}
	for i := range samples {
		position := i * s.clusters / samples
		name, began := fmt.Sprintf("c-%05d", position), time.Now()
		_, err := s.client.RolloutTargets(s.Context(), "idle", api.TargetQuery{Cluster: name})
		harness.Must(s, err)
		times.Add("query", time.Since(began))
		began = time.Now()
		_, err = s.client.SteerRollout(s.Context(), "idle", api.RolloutCancel, api.Steering{Clusters: []string{name}})
		harness.Must(s, err)
		times.Add("cancel", time.Since(began))
	}
	return contest.Median(times["query"]), contest.Median(times["cancel"])
}

// watched returns the highest resident memory of this process during some work, and its processor time.
func watched(work func()) (megabytes float64, cpu time.Duration) {
	spent := func() time.Duration {
		var usage syscall.Rusage
		_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
		return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	debug.FreeOSMemory()
	done, before := make(chan struct{}), spent()
	var sampling sync.WaitGroup
	sampling.Go(func() {
		for {
			var size, resident int
			text, _ := os.ReadFile("/proc/self/statm")
			_, _ = fmt.Sscan(string(text), &size, &resident)
			megabytes = max(megabytes, float64(resident*os.Getpagesize())/1e6)
			select {
			case <-done:
				return
			case <-time.After(50 * time.Millisecond):
			}
		}
	})
	defer sampling.Wait()
	defer close(done)
	work()
	return megabytes, spent() - before
}

// BenchmarkRollout rolls over two fleets, one ten times the other, beside bare River jobs. The
// memory is that of one process with all the replicas, and with the simulated machines too.
func BenchmarkRollout(b *testing.B) {
	for _, setup := range []struct {
		name     string
		postgres bool
		replicas int
	}{{"sqlite", false, 1}, {"postgres-1", true, 1}, {"postgres-3", true, 3}} {
		b.Run(setup.name, func(b *testing.B) {
			fresh := func() string { return "" }
			if setup.postgres {
				server := testenv.StartPostgres(b)
				fresh = func() string { return server.Database(b) }
			}
			for b.Loop() {
				measure(b, fresh, setup.replicas)
			}
		})
	}
}

func measure(b *testing.B, fresh func() string, replicas int) {
	var took [2]time.Duration
	for i, size := range []string{"small", "large"} {
		s := start(b, fresh(), replicas, []int{*large / 10, *large}[i])
		megabytes, cpu := watched(func() { took[i] = s.roll() })
		query, cancel := s.single()
		s.close()
		b.ReportMetric(took[i].Seconds(), size+"-s")
		b.ReportMetric(megabytes, size+"-MB")
		b.ReportMetric(cpu.Seconds()*1000/float64(s.clusters), size+"-cpu-ms/target")
		b.ReportMetric(query.Seconds()*1000, size+"-query-ms")
		b.ReportMetric(cancel.Seconds()*1000, size+"-cancel-ms")
	}
	bare, err := baseline.Start(b.Context(), b.TempDir(), fresh())
	harness.Must(b, err)
	jobs := *large / 5
	var bareTook time.Duration
	_, cpu := watched(func() { bareTook, err = bare.Run(b.Context(), jobs, bareCommits) })
	harness.Must(b, err)
	harness.Must(b, bare.Close())
	rate, bareRate := float64(*large)/took[1].Seconds(), float64(jobs)/bareTook.Seconds()
	b.ReportMetric(took[1].Seconds()/took[0].Seconds(), "large/small")
	b.ReportMetric(rate, "targets/s")
	b.ReportMetric(bareRate, "bare-jobs/s")
	b.ReportMetric(cpu.Seconds()*1000/float64(jobs), "bare-cpu-ms/job")
	b.ReportMetric(rate/bareRate, "of-bare-rate")
	b.ReportMetric(0, "ns/op")
}
