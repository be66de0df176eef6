package access_test

import (
	"context"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/daemon"
	"github.com/drover/drover/internal/daemon/settings"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/host"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/sim/farm"
	"github.com/drover/drover/internal/testenv"
)

// A site is a whole server on simulated machines, with the client of an admin of all projects.
type site struct {
	t *testing.T
	*daemon.Daemon
	root  *api.Client
	hosts *hosts
	cloud *farm.Cloud
}

// hosts stands in for the ssh provider, and notes how it was last asked to log in to each.
type hosts struct {
	*farm.Farm
	logins sync.Map
}

func (h *hosts) Connect(ctx context.Context, machine model.Machine, claim host.Claim) (host.Host, error) {
	h.logins.Store(machine.Node.Host, machine.Provider)
	return h.Farm.Connect(ctx, machine, claim)
}

// Release finds the machine of the cluster whose ID is the provider's user.
func (h *hosts) Release(_ context.Context, config api.Provider, allow func(string) error) (string, error) {
	return "wiped", allow(config.User)
}

func newSite(t *testing.T, given settings.Access) *site {
	t.Helper()
	s := &site{t: t, hosts: &hosts{Farm: farm.New()}}
	providers := s.hosts.Providers()
	providers[api.SSHProvider], providers[api.SandboxProvider] = s.hosts, s.hosts
	s.cloud = farm.NewCloud(s.hosts.Farm)
	providers[api.HetznerProvider], providers[api.EC2Provider], providers[api.ExecProvider] = s.cloud, s.cloud, s.cloud
	var err error
	s.Daemon, err = daemon.Start(t.Context(), daemon.Options{
		Settings: settings.Server{Access: given},
		Logger:   slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelError})),
		Engine:   engine.Options{Home: t.TempDir(), Database: testenv.Database(t), Cache: t.TempDir(), Drivers: s.hosts.Drivers(), Providers: providers},
	})
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	s.root = s.client(s.token("root", api.RoleAdmin, ""))
	return s
}

func (s *site) token(name string, role api.Role, project string) string {
	s.t.Helper()
	issued, err := s.Parts.Access.CreateToken(s.t.Context(), api.TokenRequest{Name: name, Role: role, Project: project})
	must(s.t, err)
	return issued.Secret
}

func (s *site) client(token string) *api.Client { return api.NewClient(s.URL, nil).WithToken(token) }

// as returns the client of a new token, which is named after its role.
func (s *site) as(role api.Role, project string) *api.Client {
	s.t.Helper()
	return s.client(s.token(string(role), role, project)).WithProject(project)
}

func (s *site) change(project string, change api.ProjectChange) {
	s.t.Helper()
	_, err := s.root.ChangeProject(s.t.Context(), project, change)
	must(s.t, err)
}

func (s *site) allow(project string, allowances api.Allowances) {
	s.t.Helper()
	s.change(project, api.ProjectChange{Allow: &allowances})
}

// run carries out a request to its end, and returns why it was not accepted.
func (s *site) run(client *api.Client, request api.Request) error {
	s.t.Helper()
	accepted, err := client.Submit(s.t.Context(), api.Submission{Request: request, Allow: []string{"data-loss", "outage"}})
	for _, operation := range accepted.Operations {
		s.await(client, operation)
	}
	return err
}

func (s *site) await(client *api.Client, operation api.Operation) {
	s.t.Helper()
	for after := int64(0); !operation.State.Ended(); {
		events, err := client.Events(s.t.Context(), api.EventQuery{Operations: []string{operation.ID}, After: after, Wait: time.Second})
		must(s.t, err)
		if len(events) > 0 {
			after = events[len(events)-1].ID
		}
		operation, err = client.Operation(s.t.Context(), operation.ID)
		must(s.t, err)
	}
	if operation.State != api.OperationSucceeded {
		s.t.Fatalf("%s: %+v", operation.Cause, operation)
	}
}

// secured is the spec of a cluster that has a CA, and so credentials to give.
func secured(nodes int) api.Spec {
	spec := farm.Spec(nodes)
	spec.Config = map[string]string{farm.TLS: "on"}
	return spec
}

// applying asks for a manifest of one cluster, of the same name.
func applying(name string, spec api.Spec) api.Request {
	return api.Request{Manifest: &api.Manifest{APIVersion: api.Version, Name: name, Clusters: map[string]api.Spec{name: spec}}}
}

func ordering(command api.Command) api.Request { return api.Request{Commands: []api.Command{command}} }

func editing(cluster, patch string) api.Request {
	return ordering(api.Command{Verb: api.VerbEdit, Cluster: cluster, Patch: patch})
}

type reply struct {
	status int
	header http.Header
	body   string
}

// call leaves an event stream unread.
func (s *site) call(token, method, path string, body io.Reader) reply {
	s.t.Helper()
	request, err := http.NewRequestWithContext(s.t.Context(), method, s.URL+path, body)
	must(s.t, err)
	if request.Header.Set("Content-Type", "application/json"); token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := http.DefaultTransport.RoundTrip(request)
	must(s.t, err)
	defer response.Body.Close()
	var text []byte
	if !strings.HasPrefix(response.Header.Get("Content-Type"), "text/event-stream") {
		text, err = io.ReadAll(response.Body)
		must(s.t, err)
	}
	return reply{response.StatusCode, response.Header, string(text)}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func errorOf[T any](_ T, err error) error { return err }

func refused(t *testing.T, err error, code api.Code, words ...string) {
	t.Helper()
	if !api.HasCode(err, code) {
		t.Errorf("got %v, want %s", err, code)
		return
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			t.Errorf("%q is not in: %v", word, err)
		}
	}
}
