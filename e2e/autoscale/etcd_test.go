//go:build e2e

package autoscale_test

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/e2e/harness"
	"github.com/drover/drover/internal/testenv"
)

func createEtcd(t *testing.T, bounds api.Autoscale) *scaled {
	t.Helper()
	return create(t, "coord", api.Spec{
		Kind: "etcd", Version: "3.6.17", Source: &api.Source{Kind: api.SourceRegistry},
		Pools: map[string]api.Pool{"main": {Autoscale: &bounds}},
	})
}

// An alert adds one member, through a kill of the server, and its token can do nothing else.
func TestShortAlert(t *testing.T) {
	s := createEtcd(t, api.Autoscale{Min: 3, Max: 5})
	start := time.Now()
	status, _ := s.call(http.MethodPost, alertsPath, "", s.message("Busy", "add-node", "firing", start))
	harness.Equal(s.Home, "the answer without a token", status, http.StatusUnauthorized)
	viewer := strings.TrimSpace(s.Run("token", "create", "viewer", "--role", "viewer").Stdout)
	status, _ = s.call(http.MethodPost, alertsPath, viewer, s.message("Busy", "add-node", "firing", start))
	harness.Equal(s.Home, "the answer to a viewer", status, http.StatusForbidden)
	for _, path := range []string{"/v1/projects/default/clusters", "/v1/projects/default/events", "/v1/tokens", "/metrics"} {
		status, _ = s.call(http.MethodGet, path, s.token, "")
		harness.Equal(s.Home, "the alerter's answer from "+path, status, http.StatusForbidden)
	}

	s.alert("Busy", "add-node", "firing", start, api.AlertAccepted)
	s.server.Restart()
	s.does("adding a node to main, because alert Busy is firing")
	s.alert("Busy", "add-node", "firing", start, api.AlertRepeated)
	s.Apply().Says("pools.main.count")
	s.requireNodes("main", "main-1 main-2 main-3 main-4")
	s.Run("status", s.Name).Says("autoscale: main has 4, between 3 and 5", "because alert Busy")
	if _, metrics := s.call(http.MethodGet, "/metrics", viewer, ""); !strings.Contains(metrics,
		`drover_autoscale_decisions_total{action="add-node",project="default",result="begun"} 1`) {
		t.Errorf("the decision is not counted:\n%s", metrics)
	}
	s.Do("destroy")
}

const alertmanagerSettings = `
route: {receiver: drover, group_by: [alertname, cluster], group_wait: 0s, group_interval: 1s, repeat_interval: 1s}
receivers:
- name: drover
  webhook_configs:
  - url: %s
    http_config: {authorization: {credentials_file: %s}}
`

// startAlertmanager returns a function that gives it an alert, as Prometheus does.
func (s *scaled) startAlertmanager(program string) (post func(name, action string, ends time.Time)) {
	s.T.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	harness.Must(s.T, err)
	address := listener.Addr().String()
	harness.Must(s.T, listener.Close())
	settings := s.Write("alertmanager.yml", fmt.Appendf(nil, alertmanagerSettings, s.server.URL+alertsPath, s.Write("token", []byte(s.token+"\n"))))
	command := exec.CommandContext(s.T.Context(), program, "--config.file="+settings, "--storage.path="+s.T.TempDir(),
		"--web.listen-address="+address, "--cluster.listen-address=")
	command.Stderr = s.T.Output()
	harness.Must(s.T, command.Start())
	s.T.Cleanup(func() { _ = command.Wait() })
	return func(name, action string, ends time.Time) {
		body := fmt.Sprintf(`[{"labels": {"alertname": %q, "cluster": %q}, "annotations": {"action": %q}, "endsAt": %q}]`,
			name, s.Name, action, ends.Format(time.RFC3339Nano))
		harness.Eventually(s.T, func() error {
			response, err := http.Post("http://"+address+"/api/v2/alerts", "application/json", strings.NewReader(body))
			if err != nil {
				return err
			}
			defer response.Body.Close()
			if response.StatusCode != http.StatusOK {
				return errors.New(response.Status)
			}
			return nil
		})
	}
}

// The real Alertmanager repeats an alert every second, and says when it resolves.
func TestAlertmanager(t *testing.T) {
	program, err := exec.LookPath("prometheus-alertmanager")
	if err != nil {
		program, err = exec.LookPath("alertmanager")
	}
	testenv.Need(t, err == nil, "Alertmanager is not installed")
	s := createEtcd(t, api.Autoscale{Min: 3, Max: 5, Cooldown: "1s"})
	post, later := s.startAlertmanager(program), time.Now().Add(time.Hour)

	post("Busy", "add-node", later)
	s.does("adding a node to main, because")
	s.decides("not acting again on alert Busy")
	post("Quiet", "remove-node", later)
	s.decides("alert Busy, which asks for more nodes, is still firing")
	s.requireNodes("main", "main-1 main-2 main-3 main-4")

	post("Busy", "add-node", time.Now())
	s.does("removing a node from main, because alert Quiet is firing")
	s.requireNodes("main", "main-1 main-2 main-3")
	s.Do("destroy")
}
