package daemon_test

import (
	"bytes"
	"cmp"
	"encoding/csv"
	"encoding/hex"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	collector "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	spans "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/daemon"
	"github.com/drover/drover/internal/sim/farm"
	"github.com/drover/drover/internal/store"
	"github.com/drover/drover/internal/telemetry"
)

func token(t *testing.T, d *daemon.Daemon, role api.Role, project string) string {
	t.Helper()
	issued, err := d.Parts.Access.CreateToken(t.Context(), api.TokenRequest{Name: string(role) + "-" + cmp.Or(project, "all"), Role: role, Project: project})
	must(t, err)
	return issued.Secret
}

func get(t *testing.T, url, token string) (int, string) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
	must(t, err)
	request.Header.Set("Authorization", "Bearer "+token)
	response, err := http.DefaultClient.Do(request)
	must(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	must(t, err)
	return response.StatusCode, string(body)
}

// twoProjects has a cluster in default whose last change failed, and one in shop.
func twoProjects(t *testing.T) (d *daemon.Daemon, admin string) {
	d, _ = start(t, daemon.Options{})
	admin = token(t, d, api.RoleAdmin, "")
	client := api.NewClient(d.URL, nil).WithToken(admin)
	_, err := client.CreateProject(t.Context(), api.Project{Name: "shop"})
	must(t, err)
	finish(t, client.WithProject("shop"), api.Request{Manifest: farm.Manifest("till", 1)})
	file := farm.Manifest("core", 1)
	spec := file.Clusters["core-00000"]
	spec.Config = map[string]string{farm.TLS: "on"}
	file.Clusters["core-00000"] = spec
	finish(t, client, api.Request{Manifest: file})
	_, err = client.CreateBackup(t.Context(), "core-00000")
	must(t, err)
	spec.Config[farm.Broken] = "yes"
	finish(t, client, api.Request{Manifest: file})
	return d, admin
}

func TestMetricsCountTheFleetAndShowAProjectOnlyItsOwn(t *testing.T) {
	d, admin := twoProjects(t)
	_, all := get(t, d.URL+"/metrics", admin)
	for _, want := range []string{
		`drover_operations_total{error_class="none",project="shop",result="succeeded",type="create"} 1`,
		`drover_operations_total{error_class="infrastructure",project="default",result="failed",type="update"} 1`,
		`drover_operations_total{error_class="internal",project="default",result="failed",type="create"} 0`,
		`drover_clusters{kind="sim",project="default",state="ready"} 1`,
		`drover_clusters_by_health{health="healthy",project="shop"} 1`,
		`drover_nodes{project="shop",provider="local",state="healthy",zone="b"} 1`,
		`drover_manifest_state{manifest="till",project="shop",state="ready"} 1`,
		`drover_manifest_failures{manifest="core",project="default"} 1`,
		`drover_backup_age_seconds{cluster="core-00000",project="default"} `,
		`drover_http_requests_total{route="POST /v1/projects/{project}/operations",status="202"} 3`,
		"drover_queue_delay_seconds_count 3", "drover_database_up 1", "drover_awaiting_takeover 0", "drover_replicas 1",
		`drover_monitor_checks_total{kind="probe"} `, `drover_clusters_frozen{project="shop"} 0`,
	} {
		if !strings.Contains(all, "\n"+want) {
			t.Errorf("the metrics lack %s", want)
		}
	}
	if t.Failed() {
		t.Log(all)
	}
	status, own := get(t, d.URL+"/metrics", token(t, d, api.RoleViewer, "shop"))
	if status != http.StatusOK || !strings.Contains(own, `project="shop"`) || strings.Contains(own, `project="default"`) || strings.Contains(own, "drover_http") {
		t.Errorf("a project's viewer got %d:\n%s", status, own)
	}
}

func TestAStoppedClusterRaisesNoAlertAndAFrozenOneDoes(t *testing.T) {
	d, _ := start(t, daemon.Options{})
	const name = "c-00000"
	file := farm.Manifest("c", 1)
	spec := file.Clusters[name]
	spec.Config, spec.Backups = map[string]string{farm.TLS: "on"}, &api.Backups{Every: "1h"}
	file.Clusters[name] = spec
	finish(t, d.Engine, api.Request{Manifest: file})
	finish(t, d.Engine, api.Request{Commands: []api.Command{{Verb: api.VerbStop, Cluster: name}}})
	db := d.Engine.Store()
	record, err := db.Record(t.Context(), name)
	must(t, err)
	must(t, db.Update(t.Context(), func(tx *store.Tx) error { return tx.Freeze(t.Context(), record.Cluster.ID, "it is silent") }))
	_, all := get(t, d.URL+"/metrics", token(t, d, api.RoleViewer, "default"))
	for text, want := range map[string]bool{
		`drover_clusters_by_health{health="stopped",project="default"} 1`: true, `drover_clusters_frozen{project="default"} 1`: true,
		"unavailable": false, "drover_certificate_remaining_seconds": false, "drover_backup_interval_seconds": false,
	} {
		if strings.Contains(all, text) != want {
			t.Errorf("whether the metrics have %s is not %v:\n%s", text, want, all)
		}
	}
}

func TestUsageIsReportedByProjectAsJSONAndCSV(t *testing.T) {
	d, admin := twoProjects(t)
	usage, err := api.NewClient(d.URL, nil).WithToken(admin).Usage(t.Context(), api.UsageQuery{AllProjects: true})
	must(t, err)
	if len(usage.Projects) != 2 || usage.Projects[1].Clusters[0].Name != "till-00000" || usage.Projects[1].NodeHours <= 0 || usage.From.Day() != 1 {
		t.Errorf("got %+v", usage)
	}
	viewer := token(t, d, api.RoleViewer, "shop")
	_, text := get(t, d.URL+"/v1/projects/shop/usage?format=csv", viewer)
	if rows, err := csv.NewReader(strings.NewReader(text)).ReadAll(); err != nil || len(rows) != 2 || rows[1][0] != "shop" || rows[0][6] != "node_hours" {
		t.Errorf("got %q, %v", text, err)
	}
	for path, want := range map[string]int{"/v1/usage": http.StatusForbidden, "/v1/projects/shop/usage?from=2999-01-01T00:00:00Z": http.StatusUnprocessableEntity} {
		if status, body := get(t, d.URL+path, viewer); status != want {
			t.Errorf("%s: got %d %s, want %d", path, status, body, want)
		}
	}
}

type lockedBuffer struct {
	sync.Mutex
	bytes.Buffer
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.Lock()
	defer b.Unlock()
	return b.Buffer.Write(p)
}

func TestARequestItsOperationAndItsStepsShareATraceAndACorrelation(t *testing.T) {
	var mu sync.Mutex
	byName := map[string]*spans.Span{}
	receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		var batch collector.ExportTraceServiceRequest
		if err := proto.Unmarshal(body, &batch); err != nil {
			t.Error(err)
		}
		mu.Lock()
		defer mu.Unlock()
		for _, resource := range batch.ResourceSpans {
			for _, span := range resource.ScopeSpans[0].Spans {
				byName[span.Name] = span
			}
		}
	}))
	defer receiver.Close()
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", receiver.URL)
	var log lockedBuffer
	logger, err := telemetry.NewLogger(&log, "json", "info")
	must(t, err)
	d, _ := start(t, daemon.Options{Logger: logger})
	operation := finish(t, api.NewClient(d.URL, nil).WithToken(token(t, d, api.RoleAdmin, "")), api.Request{Manifest: farm.Manifest("core", 1)})
	must(t, d.Close())

	mu.Lock()
	defer mu.Unlock()
	request, work, step := byName["POST /v1/projects/{project}/operations"], byName["operation create"], byName["step start"]
	if request == nil || work == nil || step == nil || !bytes.Equal(work.ParentSpanId, request.SpanId) || !bytes.Equal(step.ParentSpanId, work.SpanId) {
		t.Fatalf("the spans are not request, operation and step in a line: %v", byName)
	}
	found := map[string]bool{}
	for line := range strings.Lines(log.String()) {
		var entry struct{ Msg, Correlation, Trace string }
		must(t, json.Unmarshal([]byte(line), &entry))
		if entry.Correlation == operation.Correlation && entry.Trace == hex.EncodeToString(request.TraceId) {
			found[entry.Msg] = true
		}
	}
	if !found["request"] || !found["operation claimed"] || !found["operation ended"] {
		t.Errorf("only %v have the correlation %q and the trace:\n%s", found, operation.Correlation, log.String())
	}
}
