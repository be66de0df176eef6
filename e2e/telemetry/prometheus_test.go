//go:build e2e

// Package telemetry_test watches a real server and a real cluster with Debian's Prometheus.
package telemetry_test

import (
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/e2e/harness"
	"github.com/drover/drover/internal/testenv"
)

func TestMain(m *testing.M) { os.Exit(harness.Main(m)) }

const rules = "../../deploy/alerts.yaml"

func program(t *testing.T, name string) string {
	path, err := exec.LookPath(name)
	testenv.Need(t, err == nil, name+" is not installed; it is in Debian's prometheus")
	return path
}

func TestAlertRules(t *testing.T) {
	if output, err := exec.Command(program(t, "promtool"), "test", "rules", "testdata/alerts_test.yaml").CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, output)
	}
}

const settings = `global: {scrape_interval: 1s, evaluation_interval: 1s}
rule_files: [%[1]q]
scrape_configs:
  - job_name: drover
    authorization: {type: Bearer, credentials: %[2]q}
    static_configs: [{targets: [%[3]q]}]
  - job_name: members
    http_sd_configs:
      - url: http://%[3]s/v1/scrape-targets
        authorization: {type: Bearer, credentials: %[2]q}
        refresh_interval: 1s
`

// watch starts Prometheus, and returns a function that waits for a query to have a result.
func watch(t *testing.T, h *harness.Home, server *harness.Server) func(query string) {
	token := strings.TrimSpace(h.Run("token", "create", "prometheus", "--role", "viewer", "--all-projects").Stdout)
	absolute, err := filepath.Abs(rules)
	harness.Must(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	harness.Must(t, err)
	address := listener.Addr().String()
	harness.Must(t, listener.Close())
	dir := t.TempDir()
	file := filepath.Join(dir, "prometheus.yaml")
	harness.Must(t, os.WriteFile(file, fmt.Appendf(nil, settings, absolute, token, strings.TrimPrefix(server.URL, "http://")), 0o600))
	process := exec.Command(program(t, "prometheus"), "--config.file", file, "--storage.tsdb.path", dir, "--web.listen-address", address)
	process.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	harness.Must(t, process.Start())
	t.Cleanup(func() { _, _ = process.Process.Kill(), process.Wait() })
	return func(query string) {
		t.Helper()
		harness.Eventually(t, func() error { return ask(address, query) })
	}
}

func ask(address, query string) error {
	response, err := http.Get("http://" + address + "/api/v1/query?query=" + url.QueryEscape(query))
	if err != nil {
		return err
	}
	defer response.Body.Close()
	var answer struct {
		Data struct{ Result []json.RawMessage }
	}
	if err := json.NewDecoder(response.Body).Decode(&answer); err != nil || len(answer.Data.Result) == 0 {
		return fmt.Errorf("%s has no result: %s", query, response.Status)
	}
	return nil
}

func TestPrometheusFindsMembersAndRaisesAlerts(t *testing.T) {
	h := harness.New(t)
	spec := api.Spec{
		Kind: "etcd", Version: "3.6.17", Source: &api.Source{Kind: api.SourceRegistry}, Update: api.Update{Settle: "0s"},
		Metrics: &api.Metrics{Port: 2381}, Repair: &api.Repair{Mode: "off"}, Backups: &api.Backups{Every: "1h"},
	}
	h.Fetch(spec)
	server := h.StartServer("--monitor-interval", "1s")
	await := watch(t, h, server)
	c := &harness.Cluster{Home: h, Name: "coord", Spec: spec}
	c.Apply()
	await(`count(etcd_server_has_leader{project="default",cluster="coord",kind="etcd",node=~"main-."} == 1) == 3`)
	await(`drover_certificate_remaining_seconds > 86400`)
	c.Do("scale", "main", "5")
	await(`count(up{job="members"} == 1) == 5`)

	h.Crash(c.Node("main-2"))
	await(`ALERTS{alertname="DroverClusterDegraded",project="default"}`)
	await(`up{node="main-2"} == 0`)

	// A rule on a metric that does not exist would never fire.
	for _, name := range regexp.MustCompile(`drover_\w+`).FindAllString(string(h.Read(rules)), -1) {
		await(name)
	}
	h.Run("usage").Says("coord", "NODE-HOURS")
	h.Run("usage", "--csv").Says("node_hours", "default,coord,")
	c.Do("destroy")
	await(`absent(up{job="members"})`)
}
