//go:build e2e

package console_test

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"github.com/drover/drover/api"
	"github.com/drover/drover/e2e/harness"
	"github.com/drover/drover/internal/catalogue"
	"github.com/drover/drover/internal/daemon"
	"github.com/drover/drover/internal/driver"
	"github.com/drover/drover/internal/driver/app"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/pack/builtin"
	"github.com/drover/drover/internal/sim/farm"
	"github.com/drover/drover/internal/testenv"
)

var screenshots = flag.String("screenshots", "", "save a picture of each page in this `folder`")

// capture checks that the page fits a desk and a phone, in both themes, and that its controls have names.
func (b *browser) capture(name string) {
	b.Helper()
	if unnamed := value[[]string](b, `[...document.querySelectorAll("a, button, select, textarea, input:not([type=hidden])")]
		.filter(e => !(e.labels?.length || e.ariaLabel || e.title || e.textContent.trim())).map(e => e.outerHTML)`); len(unnamed) > 0 {
		b.Errorf("%s has controls with no name: %q", name, unnamed)
	}
	for _, look := range []struct {
		name, scheme string
		width        int64
	}{{"phone", "light", 390}, {"dark", "dark", 1360}, {"light", "light", 1360}} {
		_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
			Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: look.scheme}},
		})
		harness.Must(b, err)
		b.do(chromedp.EmulateViewport(look.width, 800))
		if width := value[int64](b, `(scrollTo(0, 0), document.documentElement.scrollWidth)`); width > look.width {
			b.Errorf("%s is %d pixels wide in a window of %d", name, width, look.width)
		}
		if *screenshots != "" {
			picture, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
			harness.Must(b, err)
			harness.Must(b, os.WriteFile(filepath.Join(*screenshots, name+"-"+look.name+".png"), picture, 0o600))
		}
	}
}

// brokers is the farm's driver with the report of a Kafka cluster.
type brokers struct{ driver.Driver }

func (b brokers) Open(network driver.Network) driver.Session { return reporter{b.Driver.Open(network)} }

type reporter struct{ driver.Session }

func (reporter) Report(_ context.Context, view *model.View, status *api.Status) {
	status.Kafka = &api.KafkaStatus{
		MetadataVersion: "4.1-IV1", Finalized: true, UnderReplicated: []string{"orders/7", "orders/9"}, UnderReplicatedCount: 2,
		Listeners: map[string]api.ListenerStatus{"clients": {Security: api.SecurityMTLS, Bootstrap: "10.0.1.4:9092,10.0.2.4:9092"}},
		Moves:     &api.MoveStatus{Partitions: 14, BytesLeft: 31 << 30, Throttle: 50 << 20, Estimate: 11 * time.Minute},
	}
	for i, node := range view.Target.Nodes {
		status.Kafka.Quorum = append(status.Kafka.Quorum, api.VoterStatus{Node: node.Name, ID: i + 1, Leader: i == 0})
		status.Kafka.Brokers = append(status.Kafka.Brokers, api.BrokerStatus{
			Node: node.Name, ID: i + 1, Rack: node.Zone, Version: view.Target.Spec.Version, FileSettings: "in-sync", LiveSettings: "in-sync",
			Replicas: 212, Leaders: 71, State: []string{"serving", "draining"}[i/4],
			Volumes: []api.VolumeStatus{{Name: "d1", State: "online", Replicas: 212, UsedBytes: 310 << 30, FreeBytes: 690 << 30}},
		})
	}
}

// A showroom is a server with a simulated fleet, in which much is going on.
type showroom struct {
	*testing.T
	*daemon.Daemon
	options  daemon.Options
	machines *farm.Farm
	client   *api.Client
	token    string
}

func newShowroom(t *testing.T, file *api.Manifest) *showroom {
	s, library := &showroom{T: t, machines: farm.New()}, catalogue.NewLibrary(builtin.FS)
	quorum := s.machines.Drivers()[farm.Kind]
	s.options.Engine = engine.Options{
		Home: t.TempDir(), Database: testenv.Database(t), Cache: t.TempDir(), Providers: s.machines.Providers(), Library: library,
		Drivers: map[string]driver.Driver{farm.Kind: quorum, "etcd": quorum, "kubernetes": quorum, "kafka": brokers{quorum}, api.AppKind: app.New(library.Find)},
	}
	s.options.Engine.Providers[api.EC2Provider] = farm.NewCloud(s.machines)
	s.options.Settings.Monitor.Interval = 15 * time.Second
	s.start()
	t.Cleanup(func() { harness.Must(t, s.Close()) })
	issued, err := s.Parts.Access.CreateToken(t.Context(), api.TokenRequest{Name: "alice", Role: api.RoleAdmin})
	harness.Must(t, err)
	s.token, s.client = issued.Secret, api.NewClient(s.URL, nil).WithToken(issued.Secret)
	for _, operation := range s.submit(api.Request{Manifest: file}) {
		_, err := s.client.Wait(t.Context(), operation.ID)
		harness.Must(t, err)
	}
	return s
}

func (s *showroom) start() {
	var err error
	s.Daemon, err = daemon.Start(s.Context(), s.options)
	harness.Must(s, err)
	s.options.Settings.Listen = strings.TrimPrefix(s.URL, "http://")
}

func (s *showroom) submit(request api.Request) []api.Operation {
	accepted, err := s.client.Submit(s.Context(), api.Submission{Request: request})
	harness.Must(s, err)
	return accepted.Operations
}

func (s *showroom) edit(cluster, patch string) string {
	return s.submit(api.Request{Commands: []api.Command{{Verb: api.VerbEdit, Cluster: cluster, Patch: patch}}})[0].ID
}

func shop() *api.Manifest {
	file := &api.Manifest{APIVersion: api.Version, Name: "shop", Clusters: map[string]api.Spec{}}
	add := func(name, kind, version, env string, nodes int) {
		spec := farm.Spec(nodes)
		spec.Kind, spec.Version, spec.Labels, spec.Repair = kind, version, map[string]string{"env": env}, &api.Repair{Mode: "off"}
		spec.Config = map[string]string{farm.TLS: "yes"}
		file.Clusters[name] = spec
	}
	add("apps-eu", "kubernetes", "1.33.4", "prod", 5)
	add("apps-us", "kubernetes", "1.32.9", "prod", 5)
	add("billing", "etcd", "3.5.37", "prod", 3)
	add("coord", "etcd", "3.6.17", "prod", 5)
	add("events", "kafka", "4.2.2", "prod", 5)
	add("events-staging", "kafka", "4.1.1", "staging", 3)
	file.Providers = map[string]api.Provider{"frankfurt": {Kind: api.EC2Provider, Region: "eu-central-1"}}
	file.Clusters["events"].Pools["main"] = api.Pool{
		Count: 5, Zones: []string{"a", "b", "c"}, Provider: "frankfurt", Machine: &api.Machine{Type: "m7i.2xlarge"}, Autoscale: &api.Autoscale{Min: 3, Max: 9},
	}
	for i := range 36 {
		add(fmt.Sprintf("tenant-%02d", i+1), "etcd", "3.6.17", "tenants", 3)
		file.Clusters[fmt.Sprintf("tenant-%02d", i+1)].Config[farm.TLS] = ""
	}
	return file
}

func TestEveryPageFitsADeskAndAPhone(t *testing.T) {
	s := newShowroom(t, shop())
	_, err := s.client.CreateToken(t.Context(), api.TokenRequest{Name: "deploy-bot", Role: api.RoleOperator, Project: "payments"})
	harness.Must(t, err)
	_, err = s.client.CreateBackup(t.Context(), "coord")
	harness.Must(t, err)
	failed := s.edit("billing", `{"config": {"broken": "yes"}}`)
	s.machines.Crash("apps-us", "main-2")
	_, err = s.client.StartRollout(t.Context(), api.RolloutSpec{
		APIVersion: api.Version, Name: "tuning", Select: api.Selection{Include: []api.Selector{{Name: "tenant-3[45]"}}},
		Change: api.Amendment{"config": []byte(`{"broken": "yes"}`)},
	})
	harness.Must(t, err)
	_, err = s.client.StartRollout(t.Context(), api.RolloutSpec{
		APIVersion: api.Version, Name: "etcd-3-7", Select: api.Selection{Include: []api.Selector{{Name: "tenant-.*"}}}, FailureBudget: "2",
		Change: api.Amendment{"version": []byte(`"3.7.4"`)},
		Waves:  []api.WaveSpec{{Size: "1"}, {Size: "4", Parallel: "4"}, {Size: api.RestOfFleet, Parallel: "10", Approval: true}},
	})
	harness.Must(t, err)
	s.machines.Hang("coord", "main-4")
	s.machines.Cut("coord", "main-4", true)
	rolling := s.edit("coord", `{"version": "3.7.4", "update": {"settle": "1s"}}`)

	b := newBrowser(t, s.URL)
	b.open("/")
	b.capture("login")
	b.signIn(s.token)
	for _, stop := range [][3]string{
		{"fleet-empty", "/projects/payments/", "No clusters yet"}, {"kafka", "/clusters/events", "310 GiB used"},
		{"events", "/clusters/coord/events", "Step done"}, {"scale", "/clusters/apps-eu/scale", "Count"}, {"tokens", "/admin/tokens", "deploy-bot"},
		{"rollout", "/rollouts/etcd-3-7", "waits for approval"}, {"rollouts", "/rollouts", "Needs approval"},
		{"rollout-failures", "/rollouts/tuning", "Failures by cause"},
		{"operation-waiting", "/operations/" + rolling, "Waiting"}, {"operation-failed", "/operations/" + failed, "Retry"},
		{"fleet", "/", "main-2 is"}, {"fleet-unmatched", "/?q=nothing", "No cluster matches"}, {"operations", "/operations", "Succeeded"},
		{"cluster", "/clusters/coord", "Zone a"}, {"logs", "/clusters/coord/logs", "main-1 is"},
		{"revisions", "/clusters/billing/revisions", "Revision 3"}, {"backups", "/clusters/coord/backups", "Back up now"},
		{"destroy", "/clusters/apps-eu/destroy", "I accept"},
		{"packages", "/packages", "valkey"}, {"package", "/packages/valkey", "maxmemory-policy"},
		{"audit", "/admin/audit", "sign-in"}, {"usage", "/admin/usage", "Node-hours"}, {"change", "/change", "The plan appears here"},
	} {
		b.open(stop[1])
		b.reads("main", stop[2])
		b.capture(stop[0])
	}
	const search = "apiVersion: drover/v1\nname: shop\nclusters:\n  search:\n    kind: etcd\n    version: 3.6.17\n    pools:\n      main: {%s: 3}\n"
	b.fill("Manifest", fmt.Sprintf(search, "cuont"))
	b.press("Plan")
	b.reads("#faults", "Line 8")
	b.reads(".gutter .bad", "8")
	b.capture("change-faults")
	b.open("/change?cluster=apps-eu")
	b.fill("Manifest", strings.Replace(strings.Split(value[string](b, field("Manifest")+".value"), "  tenant-36:")[0], "1.33.4", "1.33.5", 1))
	b.press("Plan")
	b.reads("#plan", "I accept the risk data-loss in tenant-36")
	b.capture("change-plan")

	b.open("/clusters/cord")
	b.reads("main", `did you mean "coord"`)
	b.capture("not-found")
	if seen := b.takeErrors(); len(seen) != 1 || !strings.Contains(seen[0], "404") {
		t.Errorf("the browser's console has other errors than the page that is not found: %q", seen)
	}
}
