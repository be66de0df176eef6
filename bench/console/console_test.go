//go:build e2e

// Package console_test measures the console's pages over HTTP, on the real store with simulated machines.
package console_test

import (
	"flag"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/bench/contest"
	"github.com/drover/drover/bench/planted"
	"github.com/drover/drover/e2e/harness"
	"github.com/drover/drover/internal/daemon"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/sim/farm"
	"github.com/drover/drover/internal/testenv"
)

var large = flag.Int("clusters", 10_000, "the larger fleet, which is ten times the smaller")

const (
	samples   = 101
	mostBytes = 300_000
)

// A site is a server with a fleet, and a rollout over all of it that waits after its first wave.
type site struct {
	*testing.B
	url     string
	browser *http.Client
}

func start(b *testing.B, clusters int) *site {
	machines := farm.New()
	options := daemon.Options{Engine: engine.Options{
		Home: b.TempDir(), Database: testenv.Database(b), Cache: b.TempDir(), Drivers: machines.Drivers(), Providers: machines.Providers(),
	}}
	// The larger fleet's checks would slow both sides alike.
	options.Settings.Access.Rate, options.Settings.Monitor.Interval = 1_000_000, 24*time.Hour
	planted.Fleet(b, machines, options.Engine, clusters)
	server, err := daemon.Start(b.Context(), options)
	harness.Must(b, err)
	b.Cleanup(func() { harness.Must(b, server.Close()) })
	issued, err := server.Parts.Access.CreateToken(b.Context(), api.TokenRequest{Name: "bench", Role: api.RoleAdmin})
	harness.Must(b, err)
	client := api.NewClient(server.URL, nil).WithToken(issued.Secret)
	rollout, err := client.StartRollout(b.Context(), api.RolloutSpec{
		APIVersion: api.Version, Name: "all", Select: api.Selection{Include: []api.Selector{{Kind: farm.Kind}}},
		Change: api.Amendment{"version": []byte(`"1.0.1"`)},
		Waves:  []api.WaveSpec{{Size: "10", Parallel: "10"}, {Size: "10%", Approval: true}, {Size: api.RestOfFleet}},
	})
	for ; err == nil && rollout.WaitsFor != api.ObstacleApproval && !rollout.State.Ended(); rollout, err = client.Rollout(b.Context(), "all") {
		time.Sleep(50 * time.Millisecond)
	}
	harness.Must(b, err)
	jar, err := cookiejar.New(nil)
	harness.Must(b, err)
	s := &site{b, server.URL, &http.Client{Jar: jar}}
	began := time.Now()
	response, err := s.browser.PostForm(s.url+"/login", url.Values{"token": {issued.Secret}})
	harness.Must(b, err)
	response.Body.Close()
	b.Logf("the first look at %d clusters, which counts them all, took %s", clusters, time.Since(began).Round(time.Millisecond))
	return s
}

func (s *site) load(path, want string) (took time.Duration, bytes int) {
	began := time.Now()
	response, err := s.browser.Get(s.url + path)
	harness.Must(s, err)
	defer response.Body.Close()
	page, err := io.ReadAll(response.Body)
	if took = time.Since(began); err != nil || !strings.Contains(string(page), want) || len(page) >= mostBytes {
		s.Fatalf("%s has %d bytes, and must say %q in less than %d: %v", path, len(page), want, mostBytes, err)
	}
	return took, len(page)
}

// BenchmarkPages loads each page from two fleets in turn, one ten times the other. The search
// matches nothing, and so has to read every name.
func BenchmarkPages(b *testing.B) {
	sites := [2]*site{start(b, *large/10), start(b, *large)}
	for _, page := range [][3]string{
		{"fleet", "/", "c-00049"}, {"rollout", "/rollouts/all", "Wave 2 waits for approval"}, {"search", "/?q=nothing", "No cluster matches"},
	} {
		b.Run(page[0], func(b *testing.B) {
			var times [2][]time.Duration
			var bytes [2]int
			for b.Loop() {
				for i := range 2 * samples {
					took, size := sites[i%2].load(page[1], page[2])
					times[i%2], bytes[i%2] = append(times[i%2], took), size
				}
			}
			for i, size := range []string{"small", "large"} {
				b.ReportMetric(contest.Median(times[i]).Seconds()*1e3, size+"-ms")
				b.ReportMetric(float64(bytes[i])/1e3, size+"-KB")
			}
			b.ReportMetric(float64(contest.Median(times[1]))/float64(contest.Median(times[0])), "large/small")
			b.ReportMetric(0, "ns/op")
		})
	}
}
