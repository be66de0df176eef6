//go:build e2e

// Package cloud_test measures the making of machines through the real API, engine and Hetzner
// provider. The cloud is the emulator, with Hetzner's request limit, and the machines are simulated.
package cloud_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/e2e/cloud/backing"
	"github.com/drover/drover/e2e/cloud/fakehetzner"
	"github.com/drover/drover/e2e/harness"
	"github.com/drover/drover/internal/daemon"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/provider"
	"github.com/drover/drover/internal/provider/cloud"
	"github.com/drover/drover/internal/provider/cloud/cloudtest"
	"github.com/drover/drover/internal/provider/hetzner"
	"github.com/drover/drover/internal/provider/ssh/script"
	"github.com/drover/drover/internal/sim/farm"
)

const (
	perMachine = 10 * time.Second
	many       = 30
	// mostRatio is the promise.
	mostRatio = 1.5
)

// simulated hosts take the place of SSH, since thirty real ones would measure this computer's cores.
type simulated struct {
	*farm.Farm
}

func (simulated) Shell(context.Context, model.Machine, provider.Session) (int, error) {
	return 0, errors.ErrUnsupported
}

func (simulated) Ask(context.Context, model.Machine, script.Job) (script.Answer, error) {
	return script.Answer{}, nil
}

// create returns the time from the request until all machines are ready, and the requests to the cloud.
func create(b *testing.B, count int, volumes map[string]api.Volume) (time.Duration, int) {
	machines := new(backing.Memory)
	fake, subject := fakehetzner.Serve(b, machines, fakehetzner.Settings{Create: perMachine, Action: time.Second}, new(cloudtest.Trap).Wrap)
	hosts, ledger := farm.New(), new(engine.Ledger)
	source := &timed{Provider: cloud.New(hetzner.New(hetzner.Options{}), cloud.Options{Hosts: simulated{Farm: hosts}, Ledger: ledger}), ready: make(chan struct{}, count)}
	server, err := daemon.Start(b.Context(), daemon.Options{Engine: engine.Options{
		Home: b.TempDir(), Cache: b.TempDir(), Ledger: ledger, Drivers: hosts.Drivers(), Providers: map[string]provider.Provider{api.HetznerProvider: source},
	}})
	harness.Must(b, err)
	defer server.Close()
	issued, err := server.Parts.Access.CreateToken(b.Context(), api.TokenRequest{Name: "bench", Role: api.RoleAdmin})
	harness.Must(b, err)
	client := api.NewClient(server.URL, nil).WithToken(issued.Secret)
	spec := farm.Spec(count)
	spec.Pools["main"] = api.Pool{Count: count, Provider: "cloud", Zones: subject.Zones[:1], Volumes: volumes}

	began := time.Now()
	_, err = client.Submit(b.Context(), api.Submission{Request: api.Request{Manifest: &api.Manifest{
		APIVersion: api.Version, Name: "bench", Providers: map[string]api.Provider{"cloud": subject.Config}, Clusters: map[string]api.Spec{"bench": spec},
	}}})
	harness.Must(b, err)
	for range count {
		select {
		case <-source.ready:
		case <-time.After(harness.Patience):
			b.Fatalf("only %d of %d machines were made", hosts.Counts().Machines, count)
		}
	}
	took := time.Since(began)
	if refused := fake.Refusals("rate_limit_exceeded"); refused > 0 || len(machines.Machines()) != count {
		b.Fatalf("%d machines exist, and %d requests were over the limit", len(machines.Machines()), refused)
	}
	return took, fake.Requests("")
}

// timed says when each machine is ready.
type timed struct {
	*cloud.Provider
	ready chan struct{}
}

func (t *timed) Ensure(ctx context.Context, machine model.Machine) (model.Location, error) {
	location, err := t.Provider.Ensure(ctx, machine)
	if err == nil {
		t.ready <- struct{}{}
	}
	return location, err
}

// BenchmarkCreate sets thirty machines beside one.
func BenchmarkCreate(b *testing.B) {
	for _, disks := range []struct {
		name    string
		volumes map[string]api.Volume
	}{{"plain", nil}, {"with-volumes", map[string]api.Volume{"data": {Size: "10Gi"}}}} {
		b.Run(disks.name, func(b *testing.B) {
			for b.Loop() {
				one, few := create(b, 1, disks.volumes)
				all, requests := create(b, many, disks.volumes)
				ratio := all.Seconds() / one.Seconds()
				b.ReportMetric(0, "ns/op")
				b.ReportMetric(one.Seconds(), "s/one")
				b.ReportMetric(all.Seconds(), "s/thirty")
				b.ReportMetric(ratio, "ratio")
				b.ReportMetric(float64(few), "requests/one")
				b.ReportMetric(float64(requests), "requests/thirty")
				if ratio > mostRatio {
					b.Errorf("thirty machines take %.2f times as long as one, which is more than %.1f", ratio, mostRatio)
				}
			}
		})
	}
}
