//go:build e2e && linux

package monitor_test

import (
	"context"
	"crypto/tls"
	"net"
	"os"
	"runtime/debug"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/bench/planted"
	"github.com/drover/drover/e2e/harness"
	"github.com/drover/drover/internal/daemon"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/host"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/sim/farm"
	"github.com/drover/drover/internal/store"
	"github.com/drover/drover/internal/testenv"
)

const fleetSize = 10_000

// BenchmarkFleet runs a whole server over simulated three-node clusters for two minutes. In the
// first it observes each in full, as after any start. The figures include the simulation, whose
// own share is reported beside them.
func BenchmarkFleet(b *testing.B) {
	for b.Loop() {
		machines := farm.New()
		options := engine.Options{Home: b.TempDir(), Database: testenv.Database(b), Cache: b.TempDir(), Drivers: machines.Drivers(), Providers: machines.Providers()}
		bare := settledMegabytes(b)
		sample := planted.Fleet(b, machines, options, fleetSize)
		b.ReportMetric(settledMegabytes(b)-bare, "simulation-MB")
		b.ReportMetric(cpu(b, func() { replay(b, machines, sample) }).Seconds()/60, "simulation-cores")

		d, err := daemon.Start(b.Context(), daemon.Options{Engine: options})
		harness.Must(b, err)
		peak := 0.0
		minute := func() {
			for end := time.Now().Add(time.Minute); time.Now().Before(end); time.Sleep(250 * time.Millisecond) {
				peak = max(peak, residentMegabytes(b))
			}
		}
		b.ReportMetric(cpu(b, minute).Seconds()/60, "first-minute-cores")
		first := d.Monitor.Counts()
		b.ReportMetric(cpu(b, minute).Seconds()/60, "cores")
		second := d.Monitor.Counts()
		b.ReportMetric(float64(second.Probes+second.Examinations-first.Probes-first.Examinations), "checks/minute")
		b.ReportMetric(float64(second.Connections), "connections")
		b.ReportMetric(peak, "peak-MB")
		requireQuietAndHealthy(b, d.Engine.Store())
		harness.Must(b, d.Close())
	}
	b.ReportMetric(0, "ns/op")
}

// A through is a network of one agent.
type through struct{ host.Host }

func (t through) Dial(ctx context.Context, _, address string) (net.Conn, error) {
	return t.Host.Dial(ctx, address)
}

func (through) TLS(context.Context, *model.View) (*tls.Config, error) { return &tls.Config{}, nil }

// replay makes a minute's calls to the simulation, with no server.
func replay(b *testing.B, machines *farm.Farm, cluster model.Cluster) {
	ctx := b.Context()
	for range fleetSize {
		agent, err := machines.Connect(ctx, cluster.State.Machines["main-1"], host.Claim{Cluster: cluster.ID})
		harness.Must(b, err)
		state, err := agent.State(ctx)
		harness.Must(b, err)
		view := &model.View{ID: cluster.ID, State: cluster.State, Facts: model.Facts{Members: map[model.MemberID]model.MemberFacts{}, Groups: map[string]model.Group{}}}
		for id := range cluster.State.Members {
			view.Facts.Members[id] = model.MemberFacts{Process: state.Members[farm.Kind]}
		}
		harness.Must(b, machines.Drivers()[farm.Kind].Open(through{agent}).Observe(ctx, view))
		harness.Must(b, agent.Close())
	}
}

func requireQuietAndHealthy(b *testing.B, db *store.Store) {
	tallies, err := db.HealthTallies(b.Context())
	harness.Must(b, err)
	if len(tallies) != 1 || tallies[0].Health != api.Healthy || tallies[0].Drifted || tallies[0].Clusters != fleetSize {
		b.Fatalf("the fleet is %+v", tallies)
	}
	last, err := db.Events(b.Context(), api.EventQuery{Latest: true, Limit: 1})
	harness.Must(b, err)
	if last[0].Type != api.EventEnded {
		b.Fatalf("the monitor wrote %+v", last[0])
	}
}

func settledMegabytes(b *testing.B) float64 {
	debug.FreeOSMemory()
	return residentMegabytes(b)
}

func residentMegabytes(b *testing.B) float64 {
	text, err := os.ReadFile("/proc/self/statm")
	harness.Must(b, err)
	pages, err := strconv.Atoi(strings.Fields(string(text))[1])
	harness.Must(b, err)
	return float64(pages*os.Getpagesize()) / 1e6
}
