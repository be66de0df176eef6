//go:build e2e

// Package autoscale_test leaves a real server to scale real etcd, Kafka and Kubernetes.
package autoscale_test

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/e2e/harness"
)

func TestMain(m *testing.M) { os.Exit(harness.Main(m)) }

// A scaled cluster has a server that looks at it twice a second.
type scaled struct {
	*harness.Cluster
	server *harness.Server
	// token may only send alerts.
	token string
}

func create(t *testing.T, name string, spec api.Spec) *scaled {
	t.Helper()
	spec.Update.Settle = "0s"
	s := &scaled{Cluster: &harness.Cluster{Home: harness.New(t), Name: name, Spec: spec}}
	s.Patience = 10 * time.Minute
	s.Fetch(s.Spec)
	s.server = s.StartServer("--monitor-interval", "3s")
	s.token = strings.TrimSpace(s.Run("token", "create", "alertmanager", "--role", "alerter").Stdout)
	s.Apply()
	return s
}

func (s *scaled) call(method, path, token, body string) (status int, answer string) {
	s.T.Helper()
	request, err := http.NewRequestWithContext(s.T.Context(), method, s.server.URL+path, strings.NewReader(body))
	harness.Must(s.T, err)
	request.Close = true
	request.Header.Set("Content-Type", "application/json")
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := http.DefaultClient.Do(request)
	harness.Must(s.T, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	harness.Must(s.T, err)
	return response.StatusCode, string(text)
}

const alertsPath = "/v1/projects/default/alerts"

// message has the fields that Alertmanager sends, with labels as a Koperator rule gives them.
func (s *scaled) message(name, command, status string, start time.Time) string {
	return fmt.Sprintf(`{"version": "4", "receiver": "drover", "status": %[1]q, "groupKey": "{}:{}", "truncatedAlerts": 0,
	"groupLabels": {}, "commonLabels": {}, "commonAnnotations": {}, "externalURL": "",
	"alerts": [{"status": %[1]q, "labels": {"alertname": %q, "kafka_cr": %q}, "annotations": {"command": %q},
		"startsAt": %q, "endsAt": "0001-01-01T00:00:00Z", "generatorURL": "", "fingerprint": "0123456789abcdef"}]}`,
		status, name, s.Name, command, start.Format(time.RFC3339Nano))
}

// alert sends one, which must have the outcome.
func (s *scaled) alert(name, command, status string, start time.Time, outcome api.AlertOutcome) {
	s.T.Helper()
	code, answer := s.call(http.MethodPost, alertsPath, s.token, s.message(name, command, status, start))
	if code != http.StatusOK || !strings.Contains(answer, `"`+string(outcome)+`"`) {
		s.T.Fatalf("the server answers %d %s, want %s", code, answer, outcome)
	}
}

// decisions returns those whose events have the text.
func (s *scaled) decisions(text string) []api.Event {
	s.T.Helper()
	events, err := s.server.Client().Events(s.T.Context(), api.EventQuery{Cluster: s.Name})
	harness.Must(s.T, err)
	return slices.DeleteFunc(events, func(event api.Event) bool {
		return event.Type != api.EventAutoscale || !strings.Contains(event.Message, text)
	})
}

// decides waits for an event with the text.
func (s *scaled) decides(text string) (decision api.Event) {
	s.T.Helper()
	harness.Eventually(s.T, func() error {
		found := s.decisions(text)
		if len(found) == 0 {
			return fmt.Errorf("no decision says %q among %+v", text, s.decisions(""))
		}
		decision = found[len(found)-1]
		return nil
	})
	return decision
}

// does waits for a decision, and for its operation to succeed.
func (s *scaled) does(text string) {
	s.T.Helper()
	s.Run("operation", "watch", s.decides(text).Operation)
}

func (s *scaled) requireNodes(pool, want string) {
	s.T.Helper()
	var names []string
	for _, node := range s.Status().Nodes {
		if node.Pool == pool {
			names = append(names, node.Name)
		}
	}
	harness.Equal(s.Home, "the nodes of "+pool, strings.Join(names, " "), want)
}
